"""From the slots of a search to the neighbours that are wanted: those within a radius, or the first k."""

from typing import Any

import numpy as np

from .._runtime.compile import Array, Kernel, kernel
from .._runtime.simd import element, put
from .._runtime.threads import run_tasks
from .heap import NO_ROW, Best, empty_best

TASK_SLOTS = 1 << 15


@kernel
def _count(task: int, height: int, best: Best, radii: Array, counts: Array) -> None:
    k = best.rows.shape[1]
    for query in range(task * height, min(len(counts), (task + 1) * height)):
        count, radius = 0, element(radii, query)
        for slot in range(query * k, query * k + k):
            count += (element(best.rows, slot) != NO_ROW) & (element(best.distances, slot) <= radius)
        put(counts, query, count)


@kernel
def _copy(
    task: int, height: int, best: Best, counts: Array, starts: Array, distances: Array, rows: Array
) -> None:
    k = best.rows.shape[1]
    for query in range(task * height, min(len(counts), (task + 1) * height)):
        start, count = element(starts, query), element(counts, query)
        for slot in range(count):
            put(rows, start + slot, element(best.rows, query * k + slot))
        for slot in range(count if len(distances) else 0):
            put(distances, start + slot, element(best.distances, query * k + slot))


def _run(task: Kernel, best: Best, args: tuple[Any, ...], n_jobs: int | None) -> None:
    height = max(1, TASK_SLOTS // best.rows.shape[1])
    run_tasks(task, -(-len(best.rows) // height), (height, best, *args), work=best.rows.size, n_jobs=n_jobs)


def count_within(best: Best, radii: Array, n_jobs: int | None) -> Array:
    counts = np.empty(len(radii), np.int64)
    _run(_count, best, (radii, counts), n_jobs)
    return counts


def copy_lists(
    best: Best, counts: Array, starts: Array, distances: Array, rows: Array, n_jobs: int | None
) -> None:
    """The first `counts[q]` slots of query q go to `starts[q]`. Without `distances`, only rows do."""
    _run(_copy, best, (counts, starts, distances, rows), n_jobs)


@kernel
def _keep(task: int, height: int, best: Best, is_wanted: Array, kept: Best) -> None:
    width, k = best.rows.shape[1], kept.rows.shape[1]
    for query in range(task * height, min(len(kept.rows), (task + 1) * height)):
        source, target = query * width, query * k
        while target < query * k + k and source < query * width + width:
            put(kept.distances, target, element(best.distances, source))
            put(kept.rows, target, element(best.rows, source))
            source, target = source + 1, target + element(is_wanted, source)


def keep_first(best: Best, is_wanted: Array, k: int, n_jobs: int | None) -> Best:
    """The first k wanted neighbours of each query, all of which have that many."""
    kept = empty_best(len(best.rows), k)
    _run(_keep, best, (np.ascontiguousarray(is_wanted).view(np.uint8), kept), n_jobs)
    return kept
