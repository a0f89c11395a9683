"""A search among only the rows that a mask allows, which keep their numbers.

Where most rows are allowed, the whole index finds a few more than k, through the routes that it has built.
A query that this leaves short, and every query where few are allowed, searches copies of the allowed rows.
"""

import math

import numpy as np

from fastclf._core.arrays import Matrix
from fastclf.kernels._neighbors.heap import NO_ROW, Best, empty_best
from fastclf.kernels._neighbors.scope import Scope
from fastclf.kernels._runtime.compile import Array

from .building import make_index
from .index import Index
from .merging import merge_into, renumbered
from .precomputed import PrecomputedIndex, keep_nearest

MIN_SHARE = 1 / 4  # of the rows allowed, for the whole index to be asked first
MAX_SHORT_SHARE = 1 / 2  # of a block's queries; above it, the mask evidently hides their neighbours
COPY_VALUES = 1 << 25  # of the allowed rows that are copied at one time


def depth_for(k: int, share: float) -> int:
    """So many nearest rows nearly always hold k of a random share of all the rows: 3.5 deviations."""
    return math.ceil((k + 3.5 * math.sqrt(k * (1 - share)) + 1) / share)


def keep_first(best: Best, is_wanted: Array, k: int) -> Best:
    """The first k wanted neighbours of each query, all of which have that many."""
    is_kept = is_wanted & (np.cumsum(is_wanted, axis=1, dtype=np.int32) <= k)
    return Best(best.distances[is_kept].reshape(-1, k), best.rows[is_kept].reshape(-1, k))


class Subset(Index):
    """It serves one call, and only for the k nearest rows at any distance."""

    def __init__(self, whole: Index, mask: Array, algorithm: str) -> None:
        self._whole, self._mask, self._algorithm = whole, mask, algorithm
        self.distance, self.n_rows, self.n_columns = whole.distance, whole.n_rows, whole.n_columns
        self.may_fail, self.is_sparse = whole.may_fail, whole.is_sparse
        self._n_allowed = int(np.count_nonzero(mask))
        self._asks_whole = self.n_allowed >= MIN_SHARE * self.n_rows and not whole.distance.by_scipy
        self._only_copy: Index | None = None

    @property
    def n_allowed(self) -> int:
        return self._n_allowed

    def take(self, rows: Array | slice) -> Matrix:
        return self._whole.take(rows)

    def nearest(
        self, Q: Matrix, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        m, k = best.rows.shape
        if isinstance(self._whole, PrecomputedIndex):
            allowed = np.flatnonzero(self._mask)
            keep_nearest(Q[:, allowed], best, Scope(radius))
            best.rows[:] = renumbered(best.rows, allowed)
        elif not self._asks_whole:
            self._search_copies(Q, best, upcoming, n_jobs)
        else:
            deep = empty_best(m, min(self.n_rows, depth_for(k, self.n_allowed / self.n_rows)))
            self._whole.nearest(Q, deep, upcoming=upcoming, n_jobs=n_jobs)
            is_allowed = self._mask[deep.rows]
            has_enough = is_allowed.sum(axis=1) >= k
            best.distances[has_enough], best.rows[has_enough] = keep_first(
                deep, is_allowed & has_enough[:, None], k
            )
            if len(short := np.flatnonzero(~has_enough)):
                again, self._asks_whole = empty_best(len(short), k), len(short) <= MAX_SHORT_SHARE * m
                self._search_copies(Q[short], again, upcoming * len(short) // m, n_jobs)
                best.distances[short], best.rows[short] = again

    def _search_copies(self, Q: Matrix, best: Best, upcoming: int, n_jobs: int | None) -> None:
        (m, k), allowed = best.rows.shape, np.flatnonzero(self._mask)
        height = len(allowed) if self.is_sparse else max(1, COPY_VALUES // self.n_columns)
        best.distances[:], best.rows[:] = math.inf, NO_ROW
        for start in range(0, len(allowed), height):
            rows = allowed[start : start + height]
            part = self._only_copy or make_index(self.take(rows), self.distance, self._algorithm)
            if len(rows) == len(allowed):
                self._only_copy = part
            found = empty_best(m, min(k, len(rows)))
            part.nearest(Q, found, upcoming=upcoming if self._only_copy else 0, n_jobs=n_jobs)
            merge_into(best, found, rows, math.inf)
