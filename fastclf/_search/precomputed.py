"""Search in a table of distances, which the user gives with `metric="precomputed"`, or a formula fills."""

import math

import numpy as np

from .._input.arrays import Matrix
from ..kernels._neighbors.heap import NO_ROW, Best
from .distances import Distance
from .formulas import check_rows, distance_tables
from .index import Index


def _keep_nearest(Q: Matrix, best: Best, radius: float) -> None:
    """Fill `best` from each query's row of distances."""
    queries, k = best.rows.shape
    if isinstance(Q, np.ndarray):
        limits = np.minimum(np.partition(Q, k - 1)[:, k - 1 : k], radius, dtype=np.float64)
        owners, rows = np.nonzero(limits >= Q)
        distances = Q[owners, rows]
    else:
        is_near = Q.data <= radius
        owners = np.repeat(np.arange(queries), np.diff(Q.indptr))[is_near]
        rows, distances = Q.indices[is_near], Q.data[is_near]
    order = np.lexsort((rows, distances, owners))
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    is_kept = ranks < k
    slots, kept = (owners[is_kept], ranks[is_kept]), order[is_kept]
    best.distances[:], best.rows[:] = radius, NO_ROW
    best.distances[slots], best.rows[slots] = distances[kept], rows[kept]


class PrecomputedIndex(Index):
    """In a sparse matrix, only the stored entries are neighbours."""

    def __init__(self, matrix: Matrix, distance: Distance) -> None:
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"Precomputed matrix must be square. Input has shape {matrix.shape}.")
        super().__init__(self.conform(matrix), distance)

    def conform(self, queries: Matrix) -> Matrix:
        if (queries if isinstance(queries, np.ndarray) else queries.data).min(initial=0) < 0:
            raise ValueError("Negative values in data passed to precomputed distance matrix.")
        return queries

    def nearest(
        self, Q: Matrix, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        _keep_nearest(Q, best, radius)


class FormulaIndex(Index):
    """Measures every pair, a few queries at a time, on one thread."""

    def __init__(self, matrix: Matrix, distance: Distance) -> None:
        self._formula = distance.name, distance.options or {}
        check_rows(*self._formula, matrix)
        super().__init__(matrix.astype(np.float64, copy=False), distance)

    def conform(self, queries: Matrix) -> Matrix:
        queries = queries if isinstance(queries, np.ndarray) else queries.toarray()
        check_rows(*self._formula, queries)
        return queries

    def nearest(
        self, Q: Matrix, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        for part, table in distance_tables(*self._formula, Q, self.matrix):
            _keep_nearest(table, Best(best.distances[part], best.rows[part]), radius)
