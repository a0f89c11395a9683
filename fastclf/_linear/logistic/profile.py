"""Profile-likelihood intervals: the values of a coefficient that a likelihood-ratio test does not reject."""

import math

import numpy as np

from fastclf._linear.algebra.products import dot
from fastclf._linear.solver.directions import Factored
from fastclf._linear.solver.newton import Point, Stopping, minimise
from fastclf._linear.solver.objective import Objective
from fastclf.kernels._runtime.compile import Array

PROFILE_STOPPING = Stopping(tol=1e-7, max_iter=200, ends_exact=False)
FLAT_DOUBLINGS = 12  # a profile that has not risen enough by then never will


class _HeldCurvature:
    is_singular, step_share = False, 1.0

    def __init__(self, curvature: Factored, normal: Array) -> None:
        self._curvature, self._normal, self.learn = curvature, normal, curvature.learn

    def step(self, point: Point) -> Array:
        step, across = self._curvature.step(point), self._curvature.solve(self._normal)
        step -= across * (dot(self._normal, step) / dot(self._normal, across))
        return _along(step, self._normal)


def _along(vector: Array, normal: Array) -> Array:
    return vector - normal * (dot(normal, vector) / dot(normal, normal))


class _Held:
    """The objective on a plane where `normal . theta`, which is one of the user's coefficients, is fixed."""

    def __init__(self, objective: Objective, normal: Array) -> None:
        self._objective, self._normal = objective, normal
        self.hessian_cost, self.extent, self.slope = objective.hessian_cost, objective.extent, objective.slope

    def at(self, theta: Array, with_curvature: bool) -> Point:
        point = self._objective.at(theta, with_curvature)
        curvature = point.curvature and _HeldCurvature(point.curvature, self._normal)
        return point._replace(gradient=_along(point.gradient, self._normal), curvature=curvature)


def profile_interval(objective: Objective, best: Point, normal: Array, rise: float) -> tuple[float, float]:
    """The values of `normal . theta` at which the least objective is `rise` above that at `best`."""
    across = best.curvature.solve(normal)
    variance, length = dot(normal, across), dot(normal, normal)
    # Leave along the ridge of the quadratic model, unless separation leaves it without meaning.
    heading, width = across / variance, math.sqrt(2 * rise * variance)
    if best.curvature.is_singular or not variance < 1e6 * length:
        heading, width = normal / length, math.sqrt(length)
    held, estimate = _Held(objective, normal), dot(normal, best.theta)
    low, high = (_distance(held, best, side * width * heading, rise) for side in (-1, 1))
    return estimate - width * low, estimate + width * high


def _distance(held: _Held, best: Point, stride: Array, rise: float) -> float:
    """How many strides from `best` the profile has risen so far."""
    from scipy.optimize import brentq

    known = {0.0: (best.theta, -math.sqrt(rise))}

    def excess(distance: float) -> float:
        """In the root of the rise, which is nearly linear."""
        if distance not in known:
            # The profile's path is nearly straight too, so start on the line through its nearest points.
            near, *others = sorted(known, key=lambda other: abs(other - distance))
            tangent = (known[others[0]][0] - known[near][0]) / (others[0] - near) if others else stride
            start = held.at(known[near][0] + (distance - near) * tangent, True)
            point = minimise(held, start, PROFILE_STOPPING).point
            known[distance] = (
                point.theta,
                math.sqrt(min(max(point.value - best.value, 0), 1e300)) - math.sqrt(rise),
            )
        return known[distance][1]

    inside, outside = 0.0, 1.0
    limit = 2**FLAT_DOUBLINGS + 4 * np.linalg.norm(best.theta) / np.linalg.norm(stride)
    while excess(outside) < 0:
        if outside > limit:
            return math.inf
        inside, outside = outside, 2 * outside
    return brentq(excess, inside, outside, xtol=1e-9)
