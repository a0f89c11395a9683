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
from fastclf._data.design.complete_rows import on_complete_rows
from fastclf.kernels._runtime.compile import Array

from .base import GRAPH_MODES, NeighborsModel
from .queries import Neighborhoods


def _ragged(values: Array, starts: Array) -> Array:
    return np.fromiter((values[a:b] for a, b in itertools.pairwise(starts.tolist())), object, len(starts) - 1)


class _WithoutTargets(NeighborsModel):
    fit: Callable[..., Self]

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows after those fitted so far, encoded and scaled as the first were. `y` is ignored."""
        if not self._resume():
            return self.fit(X)
        with self._counting_dropped():
            self._add(X)
        return self

    @on_complete_rows
    def _add(self, X: Any) -> None:
        self._add_rows(X)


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
        "impute" gives a numeric gap the training mean, and makes a category's gaps a level. "drop"
        leaves rows with a gap or no target out of the fit.
    unknown : {"raise", "average"}, default="raise"
        "average" sends a new level to the pooled one, or else gives it each level's share of the rows.
    min_level_count : int, default=1
        Levels with fewer training rows are pooled, as "other".
    copy : bool, default=True
        False searches the caller's C-ordered array or memory map in place, which must then not change.
        Input that has to be converted or scaled is still copied.

    Attributes
    ----------
    n_samples_fit_, n_features_in_ : int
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
    @on_complete_rows
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows. `y` is ignored."""
        if self.n_neighbors is not None:
            self._count()
        if self.radius is not None:
            self._checked_radius(self.radius)
        self._fit_rows(X)
        return self

    def _checked_radius(self, radius: Any) -> float:
        return check_number("radius", radius, -math.inf if self.metric == "inner_product" else 0, ends="[]")

    def _within(self, X: Any, radius: Any) -> Neighborhoods:
        search = self._search(X)
        radius = self.radius if radius is None else radius
        if np.ndim(radius) == 0:
            return search.within(np.full(search.n_queries, self._checked_radius(radius)))
        radii = as_numbers(radius, search.n_queries, "radius")
        self._checked_radius(radii.min(initial=0))
        return search.within(radii)

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """The training rows at most `radius` from each query.

        Parameters
        ----------
        X : array, sparse matrix or frame, optional
            The queries. None queries the training rows, and leaves each out of its own answer.
        radius : float, or an array with one for each query, optional
            If not the model's own.
        return_distance : bool
            Whether to return the distances too.
        sort_results : bool
            Ignored: neighbours are always ordered by distance and then by row.

        Returns
        -------
        distances, indices : object arrays
            Each holds an array for each query.
        """
        found = self._within(X, radius)
        indices = _ragged(found.rows, found.starts)
        return (_ragged(found.distances, found.starts), indices) if return_distance else indices

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """The answer of `radius_neighbors` as a CSR matrix (queries, training rows), of ones or distances."""
        check_choice("mode", mode, GRAPH_MODES)
        return self._graph(self._within(X, radius), mode)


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
    @on_complete_rows
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows. `y` is ignored."""
        self._count()
        check_choice("mode", self.mode, GRAPH_MODES)
        self._fit_rows(X)
        return self

    def transform(self, X: Any) -> Any:
        """A CSR matrix (rows, training rows), with each row's entries in order of distance."""
        self._check_container()
        return self.kneighbors_graph(X, self._count() + (self.mode == "distance"), self.mode)

    @all_or_nothing
    @all_or_nothing
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, and then `transform` the same rows."""
        return self.fit(X).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column of the graph."""
        self._require_fitted()
        return np.array([f"kneighborstransformer{row}" for row in range(self.n_samples_fit_)], object)
