"""Runs the tile along the panels for one group of queries, and shortlists the rows that it picks out."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._metrics.base import Metric
from ..._runtime.compile import Array, inlined, routine
from ..._runtime.simd import element, item_bytes, put
from ..scope import Scope, admits, allows
from .amx import HAS_AMX, Bands, sums_at
from .pack import Packed
from .shortlist import HIT_CYCLES, Bound, Shortlists
from .tile import (
    PANEL_BYTES,
    TILE_QUERIES,
    add_sums,
    any_negative,
    keep_lowest,
    negative_lanes,
    start_tile,
    step_tile,
    store_tile,
)

GAVE_UP = -math.inf  # as a threshold
NO_PANEL = -1  # as the mark of a lane that holds no seed


class Tiles(NamedTuple):
    """What a task's tiles read, and their scratch."""

    norm: Metric  # that a tile of floats sums
    panels: Packed
    queries: Array
    first: int  # the task's first query; `local` counts from it
    rows: Array  # at each position, without the padding
    scope: Scope
    is_float: bool
    lanes: Array  # (TILE_QUERIES, seed lanes)
    marks: Array  # the same shape
    masks: Array
    bands: Bands


@routine
def set_bias(bound: Bound, budget: float, lists: Shortlists, local: int, own_start: float) -> None:
    """Set the query's bias from its threshold, or have it give up."""
    threshold = element(lists.thresholds, local)
    if not 0 <= threshold <= bound.max_threshold or element(lists.efforts, local) > budget:
        put(lists.thresholds, local, GAVE_UP)
        put(lists.counts, local, 0)
        put(lists.biases, local, int(own_start) + 1)
    elif bound.headroom:
        put(lists.biases, local, -threshold * (1 + bound.headroom))
    else:
        put(lists.biases, local, int(own_start) - int(threshold) - 1)


@inlined
def _zero_score(tiles: Tiles, threshold: float) -> float:
    """The score of a lane that holds 0, under the bias that `set_bias` set for this threshold."""
    return threshold if tiles.is_float else np.floor(threshold) + 1


@inlined
def _admits(tiles: Tiles, query: int, position: int) -> bool:
    """A search of every row never reads which one a position holds."""
    scope = tiles.scope
    if position >= len(tiles.rows):
        return False
    return len(scope.allowed) + len(scope.own) == 0 or admits(scope, query, element(tiles.rows, position))


@inlined
def _score(tiles: Tiles, biases: Array, local: int, panel: int, top: int) -> Any:
    """The tile of one group of queries against one panel. Any band was multiplied from the panel `top` on."""
    words, width = tiles.panels.words.shape[1], PANEL_BYTES // item_bytes(tiles.lanes)
    tile = start_tile(tiles.panels.starts, panel * width, biases, local)
    if HAS_AMX and len(tiles.bands.sums):
        return add_sums(tile, tiles.bands.sums, sums_at(panel - top, local))
    for j in range(words):
        at, query_at = (panel * words + j) * width, (tiles.first + local) * words + j * TILE_QUERIES
        tile = step_tile(tiles.norm, tile, tiles.panels.words, at, tiles.queries, query_at, 1)
    return tile


@routine
def find_allowed_lanes(tiles: Tiles, top: int, lane_sets: Array) -> None:
    """For each whole panel from `top` on, a bit for each of its rows that the mask allows."""
    width = PANEL_BYTES // item_bytes(tiles.lanes)
    for panel in range(len(lane_sets)):
        lanes = -1
        for lane in range(width if len(tiles.scope.allowed) else 0):
            row = element(tiles.rows, (top + panel) * width + lane)
            lanes ^= int(not allows(tiles.scope, row)) << lane
        put(lane_sets, panel, lanes)


@routine
def seed(
    tiles: Tiles, lists: Shortlists, local: int, top: int, lane_sets: Array, sets: int, too_high: float
) -> None:
    """Shortlist, for one group of queries, the best allowed row in each lane of `sets` panels' width.

    The panels of `find_allowed_lanes` take turns in those sets. Nothing branches on a score.
    """
    width, capacity = PANEL_BYTES // item_bytes(tiles.lanes), lists.positions.shape[1]
    size, turn = tiles.lanes.shape[1], 0
    for at in range(tiles.marks.size):
        put(tiles.lanes, at, too_high)
        put(tiles.marks, at, NO_PANEL)
    for panel in range(len(lane_sets)):
        tile = _score(tiles, lists.biases, local, top + panel, top)
        keep_lowest(tile, tiles.lanes, tiles.marks, turn * width, size, panel, element(lane_sets, panel))
        turn = turn + 1 if turn + 1 < sets else 0
    for i in range(TILE_QUERIES):
        threshold, highest, count = element(lists.thresholds, local + i), 0.0, 0
        if not threshold >= 0:
            continue
        base, query = _zero_score(tiles, threshold), tiles.first + local + i
        for lane in range(sets * width):
            panel = int(element(tiles.marks, i * size + lane))
            position = (top + panel) * width + lane % width
            if panel == NO_PANEL or (len(tiles.scope.own) and not _admits(tiles, query, position)):
                continue
            score = base + element(tiles.lanes, i * size + lane)
            put(lists.scores, (local + i) * capacity + count, score)
            put(lists.positions, (local + i) * capacity + count, position)
            highest, count = max(highest, score), count + 1
        put(lists.counts, local + i, count)
        put(lists.thresholds, local + i, highest)


@routine
def scan_panels(tiles: Tiles, lists: Shortlists, local: int, top: int, start: int, stop: int) -> int:
    """Scan for one group of queries. Returns the panel to go on from, early if a shortlist is full."""
    width, capacity = PANEL_BYTES // item_bytes(tiles.lanes), lists.positions.shape[1]
    for panel in range(start, stop):
        tile = _score(tiles, lists.biases, local, panel, top)
        if not any_negative(tile):
            continue
        store_tile(tile, tiles.lanes, 0, width)
        hit_queries, is_full = negative_lanes(tile, tiles.masks), False
        while hit_queries:
            i = trailing_zeros(hit_queries)
            hit_queries &= hit_queries - 1
            threshold, before = element(lists.thresholds, local + i), element(lists.counts, local + i)
            base = _zero_score(tiles, threshold)
            hits, count = element(tiles.masks, i) if threshold >= 0 else 0, before
            while hits:
                lane = trailing_zeros(hits)
                hits &= hits - 1
                position, slot = panel * width + lane, (local + i) * capacity + count
                put(lists.scores, slot, base + element(tiles.lanes, i * width + lane))
                put(lists.positions, slot, position)
                count += _admits(tiles, tiles.first + local + i, position)
            put(lists.counts, local + i, count)
            put(lists.efforts, local + i, element(lists.efforts, local + i) + (count - before) * HIT_CYCLES)
            is_full |= count + width > capacity
        if is_full:
            return panel + 1
    return stop
