"""The metrics that are ratios: of sums of gaps, and of counts of the columns in which rows are not zero."""

from typing import Any, NamedTuple

from .._runtime.compile import Array, inlined
from .._runtime.simd import select, splat, total
from .base import SUMS, UNDEFINED, Metric, chunk, measure

SET_METRICS = ("hamming", "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
HAMMING, JACCARD, DICE, ROGERS_TANIMOTO, RUSSELL_RAO, SOKAL_SNEATH, YULE = range(len(SET_METRICS))


class BrayCurtis(NamedTuple):
    unused: int = 0  # Numba needs a field


class Canberra(NamedTuple):
    unused: int = 0


class Sets(NamedTuple):
    kind: int  # a position in SET_METRICS. They differ only after the counting, so they share their kernels
    columns: float


@measure.register(BrayCurtis)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    gaps = sizes = splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        u, v = chunk(A, a + j, d - j), chunk(B, b + j, d - j)
        gaps, sizes = gaps + abs(u - v), sizes + abs(u + v)
    return total(gaps) / total(sizes) if total(sizes) > 0 else UNDEFINED


@measure.register(Canberra)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    sums = splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        u, v = chunk(A, a + j, d - j), chunk(B, b + j, d - j)
        sizes = abs(u) + abs(v)
        sums = sums + select(sizes > 0.0, abs(u - v) / sizes, 0.0)
    return total(sums)


@inlined
def set_ratio(metric: Sets, both: Any, a_size: Any, b_size: Any) -> tuple[Any, Any]:
    """The numerator and denominator for two sets with `both` in common, as numbers or as vectors."""
    a_only, b_only = a_size - both, b_size - both
    differing = a_only + b_only
    columns = both - both + metric.columns
    if metric.kind == HAMMING:
        return differing, columns
    if metric.kind == JACCARD:
        return differing, differing + both
    if metric.kind == DICE:
        return differing, differing + 2.0 * both
    if metric.kind == ROGERS_TANIMOTO:
        return 2.0 * differing, columns + differing
    if metric.kind == RUSSELL_RAO:
        return columns - both, columns
    if metric.kind == SOKAL_SNEATH:
        return 2.0 * differing, 2.0 * differing + both
    return 2.0 * a_only * b_only, both * (columns - both - differing) + a_only * b_only


@inlined
def set_distance(metric: Sets, both: float, a_size: float, b_size: float) -> float:
    numerator, denominator = set_ratio(metric, both, a_size, b_size)
    if denominator > 0:
        return numerator / denominator
    return 0.0 if (metric.kind == JACCARD) | (metric.kind == YULE) else UNDEFINED


@measure.register(Sets)
def _(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    both = a_sizes = b_sizes = splat(0.0, SUMS)
    ones = splat(1.0, SUMS)
    for j in range(0, d, SUMS):
        u = select(chunk(A, a + j, d - j) == 0.0, 0.0, ones)
        v = select(chunk(B, b + j, d - j) == 0.0, 0.0, ones)
        both, a_sizes, b_sizes = both + u * v, a_sizes + u, b_sizes + v
    return set_distance(metric, total(both), total(a_sizes), total(b_sizes))
