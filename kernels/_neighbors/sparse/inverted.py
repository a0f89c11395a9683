"""Search among sparse rows through an inverted index: a query walks only the columns that it uses.

Rare columns are read entry by entry. Common ones are stored whole, and summed in vectors.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._metrics.base import Metric
from ..._runtime.compile import Array, inlined, kernel, routine
from ..._runtime.simd import Vector, bits, element, fma, load, put, splat, store, total
from ..._runtime.threads import run_tasks, thread_count
from ..heap import Best, clear, finish, offer
from ..scope import Scope, admits
from ..split import TASK_CYCLES
from .rows import (
    OVERLAP_LANES,
    Compressed,
    SparseRows,
    Ties,
    add_overlap,
    measure_pair,
    new_pair_scratch,
    thresholds,
)

MAX_TASK_QUERIES = 64  # that share one read of the common columns
SPAN_ROWS = 2048  # whose overlaps with one query stay in L1, and whose common columns stay in L2
RARE = -1  # as the place of a column
SHARED = 2.0**-1022  # in place of an overlap that comes to 0, so that 0 marks a row with no shared column


class InvertedIndex(NamedTuple):
    rare: Compressed  # by the key of a column
    common: Array  # (columns, rows), padded like the rows' sizes: with zeros, to whole OVERLAP_LANES
    places: Array  # of each column in `common`, or RARE


class _OverlapScratch(NamedTuple):
    overlaps: Array  # of a span of rows with one query, in its rare columns; zeros between queries
    cursors: Array  # for each entry of the task's queries, how far its column has been read
    common_starts: Array  # of the span, in each of the query's common columns
    common_values: Array


@routine
def _add_rare_columns(
    metric: Metric,
    columns: InvertedIndex,
    Q: Compressed,
    query: int,
    first: int,
    top: int,
    scratch: _OverlapScratch,
) -> int:
    """Sum the overlaps of the span at `top`. Lists the query's common columns, and returns their count."""
    rare, used = columns.rare, 0
    for entry in range(element(Q.starts, query), element(Q.starts, query + 1)):
        own, column = element(Q.values, entry), element(Q.indices, entry)
        place = element(columns.places, column)
        if place != RARE:
            put(scratch.common_starts, used, place * columns.common.shape[1] + top)
            put(scratch.common_values, used, own)
            used += 1
            continue
        at, stop = element(scratch.cursors, entry - first), element(rare.starts, column + 1)
        while at < stop and element(rare.indices, at) < top + SPAN_ROWS:
            i = element(rare.indices, at) - top
            overlap = total(add_overlap(metric, load(scratch.overlaps, i, 1), load(rare.values, at, 1), own))
            put(scratch.overlaps, i, overlap if overlap != 0 else SHARED)
            at += 1
        put(scratch.cursors, entry - first, at)
    return used


@inlined
def _candidates(overlaps: Vector, sizes: Vector, threshold: tuple[float, float, bool], used: int) -> int:
    """The lanes of the rows that could enter. A sum over `used` common columns may cancel to 0."""
    slope, offset, must_share = threshold
    hits = bits(overlaps >= fma(sizes, slope, offset))
    return hits & ~bits(overlaps == 0.0) if hits and must_share and not used else hits


@kernel
def _search_block(
    task: int,
    block: int,
    metric: Metric,
    X: SparseRows,
    columns: InvertedIndex,
    Q: SparseRows,
    ties: Ties,
    scope: Scope,
    best: Best,
) -> None:
    n, entries, queries = len(X.by_row.starts) - 1, X.longest + Q.longest, Q.by_row
    keyed = Compressed(queries.values, Q.keys, queries.starts)
    first, stop = task * block, min(len(best.rows), (task + 1) * block)
    first_entry, stop_entry = element(queries.starts, first), element(queries.starts, stop)
    scratch = _OverlapScratch(
        np.zeros(SPAN_ROWS),
        np.empty(stop_entry - first_entry, np.int64),
        np.empty(Q.longest, np.int64),
        np.empty(Q.longest),
    )
    pair = new_pair_scratch(entries)
    for entry in range(first_entry, stop_entry):
        put(
            scratch.cursors,
            entry - first_entry,
            element(columns.rare.starts, element(Q.keys, entry)),
        )
    for query in range(first, stop):
        clear(best, query, scope.radius)
    for top in range(0, n, SPAN_ROWS):
        for query in range(first, stop):
            used = _add_rare_columns(metric, columns, keyed, query, first_entry, top, scratch)
            size = element(Q.sizes, query)
            threshold = thresholds(metric, ties, size, entries, best, query)
            for i in range(0, min(SPAN_ROWS, n - top), OVERLAP_LANES):
                overlaps = load(scratch.overlaps, i, OVERLAP_LANES)
                store(scratch.overlaps, i, splat(0.0, OVERLAP_LANES))
                for j in range(used):
                    values = load(columns.common, element(scratch.common_starts, j) + i, OVERLAP_LANES)
                    overlaps = add_overlap(metric, overlaps, values, element(scratch.common_values, j))
                sizes = load(X.sizes, top + i, OVERLAP_LANES)
                hits = _candidates(overlaps, sizes, threshold, used)
                while hits:
                    row = top + i + np.int64(trailing_zeros(hits))
                    hits &= hits - 1
                    if row < n and admits(scope, query, row):
                        distance = measure_pair(metric, queries, query, X.by_row, row, pair)
                        offer(best, query, distance, row)
                        threshold = thresholds(metric, ties, size, entries, best, query)
                        hits &= _candidates(overlaps, sizes, threshold, used)
    for query in range(first, stop):
        finish(best, query)


def search_inverted(
    metric: Metric,
    X: SparseRows,
    columns: InvertedIndex,
    Q: SparseRows,
    ties: Ties,
    scope: Scope,
    best: Best,
    cycles: float,
    n_jobs: int | None,
) -> None:
    """`cycles` is the cost of one query."""
    m = len(best.rows)
    block = int(max(1, min(MAX_TASK_QUERIES, TASK_CYCLES / cycles, m / thread_count(n_jobs))))
    args = (block, metric, X, columns, Q, ties, scope, best)
    run_tasks(_search_block, -(-m // block), args, work=m * cycles, n_jobs=n_jobs)
