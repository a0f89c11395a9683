"""The Newton loop: derivatives, direction, line search, convergence.

A Hessian costs more than a gradient, so an old one is used again for as long as that is the faster way to
converge. The line search is always on the true objective, so an old Hessian never changes where a fit ends.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastclf.kernels._runtime.compile import Array

SUFFICIENT_DECREASE = 1e-4  # Armijo's constant, at its usual value
VALUE_NOISE = 1e-12  # a change in the objective this small, relative to it, may be only rounding
MAX_BACKTRACKS = 40  # each at least halves the step
STILL_STEEP = 0.9  # of a step's first slope: Wolfe's constant, at its usual value
MAX_BEND_TRIALS = 12  # each usually passes the bend of one row and class
SAFE_REACH = 30.0  # a change in a score that takes a probability from even odds to certainty

# A decrement below the first is rounding. One below the second is too, if it has stopped falling.
NOISE_DECREMENT, SMALL_DECREMENT = 1e-15, 1e-8
STALLED_RATE = 0.9  # a step that leaves this much of the error has made no real progress
# Near a finite minimum, a decrement this small comes with changes in the scores far below this.
RUNAWAY_DECREMENT, RUNAWAY_REACH = 1e-6, 0.05
BORROWED_RATE = 0.05  # what a step is expected to leave of the error, with a Hessian from other rows
EXACT_ITERATIONS = 20  # at the end of max_iter, no Hessian is used twice
STALE_STEP_SHARE = 0.25  # the share of an iteration that a step counts for, if its Hessian is then used again


class Curvature(Protocol):
    """A quadratic model, made at one point and usable at others."""

    is_singular: bool
    step_share: float  # the share of an iteration that one of its steps counts for, against `max_iter`

    def step(self, point: "Point") -> Array:
        """The step to the model's minimum, given the gradient at `point`."""

    def learn(self, before: "Point", after: "Point") -> None:
        """Improve the model by what a step has shown."""


class Point(NamedTuple):
    theta: Array
    loss: float
    value: float  # with the penalty
    gradient: Array  # of all but the L1 penalty
    curvature: Any = None


class Function(Protocol):
    """What the loop minimises."""

    hessian_cost: float  # the time of a pass with the Hessian, in passes without

    @property
    def extent(self) -> Array:
        """For each coefficient, the most that a unit change in it can change a row's score."""

    def at(self, theta: Array, with_curvature: bool) -> Point: ...

    def slope(self, point: Point, step: Array) -> float:
        """The change in the objective over `step`, to first order."""


class Stopping(NamedTuple):
    tol: float
    max_iter: int
    ends_exact: bool = True  # whether the last point needs its own Hessian
    negligible_loss: float | None = None  # if given, also stop at any sign that there is no finite minimum


class Progress(NamedTuple):
    """How far a step says that its point is from the minimum. None depends on the units of X or weights."""

    decrement: float  # the Newton decrement, relative to the root of the objective
    error: float  # or, if larger, a measure that notices a coefficient which few rows depend on
    reach: float  # a bound on the change in any row's log odds


class NewtonResult(NamedTuple):
    point: Point
    step: Array
    progress: Progress
    n_iter: int
    converged: bool
    diverged: bool = False

    @property
    def theta(self) -> Array:
        """A last step that is too small to matter to the Hessian is taken without another pass."""
        is_tiny = self.converged and self.progress.error <= SMALL_DECREMENT
        return self.point.theta + self.step if is_tiny else self.point.theta

    @property
    def is_finite_minimum(self) -> bool:
        """A proof that the classes are not separated, for a likelihood with no penalty.

        A Newton step zeroes the linearised gradient: a sum of the rows, each signed by its class and weighted
        by its linearised chance of error. If no log odds move by 1 those weights are all positive, and then
        no direction can favour some rows and harm none (Stiemke's lemma). Half of 1 allows for rounding.
        """
        curvature = self.point.curvature
        return curvature is not None and not curvature.is_singular and self.progress.reach < 0.5


def minimise(
    function: Function,
    point: Point,
    stopping: Stopping,
    borrowed: Curvature | None = None,
    revise: Callable[[Point], Point] = lambda point: point,
) -> NewtonResult:
    """Descend from `point`. If that has no curvature, `borrowed` stands in for it.

    After each step, `revise` may change the function, and returns the point as it then stands.
    """
    curvature: Any = borrowed
    rate, age, first_decrement, last_exact = BORROWED_RATE, 0, math.inf, math.inf
    iterations = 0.0
    while True:
        iteration = math.ceil(iterations)
        is_exact = point.curvature is not None
        if is_exact:
            curvature, age = point.curvature, 0
        step = curvature.step(point)
        slope = function.slope(point, step)
        progress = _measure(function, point, step, slope)

        is_close = progress.error <= stopping.tol or progress.decrement <= NOISE_DECREMENT
        is_stalled = is_exact and STALLED_RATE * last_exact <= progress.decrement <= SMALL_DECREMENT
        converged = is_stalled or (is_close and (is_exact or not stopping.ends_exact))
        diverged = not converged and _is_diverging(point, progress, stopping)
        if converged or diverged or iterations >= stopping.max_iter:
            return NewtonResult(point, step, progress, iteration, converged, diverged)
        last_exact = progress.decrement if is_exact else last_exact

        if age == 0:
            first_decrement = progress.decrement
            rate = min(0.5, progress.error) if is_exact else rate
        else:
            rate = (progress.decrement / max(first_decrement, NOISE_DECREMENT)) ** (1 / age)
        refresh = (
            is_close
            or stopping.max_iter - iteration <= EXACT_ITERATIONS
            or _hessian_pays(progress.error * rate, rate, age, function.hessian_cost, stopping)
        )
        following = _line_search(function, point, step, slope, refresh)
        if following is not None:
            curvature.learn(point, following)
        elif is_exact:
            return NewtonResult(point, step, progress, iteration, progress.decrement <= SMALL_DECREMENT)
        point = revise(following or function.at(point.theta, True))
        iterations += STALE_STEP_SHARE if point.curvature is None else curvature.step_share
        age += 1


def _measure(function: Function, point: Point, step: Array, slope: float) -> Progress:
    decrement = math.sqrt(abs(slope) / max(point.loss, point.value, 1e-300))
    reaches = abs(step)
    reaches *= function.extent
    reach = float(reaches.sum(axis=1).max()) * min(2, len(step))
    return Progress(decrement, max(decrement, float(reaches.max()) / SAFE_REACH), reach)


def _is_diverging(point: Point, progress: Progress, stopping: Stopping) -> bool:
    """Whether steps stay long while they gain next to nothing."""
    if stopping.negligible_loss is None or point.curvature is None:
        return False
    gains_little = progress.decrement < RUNAWAY_DECREMENT or point.loss < stopping.negligible_loss
    return point.curvature.is_singular or (gains_little and progress.error * SAFE_REACH > RUNAWAY_REACH)


def _hessian_pays(error: float, rate: float, age: int, cost: float, stopping: Stopping) -> bool:
    """Whether a new Hessian at the next point, which is expected to have this error, saves time overall."""
    if cost <= 1 or not math.isfinite(error):
        return True
    if error <= stopping.tol:
        return stopping.ends_exact
    if age < cost / 2 - 3:  # give BFGS time to make the most of an expensive one
        return False
    if rate > STALLED_RATE:
        return True
    remaining = math.log(max(stopping.tol, NOISE_DECREMENT) / error)
    with_old, with_new = (math.ceil(remaining / math.log(r)) for r in (rate, min(0.5, error)))
    return cost - 1 + with_new < with_old


def _line_search(function: Function, point: Point, step: Array, slope: float, refresh: bool) -> Point | None:
    """The first point along `step` that is low enough."""
    noise = VALUE_NOISE * max(point.loss, abs(point.value))
    length, refused = 1.0, None
    for _ in range(MAX_BACKTRACKS):
        trial = function.at(point.theta + length * step, refresh and length == 1)
        rise = trial.value - point.value
        if rise <= SUFFICIENT_DECREASE * length * slope + noise:
            # A step that had to be cut shows a poor model: renew it if that is cheap, or the cut was deep.
            wants_curvature = refresh or length < 0.1 or (length < 1 and function.hessian_cost < 6)
            if refused is not None and _is_still_steep(function, trial, length * step, length * slope):
                trial, wants_curvature = _up_to_the_bend(function, trial, refused), True
            return function.at(trial.theta, True) if wants_curvature and trial.curvature is None else trial
        # Try the minimum of the parabola through what is known. Where the loss is nearly straight, Newton's
        # step is too long by many orders of magnitude, so also keep to the scale of the present scores.
        refused = trial
        share = -slope * length / (2 * (rise - slope * length)) if math.isfinite(rise) else 0.0
        reach, present = (np.max(abs(part) * function.extent) for part in (step, point.theta))
        length = min(length * min(0.5, max(0.1, share)), (SAFE_REACH + 2 * present) / reach)
    return None


def _is_still_steep(function: Function, point: Point, step: Array, first_slope: float) -> bool:
    """Whether the same step again would start as steeply as the one that led to `point`."""
    return function.slope(point, step) < STILL_STEEP * first_slope


def _up_to_the_bend(function: Function, low: Point, high: Point) -> Point:
    """The objective falls straight from `low`, and then turns sharply up, as where an outlier changes class.

    No Hessian sees that row until a point lies on the bend, which is where the two tangents cross. Stopping
    short of it would leave the next step to run into it again.
    """
    for _ in range(MAX_BEND_TRIALS):
        way = high.theta - low.theta
        falling, rising = function.slope(low, way), -function.slope(high, -way)
        if not falling < high.value - low.value < rising or not falling < 0 < rising:
            break
        share = (low.value - high.value + rising) / (rising - falling)
        trial = function.at(low.theta + share * way, False)
        if not trial.value <= low.value:
            high = trial
        elif _is_still_steep(function, trial, share * way, share * falling):
            low = trial
        else:
            return trial
    return low
