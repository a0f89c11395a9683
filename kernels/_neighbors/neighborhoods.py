"""From the slots of a search within a radius to lists of neighbours, one after another."""

import numpy as np

from .._runtime.compile import Array, kernel
from .._runtime.simd import element, put
from .._runtime.threads import run_tasks
from .heap import NO_ROW, Best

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


def _run(task: kernel, best: Best, args: tuple[Array, ...], n_jobs: int | None) -> None:
    height = max(1, TASK_SLOTS // best.rows.shape[1])
    run_tasks(task, -(-len(best.rows) // height), (height, best, *args), work=best.rows.size, n_jobs=n_jobs)


def count_within(best: Best, radii: Array, n_jobs: int | None) -> Array:
    counts = np.empty(len(radii), np.int64)
    _run(_count, best, (radii, counts), n_jobs)
    return counts


def copy_lists(
    best: Best, counts: Array, starts: Array, distances: Array, rows: Array, n_jobs: int | None
) -> None:
    """The first `counts[q]` slots of query q go to `starts[q]`. `distances` is empty if they are not wanted."""
    _run(_copy, best, (counts, starts, distances, rows), n_jobs)
