"""All rows against themselves, with each pair compared once: one tile serves its rows and its columns.

The rows lie in blocks, and each starts with the exact answer from its own block. A task then joins two
blocks, and nothing else touches either meanwhile. It keeps a pair whose score is within the ceiling of
either row. A ceiling always belongs to a k-th distance that was measured, so nothing here is guessed.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime.compile import Array, inlined, kernel, routine
from ..._runtime.simd import element, item_bytes
from ..._runtime.threads import run_tasks
from ..heap import reopen
from ..scan.amx import BAND, HAS_AMX, SPAN_PANELS, Bands, close_bands, multiply_band, open_bands, sums_at
from ..scan.pack import Packed
from ..scan.shortlist import Scan
from ..scan.tile import (
    PANEL_BYTES,
    TILE_QUERIES,
    add_sums,
    any_negative,
    lower_by_limits,
    negative_lanes,
    start_tile,
    step_tile,
)
from .pairs import Hits, RowLimits, new_hits, note_hits, settle_hits, tighten
from .tile_pruning import Side, side_as_it_lies, side_by_depth

L1_SPAN_BYTES = 24 * 1024  # the panels that all of a block's queries visit in turn: within L1
BATCH_HITS = 256  # settled together, so that their rows can be fetched ahead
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
def _find_hits(
    own: Side, group: int, other: Side, span: range, bands: Bands, masks: Array, hits: Hits, count: int
) -> int:
    """Add those of one group of queries with some panels to the `count` in `hits`."""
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
        if any_negative(tile):
            negative_lanes(tile, masks)
            count = note_hits(hits, count, masks, first, panel * width)
    return count


@kernel
def _open(block: int, edges: Array, search: Scan, state: RowLimits) -> None:
    for position in range(element(edges, block), element(edges, block + 1)):
        reopen(search.best, position)
        tighten(search, state, position)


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
    size, words, _ = other.packed.words.shape
    uses_amx = search.costs.uses_amx
    bands = open_bands(uses_amx, own.packed.words, 0, stop - first, SPAN_PANELS, limits.dtype)
    span = SPAN_PANELS if uses_amx else max(1, L1_SPAN_BYTES // (words * PANEL_BYTES))
    hits = new_hits(BATCH_HITS + (span + 1) * TILE_QUERIES)
    masks, count = np.empty(TILE_QUERIES, np.int64), np.int64(0)
    for start in range(0, size, span):
        part = range(start, min(size, start + span))
        for group in range(len(own.depths)):
            if HAS_AMX and uses_amx and group * TILE_QUERIES % BAND == 0:
                _multiply_near(bands, own, group, other, part)
            count = _find_hits(own, group, other, part, bands, masks, hits, count)
            if count > BATCH_HITS:
                count = settle_hits(search, state, hits, count, BATCH_HITS, own.positions, other.positions)
    close_bands(bands)
    settle_hits(search, state, hits, count, np.int64(0), own.positions, other.positions)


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
