"""Search among sparse rows, with the same bits as if they were dense.

Columns that neither row uses add nothing to a sum, so a pair is measured by laying the others out in two
short dense rows, each in the lane of its partial sum. To find candidates, a query walks the columns that
it shares with each row and sums their *overlap*. Common columns are stored whole, and summed in vectors.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .._compile import Array, by_type, inlined, kernel, routine
from .._metrics.angles import Cosine, InnerProduct
from .._metrics.base import EPSILON, SUMS, Metric, measure, reach
from .._metrics.gaps import Chebyshev, Euclidean, Manhattan, SquaredEuclidean
from .._metrics.powers import Minkowski
from .._simd import (
    FLOAT64_LANES,
    Vector,
    bits,
    element,
    fma,
    load,
    maximum,
    minimum,
    put,
    splat,
    store,
    total,
)
from .._threads import run_tasks, thread_count
from .heap import NO_ROW, Best, clear, finish, offer, worst
from .split import TASK_CYCLES

MAX_TASK_QUERIES = 64
SPAN_ROWS = 2048  # whose overlaps with one query stay in L1, and whose common columns stay in L2
OVERLAP_LANES = 4 * FLOAT64_LANES
PAST_THE_END = 2**62  # as a column
RARE = -1  # as the place of a column
SMALLEST = 5e-324  # above zero


class Compressed(NamedTuple):
    """CSR, or CSC for an index by column."""

    values: Array
    indices: Array
    starts: Array


class SparseRows(NamedTuple):
    by_row: Compressed
    sizes: Array  # each row's size, as `_least_overlap` takes it
    longest: int  # entries in a row


class InvertedIndex(NamedTuple):
    rare: Compressed  # by column
    common: Array  # (columns, rows), padded like the rows' sizes: with zeros, to whole OVERLAP_LANES
    places: Array  # of each column in `common`, or RARE


class Ties(NamedTuple):
    """Rows come in rising order, so one that ties with the k-th loses. These prove a tie unmeasured."""

    gap: float  # two distances that differ do so by more than this share of the larger
    apart: float  # the distance of every row whose overlap is 0, or NaN if there is no such rule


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
def _add_overlap(metric: Metric, sums: Vector, values: Vector, own: float) -> Vector:
    return fma(values, own, sums)


@_add_overlap.register(Manhattan)
def _(metric: Metric, sums: Vector, values: Vector, own: float) -> Vector:
    return sums + (maximum(minimum(values, own), 0.0) - minimum(maximum(values, own), 0.0))


@by_type
def _least_overlap(metric: Metric, distance: float, size: float, error: float) -> tuple[float, float]:
    """A row of size b within `distance` of a query of this `size` has an overlap of `slope * b + offset`.

    Returns the slope and the offset. `error` bounds the relative rounding of the sizes and the overlap.
    """
    raise NotImplementedError


@_least_overlap.register(Euclidean, SquaredEuclidean, Chebyshev)
def _(metric: Metric, distance: float, size: float, error: float) -> tuple[float, float]:
    return (1 - error) / 2, (size * (1 - error) - reach(metric, distance) ** 2) / 2


@_least_overlap.register(Manhattan)
def _(metric: Metric, distance: float, size: float, error: float) -> tuple[float, float]:
    return (1 - error) / 2, (size * (1 - error) - reach(metric, distance)) / 2


@_least_overlap.register(Cosine)
def _(metric: Metric, distance: float, size: float, error: float) -> tuple[float, float]:
    return (1 - min(distance, 2.0) - 2 * error) * size, 0.0


@_least_overlap.register(InnerProduct)
def _(metric: Metric, distance: float, size: float, error: float) -> tuple[float, float]:
    return -2 * error * size, -distance


@by_type
def _narrowed(metric: Metric, entries: int) -> Metric:
    """The metric with the stretch that suits a difference of so few entries."""
    return metric


@_narrowed.register(Chebyshev, Minkowski)
def _(metric: Metric, entries: int) -> Metric:
    return Chebyshev(min(metric.stretch, math.sqrt(entries + 1) * (1 + 2**-30)))


class _OverlapScratch(NamedTuple):
    overlaps: Array  # of a span of rows with one query, in its rare columns; zeros between queries
    cursors: Array  # for each entry of the task's queries, how far its column has been read
    common_starts: Array  # of the span, in each of the query's common columns
    common_values: Array
    dense: Array
    ends: Array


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
            overlap = _add_overlap(metric, load(scratch.overlaps, i, 1), load(rare.values, at, 1), own)
            put(scratch.overlaps, i, total(overlap))
            at += 1
        put(scratch.cursors, entry - first, at)
    return used


@inlined
def _thresholds(
    metric: Metric, ties: Ties, size: float, error: float, best: Best, query: int
) -> tuple[float, float, float]:
    """The slope and offset of `_least_overlap` for the query as it stands, and a floor under both."""
    distance, is_full = worst(best, query), element(best.rows, query * best.rows.shape[1]) != NO_ROW
    slope, offset = _least_overlap(metric, distance * (1 - ties.gap * is_full), size, error)
    needs_overlap = distance < ties.apart or (is_full and distance == ties.apart)
    return slope, offset, SMALLEST if needs_overlap else -math.inf


@kernel
def _search_block(
    task: int,
    block: int,
    metric: Metric,
    X: SparseRows,
    columns: InvertedIndex,
    Q: SparseRows,
    ties: Ties,
    radius: float,
    best: Best,
) -> None:
    n, entries, queries = len(X.by_row.starts) - 1, X.longest + Q.longest, Q.by_row
    first, stop = task * block, min(len(best.rows), (task + 1) * block)
    first_entry, stop_entry = element(queries.starts, first), element(queries.starts, stop)
    scratch = _OverlapScratch(
        np.zeros(SPAN_ROWS),
        np.empty(stop_entry - first_entry, np.int64),
        np.empty(Q.longest, np.int64),
        np.empty(Q.longest),
        np.zeros((2, SUMS * (entries + 1))),
        np.empty(SUMS, np.int64),
    )
    error, bounded = 2 * (entries + SUMS) * EPSILON, _narrowed(metric, entries)
    for entry in range(first_entry, stop_entry):
        put(
            scratch.cursors,
            entry - first_entry,
            element(columns.rare.starts, element(queries.indices, entry)),
        )
    for query in range(first, stop):
        clear(best, query, radius)
    for top in range(0, n, SPAN_ROWS):
        for query in range(first, stop):
            used = _add_rare_columns(metric, columns, queries, query, first_entry, top, scratch)
            slope, offset, floor = _thresholds(bounded, ties, element(Q.sizes, query), error, best, query)
            for i in range(0, min(SPAN_ROWS, n - top), OVERLAP_LANES):
                overlaps = load(scratch.overlaps, i, OVERLAP_LANES)
                store(scratch.overlaps, i, splat(0.0, OVERLAP_LANES))
                for j in range(used):
                    values = load(columns.common, element(scratch.common_starts, j) + i, OVERLAP_LANES)
                    overlaps = _add_overlap(metric, overlaps, values, element(scratch.common_values, j))
                hits = bits(
                    overlaps >= maximum(fma(load(X.sizes, top + i, OVERLAP_LANES), slope, offset), floor)
                )
                while hits:
                    row = top + i + np.int64(trailing_zeros(hits))
                    hits &= hits - 1
                    if row < n:
                        distance = _measure_pair(
                            metric, queries, query, X.by_row, row, scratch.dense, scratch.ends
                        )
                        offer(best, query, distance, row)
                        slope, offset, floor = _thresholds(
                            bounded, ties, element(Q.sizes, query), error, best, query
                        )
    for query in range(first, stop):
        finish(best, query)


def search_sparse(
    metric: Metric,
    X: SparseRows,
    columns: InvertedIndex,
    Q: SparseRows,
    ties: Ties,
    radius: float,
    best: Best,
    n_jobs: int | None,
) -> None:
    m, cycles = len(best.rows), 2 * len(X.sizes) + len(X.by_row.values) / 8
    block = int(max(1, min(MAX_TASK_QUERIES, TASK_CYCLES / cycles, m / thread_count(n_jobs))))
    args = (block, metric, X, columns, Q, ties, radius, best)
    run_tasks(_search_block, -(-m // block), args, work=m * cycles, n_jobs=n_jobs)


@kernel
def _pairwise_row(a: int, metric: Metric, A: SparseRows, B: SparseRows, out: Array) -> None:
    dense, ends = np.zeros((2, SUMS * (A.longest + B.longest + 1))), np.empty(SUMS, np.int64)
    for b in range(out.shape[1]):
        out[a, b] = _measure_pair(metric, A.by_row, a, B.by_row, b, dense, ends)


def pairwise_sparse(metric: Metric, A: SparseRows, B: SparseRows, out: Array, n_jobs: int | None) -> None:
    run_tasks(_pairwise_row, len(out), (metric, A, B, out), work=out.size * 100, n_jobs=n_jobs)
