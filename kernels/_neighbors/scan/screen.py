"""A second look at a candidate, through 8-bit codes of all its columns: a quarter of the memory to fetch.

It serves routes whose own scores are loose. The codes and their bound are those of the integer scans.
"""

from typing import NamedTuple

import numpy as np

from ..._metrics.narrow import for_kernels
from ..._runtime.compile import Array, inlined, kernel
from ..._runtime.prefetch import prefetch_ahead
from ..._runtime.simd import (
    REGISTER_BYTES,
    convert,
    element,
    load,
    maximum,
    minimum,
    put,
    reinterpret,
    splat,
    total,
)
from ..._runtime.threads import run_tasks
from .pack import TASK_ELEMENTS, Coding, Quantizer, encode_row
from .tile import add_squares

STEP, SUM_LANES = REGISTER_BYTES, REGISTER_BYTES // 4
_BYTES = Coding(np.empty(0, np.int8), True, True, 1.0, 0.0, 0.0)


class ByteScreen(NamedTuple):
    """A row within r of query q has codes within `stretch * reach(r) + slacks[q]` of the query's."""

    rows: Array  # (positions, a multiple of STEP), padded with zeros
    queries: Array
    stretch: float
    slacks: Array


NO_SCREEN = ByteScreen(np.empty((0, 0), np.int8), np.empty((0, 0), np.int8), 0.0, np.empty(0))


@inlined
def squared_code_distance(screen: ByteScreen, query: int, position: int) -> float:
    """Exact for up to 2**17 columns, which is what a lane of the narrowest register can sum."""
    width = screen.rows.shape[1]
    evens = odds = convert(splat(0, SUM_LANES), np.int32)
    for j in range(0, width, STEP):
        a, b = load(screen.queries, query * width + j, STEP), load(screen.rows, position * width + j, STEP)
        gaps = reinterpret(maximum(a, b) - minimum(a, b), np.int16)  # two unsigned bytes to a lane
        evens, odds = add_squares(evens, gaps & 255), add_squares(odds, (gaps >> 8) & 255)
    return total(convert(evens + odds, np.float64))


@kernel
def _encode_block(
    task: int,
    height: int,
    grid: Quantizer,
    coding: Coding,
    X: Array,
    rows: Array,
    codes: Array,
    errors: Array,
) -> None:
    for at in range(task * height, min(len(rows), (task + 1) * height)):
        prefetch_ahead(X, rows, at)
        put(errors, at, encode_row(grid, coding, X, element(rows, at), codes, at * codes.shape[1])[0])


def empty_screen_codes(n: int, d: int) -> Array:
    return np.zeros((n, -(-d // STEP) * STEP), np.int8)


def fill_screen_codes(grid: Quantizer, X: Array, rows: Array, codes: Array, n_jobs: int | None) -> Array:
    """Code `X[rows]`, and return the length of each rounding error."""
    height, errors = max(1, TASK_ELEMENTS // X.shape[1]), np.empty(len(rows))
    args = (height, grid, _BYTES, for_kernels(X), rows, codes, errors)
    run_tasks(_encode_block, -(-len(rows) // height), args, work=codes.size, n_jobs=n_jobs)
    return errors
