"""The training rows of a neighbours model, and the search among them."""

import functools
import math
from typing import Any

import numpy as np

from .._input.arrays import Matrix
from .._state import State
from ..kernels._columns import MAX_MAGNITUDE, all_within
from ..kernels._compile import Array
from ..kernels._neighbors.direct import direct_cycles, search_rows
from ..kernels._neighbors.heap import Best
from ..kernels._neighbors.metrics import Cosine, Euclidean, Metric
from ..kernels._neighbors.split import Split
from .distances import Distance
from .filters import PROJECTED_FORMATS, Filter, formats_for
from .planner import Planner, Request
from .projection import FITTED_ROWS, MIN_COLUMNS, Projection
from .routes import CALL_CYCLES, Direct, KdTree, Route

MAX_TREE_COLUMNS = 48
MAX_FILTER_COLUMNS = 1 << 17  # the bounds on sums of float32 hold well beyond this
MIN_FILTER_ROWS = 256


class Index:
    """`matrix` holds the rows as distances see them: encoded, scaled and `Distance.prepare`d."""

    def __init__(self, matrix: Matrix, distance: Distance) -> None:
        self.matrix, self.distance = matrix, distance
        self.n_rows: int = matrix.shape[0]
        self.metric = distance.metric(matrix.shape[1])

    def conform(self, queries: Matrix) -> Matrix:
        """The same values, in the storage that `nearest` takes."""
        raise NotImplementedError

    def nearest(
        self, Q: Matrix, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        """Fill `best` with each query's nearest rows within `radius`, and any spare slots with NO_ROW.

        There are no more slots than rows. `upcoming` more queries are known to follow.
        """
        raise NotImplementedError

    def export(self) -> dict[str, Any]:
        matrix = self.matrix
        if isinstance(matrix, np.ndarray):
            return {"rows": matrix}
        return {"sparse_rows": {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}}


def restore_matrix(state: State, columns: int) -> Matrix:
    """The reverse of `Index.export`."""
    if not state.has("sparse_rows"):
        values = matrix = state.array("rows", (None, columns), np.float32, np.float64, finite=False)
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
    state.require(all_within(values, MAX_MAGNITUDE, None), "has NaN or too large a value in its rows")
    return matrix


def routes_for(metric: Metric, X: Array, algorithm: str) -> list[Route]:
    """In the order in which they pass on the queries that they cannot answer."""
    n, d = X.shape
    routes: list[Route] = []
    if not isinstance(metric, Cosine):
        if algorithm == "kd_tree":
            return [KdTree(metric, X)]
        if algorithm != "brute" and d <= MAX_TREE_COLUMNS:
            routes.append(KdTree(metric, X))
    if n >= MIN_FILTER_ROWS and d <= MAX_FILTER_COLUMNS:
        filters: list[Route] = [Filter(metric, X, format) for format in formats_for(metric, d)]
        if d >= MIN_COLUMNS and n >= 2 * FITTED_ROWS and isinstance(metric, Euclidean | Cosine):
            first = Projection(metric, X, PROJECTED_FORMATS[0])
            filters[:0] = [first, *(Projection(metric, X, format, first) for format in PROJECTED_FORMATS[1:])]
        routes = filters + routes
    return [*routes, Direct(metric, X)]


class DenseIndex(Index):
    def __init__(self, matrix: Array, distance: Distance, algorithm: str) -> None:
        super().__init__(matrix, distance)
        self._algorithm = algorithm

    @functools.cached_property
    def _planner(self) -> Planner:
        return Planner(routes_for(self.metric, self.matrix, self._algorithm))

    def conform(self, queries: Matrix) -> Array:
        if not isinstance(queries, np.ndarray):
            return queries.toarray()
        return queries.astype(np.float64) if queries.itemsize < self.matrix.itemsize else queries

    def nearest(
        self, Q: Array, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        queries, k = best.rows.shape
        cycles = (queries + upcoming) * direct_cycles(self.metric, self.matrix, queries, k)
        if cycles < 2 * CALL_CYCLES and self._algorithm != "kd_tree":  # planning would cost more
            search_rows(0, Split(queries, 1, radius), self.metric, self.matrix, Q, best)
        else:
            self._planner.search(Q, best, Request(k, radius, n_jobs), upcoming)
