"""The metrics of directions and products. Filters see their rows as points on the unit sphere."""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.compile import Array, inlined
from .._runtime.simd import Vector, fma, item_bytes, select, splat, total
from .base import EPSILON, SUMS, UNDEFINED, Metric, chunk, measure, number, reach

SAFE_LENGTH = 1e50  # cosine multiplies two sums of squares, so each row's length is kept within this of 1
_ONES = np.ones(SUMS)


class Cosine(NamedTuple):
    """`error` bounds that of a computed cosine. Callers keep each row's sum of squares within 1e±100."""

    error: float


class Correlation(NamedTuple):
    error: float


class InnerProduct(NamedTuple):
    error: float


class Haversine(NamedTuple):
    error: float


def cosine_error(d: int) -> float:
    return (d + 8) * EPSILON


@inlined
def row_mean(X: Array, at: int, d: int) -> float:
    sums = splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        sums = sums + chunk(X, at + j, d - j)
    return total(sums) / d


@inlined
def centred_chunk(X: Array, position: int, left: int, mean: float) -> Vector:
    """Like `chunk`, less the mean. The padding stays zero."""
    values = chunk(X, position, left) - mean
    return values if left >= SUMS else select(chunk(_ONES, 0, left) > 0.0, values, 0.0)


@inlined
def one_less_cosine(products: Vector, a_squares: float, b_squares: float, for_zeros: float) -> float:
    norms = math.sqrt(a_squares * b_squares)
    return min(max(1 - total(products) / norms, 0.0), 2.0) if norms > 0 else for_zeros


@inlined
def plus_product(sums: Vector, u: Vector, v: Vector, A: Array, B: Array) -> Vector:
    """The product of two values of float32, or narrower, is exact in float64: fusing it changes no bit."""
    return fma(u, v, sums) if max(item_bytes(A), item_bytes(B)) <= 4 else sums + u * v


@measure.register(Cosine)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    products = a_squares = b_squares = splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        u, v = chunk(A, a + j, d - j), chunk(B, b + j, d - j)
        products = plus_product(products, u, v, A, B)
        a_squares, b_squares = plus_product(a_squares, u, u, A, A), plus_product(b_squares, v, v, B, B)
    return one_less_cosine(products, total(a_squares), total(b_squares), 1.0)


@measure.register(Correlation)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    a_mean, b_mean = row_mean(A, a, d), row_mean(B, b, d)
    products = a_squares = b_squares = splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        u, v = centred_chunk(A, a + j, d - j, a_mean), centred_chunk(B, b + j, d - j, b_mean)
        products, a_squares, b_squares = products + u * v, a_squares + u * u, b_squares + v * v
    return one_less_cosine(products, total(a_squares), total(b_squares), UNDEFINED)


@measure.register(InnerProduct)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    products = splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        products = plus_product(products, chunk(A, a + j, d - j), chunk(B, b + j, d - j), A, B)
    return 0.0 - total(products)


@measure.register(Haversine)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    a_latitude, b_latitude = np.float64(number(A, a)), np.float64(number(B, b))
    north = math.sin((a_latitude - b_latitude) / 2)
    east = math.sin((np.float64(number(A, a + 1)) - number(B, b + 1)) / 2)
    square = north * north + math.cos(a_latitude) * math.cos(b_latitude) * (east * east)
    return 2 * math.asin(math.sqrt(min(max(square, 0.0), 1.0)))


@reach.register(Cosine, Correlation)
def _(metric: Metric, distance: float) -> float:
    return math.sqrt(2 * (max(distance, 0.0) + 4 * metric.error))


@reach.register(InnerProduct)
def _(metric: Metric, distance: float) -> float:
    """`distance` has been divided by the lengths of the query and of the longest row."""
    return math.sqrt(2 * (max(1 + distance, 0.0) + 4 * metric.error))


@reach.register(Haversine)
def _(metric: Metric, distance: float) -> float:
    return 2 * math.sin(min(distance, math.pi) / 2) * (1 + metric.error)
