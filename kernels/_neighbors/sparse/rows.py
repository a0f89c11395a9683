"""Sparse rows, measured with the same bits as if they were dense, and the bound that discards them.

Columns that neither row uses add nothing to a sum, so a pair is measured by laying the others out in two
short dense rows, each in the lane of its partial sum. A search first sums the *overlap* of a pair, over the
columns that both rows use. With the two rows' sizes, that bounds their distance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._metrics.angles import Cosine, InnerProduct
from ..._metrics.base import EPSILON, SUMS, UNDERFLOW, Metric, chunk, measure, reach
from ..._metrics.gaps import Chebyshev, Euclidean, Manhattan, SquaredEuclidean
from ..._metrics.powers import Minkowski
from ..._runtime.compile import Array, by_type, inlined, kernel, routine, spliced
from ..._runtime.simd import (
    FLOAT64_LANES,
    Vector,
    element,
    fma,
    largest,
    maximum,
    minimum,
    put,
    rint,
    splat,
    store,
    total,
)
from ..._runtime.threads import run_tasks
from ..heap import NO_ROW, Best, worst

OVERLAP_LANES = 4 * FLOAT64_LANES  # four independent chains hide the latency of an addition
SIZED_ROWS = 4096  # in a task
PAST_THE_END = 2**62  # as a column
SUM, SQUARES, LENGTH = range(3)  # how a row's size is taken: of its magnitudes, of its squares, or their root


class Compressed(NamedTuple):
    """CSR, or CSC for an index by column."""

    values: Array
    indices: Array
    starts: Array


class SparseRows(NamedTuple):
    by_row: Compressed
    keys: Array  # of each entry: its column's place in tables by column, which may leave unused columns out
    sizes: Array  # as `_least_overlap` takes them, padded with zeros to whole OVERLAP_LANES
    longest: int  # entries in a row
    are_whole: bool  # all the values


class Ties(NamedTuple):
    """Rows come in rising order, so one that ties with the k-th loses. These prove a tie unmeasured."""

    gap: float  # two distances that differ do so by more than this share of the larger
    apart: float  # the distance of every row that shares no column with the query, or NaN if they differ


class PairScratch(NamedTuple):
    dense: Array  # two rows of zeros, long enough for all of a pair's entries to fall in one lane
    ends: Array  # of each lane


@kernel
def _size_block(task: int, values: Array, starts: Array, kind: int, sizes: Array, facts: Array) -> None:
    """`facts[task]` is the most entries in a row, and the largest fraction."""
    longest, fractions = 0, splat(0.0, SUMS)
    for row in range(task * SIZED_ROWS, min(len(starts) - 1, (task + 1) * SIZED_ROWS)):
        start, stop, sums = element(starts, row), element(starts, row + 1), splat(0.0, SUMS)
        for at in range(start, stop, SUMS):
            x = chunk(values, at, stop - at)
            sums = sums + abs(x) if kind == SUM else fma(x, x, sums)
            fractions = maximum(fractions, abs(x - rint(x)))
        put(sizes, row, math.sqrt(total(sums)) + UNDERFLOW if kind == LENGTH else total(sums))
        longest = max(longest, stop - start)
    put(facts, 2 * task, longest)
    put(facts, 2 * task + 1, largest(fractions))


def sparse_rows(matrix: Any, kind: int, n_jobs: int | None) -> SparseRows:
    """Of a CSR array. `kind` is that of the sizes."""
    n, rows = matrix.shape[0], Compressed(matrix.data, matrix.indices, matrix.indptr.astype(np.int64))
    sizes, facts = np.zeros(n + -n % OVERLAP_LANES), np.empty((-(-n // SIZED_ROWS), 2))
    args = (rows.values, rows.starts, kind, sizes, facts)
    run_tasks(_size_block, len(facts), args, work=len(rows.values) / 2 + 10 * n, n_jobs=n_jobs)
    longest, fraction = facts.max(axis=0, initial=0).tolist()
    return SparseRows(rows, rows.indices, sizes, int(longest), fraction == 0)


@spliced
def new_pair_scratch(entries: int) -> PairScratch:
    return PairScratch(np.zeros((2, SUMS * (entries + 1))), np.empty(SUMS, np.int64))


@routine
def measure_pair(metric: Metric, A: Compressed, a: int, B: Compressed, b: int, scratch: PairScratch) -> float:
    """The merge does not branch on the order of the columns, which would be mispredicted half the time."""
    dense, ends = scratch
    i, i_stop = element(A.starts, a), element(A.starts, a + 1)
    j, j_stop = element(B.starts, b), element(B.starts, b + 1)
    second, length = dense.shape[1], SUMS
    for lane in range(SUMS):
        put(ends, lane, lane)
    while (i < i_stop) | (j < j_stop):
        in_a, a_value = (element(A.indices, i), element(A.values, i)) if i < i_stop else (PAST_THE_END, 0.0)
        in_b, b_value = (element(B.indices, j), element(B.values, j)) if j < j_stop else (PAST_THE_END, 0.0)
        lane = min(in_a, in_b) & (SUMS - 1)
        at = element(ends, lane)
        put(ends, lane, at + SUMS)
        length = max(length, at + 1)
        put(dense, at, a_value * (in_a <= in_b))
        put(dense, second + at, b_value * (in_b <= in_a))
        i, j = i + (in_a <= in_b), j + (in_b <= in_a)
    distance = measure(metric, dense, 0, dense, second, length)
    for at in range(0, length, SUMS):
        store(dense, at, splat(0.0, SUMS))
        store(dense, second + at, splat(0.0, SUMS))
    return distance


@by_type
def add_overlap(metric: Metric, sums: Vector, values: Vector, own: float) -> Vector:
    return fma(values, own, sums)


@add_overlap.register(Manhattan)
def _(metric: Metric, sums: Vector, values: Vector, own: float) -> Vector:
    return sums + abs(minimum(maximum(values, min(own, 0.0)), max(own, 0.0)))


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


@inlined
def thresholds(
    metric: Metric, ties: Ties, size: float, entries: int, best: Best, query: int
) -> tuple[float, float, bool]:
    """The slope and offset of `_least_overlap` for the query as it stands; whether a row must share a column.

    No pair has more than so many `entries`.
    """
    error = 2 * (entries + SUMS) * EPSILON
    distance, is_full = worst(best, query), element(best.rows, query * best.rows.shape[1]) != NO_ROW
    slope, offset = _least_overlap(
        _narrowed(metric, entries), distance * (1 - ties.gap * is_full), size, error
    )
    return slope, offset, distance < ties.apart or (is_full and distance == ties.apart)


@kernel
def _pairwise_row(a: int, metric: Metric, A: SparseRows, B: SparseRows, out: Array) -> None:
    scratch = new_pair_scratch(A.longest + B.longest)
    for b in range(out.shape[1]):
        out[a, b] = measure_pair(metric, A.by_row, a, B.by_row, b, scratch)


def pairwise_sparse(metric: Metric, A: SparseRows, B: SparseRows, out: Array, n_jobs: int | None) -> None:
    run_tasks(_pairwise_row, len(out), (metric, A, B, out), work=out.size * 100, n_jobs=n_jobs)
