"""Builds a k-d tree with tight boxes. Each node is cut across the middle of a sample's widest side.

A cut that would leave one side nearly empty slides until it does not, which bounds the depth and the number
of nodes. Splitting is stable, so a node's first row is its lowest.
"""

from typing import NamedTuple

import numpy as np

from ..._metrics.base import SUMS
from ..._runtime.compile import Array, inlined, kernel, routine
from ..._runtime.ranks import select_rank
from ..._runtime.simd import FLOAT64_LANES, element, load_first, maximum, minimum, put, store
from ..._runtime.threads import run_tasks, thread_count
from ..leaf import MAX_LEAF_ROWS, pack_leaf
from .small_k import ROUGH_LANES

MIN_LEAF = 8
CUT_SAMPLE_ROWS = 32  # whose box chooses a cut
MIN_SIDE_SHARE = 16  # each side of a cut gets at least one row in this many
MAX_TREE_DEPTH = 1024  # above log(rows) / log(16 / 15) for any number of rows
MIN_TASK_ROWS = 2048
FIRST, STOP, CHILD, AXIS, LOWEST, FIELDS = range(6)
IS_LEAF = 0  # as CHILD: the root is nobody's child
ALL_EQUAL = -1  # as AXIS


class Tree(NamedTuple):
    nodes: Array  # (nodes, FIELDS); a node covers rows[FIRST:STOP], and its children are CHILD and CHILD + 1
    cuts: Array  # (nodes,): along AXIS, the first child's rows are <= this and the second's are >= it
    boxes: Array  # (nodes, 2, d): the least and greatest value of each column; then some padding
    rows: Array  # (n,): the row of X at each position
    leaves: Array  # X[rows], with the leaf that starts at position i stored at i * d


class _Scratch(NamedTuple):
    keys: Array
    rows: Array
    corners: Array


@routine
def _enclose(X: Array, tree: Tree, node: int, step: int, corners: Array) -> None:
    """Set the node's box to that of every `step`-th of its rows."""
    d = X.shape[1]
    first, stop = element(tree.nodes, node * FIELDS + FIRST), element(tree.nodes, node * FIELDS + STOP)
    for j in range(0, d, SUMS):
        low = high = load_first(X, element(tree.rows, first) * d + j, d - j, SUMS)
        position = first + step
        while position < stop:
            values = load_first(X, element(tree.rows, position) * d + j, d - j, SUMS)
            low, high, position = minimum(low, values), maximum(high, values), position + step
        store(corners, 0, low)
        store(corners, SUMS, high)
        for lane in range(min(SUMS, d - j)):
            put(tree.boxes, 2 * node * d + j + lane, element(corners, lane))
            put(tree.boxes, (2 * node + 1) * d + j + lane, element(corners, SUMS + lane))


@routine
def _middle_of_widest(boxes: Array, node: int) -> tuple[int, float]:
    d, axis, widest, cut = boxes.shape[2], ALL_EQUAL, 0.0, 0.0
    for j in range(d):
        low = np.float64(element(boxes, 2 * node * d + j))
        width = element(boxes, (2 * node + 1) * d + j) - low
        if width > widest:
            axis, widest, cut = j, width, low + width / 2
    return axis, cut


@inlined
def _divide(X: Array, rows: Array, first: int, count: int, axis: int, cut: float, scratch: _Scratch) -> int:
    """Deal the rows below the cut to the front of `scratch.rows`, and the rest, reversed, to its back."""
    left = 0
    for i in range(count):
        row = element(rows, first + i)
        key = element(X, row * X.shape[1] + axis)
        put(scratch.rows, left, row)
        put(scratch.rows, count - 1 - i + left, row)
        left += key < cut
    return left


@routine
def _slide(X: Array, rows: Array, first: int, count: int, axis: int, left: int, scratch: _Scratch) -> float:
    """Like `_divide`, at the cut that sends just `left` rows to the front. Returns that cut."""
    for i in range(count):
        put(scratch.keys, i, element(X, element(rows, first + i) * X.shape[1] + axis))
    cut, ties, lefts = select_rank(scratch.keys, count, left), left, 0  # ties: rows at the cut that go left
    for i in range(count):
        ties -= element(X, element(rows, first + i) * X.shape[1] + axis) < cut
    for i in range(count):
        row = element(rows, first + i)
        key = element(X, row * X.shape[1] + axis)
        put(scratch.rows, lefts, row)
        put(scratch.rows, count - 1 - i + lefts, row)
        is_tie = (key == cut) & (ties > 0)
        ties -= is_tie
        lefts += (key < cut) | is_tie
    return cut


@inlined
def _add_node(tree: Tree, node: int, first: int, stop: int) -> None:
    put(tree.nodes, node * FIELDS + FIRST, first)
    put(tree.nodes, node * FIELDS + STOP, stop)
    put(tree.nodes, node * FIELDS + LOWEST, element(tree.rows, first))


@routine
def _split(X: Array, tree: Tree, node: int, scratch: _Scratch) -> int:
    """Give the node two children, and return the first."""
    rows, first = tree.rows, element(tree.nodes, node * FIELDS + FIRST)
    count = element(tree.nodes, node * FIELDS + STOP) - first
    _enclose(X, tree, node, max(2, count // CUT_SAMPLE_ROWS), scratch.corners)
    axis, cut = _middle_of_widest(tree.boxes, node)
    if axis == ALL_EQUAL:
        _enclose(X, tree, node, np.int64(1), scratch.corners)
        axis, cut = _middle_of_widest(tree.boxes, node)
    left = count // 2
    if axis != ALL_EQUAL:
        left, least = (
            _divide(X, rows, first, count, axis, cut, scratch),
            max(MIN_LEAF, count // MIN_SIDE_SHARE),
        )
        if not least <= left <= count - least:
            left = min(max(left, least), count - least)
            cut = _slide(X, rows, first, count, axis, left, scratch)
        for i in range(left):
            put(rows, first + i, element(scratch.rows, i))
        for i in range(count - left):
            put(rows, first + left + i, element(scratch.rows, count - 1 - i))
    child = 2 * ((first + left) // MIN_LEAF)  # cuts are MIN_LEAF apart, so no other node claims this place
    put(tree.nodes, node * FIELDS + CHILD, child)
    put(tree.nodes, node * FIELDS + AXIS, axis)
    put(tree.cuts, node, cut)
    _add_node(tree, child, first, first + left)
    _add_node(tree, child + 1, first + left, first + count)
    return child


@inlined
def _enclose_children(tree: Tree, node: int) -> None:
    boxes, d = tree.boxes, tree.boxes.shape[2]
    own, child = 2 * node * d, 2 * element(tree.nodes, node * FIELDS + CHILD) * d
    for j in range(d):
        put(boxes, own + j, min(element(boxes, child + j), element(boxes, child + 2 * d + j)))
        put(boxes, own + d + j, max(element(boxes, child + d + j), element(boxes, child + 3 * d + j)))


@kernel
def _grow(task: int, X: Array, tree: Tree, roots: Array, leaf_rows: int, task_rows: int) -> None:
    """Build the subtree of `roots[task]`; or if it has over `task_rows` rows, one cut and no box."""
    root = element(roots, task)
    size = element(tree.nodes, root * FIELDS + STOP) - element(tree.nodes, root * FIELDS + FIRST)
    scratch = _Scratch(np.empty(size, X.dtype), np.empty(size, np.int64), np.empty(2 * SUMS, X.dtype))
    stack, depth = np.empty(2 * MAX_TREE_DEPTH, np.int64), 1
    put(stack, 0, root)
    while depth:
        node = element(stack, depth - 1)
        first = element(tree.nodes, node * FIELDS + FIRST)
        count = element(tree.nodes, node * FIELDS + STOP) - first
        if element(tree.nodes, node * FIELDS + CHILD) != IS_LEAF:  # met again, after its children
            _enclose_children(tree, node)
            depth -= 1
        elif count <= leaf_rows:
            _enclose(X, tree, node, np.int64(1), scratch.corners)
            pack_leaf(X, tree.rows, first, count, tree.leaves, first * X.shape[1])
            depth -= 1
        else:
            child = _split(X, tree, node, scratch)
            put(stack, depth, child + 1)
            put(stack, depth + 1, child)
            depth = depth + 2 if size <= task_rows else 0


def build_tree(X: Array, n_jobs: int | None) -> Tree:
    n, d = X.shape
    room = 2 * (n // MIN_LEAF + 1)
    leaves = np.empty(n * d + ROUGH_LANES, X.dtype)
    leaves[n * d :] = 0
    nodes = np.zeros((room, FIELDS), np.int64)
    tree = Tree(nodes, np.zeros(room), np.empty((room, 2, d), X.dtype), np.arange(n), leaves)
    nodes[0, STOP] = n
    # Rows of float32 are summed twice as fast. In more dimensions a box rules out less, and costs more.
    leaf_rows = (MAX_LEAF_ROWS if X.itemsize == 4 else 2 * MAX_LEAF_ROWS // 3) // (2 if d <= 2 else 1)
    task_rows = min(max(MIN_TASK_ROWS, n // (4 * thread_count(n_jobs))), 1 << 18)
    roots, levels = np.zeros(1, np.int64), []
    while len(roots):
        sizes = nodes[roots, STOP] - nodes[roots, FIRST]
        order = np.argsort(-sizes)
        args = (X, tree, roots[order], leaf_rows, task_rows)
        run_tasks(_grow, len(roots), args, work=sizes.sum() * 20, n_jobs=n_jobs)
        levels.append(roots[sizes > task_rows])
        children = nodes[levels[-1], CHILD]
        roots = np.concatenate([children, children + 1])
    for parents in reversed(levels):
        first, second = tree.boxes[nodes[parents, CHILD]], tree.boxes[nodes[parents, CHILD] + 1]
        tree.boxes[parents, 0] = np.minimum(first, second)[:, 0]
        tree.boxes[parents, 1] = np.maximum(first, second)[:, 1]
    used = np.flatnonzero(nodes[:, STOP])
    places = np.zeros(room, np.int64)
    places[used] = np.arange(len(used))
    nodes = nodes.take(used, axis=0)
    nodes[:, CHILD] = places[nodes[:, CHILD]]
    boxes = tree.boxes.take(np.append(used, [0] * FLOAT64_LANES), axis=0)  # a load may run past the last
    return Tree(nodes, tree.cuts[used], boxes, tree.rows, leaves)
