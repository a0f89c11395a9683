"""The largest inner products among rows of very unequal length, searched in bands from the longest down.

A product is at most that of the two lengths, so a query stops at the first band that is too short to matter.
Each band also has codes to its own scale, where a few long rows would blur those of all the others.
"""

import functools

import numpy as np

from fastclf._core.matrices import Matrix
from fastclf.kernels._metrics.angles import cosine_error
from fastclf.kernels._metrics.maps import row_lengths
from fastclf.kernels._neighbors.heap import NO_ROW, Best, empty_best
from fastclf.kernels._runtime.compile import Array

from . import costs
from .amortised import AmortisedBuild
from .dense_index import DenseIndex, RowsCopy
from .distances import Distance
from .filters import Filter
from .masks import Mask, Request
from .merging import merge_into

MIN_SKEW = 4  # the longest row's length over the median. Below it, one scan of all the rows is as quick
BAND_RATIO = 1.5  # of the longest and the shortest length in a band, unless it would be too small
MIN_BAND_ROWS, MIN_BAND_SHARE = 256, 1 / 2  # the share is of the rows before it, so that bands are few
SAVED_SHARE = 1 / 2  # of a scan of all the rows, that bands are expected to save


class _Band(RowsCopy):
    def __init__(self, whole: DenseIndex, rows: Array, longest: float) -> None:
        super().__init__(whole, rows)
        self.longest = longest

    def improve(self, Q: Array, best: Best, queries: Array, request: Request) -> None:
        """Add this band's rows to the answers of some of the queries."""
        so_far, found = Best(best.distances[queries], best.rows[queries]), empty_best(len(queries), request.k)
        radius = float(so_far.distances[:, -1].max())
        request = request.of_queries(queries, request.upcoming * len(queries) // len(Q))
        self.answer(Q[queries], found, request._replace(scope=request.scope._replace(radius=radius)))
        merge_into(so_far, found, 0, radius)
        best.distances[queries], best.rows[queries] = so_far


class LongestFirst(DenseIndex):
    def __init__(self, matrix: Array, distance: Distance, algorithm: str) -> None:
        super().__init__(matrix, distance, algorithm)
        self._bands = AmortisedBuild()  # a list, which is empty if the lengths are alike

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

    def _bands_for(self, queries: int, request: Request) -> list[_Band]:
        """Calls that are prepared keep to the routes of all the rows: each band would have to be built."""
        X, cut = self.matrix, functools.partial(self._cut_bands, request.n_jobs)
        if self._is_prepared(queries, request) or not costs.repays_bands(
            X, queries + request.upcoming, request.k
        ):
            return []
        if (
            not Filter.compiling.is_paid
        ):  # bands would pass for several models, and so compile the scan at once
            return []
        saving = SAVED_SHARE * costs.byte_scan(X)
        return self._bands.if_repaid(cut, costs.banding(X), saving, queries, request.upcoming) or []

    def answer(self, Q: Matrix, best: Best, request: Request, mask: Mask | None = None) -> None:
        if not (bands := self._bands_for(len(best.rows), request)):
            super().answer(Q, best, request, mask)
            return
        Q = self.conform(Q)
        lengths = row_lengths(Q, request.n_jobs) * (1 + 4 * cosine_error(self.n_columns))
        best.distances[:], best.rows[:] = request.scope.radius, NO_ROW
        is_zero = ~Q.any(axis=1)
        if is_zero.any():
            self._answer_zeros(Q, best, np.flatnonzero(is_zero), request)
        queries = np.flatnonzero(~is_zero)
        for band in bands:
            queries = queries[best.distances[queries, -1] >= -lengths[queries] * band.longest]
            if len(queries) == 0:
                break
            band.improve(Q, best, queries, request)

    def _answer_zeros(self, Q: Array, best: Best, queries: Array, request: Request) -> None:
        """Every row ties at 0 for a query of zeros, which would reach every band. The first rows win."""
        allowed, count = request.scope.allowed, request.k + 1
        rows = np.flatnonzero(allowed)[:count] if len(allowed) else np.arange(min(count, self.n_rows))
        _Band(self, rows, 0.0).improve(Q, best, queries, request)
