"""Searches a k-d tree, nearest side first, skipping every box that cannot hold a better row.

The distance to a box is summed in the same order as that to a row. Rounding is monotonic, so it is never
above the computed distance to any row inside, and needs no margin.
"""

import numpy as np

from .._compile import Array, inlined, kernel
from .._simd import element, maximum, prefetch, put, splat
from .._threads import run_tasks, thread_count
from .heap import Best, clear, finish, worst, would_enter
from .leaf import LEAF_LANES, copy_row, search_leaf
from .metrics import SUMS, Metric, add_term, chunk, fold, from_reduced, reduced_limit
from .split import TASK_CYCLES, TASKS_PER_THREAD
from .tree_build import ALL_EQUAL, AXIS, CHILD, FIELDS, FIRST, IS_LEAF, LOWEST, MAX_DEPTH, STOP, Tree

MIN_SORTED_QUERIES = 512  # from here on, queries are taken in the order of their leaves
LOCATE_BLOCK = 4096
LOCATE_GROUP = 32  # queries that descend in step, so that their cache misses overlap
MAX_BLOCK = 2048
BOX_CYCLES, ROW_CYCLES = 100, 2  # beside what each column adds


@inlined
def _box_distance(metric: Metric, point: Array, boxes: Array, node: int) -> float:
    d, sums = len(point), splat(0.0, SUMS)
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


@kernel
def _search_block(
    task: int,
    block: int,
    metric: Metric,
    X: Array,
    tree: Tree,
    Q: Array,
    order: Array,
    radius: float,
    efforts: Array,
    best: Best,
) -> None:
    d, k, nodes = X.shape[1], best.rows.shape[1], tree.nodes
    point, spill = np.empty(d), np.empty(LEAF_LANES)
    waiting, bounds = np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH)
    own = Best(np.empty((1, k)), np.empty((1, k), np.int64))  # stays in L1, unlike the scattered outputs
    heap = np.int64(0)
    for turn in range(task * block, min(len(Q), (task + 1) * block)):
        query, upcoming = element(order, turn), element(order, min(turn + 1, len(Q) - 1))
        prefetch(Q, upcoming * d)
        for slot in (query * k, query * k + k - 1):
            prefetch(best.distances, slot)
            prefetch(best.rows, slot)
        copy_row(Q, query, point)
        clear(own, heap, radius)
        limit = reduced_limit(metric, radius)
        put(waiting, 0, 0)
        put(bounds, 0, 0.0)
        depth, boxes, rows = 1, 0, 0
        while depth:
            depth -= 1
            if element(bounds, depth) > limit:
                continue
            node = element(waiting, depth)
            bound = _box_distance(metric, point, tree.boxes, node)
            boxes += 1
            if bound > limit:
                continue
            lowest = element(nodes, node * FIELDS + LOWEST)
            if bound >= limit * 0.999999 - 1e-300 and not would_enter(
                own, heap, from_reduced(metric, bound), lowest
            ):
                continue  # at best it ties, and would lose the tie
            while _child(tree, node) != IS_LEAF:
                child, offset = _child(tree, node), _offset(tree, node, point, 0)
                node = child + (offset > 0)
                put(waiting, depth, child + (offset <= 0))
                put(
                    bounds, depth, max(bound, fold(metric, add_term(metric, splat(0.0, 1), splat(offset, 1))))
                )
                depth += 1
            first = element(nodes, node * FIELDS + FIRST)
            count = element(nodes, node * FIELDS + STOP) - first
            search_leaf(metric, point, X, (tree.leaves, first * d, tree.rows, first, count), spill, own, heap)
            limit = reduced_limit(metric, worst(own, heap))
            rows += count
        finish(own, heap)
        for slot in range(k):
            put(best.distances, query * k + slot, element(own.distances, slot))
            put(best.rows, query * k + slot, element(own.rows, slot))
        put(efforts, turn, boxes * (BOX_CYCLES + 2 * d) + rows * (ROW_CYCLES + 2 * d // 3))


def search_tree(
    metric: Metric,
    X: Array,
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
    args = (block, metric, X, tree, Q, order, radius, efforts, best)
    run_tasks(_search_block, -(-m // block), args, work=m * cycles, n_jobs=n_jobs)
    return efforts.sum() / m
