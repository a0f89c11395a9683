"""The products of the rows of A = (X - centre) * gain with one another, for fits with more columns than rows.

Each entry is summed by one task, in one order, so threads change no bit.
"""

import numpy as np

from ..._runtime.compile import Array, kernel
from ..._runtime.simd import aligned_empty, element, put
from ..._runtime.threads import run_tasks
from ..dots import TILE_COLUMNS, TILE_ROWS, TILE_SIZE, dot_tile, four_rows
from ..gram import LANES
from ..vectors import symmetric

STRIP_COLUMNS = 1024  # of A, that exist at one time. A tile's four rows then stay in the first cache
BLOCK_ROWS = 48  # and so many in the second


@kernel
def _fill_strip(task: int, X: Array, left: int, centre: Array, gain: Array, strip: Array) -> None:
    for i in range(task * TILE_ROWS, min(len(X), (task + 1) * TILE_ROWS)):
        source, target = i * X.shape[1] + left, i * strip.shape[1]
        for j in range(len(centre)):
            put(strip, target + j, (element(X, source + j) - element(centre, j)) * element(gain, j))


@kernel
def _add_block(task: int, corners: Array, strip: Array, length: int, products: Array) -> None:
    (n, width), sums = strip.shape, np.empty(TILE_SIZE)
    bottom, right = min(n, corners[task, 0] + BLOCK_ROWS), min(n, corners[task, 1] + BLOCK_ROWS)
    for top in range(corners[task, 0], bottom, TILE_ROWS):
        for left in range(corners[task, 1], min(right, top + TILE_ROWS), TILE_COLUMNS):
            rows, others = four_rows(top, n - 1, width, 0), four_rows(left, n - 1, width, 0)
            dot_tile(strip, rows, strip, others[:3], length, sums)
            for i in range(top, min(bottom, top + TILE_ROWS)):
                for k in range(left, min(right, left + TILE_COLUMNS)):
                    products[i, k] += sums[(i - top) * TILE_COLUMNS + k - left]


def products_of_rows(X: Array, centre: Array, gain: Array, n_jobs: int | None) -> Array:
    """A A'. X is in C order."""
    n, d = X.shape
    corners = BLOCK_ROWS * np.column_stack(np.tril_indices(-(-n // BLOCK_ROWS)))
    strip = aligned_empty(
        (n, STRIP_COLUMNS + LANES), np.float64
    )  # the gap spreads rows over the cache's sets
    products = np.zeros((n, n))
    for left in range(0, d, STRIP_COLUMNS):
        columns, length = slice(left, left + STRIP_COLUMNS), min(STRIP_COLUMNS, d - left)
        args = (X, left, centre[columns], gain[columns], strip)
        run_tasks(_fill_strip, -(-n // TILE_ROWS), args, work=n * length, n_jobs=n_jobs)
        run_tasks(
            _add_block,
            len(corners),
            (corners, strip, length, products),
            work=n * n * length / 16,
            n_jobs=n_jobs,
        )
    return symmetric(products, n, n_jobs)
