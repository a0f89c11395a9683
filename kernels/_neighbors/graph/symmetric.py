"""All rows against themselves, with each pair compared once: one tile serves its rows and its columns.

The rows lie in blocks, and each starts with the exact answer from its own block. A task then joins two
blocks, and nothing else touches either meanwhile. It keeps a pair whose score is within the threshold of
either row. A threshold always belongs to a k-th distance that was measured, so nothing here is guessed.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.compile import Array, inlined, kernel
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
from ..scope import Scope
from .pairs import Hits, RowLimits, new_hits, note_hits, settle_hits, tighten

L1_SPAN_BYTES = 24 * 1024  # the panels that all of a block's queries visit in turn: within L1
BATCH_HITS = 256  # settled together, so that their rows can be fetched ahead


class Blocks(NamedTuple):
    """They are a power of two in number, and start on whole panels and groups of queries."""

    edges: Array
    panels: Packed
    queries: Packed


@inlined
def _find_hits(
    blocks: Blocks,
    limits: Array,
    first: int,
    local: int,
    span: range,
    bands: Bands,
    masks: Array,
    hits: Hits,
    count: int,
) -> int:
    """Add to the `count` in `hits` those of some panels with the group of queries at `first + local`."""
    panels, queries, query = blocks.panels, blocks.queries, first + local
    words, width = panels.words.shape[1], PANEL_BYTES // item_bytes(limits)
    for panel in span:
        tile = start_tile(panels.starts, panel * width, queries.starts, query)
        tile = lower_by_limits(tile, limits, panel * width, limits, query)
        if HAS_AMX and len(bands.sums):
            tile = add_sums(tile, bands.sums, sums_at(panel - span.start, local))
        else:
            for j in range(words):
                at, query_at = (panel * words + j) * width, query * words + j * TILE_QUERIES
                tile = step_tile(None, tile, panels.words, at, queries.words, query_at, 1)
        if any_negative(tile):
            negative_lanes(tile, masks)
            count = note_hits(hits, count, masks, query, panel * width)
    return count


@kernel
def _open(block: int, edges: Array, search: Scan, state: RowLimits) -> None:
    for position in range(element(edges, block), element(edges, block + 1)):
        reopen(search.best, position)
        tighten(search, state, position)


@kernel
def join_pair(task: int, pairs: Array, blocks: Blocks, search: Scan, state: RowLimits) -> None:
    """The queries are those of the earlier block in `pairs[task]`, which has no padding."""
    edges, panels, uses_amx = blocks.edges, blocks.panels.words, search.costs.uses_amx
    _, words, width = panels.shape
    earlier, later = element(pairs, 2 * task), element(pairs, 2 * task + 1)
    first, size = element(edges, earlier), element(edges, earlier + 1) - element(edges, earlier)
    top, bottom = element(edges, later) // width, -(-element(edges, later + 1) // width)
    bands = open_bands(uses_amx, blocks.queries.words, first, size, SPAN_PANELS, state.limits.dtype)
    span = SPAN_PANELS if uses_amx else max(1, L1_SPAN_BYTES // (words * PANEL_BYTES))
    hits = new_hits(BATCH_HITS + (span + 1) * TILE_QUERIES)
    masks, count = np.empty(TILE_QUERIES, np.int64), np.int64(0)
    for start in range(top, bottom, span):
        part = range(start, min(bottom, start + span))
        for local in range(0, size, TILE_QUERIES):
            if HAS_AMX and uses_amx and local % BAND == 0:
                multiply_band(bands, local // BAND, panels, part.start, part.stop)
            count = _find_hits(blocks, state.limits, first, local, part, bands, masks, hits, count)
            if count > BATCH_HITS:
                count = settle_hits(search, state, hits, count, np.int64(BATCH_HITS))
    close_bands(bands)
    settle_hits(search, state, hits, count, np.int64(0))


def join_blocks(search: Scan, scope: Scope, blocks: Blocks, efforts: Array, n_jobs: int | None) -> None:
    """Turn `search.best` from answers within blocks into heaps of the best rows overall.

    Round r joins block b with block `b ^ r`, so blocks that are near in the order meet first.
    """
    edges, numbers, n = blocks.edges, np.arange(len(blocks.edges) - 1), len(efforts)
    state = RowLimits(np.zeros_like(blocks.panels.starts), np.empty(n), efforts, scope)
    run_tasks(_open, len(numbers), (edges, search, state), work=search.best.rows.size, n_jobs=n_jobs)
    work = n * blocks.panels.words.size / len(numbers) / 32
    for step in numbers[1:]:
        pairs = np.column_stack([numbers, numbers ^ step])[numbers < numbers ^ step]
        run_tasks(join_pair, len(pairs), (pairs, blocks, search, state), work=work, n_jobs=n_jobs)
