"""Minimises the weighted sum of squared residuals plus alpha |scale * coef|², by the method that suits X."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._algebra.packing import packing_of
from .._design.scaling import column_moments
from .._errors import ConvergenceWarning, warn
from .._input.arrays import is_sparse
from .._input.coded import Coded
from ..kernels._compile import Array
from ..kernels._linear import cholesky
from ..kernels._linear.residuals import Line, Lookups, residual_products
from .coded_ridge import CodedRidge
from .triangle import (
    MAX_GRAM_LOSS,
    FirstPass,
    LinearProblem,
    Triangle,
    factorise,
    first_pass,
    require_triangle_memory,
)
from .wide import Spectrum

MAX_REFINEMENTS = 5
LAST_CORRECTION = 1e-14  # a correction this small, relative to the coefficients, is the last
MAX_ITERATIONS = 100_000
# Ridge on codes is solved directly if its packed Gram matrix is no larger than the first, or if even a
# triangle has no more terms than the second. Two categories of many thousand levels go to LSQR.
MAX_PACKED_CELLS, MAX_TRIANGLE_TERMS = 1 << 23, 3000


class LinearSolution(NamedTuple):
    """With a row of `theta`, or an entry, for each output. The rest is for unpenalised, dense problems."""

    theta: Array
    rss: Array | None = None
    explained: Array | None = None  # the sum of squares that the terms explain, beyond the intercept
    triangle: Triangle | None = None
    spectrum: Spectrum | None = None


def starting_sums(problem: LinearProblem) -> FirstPass | None:
    """Check X. Returns the sums that a direct solution starts from, if they are worth having."""
    X = problem.X
    if isinstance(X, Coded):
        has_sums = X.shape[1] <= MAX_TRIANGLE_TERMS or math.prod(packing_of(X).gram_shape) <= MAX_PACKED_CELLS
    else:
        has_sums = not is_sparse(X) and not problem.is_wide
    if has_sums:
        return first_pass(problem)
    problem.check()
    return None


def triangle_sums(problem: LinearProblem, sums: FirstPass | None) -> FirstPass:
    """For a problem that needs a triangle, whatever its size."""
    require_triangle_memory(problem)
    return sums or first_pass(problem)


def solutions(
    problem: LinearProblem, sums: FirstPass | None, alphas: Array, scale: Array
) -> Iterator[LinearSolution]:
    """For each alpha in turn. They share one Gram matrix, or one decomposition."""
    X, spectrum = problem.X, None
    for alpha in alphas:
        is_coded_ridge = isinstance(X, Coded) and alpha > 0
        if is_coded_ridge and (ridge := CodedRidge.solve(sums, alpha * scale**2)):
            yield LinearSolution(ridge.theta)
        elif is_coded_ridge and X.shape[1] > MAX_TRIANGLE_TERMS:
            yield LinearSolution(_solve_sparse(problem._replace(X=X.tocsr()), alpha, scale))
        elif is_sparse(X):
            yield LinearSolution(_solve_sparse(problem, alpha, scale))
        elif problem.is_wide:
            spectrum = spectrum or Spectrum.of(problem, scale, alphas.min())
            yield LinearSolution(spectrum.theta(alpha), *spectrum.sums_of_squares(), spectrum=spectrum)
        else:
            sums = triangle_sums(problem, sums)
            yield _solve_tall(problem, factorise(sums, alpha * scale**2), penalised=alpha > 0)


def _uncentred(theta: Array, centre: Array) -> Array:
    """From coefficients of [1 | X - centre] to those of [1 | X]."""
    return np.concatenate([[theta[0] - (theta[1:] * centre).sum()], theta[1:]])


def _solve_tall(problem: LinearProblem, triangle: Triangle, *, penalised: bool) -> LinearSolution:
    d = problem.X.shape[1]
    theta, rss = triangle.projected.copy(), triangle.unexplained.copy()
    explained = np.square(triangle.projected[:, 1:]).sum(axis=1)
    for k, row in enumerate(theta):
        cholesky.substitute_backward(triangle.lower, row)
        row[0] += triangle.centre[d + k]
        row[:] = _uncentred(row, triangle.centre[:d])
        # The Gram matrix gives the residual as a difference, which a close fit leaves with few digits.
        is_close = rss[k] * MAX_GRAM_LOSS < np.square(triangle.projected[k]).sum()
        if not penalised and (triangle.by_reflections or is_close):
            rss[k] = _refine(problem, problem.Y[:, k].copy(), triangle, row)
    return LinearSolution(theta) if penalised else LinearSolution(theta, rss, explained, triangle)


def _exact_gradient(problem: LinearProblem, y: Array, centre: Array, theta: Array) -> tuple[Array, float]:
    """Z'Wr for Z = [1 | X - centre], and r'Wr."""
    X = problem.X
    numbers, terms = packing_of(X).numeric_part(X)
    lookups = Lookups(np.empty((0, 0), np.int32), np.empty(0, np.int64), np.empty(0))
    if isinstance(X, Coded):
        lookups = Lookups(X.codes, 1 + X.layout.starts, theta)
    numeric, gradient = np.append(0, 1 + terms), np.zeros(len(theta))
    line = Line(theta[numeric], np.append(0.0, centre[terms]))
    products, by_level, squares = residual_products(
        numbers, y, problem.weights, line, lookups, problem.n_jobs
    )
    gradient[: len(by_level)], gradient[numeric] = by_level, products
    return gradient, squares


def _refine(problem: LinearProblem, y: Array, triangle: Triangle, theta: Array) -> float:
    """Newton steps on `theta`, with an exact gradient and the triangle's Hessian. Returns the RSS.

    Even reflections leave an error of the squared condition number times the residual. These remove it.
    """
    centre, norms = triangle.centre[: len(theta) - 1], np.hypot.reduce(triangle.lower, axis=1)
    for _ in range(MAX_REFINEMENTS):
        gradient, squares = _exact_gradient(problem, y, centre, theta)
        step = gradient.copy()
        cholesky.solve(triangle.lower, step[None])
        theta += _uncentred(step, centre)
        if np.abs(step * norms).max() <= LAST_CORRECTION * np.abs(theta * norms).max():
            break
    return max(0.0, squares - float((gradient * step).sum()))


def _solve_sparse(problem: LinearProblem, alpha: float, scale: Array) -> Array:
    """By LSQR, to the limit of float64. The centring is part of the operator, so X stays sparse."""
    from scipy.sparse.linalg import LinearOperator, lsqr

    X, Y, weights, intercept, _, n_jobs = problem
    n, d = X.shape
    root, transposed = np.ones(n) if weights is None else np.sqrt(weights), X.T
    mean, deviation = column_moments(X, weights, n_jobs)
    centre, y_centre = mean * intercept, np.average(Y, axis=0, weights=weights) * intercept
    damping = np.sqrt(alpha) * scale
    # Columns of equal norm converge soonest, but would change which solution has the least norm.
    norms = np.hypot(np.sqrt(problem.mass) * np.hypot(deviation, mean - centre), damping)
    units = scale if alpha == 0 and problem.is_wide else norms
    gain = np.divide(1, units, out=np.zeros(d), where=norms > damping)

    def forward(u: Array) -> Array:
        coef = gain * u
        return np.concatenate([root * (X @ coef - (centre * coef).sum()), damping * coef])

    def backward(r: Array) -> Array:
        weighted = root * r[:n]
        return gain * (transposed @ weighted - centre * weighted.sum() + damping * r[n:])

    operator = LinearOperator((n + d, d), forward, backward, dtype=np.float64)
    theta = np.empty((Y.shape[1], 1 + d))
    for k, row in enumerate(theta):
        target = np.concatenate([root * (Y[:, k] - y_centre[k]), np.zeros(d)])
        u, _, steps = lsqr(operator, target, atol=1e-14, btol=1e-14, conlim=0, iter_lim=MAX_ITERATIONS)[:3]
        if steps >= MAX_ITERATIONS:
            warn(
                ConvergenceWarning,
                f"The fit did not converge in {steps:,} steps. Raise alpha, or pass dense X.",
            )
        row[:] = _uncentred(np.concatenate([[y_centre[k]], gain * u]), centre)
    return theta
