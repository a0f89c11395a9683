"""Search among sparse training rows, which is also how a table with many levels is held.

The rows are scanned as they lie, until an inverted index would have saved the cost of building it.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np

from fastclf._core.arrays import Matrix
from fastclf._core.coded import AVERAGED, Coded
from fastclf.kernels._neighbors.heap import Best
from fastclf.kernels._neighbors.sparse.inverted import RARE, InvertedIndex, search_inverted
from fastclf.kernels._neighbors.sparse.rows import OVERLAP_LANES, Compressed, SparseRows, Ties, sparse_rows
from fastclf.kernels._neighbors.sparse.unindexed import scan_sparse

from . import costs
from .distances import Distance
from .index import Index

COMMON_SHARE = 1 / 8  # of the rows: a column in more of them is quicker to read whole than entry by entry
BLOCK_ENTRIES = 1 << 21  # of the queries that are made sparse at one time
MAX_WHOLE_SIZE = 1e6  # of rows of whole numbers, between which unequal distances differ by WHOLE_GAP
WHOLE_GAP = 1e-7


def as_sparse(matrix: Matrix) -> Matrix:
    from scipy.sparse import csr_array

    if isinstance(matrix, np.ndarray):
        return csr_array(matrix.astype(np.float64, copy=False))
    return matrix.tocsr()


def _invert(matrix: Matrix) -> InvertedIndex:
    n, by_column = matrix.shape[0], matrix.tocsc()
    chosen = np.flatnonzero(np.diff(by_column.indptr) > COMMON_SHARE * n)
    places, common = np.full(matrix.shape[1], RARE, np.int32), np.zeros((len(chosen), n + -n % OVERLAP_LANES))
    for place, column in enumerate(chosen):
        entries = slice(*by_column.indptr[column : column + 2])
        places[column], common[place, by_column.indices[entries]] = place, by_column.data[entries]
    rare = Compressed(by_column.data, by_column.indices, by_column.indptr.astype(np.int64))
    return InvertedIndex(rare, common, places)


def _pieces(Q: Matrix) -> Iterator[slice]:
    """Blocks with a bounded number of entries. An averaged cell has one for each level of its category."""
    if not isinstance(Q, Coded):
        yield slice(None)
        return
    entries = np.cumsum((Q.codes == AVERAGED) @ Q.layout.widths + Q.numbers.shape[1] + Q.codes.shape[1])
    starts = np.unique(entries // BLOCK_ENTRIES, return_index=True)[1].tolist()
    yield from map(slice, starts, [*starts[1:], None])


class SparseIndex(Index):
    is_sparse = True

    def __init__(self, matrix: Matrix, distance: Distance) -> None:
        super().__init__(distance.prepare(as_sparse(matrix)), distance)
        self._traits = distance.traits(self.n_columns)
        self._rows: SparseRows | None = None
        self._inverted: InvertedIndex | None = None
        self._scanned_cycles = 0.0

    @functools.cached_property
    def _inverted_cycles(self) -> float:
        """For one query that is like the rows."""
        return costs.inverted_search(self.n_rows, np.bincount(self.matrix.indices), COMMON_SHARE)

    def _sized(self, matrix: Matrix, n_jobs: int | None) -> SparseRows:
        assert self._traits.sparse_size is not None
        return sparse_rows(matrix, self._traits.sparse_size, n_jobs)

    def _ties(self, *sides: SparseRows) -> Ties:
        are_whole = all(rows.are_whole and rows.sizes.max(initial=0) <= MAX_WHOLE_SIZE for rows in sides)
        gap = WHOLE_GAP if self._traits.has_leaves and are_whole else 0.0
        return Ties(gap, self._traits.apart)

    def _suits_inverted(self, scan_cycles: float, queries: int, upcoming: int) -> bool:
        """`scan_cycles` is for each query. Counting the columns costs about one scan, so that waits too."""
        building = costs.inverting(self.matrix.nnz, self.n_columns) if self._inverted is None else 0.0
        at_stake = self._scanned_cycles + (queries + upcoming) * scan_cycles
        if at_stake > building and at_stake * (1 - self._inverted_cycles / scan_cycles) > building:
            return True
        self._scanned_cycles += queries * scan_cycles
        return False

    def nearest(
        self, Q: Matrix, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        rows = self._rows = self._rows or self._sized(self.matrix, n_jobs)
        metric, entries, k = self._traits.metric, len(rows.by_row.values), best.rows.shape[1]
        measuring = costs.sparse_candidates(self.n_rows, entries, k)
        for piece in _pieces(Q):
            queries = self._sized(
                self.distance.prepare(as_sparse(Q if piece == slice(None) else Q[piece])), n_jobs
            )
            part, ties = Best(best.distances[piece], best.rows[piece]), self._ties(rows, queries)
            cycles = costs.sparse_scan(self.n_rows, entries, self.n_columns, len(part.rows))
            if self._suits_inverted(cycles, len(part.rows), upcoming):
                inverted = self._inverted = self._inverted or _invert(self.matrix)
                cycles = self._inverted_cycles + measuring
                search_inverted(metric, rows, inverted, queries, ties, radius, part, cycles, n_jobs)
            else:
                scan_sparse(
                    metric, rows, self.n_columns, queries, ties, radius, part, cycles + measuring, n_jobs
                )
