"""Searches a k-d tree, nearest side first, skipping every box that cannot hold a better row.

The distance to a box is summed in the same order as that to a row. Rounding is monotonic, so it is never
above the computed distance to any row inside, and needs no margin.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._compile import Array, inlined, kernel
from .._metrics.base import SUMS, Metric, chunk
from .._metrics.gaps import add_term, fold, from_reduced
from .._simd import convert, element, item_bytes, load_first, maximum, prefetch, put, splat
from .._threads import run_tasks, thread_count
from .heap import Best, clear, finish, offer, worst, would_enter
from .leaf import HALF, Recheck, copy_row, distance_for, limit_for, search_leaf
from .small_k import (
    MAX_CANDIDATES,
    SMALL_K,
    Candidates,
    clear_candidates,
    collect_leaf,
    drop_beyond,
    new_candidates,
    rank_candidates,
)
from .split import TASK_CYCLES, TASKS_PER_THREAD
from .tree_build import ALL_EQUAL, AXIS, CHILD, FIELDS, FIRST, IS_LEAF, LOWEST, MAX_TREE_DEPTH, STOP, Tree

MIN_SORTED_QUERIES = 512  # from here on, queries are taken in the order of their leaves
LOCATE_BLOCK = 4096
LOCATE_GROUP = 32  # queries that descend in step, so that their cache misses overlap
MAX_BLOCK = 2048
GUESS_FACTOR, GUESS_MEMORY = 1.7, 3  # a first limit is this many times the mean of about so many before it
BOX_CYCLES, ROW_CYCLES = 100, 2  # beside what each column adds


@inlined
def _box_distance(metric: Metric, point: Array, boxes: Array, node: int) -> float:
    d, sums = len(point), splat(0.0, SUMS)
    if d <= HALF:  # the other partial sums are zero
        own = load_first(point, 0, d, HALF)
        least = convert(load_first(boxes, 2 * node * d, d, HALF), np.float64)
        most = convert(load_first(boxes, (2 * node + 1) * d, d, HALF), np.float64)
        return fold(
            metric, add_term(metric, splat(0.0, HALF), maximum(maximum(least - own, own - most), 0.0))
        )
    for j in range(0, d, SUMS):
        query = chunk(point, j, d - j)
        low, high = chunk(boxes, 2 * node * d + j, d - j), chunk(boxes, (2 * node + 1) * d + j, d - j)
        sums = add_term(metric, sums, maximum(maximum(low - query, query - high), 0.0))
    return fold(metric, sums)


@inlined
def _child(tree: Tree, node: int) -> int:
    return element(tree.nodes, node * FIELDS + CHILD)


@inlined
def _offset(tree: Tree, node: int, Q: Array, start: int) -> float:
    """How far the query at `Q.flat[start]` lies beyond the node's cut: above 0 on the second side."""
    axis = element(tree.nodes, node * FIELDS + AXIS)
    return 0.0 if axis == ALL_EQUAL else element(Q, start + axis) - element(tree.cuts, node)


@kernel
def _locate(task: int, tree: Tree, Q: Array, keys: Array) -> None:
    """Keys that sort the queries by leaf, and that hold the query in their low 32 bits."""
    stop = min(len(Q), (task + 1) * LOCATE_BLOCK)
    for first in range(task * LOCATE_BLOCK, stop, LOCATE_GROUP):
        last, is_moving = min(stop, first + LOCATE_GROUP), True
        for query in range(first, last):
            put(keys, query, query)
        while is_moving:
            is_moving = False
            for query in range(first, last):
                node = element(keys, query) >> 32
                if _child(tree, node) != IS_LEAF:
                    node = _child(tree, node) + (_offset(tree, node, Q, query * Q.shape[1]) > 0)
                    put(keys, query, (node << 32) + query)
                    is_moving = True


class _Walk(NamedTuple):
    """One query's way through the tree."""

    point: Array
    waiting: Array  # a stack of nodes, the nearest on top
    bounds: Array  # no row of a waiting node has a lower reduced distance


@inlined
def _start(walk: _Walk) -> Any:
    """Returns the depth of the stack."""
    put(walk.waiting, 0, 0)
    put(walk.bounds, 0, 0.0)
    return np.int64(1)


@inlined
def _descend(
    metric: Metric, tree: Tree, walk: _Walk, node: int, bound: float, limit: float, depth: int
) -> tuple[Any, int]:
    """To the node's nearest leaf, as `search_leaf` takes it, while the far sides wait. Also the new depth."""
    while _child(tree, node) != IS_LEAF:
        child, offset = _child(tree, node), _offset(tree, node, walk.point, 0)
        node = child + (offset > 0)
        put(walk.waiting, depth, child + (offset <= 0))
        beyond = fold(metric, add_term(metric, splat(0.0, 1), splat(offset, 1)))
        put(walk.bounds, depth, max(bound, beyond))
        depth += beyond <= limit
    first = element(tree.nodes, node * FIELDS + FIRST)
    count = element(tree.nodes, node * FIELDS + STOP) - first
    return (tree.leaves, first * len(walk.point), tree.rows, first, count), depth


@inlined
def _effort(d: int, boxes: int, rows: int) -> int:
    return boxes * (BOX_CYCLES + 2 * d) + rows * (ROW_CYCLES + 2 * d // 3)


@inlined
def _walk_for_small_k(
    metric: Metric, tree: Tree, walk: _Walk, found: Candidates, limit: float
) -> tuple[int, float, int]:
    """Collect every row within a limit just beyond the k-th. Returns their count, the limit and the effort.

    The limit stays as it was given if fewer than k rows lie within it. The count is 0 if there were too many.
    """
    depth, held, boxes, rows = _start(walk), np.int64(0), np.int64(0), np.int64(0)
    while depth:
        depth -= 1
        if element(walk.bounds, depth) > limit:
            continue
        node = element(walk.waiting, depth)
        bound = _box_distance(metric, walk.point, tree.boxes, node)
        boxes += 1
        if bound > limit:
            continue
        if held > MAX_CANDIDATES:
            held = drop_beyond(found, held, limit)
            if held > MAX_CANDIDATES // 2:
                return 0, limit, _effort(len(walk.point), boxes, rows)
        leaf, depth = _descend(metric, tree, walk, node, bound, limit, depth)
        limit, held = collect_leaf(metric, walk.point, leaf, limit, found, held)
        rows += leaf[4]
    return drop_beyond(found, held, limit), limit, _effort(len(walk.point), boxes, rows)


@inlined
def _walk_with_heap(
    metric: Metric, recheck: Recheck | None, tree: Tree, walk: _Walk, query: int, spill: Array, own: Best
) -> int:
    """Fill the first heap of `own`, and return the effort."""
    heap, depth, boxes, rows = np.int64(0), _start(walk), np.int64(0), np.int64(0)
    limit = limit_for(recheck, metric, query, worst(own, heap))
    while depth:
        depth -= 1
        if element(walk.bounds, depth) > limit:
            continue
        node = element(walk.waiting, depth)
        bound, lowest = (
            _box_distance(metric, walk.point, tree.boxes, node),
            element(tree.nodes, node * FIELDS + LOWEST),
        )
        boxes += 1
        may_tie = recheck is None and bound >= limit * 0.999999 - 1e-300
        if bound > limit or (may_tie and not would_enter(own, heap, from_reduced(metric, bound), lowest)):
            continue
        leaf, depth = _descend(metric, tree, walk, node, bound, limit, depth)
        search_leaf(metric, recheck, query, walk.point, leaf, spill, own, heap)
        limit = limit_for(recheck, metric, query, worst(own, heap))
        rows += leaf[4]
    return _effort(len(walk.point), boxes, rows)


@kernel
def search_block(
    task: int,
    block: int,
    metric: Metric,
    recheck: Recheck | None,
    tree: Tree,
    Q: Array,
    order: Array,
    radius: float,
    efforts: Array,
    best: Best,
) -> None:
    """The walk for a small k answers most queries, and bounds the walk with a heap for the others."""
    d, k, heap = Q.shape[1], best.rows.shape[1], np.int64(0)
    walk = _Walk(np.empty(d), np.empty(MAX_TREE_DEPTH, np.int64), np.empty(MAX_TREE_DEPTH))
    found = new_candidates(item_bytes(Q) == 4 and item_bytes(tree.leaves) == 4 and d > HALF)
    own = Best(np.empty((1, k)), np.empty((1, k), np.int64))  # stays in L1, unlike the scattered outputs
    usual = math.inf  # the limit of the last few queries, which lie near this one
    for turn in range(task * block, min(len(Q), (task + 1) * block)):
        query, upcoming = element(order, turn), element(order, min(turn + 1, len(Q) - 1))
        prefetch(Q, upcoming * d)
        for slot in (query * k, query * k + k - 1):
            prefetch(best.distances, slot)
            prefetch(best.rows, slot)
        copy_row(Q, query, walk.point)
        held, limit, effort = np.int64(0), math.inf, 0
        if k <= SMALL_K and radius == math.inf:
            guess = GUESS_FACTOR * usual if len(Q) >= MIN_SORTED_QUERIES else math.inf
            while True:
                clear_candidates(found, k)
                held, limit, spent = _walk_for_small_k(metric, tree, walk, found, guess)
                effort += spent
                if limit < guess or guess == math.inf:
                    break
                guess = math.inf
            usual = usual + (limit - usual) / GUESS_MEMORY if guess < math.inf else limit
        put(efforts, turn, effort)
        if recheck is None and 0 < held <= SMALL_K:
            rank_candidates(metric, found, held, best, query)
            continue
        clear(own, heap, radius)
        for at in range(held):
            row = element(found.rows, at)
            offer(own, heap, distance_for(recheck, metric, element(found.reduced, at), query, row), row)
        if held == 0 or limit_for(recheck, metric, query, worst(own, heap)) > limit:
            clear(own, heap, worst(own, heap))
            put(efforts, turn, effort + _walk_with_heap(metric, recheck, tree, walk, query, found.spill, own))
        finish(own, heap)
        for slot in range(k):
            put(best.distances, query * k + slot, element(own.distances, slot))
            put(best.rows, query * k + slot, element(own.rows, slot))


def search_tree(
    metric: Metric,
    recheck: Recheck | None,
    tree: Tree,
    Q: Array,
    radius: float,
    best: Best,
    *,
    cycles: float,
    n_jobs: int | None,
) -> float:
    """Fill `best`, and return the cycles that a query spent on boxes and leaves, on average."""
    m = len(Q)
    order = np.arange(m)
    if m >= MIN_SORTED_QUERIES:
        run_tasks(_locate, -(-m // LOCATE_BLOCK), (tree, Q, order), work=100 * m, n_jobs=n_jobs)
        order.sort()
        order &= 0xFFFFFFFF
    block = int(
        max(1, min(MAX_BLOCK, TASK_CYCLES / cycles, m / (4 * TASKS_PER_THREAD * thread_count(n_jobs))))
    )
    efforts = np.empty(m, np.int64)
    args = (block, metric, recheck, tree, Q, order, radius, efforts, best)
    run_tasks(search_block, -(-m // block), args, work=m * cycles, n_jobs=n_jobs)
    return efforts.sum() / m
