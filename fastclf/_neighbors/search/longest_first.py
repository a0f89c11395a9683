"""The largest inner products among rows of very unequal length, searched in bands from the longest down.

A product is at most that of the two lengths, so a query stops at the first band that is too short to matter.
Each band also has codes to its own scale, where a few long rows would blur those of all the others.
"""

import functools
import math

import numpy as np

from fastclf._core.arrays import Matrix
from fastclf.kernels._metrics.angles import cosine_error
from fastclf.kernels._metrics.maps import row_lengths
from fastclf.kernels._neighbors.heap import NO_ROW, Best, empty_best
from fastclf.kernels._runtime.compile import Array

from . import costs
from .dense_index import DenseIndex
from .distances import Distance
from .filters import Filter
from .merging import merge_into

MIN_SKEW = 4  # the longest row's length over the median. Below it, one scan of all the rows is as quick
BAND_RATIO = 1.5  # of the longest and the shortest length in a band, unless it would be too small
MIN_BAND_ROWS, MIN_BAND_SHARE = 256, 1 / 2  # the share is of the rows before it, so that bands are few
MIN_QUERIES = 128  # in all the calls that bands would have served, to repay copying the rows


class _Band:
    """Its rows are copied once a query reaches it. They keep their order, and so do their ties."""

    def __init__(self, whole: DenseIndex, rows: Array, longest: float) -> None:
        self._matrix, self._distance = whole.matrix, whole.distance
        self.rows, self.longest = rows, longest

    @functools.cached_property
    def _index(self) -> DenseIndex:
        return DenseIndex(self._matrix.take(self.rows, axis=0), self._distance, "auto")

    def improve(self, Q: Array, best: Best, queries: Array, upcoming: int, n_jobs: int | None) -> None:
        """Add this band's rows to the answers of some of the queries."""
        so_far = Best(best.distances[queries], best.rows[queries])
        found = empty_best(len(queries), min(best.rows.shape[1], len(self.rows)))
        radius = float(so_far.distances[:, -1].max())
        self._index.nearest(Q[queries], found, radius=radius, upcoming=upcoming, n_jobs=n_jobs)
        merge_into(so_far, found, self.rows, radius)
        best.distances[queries], best.rows[queries] = so_far


class LongestFirst(DenseIndex):
    def __init__(self, matrix: Array, distance: Distance, algorithm: str) -> None:
        super().__init__(matrix, distance, algorithm)
        self._bands: list[_Band] | None = None  # empty if the lengths are alike
        self._queries_seen = 0

    def _cut_bands(self, n_jobs: int | None) -> list[_Band]:
        lengths = row_lengths(self.matrix, n_jobs)
        if lengths.max() < MIN_SKEW * np.median(lengths):
            return []
        order = np.argsort(-lengths)
        negated, bands, start = -lengths[order], [], 0
        while start < self.n_rows:
            alike = int(np.searchsorted(negated, negated[start] / BAND_RATIO))
            stop = max(alike, start + max(MIN_BAND_ROWS, int(MIN_BAND_SHARE * start)))
            bands.append(_Band(self, np.sort(order[start:stop]), -float(negated[start])))
            start = stop
        return bands

    def _bands_for(self, queries: int, k: int, upcoming: int, n_jobs: int | None) -> list[_Band]:
        # Bands would pass for several models, and so compile the scan whether or not that pays.
        if not (costs.repays_bands(self.matrix, queries + upcoming, k) and Filter.compiling.is_paid):
            return []
        self._queries_seen += queries
        if self._bands is None and self._queries_seen + upcoming >= MIN_QUERIES:
            self._bands = self._cut_bands(n_jobs)
        return self._bands or []

    def nearest(
        self, Q: Matrix, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        m, k = best.rows.shape
        if not (bands := self._bands_for(m, k, upcoming, n_jobs)):
            super().nearest(Q, best, radius=radius, upcoming=upcoming, n_jobs=n_jobs)
            return
        Q = self._conform(Q)
        lengths = row_lengths(Q, n_jobs) * (1 + 4 * cosine_error(self.n_columns))
        best.distances[:], best.rows[:] = radius, NO_ROW
        is_zero = ~Q.any(axis=1)  # every row ties at 0, so such a query would reach every band
        if radius >= 0:
            best.distances[is_zero], best.rows[is_zero] = 0.0, np.arange(k)
        queries = np.flatnonzero(~is_zero)
        for band in bands:
            queries = queries[best.distances[queries, -1] >= -lengths[queries] * band.longest]
            if len(queries) == 0:
                break
            band.improve(Q, best, queries, upcoming * len(queries) // m, n_jobs)
