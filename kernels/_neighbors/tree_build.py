"""Builds a k-d tree with tight boxes. Each node is cut across the middle of its widest side.

A cut that would leave one side nearly empty slides until it does not, which bounds the depth and the number
of nodes. Splitting is stable, so a node's first row is its lowest.
"""

import math
from typing import NamedTuple

import numpy as np

from .._compile import Array, kernel, routine
from .._simd import element, load_first, maximum, minimum, put, store
from .._threads import run_tasks, thread_count
from .heap import select_rank
from .leaf import LEAF_LANES, pack_leaf
from .metrics import SUMS

MIN_LEAF = 8
MIN_SIDE_SHARE = 16  # each side of a cut gets at least one row in this many
MAX_DEPTH = 1024  # above log(rows) / log(16 / 15) for any number of rows
MIN_TASK_ROWS = 2048
FIRST, STOP, CHILD, AXIS, LOWEST, FIELDS = range(6)
IS_LEAF = 0  # as CHILD: the root is nobody's child
ALL_EQUAL = -1  # as AXIS


class Tree(NamedTuple):
    nodes: Array  # (nodes, FIELDS); a node covers rows[FIRST:STOP], and its children are CHILD and CHILD + 1
    cuts: Array  # (nodes,): along AXIS, the first child's rows are <= this and the second's are >= it
    boxes: Array  # (nodes, 2, d): the least and greatest value of each column
    rows: Array  # (n,): the row of X at each position
    leaves: Array  # X[rows], with the leaf that starts at position i stored at i * d


class _Scratch(NamedTuple):
    keys: Array
    rows: Array
    corners: Array


@routine
def _add_node(X: Array, tree: Tree, node: int, first: int, stop: int, corners: Array) -> None:
    d = X.shape[1]
    put(tree.nodes, node * FIELDS + FIRST, first)
    put(tree.nodes, node * FIELDS + STOP, stop)
    put(tree.nodes, node * FIELDS + LOWEST, element(tree.rows, first))
    for j in range(0, d, SUMS):
        low = high = load_first(X, element(tree.rows, first) * d + j, d - j, SUMS)
        for position in range(first + 1, stop):
            values = load_first(X, element(tree.rows, position) * d + j, d - j, SUMS)
            low, high = minimum(low, values), maximum(high, values)
        store(corners, 0, low)
        store(corners, SUMS, high)
        for lane in range(min(SUMS, d - j)):
            put(tree.boxes, 2 * node * d + j + lane, element(corners, lane))
            put(tree.boxes, (2 * node + 1) * d + j + lane, element(corners, SUMS + lane))


@routine
def _split(X: Array, tree: Tree, node: int, scratch: _Scratch) -> int:
    """Give the node two children, and return the first."""
    d, rows, keys = X.shape[1], tree.rows, scratch.keys
    first, stop = element(tree.nodes, node * FIELDS + FIRST), element(tree.nodes, node * FIELDS + STOP)
    count, axis, widest, cut = stop - first, ALL_EQUAL, 0.0, 0.0
    for j in range(d):
        low = np.float64(element(tree.boxes, 2 * node * d + j))
        width = element(tree.boxes, (2 * node + 1) * d + j) - low
        if width > widest:
            axis, widest, cut = j, width, low + width / 2
    left = count // 2
    if axis != ALL_EQUAL:
        left = 0
        for i in range(count):
            key = element(X, element(rows, first + i) * d + axis)
            put(keys, i, key)
            left += key < cut
        ties, least = 0, max(MIN_LEAF, count // MIN_SIDE_SHARE)  # ties: rows at the cut that go left
        if not least <= left <= count - least:
            left = min(max(left, least), count - least)
            cut, ties = select_rank(keys, count, left), left
            for i in range(count):
                key = element(X, element(rows, first + i) * d + axis)
                put(keys, i, key)
                ties -= key < cut
        lefts = 0
        for i in range(count):
            row, key = element(rows, first + i), element(keys, i)
            put(rows, first + lefts, row)
            put(scratch.rows, i - lefts, row)
            is_tie = (key == cut) & (ties > 0)
            ties -= is_tie
            lefts += (key < cut) | is_tie
        for i in range(count - left):
            put(rows, first + left + i, element(scratch.rows, i))
    child = 2 * ((first + left) // MIN_LEAF)  # cuts are MIN_LEAF apart, so no other node claims this place
    put(tree.nodes, node * FIELDS + CHILD, child)
    put(tree.nodes, node * FIELDS + AXIS, axis)
    put(tree.cuts, node, cut)
    _add_node(X, tree, child, first, first + left, scratch.corners)
    _add_node(X, tree, child + 1, first + left, stop, scratch.corners)
    return child


@kernel
def _grow(task: int, X: Array, tree: Tree, roots: Array, leaf_rows: int, task_rows: int) -> None:
    """Build the whole subtree of `roots[task]`, or only its first cut if it has over `task_rows` rows."""
    root = element(roots, task)
    size = element(tree.nodes, root * FIELDS + STOP) - element(tree.nodes, root * FIELDS + FIRST)
    scratch = _Scratch(np.empty(size, X.dtype), np.empty(size, np.int64), np.empty(2 * SUMS, X.dtype))
    if root == 0:
        _add_node(X, tree, root, np.int64(0), size, scratch.corners)
    stack, depth = np.empty(MAX_DEPTH, np.int64), 1
    put(stack, 0, root)
    while depth:
        depth -= 1
        node = element(stack, depth)
        first = element(tree.nodes, node * FIELDS + FIRST)
        count = element(tree.nodes, node * FIELDS + STOP) - first
        if count <= leaf_rows:
            pack_leaf(X, tree.rows, first, count, tree.leaves, first * X.shape[1])
            continue
        child = _split(X, tree, node, scratch)
        if size <= task_rows:
            put(stack, depth, child + 1)
            put(stack, depth + 1, child)
            depth += 2


def build_cycles(n: int, d: int) -> float:
    return n * (math.log2(max(2, n / 16)) * (9 + 3 * math.ceil(d / SUMS)) + 3 * d + 20)


def build_tree(X: Array, n_jobs: int | None) -> Tree:
    n, d = X.shape
    room = 2 * (n // MIN_LEAF + 1)
    leaves = np.empty(n * d + LEAF_LANES, X.dtype)
    leaves[n * d :] = 0
    nodes = np.zeros((room, FIELDS), np.int64)
    tree = Tree(nodes, np.zeros(room), np.empty((room, 2, d), X.dtype), np.arange(n), leaves)
    nodes[0, STOP] = n
    leaf_rows = 32 if d <= 4 else 64  # in more dimensions a box rules out less, and costs more to test
    task_rows = min(max(MIN_TASK_ROWS, n // (4 * thread_count(n_jobs))), 1 << 18)
    roots = np.zeros(1, np.int64)
    while len(roots):
        sizes = nodes[roots, STOP] - nodes[roots, FIRST]
        order = np.argsort(-sizes)
        args = (X, tree, roots[order], leaf_rows, task_rows)
        run_tasks(_grow, len(roots), args, work=sizes.sum() * 20, n_jobs=n_jobs)
        children = nodes[roots[sizes > task_rows], CHILD]
        roots = np.concatenate([children, children + 1])
    used = np.flatnonzero(nodes[:, STOP])
    places = np.zeros(room, np.int64)
    places[used] = np.arange(len(used))
    nodes = nodes.take(used, axis=0)
    nodes[:, CHILD] = places[nodes[:, CHILD]]
    return Tree(nodes, tree.cuts[used], tree.boxes.take(used, axis=0), tree.rows, leaves)
