"""Whole searches of the stored rows, for the k nearest or by radius, in blocks of bounded memory."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from fastclf._core.matrices import Matrix, dense
from fastclf._core.memory import require_memory
from fastclf._data.design.encoding import Encoding
from fastclf._data.design.rows import Rows
from fastclf._data.design.scaling import Scaling
from fastclf.kernels._neighbors.heap import NO_ROW, Best, empty_best
from fastclf.kernels._neighbors.neighborhoods import copy_lists, count_within, keep_first
from fastclf.kernels._runtime.compile import Array

from .fitting import scaled_for
from .numbering import RowNumbers
from .search.groups import GroupLabels
from .search.index import Index
from .search.masks import Mask
from .search.segments import Segments

BLOCK_SLOTS = 1 << 21  # neighbours in a block: 32 MB
QUERY_VALUES = 1 << 21  # of the queries in a block, which may be copied twice
MAX_BLOCK_QUERIES = 1 << 18
MIN_GRAPH_ROWS, MAX_GRAPH_SLOTS = 4096, 1 << 26  # the heaps of that many slots take 1 GB
FIRST_RADIUS_BLOCK, FIRST_RADIUS_SLOTS = 128, 24
RADIUS_SAMPLE, RADIUS_SLOT_MARGIN = 2048, 1.3  # the queries whose counts set the next block's slots
RADIUS_MARGIN, MAX_RADIUS_GROWTH = 1.1, 32  # of the room for all neighbours, judged from those found so far


class Neighborhoods(NamedTuple):
    """The neighbours of query i are at `starts[i] : starts[i + 1]`, nearest first."""

    distances: Array
    rows: Array
    starts: Array


class Search(NamedTuple):
    """`queries=None` stands for the rows that are present, each without itself unless it `keeps_self`.

    `blocks` gives the neighbours' positions. `nearest` and `within` give their numbers.
    """

    stored: Segments
    scaling: Scaling | None
    queries: Rows | None
    n_jobs: int | None
    masks: list[Mask | None]
    numbers: RowNumbers = RowNumbers()
    by: GroupLabels | None = None  # of the queries
    keeps_self: bool = False

    @classmethod
    def among(
        cls,
        index: Index,
        scaling: Scaling | None,
        matrix: Matrix,
        n_jobs: int | None,
        allowed: Array | None = None,
    ) -> Self:
        """For queries that are encoded already."""
        stored = Segments.of(index)
        return cls(
            stored, scaling, Rows(matrix, Encoding(matrix.shape[1]), n_jobs), n_jobs, stored.masks(allowed)
        )

    @property
    def n_queries(self) -> int:
        return self.stored.n_present if self.queries is None else len(self.queries)

    @property
    def _drops_self(self) -> bool:
        return self.queries is None and not self.keeps_self

    def _height(self, slots: int) -> int:
        queries, values = self.queries, self.stored.n_columns
        if self.stored.is_sparse and (queries is None or queries.is_sparse):
            values = 1
        elif self.stored.is_sparse and queries is not None and queries.encoding.categories:
            values = len(queries.encoding.layout.numeric) + len(queries.encoding.categories)
        return max(1, min(MAX_BLOCK_QUERIES, BLOCK_SLOTS // slots, QUERY_VALUES // values))

    def _read(self, start: int, stop: int) -> Matrix:
        if self.queries is None:
            return self.stored.take(self.stored.positions(start, stop))
        matrix = self.queries.read(start, stop)
        if self.scaling is None:
            return matrix
        return scaled_for(self.stored, self.scaling, matrix, self.queries.place(start), self.n_jobs)

    def _are_training_rows(self) -> bool:
        """Whether the queries are, as in `fit(X).kneighbors(X)`. Others fail on the first row."""
        n, height = self.stored.n_present, self._height(1)
        if self.queries is None:
            return True
        if self.n_queries != n or self.stored.is_sparse:
            return False
        spans = ((start, min(n, start + height)) for start in range(0, n, height))
        return all(
            np.array_equal(dense(self._read(*span)), self.stored.take(self.stored.positions(*span)))
            for span in chain([(0, 1)], spans)
        )

    def check_count(self, k: int) -> None:
        """Only a group may have fewer rows than are asked for."""
        if self.by is not None or k + self._drops_self <= (allowed := self.stored.n_allowed(self.masks)):
            return
        if k + self._drops_self > (n := self.stored.n_present):
            relation = "<" if self._drops_self else "<="
            raise ValueError(
                f"Expected n_neighbors {relation} n_samples_fit, but n_neighbors = {k}, n_samples_fit = {n}, "
                f"n_samples = {self.n_queries}. Ask for fewer neighbours, or fit on more rows."
            )
        own = ", and a row is not its own neighbour" if self._drops_self else ""
        raise ValueError(
            f"n_neighbors = {k}, but where= allows only {allowed} of the {n} rows{own}. Ask for fewer "
            "neighbours, or allow more rows."
        )

    def _refuse_undefined(self, best: Best, queries: Array | range) -> None:
        if self.stored.may_fail and (is_bad := np.isinf(best.distances) & (best.rows != NO_ROW)).any():
            query, slot = np.argwhere(is_bad)[0]
            row = int(self.numbers.of(best.rows[query, slot]))
            raise self.stored.distance.undefined(best.distances[query, slot], queries[query], row)

    def _graph(self, k: int) -> Best | None:
        """The whole answer at once, where that is quicker and of a modest size."""
        if not MIN_GRAPH_ROWS <= self.n_queries <= MAX_GRAPH_SLOTS // k or self.by is not None:
            return None
        if self.stored.n_allowed(self.masks) < self.stored.n_present or not self._are_training_rows():
            return None
        return self.stored.graph(k, self.n_jobs)

    def _search(
        self, Q: Matrix, best: Best, block: slice, part: Array | slice, radius: float, upcoming: int
    ) -> None:
        """`Q` is this part of a block of the queries."""
        by = self.by and self.by.take(block).take(part)
        own = self.stored.positions(block.start, block.stop)[part] if self._drops_self else None
        self.stored.search(
            Q, best, self.masks, by=by, own=own, radius=radius, upcoming=upcoming, n_jobs=self.n_jobs
        )

    def blocks(self, k: int, out: Best | None = None) -> Iterator[tuple[slice, Best]]:
        """The k nearest rows of each block of queries, which are also written to `out`."""
        m, height, graph = self.n_queries, self._height(k), self._graph(k + self._drops_self)
        for start in range(0, m, height):
            block = slice(start, stop := min(m, start + height))
            best = empty_best(stop - start, k) if out is None else Best(out.distances[block], out.rows[block])
            if graph is None:
                self._search(self._read(start, stop), best, block, slice(None), math.inf, m - stop)
            else:
                found = Best(graph.distances[block], graph.rows[block])
                if self._drops_self:
                    found = keep_first(
                        found, found.rows != self.stored.positions(start, stop)[:, None], k, self.n_jobs
                    )
                best.distances[:], best.rows[:] = found
            self._refuse_undefined(best, range(start, stop))
            if self.stored.distance.name == "precomputed" and (best.rows == NO_ROW).any():
                row = start + int(best.rows[:, -1].argmax())
                raise ValueError(
                    f"{k} neighbors per samples are required, but row {row} of the precomputed graph has "
                    "fewer. Decrease n_neighbors, or recompute the graph with more."
                )
            yield block, best

    def nearest(self, k: int) -> Best:
        self.check_count(k)
        if (size := 16 * self.n_queries * k) > 16 * BLOCK_SLOTS:  # the message would be felt on one query
            require_memory(size, f"{k:,} neighbours for each of {self.n_queries:,} rows", "Query in batches.")
        out = empty_best(self.n_queries, k)
        for _, best in self.blocks(k, out):
            if self.by is not None:
                best.rows[:] = self.numbers.of_neighbors(best.rows)
            elif self.numbers.by_position is not None:
                best.rows[:] = self.numbers.of(best.rows)
        return out

    def within(self, radii: Array, with_distances: bool) -> Neighborhoods:
        """A search for k rows that finds fewer has found them all. The other queries try a larger k."""
        m, n = self.n_queries, self.stored.n_present
        distances, rows, starts = np.empty(0), np.empty(0, np.int64), np.zeros(m + 1, np.int64)
        start, height, k = 0, FIRST_RADIUS_BLOCK, FIRST_RADIUS_SLOTS
        while start < m:
            stop = min(m, start + min(height, self._height(k)))
            counts, searches = (
                np.zeros(stop - start, np.int64),
                self._block_within(start, stop, radii, min(k, n)),
            )
            for owners, own_counts, _ in searches:
                counts[owners] += own_counts
            starts[start + 1 : stop + 1] = starts[start] + counts.cumsum()
            if (total := int(starts[stop])) > len(rows):
                require_memory(
                    32 * total, f"The neighbours of the first {stop:,} rows", "Use a smaller radius."
                )
                room = int(total * min(MAX_RADIUS_GROWTH, RADIUS_MARGIN * m / stop))
                rows = _with_room(rows[: starts[start]], room)
                distances = _with_room(distances[: starts[start]], room * with_distances)
            for owners, own_counts, best in searches:
                copy_lists(best, own_counts, starts[start + owners], distances, rows, self.n_jobs)
            slots = int(RADIUS_SLOT_MARGIN * np.quantile(counts[:RADIUS_SAMPLE], 0.95))
            start, height, k = stop, 16 * height, max(FIRST_RADIUS_SLOTS, slots)
        return Neighborhoods(distances[: starts[m]], self.numbers.of(rows[: starts[m]]), starts)

    def _block_within(self, start: int, stop: int, radii: Array, k: int) -> list[tuple[Array, Array, Best]]:
        """For each search: its queries, counted from `start`; the neighbours of each; and their slots."""
        Q, radii, n = self._read(start, stop), radii[start:stop], self.stored.n_present
        waiting = [(np.arange(stop - start), k)]
        searches: list[tuple[Array, Array, Best]] = []
        while waiting:
            owners, k = waiting.pop()
            best, radius = empty_best(len(owners), k), float(radii[owners].max())
            upcoming = (self.n_queries - stop) * len(owners) // (stop - start)
            self._search(Q[owners] if searches else Q, best, slice(start, stop), owners, radius, upcoming)
            self._refuse_undefined(best, start + owners)
            counts = count_within(best, radii[owners], self.n_jobs)
            if k < n and len(full := owners[counts == k]):
                counts[counts == k], more = 0, min(n, 8 * k)
                waiting += [
                    (part, more) for part in np.array_split(full, -(-len(full) // self._height(more)))
                ]
            if searches:  # a second try keeps only the slots that it filled
                is_done, width = counts > 0, max(1, int(counts.max()))
                owners, counts, best = (
                    owners[is_done],
                    counts[is_done],
                    Best(*(each[is_done, :width] for each in best)),
                )
            searches.append((owners, counts, best))
        return searches


def _with_room(values: Array, size: int) -> Array:
    """Memory that is never written is never taken from the system."""
    larger = np.empty(size, values.dtype)
    larger[: len(values)] = values
    return larger
