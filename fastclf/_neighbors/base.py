"""What the neighbour estimators share: fitting an index, and the queries that return rows."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclf._core.arrays import as_array
from fastclf._core.parameters import check_choice, check_flag, check_integer
from fastclf._core.sklearn_hooks import csr_type
from fastclf._core.state import State
from fastclf._core.targets import is_reordered, pandas_index, warn_of_other_order
from fastclf._data.design.options import DesignOptions
from fastclf._data.model import Estimator
from fastclf.kernels._runtime.compile import Array

from .fitting import extend_index, fit_index
from .queries import Neighborhoods, Search
from .search.building import make_index
from .search.distances import Distance
from .search.index import Index, restore_matrix
from .search.subset import Subset

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
GRAPH_MODES = ("connectivity", "distance")


def distance_of(model: "NeighborsModel") -> Distance:
    """Checks the parameters of the search."""
    check_choice("algorithm", model.algorithm, ALGORITHMS)
    check_integer("leaf_size", model.leaf_size)
    distance = Distance.parse(model.metric, model.p, model.metric_params)
    if model.standardize and distance.name == "precomputed":
        raise ValueError("standardize=True scales columns, so it cannot apply to precomputed distances.")
    return distance


def as_mask(where: Any, n: int) -> Array:
    mask = as_array(where, "where")
    if mask.dtype != bool or mask.shape != (n,):
        raise ValueError(
            f"where must be a boolean mask with a value for each of the {n} training rows, and no gaps. "
            f"Got {mask.dtype} of shape {mask.shape}."
        )
    return mask


class NeighborsModel(Estimator):
    n_neighbors: Any
    algorithm: str
    copy: bool
    leaf_size: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    _row_labels: Any = None  # only to check `where`, and not saved

    def _fit_rows(self, X: Any) -> None:
        distance, copy = distance_of(self), check_flag("copy", self.copy)
        design, index = fit_index(X, DesignOptions.of(self), distance, self.algorithm, copy)
        self._adopt_design(design)
        self._adopt(index)
        self._row_labels = pandas_index(X)

    def _resume(self) -> bool:
        """In a draft, take over the earlier fit so as to add to it. Returns whether there was one."""
        earlier = self._previous
        vars(self).update({name: vars(earlier)[name] for name in earlier._learned & vars(earlier).keys()})
        return self.__sklearn_is_fitted__()

    @contextlib.contextmanager
    def _counting_dropped(self) -> Iterator[None]:
        """`on_complete_rows` counts the rows of one call, and this adds those of the calls before."""
        earlier, self._n_dropped = self._n_dropped, 0
        yield
        self._n_dropped += earlier

    def _add_rows(self, X: Any) -> int:
        """Returns how many."""
        if self.effective_metric_ == "precomputed":
            raise ValueError("partial_fit cannot add to precomputed distances. Fit on the larger matrix.")
        rows = self._rows(X)
        self._adopt(extend_index(self._index, self._design.scaling, rows, self.algorithm))
        return len(rows)

    def _adopt(self, index: Index) -> None:
        self._index = index
        self.n_samples_fit_ = index.n_rows
        self.effective_metric_ = index.distance.name
        self.effective_metric_params_ = dict(index.distance.options)

    def _search(self, X: Any, where: Any = None) -> Search:
        self._require_fitted()
        if where is not None and is_reordered(self._row_labels, pandas_index(where)):
            warn_of_other_order("the training rows", "where", "pass where.loc[X.index]")
        index = (
            self._index
            if where is None
            else Subset(self._index, as_mask(where, self.n_samples_fit_), self.algorithm)
        )
        return Search(index, self._design.scaling, None if X is None else self._rows(X), self.n_jobs)

    def _count(self, n_neighbors: Any = None) -> int:
        return check_integer("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        where: Any = None,
    ) -> Any:
        """The nearest training rows of each query, ordered by distance and then by row.

        Parameters
        ----------
        X : array, sparse matrix or frame, optional
            The queries. None queries the training rows, and leaves each out of its own answer.
        n_neighbors : int, optional
            How many to find, if not the model's own number.
        return_distance : bool
            Whether to return the distances too.
        where : boolean array of shape (training rows,), optional
            The rows that may be found. Indices still count all the rows.

        Returns
        -------
        distances : float64 array of shape (queries, n_neighbors)
            Only with `return_distance`.
        indices : int64 array of shape (queries, n_neighbors)
        """
        distances, rows = self._search(X, where).nearest(self._count(n_neighbors))
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity", *, where: Any = None
    ) -> Any:
        """The answer of `kneighbors` as a CSR matrix (queries, training rows), of ones or of distances."""
        check_choice("mode", mode, GRAPH_MODES)
        distances, rows = self.kneighbors(X, n_neighbors, where=where)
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
        matrix = restore_matrix(state, self._design.n_terms, self.n_jobs)
        is_mapped = isinstance(matrix, np.ndarray) and not matrix.flags.writeable
        self._adopt(make_index(matrix, Distance.restore(state.group("metric")), self.algorithm, is_mapped))
