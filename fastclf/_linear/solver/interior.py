"""A weak L1 penalty on too many coefficients for a Hessian, by a primal-dual interior point method.

Such a fit ends at the far end of long, flat valleys, which proximal gradients crawl along. Conjugate
gradients cross them far sooner, but need a smooth function. So each |x| becomes the least value, over bounds
u, of u - w log(u² - x²). That rounds its corner over a *width* w, and the widths shrink towards zero.

A *sign* is the dual variable of a coefficient: a guess, between -1 and 1, at the slope of its |x|. Taking the
corner's curvature from the sign, as Chan, Golub and Mulet do, lets a step get past the corner.
"""

import functools

import numpy as np

from fastclf._linear.algebra.conjugate_gradients import conjugate_gradients
from fastclf._linear.algebra.products import dot
from fastclf.kernels._runtime.compile import Array

from .diagonal import Diagonal, diagonal_metric
from .likelihood import Derivatives, Operator
from .matrix_free import MAX_PRODUCTS, damping
from .newton import NOISE_DECREMENT, SMALL_DECREMENT, NewtonResult, Point, Stopping, minimise
from .objective import Objective
from .proximal import LASSO_DAMPING, soft_threshold

FIRST_GAP = 0.1  # of the loss
CENTRED_GAIN, CENTRED_LENGTH = 0.5, 0.2  # the gap falls after a step that gains less of it, and is cut less
LEAST_FALL, MOST_FALL = 0.3, 0.1  # what is then left of the gap
ACCURACY = 0.1  # of a step's linear system
WALL_SHARE = 0.99  # of its way to -1 or 1, that a sign may go in one step
NEEDLESS_DAMPING = 0.01  # of a column's own curvature. So little only slows a shift of all its classes
MODEL_DECREASE, MAX_HALVINGS = 0.1, 30  # Armijo's rule, for a step that is bent at the corners


def _balanced(values: Array) -> Array:
    """Less what all classes share. The loss ignores that, but its rounding could outweigh a flat corner."""
    return values - values.mean(axis=0) if len(values) > 1 else values


class Barrier:
    """The objective with its corners rounded. `gap` bounds how far its minimum is above the true one."""

    hessian_cost = 1.0

    def __init__(self, objective: Objective) -> None:
        assert objective.lasso is not None
        self._objective, self.likelihood, self.lasso = objective, objective.likelihood, objective.lasso
        self.ridge = np.zeros(len(self.lasso)) if objective.ridge is None else objective.ridge
        self.has_intercept = bool(objective.free[:, 0].any())
        self._unit_widths = 1 / (objective.free.size * np.append(1.0, self.lasso[1:]))
        self.gap, self.is_centred = 0.0, False
        self.signs = np.zeros(objective.free.shape)
        self.gain = 0.0  # that the last step promised

    @property
    def extent(self) -> Array:
        return self._objective.extent

    @property
    def widths(self) -> Array:
        return self.gap * self._unit_widths

    def bounds(self, theta: Array) -> Array:
        return self.widths + np.sqrt(self.widths**2 + theta**2)

    def start(self, theta: Array) -> Point:
        """A warm start begins with a gap of about what one proximal step would gain."""
        derivatives, operator = self.likelihood.implicit_derivatives(theta)
        metric = diagonal_metric(operator, self.ridge, self.has_intercept)
        slope, prox = derivatives.gradient + self.ridge * theta, functools.partial(soft_threshold, self.lasso)
        move = (metric.proximal_point(theta, slope, 1.0, prox) - theta)[:, 1:]
        gain = dot(move, metric.diagonal[:, 1:] * move)
        self.gap = float(np.clip(gain, NOISE_DECREMENT * derivatives.loss, FIRST_GAP * derivatives.loss))
        self.signs = theta / self.bounds(theta)
        return self._point(theta, derivatives, operator)

    def at(self, theta: Array, with_curvature: bool) -> Point:
        return self._point(theta, *self.likelihood.implicit_derivatives(theta))

    def _point(self, theta: Array, derivatives: Derivatives, operator: Operator) -> Point:
        bounds, widths, pull = self.bounds(theta), self.widths, self.ridge * theta
        rounded = float((self.lasso * (bounds - widths * np.log(bounds / widths))).sum())
        value = derivatives.loss + dot(theta, pull) / 2 + rounded
        gradient = _balanced(derivatives.gradient) + pull + self.lasso * theta / bounds
        return Point(
            theta, derivatives.loss, value, gradient, PrimalDual(self, derivatives, operator, bounds)
        )

    def slope(self, point: Point, step: Array) -> float:
        return dot(point.gradient, step)

    def revise(self, point: Point) -> Point:
        return self.sharpen(point) if self.is_centred else point

    def sharpen(self, point: Point) -> Point:
        gap = np.clip(self.gain, MOST_FALL * self.gap, LEAST_FALL * self.gap)
        self.gap = max(float(gap), NOISE_DECREMENT**2 * point.value)
        return self._point(point.theta, point.curvature.derivatives, point.curvature.operator)


class PrimalDual:
    is_singular, step_share = False, 0.5

    def __init__(self, barrier: Barrier, derivatives: Derivatives, operator: Operator, bounds: Array) -> None:
        self._barrier, self.derivatives, self.operator, self._bounds = barrier, derivatives, operator, bounds

    def step(self, point: Point) -> Array:
        barrier, theta, bounds, widths = self._barrier, point.theta, self._bounds, self._barrier.widths
        # How fast each sign turns with its coefficient. The second term is the rounded corner's own rate.
        turn = np.maximum(
            (1 - barrier.signs**2) / (bounds + barrier.signs * theta + NOISE_DECREMENT * bounds),
            widths / (bounds * (bounds - widths)),
        )
        corners = barrier.lasso * turn
        metric = diagonal_metric(self.operator, np.zeros(1), barrier.has_intercept)
        lacking = damping(theta, abs(point.gradient), barrier.extent) - NEEDLESS_DAMPING * metric.diagonal
        added = corners + barrier.ridge + np.maximum(lacking, 0)
        added[:, 1:] += LASSO_DAMPING * metric.diagonal[:, 1:]
        newton = self._solve(metric, added, -point.gradient)
        self.is_zero = 2 * corners > metric.diagonal  # held by its corner more than by all else
        self._signs = theta / bounds + turn * newton
        barrier.gain = -dot(point.gradient, newton)
        self._length, self._step = self._bend(theta, newton)
        return self._step

    def _solve(self, metric: Diagonal, added: Array, side: Array) -> Array:
        """With the loss's Hessian, whose diagonal `metric` holds and is then raised by `added`."""
        own, metric.diagonal = metric.diagonal, metric.diagonal + added
        # The loss ignores a shift of one column in every class, so a diagonal makes that far too stiff.
        own[:, 0] = 0
        shifts = own / np.sqrt((own / metric.diagonal * added).sum(axis=0) + 1e-300)

        def precondition(residual: Array) -> Array:
            if len(side) > 1:
                residual = residual + shifts * np.einsum("kj,kj->j", shifts, metric.solve(residual))
            return metric.solve(residual)

        def times(vector: Array) -> Array:
            return _balanced(self.operator.times(_balanced(vector))) + added * vector

        return conjugate_gradients(
            times, precondition, side, lambda first: ACCURACY**2 * first, MAX_PRODUCTS
        )[0]

    def _bend(self, theta: Array, newton: Array) -> tuple[float, Array]:
        """A length, and so much of the step, with each column stopped at the first corner it overruns."""
        for length in 0.5 ** np.arange(MAX_HALVINGS):
            step = length * newton
            end = theta + step
            overruns = (end * theta < 0) & (end * self._signs < 0) & (abs(end) > self._barrier.widths)
            overruns[:, 0] = False
            if not overruns.any():
                break
            step *= np.where(overruns, -theta / step, 1).min(axis=0)
            if self._modelled_rise(theta, step) < -MODEL_DECREASE * length * self._barrier.gain:
                break
        return float(length), step

    def _modelled_rise(self, theta: Array, step: Array) -> float:
        """With the loss as a quadratic. No two large terms are subtracted, so it holds for tiny steps."""
        barrier, end, widths = self._barrier, theta + step, self._barrier.widths
        growth = step * (theta + end) / (barrier.bounds(end) + self._bounds - 2 * widths)
        corners = barrier.lasso * (growth - widths * np.log1p(growth / self._bounds))
        slope = self.derivatives.gradient + barrier.ridge * (theta + step / 2) + self.operator.times(step) / 2
        return dot(step, slope) + float(corners.sum())

    def learn(self, before: Point, after: Point) -> None:
        barrier, signs = self._barrier, self._barrier.signs
        length = self._length * abs(after.theta - before.theta).max() / abs(self._step).max()
        barrier.is_centred = barrier.gain <= CENTRED_GAIN * barrier.gap and length >= CENTRED_LENGTH
        barrier.signs = np.clip(
            self._signs, signs - WALL_SHARE * (1 + signs), signs + WALL_SHARE * (1 - signs)
        )


def minimise_from_within(objective: Objective, theta: Array, stopping: Stopping) -> NewtonResult:
    """The result has exact zeros, and the value and gradient of `objective` itself."""
    barrier = Barrier(objective)
    result = minimise(barrier, barrier.start(theta), stopping, revise=barrier.revise)
    # A short step shows the true minimum only if the corners were sharpened just before it, or are so sharp
    # that the gap is lost in the rounding of the value.
    while (
        result.converged and not barrier.is_centred and barrier.gap > SMALL_DECREMENT**2 * result.point.value
    ):
        barrier.is_centred, n_iter = True, result.n_iter
        rest = stopping._replace(max_iter=stopping.max_iter - n_iter)
        result = minimise(barrier, barrier.sharpen(result.point), rest, revise=barrier.revise)
        result = result._replace(n_iter=n_iter + result.n_iter)
    theta = np.where(result.point.curvature.is_zero, 0.0, result.theta)
    if objective.ridge is None and len(theta) % 2 == 0:
        theta[:, 1:] -= _middle_nearest_zero(theta[:, 1:])
    point = objective.at(theta, False)
    if objective.is_far_from_zero:  # even the tiny values that became zeros were cancelling others
        point = minimise(objective, point, Stopping(stopping.tol, max_iter=1)).point
    return result._replace(point=point, step=np.zeros(theta.shape))


def _middle_nearest_zero(slopes: Array) -> Array:
    """With an even number of classes, any shift between a column's middle two slopes is as good as none."""
    ordered, half = np.sort(slopes, axis=0), len(slopes) // 2
    low, high = ordered[half - 1], ordered[half]
    return np.where(abs(low) < abs(high), low, high)
