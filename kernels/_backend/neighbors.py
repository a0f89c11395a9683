"""Distances, selection and votes, by the direct scan's kernels run one task after another."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float64, int64

from .._metrics.angles import SAFE_LENGTH, Cosine
from .._metrics.base import Metric, measure
from .._neighbors.heap import Best, clear, finish, offer
from .._neighbors.scan.direct import QUERY_BLOCKS, pairwise_rows, pairwise_tasks, search_rows
from .._neighbors.scope import Scope
from .._neighbors.split import Split
from .._neighbors.vote import winners
from .._runtime.compile import Array, Function, chosen_by_types, inlined, kernel, shared
from .._runtime.simd import element, put
from .arguments import (
    METRICS,
    as_count,
    as_matrix,
    as_metric,
    as_vector,
    or_else,
    require_array,
    require_usable,
)

EUCLIDEAN, MANHATTAN = METRICS["euclidean"], METRICS["manhattan"]
QUERY_BLOCK = QUERY_BLOCKS[1]


class Neighbors(NamedTuple):
    """Each is (queries, k), nearest first."""

    distances: Array
    indices: Array


@inlined
def _distance(metric: Metric, a: Array, b: Array) -> float:
    if len(a) != len(b):
        raise ValueError("a and b must have the same length.")
    return measure(metric, a, 0, b, 0, len(a))


@kernel
def distance(metric: Metric, a: Array, b: Array) -> float:
    return _distance(metric, a, b)


def euclidean(a: Array, b: Array) -> float:
    return _distance(EUCLIDEAN, as_vector(a), as_vector(b))


def manhattan(a: Array, b: Array) -> float:
    return _distance(MANHATTAN, as_vector(a), as_vector(b))


@kernel
def _require_comparable(A: Array, B: Array) -> None:
    if A.shape[1] != B.shape[1] or A.shape[1] == 0:
        raise ValueError("Both arrays must have the same number of columns, and at least one.")
    require_usable(A)
    require_usable(B)


@kernel
def _within_safe_length(X: Array) -> Array:
    """`X`, or a copy with extreme rows rescaled by powers of two, which changes no cosine."""
    safe = X
    for row in range(len(X)):
        largest = 0.0
        for j in range(X.shape[1]):
            largest = max(largest, abs(X[row, j]))
        if largest and not 1 / SAFE_LENGTH <= largest <= SAFE_LENGTH / X.shape[1]:
            safe = X.copy() if safe is X else safe
            for j in range(X.shape[1]):
                safe[row, j] = math.ldexp(X[row, j], -math.frexp(largest)[1])
    return safe


@chosen_by_types
def comparable(metric: Any, X: Any) -> Function:
    if metric.instance_class is Cosine and X.dtype == float64:
        return lambda metric, X: _within_safe_length(X)
    return lambda metric, X: X


@shared
def every_row() -> Scope:
    return Scope(np.inf, np.empty(0, np.uint8), np.empty(0, np.int64), 1.0)


@shared
def require_k(k: int, X: Array) -> None:
    if not 1 <= k <= len(X):
        raise ValueError("k must be between 1 and the number of rows of X.")


@kernel
def _all_distances(metric: Metric, A: Array, B: Array) -> Array:
    _require_comparable(A, B)
    A, B = comparable(metric, A), comparable(metric, B)
    out = np.empty((len(A), len(B)))
    for task in range(pairwise_tasks(A, B)):
        pairwise_rows(task, metric, A, B, out)
    return out


def pairwise_distances(X: Array, Y: Array | None = None, metric: str = "euclidean") -> Array:
    A = as_matrix(X)
    return _all_distances(as_metric(metric), A, as_matrix(or_else(Y, A)))


@kernel
def _search(metric: Metric, X: Array, Q: Array, k: int) -> Neighbors:
    _require_comparable(X, Q)
    require_k(k, X)
    X, Q = comparable(metric, X), comparable(metric, Q)
    best = Best(np.empty((len(Q), k)), np.empty((len(Q), k), np.int64))
    split = Split(int64(QUERY_BLOCK), int64(1), every_row())
    for task in range(-(-len(Q) // QUERY_BLOCK)):
        search_rows(task, split, metric, X, Q, best)
    return Neighbors(best.distances, best.rows)


def kneighbors(X: Array, queries: Array, k: int, metric: str = "euclidean") -> Neighbors:
    return _search(as_metric(metric), as_matrix(X), as_matrix(queries), as_count(k))


@kernel
def smallest(values: Array, k: int) -> Array:
    """The positions of the k smallest, ordered by (value, position)."""
    if not 1 <= k <= len(values):
        raise ValueError("k must be between 1 and the number of values.")
    best, heap = Best(np.empty((1, k)), np.empty((1, k), np.int64)), int64(0)
    clear(best, heap, np.inf)
    for at in range(len(values)):
        value = np.float64(element(values, at))
        if value != value:
            raise ValueError("NaN has no place in an order. Drop it, or replace it by infinity.")
        offer(best, heap, value, at)
    finish(best, heap)
    return best.rows[0]


def top_k(values: Array, k: int) -> Array:
    return smallest(as_vector(values), as_count(k))


@kernel
def _winning_position(labels: Array) -> int:
    """Where the commonest label stands. Its code is its first place in sorted order."""
    k = len(labels)
    if k == 0:
        raise ValueError("A vote needs at least one label.")
    order, codes, code = smallest(labels, k), np.empty(k, np.int32), 0
    for place in range(k):
        if labels[order[place]] != labels[order[code]]:
            code = place
        put(codes, order[place], code)
    counts, winner = np.empty(1, np.int64), np.empty((1, 1), np.int64)
    counts[0] = k
    winners(int64(0), order.reshape(1, k), np.empty((0, 0)), codes, k, counts, np.bool_(False), winner)
    return order[winner[0, 0]]


@chosen_by_types
def _vote(labels: Any) -> Function:
    def of_each_row(labels: Array) -> Array:
        values, out = as_matrix(labels), np.empty(len(labels), labels.dtype)
        for row in range(len(out)):
            out[row] = labels[row, _winning_position(values[row])]
        return out

    require_array(labels, 1, 2)
    return of_each_row if labels.ndim == 2 else lambda labels: labels[_winning_position(as_vector(labels))]


def majority_vote(labels: Array) -> Any:
    return _vote(labels)
