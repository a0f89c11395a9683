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
from .._metrics.base import SUMS, chunk, measure
from .._simd import element, fma, item_bytes, put, splat, total
from .._threads import run_tasks
from .heap import offer, reopen, worst
from .pack import Packed, prefetch_row
from .screen import squared_code_distance
from .shortlist import HIT_CYCLES, Scan, ceiling_for, screen_limit_for
from .tile import (
    PANEL_BYTES,
    TILE_QUERIES,
    any_negative,
    lower_by_limits,
    negative_lanes,
    start_tile,
    step_tile,
)

SPAN_BYTES = 24 * 1024  # the panels that all of a block's queries visit in turn: within L1
BATCH_PAIRS = 256  # measured together, so that their rows can be fetched ahead
FETCH_LEAD = 2
KEY_ROWS = 4096


class Standing(NamedTuple):
    """Of the row at each position."""

    limits: Array  # in the signed type of a word: above every score that matters; 0 once it has given up
    screen_limits: Array
    efforts: Array  # cycles spent on candidates; infinite once it has given up


@inlined
def _tighten(search: Scan, standing: Standing, position: int) -> None:
    distance = worst(search.best, position)
    ceiling = ceiling_for(search, position, distance)
    if ceiling <= search.bound.max_ceiling and element(standing.efforts, position) <= search.costs.budget:
        put(standing.limits, position, int(ceiling) + 1)
        put(standing.screen_limits, position, screen_limit_for(search, position, distance))
    else:
        put(standing.limits, position, 0)
        put(standing.screen_limits, position, 0.0)
        put(standing.efforts, position, math.inf)


@routine
def _screen_pairs(search: Scan, standing: Standing, pairs: Array, count: int) -> int:
    """Move the pairs that pass to the front, and return their count."""
    kept = 0
    for at in range(count):
        a, b = element(pairs, 2 * at), element(pairs, 2 * at + 1)
        put(pairs, 2 * kept, a)
        put(pairs, 2 * kept + 1, b)
        limit = max(element(standing.screen_limits, a), element(standing.screen_limits, b))
        kept += squared_code_distance(search.screen, a, b) <= limit
    return kept


@routine
def _measure_pairs(search: Scan, standing: Standing, pairs: Array, count: int) -> None:
    X, d = search.X, search.X.shape[1]
    if len(search.screen.rows):
        count = _screen_pairs(search, standing, pairs, count)
    for at in range(count):
        for side in range(2):
            prefetch_row(X, element(search.rows, element(pairs, 2 * min(at + FETCH_LEAD, count - 1) + side)))
        a, b = element(pairs, 2 * at), element(pairs, 2 * at + 1)
        distance = measure(search.metric, X, element(search.rows, a) * d, X, element(search.rows, b) * d, d)
        keener = a if element(standing.limits, a) >= element(standing.limits, b) else b
        put(
            standing.efforts,
            keener,
            element(standing.efforts, keener) + HIT_CYCLES + search.costs.measure_cycles,
        )
        for own, other in ((a, b), (b, a)):
            if distance <= worst(search.best, own) or element(standing.efforts, own) > search.costs.budget:
                offer(search.best, own, distance, element(search.rows, other))
                _tighten(search, standing, own)


@routine
def _find_pairs(
    panels: Packed,
    queries: Packed,
    limits: Array,
    n: int,
    first: int,
    span: range,
    masks: Array,
    pairs: Array,
    count: int,
) -> int:
    """Add the pairs that matter, of one group of queries with some panels, to the `count` in `pairs`."""
    words, width = panels.words.shape[1], PANEL_BYTES // item_bytes(limits)
    for panel in span:
        tile = start_tile(panels.starts, panel * width, queries.starts, first)
        tile = lower_by_limits(tile, limits, panel * width, first)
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
                position = panel * width + trailing_zeros(hits)
                hits &= hits - 1
                put(pairs, 2 * count, first + i)
                put(pairs, 2 * count + 1, position)
                count += position < n
    return count


@kernel
def _join(
    task: int, blocks: Array, edges: Array, search: Scan, panels: Packed, queries: Packed, standing: Standing
) -> None:
    """The first of `blocks[task]` is the earlier, so it has no padding. Paired with itself, it is set up."""
    own, other = element(blocks, 2 * task), element(blocks, 2 * task + 1)
    if own == other:
        for position in range(element(edges, own), element(edges, own + 1)):
            reopen(search.best, position)
            _tighten(search, standing, position)
        return
    _, words, width = panels.words.shape
    top, bottom = element(edges, other) // width, -(-element(edges, other + 1) // width)
    span = max(1, SPAN_BYTES // (words * PANEL_BYTES))
    pairs = np.empty((BATCH_PAIRS + span * width * TILE_QUERIES, 2), np.int64)
    masks, n, count = np.empty(TILE_QUERIES, np.int64), len(search.rows), np.int64(0)
    for start in range(top, bottom, span):
        for first in range(element(edges, own), element(edges, own + 1), TILE_QUERIES):
            some = range(start, min(bottom, start + span))
            count = _find_pairs(panels, queries, standing.limits, n, first, some, masks, pairs, count)
            if count >= BATCH_PAIRS:
                _measure_pairs(search, standing, pairs, count)
                count = 0
    _measure_pairs(search, standing, pairs, count)


def join_blocks(
    search: Scan, edges: Array, panels: Packed, queries: Packed, efforts: Array, n_jobs: int | None
) -> None:
    """Turn `search.best` from answers within blocks into heaps of the best rows overall.

    The blocks are a power of two in number, and start on whole panels and groups of queries. Round r joins
    block b with block `b ^ r`, so blocks that are near in the order meet first.
    """
    standing = Standing(np.zeros_like(panels.starts), np.empty(len(efforts)), efforts)
    blocks = np.arange(len(edges) - 1)
    work = len(efforts) * panels.words.size / len(blocks) / 32
    for round in range(len(blocks)):
        partners = np.column_stack([blocks, blocks ^ round])[blocks <= blocks ^ round]
        args = (partners, edges, search, panels, queries, standing)
        run_tasks(_join, len(partners), args, work=work, n_jobs=n_jobs)


@kernel
def _key_block(task: int, codes: Array, order: Array, nodes: Array, directions: Array, keys: Array) -> None:
    d = codes.shape[1]
    for at in range(task * KEY_ROWS, min(len(order), (task + 1) * KEY_ROWS)):
        prefetch_row(codes, element(order, min(at + 8, len(order) - 1)))
        row, node, sums = element(order, at), element(nodes, at), splat(0.0, SUMS)
        for j in range(0, d, SUMS):
            sums = fma(chunk(codes, row * d + j, d - j), chunk(directions, node * d + j, d - j), sums)
        put(keys, at, total(sums))


def keys_along(codes: Array, order: Array, nodes: Array, directions: Array, n_jobs: int | None) -> Array:
    """The product of each `codes[order[i]]` with `directions[nodes[i]]`."""
    keys = np.empty(len(order))
    args = (codes, order, nodes, directions, keys)
    run_tasks(_key_block, -(-len(order) // KEY_ROWS), args, work=codes.size, n_jobs=n_jobs)
    return keys
