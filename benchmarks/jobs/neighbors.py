"""Neighbour search, and the choice of k."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import machine
from ..data import Data
from . import OURS, Job, Run, library, sklearn_style

CHECKED_QUERIES = 24
CHECKED_ROWS_AT_ONCE = 4096
SCIPY_METRICS = {"manhattan": "cityblock"}


def _checked(queries: int) -> np.ndarray:
    return np.unique(np.linspace(0, queries - 1, CHECKED_QUERIES).astype(np.int64))


@dataclass(frozen=True)
class Search(Job):
    """Fit, then find the neighbours of every query. A run returns (distances, indices)."""

    k: int = 10
    metric: str = "euclidean"

    def __str__(self) -> str:
        unusual = [f"k={self.k}"] * (self.k != 10) + [self.metric] * (self.metric != "euclidean")
        return ", ".join([str(self.source), *unusual])

    def _estimator(self, kind: Any, data: Data, **options: Any) -> Run:
        return lambda: (
            kind(n_neighbors=self.k, metric=self.metric, **options).fit(data.X).kneighbors(data.queries)
        )

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import NearestNeighbors

        return self._estimator(NearestNeighbors, data, **options)

    def peer(self, name: str, data: Data) -> Run:
        X, queries, k = data.X, data.queries, self.k
        if name == "FAISS":
            import faiss

            metric = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}[self.metric]
            return lambda: faiss.knn(queries, X, k, metric)
        if name == "cKDTree":
            from scipy.spatial import cKDTree

            fast_build = {"balanced_tree": False, "compact_nodes": False}
            return lambda: cKDTree(X, **fast_build).query(queries, k, workers=machine.cores())
        if name == "pykdtree":
            from pykdtree.kdtree import KDTree

            return lambda: KDTree(X).query(queries, k)
        algorithm = "kd_tree" if name.endswith(" tree") else "brute"
        kind = sklearn_style(name, "neighbors", "NearestNeighbors")
        return self._estimator(kind, data, algorithm=algorithm, n_jobs=-1)

    def digest(self, answer: Any) -> np.ndarray:
        indices = answer[1].reshape(-1, self.k)
        return indices[_checked(len(indices))].astype(np.int64)

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        """Rows at the same distance are equally right, so the rows' true distances are compared."""
        from scipy.spatial.distance import cdist

        queries, metric = (
            data.queries[_checked(len(data.queries))],
            SCIPY_METRICS.get(self.metric, self.metric),
        )
        blocks = np.array_split(data.X, 1 + len(data.X) // CHECKED_ROWS_AT_ONCE)
        distances = np.hstack([cdist(queries, block, metric) for block in blocks])
        nearest = np.sort(np.partition(distances, self.k - 1)[:, : self.k])
        faults = {}
        for name, indices in digests.items():
            is_right = np.isclose(np.take_along_axis(distances, indices, 1), nearest, rtol=1e-12, atol=0)
            wrong = ~is_right.all(axis=1) | (np.diff(np.sort(indices)) == 0).any(axis=1)
            if wrong.any():
                faults[name] = f"wrong neighbours or order for {wrong.sum()} of {len(wrong)} checked queries"
        return faults

    def limit(self, data: Data) -> machine.Limit:
        return machine.matrix_product(data.X, len(data.queries))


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
