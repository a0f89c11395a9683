"""Keeps a query's few best rows without a branch on any distance, which a tree would mostly mispredict.

The least reduced distances so far lie sorted in one vector, whose last lane bounds the search. Every row
within that bound is collected. Only at the end are those that remain put in order, by counting.

For queries of float32 the walk is *rough*: it sums in that type, with twice the lanes. `refine` then gives
the few rows that remain their exact sums.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from ..._metrics.base import Metric
from ..._metrics.gaps import add_rough_term, fold, from_reduced
from ..._runtime.compile import Array, inlined, spliced
from ..._runtime.simd import (
    FLOAT32_LANES,
    FLOAT64_LANES,
    REGISTER_BYTES,
    Vector,
    bits,
    convert,
    count_bits,
    element,
    emit_shuffle,
    item_bytes,
    load,
    load_like,
    maximum,
    minimum,
    put,
    reinterpret,
    splat,
    store,
)
from ..heap import Best
from ..leaf import LEAF_LANES, MAX_LEAF_ROWS, reduced_distances
from ..scope import Scope, admits

SMALL_K = 16  # lanes of the sorted vector, and so the largest k
MAX_CANDIDATES = 128  # more than this are mostly ties, which a heap must sort out by row
LIMIT_MARGIN = 1 + 2.0**-20  # on the k-th reduced distance: far above the rounding of a root or of an image
ROUGH_LANES = 2 * LEAF_LANES
MAX_ROUGH_SUM = 1e37  # beyond it, the sum of an equally near row might overflow
PLACE_BASE = 256  # above any leaf's rows


class Candidates(NamedTuple):
    point: Array  # the query in its own type, and then a register of NaN
    least: Array  # (SMALL_K,): -inf in all but the last k, which rise
    reduced: Array
    rows: Array
    places: Array  # in the leaves: where a row's first feature lies, times PLACE_BASE, plus its leaf's rows
    spill: Array  # the sums of one leaf, and then infinity, which stands for a row that is not admitted
    leaf: Array  # of the rows that are refined


@spliced
def new_candidates(Q: Array) -> Candidates:
    room, d = MAX_CANDIDATES + MAX_LEAF_ROWS + SMALL_K + LEAF_LANES, Q.shape[1]
    point, least = np.full(d + FLOAT32_LANES, math.nan, Q.dtype), np.empty(SMALL_K, Q.dtype)
    spill, leaf = np.full(ROUGH_LANES + 1, math.inf, Q.dtype), np.zeros(d * LEAF_LANES, Q.dtype)
    rows, places = np.zeros(room, np.int64), np.zeros(room, np.int64)
    return Candidates(point, least, np.zeros(room), rows, places, spill, leaf)


@intrinsic
def _moved_up(_: Any, vector: Any, first: Any) -> Any:
    """Each lane moved to the next, and lane 0 taken from `first`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], [vector.lanes, *range(vector.lanes - 1)], args[1])

    return vector(vector, vector), emit


@inlined
def clear_candidates(found: Candidates, k: int) -> None:
    store(found.least, 0, convert(splat(math.inf, SMALL_K), found.least.dtype))
    for lane in range(SMALL_K - k):
        put(found.least, lane, -math.inf)


@inlined
def with_margin(point: Array, reduced: float) -> float:
    """The most that a walk's sum can be, given the exact one; or the reverse."""
    terms = len(point) + FLOAT32_LANES  # a few more than the columns
    if item_bytes(point) == 8:
        return reduced * (1 + terms * 2.0**-49) + 2e-323
    return reduced * (1 + terms * 2.0**-20) + terms * 2.0**-125 if reduced < MAX_ROUGH_SUM else math.inf


@inlined
def rough_box_distance(norm: Metric, found: Candidates, boxes: Array, node: int) -> float:
    """In any order. Loads run past the box, where the gaps are NaN, and `maximum` turns those into 0."""
    d, point, j = boxes.shape[2], found.point, 0
    sums = reinterpret(splat(0.0, FLOAT64_LANES), point.dtype)
    while j < d:
        own = load_like(point, j, sums)
        low = convert(load_like(boxes, 2 * node * d + j, sums), point.dtype)
        high = convert(load_like(boxes, (2 * node + 1) * d + j, sums), point.dtype)
        sums = add_rough_term(norm, sums, maximum(maximum(low - own, own - high), 0.0))
        j += REGISTER_BYTES // item_bytes(point)
    return np.float64(fold(norm, sums))


@inlined
def rough_sums(norm: Metric, point: Array, leaves: Array, at: int, count: int) -> Vector:
    """In the type of the point. Those of float64 are exact."""
    if item_bytes(point) == 8:
        return reinterpret(reduced_distances(norm, point, leaves, at, count), point.dtype)
    sums = reinterpret(splat(0.0, LEAF_LANES), point.dtype)
    for j in range(len(point)):
        column = convert(load_like(leaves, at + j * count, sums), point.dtype)
        sums = add_rough_term(norm, sums, column - element(point, j))
    return sums


@inlined
def collect_leaf(
    norm: Metric,
    scope: Scope,
    query: int,
    point: Array,
    leaf: tuple[Array, int, Array, int, int],
    limit: float,
    found: Candidates,
    held: int,
) -> tuple[float, int]:
    """Collect the rows of a leaf (see `search_leaf`) within `limit`. Returns the new limit and count."""
    leaves, at, rows, first, count = leaf
    lanes = 8 * LEAF_LANES // item_bytes(point)
    for lane in range(0, count, lanes):
        sums = rough_sums(norm, point, leaves, at + lane, count)
        hits = bits(sums <= limit) & ((2 << (min(count - lane, lanes) - 1)) - 1)
        if hits:
            store(found.spill, 0, sums)
            least, lowest = load(found.least, 0, SMALL_K), convert(splat(-math.inf, SMALL_K), point.dtype)
            while hits:
                i = trailing_zeros(hits)
                hits &= hits - 1
                row = element(rows, first + lane + i)
                is_admitted = admits(scope, query, row)
                put(found.reduced, held, element(found.spill, i))
                put(found.rows, held, row)
                put(found.places, held, (at + lane + i) * PLACE_BASE + count)
                entering = element(found.spill, i if is_admitted else ROUGH_LANES)
                least = minimum(least, maximum(_moved_up(least, lowest), entering))
                held += is_admitted
            store(found.least, 0, least)
            kth_at_most = with_margin(point, element(found.least, SMALL_K - 1)) * LIMIT_MARGIN
            limit = min(limit, with_margin(point, kth_at_most))
    return limit, held


@inlined
def refine(norm: Metric, point: Array, leaves: Array, found: Candidates, held: int) -> None:
    """Replace rough sums by exact ones."""
    for first in range(0, held if item_bytes(point) == 4 else 0, LEAF_LANES):
        for lane in range(min(LEAF_LANES, held - first)):
            place = element(found.places, first + lane)
            for j in range(len(point)):
                value = element(leaves, place // PLACE_BASE + j * (place % PLACE_BASE))
                put(found.leaf, j * LEAF_LANES + lane, value)
        store(found.reduced, first, reduced_distances(norm, point, found.leaf, 0, LEAF_LANES))


@inlined
def drop_beyond(found: Candidates, held: int, limit: float) -> int:
    kept = 0
    for at in range(held):
        reduced = element(found.reduced, at)
        put(found.reduced, kept, reduced)
        put(found.rows, kept, element(found.rows, at))
        put(found.places, kept, element(found.places, at))
        kept += reduced <= limit
    return kept


@inlined
def rank_candidates(norm: Metric, found: Candidates, held: int, best: Best, query: int) -> None:
    """Write the answer, from k to SMALL_K candidates. A row's rank is the count of those that precede it."""
    k, used = best.rows.shape[1], (1 << held) - 1
    distances, rows = from_reduced(norm, load(found.reduced, 0, SMALL_K)), load(found.rows, 0, SMALL_K)
    store(found.reduced, 0, distances)
    for at in range(held):
        distance, row = element(found.reduced, at), element(found.rows, at)
        rank = count_bits(bits((distances < distance) | ((distances == distance) & (rows < row))) & used)
        if rank < k:
            put(best.distances, query * k + rank, distance)
            put(best.rows, query * k + rank, row)
