"""Search in a table of distances: the user's, with `metric="precomputed"`, or one that SciPy fills."""

import math
from collections.abc import Iterator

import numpy as np

from fastclf._core.arrays import Matrix
from fastclf.kernels._neighbors.heap import NO_ROW, Best
from fastclf.kernels._runtime.compile import Array

from .distances import Distance
from .index import Index, as_dense

TABLE_CELLS = 1 << 20  # 8 MB of distances, and a few times that to sort them where all tie


def keep_nearest(Q: Matrix, best: Best, radius: float) -> None:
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

    def nearest(
        self, Q: Matrix, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        _refuse_negatives(Q)
        keep_nearest(Q, best, radius)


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

    def nearest(
        self, Q: Matrix, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        for part, table in scipy_tables(self.distance, as_dense(Q), self.matrix):
            keep_nearest(table, Best(best.distances[part], best.rows[part]), radius)
