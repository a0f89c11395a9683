"""All rows against themselves, with each pair compared once: one tile serves its rows and its columns.

The rows lie in blocks, and each starts with the exact answer from its own block. A task then joins two
blocks, and nothing else touches either meanwhile. It keeps a pair whose score is within the ceiling of
either row. A ceiling always belongs to a k-th distance that was measured, so nothing here is guessed.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .._compile import Array, inlined, kernel, routine
from .._metrics.base import measure
from .._simd import element, item_bytes, put
from .._threads import run_tasks
from .amx import BAND, HAS_AMX, SPAN_PANELS, Bands, close_bands, multiply_band, open_bands, sums_at
from .heap import offer, reopen, worst
from .pack import Packed, prefetch_row
from .screen import squared_code_distance
from .shortlist import HIT_CYCLES, Scan, ceiling_for, screen_limit_for
from .tile import (
    PANEL_BYTES,
    TILE_QUERIES,
    add_sums,
    any_negative,
    lower_by_limits,
    negative_lanes,
    start_tile,
    step_tile,
)
from .tile_pruning import Side, side_as_it_lies, side_by_depth

L1_SPAN_BYTES = 24 * 1024  # the panels that all of a block's queries visit in turn: within L1
BATCH_PAIRS = 256  # measured together, so that their rows can be fetched ahead
PAIRS_FETCHED_AHEAD = 2
CENTRE_ROWS = 256  # that stand for their block


class Blocks(NamedTuple):
    """They are a power of two in number, and start on whole panels and groups of queries."""

    edges: Array
    codes: Array  # (positions, columns)
    panels: Packed
    queries: Packed


class Pairing(NamedTuple):
    blocks: Array  # (tasks, 2), the earlier first
    axes: Array  # (tasks, columns): from the earlier towards the later, of length just under 1
    are_distant: Array  # enough for most of their tiles to be skipped


class RowLimits(NamedTuple):
    """Of the row at each position."""

    limits: Array  # in the signed type of a word: above every score that matters; 0 once it has given up
    screen_limits: Array
    efforts: Array  # cycles spent on candidates; infinite once it has given up


@inlined
def _tighten(search: Scan, state: RowLimits, position: int) -> None:
    distance = worst(search.best, position)
    ceiling = ceiling_for(search, position, distance)
    if ceiling <= search.bound.max_ceiling and element(state.efforts, position) <= search.costs.budget:
        put(state.limits, position, int(ceiling) + 1)
        put(state.screen_limits, position, screen_limit_for(search, position, distance))
    else:
        put(state.limits, position, 0)
        put(state.screen_limits, position, 0.0)
        put(state.efforts, position, math.inf)


@routine
def _screen_pairs(search: Scan, state: RowLimits, pairs: Array, count: int) -> int:
    """Move the pairs that pass to the front, and return their count."""
    kept = 0
    for at in range(count):
        a, b = element(pairs, 2 * at), element(pairs, 2 * at + 1)
        put(pairs, 2 * kept, a)
        put(pairs, 2 * kept + 1, b)
        limit = max(element(state.screen_limits, a), element(state.screen_limits, b))
        kept += squared_code_distance(search.screen, a, b) <= limit
    return kept


@routine
def _measure_pairs(search: Scan, state: RowLimits, pairs: Array, count: int) -> None:
    X, d = search.X, search.X.shape[1]
    if len(search.screen.rows):
        count = _screen_pairs(search, state, pairs, count)
    for at in range(count):
        for side in range(2):
            prefetch_row(
                X, element(search.rows, element(pairs, 2 * min(at + PAIRS_FETCHED_AHEAD, count - 1) + side))
            )
        a, b = element(pairs, 2 * at), element(pairs, 2 * at + 1)
        distance = measure(search.metric, X, element(search.rows, a) * d, X, element(search.rows, b) * d, d)
        wider = a if element(state.limits, a) >= element(state.limits, b) else b
        put(
            state.efforts,
            wider,
            element(state.efforts, wider) + HIT_CYCLES + search.costs.measure_cycles,
        )
        for own, other in ((a, b), (b, a)):
            if distance <= worst(search.best, own) or element(state.efforts, own) > search.costs.budget:
                offer(search.best, own, distance, element(search.rows, other))
                _tighten(search, state, own)


@inlined
def _are_apart(own: Side, group: int, other: Side, panel: int) -> bool:
    gap = element(own.depths, group) + element(other.depths, panel)
    return gap > max(element(own.radii, group), element(other.radii, panel))


@routine
def _multiply_near(bands: Bands, own: Side, first_group: int, other: Side, span: range) -> None:
    """For the band that starts with this group, as far as the last panel that any of its groups needs."""
    stop = span.start
    for group in range(first_group, min(len(own.depths), first_group + BAND // TILE_QUERIES)):
        for panel in span:
            stop = stop if _are_apart(own, group, other, panel) else max(stop, panel + 1)
    multiply_band(bands, first_group * TILE_QUERIES // BAND, other.packed.words, span.start, stop)


@inlined
def _find_pairs(
    own: Side, group: int, other: Side, span: range, bands: Bands, masks: Array, pairs: Array, count: int
) -> int:
    """Add the pairs that matter, of one group of queries with some panels, to the `count` in `pairs`."""
    panels, queries, first = other.packed, own.packed, group * TILE_QUERIES
    words, width = panels.words.shape[1], PANEL_BYTES // item_bytes(other.limits)
    for panel in span:
        if _are_apart(own, group, other, panel):
            continue
        tile = start_tile(panels.starts, panel * width, queries.starts, first)
        tile = lower_by_limits(tile, other.limits, panel * width, own.limits, first)
        if HAS_AMX and len(bands.sums):
            tile = add_sums(tile, bands.sums, sums_at(panel - span.start, first))
        else:
            for j in range(words):
                at, query_at = (panel * words + j) * width, first * words + j * TILE_QUERIES
                tile = step_tile(None, tile, panels.words, at, queries.words, query_at, 1)
        if not any_negative(tile):
            continue
        hit_queries = negative_lanes(tile, masks)
        while hit_queries:
            i = trailing_zeros(hit_queries)
            hit_queries &= hit_queries - 1
            hits = element(masks, i)
            while hits:
                position = element(other.positions, panel * width + trailing_zeros(hits))
                hits &= hits - 1
                put(pairs, 2 * count, element(own.positions, first + i))
                put(pairs, 2 * count + 1, position)
                count += position >= 0
    return count


@kernel
def _open(block: int, edges: Array, search: Scan, state: RowLimits) -> None:
    for position in range(element(edges, block), element(edges, block + 1)):
        reopen(search.best, position)
        _tighten(search, state, position)


@kernel
def join_pair(task: int, pairing: Pairing, blocks: Blocks, search: Scan, state: RowLimits) -> None:
    """The queries are those of the earlier block, which has no padding."""
    edges, codes, panels, queries = blocks
    earlier, later, limits = (
        element(pairing.blocks, 2 * task),
        element(pairing.blocks, 2 * task + 1),
        state.limits,
    )
    first, stop = element(edges, earlier), element(edges, earlier + 1)
    top, bottom = element(edges, later), element(edges, later + 1)
    if pairing.are_distant[task]:
        own = side_by_depth(queries, limits, first, stop, codes, pairing.axes, task, -1.0)
        other = side_by_depth(panels, limits, top, bottom, codes, pairing.axes, task, 1.0)
    else:
        own, other = (
            side_as_it_lies(queries, limits, first, stop),
            side_as_it_lies(panels, limits, top, bottom),
        )
    size, words, width = other.packed.words.shape
    uses_amx = search.costs.uses_amx
    bands = open_bands(uses_amx, own.packed.words, 0, stop - first, SPAN_PANELS, limits.dtype)
    span = SPAN_PANELS if uses_amx else max(1, L1_SPAN_BYTES // (words * PANEL_BYTES))
    pairs = np.empty((BATCH_PAIRS + span * width * TILE_QUERIES, 2), np.int64)
    masks, count = np.empty(TILE_QUERIES, np.int64), np.int64(0)
    for start in range(0, size, span):
        part = range(start, min(size, start + span))
        for group in range(len(own.depths)):
            if HAS_AMX and uses_amx and group * TILE_QUERIES % BAND == 0:
                _multiply_near(bands, own, group, other, part)
            count = _find_pairs(own, group, other, part, bands, masks, pairs, count)
            if count >= BATCH_PAIRS:
                _measure_pairs(search, state, pairs, count)
                count = np.int64(0)
    close_bands(bands)
    _measure_pairs(search, state, pairs, count)


def join_blocks(search: Scan, blocks: Blocks, efforts: Array, n_jobs: int | None) -> None:
    """Turn `search.best` from answers within blocks into heaps of the best rows overall.

    Round r joins block b with block `b ^ r`, so blocks that are near in the order meet first.
    """
    edges, numbers, n = blocks.edges, np.arange(len(blocks.edges) - 1), len(efforts)
    state = RowLimits(np.zeros_like(blocks.panels.starts), np.empty(n), efforts)
    run_tasks(_open, len(numbers), (edges, search, state), work=search.best.rows.size, n_jobs=n_jobs)
    centres = np.array([blocks.codes[start : start + CENTRE_ROWS].mean(axis=0) for start in edges[:-1]])
    usual_radius = math.sqrt(2.0 * np.median(state.limits))
    work = n * blocks.panels.words.size / len(numbers) / 32
    for step in numbers[1:]:
        pairs = np.column_stack([numbers, numbers ^ step])[numbers < numbers ^ step]
        axes = centres[pairs[:, 1]] - centres[pairs[:, 0]]
        gaps = np.linalg.norm(axes, axis=1)
        nearest_first = np.argsort(gaps)  # those take the longest, so no thread is left with one at the end
        pairs, axes, gaps = pairs[nearest_first], axes[nearest_first], gaps[nearest_first]
        pairing = Pairing(pairs, axes / (gaps[:, None] * (1 + 1e-9) + 1e-9), gaps > usual_radius)
        run_tasks(join_pair, len(pairs), (pairing, blocks, search, state), work=work, n_jobs=n_jobs)
