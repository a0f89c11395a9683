"""The exact distances. A metric is a type, so that each kernel is compiled for just the one it uses.

Terms are computed in float64 without fused multiply-add. Column j goes to partial sum j % 8, and the sums
are folded as ((s0 + s4) + (s2 + s6)) + ((s1 + s5) + (s3 + s7)), on every processor. The folded sum is
called the reduced distance: for Euclidean it is the square.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._compile import Array, by_type, inlined
from .._simd import Vector, convert, largest, load, load_first, maximum, power, splat, sqrt, total

SUMS = 8
EPSILON = 2.0**-52
UNDERFLOW = 1e-150  # the most that a distance can lose when its squares underflow
MAX_MULTIPLIED_POWER = 16  # whole powers up to this are repeated products; the rest go to `pow`
SAFE_SUM = 1e280  # a sum of powers outside [1 / this, this] is taken again, scaled by the largest gap


class Euclidean(NamedTuple):
    """`stretch` is the largest ratio of the distance that filters use to this one, rounding included."""

    stretch: float


class Manhattan(NamedTuple):
    stretch: float


class Chebyshev(NamedTuple):
    stretch: float


class Minkowski(NamedTuple):
    stretch: float
    p: float


class Cosine(NamedTuple):
    stretch: float


Metric = Any  # one of the above


@by_type
def add_term(metric: Metric, sums: Vector, gap: Vector) -> Vector:
    return sums + gap * gap


@add_term.register(Manhattan)
def _(metric: Metric, sums: Vector, gap: Vector) -> Vector:
    return sums + abs(gap)


@add_term.register(Chebyshev)
def _(metric: Metric, sums: Vector, gap: Vector) -> Vector:
    return maximum(sums, abs(gap))


@by_type
def join(metric: Metric, a: Vector, b: Vector) -> Vector:
    return a + b


@join.register(Chebyshev)
def _(metric: Metric, a: Vector, b: Vector) -> Vector:
    return maximum(a, b)


@by_type
def fold(metric: Metric, sums: Vector) -> float:
    return total(sums)


@fold.register(Chebyshev)
def _(metric: Metric, sums: Vector) -> float:
    return largest(sums)


@by_type
def from_reduced(metric: Metric, reduced: Vector) -> Vector:
    """Of a number or a vector. For Minkowski, whose reduced distance is Euclidean, a lower bound."""
    return sqrt(reduced)


@from_reduced.register(Manhattan, Chebyshev)
def _(metric: Metric, reduced: Vector) -> Vector:
    return reduced


@from_reduced.register(Minkowski)
def _(metric: Metric, reduced: Vector) -> Vector:
    return (sqrt(reduced) - UNDERFLOW) / metric.stretch


@by_type
def reach(metric: Metric, distance: float) -> float:
    """No row measured at `distance` or less is truly further than this, in the norm that filters use.

    That norm is Manhattan for Manhattan, Euclidean between unit vectors for cosine, and else Euclidean.
    """
    return distance * metric.stretch + UNDERFLOW


@reach.register(Cosine)
def _(metric: Metric, distance: float) -> float:
    return math.sqrt(2 * (distance + 4 * (metric.stretch - 1)))


@by_type
def reduced_limit(metric: Metric, distance: float) -> float:
    """No row measured at `distance` or less has a larger reduced distance."""
    return distance * distance * (1 + 4 * EPSILON) + 2e-323


@reduced_limit.register(Manhattan, Chebyshev)
def _(metric: Metric, distance: float) -> float:
    return distance


@reduced_limit.register(Minkowski)
def _(metric: Metric, distance: float) -> float:
    return reach(metric, distance) ** 2


@inlined
def chunk(values: Array, position: int, left: int) -> Vector:
    """The next eight of the `left` remaining values of a row, in float64 and padded with zeros."""
    if left >= SUMS:
        return convert(load(values, position, SUMS), np.float64)
    return convert(load_first(values, position, left, SUMS), np.float64)


@inlined
def reduced_distance(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    sums, j = splat(0.0, SUMS), 0
    while j + SUMS <= d:
        sums = add_term(metric, sums, chunk(A, a + j, SUMS) - chunk(B, b + j, SUMS))
        j += SUMS
    if j < d:
        sums = add_term(metric, sums, chunk(A, a + j, d - j) - chunk(B, b + j, d - j))
    return fold(metric, sums)


@by_type
def measure(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    """The distance between `A.flat[a : a + d]` and `B.flat[b : b + d]`."""
    return from_reduced(metric, reduced_distance(metric, A, a, B, b, d))


@measure.register(Cosine)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    products = a_squares = b_squares = splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        u, v = chunk(A, a + j, d - j), chunk(B, b + j, d - j)
        products, a_squares, b_squares = products + u * v, a_squares + u * u, b_squares + v * v
    norms = math.sqrt(total(a_squares) * total(b_squares))  # callers keep each factor within 1e±150
    return min(max(1 - total(products) / norms, 0.0), 2.0) if norms > 0 else 1.0


@inlined
def _sum_of_powers(p: float, unit: float, A: Array, a: int, B: Array, b: int, d: int) -> float:
    sums = splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        gap = abs(chunk(A, a + j, d - j) - chunk(B, b + j, d - j))
        if unit != 1:
            gap = gap / unit
        term = gap
        if p <= MAX_MULTIPLIED_POWER and p == int(p):
            for _ in range(int(p) - 1):
                term = term * gap
        else:
            term = power(gap, p)
        sums = sums + term
    return total(sums)


@measure.register(Minkowski)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    powers = _sum_of_powers(metric.p, 1.0, A, a, B, b, d)
    if 1 / SAFE_SUM <= powers <= SAFE_SUM:
        return powers ** (1 / metric.p)
    widest = reduced_distance(Chebyshev(1.0), A, a, B, b, d)
    return widest * _sum_of_powers(metric.p, widest, A, a, B, b, d) ** (1 / metric.p) if widest > 0 else 0.0


def lp_metric(p: float, d: int) -> Metric:
    """The metric of the p-norm on `d` columns."""
    rounding = 1 + (d + 1024) * EPSILON  # the 1024 covers the rounded exponent of Minkowski's root
    if p in (1, 2):
        return (Manhattan if p == 1 else Euclidean)(rounding)
    stretch = rounding * max(1.0, d ** (0.5 - 1 / p))
    return Chebyshev(stretch) if p == math.inf else Minkowski(stretch, float(p))


def cosine_metric(d: int) -> Metric:
    return Cosine(1 + (d + 8) * EPSILON)
