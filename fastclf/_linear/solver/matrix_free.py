"""Steps for problems too wide for a Hessian, from its products with vectors."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from fastclf._linear.algebra.conjugate_gradients import LinearMap, conjugate_gradients
from fastclf._linear.algebra.products import dot
from fastclf.kernels._runtime.compile import Array

from .diagonal import diagonal_metric
from .directions import Secants
from .likelihood import Operator
from .newton import SMALL_DECREMENT, Point
from .preconditioner import Preconditioner
from .proximal import soft_threshold

MAX_PRODUCTS = 1000  # for one step
PATIENT_PRODUCTS = 50  # for a proximal step, if another method can take over
LOOSEST_ACCURACY = 0.2  # the largest forcing term: far from the minimum, the model is no better than this
TRUSTED_REACH = 4.0  # a change in a score beyond which the model's row weights are far off
QUASI_NEWTON_STEP_SHARE = 1 / 8  # such a step takes one pass, where a Newton step takes many


def residual_target(squared_residual: float, value: float, tol: float) -> float:
    """Solve ever more exactly as the fit closes in, but no more exactly than its tolerance needs."""
    error = math.sqrt(max(squared_residual, 0.0) / max(value, 1e-300))
    wanted = max(math.sqrt(error), 0.2 * tol / max(error, 1e-300))
    return squared_residual * min(LOOSEST_ACCURACY, wanted) ** 2


def damping(theta: Array, pull: Array, extent: Array) -> Array:
    """Levenberg's, for each coefficient. It vanishes at the minimum, so the last steps are still Newton's.

    A column whose rows are all sure of the wrong class has a slope but no curvature. Undamped, its step is
    astronomical, and the line search shortens every other column's along with it. Yet a coefficient may
    always double, or one that nearly separates its rows would creep out by equal steps.
    """
    return pull / (TRUSTED_REACH / np.maximum(extent, 1e-300) + abs(theta))


@dataclass
class _Implicit:
    _operator: Operator
    _penalty: LinearMap  # the product with the ridge's Hessian
    _ridge: Array  # its diagonal
    _has_intercept: bool
    _tol: float

    is_singular, step_share = False, 1.0

    def _times(self, vector: Array) -> Array:
        return self._operator.times(vector) + self._penalty(vector)

    def learn(self, before: Point, after: Point) -> None:
        pass


@dataclass
class ConjugateGradients(_Implicit):
    """With several classes, steps keep to coefficients that sum to zero over them: no others matter."""

    precondition: Preconditioner

    def step(self, point: Point) -> Array:
        self.precondition.update(self._operator, self._ridge, self._has_intercept, point, self._tol)
        target = functools.partial(residual_target, value=point.value, tol=self._tol)
        return conjugate_gradients(self._times, self.precondition, -point.gradient, target, MAX_PRODUCTS)[0]


@dataclass
class QuasiNewton(_Implicit):
    """L-BFGS from the preconditioner. No pass is spent on a step's accuracy, so fewer are spent in all."""

    precondition: Preconditioner
    secants: Secants

    step_share = QUASI_NEWTON_STEP_SHARE

    def step(self, point: Point) -> Array:
        precondition = self.precondition
        precondition.update(self._operator, self._ridge, self._has_intercept, point, self._tol)
        scale = precondition.scale(self.secants)
        step = -self.secants.solve(point.gradient, lambda side: scale * precondition(side))
        # One stiff direction can set the scale, and hide the error in the others. So it never ends a fit.
        may_end = abs(dot(step, point.gradient)) <= max(self._tol, SMALL_DECREMENT) ** 2 * point.value
        return -self.secants.solve(point.gradient, precondition.solve) if scale < 1 and may_end else step

    def learn(self, before: Point, after: Point) -> None:
        self.secants.add(after.theta - before.theta, after.gradient - before.gradient)


@dataclass
class ProximalGradients(_Implicit):
    """FISTA with gradient restarts, on the quadratic model plus the L1 penalty.

    `stiffness` estimates the Lipschitz constant. It is raised past any curvature that a move meets, and
    lowered a little at each step in case the rest of the way is flatter.
    """

    lasso: Array
    giving_up: float | None  # if it may give up on a slow step: the iterations which that step counts for

    def step(self, point: Point) -> Array:
        prox = functools.partial(soft_threshold, self.lasso)
        metric = diagonal_metric(self._operator, self._ridge, self._has_intercept)
        x = ahead = point.theta
        slope = slope_ahead = point.gradient
        stiffness, momentum, target = 1.0, 1.0, None
        for _ in range(PATIENT_PRODUCTS if self.giving_up else MAX_PRODUCTS):
            following = metric.proximal_point(ahead, slope_ahead, stiffness, prox)
            move = following - ahead
            size, product = metric.inner(move, move), self._times(move)
            if not size > 0:
                return following - point.theta
            if (curvature := dot(move, product) / size) > stiffness:
                stiffness = 1.5 * curvature
                continue
            new_slope, residual = slope_ahead + product, stiffness**2 * size
            target = residual_target(residual, point.value, self._tol) / 4 if target is None else target
            if residual <= target:
                return following - point.theta
            if metric.inner(move, following - x) < 0:
                momentum = 1.0
            momentum, last = (1 + math.sqrt(1 + 4 * momentum**2)) / 2, momentum
            push = (last - 1) / momentum
            ahead, slope_ahead = following + push * (following - x), new_slope + push * (new_slope - slope)
            x, slope, stiffness = following, new_slope, 0.95 * stiffness
        self.step_share = self.giving_up or 1.0
        return x - point.theta
