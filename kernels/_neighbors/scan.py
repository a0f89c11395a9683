"""The filtered scan: a tile compares low-precision copies, and only its survivors are measured.

Rows are packed in a scattered order, so every prefix is a fair sample. The scan runs in phases, each
GROWTH times as long as all before it. After each, a query guesses how far its k-th neighbour will be
and ignores rows beyond that. A query whose guess proves too small, or that keeps too many rows, reports an
infinite effort, and the caller answers it another way. Every other answer is exact.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .._compile import Array, inlined, kernel, routine
from .._simd import element, put
from .heap import Best, clear, finish, offer, worst
from .metrics import Metric, measure
from .pack import Packed
from .shortlist import BUCKETS, HIT_CYCLES, Bound, Search, Shortlists, settle
from .split import Split, plan_split, run_search, task_share
from .tile import PANEL_BYTES, TILE_QUERIES, any_negative, negative_lanes, start_tile, step_tile, store_tile

SPAN_BYTES = 96 * 1024  # the panels that all of a task's queries visit in turn: within L2
QUERY_BLOCKS = (TILE_QUERIES, 120)
GROWTH = 4
SEED_ROWS_PER_RANK = 8  # rows measured outright at the start, for each one that the first guess needs
SHORTLIST_ROWS, SHORTLIST_ROWS_PER_NEIGHBOR = 1024, 4
MAX_SHORTLIST_ENTRIES = 1 << 19  # of one task: 8 MB
GAVE_UP = -math.inf


class Panels(NamedTuple):
    words: Array
    starts: Array
    rows: Array  # the row of X at each position; -1 in the padding of the last panel


@inlined
def _safe_rank(k: int, share: float) -> int:
    """A count of the k nearest rows that this share of all rows reaches once in about 10,000 queries."""
    expected = k * share
    return min(k, int(expected + 4 * math.sqrt(expected)) + 3)


@routine
def _aim(bound: Bound, lists: Shortlists, local: int, own_start: float) -> None:
    """Set the query's bias from its ceiling, or have it give up."""
    ceiling = element(lists.ceilings, local)
    if not 0 <= ceiling <= bound.max_ceiling or element(lists.efforts, local) > bound.budget:
        put(lists.ceilings, local, GAVE_UP)
        put(lists.counts, local, 0)
        put(lists.biases, local, int(own_start) + 1)
    elif bound.headroom:
        put(lists.biases, local, -ceiling * (1 + bound.headroom))
    else:
        put(lists.biases, local, int(own_start) - int(ceiling) - 1)


@routine
def _scan_panels(
    metric: Metric,
    panels: Panels,
    queries: Array,
    group: int,
    lists: Shortlists,
    local: int,
    span: tuple[int, int],
    scratch: tuple[Array, Array],
    is_float: bool,
) -> int:
    """Scan for one group of queries. Returns the panel to go on from, early if a shortlist is full."""
    words, width = panels.words.shape[1], PANEL_BYTES // panels.words.itemsize
    capacity = lists.rows.shape[1]
    spill, masks = scratch
    for panel in range(span[0], span[1]):
        tile = start_tile(panels.starts, panel * width, lists.biases, local)
        for j in range(words):
            at, query_at = (panel * words + j) * width, (group * words + j) * TILE_QUERIES
            tile = step_tile(metric, tile, panels.words, at, queries, query_at, 1)
        if not any_negative(tile):
            continue
        store_tile(tile, spill, 0, width)
        hit_queries, is_full = negative_lanes(tile, masks), False
        while hit_queries:
            i = trailing_zeros(hit_queries)
            hit_queries &= hit_queries - 1
            ceiling, count = element(lists.ceilings, local + i), element(lists.counts, local + i)
            base = ceiling if is_float else np.floor(ceiling) + 1
            hits = element(masks, i) if ceiling >= 0 else 0
            while hits:
                lane = trailing_zeros(hits)
                hits &= hits - 1
                position = panel * width + lane
                put(lists.scores, (local + i) * capacity + count, base + element(spill, i * width + lane))
                put(lists.rows, (local + i) * capacity + count, element(panels.rows, position))
                count += element(panels.rows, position) >= 0
                put(lists.efforts, local + i, element(lists.efforts, local + i) + HIT_CYCLES)
            put(lists.counts, local + i, count)
            is_full |= count + width > capacity
        if is_full:
            return panel + 1
    return span[1]


@inlined
def _is_active(lists: Shortlists, local: int) -> bool:
    highest = GAVE_UP
    for i in range(local, local + TILE_QUERIES):
        highest = max(highest, element(lists.ceilings, i))
    return highest >= 0


@kernel
def _scan_block(
    task: int,
    split: Split,
    metric: Metric,
    X: Array,
    Q: Array,
    panels: Panels,
    queries: Packed,
    bound: Bound,
    efforts: Array,
    best: Best,
) -> None:
    count, words, width = panels.words.shape
    first, stop, top, bottom, shift = task_share(split, task, len(Q), count)
    d, k, size = X.shape[1], best.rows.shape[1], split.block
    capacity = SHORTLIST_ROWS + SHORTLIST_ROWS_PER_NEIGHBOR * k
    search = Search(metric, X, Q, bound, best)
    lists = Shortlists(
        np.empty((size, capacity)),
        np.empty((size, capacity), np.int64),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty(size),
        np.empty(size, panels.starts.dtype),
        np.empty(size),
        np.empty(capacity),
        np.empty(capacity, np.int64),
        np.empty(BUCKETS + 2, np.int64),
    )
    scratch = (np.empty(TILE_QUERIES * width, panels.starts.dtype), np.empty(TILE_QUERIES, np.int64))
    span = max(1, SPAN_BYTES // (words * PANEL_BYTES))

    done = 1  # panels, counted from `top`
    while done < bottom - top and done * width < SEED_ROWS_PER_RANK * _safe_rank(k, done / (bottom - top)):
        done += 1
    for local in range(size):
        query, is_real = first + local, first + local < stop
        put(lists.counts, local, 0)
        put(lists.guesses, local, math.inf)
        put(lists.efforts, local, 0.0)
        put(lists.ceilings, local, 0.0 if is_real else GAVE_UP)
        _aim(bound, lists, local, element(queries.starts, min(query, stop - 1)))
        if is_real:
            clear(best, query + shift, split.radius)
            for position in range(top * width, (top + done) * width):
                row = element(panels.rows, position)
                if row >= 0:
                    offer(best, query + shift, measure(metric, Q, query * d, X, row * d, d), row)

    while True:
        is_last = done == bottom - top
        rank = _safe_rank(k, done / (bottom - top))
        for query in range(first, stop):
            if element(lists.ceilings, query - first) >= 0:
                settle(
                    search, lists, query - first, query, query + shift, capacity if is_last else rank, rank
                )
                if not is_last:
                    _aim(bound, lists, query - first, element(queries.starts, query))
        if is_last:
            break
        end = bottom - top  # phases are counted back from the end, so that the last is a whole one
        while end // GROWTH >= 2 * done:
            end //= GROWTH
        for start in range(top + done, top + end, span):
            for local in range(0, stop - first, TILE_QUERIES):
                panel, last = start, min(top + end, start + span)
                group = (first + local) // TILE_QUERIES
                while panel < last and _is_active(lists, local):
                    panel = _scan_panels(
                        metric,
                        panels,
                        queries.words,
                        group,
                        lists,
                        local,
                        (panel, last),
                        scratch,
                        bound.headroom > 0,
                    )
                    for i in range(local, local + TILE_QUERIES):
                        if element(lists.counts, i) + width > capacity:
                            settle(search, lists, i, first + i, first + i + shift, 2 * rank, k)
                            if 4 * element(lists.counts, i) > 3 * capacity:
                                settle(search, lists, i, first + i, first + i + shift, capacity, k)
                            _aim(bound, lists, i, element(queries.starts, first + i))
        done = end

    for query in range(first, stop):
        local = query - first
        is_exact = element(lists.ceilings, local) >= 0 and worst(best, query + shift) <= element(
            lists.guesses, local
        )
        put(efforts, query + shift, element(lists.efforts, local) if is_exact else math.inf)
        finish(best, query + shift)


def scan(
    metric: Metric,
    X: Array,
    Q: Array,
    copies: tuple[Panels, Packed],
    bound: Bound,
    radius: float,
    best: Best,
    *,
    cycles: float,
    n_jobs: int | None,
) -> Array:
    """Fill `best`, and return the cycles that each query spent on candidates: infinite if unanswered."""
    panels, queries = copies
    if queries.words.dtype == np.int16:  # broadcasting 32 bits is a plain load, and 16 bits is not
        queries = queries._replace(words=queries.words.view(np.uint16) * np.uint32(0x10001))
    capacity = SHORTLIST_ROWS + SHORTLIST_ROWS_PER_NEIGHBOR * best.rows.shape[1]
    blocks = (TILE_QUERIES, max(3, min(QUERY_BLOCKS[1], MAX_SHORTLIST_ENTRIES // capacity)))
    split = plan_split(best, len(X), radius, cycles, blocks, n_jobs)
    efforts = np.empty((split.parts, len(Q)))
    run_search(_scan_block, split, (metric, X, Q, panels, queries, bound, efforts), best, cycles, n_jobs)
    return efforts.sum(axis=0)
