"""Least squares on a sparse X, by iteration. The centring is part of each operator, so X stays sparse."""

import numpy as np

from fastclf._core.errors import ConvergenceWarning, warn
from fastclf._data.design.scaling import column_moments
from fastclf._linear.algebra.conjugate_gradients import conjugate_gradients
from fastclf._linear.algebra.products import ImplicitGram, dot
from fastclf._linear.algebra.refinement import refine
from fastclf.kernels._linear.gram import PANEL_ROWS
from fastclf.kernels._runtime.compile import Array

from .qr import LinearProblem

TOLERANCE = 1e-14  # of a residual, relative to the first: the limit of float64
MAX_ITERATED_CONDITION = 1e6  # which leaves eight digits at the very worst, and usually all
MAX_GRADIENT_STEPS, MAX_LSQR_STEPS = 10_000, 100_000  # the first hands over to LSQR, and the second warns
MAX_OFFSET = 100.0  # a column's squares over its centred squares: centring them loses two digits


class NormalEquations:
    """Ridge by conjugate gradients with Jacobi's preconditioner."""

    def __init__(self, problem: LinearProblem) -> None:
        X, Y, weights, intercept, _, n_jobs = self._problem = problem
        self._weights = np.ones(len(Y)) if weights is None else weights
        states = np.zeros((-(-len(Y) // PANEL_ROWS), 1, PANEL_ROWS))
        states.ravel()[: len(Y)] = self._weights
        self._gram = ImplicitGram(X, np.empty(0), np.empty(0), states, 1, n_jobs)
        sums, self._squares = self._gram.borders()[:, 0, 1:]
        self._mean = sums / problem.mass * intercept
        self._spread = self._squares - sums * self._mean
        self._y_mean = np.einsum("i,ik", self._weights, Y) / problem.mass * intercept

    def condition(self, penalty: Array) -> float:
        """A bound on the reciprocal of the least eigenvalue, once the diagonal is scaled to 1."""
        with np.errstate(all="ignore"):
            return float((1 + self._squares / penalty).max(initial=1))

    def solve(self, penalty: Array) -> Array | None:
        """(outputs, 1 + terms). None if squaring X would lose too many digits, or the steps stall."""
        Y = self._problem.Y
        theta = np.empty((Y.shape[1], 1 + len(penalty)))
        with np.errstate(all="ignore"):
            if not (self._squares <= MAX_OFFSET * (self._spread + penalty)).all():
                return None
            for row, y, y_mean in zip(theta, Y.T, self._y_mean, strict=True):
                if (coef := self._slopes(y - y_mean, penalty)) is None:
                    return None
                row[0], row[1:] = y_mean - dot(coef, self._mean), coef
        return theta

    def _slopes(self, y: Array, penalty: Array) -> Array | None:
        X = self._problem.X
        mean, inverse, vector = self._mean, 1 / (self._spread + penalty), np.empty((1, 1 + len(penalty)))

        def times(coef: Array) -> Array:
            vector[0, 0], vector[0, 1:] = -dot(mean, coef), coef
            product = self._gram.times(vector)[0]
            return product[1:] - product[0] * mean + penalty * coef

        def solved(residuals: Array, pull: Array | float) -> tuple[Array, bool]:
            weighted = self._weights * residuals
            side = X.T @ weighted - weighted.sum() * mean - pull
            unit = float(abs(side).max()) or 1.0  # keeps the squares in range
            step, is_found = conjugate_gradients(
                times,
                lambda left: inverse * left,
                side / unit,
                lambda first: first * TOLERANCE**2,
                MAX_GRADIENT_STEPS,
            )
            return step * unit, is_found

        coef, is_found = solved(y, 0.0)
        if is_found and self.condition(penalty) > MAX_ITERATED_CONDITION:
            refine(coef, lambda: solved(y - X @ coef + dot(mean, coef), penalty * coef)[0], inverse**-0.5)
        return coef if is_found else None


def by_lsqr(problem: LinearProblem, alpha: float, scale: Array) -> Array:
    """Slower than the normal equations, but it takes any X and any alpha."""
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
        u, _, steps = lsqr(
            operator, target, atol=TOLERANCE, btol=TOLERANCE, conlim=0, iter_lim=MAX_LSQR_STEPS
        )[:3]
        if steps >= MAX_LSQR_STEPS:
            warn(
                ConvergenceWarning,
                f"The fit did not converge in {steps:,} steps. Raise alpha, or pass dense X.",
            )
        row[0], row[1:] = y_centre[k] - dot(gain * u, centre), gain * u
    return theta
