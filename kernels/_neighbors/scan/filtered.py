"""The filtered scan: a tile compares low-precision copies, and only its survivors are measured.

Rows are packed in a scattered order, so every prefix is a fair sample. From its *seeds*, the best rows of one
prefix, a query guesses how far its k-th neighbour will be, and ignores rows beyond that. The scan then runs
in phases that multiply the rows seen by PHASE_GROWTH, and the guess is sharpened after each. A query whose
guess proves too small, or that keeps too many rows, reports an infinite effort, and the caller answers it
another way. Every other answer is exact.

A row is discarded in only two places, both against a query's threshold: by `scan_panels` and by `rerank`.
Only `rerank` lowers a threshold, to that of min(guess, k-th distance), and `_report` checks the guess.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._metrics.base import Metric
from ..._runtime.compile import Array, inlined, kernel, shared, spliced
from ..._runtime.simd import element, put
from ..heap import Best, clear, finish, worst
from ..scope import Scope
from ..split import Split, plan_split, run_search, task_share
from .amx import BAND, HAS_AMX, SPAN_PANELS, close_bands, multiply_band, open_bands
from .hits import GAVE_UP, Tiles, find_allowed_lanes, scan_panels, seed, set_bias
from .pack import Packed, for_broadcast
from .screen import ByteScreen
from .shortlist import SCORE_BUCKETS, Bound, Scan, ScanCosts, Shortlists, rerank
from .tile import PANEL_BYTES, TILE_QUERIES

L2_SPAN_BYTES = 96 * 1024  # the panels that all of a task's queries visit in turn: within L2
SCAN_QUERY_BLOCKS = (TILE_QUERIES, 120)
AMX_QUERY_BLOCKS = (BAND, 480)  # the matrix unit is so quick that more queries must share a read of the rows
PHASE_GROWTH = 4
SEED_LANES_PER_RANK = 3  # so that few of the best rows share a lane, where only one of them is kept
FEW_SEEDS = 24  # a seed is measured twice, so a large k is seeded from a small share of the rows
MAX_SEED_PANELS = 2**15 - 1  # that the narrowest word can number
MAX_AMX_SEED_PANELS = 64  # their sums wait in L2
SHORTLIST_ROWS, SHORTLIST_ROWS_PER_NEIGHBOR = 1024, 4
MAX_SHORTLIST_ENTRIES = 1 << 19  # of one task: 8 MB, unless one tile of queries needs more


class _Task(NamedTuple):
    """One block of queries against one range of panels. Query `first + local` has `lists[local]`."""

    first: int
    queries: int
    first_heap: int
    top: int  # the first panel
    panels: int
    starts: Array  # each query's own share of a score
    radius: float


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
        highest = max(highest, element(lists.thresholds, i))
    return highest >= 0


@spliced
def _new_shortlists(size: int, capacity: int, word: Any, keeps_seeds: bool) -> Shortlists:
    entries = np.empty((2, size, capacity))  # glibc would return two smaller blocks to the system each time
    return Shortlists(
        entries[0],
        entries[1].view(np.int64),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty(size),
        np.empty(size, word),
        np.empty(size),
        np.empty(capacity),
        np.empty(capacity, np.int64),
        np.empty(SCORE_BUCKETS + 2, np.int64),
        keeps_seeds,
    )


@inlined
def _plan_seeds(
    costs: ScanCosts, scope: Scope, k: int, panels: int, whole: int, width: int
) -> tuple[int, int]:
    """How many panels to seed from, among the `whole` that have no padding, and into how many sets."""
    share = min(costs.seed_share if costs.seed_share < 1 / 2 else 1.0, 1.0 if k <= FEW_SEEDS else 1 / 10)
    share = min(share, MAX_AMX_SEED_PANELS / max(1, panels)) if costs.uses_amx else share
    sets = min(whole, -(-SEED_LANES_PER_RANK * _safe_rank(k, share) // width))
    least = int(sets / scope.share + 0.5)  # to find as many allowed rows as there are lanes
    return min(whole, max(sets, min(MAX_SEED_PANELS, max(least, int(share * panels))))), sets


@inlined
def _set_bias(search: Scan, task: _Task, lists: Shortlists, local: int) -> None:
    own_start = element(task.starts, task.first + min(local, task.queries - 1))
    set_bias(search.bound, search.costs.budget, lists, local, own_start)


@inlined
def _start(search: Scan, task: _Task, lists: Shortlists) -> None:
    """Empty lists and no guesses. The spare queries of the last tile have given up."""
    highest = 0.0 if search.bound.headroom else search.bound.max_threshold
    for local in range(len(lists.counts)):
        put(lists.counts, local, 0)
        put(lists.guesses, local, math.inf)
        put(lists.efforts, local, 0.0)
        put(lists.thresholds, local, highest if local < task.queries else GAVE_UP)
        _set_bias(search, task, lists, local)


@spliced
def _guess(search: Scan, task: _Task, tiles: Tiles, lists: Shortlists, seeded: int, sets: int) -> None:
    """Set each query's guess and threshold from its seeds. The scan finds those again."""
    best = search.best
    rank = _safe_rank(best.rows.shape[1], seeded / task.panels)
    lane_sets = np.empty(seeded, np.int64)
    find_allowed_lanes(tiles, task.top, lane_sets)
    for local in range(task.queries):
        heap = task.first_heap + local
        if HAS_AMX and search.costs.uses_amx and local % BAND == 0:
            multiply_band(tiles.bands, local // BAND, tiles.panels.words, task.top, task.top + seeded)
        if local % TILE_QUERIES == 0:
            seed(tiles, lists, local, task.top, lane_sets, sets, search.bound.max_threshold)
        clear(best, heap, task.radius)
        rerank(search, lists, local, task.first + local, heap, rank, rank)
        put(lists.guesses, local, min(element(lists.guesses, local), worst(best, heap)))
        put(lists.counts, local, 0)
        if not lists.keeps_seeds:
            clear(best, heap, task.radius)
        _set_bias(search, task, lists, local)


@spliced
def _make_room(search: Scan, task: _Task, lists: Shortlists, local: int, rank: int) -> None:
    """Measure the best of a full shortlist, or all of it if that drops too few."""
    query, heap = task.first + local, task.first_heap + local
    k, capacity = search.best.rows.shape[1], lists.scores.shape[1]
    rerank(search, lists, local, query, heap, 2 * rank, k)
    if 4 * element(lists.counts, local) > 3 * capacity:
        rerank(search, lists, local, query, heap, capacity, k)
    _set_bias(search, task, lists, local)


@spliced
def _scan_phase(
    search: Scan, task: _Task, tiles: Tiles, lists: Shortlists, top: int, bottom: int, rank: int
) -> None:
    """Shortlist every row of these panels whose score is within a query's threshold."""
    _, words, width = tiles.panels.words.shape
    span = SPAN_PANELS if search.costs.uses_amx else max(1, L2_SPAN_BYTES // (words * PANEL_BYTES))
    for start in range(top, bottom, span):
        for group in range(0, task.queries, TILE_QUERIES):
            panel, last = start, min(bottom, start + span)
            if HAS_AMX and search.costs.uses_amx and group % BAND == 0:
                multiply_band(tiles.bands, group // BAND, tiles.panels.words, start, last)
            while panel < last and _is_active(lists, group):
                panel = scan_panels(tiles, lists, group, start, panel, last)
                for local in range(group, group + TILE_QUERIES):
                    if element(lists.counts, local) + width > lists.scores.shape[1]:
                        _make_room(search, task, lists, local, rank)


@spliced
def _end_phase(search: Scan, task: _Task, lists: Shortlists, rank: int, is_last: bool) -> None:
    """Sharpen the guesses. After the last phase, measure all that is left."""
    quota = lists.scores.shape[1] if is_last else rank
    for local in range(task.queries):
        if element(lists.thresholds, local) >= 0:
            rerank(search, lists, local, task.first + local, task.first_heap + local, quota, rank)
            if not is_last:
                _set_bias(search, task, lists, local)


@inlined
def _report(best: Best, task: _Task, lists: Shortlists, efforts: Array) -> None:
    """An answer is exact if its query never gave up, and its k-th distance is within the guess."""
    for local in range(task.queries):
        heap = task.first_heap + local
        is_exact = element(lists.thresholds, local) >= 0 and worst(best, heap) <= element(
            lists.guesses, local
        )
        put(efforts, heap, element(lists.efforts, local) if is_exact else math.inf)
        finish(best, heap)


@kernel
def scan_block(
    index: int,
    split: Split,
    metric: Metric,
    X: Array,
    rows: Array,
    Q: Array,
    bound: Bound,
    screen: ByteScreen,
    costs: ScanCosts,
    norm: Metric,
    panels: Packed,
    queries: Packed,
    efforts: Array,
    best: Best,
) -> None:
    count, _, width = panels.words.shape
    first, stop, top, bottom, shift = task_share(split, index, len(Q), count)
    task = _Task(first, stop - first, first + shift, top, bottom - top, queries.starts, split.scope.radius)
    search, k, word = (
        Scan(metric, X, rows, Q, bound, screen, costs, best),
        best.rows.shape[1],
        panels.starts.dtype,
    )
    whole = min(bottom, len(rows) // width) - top  # a padded panel would seed one row twice
    seen, sets = _plan_seeds(costs, split.scope, k, task.panels, whole, width)
    # Seeds from most of the rows are most of the answer, so it pays to look each candidate up among them.
    lists = _new_shortlists(split.block, _capacity(k), word, k <= FEW_SEEDS and 2 * seen >= task.panels)
    shape = (TILE_QUERIES, max(1, sets) * width)
    lanes, marks, masks = np.empty(shape, word), np.empty(shape, word), np.empty(TILE_QUERIES, np.int64)
    bands = open_bands(costs.uses_amx, queries.words, first, task.queries, max(seen, SPAN_PANELS), word)
    is_float = bound.headroom > 0
    tiles = Tiles(norm, panels, queries.words, first, rows, split.scope, is_float, lanes, marks, masks, bands)

    _start(search, task, lists)
    _guess(search, task, tiles, lists, seen, sets)
    scanned = 0  # like `seen`, in panels from `top`
    while scanned < task.panels:
        end = task.panels  # phases are counted back from the end, so that the last is a whole one
        while end // PHASE_GROWTH >= 2 * max(1, seen):
            end //= PHASE_GROWTH
        _scan_phase(search, task, tiles, lists, top + scanned, top + end, _safe_rank(k, seen / task.panels))
        scanned = seen = end
        _end_phase(search, task, lists, _safe_rank(k, seen / task.panels), seen == task.panels)
    close_bands(bands)
    _report(best, task, lists, efforts)


def scan(
    search: Scan,
    norm: Metric,
    panels: Packed,
    queries: Packed,
    scope: Scope,
    *,
    cycles: float,
    n_jobs: int | None,
) -> Array:
    """Fill `search.best`, and return each query's cycles on candidates: infinite if it is unanswered."""
    best, (multiple, largest) = search.best, AMX_QUERY_BLOCKS if search.costs.uses_amx else SCAN_QUERY_BLOCKS
    blocks = (multiple, min(largest, MAX_SHORTLIST_ENTRIES // _capacity(best.rows.shape[1])))
    split = plan_split(best, len(search.rows), scope, cycles, blocks, n_jobs)
    efforts = np.empty((split.parts, len(search.Q)))
    args = (*search[:-1], norm, panels, for_broadcast(queries), efforts)
    run_search(scan_block, split, args, best, cycles, n_jobs)
    return efforts.sum(axis=0)
