"""Searches as a service makes them: one query at a time, within groups, and for all pairs within a radius."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import machine
from ..data import Data, Points, count_text, scaled_rows
from . import Job, Run
from .neighbors import Search

CHECKED_ROWS = 24


@dataclass(frozen=True)
class OneQuery(Search):
    """For rows of unit length. The model is fitted and prepared before the clock starts."""

    metric: str = "cosine"

    def __str__(self) -> str:
        return f"{super().__str__()}, one query a call"

    def _in_turn(self, search: Any, data: Data) -> Run:
        return lambda: (None, np.vstack([search(query[None]) for query in data.queries]))

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import NearestNeighbors

        model = NearestNeighbors(n_neighbors=self.k, metric=self.metric, **options).fit(data.X).prepare()
        return self._in_turn(lambda query: model.kneighbors(query)[1], data)

    def peer(self, name: str, data: Data) -> Run:
        if name == "FAISS":
            import faiss

            index = faiss.IndexFlatIP(data.X.shape[1])
            index.add(data.X)
            return self._in_turn(lambda query: index.search(query, self.k)[1], data)

        def search(query: np.ndarray) -> np.ndarray:
            scores = data.X @ -query[0]
            nearest = np.argpartition(scores, self.k)[: self.k]
            return nearest[np.argsort(scores[nearest])]

        return self._in_turn(search, data)

    def limit(self, data: Data) -> None:
        return None


@dataclass(frozen=True)
class GroupedPoints:
    """`y` holds the group of each row, and that of each query."""

    points: Points
    groups: int

    def load(self, scale: float) -> Data:
        X, _, queries = self.points.load(scale)
        rng, groups = np.random.default_rng(1), max(1, self.groups * len(X) // self.points.rows)
        return Data(X, (rng.integers(groups, size=len(X)), rng.integers(groups, size=len(queries))), queries)

    def __str__(self) -> str:
        return f"{self.points}, in {count_text(self.groups)} groups"


@dataclass(frozen=True)
class SearchGroups(Search):
    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import NearestNeighbors

        model = NearestNeighbors(n_neighbors=self.k, **options)
        return lambda: model.fit(data.X, by=data.y[0]).kneighbors(data.queries, by=data.y[1])

    def peer(self, name: str, data: Data) -> Run:
        import faiss

        def members(labels: np.ndarray) -> list[np.ndarray]:
            sizes = np.bincount(labels, minlength=self.source.groups)
            return np.split(np.argsort(labels), sizes.cumsum()[:-1])

        def run() -> Any:
            indices = np.empty((len(data.queries), self.k), np.int64)
            for rows, queries in zip(*map(members, data.y), strict=False):
                if len(queries):
                    indices[queries] = rows[faiss.knn(data.queries[queries], data.X[rows], self.k)[1]]
            return None, indices

        return run

    def _table(self, data: Data) -> np.ndarray:
        is_own = data.y[1][self._checked(len(data.queries)), None] == data.y[0]
        return np.where(is_own, super()._table(data), np.inf)

    def limit(self, data: Data) -> machine.Limit:
        return machine.one_read(data.X)


@dataclass(frozen=True)
class Cube:
    """Uniform points. A scale keeps their density."""

    rows: int

    def load(self, scale: float) -> Data:
        rows = scaled_rows(self.rows, scale)
        return Data(np.random.default_rng(0).random((rows, 3)) * (rows / self.rows) ** (1 / 3))

    def __str__(self) -> str:
        return f"{count_text(self.rows)} uniform points in a cube"


@dataclass(frozen=True)
class RadiusGraph(Job):
    """Ours is a sparse matrix, with each pair in both its rows. SciPy's lists the pairs in no order."""

    radius: float = 0.025

    def __str__(self) -> str:
        return f"{self.source}, all pairs within {self.radius:g}"

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import NearestNeighbors

        return lambda: NearestNeighbors(radius=self.radius, **options).fit(data.X).radius_neighbors_graph()

    def peer(self, name: str, data: Data) -> Run:
        from scipy.spatial import cKDTree

        fast_build = {"balanced_tree": False, "compact_nodes": False}
        return lambda: cKDTree(data.X, **fast_build).query_pairs(self.radius, output_type="ndarray")

    def digest(self, answer: Any) -> set[tuple[int, int]]:
        """The pairs whose lower row is among the first."""
        pairs = answer if isinstance(answer, np.ndarray) else np.transpose(answer[:CHECKED_ROWS].nonzero())
        return {(a, b) for a, b in pairs[pairs[:, 0] < CHECKED_ROWS].tolist() if a < b}

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        from scipy.spatial.distance import cdist

        expected = self.digest(np.argwhere(cdist(data.X[:CHECKED_ROWS], data.X) <= self.radius))
        return {
            name: f"{len(found ^ expected)} wrong pairs"
            for name, found in digests.items()
            if found != expected
        }

    def limit(self, data: Data) -> None:
        return None
