"""The neighbour estimators that need no targets."""

import itertools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fastclf._core.estimator import all_or_nothing
from fastclf._core.parameters import check_choice, check_number
from fastclf._core.sklearn_hooks import SparseOutput
from fastclf._core.targets import as_numbers
from fastclf.kernels._runtime.compile import Array

from .base import GRAPH_MODES, NeighborsModel
from .queries import Neighborhoods


def _ragged(values: Array, starts: Array) -> Array:
    return np.fromiter((values[a:b] for a, b in itertools.pairwise(starts.tolist())), object, len(starts) - 1)


class _WithoutTargets(NeighborsModel):
    fit: Callable[..., Self]

    def _store(self, X: Any, ids: Any, by: Any) -> Self:
        with self._storing(X, None, ids, by):
            return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None, *, ids: Any = None, by: Any = None) -> Self:
        """Add rows, encoded and scaled as the first were. The first call is a `fit`.

        Parameters
        ----------
        X, y, ids, by
            As for `fit`. The rows get the next numbers. New groups may come at any time.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastclf import NearestNeighbors
        >>> NearestNeighbors().fit([[0], [1]]).partial_fit([[5]]).rows_
        array([0, 1, 2])
        """
        return self._store(X, ids, by) if self._resume() else self.fit(X, ids=ids, by=by)


class NearestNeighbors(_WithoutTargets):
    """Exact search for the nearest training rows.

    Parameters
    ----------
    n_neighbors : int
        How many rows `kneighbors` finds by default.
    radius : float
        How far `radius_neighbors` looks by default.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}
        Changes only the speed. "brute" never builds a tree, and "ball_tree" is the same as "auto".
    leaf_size : int
        Accepted for scikit-learn's sake, and ignored.
    metric : str or callable
        "minkowski", "euclidean" ("l2"), "manhattan" ("l1", "cityblock"), "chebyshev" ("infinity"),
        "sqeuclidean", "seuclidean", "mahalanobis", "cosine", "correlation", "inner_product" (minus the dot
        product), "haversine", "braycurtis", "canberra", "hamming", "jaccard", "dice", "rogerstanimoto",
        "russellrao", "sokalsneath", "yule" or "precomputed". A function of two rows is slow.
    p : float
        The power of the Minkowski metric.
    metric_params : dict, optional
        May hold "p", which then replaces the argument; "w" for "minkowski"; "V" for "seuclidean"; "VI" for
        "mahalanobis"; or the keyword arguments of a function.
    n_jobs : int, optional
        The number of threads. None is every allowed core.
    standardize : bool
        Whether to measure distances between columns scaled to mean 0 and deviation 1.
    missing : {"raise", "impute", "drop"}, default="raise"
        "impute" gives a missing number the training mean, and makes a category's missing values a level.
        "drop" leaves rows with a missing value, target or group out of the fit.
    unknown : {"raise", "average"}, default="raise"
        "average" sends a new level to the pooled one, or else gives it each level's share of the rows.
    min_level_count : int, default=1
        Levels with fewer training rows are pooled, as "other".
    copy : bool, default=True
        False searches the caller's C-ordered array or memory map in place, which must then not change.
        Input that has to be converted or scaled is still copied.

    Attributes
    ----------
    rows_ : array of int
        The numbers of the rows that are present. A row's number is its place among all the rows ever given
        to `fit` and `partial_fit`, and never changes.
    ids_ : array
        After fitting with `ids`: a name for each row number.
    n_samples_fit_ : int
        How many rows are present.
    n_features_in_ : int
    feature_names_in_ : array of str
        After fitting on a frame.
    effective_metric_ : str
    effective_metric_params_ : dict
    categories_ : dict
        The levels of each categorical column.
    mean_, scale_ : array
        With `standardize`.

    Examples
    --------
    >>> from fastclf import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [6, 8]])
    >>> model.kneighbors([[6, 8]])
    (array([[0., 5.]]), array([[2, 1]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        standardize: bool = False,
        missing: str = "raise",
        unknown: str = "raise",
        min_level_count: int = 1,
        copy: bool = True,
    ) -> None:
        self.n_neighbors, self.radius = n_neighbors, radius
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.n_jobs, self.standardize, self.copy = n_jobs, standardize, copy
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, *, ids: Any = None, by: Any = None) -> Self:
        """Keep the rows.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The training rows.
        y : None
            Ignored.
        ids : array, optional
            A name for each row, kept as `ids_`.
        by : array or str, optional
            A group for each row, or the name of the column of X that holds it. That column is no feature,
            and later calls look for it too. A query then searches only its own group.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastclf import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]], ids=["ant", "bee", "cat"])
        >>> model.ids_[model.kneighbors([[4]], return_distance=False)].tolist()
        [['cat', 'bee']]
        """
        if self.n_neighbors is not None:
            self._count()
        if self.radius is not None:
            self._checked_radius(self.radius)
        return self._store(X, ids, by)

    def _checked_radius(self, radius: Any) -> float:
        return check_number("radius", radius, -math.inf if self.metric == "inner_product" else 0, ends="[]")

    def _within(self, X: Any, radius: Any, where: Any, by: Any, with_distances: bool) -> Neighborhoods:
        search = self._search(X, where, by)
        radius = self.radius if radius is None else radius
        if np.ndim(radius) == 0:
            return search.within(np.full(search.n_queries, self._checked_radius(radius)), with_distances)
        radii = as_numbers(radius, search.n_queries, "radius")
        self._checked_radius(radii.min(initial=0))
        return search.within(radii.astype(np.float64), with_distances)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        where: Any = None,
        by: Any = None,
    ) -> Any:
        """The training rows at most `radius` from each query.

        Parameters
        ----------
        X : array, sparse matrix or frame, optional
            The queries. None queries the rows in `rows_`, and leaves each out of its own answer.
        radius : float, or an array with one for each query, optional
            If not the model's own.
        return_distance : bool
            Whether to return the distances too.
        sort_results : bool
            Ignored: neighbours are always ordered by distance and then by row number.
        where, by
            As for `kneighbors`.

        Returns
        -------
        distances, indices : object arrays
            Each holds an array for each query.

        Examples
        --------
        >>> from fastclf import NearestNeighbors
        >>> distances, indices = NearestNeighbors().fit([[0], [1], [5]]).radius_neighbors([[2]], radius=2)
        >>> distances[0], indices[0]
        (array([1., 2.]), array([1, 0]))
        """
        found = self._within(X, radius, where, by, bool(return_distance))
        indices = _ragged(found.rows, found.starts)
        return (_ragged(found.distances, found.starts), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        where: Any = None,
        by: Any = None,
    ) -> Any:
        """The answer of `radius_neighbors` as a sparse matrix.

        Parameters
        ----------
        X, radius, sort_results, where, by
            As for `radius_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an entry is 1, or the distance.

        Returns
        -------
        CSR matrix
            With a row for each query, and a column for each row number.

        Examples
        --------
        >>> from fastclf import NearestNeighbors
        >>> NearestNeighbors(radius=2).fit([[0], [1], [5]]).radius_neighbors_graph([[2]]).toarray()
        array([[1., 1., 0.]])
        """
        check_choice("mode", mode, GRAPH_MODES)
        return self._graph(self._within(X, radius, where, by, mode == "distance"), mode)


class KNeighborsTransformer(_WithoutTargets, SparseOutput):
    """Turns rows into the sparse graph of their nearest training rows, for `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        What the graph holds. A graph of distances has one neighbour more than `n_neighbors`, because each
        training row is its own nearest.
    n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs, standardize
        As for `NearestNeighbors`.
    missing, unknown, min_level_count, copy
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from fastclf import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        standardize: bool = False,
        missing: str = "raise",
        unknown: str = "raise",
        min_level_count: int = 1,
        copy: bool = True,
    ) -> None:
        self.mode, self.n_neighbors = mode, n_neighbors
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.n_jobs, self.standardize, self.copy = n_jobs, standardize, copy
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, *, ids: Any = None, by: Any = None) -> Self:
        """Keep the rows.

        Parameters
        ----------
        X, y, ids, by
            As for `NearestNeighbors.fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastclf import KNeighborsTransformer
        >>> KNeighborsTransformer().fit([[0], [1], [5]]).n_samples_fit_
        3
        """
        self._count()
        check_choice("mode", self.mode, GRAPH_MODES)
        return self._store(X, ids, by)

    def _default_count(self) -> int:
        return self._count() + (self.mode == "distance")

    def transform(self, X: Any, *, where: Any = None, by: Any = None) -> Any:
        """The graph from each row to its nearest training rows.

        Parameters
        ----------
        X, where, by
            As for `kneighbors`.

        Returns
        -------
        CSR matrix
            With a column for each row number, and each row's entries in order of distance.

        Examples
        --------
        >>> from fastclf import KNeighborsTransformer
        >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [5]]).transform([[2]]).toarray()
        array([[2., 1., 0.]])
        """
        self._check_container()
        return self.kneighbors_graph(X, self._default_count(), self.mode, where=where, by=by)

    @all_or_nothing
    def fit_transform(self, X: Any, y: Any = None, *, ids: Any = None, by: Any = None) -> Any:
        """`fit`, and then `transform` the same rows.

        Parameters
        ----------
        X, y, ids, by
            As for `fit`.

        Returns
        -------
        CSR matrix of shape (rows, rows)

        Examples
        --------
        >>> from fastclf import KNeighborsTransformer
        >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).nnz
        6
        """
        if ids is None and by is None:  # a subclass's methods may take neither
            return self.fit(X).transform(X)
        return self.fit(X, ids=ids, by=by).transform(X, by=by)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column of the graph.

        Parameters
        ----------
        input_features : None
            Ignored.

        Examples
        --------
        >>> from fastclf import KNeighborsTransformer
        >>> KNeighborsTransformer().fit([[0], [1]]).get_feature_names_out().tolist()
        ['kneighborstransformer0', 'kneighborstransformer1']
        """
        self._require_fitted()
        return np.array([f"kneighborstransformer{row}" for row in range(self._numbers.given)], object)
