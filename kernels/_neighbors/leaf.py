"""Exact distances from one query to a leaf: a few rows stored feature by feature, one row to a lane.

A leaf of `count` rows at position `at` has feature j of row i at `at + j * count + i`. Loads may run up to
four registers past it, so its array is padded.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .._metrics.base import SUMS, Metric, measure, number, reach
from .._metrics.gaps import add_term, from_reduced, join, reduced_limit
from .._runtime.compile import Array, by_type, inlined, routine
from .._runtime.simd import FLOAT64_LANES, Vector, bits, convert, element, load, put, splat, store
from .heap import Best, offer, worst
from .scope import Scope, admits

LEAF_LANES = 4 * FLOAT64_LANES  # four independent chains hide the latency of an addition
MAX_LEAF_ROWS = 96
HALF = SUMS // 2


@routine
def pack_leaf(X: Array, rows: Array, first: int, count: int, leaves: Array, at: int) -> None:
    """Store `X[rows[first : first + count]]` as the leaf at `at`."""
    d = X.shape[1]
    for i in range(count):
        start = element(rows, first + i) * d
        for j in range(d):
            put(leaves, at + j * count + i, number(X, start + j))


@inlined
def _plus_column(
    metric: Metric, sums: Vector, query: Array, leaves: Array, at: int, count: int, j: int
) -> Vector:
    return add_term(
        metric, sums, convert(load(leaves, at + j * count, LEAF_LANES), np.float64) - element(query, j)
    )


@inlined
def _partial_sum(metric: Metric, query: Array, d: int, leaves: Array, at: int, count: int, j: int) -> Vector:
    sums = splat(0.0, LEAF_LANES)
    while j < d:
        sums = _plus_column(metric, sums, query, leaves, at, count, j)
        j += SUMS
    return sums


@inlined
def _pair_of_sums(metric: Metric, query: Array, leaves: Array, at: int, count: int, j: int) -> Vector:
    d = len(query)
    sums = _partial_sum(metric, query, d, leaves, at, count, j)
    if j + 4 < d:
        sums = join(metric, sums, _partial_sum(metric, query, d, leaves, at, count, j + 4))
    return sums


@inlined
def reduced_distances(metric: Metric, query: Array, leaves: Array, at: int, count: int) -> Vector:
    """To the LEAF_LANES rows whose first features are at `at`, in the order of `reduced_distance`."""
    if 2 <= len(query) <= HALF:  # no partial sum has two terms. Adding to -0.0 is no instruction
        even = _plus_column(metric, splat(-0.0, LEAF_LANES), query, leaves, at, count, 0)
        odd = _plus_column(metric, splat(-0.0, LEAF_LANES), query, leaves, at, count, 1)
        if len(query) > 2:
            even = _plus_column(metric, even, query, leaves, at, count, 2)
        if len(query) > 3:
            odd = _plus_column(metric, odd, query, leaves, at, count, 3)
        return join(metric, even, odd)
    even = _pair_of_sums(metric, query, leaves, at, count, 0)
    even = join(metric, even, _pair_of_sums(metric, query, leaves, at, count, 2))
    odd = _pair_of_sums(metric, query, leaves, at, count, 1)
    odd = join(metric, odd, _pair_of_sums(metric, query, leaves, at, count, 3))
    return join(metric, even, odd)


class Recheck(NamedTuple):
    """For leaves whose distances only bound those of `metric`, by which each row that is left is measured.

    A row within r of query q lies within `reach(scales[q] * r) + slacks[q]` of its point.
    """

    metric: Metric
    X: Array
    Q: Array
    scales: Array
    slacks: Array


@by_type
def limit_for(recheck: Recheck | None, norm: Metric, query: int, distance: float) -> float:
    """The largest reduced distance in a leaf, for a row within `distance` of the query."""
    return reduced_limit(norm, distance)


@limit_for.register(Recheck)
def _(recheck: Recheck, norm: Metric, query: int, distance: float) -> float:
    radius = reach(recheck.metric, element(recheck.scales, query) * distance)
    return reduced_limit(norm, (radius + element(recheck.slacks, query)) * norm.stretch)


@by_type
def distance_for(recheck: Recheck | None, norm: Metric, reduced: float, query: int, row: int) -> float:
    return from_reduced(norm, reduced)


@distance_for.register(Recheck)
def _(recheck: Recheck, norm: Metric, reduced: float, query: int, row: int) -> float:
    d = recheck.X.shape[1]
    return measure(recheck.metric, recheck.Q, query * d, recheck.X, row * d, d)


@inlined
def search_leaf(
    norm: Metric,
    recheck: Recheck | None,
    scope: Scope,
    query: int,
    point: Array,
    leaf: tuple[Array, int, Array, int, int],
    spill: Array,
    best: Best,
    heap: int,
) -> None:
    """Offer the rows of `leaf`, which is (leaves, at, rows, first, count) as for `pack_leaf`."""
    leaves, at, rows, first, count = leaf
    for lane in range(0, count, LEAF_LANES):
        reduced = reduced_distances(norm, point, leaves, at + lane, count)
        hits = bits(reduced <= limit_for(recheck, norm, query, worst(best, heap)))
        hits &= (1 << min(count - lane, LEAF_LANES)) - 1
        if hits:
            store(spill, 0, reduced)
        while hits:
            i = trailing_zeros(hits)
            hits &= hits - 1
            row = element(rows, first + lane + i)
            if admits(scope, query, row):
                offer(best, heap, distance_for(recheck, norm, element(spill, i), query, row), row)


@inlined
def copy_row(X: Array, row: int, out: Array) -> None:
    for j in range(len(out)):
        put(out, j, number(X, row * len(out) + j))
