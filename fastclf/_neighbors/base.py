"""What the neighbour estimators share: the queries that return rows, and preparing for them."""

from typing import Any, Self

import numpy as np

from fastclf._core.arrays import as_array
from fastclf._core.estimator import all_or_nothing
from fastclf._core.parameters import check_choice, check_integer
from fastclf._core.sklearn_hooks import csr_type
from fastclf._core.targets import is_reordered, pandas_index, refuse_other_order
from fastclf.kernels._data.copies import as_int32, ones
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import compiling_for_threads

from .numbering import NO_NEIGHBOR
from .preparing import compile_around_search
from .queries import Neighborhoods, Search
from .search.groups import GroupLabels
from .storing import StoredRows

GRAPH_MODES = ("connectivity", "distance")
USUAL_NEIGHBORS = 5  # to prepare for, where the model names no number


def as_mask(where: Any, n: int) -> Array:
    mask = as_array(where, "where")
    if mask.dtype != bool or mask.shape != (n,):
        raise ValueError(
            f"where must be a boolean mask with a value for each of the {n} training rows, dropped and "
            f"removed ones included, and none missing. Got {mask.dtype} of shape {mask.shape}."
        )
    return mask


class NeighborsModel(StoredRows):
    n_neighbors: Any

    def _allowed(self, where: Any) -> Array:
        """By position."""
        if is_reordered(self._row_labels, pandas_index(where)):
            refuse_other_order("the training rows", "where", "pass where.loc[X.index]")
        mask, by_position = as_mask(where, self._numbers.given), self._numbers.by_position
        return mask if by_position is None else mask.take(by_position)

    def _search(self, X: Any, where: Any = None, by: Any = None) -> Search:
        self._require_fitted()
        stored, queries, labels = self._segments, None, None
        if X is None:
            if by is not None and not (isinstance(by, str) and by == self._by_column):
                raise ValueError("With X=None each training row searches its own group, so leave by= out.")
            labels = stored.groups and stored.groups.take(stored.present)
        else:
            if by is not None or stored.has_groups:
                X, groups = self._groups_of(X, by)
                assert groups is not None
                groups.require_labels(self._by_column if by is None else by)
                labels = GroupLabels(groups.keys, groups.codes)
            queries = self._rows(X)
        masks = stored.masks(None if where is None else self._allowed(where))
        return Search(stored, self._design.scaling, queries, self.n_jobs, masks, self._numbers, labels)

    def _unscorable_groups(self, X: Any) -> Array:
        """For each row of a frame, whether its group is missing or has no rows."""
        groups = self._groups_of(X, None)[1]
        assert groups is not None
        return ~np.append(self._segments.holds(groups.keys), False)[groups.codes]

    def _count(self, n_neighbors: Any = None) -> int:
        return check_integer("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)

    def _default_count(self) -> int:
        return USUAL_NEIGHBORS if self.n_neighbors is None else self._count()

    @all_or_nothing
    def prepare(self, n_queries: int = 1) -> Self:
        """Build and compile now all that calls of about so many queries will use.

        Such calls then never build or compile. `partial_fit` and `remove` keep the model prepared, and
        other threads can query it meanwhile. After `fit` or `load`, prepare it again.

        Parameters
        ----------
        n_queries : int, default=1
            The rows of X in a usual call.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastclf import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]]).prepare()
        >>> model.kneighbors([[4]], return_distance=False)
        array([[2]])
        """
        self._resume()
        self._require_fitted()
        self._prepared_for = check_integer("n_queries", n_queries), self._default_count()
        with compiling_for_threads():
            self._segments.prepare(*self._prepared_for, self.n_jobs)
            compile_around_search(self._design, self._segments, self.n_jobs)
            self._compile_vote()
        return self

    def _compile_vote(self) -> None:
        pass

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        where: Any = None,
        by: Any = None,
    ) -> Any:
        """The nearest training rows of each query, ordered by distance and then by row number.

        Parameters
        ----------
        X : array, sparse matrix or frame, optional
            The queries. None queries the rows in `rows_`, and leaves each out of its own answer.
        n_neighbors : int, optional
            How many to find, if not the model's own number.
        return_distance : bool, default=True
            Whether to return the distances too.
        where : boolean array, optional
            For each row number, whether that row may be found.
        by : array or str, optional
            For a model fitted with groups: each query's group, or the column of X that holds it. By
            default, the column that `fit` was given. A query finds only rows of its own group.

        Returns
        -------
        distances : float64 array of shape (queries, n_neighbors)
            Only with `return_distance`. Where a group has too few rows, the rest are infinite.
        indices : int64 array of shape (queries, n_neighbors)
            Row numbers. Where a group has too few rows, the rest are -1.

        Examples
        --------
        >>> from fastclf import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]], by=["a", "b", "a"])
        >>> distances, indices = model.kneighbors([[1], [1]], by=["a", "b"])
        >>> distances.tolist(), indices.tolist()
        ([[1.0, 4.0], [0.0, inf]], [[0, 2], [1, -1]])
        """
        distances, rows = self._search(X, where, by).nearest(self._count(n_neighbors))
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        where: Any = None,
        by: Any = None,
    ) -> Any:
        """The answer of `kneighbors` as a sparse matrix.

        Parameters
        ----------
        X, n_neighbors, where, by
            As for `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an entry is 1, or the distance.

        Returns
        -------
        CSR matrix
            With a row for each query, and a column for each row number.

        Examples
        --------
        >>> from fastclf import NearestNeighbors
        >>> NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]]).kneighbors_graph(mode="distance").toarray()
        array([[0., 1., 0.],
               [1., 0., 0.],
               [0., 4., 0.]])
        """
        check_choice("mode", mode, GRAPH_MODES)
        distances, rows = self._search(X, where, by).nearest(self._count(n_neighbors))
        if not self._has_groups:
            starts: Array = np.arange(0, rows.size + 1, rows.shape[1])
            return self._graph(Neighborhoods(distances.ravel(), rows.ravel(), starts), mode)
        is_found = rows != NO_NEIGHBOR
        starts = np.append(0, np.cumsum(is_found.sum(axis=1)))
        return self._graph(Neighborhoods(distances[is_found], rows[is_found], starts), mode)

    def _graph(self, found: Neighborhoods, mode: str) -> Any:
        values = found.distances if mode == "distance" else ones(len(found.rows), self.n_jobs)
        rows, starts, shape = found.rows, found.starts, (len(found.starts) - 1, self._numbers.given)
        if len(rows) and max(len(rows), *shape) < 2**31:  # SciPy would narrow them on one thread
            rows, starts = as_int32(rows, self.n_jobs)[0], starts.astype(np.int32)
        return csr_type()((values, rows, starts), shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
