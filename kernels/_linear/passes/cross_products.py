"""The weighted Gram matrix of [1 | X | Y] for least squares, by the same tiles as a logistic Hessian."""

from typing import Any

import numpy as np

from ..._runtime.compile import Array, kernel
from ..._runtime.simd import aligned, element, put
from ..._runtime.threads import run_tasks, thread_count
from ..gram import ENTRY_WORK, LANES, PANEL_ROWS, Centring, Round, rounds, share_of
from ..vectors import sum_slots, symmetric
from .dense import Dense, Panel, dense_width
from .panels import add_outer_products, block_count, fetch
from .tiles import BLOCK

BLAS_WORK = 1 << 28  # rows x columns²; above it BLAS gains more than its spinning threads cost


@kernel
def _sum_gram(
    task: int, split: Round, design: Any, Y: Array, y_centre: Array, column: int, weights: Array, grams: Array
) -> None:
    """The design has room in its blocks for the columns of Y, from `column` on."""
    space, outputs = aligned(np.empty((block_count(design) + 3, BLOCK))), Y.shape[1]
    strip, values, row_weights = space[:2], space[2:], np.empty(PANEL_ROWS)
    slot, share = task % split.slots, share_of(task // split.slots, split.parts, 1, 0)
    start = split.first + slot * split.height
    stop = min(len(Y), start + split.height)
    for first in range(start, stop, PANEL_ROWS):
        panel = Panel(first, min(PANEL_ROWS, stop - first), values)
        fetch(design, panel)
        for k in range(outputs):
            at, centre = (column + k) // LANES * BLOCK + (column + k) % LANES, y_centre[k]
            for i in range(panel.length):
                put(values, at + i * LANES, element(Y, (first + i) * outputs + k) - centre)
        for i in range(PANEL_ROWS):
            row_weights[i] = (
                0.0 if i >= panel.length else element(weights, first + i) if len(weights) else 1.0
            )
        add_outer_products(design, panel, row_weights, strip, grams[slot], share)


def packed_gram(
    design: Any,
    Y: Array,
    y_centre: Array,
    weights: Array | None,
    *,
    shape: tuple[int, int],
    row_work: float,
    n_jobs: int | None,
) -> Array:
    """Of the `shape` in which the design packs it. The last of its numeric columns are Y - `y_centre`.

    `Y` is float64 (rows, outputs), maybe of no outputs. A value that is not finite spoils the result.
    """
    numbers = design.X if isinstance(design, Dense) else design.dense.X
    splits = list(rounds(len(Y), row_work, 8 * shape[0] * shape[1]))
    grams = np.zeros((splits[0].slots if splits else 1, *shape))
    rest = (design, Y, y_centre, numbers.shape[1], np.empty(0) if weights is None else weights, grams)
    for split in splits:
        if isinstance(design, Dense):
            split = split.among(thread_count(n_jobs), row_work, ENTRY_WORK * shape[0])
        run_tasks(_sum_gram, split.slots * split.parts, (split, *rest), work=len(Y) * row_work, n_jobs=n_jobs)
    with np.errstate(invalid="ignore", over="ignore"):
        return sum_slots(grams, n_jobs)


def cross_products(X: Array) -> Array:
    """X'X, for use between passes."""
    (n, d), width = X.shape, dense_width(X.shape[1])
    if n * d * d > BLAS_WORK:
        return X.T @ X
    parts = np.zeros((3, width))
    parts[1, 1 : 1 + d] = 1
    design, work = Dense(np.ascontiguousarray(X), Centring(*parts)), width * (width / 2 + 8)
    gram = packed_gram(
        design, np.empty((n, 0)), np.empty(0), None, shape=(width, width), row_work=work, n_jobs=1
    )
    return symmetric(gram[1:, 1:], d)
