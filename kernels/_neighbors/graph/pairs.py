"""The pairs of rows that a graph's tiles could not rule out. Each is screened, measured and offered to both.

A projection leaves so many that nothing before the measuring branches on the data.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._metrics.base import measure
from ..._runtime.compile import Array, inlined, routine, spliced
from ..._runtime.prefetch import prefetch_row
from ..._runtime.simd import element, put
from ..heap import offer, worst
from ..scan.screen import squared_code_distance
from ..scan.shortlist import HIT_CYCLES, Scan, screen_limit_for, threshold_for
from ..scan.tile import TILE_QUERIES
from ..scope import Scope, allows

PAIRS_FETCHED_AHEAD = 2
SCREENS_FETCHED_AHEAD = 4


class RowLimits(NamedTuple):
    """Of the row at each position."""

    limits: Array  # in the signed type of a word: above every score that matters; 0 once it has given up
    screen_limits: Array
    efforts: Array  # cycles spent on candidates; infinite once it has given up
    scope: Scope  # by row. Two blocks share no row, so only its mask matters


class Hits(NamedTuple):
    """An entry is one query's hits in one panel."""

    masks: Array
    queries: Array  # as positions
    panels: Array  # the position of each one's first row
    pairs: Array  # (entries, 2): positions


@spliced
def new_hits(capacity: int) -> Hits:
    columns = np.empty((3, capacity), np.int64)
    return Hits(columns[0], columns[1], columns[2], np.empty((capacity, 2), np.int64))


@inlined
def note_hits(hits: Hits, count: int, masks: Array, first_query: int, first_row: int) -> int:
    """Add a tile's `masks` to the `count` entries, and return the new count."""
    for i in range(TILE_QUERIES):
        put(hits.masks, count, element(masks, i))
        put(hits.queries, count, first_query + i)
        put(hits.panels, count, first_row)
        count += element(masks, i) != 0
    return count


@inlined
def tighten(search: Scan, state: RowLimits, position: int) -> None:
    distance = worst(search.best, position)
    threshold = threshold_for(search, position, distance)
    if threshold <= search.bound.max_threshold and element(state.efforts, position) <= search.costs.budget:
        put(state.limits, position, int(threshold) + 1)
        put(state.screen_limits, position, screen_limit_for(search, position, distance))
    else:
        put(state.limits, position, 0)
        put(state.screen_limits, position, 0.0)
        put(state.efforts, position, math.inf)


@routine
def _take_first_hits(hits: Hits, count: int, n: int) -> tuple[int, int]:
    """Move one hit of each entry to `hits.pairs`. Returns the counts of pairs, and of entries with more."""
    taken = kept = 0
    for at in range(count):
        mask, query, first = element(hits.masks, at), element(hits.queries, at), element(hits.panels, at)
        other = first + np.int64(trailing_zeros(mask))
        put(hits.pairs, 2 * taken, query)
        put(hits.pairs, 2 * taken + 1, other)
        taken += other < n  # and so not padding
        put(hits.masks, kept, mask & (mask - 1))
        put(hits.queries, kept, query)
        put(hits.panels, kept, first)
        kept += mask & (mask - 1) != 0
    return taken, kept


@routine
def _screen_pairs(search: Scan, state: RowLimits, pairs: Array, count: int) -> int:
    """Move the pairs that pass to the front, and return their count."""
    kept = 0
    for at in range(count):
        prefetch_row(search.screen.rows, element(pairs, 2 * min(at + SCREENS_FETCHED_AHEAD, count - 1)))
        a, b = element(pairs, 2 * at), element(pairs, 2 * at + 1)
        put(pairs, 2 * kept, a)
        put(pairs, 2 * kept + 1, b)
        limit = max(element(state.screen_limits, a), element(state.screen_limits, b))
        kept += squared_code_distance(search.screen, a, b) <= limit
    return kept


@routine
def _measure_pairs(search: Scan, state: RowLimits, pairs: Array, count: int) -> None:
    X, d = search.X, search.X.shape[1]
    for at in range(count):
        ahead = min(at + PAIRS_FETCHED_AHEAD, count - 1)
        for side in range(2):
            prefetch_row(X, element(search.rows, element(pairs, 2 * ahead + side)))
        a, b = element(pairs, 2 * at), element(pairs, 2 * at + 1)
        distance = measure(search.metric, X, element(search.rows, a) * d, X, element(search.rows, b) * d, d)
        wider = a if element(state.limits, a) >= element(state.limits, b) else b
        put(state.efforts, wider, element(state.efforts, wider) + HIT_CYCLES + search.costs.measure_cycles)
        for own, other in ((a, b), (b, a)):
            if distance <= worst(search.best, own) or element(state.efforts, own) > search.costs.budget:
                if allows(state.scope, element(search.rows, other)):
                    offer(search.best, own, distance, element(search.rows, other))
                tighten(search, state, own)


@routine
def settle_hits(search: Scan, state: RowLimits, hits: Hits, count: int, most: int) -> int:
    """Measure until at most `most` entries are left, and return their count."""
    while count > most:
        taken, count = _take_first_hits(hits, count, len(search.rows))
        if len(search.screen.rows):
            taken = _screen_pairs(search, state, hits.pairs, taken)
        _measure_pairs(search, state, hits.pairs, taken)
    return count
