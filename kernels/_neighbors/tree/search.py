"""Searches a k-d tree for a batch of queries, taken in the order of their leaves."""

import math
from typing import Any

import numpy as np

from ..._metrics.base import Metric
from ..._runtime.compile import Array, kernel
from ..._runtime.simd import element, prefetch, put
from ..._runtime.threads import run_tasks, thread_count
from ..heap import Best, clear, finish, offer, worst
from ..leaf import LEAF_LANES, Recheck, copy_row, distance_for, limit_for
from ..scope import Scope
from ..split import TASK_CYCLES, TASKS_PER_THREAD
from .build import IS_LEAF, Tree
from .radius import MAX_RANKED, OVERFLOWED, search_block_within
from .small_k import SMALL_K, clear_candidates, new_candidates, rank_candidates, refine, with_margin
from .walk import first_child, new_walk, past_cut, walk_for_small_k, walk_with_heap

MIN_SORTED_QUERIES = 512  # from here on, queries are taken in the order of their leaves
LOCATE_BLOCK = 4096
LOCATE_GROUP = 32  # queries that descend in step, so that their cache misses overlap
MAX_BLOCK = 2048
GUESS_FACTOR, GUESS_MEMORY = 2.2, 3  # a first limit is this many times the mean of about so many before it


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
                if first_child(tree, node) != IS_LEAF:
                    node = first_child(tree, node) + (past_cut(tree, node, Q, query * Q.shape[1]) > 0)
                    put(keys, query, (node << 32) + query)
                    is_moving = True


@kernel
def search_block(
    task: int,
    block: int,
    metric: Metric,
    recheck: Recheck | None,
    tree: Tree,
    Q: Array,
    order: Array,
    scope: Scope,
    efforts: Array,
    best: Best,
) -> None:
    """The walk for a small k answers most queries, and bounds the walk with a heap for the others."""
    d, k, heap = Q.shape[1], best.rows.shape[1], np.int64(0)
    found, spill = new_candidates(Q), np.empty(LEAF_LANES)
    walk = new_walk(scope, found.point[:d])
    own = Best(np.empty((1, k)), np.empty((1, k), np.int64))  # stays in L1, unlike the scattered outputs
    usual = math.inf  # the limit of the last few queries, which lie near this one
    for turn in range(task * block, min(len(order), (task + 1) * block)):
        query, upcoming = element(order, turn), element(order, min(turn + 1, len(order) - 1))
        prefetch(Q, upcoming * d)
        for slot in (query * k, query * k + k - 1):
            prefetch(best.distances, slot)
            prefetch(best.rows, slot)
        copy_row(Q, query, walk.point)
        held, limit, effort = np.int64(0), math.inf, 0
        if k <= SMALL_K and scope.radius == math.inf:
            guess = GUESS_FACTOR * usual if len(Q) >= MIN_SORTED_QUERIES else math.inf
            while True:
                clear_candidates(found, k)
                held, limit, spent = walk_for_small_k(metric, tree, walk, query, found, guess)
                effort += spent
                if limit < guess or guess == math.inf:
                    break
                guess = math.inf
            usual = usual + (limit - usual) / GUESS_MEMORY if guess < math.inf else limit
        put(efforts, turn, effort)
        refine(metric, walk.point, tree.leaves, found, held)
        if recheck is None and k <= held <= SMALL_K:
            rank_candidates(metric, found, held, best, query)
            continue
        clear(own, heap, scope.radius)
        for at in range(held):
            row = element(found.rows, at)
            offer(own, heap, distance_for(recheck, metric, element(found.reduced, at), query, row), row)
        if held == 0 or with_margin(walk.point, limit_for(recheck, metric, query, worst(own, heap))) > limit:
            clear(own, heap, worst(own, heap))
            put(efforts, turn, effort + walk_with_heap(metric, recheck, tree, walk, query, spill, own))
        finish(own, heap)
        for slot in range(k):
            put(best.distances, query * k + slot, element(own.distances, slot))
            put(best.rows, query * k + slot, element(own.rows, slot))


def search_tree(
    metric: Metric,
    recheck: Recheck | None,
    tree: Tree,
    Q: Array,
    scope: Scope,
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
    efforts, spent = np.empty(m, np.int64), 0
    if recheck is None and scope.radius < math.inf and best.rows.shape[1] <= MAX_RANKED:
        args: Any = (block, metric, tree, Q, order, scope, efforts, best)
        run_tasks(search_block_within, -(-m // block), args, work=m * cycles, n_jobs=n_jobs)
        order, spent = order[efforts == OVERFLOWED], efforts.sum()
    if count := len(order):
        args = (block, metric, recheck, tree, Q, order, scope, efforts, best)
        run_tasks(search_block, -(-count // block), args, work=count * cycles, n_jobs=n_jobs)
    return (spent + efforts[:count].sum()) / m
