"""Cholesky's factorisation, which sets aside each column that earlier ones explain.

These stand in for LAPACK between passes over the data: its threads spin after a call, and steal the cores.
"""

import numpy as np

from ..._runtime.compile import Array, kernel, routine
from ..._runtime.simd import fma, load, store
from ..dots import dot
from ..gram import LANES


@routine
def _substitute_forward(lower: Array, x: Array, size: int) -> None:
    for j in range(size):
        pivot = lower[j, j]
        x[j] = (x[j] - dot(lower, j * len(lower), x, 0, j)) / pivot if pivot > 0 else 0.0


@kernel
def substitute_backward(lower: Array, x: Array) -> None:
    """Replace b by the x with lower' x = b."""
    size = len(lower)
    for j in range(size - 1, -1, -1):
        x[j] = value = x[j] / lower[j, j] if lower[j, j] > 0 else 0.0
        whole = j - j % LANES
        for k in range(0, whole, LANES):
            store(x, k, fma(load(lower, j * size + k, LANES), -value, load(x, k, LANES)))
        for k in range(whole, j):
            x[k] -= lower[j, k] * value


@kernel
def factor(matrix: Array, tolerance: float, lower: Array) -> int:
    """Fill `lower` so that lower lower' = matrix, and return the rank. Reads only the lower triangle.

    Column j is aliased, with lower[j:, j] = 0, if the earlier ones leave no more than `tolerance` of its
    diagonal entry unexplained. So lower[j, j]**2 / matrix[j, j] is 1 - R² of each column that is kept.
    """
    size, rank = len(matrix), 0
    for j in range(size):
        row = lower[j]
        for k in range(size):
            row[k] = matrix[j, k] if k < j else 0.0
        _substitute_forward(lower, row, j)
        left = matrix[j, j] - dot(row, 0, row, 0, j)
        if left > tolerance * matrix[j, j] and left > 0:
            row[j] = np.sqrt(left)
            rank += 1
    return rank


@kernel
def factor_strip(strip: Array, floors: Array) -> None:
    """A step of a blocked `factor`: some columns from the diagonal down, less what earlier ones explain.

    They become those of `lower`. Column j is aliased if no more than floors[j] of it is left.
    """
    width = strip.shape[1]
    for i in range(len(strip)):
        for j in range(width):
            left = strip[i, j] - dot(strip, i * width, strip, j * width, j) if j <= i else 0.0
            if j == i:
                strip[i, j] = np.sqrt(left) if left > floors[j] and left > 0 else 0.0
            else:
                strip[i, j] = left / strip[j, j] if j < i and strip[j, j] > 0 else 0.0


@kernel
def solve(lower: Array, sides: Array) -> None:
    """Replace each row b of `sides` by the x with matrix x = b, over the kept columns; the rest get 0.

    The identity becomes the inverse.
    """
    for k in range(len(sides)):
        _substitute_forward(lower, sides[k], len(lower))
        substitute_backward(lower, sides[k])


@kernel
def solve_each(task: int, lowers: Array, sides: Array) -> None:
    """Like `solve`, with a factor for each side."""
    _substitute_forward(lowers[task], sides[task], sides.shape[1])
    substitute_backward(lowers[task], sides[task])
