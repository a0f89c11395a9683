"""The steps of `measure`, for the metrics whose pairs can be summed side by side. The bits are the same.

A row is *staged* once: written in float64, centred if the metric centres it, and padded with zeros to whole
chunks. Its sum of squares is found then too, and not again for each pair.
"""

from .._runtime.compile import Array, by_type, inlined
from .._runtime.simd import Vector, splat, store, total
from .angles import Correlation, Cosine, InnerProduct, centred_chunk, one_less_cosine, plus_product, row_mean
from .base import SUMS, UNDEFINED, Metric, chunk
from .gaps import add_term, fold, from_reduced


@by_type
def _staged_chunk(metric: Metric, X: Array, position: int, left: int, mean: float) -> Vector:
    return chunk(X, position, left)


@_staged_chunk.register(Correlation)
def _(metric: Metric, X: Array, position: int, left: int, mean: float) -> Vector:
    return centred_chunk(X, position, left, mean)


@inlined
def stage_row(metric: Metric, X: Array, row: int, staged: Array, place: int) -> float:
    """Fill `staged[place]`, and return its sum of squares. A sum that the metric ignores is compiled away."""
    d, squares = X.shape[1], splat(0.0, SUMS)
    mean = row_mean(X, row * d, d)
    for j in range(0, d, SUMS):
        values = _staged_chunk(metric, X, row * d + j, d - j, mean)
        store(staged, place * staged.shape[1] + j, values)
        squares = squares + values * values
    return total(squares)


@by_type
def add_pair(metric: Metric, sums: Vector, u: Vector, v: Vector, A: Array, B: Array) -> Vector:
    """`u` and `v` are staged chunks of rows of `A` and `B`."""
    return add_term(metric, sums, u - v)


@add_pair.register(Cosine, InnerProduct)
def _(metric: Metric, sums: Vector, u: Vector, v: Vector, A: Array, B: Array) -> Vector:
    return plus_product(sums, u, v, A, B)


@add_pair.register(Correlation)
def _(metric: Metric, sums: Vector, u: Vector, v: Vector, A: Array, B: Array) -> Vector:
    return sums + u * v


@by_type
def from_sums(metric: Metric, sums: Vector, u_squares: float, v_squares: float) -> float:
    return from_reduced(metric, fold(metric, sums))


@from_sums.register(Cosine)
def _(metric: Metric, sums: Vector, u_squares: float, v_squares: float) -> float:
    return one_less_cosine(sums, u_squares, v_squares, 1.0)


@from_sums.register(Correlation)
def _(metric: Metric, sums: Vector, u_squares: float, v_squares: float) -> float:
    return one_less_cosine(sums, u_squares, v_squares, UNDEFINED)


@from_sums.register(InnerProduct)
def _(metric: Metric, sums: Vector, u_squares: float, v_squares: float) -> float:
    return 0.0 - total(sums)
