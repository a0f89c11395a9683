"""A Cholesky factor that grows and shrinks by rows, in the corner of a larger array.

As in `cholesky`, a column that earlier ones explain is aliased, with zeros from its diagonal down.
"""

import numpy as np

from ..._runtime.compile import Array, inlined, kernel, routine
from ..._runtime.threads import run_tasks, thread_count
from ..dots import TILE_COLUMNS, TILE_ROWS, TILE_SIZE, add_multiple, dot, dot_tile, four_rows

BLOCK_ROWS = 48  # they stay in the second cache while all the other rows pass by
MIN_SHARED_SIZE = 400  # a smaller matrix is factorised in under a millisecond


@inlined
def _factor_tile(lower: Array, top: int, last: int, left: int, products: Array) -> None:
    width = lower.shape[1]
    earlier = (left * width, (left + 1) * width, (left + 2) * width)
    dot_tile(lower, four_rows(top, last, width, 0), lower, earlier, left, products)
    for k in range(left, left + TILE_COLUMNS):
        scale = 1 / lower[k, k] if lower[k, k] > 0 else 0.0
        for i in range(top, last + 1):
            rest = lower[i, k] - products[(i - top) * TILE_COLUMNS + k - left]
            for j in range(left, k):
                rest -= lower[i, j] * lower[k, j]
            lower[i, k] = rest * scale


@inlined
def _factor_to_diagonal(lower: Array, top: int, last: int, left: int, tolerance: float) -> None:
    width = lower.shape[1]
    for i in range(top, last + 1):
        for k in range(left, i + 1):
            rest = lower[i, k] - dot(lower, i * width, lower, k * width, k)
            if k < i:
                lower[i, k] = rest / lower[k, k] if lower[k, k] > 0 else 0.0
            else:
                lower[i, i] = np.sqrt(rest) if rest > tolerance * lower[i, i] and rest > 0 else 0.0


@routine
def _factor_block(
    lower: Array, tolerance: float, block: int, end: int, start: int, stop: int, products: Array
) -> None:
    """Columns `start` to `stop` of rows `block` to `end`. Their earlier columns are done."""
    for left in range(start, stop, TILE_COLUMNS):
        for top in range(block, end, TILE_ROWS):
            last = min(top + TILE_ROWS, end) - 1
            if left + TILE_COLUMNS <= top:
                _factor_tile(lower, top, last, left, products)
            elif left <= top:
                _factor_to_diagonal(lower, top, last, left, tolerance)


@kernel
def factor_rows(lower: Array, tolerance: float, first: int, stop: int) -> None:
    """Rows `first` to `stop` hold a matrix's, up to the diagonal. Replace them by the rows of its factor."""
    products = np.empty(TILE_SIZE)
    for block in range(first, stop, BLOCK_ROWS):
        end = min(block + BLOCK_ROWS, stop)
        _factor_block(lower, tolerance, block, end, np.int64(0), end, products)


@kernel
def _factor_strip(task: int, lower: Array, tolerance: float, done: int) -> None:
    """The last strip of columns whose rows are `done`, for a block of the rows below. The first also ends."""
    block = done + task * BLOCK_ROWS
    end, start = min(block + BLOCK_ROWS, len(lower)), max(0, done - BLOCK_ROWS)
    _factor_block(lower, tolerance, block, end, start, done if task else end, np.empty(TILE_SIZE))


def factor_by_tiles(lower: Array, tolerance: float, n_jobs: int | None) -> None:
    """As `factor_rows` does for all the rows, with the same bits."""
    size = len(lower)
    if size < MIN_SHARED_SIZE or thread_count(n_jobs) == 1:
        factor_rows(lower, tolerance, 0, size)
        return
    for done in range(0, size, BLOCK_ROWS):
        tasks, work = -(-(size - done) // BLOCK_ROWS), (size - done) * done * BLOCK_ROWS / 8
        run_tasks(_factor_strip, tasks, (lower, tolerance, done), work=work, n_jobs=n_jobs)


@kernel
def _invert_columns(task: int, lower: Array, columns: Array) -> None:
    """Row k of `columns` becomes column k of the inverse of `lower`, for a block of k."""
    size, block, products = len(lower), task * BLOCK_ROWS, np.empty(TILE_SIZE)
    end = min(block + BLOCK_ROWS, size)
    for top in range(block, size, TILE_ROWS):
        for left in range(block, min(end, top + TILE_ROWS), TILE_COLUMNS):
            start = min(left, top)
            rows, mine = four_rows(top, size - 1, size, start), four_rows(left, end - 1, size, start)
            dot_tile(lower, rows, columns, mine[:3], top - start, products)
            for k in range(left, min(left + TILE_COLUMNS, end)):
                for i in range(max(top, k), min(top + TILE_ROWS, size)):
                    rest = (i == k) - products[(i - top) * TILE_COLUMNS + k - left]
                    for j in range(top, i):
                        rest -= lower[i, j] * columns[k, j]
                    columns[k, i] = rest / lower[i, i]


@kernel
def _multiply_columns(task: int, columns: Array, inverse: Array) -> None:
    size, block, products = len(columns), task * BLOCK_ROWS, np.empty(TILE_SIZE)
    end = min(block + BLOCK_ROWS, size)
    for top in range(0, end, TILE_ROWS):
        for left in range(block, end, TILE_COLUMNS):
            rows, mine = four_rows(top, end - 1, size, left), four_rows(left, end - 1, size, left)
            dot_tile(columns, rows, columns, mine[:3], size - left, products)
            for k in range(left, min(left + TILE_COLUMNS, end)):
                for i in range(top, min(top + TILE_ROWS, k + 1)):
                    inverse[k, i] = inverse[i, k] = products[(i - top) * TILE_COLUMNS + k - left]


def invert_by_tiles(lower: Array, inverse: Array, n_jobs: int | None) -> None:
    """Fill `inverse` with that of the matrix, of full rank, whose factor is `lower`."""
    columns, tasks = np.zeros(lower.shape), -(-len(lower) // BLOCK_ROWS)
    work = len(lower) ** 3 / 48 * (len(lower) >= MIN_SHARED_SIZE)
    run_tasks(_invert_columns, tasks, (lower, columns), work=work, n_jobs=n_jobs)
    run_tasks(_multiply_columns, tasks, (columns, inverse), work=work, n_jobs=n_jobs)


@routine
def drop_row(lower: Array, count: int, gone: int, rotations: Array) -> None:
    """Become the factor of the matrix of `count` rows, less row and column `gone`.

    The later rows move up, and rotations fold their entries in that column into the others.
    """
    for i in range(gone + 1, count):
        for k in range(gone):
            lower[i - 1, k] = lower[i, k]
        spare = lower[i, gone]
        for k in range(gone + 1, i):
            cosine, sine, entry = rotations[k, 0], rotations[k, 1], lower[i, k]
            lower[i - 1, k - 1], spare = cosine * entry + sine * spare, cosine * spare - sine * entry
        pivot = np.sqrt(lower[i, i] ** 2 + spare**2)
        rotations[i, 0], rotations[i, 1] = (lower[i, i] / pivot, spare / pivot) if pivot > 0 else (1.0, 0.0)
        lower[i - 1, i - 1] = pivot


@routine
def solve_corner(lower: Array, count: int, x: Array) -> None:
    """Replace x[:count] by its product with the inverse of the matrix."""
    width = lower.shape[1]
    for j in range(count):
        x[j] = (x[j] - dot(lower, j * width, x, 0, j)) / lower[j, j] if lower[j, j] > 0 else 0.0
    for j in range(count - 1, -1, -1):
        x[j] = x[j] / lower[j, j] if lower[j, j] > 0 else 0.0
        add_multiple(lower, j * width, -x[j], x, j)
