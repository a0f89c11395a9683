"""The leave-one-out errors of ridge regression, for many penalties from one pass over the rows."""

from collections.abc import Iterator

import numpy as np

from fastclf._core.coded import Coded
from fastclf._core.matrices import dense
from fastclf._data.input.tables import BLOCK_ELEMENTS
from fastclf.kernels._linear.passes.leverages import RidgeFits, fitted_and_leverages
from fastclf.kernels._runtime.compile import Array

from .coded_ridge import CodedRidge
from .qr import MAX_GRAM_LOSS, FirstPass, LinearProblem, factorise
from .solutions import r_factor_sums
from .wide import Spectrum

ERRORS_AT_ONCE = 1 << 24  # rows x outputs x alphas: 128 MB


def leave_one_out_errors(
    problem: LinearProblem, sums: FirstPass | None, scale: Array, alphas: Array
) -> Iterator[Array]:
    """For each alpha, (rows, outputs) of y minus its prediction from the other rows."""
    while isinstance(problem.X, Coded) and len(alphas):
        ridge = CodedRidge.solve(sums, alphas[0] * scale**2)
        if ridge is None or (problem.is_wide and ridge.loss > MAX_GRAM_LOSS):
            break
        yield ridge.leave_one_out_errors()
        alphas = alphas[1:]
    if len(alphas) and problem.is_wide:
        yield from errors_when_wide(problem, Spectrum.of(problem, scale, alphas.min()), alphas)
    elif len(alphas):
        yield from _errors_when_tall(problem, r_factor_sums(problem, sums), scale, alphas)


def _principal_axes(lower: Array, projected: Array, alpha: float) -> tuple[Array, Array, Array]:
    """The eigenvectors and eigenvalues of the Gram matrix `lower lower'`, and X'Y along them.

    From that matrix they take half the time of an SVD, but lose as many digits as its condition number has.
    """

    def are_even(variances: Array) -> bool:
        return variances.max(initial=0) <= MAX_GRAM_LOSS * (variances.min(initial=np.inf) + alpha)

    if are_even(lower.diagonal() ** 2):  # the eigenvalues spread at least as far as the pivots do
        variances, axes = np.linalg.eigh(lower @ lower.T)
        if are_even(variances):
            return axes, variances, axes.T @ (lower @ projected)
    axes, values, left = np.linalg.svd(lower)
    return axes, values**2, values[:, None] * (left @ projected)


def _errors_when_tall(
    problem: LinearProblem, sums: FirstPass, scale: Array, alphas: Array
) -> Iterator[Array]:
    """The residual over 1 - leverage. Along the principal axes both are sums of shrunken parts."""
    X, Y, weights, intercept, _, n_jobs = problem
    (n, d), r_factor = X.shape, factorise(sums, None)
    first = np.concatenate([r_factor.lower[1:, 0], r_factor.projected[:, 0]])
    mean = r_factor.centre + (first / r_factor.lower[0, 0] if intercept else 0)
    lower = r_factor.lower[1:, 1:] / scale[:, None]
    axes, variances, along = _principal_axes(lower, r_factor.projected[:, 1:].T, alphas.min())
    axes = np.divide(axes.T, scale, order="C")
    for batch in np.array_split(alphas, min(len(alphas), -(-len(alphas) * Y.size // ERRORS_AT_ONCE))):
        shrink = 1 / (batch[:, None] + variances)
        coef = np.multiply(shrink[:, None], along.T, order="C").reshape(-1, d)
        fits = RidgeFits(mean[:d], axes, coef, shrink)
        errors, height = np.empty((len(batch), *Y.shape)), max(1, BLOCK_ELEMENTS // max(coef.shape))
        for start in range(0, n, height):
            rows = slice(start, start + height)
            fitted, leverage = fitted_and_leverages(np.ascontiguousarray(dense(X[rows])), fits, n_jobs)
            residuals = (Y[rows] - mean[d:])[:, None] - fitted.reshape(len(fitted), len(batch), -1)
            leverage += intercept / problem.mass
            leverage *= 1 if weights is None else weights[rows, None]
            errors[:, rows] = (residuals / (1 - leverage)[..., None]).swapaxes(0, 1)
        yield from errors


def errors_when_wide(problem: LinearProblem, spectrum: Spectrum, alphas: Array) -> Iterator[Array]:
    """The same, from sums of what each axis leaves, since here the leverage is too near 1 to subtract."""
    weights = np.ones(len(problem.Y)) if problem.weights is None else problem.weights
    used, squares = weights > 0, np.square(spectrum.left)
    for alpha in alphas:
        share = 1 / (spectrum.values[:, None] ** 2 + alpha)
        errors = np.empty_like(problem.Y)
        errors[used] = spectrum.left @ (share * spectrum.projected) / (squares @ share)
        errors[used] /= np.sqrt(weights[used, None])
        if not used.all():
            theta = spectrum.theta(alpha)
            errors[~used] = problem.Y[~used] - theta[:, 0] - problem.X[~used] @ theta[:, 1:].T
        yield errors
