"""The filtered scan: a tile compares low-precision copies, and only its survivors are measured.

Rows are packed in a scattered order, so every prefix is a fair sample. From its *seeds*, the best rows of one
prefix, a query guesses how far its k-th neighbour will be, and ignores rows beyond that. The scan then runs
in phases that multiply the rows seen by GROWTH, and the guess is sharpened after each. A query whose guess
proves too small, or that keeps too many rows, reports an infinite effort, and the caller answers it another
way. Every other answer is exact.
"""

import math

import numpy as np

from .._compile import Array, inlined, kernel, shared
from .._simd import element, put
from .heap import Best, clear, finish, worst
from .hits import GAVE_UP, Panels, Tiles, aim, scan_panels, seed
from .metrics import Metric
from .pack import Packed
from .screen import Screen
from .shortlist import BUCKETS, Bound, Costs, Scan, Shortlists, settle
from .split import Split, plan_split, run_search, task_share
from .tile import (
    PANEL_BYTES,
    TILE_QUERIES,
)

SPAN_BYTES = 96 * 1024  # the panels that all of a task's queries visit in turn: within L2
QUERY_BLOCKS = (TILE_QUERIES, 120)
GROWTH = 4
SEED_LANES_PER_RANK = 3  # so that few of the best rows share a lane, where only one of them is kept
FEW_SEEDS = 24  # a seed is measured twice, so a large k is seeded from a small share of the rows
MAX_SEED_PANELS = 2**15 - 1  # that the narrowest word can number
SHORTLIST_ROWS, SHORTLIST_ROWS_PER_NEIGHBOR = 1024, 4
MAX_SHORTLIST_ENTRIES = 1 << 19  # of one task: 8 MB, unless one tile of queries needs more


@shared
def _capacity(k: int) -> int:
    return SHORTLIST_ROWS + SHORTLIST_ROWS_PER_NEIGHBOR * k


@inlined
def _safe_rank(k: int, share: float) -> int:
    """A count of the k nearest rows that this share of all rows reaches once in about 10,000 queries."""
    expected = k * share
    return min(k, int(expected + 4 * math.sqrt(expected)) + 3)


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
    screen: Screen,
    costs: Costs,
    efforts: Array,
    best: Best,
) -> None:
    count, words, width = panels.words.shape
    first, stop, top, bottom, shift = task_share(split, task, len(Q), count)
    k, size, total, word = best.rows.shape[1], split.block, bottom - top, panels.starts.dtype
    capacity = _capacity(k)
    search, starts, budget = Scan(metric, X, Q, bound, screen, costs, best), queries.starts, costs.budget
    ceilings, guesses, counts, spent = (
        np.empty(size),
        np.empty(size),
        np.empty(size, np.int64),
        np.empty(size),
    )
    entries = np.empty((2, size, capacity))  # glibc would return two smaller blocks to the system each time
    lists = Shortlists(
        entries[0],
        entries[1].view(np.int64),
        counts,
        guesses,
        ceilings,
        np.empty(size, word),
        spent,
        np.empty(capacity),
        np.empty(capacity, np.int64),
        np.empty(BUCKETS + 2, np.int64),
    )
    span = max(1, SPAN_BYTES // (words * PANEL_BYTES))

    whole = min(bottom, len(X) // width) - top  # a padded panel would seed one row twice
    share = min(costs.seed_share if costs.seed_share < 1 / 2 else 1.0, 1.0 if k <= FEW_SEEDS else 1 / 10)
    rank = _safe_rank(k, share)
    sets = min(whole, -(-SEED_LANES_PER_RANK * rank // width))
    done = min(whole, max(sets, min(MAX_SEED_PANELS, int(share * total))))
    rank = _safe_rank(k, done / total)
    shape = (TILE_QUERIES, max(1, sets) * width)
    lanes, marks = np.empty(shape, word), np.empty(shape, word)
    masks = np.empty(TILE_QUERIES, np.int64)
    tiles = Tiles(metric, panels, queries.words, first, len(X), bound.headroom > 0, lanes, marks, masks)
    for local in range(size):
        put(counts, local, 0)
        put(guesses, local, math.inf)
        put(spent, local, 0.0)
        put(
            ceilings,
            local,
            GAVE_UP if first + local >= stop else 0.0 if bound.headroom else bound.max_ceiling,
        )
        aim(bound, budget, lists, local, element(starts, min(first + local, stop - 1)))
    for local in range(stop - first):
        query = first + local
        if local % TILE_QUERIES == 0:
            seed(tiles, lists, local, top, done, sets)
        clear(best, query + shift, split.radius)
        settle(search, lists, local, query, query + shift, rank, rank)
        put(guesses, local, min(element(guesses, local), worst(best, query + shift)))
        put(counts, local, 0)
        clear(best, query + shift, split.radius)  # the scan will find the seeds again
        aim(bound, budget, lists, local, element(starts, query))

    scanned = 0  # like `done`, in panels from `top`
    while scanned < total:
        end = total  # phases are counted back from the end, so that the last is a whole one
        while end // GROWTH >= 2 * max(1, done):
            end //= GROWTH
        for start in range(top + scanned, top + end, span):
            for local in range(0, stop - first, TILE_QUERIES):
                panel, last = start, min(top + end, start + span)
                while panel < last and _is_active(lists, local):
                    panel = scan_panels(tiles, lists, local, panel, last)
                    for i in range(local, local + TILE_QUERIES):
                        if element(counts, i) + width > capacity:
                            settle(search, lists, i, first + i, first + i + shift, 2 * rank, k)
                            if 4 * element(counts, i) > 3 * capacity:
                                settle(search, lists, i, first + i, first + i + shift, capacity, k)
                            aim(bound, budget, lists, i, element(starts, first + i))
        scanned = done = end
        rank = _safe_rank(k, done / total)
        for local in range(stop - first):
            query = first + local
            if element(ceilings, local) >= 0:
                settle(search, lists, local, query, query + shift, rank if done < total else capacity, rank)
                if done < total:
                    aim(bound, budget, lists, local, element(starts, query))

    for local in range(stop - first):
        heap = first + local + shift
        is_exact = element(ceilings, local) >= 0 and worst(best, heap) <= element(guesses, local)
        put(efforts, heap, element(spent, local) if is_exact else math.inf)
        finish(best, heap)


def scan(
    search: Scan, panels: Panels, queries: Packed, radius: float, *, cycles: float, n_jobs: int | None
) -> Array:
    """Fill `search.best`, and return each query's cycles on candidates: infinite if it is unanswered."""
    metric, X, Q, bound, screen, costs, best = search
    if queries.words.dtype == np.int16:  # broadcasting 32 bits is a plain load, and 16 bits is not
        queries = queries._replace(words=queries.words.view(np.uint16) * np.uint32(0x10001))
    blocks = (TILE_QUERIES, min(QUERY_BLOCKS[1], MAX_SHORTLIST_ENTRIES // _capacity(best.rows.shape[1])))
    split = plan_split(best, len(X), radius, cycles, blocks, n_jobs)
    efforts = np.empty((split.parts, len(Q)))
    args = (metric, X, Q, panels, queries, bound, screen, costs, efforts)
    run_search(_scan_block, split, args, best, cycles, n_jobs)
    return efforts.sum(axis=0)
