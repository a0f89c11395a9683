"""Each row's fitted values and leverages under many ridge penalties, from its scores on principal axes."""

from typing import NamedTuple

import numpy as np

from ..._runtime.compile import Array, kernel, routine
from ..._runtime.simd import element, put
from ..._runtime.threads import run_tasks
from ..dots import TILE_COLUMNS, TILE_ROWS, TILE_SIZE, dot_tile, four_rows

PANEL_ROWS = 48  # they stay in the cache while the axes pass by
TASK_PRODUCTS = 1 << 19


class RidgeFits(NamedTuple):
    """All are in C order."""

    mean: Array
    axes: Array  # one in each row
    coef: Array  # (fits, axes)
    shrink: Array  # (alphas, axes): 1 / (variance + alpha)


@routine
def _multiply(A: Array, count: int, B: Array, out: Array, first: int, sums: Array) -> None:
    """out[first : first + count] = A[:count] @ B.T"""
    m, d = B.shape
    for left in range(0, m, TILE_COLUMNS):
        for top in range(0, count, TILE_ROWS):
            dot_tile(A, four_rows(top, count - 1, d, 0), B, four_rows(left, m - 1, d, 0)[:3], d, sums)
            for i in range(min(TILE_ROWS, count - top)):
                for k in range(min(TILE_COLUMNS, m - left)):
                    put(out, (first + top + i) * m + left + k, element(sums, i * TILE_COLUMNS + k))


@kernel
def _fit_block(task: int, height: int, X: Array, fits: RidgeFits, fitted: Array, leverages: Array) -> None:
    (n, d), start = X.shape, np.int64(0)
    panel, scores, sums = np.empty((PANEL_ROWS, d)), np.empty((PANEL_ROWS, d)), np.empty(TILE_SIZE)
    for first in range(task * height, min(n, (task + 1) * height), PANEL_ROWS):
        count = min(PANEL_ROWS, n - first)
        for i in range(count):
            for j in range(d):
                put(panel, i * d + j, element(X, (first + i) * d + j) - element(fits.mean, j))
        _multiply(panel, count, fits.axes, scores, start, sums)
        _multiply(scores, count, fits.coef, fitted, first, sums)
        for at in range(count * d):
            put(panel, at, element(scores, at) * element(scores, at))
        _multiply(panel, count, fits.shrink, leverages, first, sums)


def fitted_and_leverages(X: Array, fits: RidgeFits, n_jobs: int | None) -> tuple[Array, Array]:
    """(rows, fits) and (rows, alphas), without the intercept's part. X is in C order."""
    fitted, leverages = np.empty((len(X), len(fits.coef))), np.empty((len(X), len(fits.shrink)))
    row_work = X.shape[1] * (len(fits.axes) + len(fits.coef) + len(fits.shrink))
    height = PANEL_ROWS * (1 + TASK_PRODUCTS // (PANEL_ROWS * max(1, row_work)))
    args = (height, X, fits, fitted, leverages)
    run_tasks(_fit_block, -(-len(X) // height), args, work=len(X) * row_work / 4, n_jobs=n_jobs)
    return fitted, leverages
