"""Sums of powers of the gaps, with or without weights, and quadratic forms of them."""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.compile import Array, inlined
from .._runtime.simd import Vector, power, select, splat, total
from .base import EPSILON, SUMS, UNDEFINED, UNDERFLOW, Metric, chunk, measure, number, reach
from .gaps import Chebyshev, Euclidean, Manhattan, reduced_distance

MAX_MULTIPLIED_POWER = 16  # whole powers up to this are repeated products; the rest go to `pow`
SAFE_SUM = 1e280  # a sum of powers outside [1 / this, this] is taken again, scaled by the largest gap


class Minkowski(NamedTuple):
    stretch: float
    p: float


class Weighted(NamedTuple):
    """Minkowski with a weight on each power, and any positive p."""

    stretch: float
    p: float
    weights: Array
    floor: float  # the most that a distance can lose when its terms underflow


class Mahalanobis(NamedTuple):
    stretch: float
    form: Array  # (d, d)
    floor: float


def lp_stretch(p: float, d: int) -> float:
    """From the p-norm on `d` columns to the Manhattan norm if p is at most 1, and else to the Euclidean."""
    rounding = 1 + (d + 1024) * EPSILON / min(p, 1)  # the 1024 covers the rounded exponent of a root
    return rounding * d ** max(0.0, 0.5 - 1 / p)


def lp_metric(p: float, d: int) -> Metric:
    """The metric of the p-norm on `d` columns, for p from 1 to infinity."""
    kind = {1: Manhattan, 2: Euclidean, math.inf: Chebyshev}.get(p)
    return kind(lp_stretch(p, d)) if kind else Minkowski(lp_stretch(p, d), float(p))


@inlined
def _raised(gap: Vector, p: float) -> Vector:
    if p > MAX_MULTIPLIED_POWER or p != int(p):
        return power(gap, p)
    term = gap
    for _ in range(int(p) - 1):
        term = term * gap
    return term


@inlined
def _sum_of_powers(p: float, unit: float, A: Array, a: int, B: Array, b: int, d: int) -> float:
    sums = splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        gap = abs(chunk(A, a + j, d - j) - chunk(B, b + j, d - j))
        if unit != 1:
            gap = gap / unit
        sums = sums + _raised(gap, p)
    return total(sums)


@measure.register(Minkowski)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    powers = _sum_of_powers(metric.p, 1.0, A, a, B, b, d)
    if 1 / SAFE_SUM <= powers <= SAFE_SUM:
        return powers ** (1 / metric.p)
    widest = reduced_distance(Chebyshev(1.0), A, a, B, b, d)
    return widest * _sum_of_powers(metric.p, widest, A, a, B, b, d) ** (1 / metric.p) if widest > 0 else 0.0


@measure.register(Weighted)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    sums, p = splat(0.0, SUMS), metric.p
    for j in range(0, d, SUMS):
        gap, weights = abs(chunk(A, a + j, d - j) - chunk(B, b + j, d - j)), chunk(metric.weights, j, d - j)
        sums = sums + select(weights > 0.0, weights * _raised(gap, p), 0.0)  # a power may overflow
    return total(sums) if p == 1 else math.sqrt(total(sums)) if p == 2 else total(sums) ** (1 / p)


@measure.register(Mahalanobis)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    square = 0.0
    for i in range(d):
        sums = splat(0.0, SUMS)
        for j in range(0, d, SUMS):
            gap = chunk(A, a + j, d - j) - chunk(B, b + j, d - j)
            sums = sums + chunk(metric.form, i * d + j, d - j) * gap
        square += total(sums) * (np.float64(number(A, a + i)) - number(B, b + i))
    return math.sqrt(square) if square >= 0 else UNDEFINED


@reach.register(Minkowski)
def _(metric: Metric, distance: float) -> float:
    return distance * metric.stretch + UNDERFLOW


@reach.register(Weighted, Mahalanobis)
def _(metric: Metric, distance: float) -> float:
    return (max(distance, 0.0) + metric.floor) * metric.stretch
