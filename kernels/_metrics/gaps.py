"""The metrics that fold one term for the gap in each column. The result is called the reduced distance.

A term never falls as its gap grows, so these can also be computed for a box, or for a leaf of rows at once.
"""

import math
from typing import NamedTuple

from .._runtime.compile import Array, by_type, inlined
from .._runtime.simd import Vector, fma, largest, maximum, select, splat, sqrt, total
from .base import EPSILON, SUMS, UNDERFLOW, Metric, chunk, measure, reach


class Euclidean(NamedTuple):
    """`stretch` is the largest ratio of the distance that filters use to this one, rounding included."""

    stretch: float


class SquaredEuclidean(NamedTuple):
    stretch: float


class Manhattan(NamedTuple):
    stretch: float


class Chebyshev(NamedTuple):
    stretch: float


class Hamming(NamedTuple):
    columns: float


@by_type
def add_term(metric: Metric, sums: Vector, gap: Vector) -> Vector:
    raise NotImplementedError


@add_term.register(Euclidean, SquaredEuclidean)
def _(metric: Metric, sums: Vector, gap: Vector) -> Vector:
    return sums + gap * gap


@add_term.register(Manhattan)
def _(metric: Metric, sums: Vector, gap: Vector) -> Vector:
    return sums + abs(gap)


@add_term.register(Chebyshev)
def _(metric: Metric, sums: Vector, gap: Vector) -> Vector:
    return maximum(sums, abs(gap))


@add_term.register(Hamming)
def _(metric: Metric, sums: Vector, gap: Vector) -> Vector:
    return sums + select(gap == 0.0, abs(gap), 1.0)  # abs: a term is never -0.0


@by_type
def add_rough_term(metric: Metric, sums: Vector, gap: Vector) -> Vector:
    """For sums whose last bits do not matter."""
    return add_term(metric, sums, gap)


@add_rough_term.register(Euclidean, SquaredEuclidean)
def _(metric: Metric, sums: Vector, gap: Vector) -> Vector:
    return fma(gap, gap, sums)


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
    """Of a number or a vector."""
    return reduced


@from_reduced.register(Euclidean)
def _(metric: Metric, reduced: Vector) -> Vector:
    return sqrt(reduced)


@from_reduced.register(Hamming)
def _(metric: Metric, reduced: Vector) -> Vector:
    return reduced / metric.columns


@by_type
def reduced_limit(metric: Metric, distance: float) -> float:
    """No row measured at `distance` or less has a larger reduced distance."""
    return distance


@reduced_limit.register(Euclidean)
def _(metric: Metric, distance: float) -> float:
    return distance * distance * (1 + 4 * EPSILON) + 2e-323


@reduced_limit.register(Hamming)
def _(metric: Metric, distance: float) -> float:
    return distance * metric.columns * (1 + 4 * EPSILON)


@reach.register(Euclidean, Manhattan, Chebyshev)
def _(metric: Metric, distance: float) -> float:
    return distance * metric.stretch + UNDERFLOW


@reach.register(SquaredEuclidean)
def _(metric: Metric, distance: float) -> float:
    return math.sqrt(distance) * metric.stretch + UNDERFLOW


@inlined
def reduced_distance(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    sums, j = splat(0.0, SUMS), 0
    while j + SUMS <= d:
        sums = add_term(metric, sums, chunk(A, a + j, SUMS) - chunk(B, b + j, SUMS))
        j += SUMS
    if j < d:
        sums = add_term(metric, sums, chunk(A, a + j, d - j) - chunk(B, b + j, d - j))
    return fold(metric, sums)


@measure.register(Euclidean, SquaredEuclidean, Manhattan, Chebyshev, Hamming)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    return from_reduced(metric, reduced_distance(metric, A, a, B, b, d))
