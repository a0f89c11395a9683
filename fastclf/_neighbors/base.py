"""What the neighbour estimators share: fitting an index, and the queries that return rows."""

from typing import Any

import numpy as np

from .._design.design import Design
from .._design.options import DesignOptions
from .._design.scaling import column_moments
from .._estimator import Estimator
from .._input.arrays import Matrix
from .._input.coded import Coded
from .._parameters import check_choice, check_integer
from .._search.distances import Distance
from .._search.index import Index, restore_matrix
from .._sklearn import csr_type
from .._state import State
from ..kernels._compile import Array
from .fitting import make_index
from .search import Neighborhoods, Search

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
GRAPH_MODES = ("connectivity", "distance")


class NeighborsModel(Estimator):
    n_neighbors: Any
    algorithm: str
    leaf_size: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None

    def _distance(self) -> Distance:
        """Checks the parameters of the search."""
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        check_integer("leaf_size", self.leaf_size)
        distance = Distance.parse(self.metric, self.p, self.metric_params)
        if self.standardize and distance.name == "precomputed":
            raise ValueError("standardize=True scales columns, so it cannot apply to precomputed distances.")
        return distance

    def _fit_rows(self, X: Any) -> Matrix:
        """Index a copy of the rows. Returns them as they were encoded, before any scaling."""
        distance = self._distance()
        design, rows = Design.learn(X, DesignOptions.of(self))
        is_scaled_anew = self.standardize and not rows.is_sparse
        encoded = rows.read() if is_scaled_anew else rows.read_own()
        encoded = encoded.toarray() if isinstance(encoded, Coded) else encoded
        if self.standardize:
            design = design.with_moments(*column_moments(encoded, None, self.n_jobs))
        matrix = encoded if design.scaling is None else design.scaling.apply(encoded)
        self._adopt_design(design)
        self._adopt(make_index(matrix, distance, self.algorithm))
        return encoded

    def _adopt(self, index: Index) -> None:
        self._index = index
        self.n_samples_fit_ = index.n_rows
        name, p, options = index.distance
        self.effective_metric_ = name
        self.effective_metric_params_ = dict(options or ({"p": p} if name == "minkowski" else {}))

    def _search(self, X: Any) -> Search:
        self._require_fitted()
        return Search(self._index, self._design.scaling, None if X is None else self._rows(X), self.n_jobs)

    def _count(self, n_neighbors: Any = None) -> int:
        return check_integer("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The nearest training rows of each query, ordered by distance and then by row.

        Parameters
        ----------
        X : array, sparse matrix or frame, optional
            The queries. None queries the training rows, and leaves each out of its own answer.
        n_neighbors : int, optional
            How many to find, if not the model's own number.
        return_distance : bool
            Whether to return the distances too.

        Returns
        -------
        distances : float64 array of shape (queries, n_neighbors)
            Only with `return_distance`.
        indices : int64 array of shape (queries, n_neighbors)
        """
        distances, rows = self._search(X).nearest(self._count(n_neighbors))
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The answer of `kneighbors` as a CSR matrix (queries, training rows), of ones or of distances."""
        check_choice("mode", mode, GRAPH_MODES)
        distances, rows = self.kneighbors(X, n_neighbors)
        starts: Array = np.arange(0, rows.size + 1, rows.shape[1])
        return self._graph(Neighborhoods(distances.ravel(), rows.ravel(), starts), mode)

    def _graph(self, found: Neighborhoods, mode: str) -> Any:
        values = found.distances if mode == "distance" else np.ones(len(found.rows))
        return csr_type()((values, found.rows, found.starts), (len(found.starts) - 1, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _export(self) -> dict[str, Any]:
        return {"metric": self._index.distance.export(), **self._index.export()}

    def _restore(self, state: State) -> None:
        matrix = restore_matrix(state, self._design.n_terms)
        self._adopt(make_index(matrix, Distance.restore(state.group("metric")), self.algorithm))
