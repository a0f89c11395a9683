"""The training rows of a neighbours model: what every kind of index offers, and how rows are saved."""

import math
from typing import Any

import numpy as np

from fastclf._core.matrices import Matrix
from fastclf._core.memory import require_memory
from fastclf._core.state import State
from fastclf.kernels._data.column_checks import MAX_MAGNITUDE, all_within
from fastclf.kernels._metrics.narrow import NARROW_TYPES, all_finite
from fastclf.kernels._neighbors.heap import NO_ROW, Best, empty_best, merge_parts
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import compiling_for_threads

from .distances import Distance
from .masks import Mask, Request, scope_of
from .sample import scattered_rows

PREPARED_MARGIN = 4  # calls of this many times the queries that were announced still build nothing
REHEARSED_QUERIES = (16, 1024)  # the fewest and the most rows that stand for the queries to come


class Index:
    """Rows that are encoded, scaled and `Distance.prepare`d. An index never changes its rows."""

    may_fail = False  # whether an answer can hold distances that are UNDEFINED or infinite
    is_sparse = False  # whether queries that are sparse or `Coded` stay so
    is_borrowed = False  # whether the rows belong to the caller or to a mapped file
    _prepared_queries = 0  # calls of no more build and compile nothing

    def __init__(self, matrix: Matrix, distance: Distance) -> None:
        self._matrix, self.distance = matrix, distance
        self.n_rows, self.n_columns = matrix.shape

    @property
    def matrix(self) -> Matrix:
        return self._matrix

    def take(self, rows: Array | slice) -> Matrix:
        """Some of the rows, in rising order."""
        return self._matrix[rows]

    def conform(self, Q: Matrix) -> Matrix:
        """Queries as this index's kernels take them."""
        return Q

    def search(
        self,
        Q: Matrix,
        best: Best,
        *,
        radius: float = math.inf,
        upcoming: int = 0,
        mask: Mask | None = None,
        own: Array | None = None,
        n_jobs: int | None,
    ) -> None:
        """Fill `best` with each query's nearest rows within `radius`, and any spare slots with NO_ROW.

        Only rows that `mask` allows are found, and query i never finds the row `own[i]`. `Q` is encoded and
        scaled, in any storage. There are no more slots than rows. `upcoming` more queries will follow.
        """
        if mask is not None and mask.count == 0:
            best.distances[:], best.rows[:] = radius, NO_ROW
            return
        self.answer(Q, best, Request(best.rows.shape[1], scope_of(radius, mask, own), n_jobs, upcoming), mask)

    def answer(self, Q: Matrix, best: Best, request: Request, mask: Mask | None = None) -> None:
        """What each kind of index does for `search`. The request holds the mask too, as kernels take it."""
        raise NotImplementedError

    def _is_prepared(self, queries: int, request: Request) -> bool:
        return queries + request.upcoming <= self._prepared_queries

    def prepare(self, n_queries: int, k: int, n_jobs: int | None) -> None:
        """Build and compile what calls of about so many queries will use. Rows stand for the queries."""
        fewest, most = REHEARSED_QUERIES
        rows = np.sort(scattered_rows(self.n_rows, min(most, max(fewest, n_queries))))
        request = Request(min(k, self.n_rows), scope_of(math.inf, None, rows), n_jobs)
        with compiling_for_threads():
            merge_parts(empty_best(1, 1), math.inf, empty_best(1, 1))
            self._prepare(self.take(rows), request, n_queries)
        self._prepared_queries = max(self._prepared_queries, PREPARED_MARGIN * n_queries)

    def _prepare(self, Q: Matrix, request: Request, n_queries: int) -> None:
        """For calls of `n_queries` that are like `Q`."""

    def graph(
        self, k: int, n_jobs: int | None, mask: Mask | None = None, keeps_self: bool = True
    ) -> Best | None:
        """The answer for all the rows as queries, if there is a quicker way to it than `search`."""
        return None

    def export(self) -> dict[str, Any]:
        matrix = self.matrix
        if isinstance(matrix, np.ndarray):
            return {"rows": matrix}
        return {"sparse_rows": {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}}


def as_dense(matrix: Matrix) -> Array:
    if isinstance(matrix, np.ndarray):
        return matrix
    n, d = matrix.shape
    require_memory(8 * n * d, f"{n:,} dense rows of {d:,} terms", "Use a metric that takes sparse rows.")
    return matrix.toarray()


def restore_matrix(state: State, columns: int, n_jobs: int | None) -> Matrix:
    """The reverse of `Index.export`."""
    if not state.has("sparse_rows"):
        dtypes = (np.float32, np.float64, *NARROW_TYPES)
        values = matrix = state.array("rows", (None, columns), *dtypes, finite=False)
    else:
        from scipy.sparse import csr_array

        state = state.group("sparse_rows")
        values = state.array("values", (None,), np.float64)
        indices = state.indices("columns", values.shape, columns)
        starts = state.indices("starts", (None,), len(values) + 1)
        is_ordered = len(starts) > 1 and starts[0] == 0 and (np.diff(starts) >= 0).all()
        state.require(is_ordered and starts[-1] == len(values), "has 'starts' out of order")
        matrix = csr_array((values, indices, starts), (len(starts) - 1, columns))
        state.require(matrix.has_canonical_format, "has 'columns' out of order")
    state.require(matrix.shape[0] > 0, "has no training rows")
    is_usable = (
        all_finite(values) if values.dtype in NARROW_TYPES else all_within(values, MAX_MAGNITUDE, n_jobs)
    )
    state.require(is_usable, "has NaN or too large a value in its rows")
    return matrix
