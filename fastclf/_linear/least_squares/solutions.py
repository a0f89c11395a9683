"""Minimises the weighted sum of squared residuals plus alpha |scale * coef|², by the method that suits X."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclf._core.arrays import is_sparse
from fastclf._core.coded import Coded
from fastclf._core.matrices import numeric_part
from fastclf._linear.algebra.packing import packing_of
from fastclf._linear.algebra.refinement import refine
from fastclf.kernels._linear.factors import cholesky
from fastclf.kernels._linear.passes.residuals import CodeOffsets, Line, residual_products
from fastclf.kernels._runtime.compile import Array

from .coded_ridge import CodedRidge
from .qr import (
    MAX_GRAM_LOSS,
    FirstPass,
    LinearProblem,
    RFactor,
    factorise,
    first_pass,
    require_r_factor_memory,
)
from .sparse_ridge import MAX_ITERATED_CONDITION, NormalEquations, by_lsqr
from .wide import Spectrum, dual_ridge

MIN_DUAL_ROWS = 200  # the spectrum of fewer takes a few milliseconds
MAX_DENSIFIED_ELEMENTS = 1 << 22  # a sparse X this small is solved directly, unless iteration is safe
# Ridge on codes is solved directly if its packed Gram matrix is no larger than the first, or if even a
# triangle has no more terms than the second. Two categories of many thousand levels are iterated.
MAX_PACKED_CELLS, MAX_FACTOR_TERMS = 1 << 23, 3000


class LinearSolution(NamedTuple):
    """With a row of `theta`, or an entry, for each output. The rest is for unpenalised, dense problems."""

    theta: Array
    rss: Array | None = None
    explained: Array | None = None  # the sum of squares that the terms explain, beyond the intercept
    r_factor: RFactor | None = None
    singular: Array | None = None  # the singular values, where there is no R factor
    at_limit: Array | None = None  # (1 + terms,), for a fit within bounds


def starting_sums(problem: LinearProblem) -> FirstPass | None:
    """Check X. Returns the sums that a direct solution starts from, if they are worth having."""
    X = problem.X
    if isinstance(X, Coded):
        has_sums = X.shape[1] <= MAX_FACTOR_TERMS or math.prod(packing_of(X).gram_shape) <= MAX_PACKED_CELLS
    else:
        has_sums = not is_sparse(X) and not problem.is_wide
    if has_sums:
        return first_pass(problem)
    problem.check()
    return None


def r_factor_sums(problem: LinearProblem, sums: FirstPass | None) -> FirstPass:
    """For a problem that needs an R factor, whatever its size."""
    require_r_factor_memory(problem)
    return sums or first_pass(problem)


def solutions(
    problem: LinearProblem, sums: FirstPass | None, alphas: Array, scale: Array
) -> Iterator[LinearSolution]:
    """For each alpha in turn. They share one Gram matrix, or one decomposition."""
    X, spectrum = problem.X, None
    if is_sparse(X):
        yield from _sparse_solutions(problem, alphas, scale)
        return
    suits_dual = problem.is_wide and len(alphas) == 1 and alphas[0] > 0 and len(problem.Y) >= MIN_DUAL_ROWS
    for alpha in alphas:
        is_coded_ridge = isinstance(X, Coded) and alpha > 0
        if is_coded_ridge and (ridge := CodedRidge.solve(sums, alpha * scale**2)):
            yield LinearSolution(ridge.theta)
        elif is_coded_ridge and X.shape[1] > MAX_FACTOR_TERMS:
            yield from _sparse_solutions(problem._replace(X=X.tocsr()), np.array([alpha]), scale)
        elif suits_dual and (theta := dual_ridge(problem, scale, alpha)) is not None:
            yield LinearSolution(theta)
        elif problem.is_wide:
            spectrum = spectrum or Spectrum.of(problem, scale, alphas.min())
            yield LinearSolution(spectrum.theta(alpha), *spectrum.sums_of_squares(), singular=spectrum.values)
        else:
            sums = r_factor_sums(problem, sums)
            yield solve_tall(problem, factorise(sums, alpha * scale**2), penalised=alpha > 0)


def _sparse_solutions(problem: LinearProblem, alphas: Array, scale: Array) -> Iterator[LinearSolution]:
    equations, is_small = NormalEquations(problem), math.prod(problem.X.shape) <= MAX_DENSIFIED_ELEMENTS
    for position, alpha in enumerate(alphas):
        penalty = alpha * scale**2
        may_iterate = alpha > 0 and (not is_small or equations.condition(penalty) <= MAX_ITERATED_CONDITION)
        if may_iterate and (theta := equations.solve(penalty)) is not None:
            yield LinearSolution(theta)
        elif is_small:
            dense = problem._replace(X=problem.X.toarray())
            yield from solutions(dense, starting_sums(dense), alphas[position:], scale)
            return
        else:
            yield LinearSolution(by_lsqr(problem, alpha, scale))


def uncentred(theta: Array, centre: Array) -> Array:
    """From coefficients of [1 | X - centre] to those of [1 | X]."""
    return np.concatenate([[theta[0] - (theta[1:] * centre).sum()], theta[1:]])


def solve_tall(problem: LinearProblem, r_factor: RFactor, *, penalised: bool) -> LinearSolution:
    d = problem.X.shape[1]
    theta, rss = r_factor.projected.copy(), r_factor.unexplained.copy()
    explained = np.square(r_factor.projected[:, 1:]).sum(axis=1)
    for k, row in enumerate(theta):
        cholesky.substitute_backward(r_factor.lower, row)
        row[0] += r_factor.centre[d + k]
        row[:] = uncentred(row, r_factor.centre[:d])
        # The Gram matrix gives the residual as a difference, which a close fit leaves with few digits.
        is_close = rss[k] * MAX_GRAM_LOSS < np.square(r_factor.projected[k]).sum()
        if not penalised and (r_factor.by_reflections or is_close):
            rss[k] = _refine(problem, problem.Y[:, k].copy(), r_factor, row)
    return LinearSolution(theta) if penalised else LinearSolution(theta, rss, explained, r_factor)


def _exact_gradient(problem: LinearProblem, y: Array, centre: Array, theta: Array) -> tuple[Array, float]:
    """Z'Wr for Z = [1 | X - centre], and r'Wr."""
    X = problem.X
    numbers, terms = numeric_part(X)
    lookups = CodeOffsets(np.empty((0, 0), np.int32), np.empty(0, np.int64), np.empty(0))
    if isinstance(X, Coded):
        lookups = CodeOffsets(X.codes, 1 + X.layout.starts, theta)
    numeric, gradient = np.append(0, 1 + terms), np.zeros(len(theta))
    line = Line(theta[numeric], np.append(0.0, centre[terms]))
    products, by_level, squares = residual_products(
        numbers, y, problem.weights, line, lookups, problem.n_jobs
    )
    gradient[: len(by_level)], gradient[numeric] = by_level, products
    return gradient, squares


def _refine(problem: LinearProblem, y: Array, r_factor: RFactor, theta: Array) -> float:
    """Newton steps on `theta`, with an exact gradient and the R factor's Hessian. Returns the RSS.

    Even reflections leave an error of the squared condition number times the residual. These remove it.
    """
    centre, rss = r_factor.centre[: len(theta) - 1], 0.0

    def correction() -> Array:
        nonlocal rss
        gradient, squares = _exact_gradient(problem, y, centre, theta)
        step = gradient.copy()
        cholesky.solve(r_factor.lower, step[None])
        rss = max(0.0, squares - float((gradient * step).sum()))
        return uncentred(step, centre)

    refine(theta, correction, np.hypot.reduce(r_factor.lower, axis=1))
    return rss
