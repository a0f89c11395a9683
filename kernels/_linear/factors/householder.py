"""The triangle R of the QR factorisation of sqrt(W) Z, for Z = [1 | [X | Y] - centre]. Q is never formed.

R'R is the Gram matrix, but R comes from reflections of the rows and so loses half as many digits. Each task
absorbs its rows into a triangle of its own, one panel at a time, and the triangles then absorb each other.
"""

import numpy as np

from ..._runtime.compile import Array, kernel
from ..._runtime.simd import element, fma, load, splat, store
from ..._runtime.threads import run_tasks
from ..gram import LANES, PANEL_ROWS, Centring, Round, load_panel, load_targets, rounds

NEGLIGIBLE = 1e-300  # a smaller sum of squares has begun to underflow, and would spoil the reflection


@kernel
def absorb(triangle: Array, panel: Array, v: Array) -> None:
    """Update R so that R'R gains panel' panel. Its diagonal stays at or above 0. The panel is used up.

    The panel has a multiple of 4 rows, and `v` is scratch with a place for each.
    """
    height, width = panel.shape
    for j in range(width):
        squares = 0.0
        for i in range(height):
            v[i] = element(panel, i * width + j)
            squares += v[i] * v[i]
        if squares < NEGLIGIBLE:
            continue
        # Reflect along [1; v], which sends column j of [R; panel] to -norm, and flip the sign of R's row.
        norm = np.sqrt(triangle[j, j] * triangle[j, j] + squares)
        head = triangle[j, j] + norm
        gain, shrink = head / norm, 1 / head
        for i in range(height):
            v[i] *= shrink
        for left in range(j - j % LANES, width, LANES):
            row = load(triangle, j * width + left, LANES)
            sum0 = sum1 = sum2 = sum3 = splat(0.0, LANES)
            for i in range(0, height, 4):
                at = i * width + left
                sum0 = fma(element(v, i), load(panel, at, LANES), sum0)
                sum1 = fma(element(v, i + 1), load(panel, at + width, LANES), sum1)
                sum2 = fma(element(v, i + 2), load(panel, at + 2 * width, LANES), sum2)
                sum3 = fma(element(v, i + 3), load(panel, at + 3 * width, LANES), sum3)
            along = (row + ((sum0 + sum1) + (sum2 + sum3))) * gain
            store(triangle, j * width + left, along - row)
            for i in range(height):
                at = i * width + left
                store(panel, at, fma(element(v, i), -along, load(panel, at, LANES)))
        triangle[j, j] = norm
        for column in range(j - j % LANES, j):
            triangle[j, column] = 0.0


@kernel
def _absorb_rows(
    task: int, split: Round, X: Array, Y: Array, weights: Array, centring: Centring, triangles: Array
) -> None:
    panel, v = np.empty((PANEL_ROWS, len(centring.gain))), np.empty(PANEL_ROWS)
    start = split.first + task * split.height
    for first in range(start, min(len(X), start + split.height), PANEL_ROWS):
        count = min(PANEL_ROWS, len(X) - first)
        load_panel(X, first, count, centring, panel)
        load_targets(Y, first, count, centring, 1 + X.shape[1], panel)
        for i in range(count if len(weights) else 0):
            root = np.sqrt(weights[first + i])
            for at in range(i * panel.shape[1], (i + 1) * panel.shape[1], LANES):
                store(panel, at, load(panel, at, LANES) * root)
        absorb(triangles[task], panel, v)


@kernel
def _absorb_partner(task: int, triangles: Array, first: int) -> None:
    absorb(triangles[task], triangles[-1 - task, first : first + PANEL_ROWS], np.empty(PANEL_ROWS))


def merge(triangles: Array, n_jobs: int | None) -> Array:
    """One triangle for the rows of them all. They are used up."""
    width = triangles.shape[1]
    while pairs := len(triangles) // 2:
        for first in range(0, width, PANEL_ROWS):
            work = pairs * PANEL_ROWS * (width - first) ** 2
            run_tasks(_absorb_partner, pairs, (triangles, first), work=work, n_jobs=n_jobs)
        triangles = triangles[:-pairs]
    return triangles[0]


def triangulate(X: Array, Y: Array, centring: Centring, weights: Array | None, n_jobs: int | None) -> Array:
    """R for finite data, padded with zeros to the width of `centring`."""
    width = len(centring.gain)
    row_work = 2 * width * (width + 8)
    # Merging a triangle costs as much as absorbing many rows, so a slot is priced above its size.
    splits = list(rounds(len(X), row_work, 32 * width * width))
    triangles = np.zeros((splits[0].slots, width, width))
    for split in splits:
        args = (split, X, Y, np.empty(0) if weights is None else weights, centring, triangles)
        run_tasks(_absorb_rows, split.slots, args, work=len(X) * row_work, n_jobs=n_jobs)
    return merge(triangles, n_jobs)


@kernel
def rotate_to_triangle(rows: Array, pivots: Array) -> None:
    """Rotate neighbouring rows until row r starts in column pivots[r], at or above 0. rows' rows is kept.

    Zeros cost no rotation, so a triangle with a few full columns takes time in proportion to its entries.
    """
    for r, j in enumerate(pivots):
        for i in range(len(rows) - 1, r, -1):
            if rows[i, j] == 0:
                continue
            above, below = rows[i - 1], rows[i]
            norm = np.hypot(above[j], below[j])
            cosine, sine = above[j] / norm, below[j] / norm
            for k in range(j + 1, len(above)):
                above[k], below[k] = cosine * above[k] + sine * below[k], cosine * below[k] - sine * above[k]
            above[j], below[j] = norm, 0.0
        if rows[r, j] < 0:
            for k in range(j, rows.shape[1]):
                rows[r, k] = -rows[r, k]
