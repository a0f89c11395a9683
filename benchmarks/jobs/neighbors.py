"""Neighbour search, and the choice of k."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .. import machine
from ..data import Data
from . import OURS, Job, Run, library, sklearn_style

CHECKED_ROWS_AT_ONCE = 4096
SCANNED_COLUMNS = 16  # with fewer a tree skips most pairs, and a product of all pairs is no yardstick
APPROXIMATE = ("pynndescent",)
SCIPY_METRICS = {"manhattan": "cityblock"}


def _true_distances(queries: Any, X: Any, metric: str) -> np.ndarray:
    from scipy.spatial.distance import cdist
    from sklearn.metrics.pairwise import cosine_distances, haversine_distances

    if not isinstance(X, np.ndarray):
        return cosine_distances(queries, X)
    queries, X = queries.astype(np.float64), X.astype(np.float64)
    if metric == "inner_product":
        return -(queries @ X.T)
    if metric == "haversine":
        return haversine_distances(queries, X)
    return cdist(queries, X, SCIPY_METRICS.get(metric, metric))


def _faiss(X: np.ndarray, queries: np.ndarray, k: int, metric: str) -> Run:
    """It is given packed bits, and rows of unit length for the cosine, before the clock starts."""
    import faiss

    if metric == "hamming":
        X, queries = np.packbits(X, axis=1), np.packbits(queries, axis=1)
        return lambda: faiss.knn_hamming(queries, X, k)
    if metric == "cosine":
        X, queries = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (X, queries))
    kind = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}.get(
        metric, faiss.METRIC_INNER_PRODUCT
    )
    return lambda: faiss.knn(queries, X, k, kind)


def _usearch(X: np.ndarray, queries: np.ndarray, k: int, metric: str) -> Run:
    from usearch.index import MetricKind, search

    kind = {"hamming": MetricKind.Hamming, "jaccard": MetricKind.Tanimoto}[metric]
    X, queries = np.packbits(X, axis=1), np.packbits(queries, axis=1)
    return lambda: (None, search(X, queries, k, kind, exact=True, threads=machine.cores()).keys)


def _sparse_dot_topn(X: Any, queries: Any, k: int, metric: str) -> Run:
    """For rows of unit length."""
    from sparse_dot_topn import sp_matmul_topn

    return lambda: (None, sp_matmul_topn(queries, X.T.tocsr(), k, sort=True, n_threads=machine.cores()))


def _ckdtree(X: np.ndarray, queries: np.ndarray, k: int, metric: str) -> Run:
    from scipy.spatial import cKDTree

    fast_build = {"balanced_tree": False, "compact_nodes": False}
    return lambda: cKDTree(X, **fast_build).query(queries, k, workers=machine.cores())


def _pykdtree(X: np.ndarray, queries: np.ndarray, k: int, metric: str) -> Run:
    from pykdtree.kdtree import KDTree

    return lambda: KDTree(X).query(queries, k)


def _quitefastmst(X: np.ndarray, queries: np.ndarray, k: int, metric: str) -> Run:
    from quitefastmst import knn_euclid

    return lambda: knn_euclid(X, k, queries)


_LIBRARIES = {
    "FAISS": _faiss,
    "USearch": _usearch,
    "sparse_dot_topn": _sparse_dot_topn,
    "cKDTree": _ckdtree,
    "pykdtree": _pykdtree,
    "quitefastmst": _quitefastmst,
}


@dataclass(frozen=True)
class Search(Job):
    """Fit, then find the neighbours of every query. A run returns (distances, indices)."""

    k: int = 10
    metric: str = "euclidean"
    checked_queries: ClassVar[int] = 24

    def __str__(self) -> str:
        unusual = [f"k={self.k}"] * (self.k != 10) + [self.metric] * (self.metric != "euclidean")
        return ", ".join([str(self.source), *unusual])

    def _queries(self, data: Data) -> Any:
        return data.queries

    def _estimator(self, kind: Any, data: Data, **options: Any) -> Run:
        queries = self._queries(data)
        return lambda: kind(n_neighbors=self.k, metric=self.metric, **options).fit(data.X).kneighbors(queries)

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import NearestNeighbors

        return self._estimator(NearestNeighbors, data, **options)

    def peer(self, name: str, data: Data) -> Run:
        if name in _LIBRARIES:
            return _LIBRARIES[name](data.X, data.queries, self.k, self.metric)
        algorithm = {"": "brute", "tree": "kd_tree", "ball tree": "ball_tree"}[name.partition(" ")[2]]
        kind = sklearn_style(name, "neighbors", "NearestNeighbors")
        return self._estimator(kind, data, algorithm=algorithm, n_jobs=-1)

    def _checked(self, queries: int) -> np.ndarray:
        return np.unique(np.linspace(0, queries - 1, self.checked_queries).astype(np.int64))

    def digest(self, answer: Any) -> np.ndarray:
        found = answer[1]
        if not isinstance(found, np.ndarray):  # a sparse matrix, which lists only rows that share a column
            lists = [
                found.indices[slice(*found.indptr[row : row + 2])] for row in self._checked(found.shape[0])
            ]
            return np.array([np.pad(rows, (0, self.k - len(rows))) for rows in lists], np.int64)
        indices = found.reshape(-1, self.k)
        return indices[self._checked(len(indices))].astype(np.int64)

    def _table(self, data: Data) -> np.ndarray:
        """The true distances of the checked queries."""
        queries = data.X if self._queries(data) is None else data.queries
        queries, tops = (
            queries[self._checked(queries.shape[0])],
            range(0, data.X.shape[0], CHECKED_ROWS_AT_ONCE),
        )
        blocks = (data.X[top : top + CHECKED_ROWS_AT_ONCE] for top in tops)
        return np.hstack([_true_distances(queries, block, self.metric) for block in blocks])

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        """Rows at the same distance are equally right, so the rows' true distances are compared."""
        distances = self._table(data)
        nearest = np.sort(np.partition(distances, self.k - 1)[:, : self.k])
        faults = {}
        for name, indices in digests.items():
            found = np.take_along_axis(distances, indices, 1)
            is_right = np.isclose(found, nearest, rtol=1e-12, atol=1e-15)
            wrong = ~is_right.all(axis=1) | (np.diff(np.sort(indices)) == 0).any(axis=1)
            if name in APPROXIMATE:
                faults[name] = f"approximate, with a recall of {np.mean(found <= nearest[:, -1:]):.0%}"
            elif wrong.any():
                faults[name] = f"wrong neighbours or order for {wrong.sum()} of {len(wrong)} checked queries"
        return faults

    def limit(self, data: Data) -> machine.Limit | None:
        if not isinstance(data.X, np.ndarray) or data.X.dtype == bool or data.X.shape[1] < SCANNED_COLUMNS:
            return None
        queries = data.X if self._queries(data) is None else data.queries
        return machine.matrix_product(
            data.X.astype(np.promote_types(data.X.dtype, "f4"), copy=False), len(queries)
        )


@dataclass(frozen=True)
class Graph(Search):
    """The neighbours of every row among the others."""

    checked_queries: ClassVar[int] = 100

    def __str__(self) -> str:
        return f"{super().__str__()}, all rows against themselves"

    def _queries(self, data: Data) -> None:
        return None

    def peer(self, name: str, data: Data) -> Run:
        if name == "pynndescent":
            from pynndescent import NNDescent

            options = {"metric": self.metric, "n_neighbors": self.k + 1, "n_jobs": -1, "random_state": 0}
            return lambda: (None, _without_self(NNDescent(data.X, **options).neighbor_graph[0]))
        if name in _LIBRARIES:
            run = _LIBRARIES[name](data.X, data.X, self.k + 1, self.metric)
            return lambda: (None, _without_self(run()[1]))
        return super().peer(name, data)

    def _table(self, data: Data) -> np.ndarray:
        table = super()._table(data)
        table[np.arange(len(table)), self._checked(len(data.X))] = np.inf
        return table


def _without_self(indices: np.ndarray) -> np.ndarray:
    """Where copies have pushed a row out of its own list, the last is dropped instead."""
    is_dropped = indices == np.arange(len(indices))[:, None]
    is_dropped[:, -1] |= ~is_dropped.any(axis=1)
    return indices[~is_dropped].reshape(len(indices), -1)


@dataclass(frozen=True)
class ChooseK(Job):
    """The cross-validated error of each k, and a refit. A run returns the errors."""

    largest: int = 30
    folds: int = 5

    def __str__(self) -> str:
        return f"{self.source}, k = 1..{self.largest}, {self.folds} folds"

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import KNeighborsClassifierCV

        model = KNeighborsClassifierCV(list(range(1, self.largest + 1)), cv=self.folds, **options)
        return lambda: model.fit(data.X, data.y).cv_errors_

    def peer(self, name: str, data: Data) -> Run:
        from sklearn.model_selection import GridSearchCV

        model = sklearn_style(name, "neighbors", "KNeighborsClassifier")(algorithm="brute", n_jobs=-1)
        search = GridSearchCV(model, {"n_neighbors": range(1, self.largest + 1)}, cv=self.folds)
        return lambda: 1 - search.fit(data.X, data.y).cv_results_["mean_test_score"]

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        """Ours against NumPy at k=1. Peers order tied rows differently, so they need only be near ours."""
        from sklearn.model_selection import StratifiedKFold

        X, y, errors = data.X.astype(np.float64), data.y, []
        for train, validation in StratifiedKFold(self.folds).split(X, y):
            rows, half_norms = X[train], (X[train] ** 2).sum(axis=1) / 2
            nearest = [
                (half_norms - part @ rows.T).argmin(axis=1) for part in np.array_split(X[validation], 50)
            ]
            errors.append(np.mean(y[train][np.concatenate(nearest)] != y[validation]))
        faults = {}
        for name, found in digests.items():
            if library(name) == OURS and abs(found[0] - np.mean(errors)) > 1e-12:
                faults[name] = f"error {found[0]:.5f} at k=1, where NumPy finds {np.mean(errors):.5f}"
            elif (gap := np.abs(found - digests[OURS]).max()) > 0.01:
                faults[name] = f"errors differ from ours by {gap:.3f}"
        return faults

    def limit(self, data: Data) -> machine.Limit:
        return machine.matrix_product(data.X, len(data.X) * (self.folds - 1) // self.folds)
