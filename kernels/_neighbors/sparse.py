"""Search among sparse rows, with the same bits as if they were dense.

Columns that neither row uses add nothing to a sum, so a pair is measured by laying the others out in two
short dense rows, each in the lane of its partial sum. To find candidates, a query walks the columns that
it shares with each row, which corrects the estimate that they share none.
"""

import math
from typing import NamedTuple

import numpy as np

from .._compile import Array, by_type, kernel, routine
from .._simd import element, put
from .._threads import run_tasks, thread_count
from .heap import Best, clear, finish, offer, worst
from .metrics import EPSILON, SUMS, Chebyshev, Cosine, Manhattan, Metric, Minkowski, measure, reach
from .split import TASK_CYCLES

MAX_BLOCK = 32
PAST_THE_END = 2**62  # as a column


class Compressed(NamedTuple):
    """CSR, or CSC for an index by column."""

    values: Array
    indices: Array
    starts: Array


class SparseRows(NamedTuple):
    by_row: Compressed
    sizes: Array  # each row's sum of absolute values for Manhattan, else of squares
    longest: int  # entries in a row


@routine
def _measure_pair(
    metric: Metric, A: Compressed, a: int, B: Compressed, b: int, dense: Array, ends: Array
) -> float:
    """`dense` is two rows of zeros, long enough for all the entries to fall in one lane, and is left so."""
    i, i_stop, j, j_stop = A.starts[a], A.starts[a + 1], B.starts[b], B.starts[b + 1]
    second, length = dense.shape[1], SUMS
    for lane in range(SUMS):
        put(ends, lane, lane)
    while i < i_stop or j < j_stop:
        in_a = element(A.indices, i) if i < i_stop else PAST_THE_END
        in_b = element(B.indices, j) if j < j_stop else PAST_THE_END
        lane = min(in_a, in_b) % SUMS
        at = element(ends, lane)
        put(ends, lane, at + SUMS)
        length = max(length, at + 1)
        if in_a <= in_b:
            put(dense, at, element(A.values, i))
            i += 1
        if in_b <= in_a:
            put(dense, second + at, element(B.values, j))
            j += 1
    distance = measure(metric, dense, 0, dense, second, length)
    for at in range(length):
        put(dense, at, 0.0)
        put(dense, second + at, 0.0)
    return distance


@by_type
def _overlap(metric: Metric, a: float, b: float) -> float:
    return a * b


@_overlap.register(Manhattan)
def _(metric: Metric, a: float, b: float) -> float:
    return max(min(a, b), 0.0) - min(max(a, b), 0.0)


@by_type
def _may_be_within(metric: Metric, distance: float, a: float, b: float, overlap: float, error: float) -> bool:
    """For rows of sizes `a` and `b`. `error` bounds the relative rounding of all three sums."""
    return (a + b) * (1 - error) - 2 * overlap <= reach(metric, distance) ** 2


@_may_be_within.register(Manhattan)
def _(metric: Metric, distance: float, a: float, b: float, overlap: float, error: float) -> bool:
    return (a + b) * (1 - error) - 2 * overlap <= reach(metric, distance)


@_may_be_within.register(Cosine)
def _(metric: Metric, distance: float, a: float, b: float, overlap: float, error: float) -> bool:
    return overlap >= (1 - min(distance, 2.0) - 2 * error) * math.sqrt(a * b)


@by_type
def _narrowed(metric: Metric, entries: int) -> Metric:
    """The metric with the stretch that suits a difference of so few entries."""
    return metric


@_narrowed.register(Chebyshev, Minkowski)
def _(metric: Metric, entries: int) -> Metric:
    return Chebyshev(min(metric.stretch, math.sqrt(entries + 1) * (1 + 2**-30)))


@kernel
def _search_block(
    task: int,
    block: int,
    metric: Metric,
    X: SparseRows,
    columns: Compressed,
    Q: SparseRows,
    radius: float,
    best: Best,
) -> None:
    n, entries = len(X.sizes), X.longest + Q.longest
    overlaps = np.zeros(n)
    dense, ends = np.zeros((2, SUMS * (entries + 1))), np.empty(SUMS, np.int64)
    error, filter_metric = 2 * (entries + SUMS) * EPSILON, _narrowed(metric, entries)
    for query in range(task * block, min(len(Q.sizes), (task + 1) * block)):
        for entry in range(Q.by_row.starts[query], Q.by_row.starts[query + 1]):
            value, column = Q.by_row.values[entry], Q.by_row.indices[entry]
            for at in range(columns.starts[column], columns.starts[column + 1]):
                row = element(columns.indices, at)
                put(
                    overlaps,
                    row,
                    element(overlaps, row) + _overlap(metric, value, element(columns.values, at)),
                )
        clear(best, query, radius)
        size, limit = Q.sizes[query], radius
        for row in range(n):
            if _may_be_within(
                filter_metric, limit, size, element(X.sizes, row), element(overlaps, row), error
            ):
                offer(best, query, _measure_pair(metric, Q.by_row, query, X.by_row, row, dense, ends), row)
                limit = worst(best, query)
            put(overlaps, row, 0.0)
        finish(best, query)


def search_sparse(
    metric: Metric,
    X: SparseRows,
    columns: Compressed,
    Q: SparseRows,
    radius: float,
    best: Best,
    n_jobs: int | None,
) -> None:
    m, cycles = len(Q.sizes), 4 * len(X.sizes) + len(columns.values) / 4
    block = int(max(1, min(MAX_BLOCK, TASK_CYCLES / cycles, m / thread_count(n_jobs))))
    args = (block, metric, X, columns, Q, radius, best)
    run_tasks(_search_block, -(-m // block), args, work=m * cycles, n_jobs=n_jobs)


@kernel
def _pairwise_row(a: int, metric: Metric, A: SparseRows, B: SparseRows, out: Array) -> None:
    dense, ends = np.zeros((2, SUMS * (A.longest + B.longest + 1))), np.empty(SUMS, np.int64)
    for b in range(len(B.sizes)):
        out[a, b] = _measure_pair(metric, A.by_row, a, B.by_row, b, dense, ends)


def pairwise_sparse(metric: Metric, A: SparseRows, B: SparseRows, out: Array, n_jobs: int | None) -> None:
    run_tasks(_pairwise_row, len(out), (metric, A, B, out), work=out.size * 100, n_jobs=n_jobs)
