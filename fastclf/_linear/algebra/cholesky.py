"""Cholesky factors of symmetric matrices that may be singular, and what is solved with them."""

import numpy as np

from fastclf.kernels._linear.factors import cholesky
from fastclf.kernels._linear.factors.cholesky_rows import factor_by_tiles, invert_by_tiles
from fastclf.kernels._runtime.compile import Array

SINGULAR_PIVOT = 1e-13  # of a column's own diagonal entry: what is left below this is mostly rounding
TILED_SIZE = 64  # above it tiles repay their longer compilation
BLOCKED_SIZE = 1200  # above it BLAS gains more than its spinning threads cost
STRIP_COLUMNS = 128  # of one call to BLAS, which Ctrl-C cannot interrupt
DAMPINGS = (1e-12, 1e-9, 1e-6)  # shares of its diagonal that are added to a singular matrix, until it is not


def factor(matrix: Array, tolerance: float = SINGULAR_PIVOT, n_jobs: int | None = 1) -> Array:
    """The Cholesky factor, with a zero on the diagonal for each column that is aliased."""
    if TILED_SIZE < len(matrix) <= BLOCKED_SIZE:
        lower = np.ascontiguousarray(np.tril(matrix))
        factor_by_tiles(lower, tolerance, n_jobs)
        return lower
    lower = np.zeros(matrix.shape)
    if len(matrix) <= TILED_SIZE:
        cholesky.factor(np.ascontiguousarray(matrix), tolerance, lower)
        return lower
    for start in range(0, len(matrix), STRIP_COLUMNS):
        columns = slice(start, start + STRIP_COLUMNS)
        strip = np.subtract(
            matrix[start:, columns], lower[start:, :start] @ lower[columns, :start].T, order="C"
        )
        cholesky.factor_strip(strip, tolerance * matrix.diagonal()[columns])
        lower[start:, columns] = strip
    return lower


def solve(lower: Array, side: Array) -> Array:
    return solve_each(lower, side[None])[0]


def solve_each(lower: Array, sides: Array) -> Array:
    """For each row of `sides`."""
    solutions = np.array(sides, order="C")
    cholesky.solve(lower, solutions)
    return solutions


def invert(lower: Array, n_jobs: int | None = 1) -> Array:
    if len(lower) <= TILED_SIZE:
        inverse: Array = np.eye(len(lower))
        cholesky.solve(lower, inverse)
        return (inverse + inverse.T) / 2
    inverse = np.empty(lower.shape)
    if len(lower) <= BLOCKED_SIZE:
        invert_by_tiles(lower, inverse, n_jobs)
        return inverse
    from scipy.linalg import cho_solve

    for start in range(0, len(lower), STRIP_COLUMNS):  # the inverse's last block needs only the factor's
        size, columns = len(lower) - start, slice(start, start + STRIP_COLUMNS)
        upper = np.asfortranarray(lower[start:, start:].T)
        strip = cho_solve((upper, False), np.eye(size, min(size, STRIP_COLUMNS)), check_finite=False)
        inverse[start:, columns], inverse[columns, start:] = strip, strip.T
    return (inverse + inverse.T) / 2


def damped_factor(matrix: Array, n_jobs: int | None = 1) -> tuple[Array, bool]:
    """The factor of the matrix, with a little added to its diagonal if it is singular; and whether it is."""
    lower = factor(matrix, n_jobs=n_jobs)
    if lower.diagonal().all():
        return lower, False
    diagonal = matrix.diagonal() + (1e-20 * matrix.diagonal().max() + 1e-100)
    for damping in DAMPINGS:
        lower = factor(matrix + np.diag(damping * diagonal), n_jobs=n_jobs)
        if lower.diagonal().all():
            break
    return lower, True


def restrict(hessian: Array, free: Array) -> Array:
    if free.all():
        return hessian
    chosen = np.flatnonzero(free)
    return hessian.take(chosen, axis=0).take(chosen, axis=1)
