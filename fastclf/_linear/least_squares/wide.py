"""Least squares with more terms than rows, in the space of the rows."""

from typing import NamedTuple, Self

import numpy as np

from fastclf._core.matrices import dense
from fastclf._core.memory import require_memory
from fastclf._data.design.scaling import column_moments
from fastclf._linear.algebra.cholesky import factor, solve_each
from fastclf._linear.solver.screening import centred_products
from fastclf.kernels._linear.passes.row_products import products_of_rows
from fastclf.kernels._runtime.compile import Array

from .qr import MAX_GRAM_LOSS, LinearProblem


def _reflect(mirror: Array, matrix: Array) -> Array:
    """Reflect the columns of `matrix`, in place, in the plane normal to a unit vector."""
    along = 2 * np.einsum("i,ij", mirror, matrix)  # BLAS's threads would spin through the next pass
    for row, share in zip(matrix, mirror, strict=True):
        row -= share * along
    return matrix


class _Rows(NamedTuple):
    """The rows of positive weight. They stand for Z = sqrt(W) (X - mean) / scale.

    Centred rows span one dimension fewer. `mirror` turns that direction, the intercept's, onto the first row.
    """

    X: Array
    root: Array  # of the weights, as a column
    Y: Array  # sqrt(W) (Y - y_mean)
    mirror: Array | None
    mean: Array
    y_mean: Array

    @classmethod
    def of(cls, problem: LinearProblem) -> Self:
        X, Y, weights, intercept, _, n_jobs = problem
        require_memory(
            4 * 8 * len(X) * X.shape[1], f"Decomposing {len(X):,} rows of {X.shape[1]:,} terms", "Use fewer."
        )
        X = np.ascontiguousarray(dense(X))
        if weights is None:
            weights = np.ones(len(X))
        elif not weights.all():
            X, Y, weights = X[weights > 0], Y[weights > 0], weights[weights > 0]
        root, mirror = np.sqrt(weights)[:, None], None
        mean, y_mean = (column_moments(part, weights, n_jobs)[0] * intercept for part in (X, Y))
        if intercept:
            mirror = root[:, 0] / np.linalg.norm(root)
            mirror[0] += 1
            mirror /= np.linalg.norm(mirror)
        return cls(X, root, root * (Y - y_mean), mirror, mean, y_mean)

    def reduced(self, matrix: Array) -> Array:
        """Without the intercept's direction. `matrix` has a row for each of Z's, and is overwritten."""
        return matrix if self.mirror is None else _reflect(self.mirror, matrix)[1:]

    def restored(self, matrix: Array) -> Array:
        """The inverse of `reduced`."""
        if self.mirror is None:
            return matrix
        return _reflect(self.mirror, np.vstack([np.zeros(matrix.shape[1]), matrix]))


def dual_ridge(problem: LinearProblem, scale: Array, alpha: float) -> Array | None:
    """The solution for one alpha, from a factor of Z Z' + alpha I. None if that loses too many digits."""
    from scipy.linalg import lapack

    rows, n_jobs = _Rows.of(problem), problem.n_jobs
    products = products_of_rows(rows.X, rows.mean, 1 / scale, n_jobs)
    if problem.weights is not None:
        products *= rows.root * rows.root.T
    products = rows.reduced(np.ascontiguousarray(rows.reduced(products).T))
    if not len(products) or not np.isfinite(products).all():
        return None
    products[np.diag_indices(len(products))] += alpha
    lower = factor(products, n_jobs=n_jobs)
    if not lapack.dpocon(lower.T, abs(products).sum(axis=0).max())[0] * MAX_GRAM_LOSS >= 1:
        return None
    multipliers = rows.root * rows.restored(solve_each(lower, rows.reduced(rows.Y).T).T)
    coef = centred_products(rows.X, rows.mean, multipliers.T, n_jobs) / scale**2
    return np.column_stack([rows.y_mean - np.einsum("kj,j", coef, rows.mean), coef])


class Spectrum(NamedTuple):
    """The singular value decomposition left diag(values) right of Z = sqrt(W) (X - mean) / scale.

    Z has the rows of positive weight. The columns of `left` span everything that the intercept cannot fit,
    so a value may be 0. `right` is kept as the product `to_right @ rows`.
    """

    left: Array
    values: Array
    to_right: Array
    rows: Array  # in the units of X, so that they give coefficients
    projected: Array  # left' sqrt(W) Y
    mean: Array
    y_mean: Array

    @classmethod
    def of(cls, problem: LinearProblem, scale: Array, smallest_alpha: float) -> Self:
        given = _Rows.of(problem)
        Z = given.X - given.mean
        if problem.weights is not None:
            Z *= given.root
        if (scale != 1).any():
            Z /= scale
        Z = given.reduced(Z)
        squares, left = np.linalg.eigh(Z @ Z.T)
        squares, left = np.maximum(squares[::-1], 0), left[:, ::-1]
        if len(Z) and squares[-1] > 0 and squares[0] <= MAX_GRAM_LOSS * (squares[-1] + smallest_alpha):
            values = np.sqrt(squares)
            to_right, rows = left.T / values[:, None], Z
        else:
            right, values, left = np.linalg.svd(Z.T, full_matrices=False)
            values[values <= np.finfo(float).eps * np.sqrt(Z.shape[1]) * values[:1] * 4] = 0
            left, to_right, rows = left.T, np.eye(len(Z)), right.T
        if (scale != 1).any():
            rows /= scale
        left = given.restored(left)
        return cls(left, values, to_right, rows, left.T @ given.Y, given.mean, given.y_mean)

    def theta(self, alpha: Array | float) -> Array:
        """The ridge solution, or with `alpha` 0 the solution of least norm. Each output may have its own."""
        values = self.values[:, None]
        gain = np.divide(values, values**2 + alpha, out=np.zeros(self.projected.shape), where=values > 0)
        coef = (gain * self.projected).T @ self.to_right @ self.rows
        return np.column_stack([self.y_mean - coef @ self.mean, coef])

    def sums_of_squares(self) -> tuple[Array, Array]:
        """Of each output: what the solution of least norm leaves, and what it explains."""
        squares = self.projected**2
        return squares[self.values == 0].sum(axis=0), squares[self.values > 0].sum(axis=0)
