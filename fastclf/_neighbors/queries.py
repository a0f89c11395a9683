"""Whole searches over an index: in blocks of bounded memory, without each row itself, or by radius."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import Matrix
from fastclf._core.coded import dense
from fastclf._core.memory import require_memory
from fastclf._data.design.encoding import Encoding
from fastclf._data.design.rows import Rows
from fastclf._data.design.scaling import Scaling
from fastclf.kernels._neighbors.heap import NO_ROW, Best, empty_best
from fastclf.kernels._runtime.compile import Array

from .fitting import scaled_for
from .search.index import Index
from .search.subset import keep_first

BLOCK_SLOTS = 1 << 21  # neighbours in a block: 32 MB
QUERY_VALUES = 1 << 21  # of the queries in a block, which may be copied twice
MAX_BLOCK_QUERIES = 1 << 18
MIN_GRAPH_ROWS, MAX_GRAPH_SLOTS = 4096, 1 << 26  # the heaps of that many slots take 1 GB
FIRST_RADIUS_BLOCK, FIRST_RADIUS_SLOTS = 128, 24


class Neighborhoods(NamedTuple):
    """The neighbours of query i are at `starts[i] : starts[i + 1]`, nearest first."""

    distances: Array
    rows: Array
    starts: Array


class Search(NamedTuple):
    """`queries=None` stands for the training rows, each without itself unless it `keeps_self`."""

    indexed: Index
    scaling: Scaling | None
    queries: Rows | None
    n_jobs: int | None
    keeps_self: bool = False

    @classmethod
    def among(cls, index: Index, scaling: Scaling | None, matrix: Matrix, n_jobs: int | None) -> Self:
        """For queries that are encoded already."""
        return cls(index, scaling, Rows(matrix, Encoding(matrix.shape[1]), n_jobs), n_jobs)

    @property
    def n_queries(self) -> int:
        return self.indexed.n_rows if self.queries is None else len(self.queries)

    @property
    def _drops_self(self) -> bool:
        return self.queries is None and not self.keeps_self

    def _height(self, slots: int) -> int:
        queries, values = self.queries, self.indexed.n_columns
        if self.indexed.is_sparse and (queries is None or queries.is_sparse):
            values = 1
        elif self.indexed.is_sparse and queries is not None and queries.encoding.categories:
            values = len(queries.encoding.layout.numeric) + len(queries.encoding.categories)
        return max(1, min(MAX_BLOCK_QUERIES, BLOCK_SLOTS // slots, QUERY_VALUES // values))

    def _read(self, start: int, stop: int) -> Matrix:
        if self.queries is None:
            return self.indexed.take(slice(start, stop))
        matrix = self.queries.read(start, stop)
        if self.scaling is None:
            return matrix
        return scaled_for(self.indexed, self.scaling, matrix, self.queries.place(start), self.n_jobs)

    def _are_training_rows(self) -> bool:
        """Whether the queries are, as in `fit(X).kneighbors(X)`. Others fail on the first row."""
        n, height = self.indexed.n_rows, self._height(1)
        if self.queries is None:
            return True
        if self.n_queries != n or self.indexed.is_sparse:
            return False
        spans = ((start, min(n, start + height)) for start in range(0, n, height))
        return all(
            np.array_equal(dense(self._read(*span)), self.indexed.take(slice(*span)))
            for span in chain([(0, 1)], spans)
        )

    def check_count(self, k: int) -> None:
        n, allowed = self.indexed.n_rows, self.indexed.n_allowed
        if k + self._drops_self > n:
            relation = "<" if self._drops_self else "<="
            raise ValueError(
                f"Expected n_neighbors {relation} n_samples_fit, but n_neighbors = {k}, n_samples_fit = {n}, "
                f"n_samples = {self.n_queries}. Ask for fewer neighbours, or fit on more rows."
            )
        if k + self._drops_self > allowed:
            own = ", and a row is not its own neighbour" if self._drops_self else ""
            raise ValueError(
                f"n_neighbors = {k}, but where= allows only {allowed} of the {n} rows{own}. Ask for fewer "
                "neighbours, or allow more rows."
            )

    def _refuse_undefined(self, best: Best, numbers: Array | range) -> None:
        if self.indexed.may_fail and (is_bad := np.isinf(best.distances) & (best.rows != NO_ROW)).any():
            query, slot = np.argwhere(is_bad)[0]
            raise self.indexed.distance.undefined(
                best.distances[query, slot], numbers[query], best.rows[query, slot]
            )

    def _graph(self, slots: int) -> Best | None:
        """The whole answer at once, where that is quicker and of a modest size."""
        if not MIN_GRAPH_ROWS <= self.n_queries <= MAX_GRAPH_SLOTS // slots or not self._are_training_rows():
            return None
        return self.indexed.graph(slots, self.n_jobs)

    def blocks(self, k: int, out: Best | None = None) -> Iterator[tuple[slice, Best]]:
        """The k nearest rows of each block of queries, which are also written to `out`."""
        m, drops_self = self.n_queries, self._drops_self
        height, graph = self._height(k + drops_self), self._graph(k + drops_self)
        for start in range(0, m, height):
            stop = min(m, start + height)
            is_in_place = out is not None and graph is None and not drops_self
            whole = out if is_in_place else graph
            if whole is None:
                best = empty_best(stop - start, k + drops_self)
            else:
                best = Best(whole.distances[start:stop], whole.rows[start:stop])
            if graph is None:
                self.indexed.nearest(self._read(start, stop), best, upcoming=m - stop, n_jobs=self.n_jobs)
            if drops_self:
                best = keep_first(best, best.rows != np.arange(start, stop)[:, None], k)
            if out is not None and not is_in_place:
                out.distances[start:stop], out.rows[start:stop] = best
            self._refuse_undefined(best, range(start, stop))
            if self.indexed.distance.name == "precomputed" and (best.rows == NO_ROW).any():
                row = start + int(best.rows[:, -1].argmax())
                raise ValueError(
                    f"{k} neighbors per samples are required, but row {row} of the precomputed graph has "
                    "fewer. Decrease n_neighbors, or recompute the graph with more."
                )
            yield slice(start, stop), best

    def nearest(self, k: int) -> Best:
        self.check_count(k)
        m = self.n_queries
        require_memory(16 * m * k, f"{k:,} neighbours for each of {m:,} rows", "Query in batches.")
        out = empty_best(m, k)
        for _ in self.blocks(k, out):
            pass
        return out

    def within(self, radii: Array) -> Neighborhoods:
        """A search for k rows that finds fewer has found them all. The other queries try a larger k."""
        m, n = self.n_queries, self.indexed.n_rows
        found: list[Any] = [(np.empty(0), np.empty(0, np.int64), np.zeros(1, np.int64))]
        start, height, k, total = 0, FIRST_RADIUS_BLOCK, FIRST_RADIUS_SLOTS, 0
        while start < m:
            stop = min(m, start + min(height, self._height(k)))
            owners, distances, rows = self._block_within(start, stop, radii, min(k, n))
            counts = np.bincount(owners, minlength=stop - start)
            found.append((distances, rows, counts))
            total += len(rows)
            require_memory(32 * total, f"The neighbours of the first {stop:,} rows", "Use a smaller radius.")
            start, height, k = (
                stop,
                16 * height,
                max(FIRST_RADIUS_SLOTS, int(1.5 * np.quantile(counts, 0.95))),
            )
        distances, rows, counts = map(np.concatenate, zip(*found, strict=True))
        return Neighborhoods(distances, rows, np.cumsum(counts))

    def _block_within(self, start: int, stop: int, radii: Array, k: int) -> tuple[Array, Array, Array]:
        """(query counted from `start`, distance, row) of each pair, in that order."""
        Q, radii, n = self._read(start, stop), radii[start:stop], self.indexed.n_rows
        waiting, pairs = [(np.arange(stop - start), k)], []
        while waiting:
            owners, k = waiting.pop()
            best, radius = empty_best(len(owners), k), float(radii[owners].max())
            upcoming = (self.n_queries - stop) * len(owners) // (stop - start)
            self.indexed.nearest(Q[owners], best, radius=radius, upcoming=upcoming, n_jobs=self.n_jobs)
            self._refuse_undefined(best, start + owners)
            is_near = (best.rows != NO_ROW) & (best.distances <= radii[owners, None])
            if k < n and (is_full := is_near[:, -1].copy()).any():
                is_near[is_full], full, more = False, owners[is_full], min(n, 8 * k)
                waiting += [
                    (part, more) for part in np.array_split(full, -(-len(full) // self._height(more)))
                ]
            if self._drops_self:
                is_near &= best.rows != start + owners[:, None]
            pairs.append(
                (np.repeat(owners, is_near.sum(axis=1)), best.distances[is_near], best.rows[is_near])
            )
        owners, distances, rows = map(np.concatenate, zip(*pairs, strict=True))
        order = np.argsort(owners, kind="stable")
        return owners[order], distances[order], rows[order]
