"""The likelihood plus a penalty, as the function that the Newton loop minimises."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastclf._linear.algebra.bordered import Bordered
from fastclf._linear.algebra.cholesky import restrict
from fastclf._linear.algebra.products import dot
from fastclf.kernels._runtime.compile import Array

from .directions import BorderedFactored, Factored, Secants
from .likelihood import Derivatives, Likelihood, Operator
from .matrix_free import ConjugateGradients, ProximalGradients, QuasiNewton
from .newton import Point
from .preconditioner import Preconditioner
from .proximal import LASSO_DAMPING, LEAST_DAMPING, Proximal

FAR_SHARE = 0.2  # a column that varies by less than this share of its size is far from zero
LEAST_SPREAD = 1e-8  # of a column's extent, which even a constant one keeps


def lasso_slope(point: Point, step: Array, lasso: Array) -> float:
    """The penalty's change is split, so that a tiny step is not lost in the rounding of |theta + step|."""
    target = point.theta + step
    sign = np.sign(np.where(target == 0, point.theta, target))
    crossed = lasso * (abs(point.theta) - sign * point.theta)
    return dot(point.gradient + lasso * sign, step) - float(crossed.sum())


@dataclass(eq=False)
class Objective:
    """loss + theta' ridge theta / 2 + lasso |theta|, summed over the outputs, in the `free` coefficients.

    Adding one vector to every class's coefficients leaves a softmax unchanged. Without a lasso, the ridge is
    therefore taken about the mean over the classes, where it is least. Then the whole objective is
    unchanged too, and one class's coefficients can be held at zero.
    """

    likelihood: Likelihood
    free: Array
    ridge: Array | None = None  # a diagonal, or a full matrix in a rotated basis
    lasso: Array | None = None
    hessian_cost: float = 1.0
    box: Array | None = None  # (2, size): bounds. With them there is a `lasso`, if only of zeros
    last_hessian: Array | Bordered | None = field(default=None, init=False)  # of the likelihood alone

    @property
    def extent(self) -> Array:
        """For a penalised fit without an intercept, only beyond the mean: the decrement notices the rest.

        Columns far from zero cancel there, so their whole extents would ask for digits that do not exist.
        """
        extent = self.likelihood.extent
        if self.free[:, 0].any() or (self.ridge is None and self.lasso is None):
            return extent
        return np.maximum(extent - abs(self.likelihood.means), LEAST_SPREAD * extent)

    @property
    def varying_share(self) -> Array:
        """Of each column's extent. It is small for a column far from zero, in a fit without an intercept."""
        return (self.extent + 1e-300) / (self.likelihood.extent + 1e-300)

    @property
    def is_far_from_zero(self) -> bool:
        return bool(self.varying_share.min() < FAR_SHARE)

    @property
    def damping(self) -> Array:
        """The share of its diagonal that is added to a Hessian under a lasso."""
        if len(self.likelihood.extent) == 0:  # no pass has been made yet
            return np.full(self.free.shape[1], LASSO_DAMPING)
        return np.maximum(LASSO_DAMPING * self.varying_share**2, LEAST_DAMPING)

    @property
    def _about_mean(self) -> bool:
        return len(self.free) > 1 and self.lasso is None

    def _ridge_times(self, theta: Array) -> Array:
        if self.ridge is None:
            return np.zeros(theta.shape)
        theta = theta - theta.mean(axis=0) if self._about_mean else theta
        return theta * self.ridge if self.ridge.ndim == 1 else np.einsum("kj,jl->kl", theta, self.ridge)

    @property
    def _between_outputs(self) -> Array:
        return np.eye(len(self.free)) - self._about_mean / len(self.free)

    def ridge_hessian(self) -> Array:
        ridge = np.zeros(self.free.shape[1]) if self.ridge is None else self.ridge
        return np.kron(self._between_outputs, np.diag(ridge) if ridge.ndim == 1 else ridge)

    def _with_ridge(self, hessian: Array, ridge: Array) -> Array:
        if ridge.ndim == 2:
            return hessian + self.ridge_hessian()
        hessian = hessian.copy()
        diagonals = np.einsum("kjlj->klj", hessian.reshape(*self.free.shape, *self.free.shape))
        diagonals += self._between_outputs[:, :, None] * ridge
        return hessian

    def _point(self, theta: Array, loss: float, gradient: Array, curvature: Any) -> Point:
        pull = self._ridge_times(theta)
        value = loss + dot(theta, pull) / 2
        if self.lasso is not None:
            value += float((self.lasso * abs(theta)).sum())
        return Point(theta, loss, value, gradient + pull, curvature)

    def at(self, theta: Array, with_curvature: bool) -> Point:
        return self.point(theta, self.likelihood.derivatives(theta, with_curvature))

    def point(self, theta: Array, derivatives: Derivatives) -> Point:
        """From the likelihood's derivatives there."""
        loss, gradient, hessian = derivatives
        return self._point(theta, loss, gradient, None if hessian is None else self.curvature(hessian))

    def curvature(self, hessian: Array | Bordered) -> Factored | Proximal:
        """From a Hessian of the likelihood."""
        self.last_hessian = hessian
        if isinstance(hessian, Bordered):
            if self.lasso is None and self.ridge is None:
                return BorderedFactored(hessian, self.free)
            if self.lasso is None and self.ridge is not None and self.ridge.ndim == 1:
                return BorderedFactored(hessian.plus_ridge(self._between_outputs, self.ridge), self.free)
            hessian = hessian.toarray()
        if self.ridge is not None:
            hessian = self._with_ridge(hessian, self.ridge)
        return (
            Factored(hessian, self.free, self.likelihood.standardiser.n_jobs)
            if self.lasso is None
            else Proximal(hessian, self.free, self.lasso, self.damping, self.box)
        )

    def without_penalty(self, point: Point) -> Derivatives:
        """The likelihood's, with the latest Hessian of all the rows, which may be from an earlier point."""
        return Derivatives(point.loss, point.gradient - self._ridge_times(point.theta), self.last_hessian)

    def step_from(self, theta: Array, known: Derivatives) -> tuple[Array, Factored | Proximal]:
        """A Newton step that takes no pass, from what a fit under another penalty found at `theta`."""
        assert known.hessian is not None
        curvature = self.curvature(known.hessian)
        return theta + curvature.step(self._point(theta, known.loss, known.gradient, None)), curvature

    def slope(self, point: Point, step: Array) -> float:
        if self.lasso is None:
            return dot(point.gradient, step)
        return lasso_slope(point, step, self.lasso)

    def information(self, point: Point) -> Factored | None:
        """The factorised matrix whose inverse is the covariance of the free coefficients, if there is one."""
        curvature = point.curvature
        return curvature if isinstance(curvature, Factored) and not curvature.is_singular else None

    def effective_parameters(self, by_term: Array, inverse: Callable[[], Array]) -> float:
        """The trace of the hat matrix. `by_term` (outputs, outputs, size) are diagonals of `inverse()`."""
        assert self.ridge is not None
        if self.ridge.ndim == 1:
            shrunk = np.einsum("klj,kl,j", by_term, self._between_outputs, self.ridge)
        else:
            shrunk = (inverse() * restrict(self.ridge_hessian(), self.free)).sum()
        return max(0.0, float(self.free.sum() - shrunk))

    def feasible(self, theta: Array) -> Array:
        return theta if self.box is None else theta.clip(*self.box)


@dataclass(eq=False)
class WideObjective(Objective):
    """Never forms the Hessian. Its `ridge` is a diagonal, and only the intercept can be held fixed."""

    tol: float = 0.0
    preconditioner: Preconditioner | None = None  # which a lasso does without
    quasi_newton_steps: int = 0  # so many come first. A fit that needs more is better served by Newton's
    giving_up: float | None = None  # see ProximalGradients

    def __post_init__(self) -> None:
        self._secants = Secants(self.likelihood.standardiser.n_jobs)

    def at(self, theta: Array, with_curvature: bool) -> Point:
        (loss, gradient, _), operator = self.likelihood.implicit_derivatives(theta)
        return self._point(theta, loss, gradient, self._curvature(operator))

    def _curvature(self, operator: Operator) -> Any:
        ridge = np.zeros(self.free.shape[1]) if self.ridge is None else self.ridge
        shared = (operator, self._ridge_times, ridge, bool(self.free[:, 0].any()), self.tol)
        if self.lasso is not None:
            return ProximalGradients(*shared, self.lasso, self.giving_up)
        assert self.preconditioner is not None
        if self.preconditioner.uses < self.quasi_newton_steps:
            return QuasiNewton(*shared, self.preconditioner, self._secants)
        return ConjugateGradients(*shared, self.preconditioner)
