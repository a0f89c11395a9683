"""Keeps a query's few best rows without a branch on any distance, which a tree would mostly mispredict.

The least reduced distances so far lie sorted in one vector, whose last lane bounds the search. Every row
within that bound is collected. Only at the end are those that remain put in order, by counting.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from .._compile import Array, inlined, spliced
from .._metrics.base import Metric
from .._metrics.gaps import add_term, from_reduced
from .._simd import bits, convert, element, emit_shuffle, load, maximum, minimum, put, splat, store
from .heap import Best
from .leaf import LEAF_LANES, MAX_LEAF_ROWS, reduced_distances

SMALL_K = 16  # lanes of the sorted vector, and so the largest k
MAX_CANDIDATES = 128  # more than this are mostly ties, which a heap must sort out by row
LIMIT_MARGIN = 1 + 2.0**-20  # on the k-th reduced distance: far above the rounding of a root or of an image


class Candidates(NamedTuple):
    least: Array  # (SMALL_K,): -inf in all but the last k, which rise
    reduced: Array
    rows: Array
    spill: Array
    prefilters: bool  # whether leaves are first summed in their own type, which must hold the queries too


@spliced
def new_candidates(prefilters: bool) -> Candidates:
    room = MAX_CANDIDATES + MAX_LEAF_ROWS + SMALL_K
    return Candidates(
        np.empty(SMALL_K), np.zeros(room), np.zeros(room, np.int64), np.empty(LEAF_LANES), prefilters
    )


@intrinsic
def _moved_up(_: Any, vector: Any, first: Any) -> Any:
    """Each lane moved to the next, and lane 0 taken from `first`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], [vector.lanes, *range(vector.lanes - 1)], args[1])

    return vector(vector, vector), emit


@intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@inlined
def clear_candidates(found: Candidates, k: int) -> None:
    store(found.least, 0, splat(math.inf, SMALL_K))
    for lane in range(SMALL_K - k):
        put(found.least, lane, -math.inf)


@inlined
def _are_all_beyond(norm: Metric, point: Array, leaves: Array, at: int, count: int, limit: float) -> bool:
    """Summed in float32, whose rounding and underflow the margin and the floor cover."""
    sums = convert(splat(0.0, LEAF_LANES), leaves.dtype)
    for j in range(len(point)):
        sums = add_term(norm, sums, load(leaves, at + j * count, LEAF_LANES) - element(point, j))
    return bits(sums <= limit * (1 + (len(point) + 8) * 2.0**-22) + 1e-30) == 0


@inlined
def collect_leaf(
    norm: Metric,
    point: Array,
    leaf: tuple[Array, int, Array, int, int],
    limit: float,
    found: Candidates,
    held: int,
) -> tuple[float, int]:
    """Collect the rows of a leaf (see `search_leaf`) within `limit`. Returns the new limit and count."""
    leaves, at, rows, first, count = leaf
    for lane in range(0, count, LEAF_LANES):
        if found.prefilters and _are_all_beyond(norm, point, leaves, at + lane, count, limit):
            continue
        reduced = reduced_distances(norm, point, leaves, at + lane, count)
        hits = bits(reduced <= limit) & ((1 << min(count - lane, LEAF_LANES)) - 1)
        if hits:
            store(found.spill, 0, reduced)
            least = load(found.least, 0, SMALL_K)
            while hits:
                i = trailing_zeros(hits)
                hits &= hits - 1
                put(found.reduced, held, element(found.spill, i))
                put(found.rows, held, element(rows, first + lane + i))
                least = minimum(
                    least, maximum(_moved_up(least, splat(-math.inf, SMALL_K)), element(found.spill, i))
                )
                held += 1
            store(found.least, 0, least)
            limit = min(limit, element(found.least, SMALL_K - 1) * LIMIT_MARGIN + 2e-323)
    return limit, held


@inlined
def drop_beyond(found: Candidates, held: int, limit: float) -> int:
    kept = 0
    for at in range(held):
        reduced = element(found.reduced, at)
        put(found.reduced, kept, reduced)
        put(found.rows, kept, element(found.rows, at))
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
        rank = _count_bits(bits((distances < distance) | ((distances == distance) & (rows < row))) & used)
        if rank < k:
            put(best.distances, query * k + rank, distance)
            put(best.rows, query * k + rank, row)
