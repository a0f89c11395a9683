"""Searches a k-d tree within a radius. The limit never moves, so rows are collected and only then ordered."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._metrics.base import Metric
from ..._metrics.gaps import from_reduced, reduced_limit
from ..._runtime.compile import Array, inlined, kernel
from ..._runtime.simd import FLOAT64_LANES, bits, count_bits, element, load, prefetch, put, splat, store
from ..heap import NO_ROW, Best
from ..leaf import LEAF_LANES, MAX_LEAF_ROWS, copy_row, reduced_distances
from ..scope import Scope, admits
from .build import Tree
from .walk import Walk, box_distance, descend, effort_of, new_walk, start_walk

MAX_RANKED = 512  # rows, above which ranking by counting is slower than a heap
OVERFLOWED = -1  # as an effort: the query has more rows within the radius than slots


@inlined
def _collect(metric: Metric, tree: Tree, walk: Walk, query: int, k: int, found: Best) -> tuple[Any, int]:
    """Reduced distances and rows, until there are more than k. Returns their count, and the effort."""
    limit, spill = reduced_limit(metric, walk.scope.radius), k + MAX_LEAF_ROWS
    depth, held, boxes, visited = start_walk(metric, tree, walk, limit), np.int64(0), np.int64(0), np.int64(0)
    while depth and held <= k:
        depth -= 1
        node = element(walk.waiting, depth)
        bound = box_distance(metric, walk.point, tree.boxes, node)
        boxes += 1
        if bound > limit:
            continue
        (leaves, at, rows, first, count), depth = descend(metric, tree, walk, node, bound, limit, depth)
        visited += count
        for lane in range(0, count, LEAF_LANES):
            reduced = reduced_distances(metric, walk.point, leaves, at + lane, count)
            hits = bits(reduced <= limit) & (1 << min(count - lane, LEAF_LANES)) - 1
            store(found.distances, spill, reduced)
            while hits:
                i = trailing_zeros(hits)
                hits &= hits - 1
                row = element(rows, first + lane + i)
                put(found.distances, held, element(found.distances, spill + i))
                put(found.rows, held, row)
                held += admits(walk.scope, query, row)
    return held, effort_of(walk, boxes, visited, 8)


@inlined
def _rank(metric: Metric, found: Best, held: int, radius: float, best: Best, query: int) -> None:
    """A row's slot is the count of those that precede it. Only tied rows are compared by their numbers."""
    k, kept = best.rows.shape[1], 0
    store(found.distances, held, splat(np.inf, LEAF_LANES))
    for at in range(0, held, FLOAT64_LANES):
        store(found.distances, at, from_reduced(metric, load(found.distances, at, FLOAT64_LANES)))
    for at in range(held):
        distance, row, rank, ties = element(found.distances, at), element(found.rows, at), 0, 0
        for other in range(0, held, LEAF_LANES):
            others = load(found.distances, other, LEAF_LANES)
            rank, ties = (
                rank + count_bits(bits(others < distance)),
                ties + count_bits(bits(others == distance)),
            )
        for other in range(held if ties > 1 else 0):
            rank += (element(found.distances, other) == distance) & (element(found.rows, other) < row)
        put(best.distances, query * k + rank, distance)
        put(best.rows, query * k + rank, row)
        kept += distance <= radius
    for slot in range(query * k + kept, query * k + k):
        put(best.distances, slot, radius)
        put(best.rows, slot, NO_ROW)


@kernel
def search_block_within(
    task: int,
    block: int,
    metric: Metric,
    tree: Tree,
    Q: Array,
    order: Array,
    scope: Scope,
    efforts: Array,
    best: Best,
) -> None:
    d, k = Q.shape[1], best.rows.shape[1]
    room = (1, k + MAX_LEAF_ROWS + LEAF_LANES)
    walk, found = new_walk(scope, np.empty(d)), Best(np.empty(room), np.empty(room, np.int64))
    for turn in range(task * block, min(len(Q), (task + 1) * block)):
        query = element(order, turn)
        prefetch(Q, element(order, min(turn + 1, len(Q) - 1)) * d)
        for slot in range(query * k, query * k + k, 8):
            prefetch(best.distances, slot)
            prefetch(best.rows, slot)
        copy_row(Q, query, walk.point)
        held, effort = _collect(metric, tree, walk, query, k, found)
        put(efforts, turn, effort if held <= k else OVERFLOWED)
        if held <= k:
            _rank(metric, found, held, scope.radius, best, query)
