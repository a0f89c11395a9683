"""Search among sparse rows with no index: one pass over their entries serves a group of queries.

The group is laid out as a small dense table, with a lane for each query and a slot for each column that any
of them uses. All other columns share slot 0, which holds zeros. A set of queries is a mask of their lanes.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._metrics.base import Metric
from ..._runtime.compile import Array, inlined, kernel
from ..._runtime.simd import CACHE_LINE, bits, element, fma, load, put, splat
from ..heap import Best, clear, finish, offer
from ..scope import Scope, admits, allows
from ..split import Split, plan_split, run_search, task_share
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


@inlined
def _lay_out(Q: Compressed, first: int, stop: int, slots: Array, table: Array, users: Array) -> None:
    """`users` is the queries that use each slot."""
    used = 0
    for query in range(first, stop):
        for entry in range(element(Q.starts, query), element(Q.starts, query + 1)):
            column = element(Q.indices, entry)
            if element(slots, column) == 0:
                used += 1
                put(slots, column, used)
            slot, lane = element(slots, column), query - first
            put(table, slot * OVERLAP_LANES + lane, element(Q.values, entry))
            put(users, slot, element(users, slot) | 1 << lane)


@inlined
def _set_limits(limits: Array, lane: int, threshold: tuple[float, float, bool], lenient: int) -> int:
    """Returns `lenient` brought up to date: the queries that can take a row which shares no column."""
    slope, offset, must_share = threshold
    put(limits, lane, slope)
    put(limits, OVERLAP_LANES + lane, offset)
    return lenient & ~(1 << lane) if must_share else lenient


@kernel
def _scan_block(
    task: int,
    split: Split,
    metric: Metric,
    X: SparseRows,
    columns: int,
    Q: SparseRows,
    ties: Ties,
    best: Best,
) -> None:
    rows, queries, entries = X.by_row, Q.by_row, X.longest + Q.longest
    first, stop, top, bottom, shift = task_share(split, task, len(queries.starts) - 1, len(rows.starts) - 1)
    most = min(columns, element(queries.starts, stop) - element(queries.starts, first))
    slots, memory = np.zeros(columns, np.int32), np.zeros((most + 2) * OVERLAP_LANES)
    table = memory[-np.int64(memory.ctypes.data) % CACHE_LINE // memory.itemsize :]  # no load straddles lines
    users, lenient = np.zeros(most + 1, np.int64), (1 << (stop - first)) - 1
    limits, pair = np.zeros((2, OVERLAP_LANES)), new_pair_scratch(entries)
    _lay_out(Compressed(queries.values, Q.keys, queries.starts), first, stop, slots, table, users)
    for query in range(first, stop):
        clear(best, query + shift, split.scope.radius)
        threshold = thresholds(metric, ties, element(Q.sizes, query), entries, best, query + shift)
        lenient = _set_limits(limits, query - first, threshold, lenient)
    for row in range(top, bottom):
        if not allows(split.scope, row):
            continue
        overlaps, takers = splat(0.0, OVERLAP_LANES), lenient
        for entry in range(element(rows.starts, row), element(rows.starts, row + 1)):
            slot = element(slots, element(X.keys, entry))
            values, takers = load(table, slot * OVERLAP_LANES, OVERLAP_LANES), takers | element(users, slot)
            overlaps = add_overlap(metric, overlaps, values, element(rows.values, entry))
        slopes, offsets = load(limits, 0, OVERLAP_LANES), load(limits, OVERLAP_LANES, OVERLAP_LANES)
        hits = takers & bits(overlaps >= fma(slopes, element(X.sizes, row), offsets))
        while hits:
            query = first + np.int64(trailing_zeros(hits))
            hits &= hits - 1
            if not admits(split.scope, query, row):
                continue
            offer(best, query + shift, measure_pair(metric, queries, query, rows, row, pair), row)
            threshold = thresholds(metric, ties, element(Q.sizes, query), entries, best, query + shift)
            lenient = _set_limits(limits, query - first, threshold, lenient)
    for query in range(first, stop):
        finish(best, query + shift)


def scan_sparse(
    metric: Metric,
    X: SparseRows,
    columns: int,
    Q: SparseRows,
    ties: Ties,
    scope: Scope,
    best: Best,
    cycles: float,
    n_jobs: int | None,
) -> None:
    """Every key is below `columns`. `cycles` is the cost of one query."""
    n = len(X.by_row.starts) - 1
    split = plan_split(best, n, scope, cycles, (OVERLAP_LANES, OVERLAP_LANES), n_jobs)
    run_search(_scan_block, split, (metric, X, columns, Q, ties), best, cycles, n_jobs)
