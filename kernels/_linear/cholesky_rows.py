"""A Cholesky factor that grows and shrinks by rows, in the corner of a larger array.

As in `cholesky`, a column that earlier ones explain is set aside, with zeros from its diagonal down.
"""

import numpy as np

from .._compile import Array, kernel, routine
from .dots import TILE_COLUMNS, TILE_ROWS, TILE_SIZE, add_multiple, dot, dot_tile


@kernel
def factor_rows(lower: Array, tolerance: float, first: int, stop: int) -> None:
    """Rows `first` to `stop` hold a matrix's, up to the diagonal. Replace them by the rows of its factor."""
    width, products = lower.shape[1], np.empty(TILE_SIZE)
    for top in range(first, stop, TILE_ROWS):
        last, tiled = min(top + TILE_ROWS, stop) - 1, top - top % TILE_COLUMNS
        rows = (top * width, min(top + 1, last) * width, min(top + 2, last) * width, last * width)
        for left in range(0, tiled, TILE_COLUMNS):
            earlier = (left * width, (left + 1) * width, (left + 2) * width)
            dot_tile(lower, rows, lower, earlier, left, products)
            for k in range(left, left + TILE_COLUMNS):
                scale = 1 / lower[k, k] if lower[k, k] > 0 else 0.0
                for i in range(top, last + 1):
                    rest = lower[i, k] - products[(i - top) * TILE_COLUMNS + k - left]
                    for j in range(left, k):
                        rest -= lower[i, j] * lower[k, j]
                    lower[i, k] = rest * scale
        for i in range(top, last + 1):
            for k in range(tiled, i + 1):
                rest = lower[i, k] - dot(lower, i * width, lower, k * width, k)
                if k < i:
                    lower[i, k] = rest / lower[k, k] if lower[k, k] > 0 else 0.0
                else:
                    lower[i, i] = np.sqrt(rest) if rest > tolerance * lower[i, i] and rest > 0 else 0.0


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
