"""Search among sparse rows with no index: one pass over their entries serves a group of queries.

The group is laid out as a small dense table, with a lane for each query and a slot for each column that any
of them uses. All other columns share slot 0, which holds zeros.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .._compile import Array, inlined, kernel
from .._metrics.base import Metric
from .._simd import bits, element, fma, load, maximum, put, splat
from .heap import Best, clear, finish, offer
from .pack import CACHE_LINE
from .sparse import (
    OVERLAP_LANES,
    Compressed,
    SparseRows,
    Ties,
    add_overlap,
    measure_pair,
    new_pair_scratch,
    thresholds,
)
from .split import Split, plan_split, run_search, task_share


@inlined
def _lay_out(Q: Compressed, first: int, stop: int, slots: Array, table: Array) -> None:
    used = 0
    for query in range(first, stop):
        for entry in range(element(Q.starts, query), element(Q.starts, query + 1)):
            column = element(Q.indices, entry)
            if element(slots, column) == 0:
                used += 1
                put(slots, column, used)
            put(table, element(slots, column) * OVERLAP_LANES + query - first, element(Q.values, entry))


@inlined
def _set_limits(limits: Array, lane: int, slope_offset_floor: tuple[float, float, float]) -> None:
    for part in range(3):
        put(limits, part * OVERLAP_LANES + lane, slope_offset_floor[part])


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
    limits, pair = np.zeros((3, OVERLAP_LANES)), new_pair_scratch(entries)
    _lay_out(queries, first, stop, slots, table)
    for query in range(first, stop):
        clear(best, query + shift, split.radius)
        _set_limits(
            limits,
            query - first,
            thresholds(metric, ties, element(Q.sizes, query), entries, best, query + shift),
        )
    for lane in range(stop - first, OVERLAP_LANES):
        _set_limits(limits, lane, (0.0, 0.0, math.inf))
    for row in range(top, bottom):
        overlaps = splat(0.0, OVERLAP_LANES)
        for entry in range(element(rows.starts, row), element(rows.starts, row + 1)):
            values = load(table, element(slots, element(rows.indices, entry)) * OVERLAP_LANES, OVERLAP_LANES)
            overlaps = add_overlap(metric, overlaps, values, element(rows.values, entry))
        slopes, offsets = load(limits, 0, OVERLAP_LANES), load(limits, OVERLAP_LANES, OVERLAP_LANES)
        floors = load(limits, 2 * OVERLAP_LANES, OVERLAP_LANES)
        hits = bits(overlaps >= maximum(fma(slopes, element(X.sizes, row), offsets), floors))
        while hits:
            query = first + np.int64(trailing_zeros(hits))
            hits &= hits - 1
            offer(best, query + shift, measure_pair(metric, queries, query, rows, row, pair), row)
            size = element(Q.sizes, query)
            _set_limits(limits, query - first, thresholds(metric, ties, size, entries, best, query + shift))
    for query in range(first, stop):
        finish(best, query + shift)


def scan_sparse(
    metric: Metric,
    X: SparseRows,
    columns: int,
    Q: SparseRows,
    ties: Ties,
    radius: float,
    best: Best,
    cycles: float,
    n_jobs: int | None,
) -> None:
    """`cycles` is the cost of one query."""
    n = len(X.by_row.starts) - 1
    split = plan_split(best, n, radius, cycles, (OVERLAP_LANES, OVERLAP_LANES), n_jobs)
    run_search(_scan_block, split, (metric, X, columns, Q, ties), best, cycles, n_jobs)
