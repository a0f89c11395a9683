"""Searches within many small groups at once. A task takes whole groups, and measures every row of each.

The rows stay where they lie. A task lists a span of one group's rows, and all of that group's queries visit
the span before the next is listed.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .._data.members import Members
from .._metrics.base import Metric, measure, number
from .._metrics.gaps import from_reduced, reduced_limit
from .._runtime.compile import Array, inlined, kernel, routine
from .._runtime.simd import (
    CACHE_LINE,
    aligned,
    bits,
    convert,
    count_bits,
    element,
    item_bytes,
    load,
    minimum,
    prefetch,
    put,
    splat,
    store,
)
from .heap import Best, clear, finish, offer, worst
from .leaf import LEAF_LANES, copy_row
from .sparse.rows import Compressed, measure_pair, new_pair_scratch
from .tree.small_k import ROUGH_LANES, rough_sums, with_margin

SPAN_VALUES = 1 << 14  # of the rows that a group's queries visit in turn: 128 kB as float64, within L2
SPARSE_SPAN_ROWS = 256
PREFETCHED_ROWS = 8


class GroupSearch(NamedTuple):
    """Search s is of the queries of group `pairs[s, 0]`, among the rows of group `pairs[s, 1]`."""

    queries: Members
    rows: Members
    pairs: Array
    edges: Array  # task t does the searches from `edges[t]` to `edges[t + 1]`
    allowed: Array  # for each row, whether it may be found; or empty, if all may
    own: Array  # for each query, a row that it never finds; or empty
    radius: float


@inlined
def _bounds(search: GroupSearch, s: int) -> tuple[int, int, int, int]:
    """Where the queries of search s start and stop in their order, and then the same for its rows."""
    asking, asked = element(search.pairs, 2 * s), element(search.pairs, 2 * s + 1)
    queries, rows = search.queries.starts, search.rows.starts
    return (
        element(queries, asking),
        element(queries, asking + 1),
        element(rows, asked),
        element(rows, asked + 1),
    )


@inlined
def _own_row(search: GroupSearch, query: int) -> int:
    return element(search.own, query) if len(search.own) else -1


@routine
def _list_allowed(search: GroupSearch, top: int, bottom: int, listed: Array) -> int:
    """List the allowed rows in the span that starts at `top` in the rows' order. Returns how many."""
    count = 0
    for at in range(top, min(bottom, top + len(listed))):
        row = element(search.rows.order, at)
        put(listed, count, row)
        count += len(search.allowed) == 0 or element(search.allowed, row) != 0
    return count


@routine
def _clear_all(search: GroupSearch, first: int, stop: int, best: Best) -> None:
    for at in range(first, stop):
        clear(best, element(search.queries.order, at), search.radius)


@routine
def _finish_all(search: GroupSearch, first: int, stop: int, best: Best) -> None:
    for at in range(first, stop):
        finish(best, element(search.queries.order, at))


@inlined
def _prefetch_row(X: Array, row: int) -> None:
    d = X.shape[1]
    for j in range(0, d, CACHE_LINE // item_bytes(X)):
        prefetch(X, row * d + j)
    prefetch(X, row * d + d - 1)


@kernel
def search_pairs(task: int, search: GroupSearch, metric: Metric, X: Array, Q: Array, best: Best) -> None:
    """For any metric."""
    d = X.shape[1]
    listed = np.empty(max(PREFETCHED_ROWS, SPAN_VALUES // d), np.int64)
    for s in range(element(search.edges, task), element(search.edges, task + 1)):
        first, stop, top, bottom = _bounds(search, s)
        _clear_all(search, first, stop, best)
        for start in range(top, bottom, len(listed)):
            count = _list_allowed(search, start, bottom, listed)
            for at in range(first, stop):
                query = element(search.queries.order, at)
                for i in range(count):
                    if at == first and i + PREFETCHED_ROWS < count:
                        _prefetch_row(X, element(listed, i + PREFETCHED_ROWS))
                    row = element(listed, i)
                    if row != _own_row(search, query):
                        offer(best, query, measure(metric, Q, query * d, X, row * d, d), row)
        _finish_all(search, first, stop, best)


@kernel
def search_sparse(
    task: int, search: GroupSearch, metric: Metric, X: Compressed, Q: Compressed, entries: int, best: Best
) -> None:
    """No pair of a row and a query has more than so many `entries`."""
    listed, scratch = np.empty(SPARSE_SPAN_ROWS, np.int64), new_pair_scratch(entries)
    for s in range(element(search.edges, task), element(search.edges, task + 1)):
        first, stop, top, bottom = _bounds(search, s)
        _clear_all(search, first, stop, best)
        for start in range(top, bottom, len(listed)):
            count = _list_allowed(search, start, bottom, listed)
            for at in range(first, stop):
                query = element(search.queries.order, at)
                for i in range(count):
                    row = element(listed, i)
                    if row != _own_row(search, query):
                        offer(best, query, measure_pair(metric, Q, query, X, row, scratch), row)
        _finish_all(search, first, stop, best)


@routine
def _pack_listed(X: Array, listed: Array, count: int, leaves: Array) -> None:
    """As leaves of as many rows as `rough_sums` has lanes. Spare lanes keep what they held."""
    d, lanes = X.shape[1], 8 * LEAF_LANES // item_bytes(leaves)
    for i in range(count):
        if i + PREFETCHED_ROWS < count:
            _prefetch_row(X, element(listed, i + PREFETCHED_ROWS))
        source, lane = element(listed, i) * d, i % lanes
        for j in range(d):
            put(leaves, (i - lane) * d + j * lanes + lane, number(X, source + j))


@inlined
def _bound_on_smallest(reduced: Array, count: int, k: int, spill: Array) -> float:
    """A value that k of the first `count` do not exceed: the k-th smallest of the minima of the lanes.

    With it, little more than k rows reach the heap, whose branches cost more than the distances do.
    """
    minima: Any = load(reduced, 0, LEAF_LANES)
    for i in range(LEAF_LANES, count, LEAF_LANES):
        minima = minimum(minima, load(reduced, i, LEAF_LANES))
    store(spill, 0, minima)
    bound = np.inf
    for lane in range(LEAF_LANES):
        candidate = element(spill, lane)
        bound = min(bound, candidate if count_bits(bits(minima <= candidate)) >= k else np.inf)
    return bound


@kernel
def search_leaves(task: int, search: GroupSearch, metric: Metric, X: Array, Q: Array, best: Best) -> None:
    """For the metrics that `leaf` computes, where each group has a few queries to share the packing.

    Sums in the queries' own type discard most rows, as in the tree's rough walk. The rest are measured.
    """
    d, depth = X.shape[1], best.rows.shape[1] + (len(search.own) > 0)
    span, lanes = ROUGH_LANES * max(1, SPAN_VALUES // (ROUGH_LANES * d)), 8 * LEAF_LANES // item_bytes(Q)
    listed, leaves = np.empty(span, np.int64), aligned(np.zeros((span * d // lanes + 1, lanes), Q.dtype))
    point, sums, spill = (
        np.empty(d, Q.dtype),
        np.empty(span + LEAF_LANES, Q.dtype),
        np.empty(LEAF_LANES, Q.dtype),
    )
    for s in range(element(search.edges, task), element(search.edges, task + 1)):
        first, stop, top, bottom = _bounds(search, s)
        _clear_all(search, first, stop, best)
        for start in range(top, bottom, span):
            count = _list_allowed(search, start, bottom, listed)
            _pack_listed(X, listed, count, leaves)
            for at in range(first, stop):
                query = element(search.queries.order, at)
                _prefetch_row(Q, element(search.queries.order, min(at + 1, stop - 1)))
                copy_row(Q, query, point)
                for i in range(0, count, lanes):
                    store(sums, i, rough_sums(metric, point, leaves, i * d, lanes))
                store(sums, count, convert(splat(np.inf, LEAF_LANES), Q.dtype))
                bound = from_reduced(
                    metric, with_margin(point, _bound_on_smallest(sums, count, depth, spill))
                )
                limit = with_margin(point, reduced_limit(metric, min(bound, worst(best, query))))
                for i in range(0, count, LEAF_LANES):
                    hits = bits(load(sums, i, LEAF_LANES) <= limit) & (1 << min(count - i, LEAF_LANES)) - 1
                    while hits:
                        row = element(listed, i + trailing_zeros(hits))
                        hits &= hits - 1
                        if row != _own_row(search, query):
                            offer(best, query, measure(metric, Q, query * d, X, row * d, d), row)
        _finish_all(search, first, stop, best)
