"""Keeps each query's best k rows, ordered by (distance, row).

A query's slots form a max-heap, so the row to beat is always in slot 0. Up to SORTED_SLOTS they are kept
fully sorted, which is also a heap, and is quicker at that size.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.compile import Array, inlined, kernel, routine
from .._runtime.simd import element, put

NO_ROW = 2**63 - 1  # in a slot that nothing has filled; it loses every tie
SORTED_SLOTS = 24


class Best(NamedTuple):
    distances: Array  # (queries, k) float64
    rows: Array  # (queries, k) int64


def empty_best(queries: int, k: int) -> Best:
    return Best(np.empty((queries, k)), np.empty((queries, k), np.int64))


@inlined
def clear(best: Best, query: int, radius: float) -> None:
    """Start a search that admits rows up to `radius` away."""
    k = best.rows.shape[1]
    for slot in range(query * k, query * k + k):
        put(best.distances, slot, radius)
        put(best.rows, slot, NO_ROW)


@inlined
def worst(best: Best, query: int) -> float:
    return element(best.distances, query * best.rows.shape[1])


@inlined
def _precedes(distance: float, row: int, distances: Array, rows: Array, slot: int) -> bool:
    other = element(distances, slot)
    return distance < other or (distance == other and row < element(rows, slot))


@inlined
def would_enter(best: Best, query: int, distance: float, row: int) -> bool:
    return _precedes(distance, row, best.distances, best.rows, query * best.rows.shape[1])


@inlined
def holds(best: Best, query: int, row: int) -> bool:
    k, count = best.rows.shape[1], 0
    for slot in range(query * k, query * k + k):
        count += element(best.rows, slot) == row
    return count > 0


@routine
def _replace_top(distances: Array, rows: Array, top: int, size: int, distance: float, row: int) -> None:
    slot, stop = top, top + size
    while 2 * slot - top + 1 < stop:
        child = 2 * slot - top + 1
        if child + 1 < stop:
            left, right = element(distances, child), element(distances, child + 1)
            child += (left < right) | ((left == right) & (element(rows, child) < element(rows, child + 1)))
        if not _precedes(distance, row, distances, rows, child):
            break
        put(distances, slot, element(distances, child))
        put(rows, slot, element(rows, child))
        slot = child
    put(distances, slot, distance)
    put(rows, slot, row)


@inlined
def offer(best: Best, query: int, distance: float, row: int) -> None:
    distances, rows = best
    k = rows.shape[1]
    slot = query * k
    if not _precedes(distance, row, distances, rows, slot):
        return
    if k > SORTED_SLOTS:
        _replace_top(distances, rows, slot, k, distance, row)
        return
    last = slot + k - 1
    while slot < last and _precedes(distance, row, distances, rows, slot + 1):
        put(distances, slot, element(distances, slot + 1))
        put(rows, slot, element(rows, slot + 1))
        slot += 1
    put(distances, slot, distance)
    put(rows, slot, row)


@routine
def finish(best: Best, query: int) -> None:
    """Turn the heap into the answer: nearest first."""
    distances, rows = best
    k = rows.shape[1]
    top = query * k
    is_sorted = k <= SORTED_SLOTS
    for step in range(k // 2 if is_sorted else k - 1):
        low, high = top + step * is_sorted, top + k - 1 - step
        distance, row = element(distances, high), element(rows, high)
        put(distances, high, element(distances, low))
        put(rows, high, element(rows, low))
        _replace_top(distances, rows, low, 1 if is_sorted else high - top, distance, row)


@inlined
def reopen(best: Best, query: int) -> None:
    """The reverse of `finish`: farthest first is a heap."""
    k = best.rows.shape[1]
    for step in range(k // 2):
        low, high = query * k + step, query * k + k - 1 - step
        distance, row = element(best.distances, low), element(best.rows, low)
        put(best.distances, low, element(best.distances, high))
        put(best.rows, low, element(best.rows, high))
        put(best.distances, high, distance)
        put(best.rows, high, row)


@kernel
def finish_into(task: int, edges: Array, heaps: Best, queries: Array, best: Best) -> None:
    """Heap i becomes the answer of query `queries[i]`, for each i between two edges."""
    k = best.rows.shape[1]
    for heap in range(element(edges, task), element(edges, task + 1)):
        finish(heaps, heap)
        for slot in range(k):
            put(best.distances, element(queries, heap) * k + slot, element(heaps.distances, heap * k + slot))
            put(best.rows, element(queries, heap) * k + slot, element(heaps.rows, heap * k + slot))


@kernel
def merge_parts(parts: Best, radius: float, best: Best) -> None:
    """Combine searches of disjoint rows. Query q of part p is at `p * queries + q` in `parts`."""
    queries, k = best.rows.shape
    for query in range(queries):
        clear(best, query, radius)
        for source in range(query, len(parts.rows), queries):
            for slot in range(source * k, source * k + k):
                offer(best, query, element(parts.distances, slot), element(parts.rows, slot))
        finish(best, query)
