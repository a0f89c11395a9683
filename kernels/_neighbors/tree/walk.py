"""One query's walk through a k-d tree: nearest side first, skipping every box that cannot hold a better row.

The walk with a heap sums the distance to a box in the same order as that to a row. Rounding is monotonic, so
it is never above the computed distance to any row inside, and needs no margin.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._metrics.base import SUMS, Metric, chunk
from ..._metrics.gaps import add_term, fold, from_reduced
from ..._runtime.compile import Array, inlined, spliced
from ..._runtime.simd import element, item_bytes, maximum, put, splat
from ..heap import Best, worst, would_enter
from ..leaf import Recheck, limit_for, search_leaf
from ..scope import Scope
from .build import ALL_EQUAL, AXIS, CHILD, FIELDS, FIRST, IS_LEAF, LOWEST, MAX_TREE_DEPTH, STOP, Tree
from .small_k import MAX_CANDIDATES, Candidates, collect_leaf, drop_beyond, rough_box_distance

BOX_CYCLES, ROW_CYCLES = 100, 2  # beside what each column adds


class Walk(NamedTuple):
    """One query's way through the tree."""

    scope: Scope
    point: Array
    waiting: Array  # a stack of nodes, the nearest on top
    bounds: Array  # no row of a waiting node has a lower reduced distance
    path: Array  # the last query's inner nodes, each twice: told that they are equal, LLVM would load none


@spliced
def new_walk(scope: Scope, point: Array) -> Walk:
    size = MAX_TREE_DEPTH
    return Walk(scope, point, np.empty(size, np.int64), np.empty(size), np.full(2 * size, -1))


@inlined
def box_distance(metric: Metric, point: Array, boxes: Array, node: int) -> float:
    d, sums = len(point), splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        query = chunk(point, j, d - j)
        low, high = chunk(boxes, 2 * node * d + j, d - j), chunk(boxes, (2 * node + 1) * d + j, d - j)
        sums = add_term(metric, sums, maximum(maximum(low - query, query - high), 0.0))
    return fold(metric, sums)


@inlined
def first_child(tree: Tree, node: int) -> int:
    return element(tree.nodes, node * FIELDS + CHILD)


@inlined
def past_cut(tree: Tree, node: int, Q: Array, start: int) -> float:
    """How far the query at `Q.flat[start]` lies beyond the node's cut: above 0 on the second side."""
    axis = element(tree.nodes, node * FIELDS + AXIS)
    return 0.0 if axis == ALL_EQUAL else np.float64(element(Q, start + axis)) - element(tree.cuts, node)


@inlined
def _step_down(
    metric: Metric, tree: Tree, walk: Walk, node: int, bound: float, limit: float, depth: int
) -> tuple[int, int]:
    """The child on the query's side, and the depth of the stack, on which the other may now wait."""
    child, offset = first_child(tree, node), past_cut(tree, node, walk.point, 0)
    beyond = fold(metric, add_term(metric, splat(0.0, 1), splat(offset, 1)))
    put(walk.waiting, depth, child + (offset <= 0))
    put(walk.bounds, depth, max(bound, beyond))
    return child + (offset > 0), depth + (beyond <= limit)


@inlined
def start_walk(metric: Metric, tree: Tree, walk: Walk, limit: float) -> Any:
    """Down to the query's own leaf, which is left on top of the stack. Returns the depth of that.

    As far as the query follows the last one's path, no step has to wait for the one before.
    """
    node, level, depth = np.int64(0), 0, np.int64(0)
    while node == element(walk.path, 2 * level):
        node, depth = _step_down(metric, tree, walk, element(walk.path, 2 * level + 1), 0.0, limit, depth)
        level += 1
    while first_child(tree, node) != IS_LEAF:
        put(walk.path, 2 * level, node)
        put(walk.path, 2 * level + 1, node)
        node, depth = _step_down(metric, tree, walk, node, 0.0, limit, depth)
        level += 1
    put(walk.waiting, depth, node)
    put(walk.bounds, depth, 0.0)
    return depth + 1


@inlined
def descend(
    metric: Metric, tree: Tree, walk: Walk, node: int, bound: float, limit: float, depth: int
) -> tuple[Any, int]:
    """To the node's nearest leaf, as `search_leaf` takes it, while the far sides wait. Also the new depth."""
    while first_child(tree, node) != IS_LEAF:
        node, depth = _step_down(metric, tree, walk, node, bound, limit, depth)
    first = element(tree.nodes, node * FIELDS + FIRST)
    count = element(tree.nodes, node * FIELDS + STOP) - first
    return (tree.leaves, first * len(walk.point), tree.rows, first, count), depth


@inlined
def effort_of(walk: Walk, boxes: int, rows: int, sum_bytes: int) -> int:
    d = len(walk.point)
    return boxes * (BOX_CYCLES + 2 * d) + rows * (ROW_CYCLES + d * (4 + sum_bytes) // 18)


@inlined
def walk_for_small_k(
    metric: Metric, tree: Tree, walk: Walk, query: int, found: Candidates, limit: float
) -> tuple[int, float, int]:
    """Collect every row within a limit just beyond the k-th. Returns their count, the limit and the effort.

    The limit stays as it was given if fewer than k rows lie within it. The count is 0 if there were too many.
    """
    depth, held, boxes, rows = start_walk(metric, tree, walk, limit), np.int64(0), np.int64(0), np.int64(0)
    while depth:
        depth -= 1
        if element(walk.bounds, depth) > limit:
            continue
        node = element(walk.waiting, depth)
        bound = rough_box_distance(metric, found, tree.boxes, node)
        boxes += 1
        if bound > limit:
            continue
        if held > MAX_CANDIDATES:
            held = drop_beyond(found, held, limit)
            if held > MAX_CANDIDATES // 2:
                return 0, limit, effort_of(walk, boxes, rows, item_bytes(walk.point))
        leaf, depth = descend(metric, tree, walk, node, bound, limit, depth)
        limit, held = collect_leaf(metric, walk.scope, query, walk.point, leaf, limit, found, held)
        rows += leaf[4]
    return drop_beyond(found, held, limit), limit, effort_of(walk, boxes, rows, item_bytes(walk.point))


@inlined
def walk_with_heap(
    metric: Metric, recheck: Recheck | None, tree: Tree, walk: Walk, query: int, spill: Array, own: Best
) -> int:
    """Fill the first heap of `own`, and return the effort."""
    heap, boxes, rows = np.int64(0), np.int64(0), np.int64(0)
    limit = limit_for(recheck, metric, query, worst(own, heap))
    depth = start_walk(metric, tree, walk, limit)
    while depth:
        depth -= 1
        if element(walk.bounds, depth) > limit:
            continue
        node = element(walk.waiting, depth)
        bound, lowest = (
            box_distance(metric, walk.point, tree.boxes, node),
            element(tree.nodes, node * FIELDS + LOWEST),
        )
        boxes += 1
        may_tie = recheck is None and bound >= limit * 0.999999 - 1e-300
        if bound > limit or (may_tie and not would_enter(own, heap, from_reduced(metric, bound), lowest)):
            continue
        leaf, depth = descend(metric, tree, walk, node, bound, limit, depth)
        search_leaf(metric, recheck, walk.scope, query, walk.point, leaf, spill, own, heap)
        limit = limit_for(recheck, metric, query, worst(own, heap))
        rows += leaf[4]
    return effort_of(walk, boxes, rows, 8)
