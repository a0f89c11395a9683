"""Search among sparse training rows."""

import functools
import math

import numpy as np

from .._input.arrays import Matrix
from ..kernels._neighbors.heap import Best
from ..kernels._neighbors.metrics import Manhattan, Metric
from ..kernels._neighbors.sparse import Compressed, SparseRows, search_sparse
from .index import Index


def as_sparse(matrix: Matrix) -> Matrix:
    from scipy.sparse import csr_array

    return csr_array(matrix, dtype=np.float64) if isinstance(matrix, np.ndarray) else matrix


def _compressed(matrix: Matrix) -> Compressed:
    return Compressed(matrix.data, matrix.indices, matrix.indptr.astype(np.int64))


def sparse_rows(metric: Metric, matrix: Matrix) -> SparseRows:
    n, lengths = matrix.shape[0], np.diff(matrix.indptr)
    terms = np.abs(matrix.data) if isinstance(metric, Manhattan) else np.square(matrix.data)
    sizes = np.bincount(np.repeat(np.arange(n), lengths), terms, n).astype(np.float64, copy=False)
    return SparseRows(_compressed(matrix), sizes, int(lengths.max(initial=0)))


class SparseIndex(Index):
    @functools.cached_property
    def _by_row_and_column(self) -> tuple[SparseRows, Compressed]:
        return sparse_rows(self.metric, self.matrix), _compressed(self.matrix.tocsc())

    def conform(self, queries: Matrix) -> Matrix:
        return as_sparse(queries)

    def nearest(
        self, Q: Matrix, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        search_sparse(
            self.metric, *self._by_row_and_column, sparse_rows(self.metric, Q), radius, best, n_jobs
        )
