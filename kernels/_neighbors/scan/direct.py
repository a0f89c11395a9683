"""The direct float64 scan, which measures every row and needs no index, and all-pairs distances."""

from typing import Literal

import numpy as np

from ..._metrics.base import Metric, measure
from ..._metrics.gaps import from_reduced
from ..._metrics.narrow import for_kernels
from ..._runtime.compile import Array, inlined, kernel, shared
from ..._runtime.simd import element, put, store
from ..._runtime.threads import run_tasks
from ..heap import Best, clear, finish, offer, worst
from ..leaf import LEAF_LANES, copy_row, pack_leaf, reduced_distances
from ..scope import Scope, admits
from ..split import Split, plan_split, run_search, task_share
from .quartet import QUARTET, measure_quartet, new_stage, stage_rows

SPAN_ELEMENTS = 1 << 14  # the rows that all of a task's queries visit in turn: 128 kB, within L2
QUERY_BLOCKS = (1, 96)
PAIRWISE_BLOCK = 128

# Quartets serve the metrics of `staged`. Leaves serve those of `gaps`, in a table of all pairs only.
Method = Literal["pairs", "leaves", "quartets"]


@shared
def _span_rows(d: int) -> int:
    return LEAF_LANES * max(1, SPAN_ELEMENTS // (LEAF_LANES * d))


@kernel
def search_rows(task: int, split: Split, metric: Metric, X: Array, Q: Array, best: Best) -> None:
    n, d = X.shape
    first, stop, top, bottom, shift = task_share(split, task, len(Q), n)
    for query in range(first, stop):
        clear(best, query + shift, split.scope.radius)
    for start in range(top, bottom, _span_rows(d)):
        for query in range(first, stop):
            for row in range(start, min(bottom, start + _span_rows(d))):
                if admits(split.scope, query, row):
                    offer(best, query + shift, measure(metric, Q, query * d, X, row * d, d), row)
    for query in range(first, stop):
        finish(best, query + shift)


@kernel
def search_quartets(task: int, split: Split, metric: Metric, X: Array, Q: Array, best: Best) -> None:
    n, d = X.shape
    first, stop, top, bottom, shift = task_share(split, task, len(Q), n)
    span = _span_rows(d)
    stage = new_stage(span, d)
    for query in range(first, stop):
        clear(best, query + shift, split.scope.radius)
    for start in range(top, bottom, span):
        count = min(span, bottom - start)
        stage_rows(metric, X, start, count, stage)
        for query in range(first, stop, QUARTET):
            measure_quartet(metric, Q, query, X, count, stage)
            for i in range(min(QUARTET, stop - query)):
                for row in range(count):
                    distance, heap = element(stage.distances, i * span + row), query + i + shift
                    if distance <= worst(best, heap) and admits(split.scope, query + i, start + row):
                        offer(best, heap, distance, start + row)
    for query in range(first, stop):
        finish(best, query + shift)


def search_directly(
    metric: Metric,
    X: Array,
    Q: Array,
    scope: Scope,
    best: Best,
    *,
    method: Method,
    cycles: float,
    n_jobs: int | None,
) -> None:
    """`cycles` is the cost of one query."""
    blocks = (QUARTET, QUERY_BLOCKS[1]) if method == "quartets" else QUERY_BLOCKS
    split = plan_split(best, len(X), scope, cycles, blocks, n_jobs)
    task = search_quartets if method == "quartets" else search_rows
    run_search(task, split, (metric, for_kernels(X), Q), best, cycles, n_jobs)


@shared
def pairwise_tasks(A: Array, B: Array) -> int:
    return -(-len(A) // PAIRWISE_BLOCK) * -(-len(B) // _span_rows(B.shape[1]))


@inlined
def _pairwise_share(task: int, A: Array, B: Array) -> tuple[int, int, int, int]:
    span = _span_rows(B.shape[1])
    spans = -(-len(B) // span)
    first, top = task // spans * PAIRWISE_BLOCK, task % spans * span
    return first, min(len(A), first + PAIRWISE_BLOCK), top, min(len(B), top + span)


@kernel
def pairwise_rows(task: int, metric: Metric, A: Array, B: Array, out: Array) -> None:
    n, d = B.shape
    first, stop, top, bottom = _pairwise_share(task, A, B)
    for a in range(first, stop):
        for b in range(top, bottom):
            put(out, a * n + b, measure(metric, A, a * d, B, b * d, d))


@kernel
def pairwise_leaves(task: int, metric: Metric, A: Array, B: Array, out: Array) -> None:
    n, d = B.shape
    first, stop, top, bottom = _pairwise_share(task, A, B)
    count = bottom - top
    leaves, rows = np.zeros(count * d + LEAF_LANES), np.arange(top, bottom)
    point, spill = np.empty(d), np.empty(LEAF_LANES)
    for i in range(0, count, LEAF_LANES):
        pack_leaf(B, rows, i, min(LEAF_LANES, count - i), leaves, i * d)
    for a in range(first, stop):
        copy_row(A, a, point)
        for i in range(0, count, LEAF_LANES):
            width = min(LEAF_LANES, count - i)
            distances = from_reduced(metric, reduced_distances(metric, point, leaves, i * d, width))
            if width == LEAF_LANES:
                store(out, a * n + top + i, distances)
            else:
                store(spill, 0, distances)
                for lane in range(width):
                    put(out, a * n + top + i + lane, element(spill, lane))


@kernel
def pairwise_quartets(task: int, metric: Metric, A: Array, B: Array, out: Array) -> None:
    n, d = B.shape
    first, stop, top, bottom = _pairwise_share(task, A, B)
    count = bottom - top
    stage = new_stage(count, d)
    stage_rows(metric, B, top, count, stage)
    for a in range(first, stop, QUARTET):
        measure_quartet(metric, A, a, B, count, stage)
        for i in range(min(QUARTET, stop - a)):
            for b in range(count):
                put(out, (a + i) * n + top + b, element(stage.distances, i * count + b))


def pairwise(
    metric: Metric, A: Array, B: Array, out: Array, *, method: Method, cycles: float, n_jobs: int | None
) -> None:
    """`out[a, b]` is the distance from `A[a]` to `B[b]`. `cycles` is the cost of one pair."""
    task = {"pairs": pairwise_rows, "leaves": pairwise_leaves, "quartets": pairwise_quartets}[method]
    run_tasks(task, pairwise_tasks(A, B), (metric, A, B, out), work=out.size * cycles, n_jobs=n_jobs)
