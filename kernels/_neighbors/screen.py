"""A second look at a candidate, through 8-bit codes of all its columns: a quarter of the memory to fetch.

It serves routes whose own scores are loose. The codes and their bound are those of the integer scans.
"""

from typing import NamedTuple

import numpy as np

from .._compile import Array, inlined, kernel
from .._simd import REGISTER_BYTES, convert, load, put, splat, total
from .._threads import run_tasks
from .pack import TASK_ELEMENTS, Coding, Grid, encode_row
from .tile import add_squares

STEP = REGISTER_BYTES // 2  # codes that fill a register once widened to 16 bits
SUM_LANES = STEP // 2
_BYTES = Coding(np.empty(0, np.int8), True, True, 1.0, 0.0, 0.0)


class Screen(NamedTuple):
    """A row within r of query q has codes within `stretch * reach(r) + slacks[q]` of the query's."""

    rows: Array  # (n, a multiple of STEP), padded with zeros
    queries: Array
    stretch: float
    slacks: Array


NO_SCREEN = Screen(np.empty((0, 0), np.int8), np.empty((0, 0), np.int8), 0.0, np.empty(0))


@inlined
def squared_code_distance(screen: Screen, query: int, row: int) -> float:
    """Exact for up to 2**17 columns, which is what a lane of the narrowest register can sum."""
    width, sums = screen.rows.shape[1], convert(splat(0, SUM_LANES), np.int32)
    for j in range(0, width, STEP):
        own = convert(load(screen.queries, query * width + j, STEP), np.int16)
        sums = add_squares(sums, own - convert(load(screen.rows, row * width + j, STEP), np.int16))
    return total(convert(sums, np.float64))


@kernel
def _encode_block(
    task: int, height: int, grid: Grid, coding: Coding, X: Array, codes: Array, errors: Array
) -> None:
    for row in range(task * height, min(len(X), (task + 1) * height)):
        put(errors, row, encode_row(grid, coding, X, row, codes, row * codes.shape[1])[0])


def byte_codes(grid: Grid, X: Array, n_jobs: int | None) -> tuple[Array, Array]:
    """Each row's codes, and the length of its rounding error."""
    n, d = X.shape
    codes, errors = np.zeros((n, -(-d // STEP) * STEP), np.int8), np.empty(n)
    height = max(1, TASK_ELEMENTS // d)
    args = (height, grid, _BYTES, X, codes, errors)
    run_tasks(_encode_block, -(-n // height), args, work=X.size, n_jobs=n_jobs)
    return codes, errors
