"""Search in a table of distances: the user's, with `metric="precomputed"`, or one that SciPy fills."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclf._core.matrices import Matrix
from fastclf.kernels._neighbors.heap import NO_ROW, Best
from fastclf.kernels._neighbors.scope import Scope
from fastclf.kernels._runtime.compile import Array

from .distances import Distance
from .index import Index, as_dense
from .masks import Mask, Request, among
from .merging import renumbered

TABLE_CELLS = 1 << 20  # 8 MB of distances, and a few times that to sort them where all tie


def _are_admitted(scope: Scope, queries: Array, rows: Array) -> Any:
    is_allowed = scope.allowed[rows] != 0 if len(scope.allowed) else np.True_
    return is_allowed & (scope.own[queries] != rows) if len(scope.own) else is_allowed


def keep_nearest(Q: Matrix, best: Best, scope: Scope) -> None:
    """Fill `best` from each query's row of distances."""
    (queries, k), radius = best.rows.shape, scope.radius
    if isinstance(Q, np.ndarray):
        is_admitted = _are_admitted(scope, np.arange(queries)[:, None], np.arange(Q.shape[1]))
        table, last = np.where(is_admitted, Q, np.inf), min(k, Q.shape[1]) - 1
        table.partition(last)
        limits = np.minimum(table[:, last, None], radius, dtype=np.float64)
        owners, rows = np.nonzero((limits >= Q) & is_admitted)
        distances = Q[owners, rows]
    else:
        owners = np.repeat(np.arange(queries), np.diff(Q.indptr))
        is_near = (Q.data <= radius) & _are_admitted(scope, owners, Q.indices)
        owners, rows, distances = owners[is_near], Q.indices[is_near], Q.data[is_near]
    order = np.lexsort((rows, distances, owners))
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    is_kept = ranks < k
    slots, kept = (owners[is_kept], ranks[is_kept]), order[is_kept]
    best.distances[:], best.rows[:] = radius, NO_ROW
    best.distances[slots], best.rows[slots] = distances[kept], rows[kept]


def _refuse_negatives(table: Matrix) -> None:
    if (table if isinstance(table, np.ndarray) else table.data).min(initial=0) < 0:
        raise ValueError("Negative values in data passed to precomputed distance matrix.")


class PrecomputedIndex(Index):
    """In a sparse matrix, only the stored entries are neighbours."""

    def __init__(self, matrix: Matrix, distance: Distance) -> None:
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"Precomputed matrix must be square. Input has shape {matrix.shape}.")
        _refuse_negatives(matrix)
        super().__init__(matrix, distance)
        self.is_sparse = not isinstance(matrix, np.ndarray)

    def answer(self, Q: Matrix, best: Best, request: Request, mask: Mask | None = None) -> None:
        _refuse_negatives(Q)
        keep_nearest(Q, best, request.scope)


def scipy_tables(distance: Distance, A: Array, B: Array) -> Iterator[tuple[slice, Array]]:
    """The distances from each block of A's rows to all of B's."""
    from scipy.spatial.distance import cdist

    A, B = (rows.astype(np.float64, copy=False) for rows in (A, B))
    height = max(1, TABLE_CELLS // max(1, len(B)))
    for top in range(0, len(A), height):
        table = cdist(A[top : top + height], B, distance.name, **distance.options)
        is_usable = (table >= 0) & (table < np.inf)
        if not is_usable.all():
            i, j = np.unravel_index(is_usable.argmin(), table.shape)
            raise ValueError(
                f"metric={distance.name!r} gives the distance {table[i, j]} from {A[top + i]} to row {j}, "
                f"{B[j]}. Drop the rows on which it is undefined, or use another metric."
            )
        yield slice(top, top + height), table


class ScipyIndex(Index):
    """Measures every pair, a few queries at a time, on one thread."""

    def answer(self, Q: Matrix, best: Best, request: Request, mask: Mask | None = None) -> None:
        """The metric is never asked about a row that the mask hides, on which it may be undefined."""
        rows = np.arange(self.n_rows) if mask is None else np.flatnonzero(mask.allowed)
        X, scope = self.matrix if mask is None else self.matrix[rows], among(request.scope, rows)
        for part, table in scipy_tables(self.distance, as_dense(Q), X):
            keep_nearest(table, Best(best.distances[part], best.rows[part]), scope.of_queries(part))
        best.rows[:] = renumbered(best.rows, rows)
