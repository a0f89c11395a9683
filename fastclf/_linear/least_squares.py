"""Minimises the weighted sum of squared residuals plus alpha |scale * coef|², by the method that suits X."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._design.design import Design
from .._design.options import DesignOptions
from .._design.rows import Rows
from .._design.scaling import column_moments
from .._errors import CollinearityWarning, ConvergenceWarning, warn
from .._input.coded import Coded
from .._input.targets import as_weights
from .._parameters import check_flag
from ..kernels._compile import Array
from ..kernels._linear import cholesky
from ..kernels._linear.residuals import Line, residual_products
from .base import LinearModel
from .triangle import MAX_GRAM_LOSS, Problem, Sums, Triangle, factorise, first_pass, moments
from .wide import Spectrum

MAX_REFINEMENTS = 5
SETTLED = 1e-14  # a correction this small, relative to the coefficients, is the last
MIN_OUTPUTS_TOGETHER = 64  # outputs share a factorisation, whose cost grows with the square of their number
MAX_DENSIFIED_ELEMENTS = 1 << 22  # a sparse X this small is solved directly
MAX_ITERATIONS = 100_000


class Solution(NamedTuple):
    """With a row of `theta`, or an entry, for each output. The rest is for unpenalised, dense problems."""

    theta: Array
    rss: Array | None = None
    explained: Array | None = None  # the sum of squares that the terms explain, beyond the intercept
    triangle: Triangle | None = None
    spectrum: Spectrum | None = None


class LeastSquaresModel(LinearModel):
    """`fit` calls `_read`, `_pose` and `_solve`."""

    _takes_several_outputs = True

    def _read(self, X: Any, sample_weight: Any) -> tuple[Design, Rows, Array | None]:
        if check_flag("positive", getattr(self, "positive", False)):
            raise ValueError("positive=True is not supported: fastclf does not constrain coefficients.")
        design, rows = Design.learn(X, DesignOptions.of(self), sample_weight)
        if rows.is_sparse and not self._takes_sparse:
            raise TypeError(
                f"{type(self).__name__} does not take sparse X. Use Ridge, or convert it with .toarray()."
            )
        return design, rows, as_weights(sample_weight, len(rows))

    def _pose(
        self, design: Design, rows: Rows, y: Array, weights: Array | None, *, penalised: bool
    ) -> Problem:
        n_rows = len(y) if weights is None else int(np.count_nonzero(weights))
        # The solution of least norm is the limit of a small penalty, so it needs the penalty's basis.
        is_wide = design.n_terms + design.has_intercept > n_rows
        design, X = design.complete(rows, weights, penalised=penalised or is_wide, scale=False)
        self._adopt_design(design)
        X = X.toarray() if isinstance(X, Coded) else X
        if not isinstance(X, np.ndarray) and X.shape[0] * X.shape[1] <= MAX_DENSIFIED_ELEMENTS:
            X = X.toarray()
        return Problem(X, y.reshape(len(y), -1), weights, design.has_intercept, rows.place(), self.n_jobs)

    def _prepare(self, problem: Problem) -> Sums | None:
        """Check X and learn its scaling. Returns the sums that a direct solution starts from, if any."""
        sums = None
        if isinstance(problem.X, np.ndarray) and not problem.is_wide:
            sums = first_pass(problem)
        else:
            problem.check()
        if self.standardize and self._design.scaling is None:
            self._adopt_design(self._design.with_moments(*moments(problem, sums)))
        return sums

    def _solve(self, problem: Problem, alphas: Array) -> Solution:
        """`alphas` has one entry for each output."""
        groups = list(_output_groups(alphas, problem))
        parts = []
        for outputs in groups:
            part = problem if len(groups) == 1 else problem._replace(Y=problem.Y.take(outputs, axis=1))
            sums = self._prepare(part)
            parts.append(_solve(part, sums, alphas[outputs[0]], self._design.penalty_scale))
        self._warn_of_collinear(parts[0])
        order = np.argsort(np.concatenate(groups))
        theta, rss, explained = (
            None if any(array is None for array in arrays) else np.concatenate(arrays)[order]
            for arrays in list(zip(*parts, strict=True))[:3]
        )
        return parts[0]._replace(theta=np.asarray(theta), rss=rss, explained=explained)

    def _predictions(self, X: Any) -> Array:
        scores = self._scores(X)
        return scores[:, 0] if np.ndim(self.coef_) == 1 else scores

    def _warn_of_collinear(self, solution: Solution) -> None:
        if solution.triangle is not None and not (kept := solution.triangle.lower.diagonal()[1:] > 0).all():
            terms = [term for term, is_kept in zip(self.terms_, kept, strict=True) if not is_kept]
            listed = ", ".join(terms[:10]) + (f" and {len(terms) - 10:,} more" if len(terms) > 10 else "")
            message = (
                f"These terms are constant or combinations of earlier ones, and were set aside with "
                f"coefficient 0: {listed}. Drop them, or use a ridge penalty."
            )
            warn(CollinearityWarning, message, terms)


def _output_groups(alphas: Array, problem: Problem) -> Iterator[Array]:
    """Outputs to solve together, those of the smallest alpha first."""
    size = len(alphas) if problem.is_wide else max(MIN_OUTPUTS_TOGETHER, problem.X.shape[1])
    for alpha in sorted(set(alphas.tolist())):
        outputs = np.flatnonzero(alphas == alpha)
        yield from (outputs[start : start + size] for start in range(0, len(outputs), size))


def _solve(problem: Problem, sums: Sums | None, alpha: float, scale: Array) -> Solution:
    if sums is not None:
        return _solve_tall(problem, factorise(problem, sums, alpha * scale**2), penalised=alpha > 0)
    if isinstance(problem.X, np.ndarray):
        spectrum = Spectrum.of(problem, scale, alpha)
        return Solution(spectrum.theta(alpha), *spectrum.sums_of_squares(), spectrum=spectrum)
    return Solution(_solve_sparse(problem, alpha, scale))


def _uncentred(theta: Array, centre: Array) -> Array:
    """From coefficients of [1 | X - centre] to those of [1 | X]."""
    return np.concatenate([[theta[0] - (theta[1:] * centre).sum()], theta[1:]])


def _solve_tall(problem: Problem, triangle: Triangle, *, penalised: bool) -> Solution:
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
    return Solution(theta) if penalised else Solution(theta, rss, explained, triangle)


def _refine(problem: Problem, y: Array, triangle: Triangle, theta: Array) -> float:
    """Newton steps on `theta`, with an exact gradient and the triangle's Hessian. Returns the RSS.

    Even reflections leave an error of the squared condition number times the residual. These remove it.
    """
    centre, norms = triangle.centre[: len(theta) - 1], np.hypot.reduce(triangle.lower, axis=1)
    line = Line(theta, np.concatenate([[0.0], centre]))
    for _ in range(MAX_REFINEMENTS):
        gradient, squares = residual_products(problem.X, y, problem.weights, line, problem.n_jobs)
        step = gradient.copy()
        cholesky.solve(triangle.lower, step[None])
        theta += _uncentred(step, centre)
        if np.abs(step * norms).max() <= SETTLED * np.abs(theta * norms).max():
            break
    return max(0.0, squares - float((gradient * step).sum()))


def _solve_sparse(problem: Problem, alpha: float, scale: Array) -> Array:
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
