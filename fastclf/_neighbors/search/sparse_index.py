"""Search among sparse training rows, which is also how a table with many levels is held.

The rows are scanned as they lie, until an inverted index would have saved the cost of building it.
"""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from fastclf._core.coded import AVERAGED, Coded
from fastclf._core.matrices import Matrix
from fastclf.kernels._neighbors.heap import Best, empty_best
from fastclf.kernels._neighbors.sparse.inverted import RARE, InvertedIndex, search_inverted
from fastclf.kernels._neighbors.sparse.rows import OVERLAP_LANES, Compressed, SparseRows, Ties, sparse_rows
from fastclf.kernels._neighbors.sparse.unindexed import scan_sparse
from fastclf.kernels._runtime.compile import Array, CompilerBusyError, waiting_for_compiler

from . import costs
from .amortised import AmortisedBuild, repays_waiting
from .distances import Distance
from .index import Index
from .masks import Mask, Request

COMMON_SHARE = 1 / 8  # of the rows: a column in more of them is quicker to read whole than entry by entry
BLOCK_ENTRIES = 1 << 21  # of the queries that are made sparse at one time
MAX_WHOLE_SIZE = 1e6  # of rows of whole numbers, between which unequal distances differ by WHOLE_GAP
WHOLE_GAP = 1e-7
MAX_KEYED_COLUMNS = 1 << 16  # with more, and more than entries, tables by column leave the unused ones out


def as_sparse(matrix: Matrix) -> Matrix:
    from scipy.sparse import csr_array

    if isinstance(matrix, np.ndarray):
        return csr_array(matrix.astype(np.float64, copy=False))
    return matrix.tocsr()


def _invert(rows: SparseRows, keys: int) -> InvertedIndex:
    from scipy.sparse import csr_array

    values, _, starts = rows.by_row
    n = len(starts) - 1
    narrow = starts.astype(rows.keys.dtype)  # or SciPy would widen the keys
    by_column = csr_array((values, rows.keys, narrow), (n, keys)).tocsc()
    chosen = np.flatnonzero(np.diff(by_column.indptr) > COMMON_SHARE * n)
    places, common = np.full(keys, RARE, np.int32), np.zeros((len(chosen), n + -n % OVERLAP_LANES))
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
        self._inverted = AmortisedBuild()
        is_wide = self.n_columns > max(MAX_KEYED_COLUMNS, self.matrix.nnz)
        self._used_columns = np.append(np.unique(self.matrix.indices), self.n_columns) if is_wide else None
        self._n_keys = self.n_columns if self._used_columns is None else len(self._used_columns)

    def conform(self, Q: Matrix) -> Matrix:
        return self.distance.prepare(as_sparse(Q))

    def _keys(self, columns: Array) -> Array:
        """A column's place among those that the rows use. All the others share the last key."""
        if (used := self._used_columns) is None:
            return columns
        places = np.searchsorted(used, columns)
        return np.where(used[places] == columns, places, len(used) - 1).astype(columns.dtype)

    def _sized(self, matrix: Matrix, n_jobs: int | None) -> SparseRows:
        assert self._traits.sparse_size is not None
        return sparse_rows(matrix, self._traits.sparse_size, n_jobs)._replace(keys=self._keys(matrix.indices))

    def _sized_rows(self, n_jobs: int | None) -> SparseRows:
        rows = self._rows = self._rows or self._sized(self.matrix, n_jobs)
        return rows

    @functools.cached_property
    def _inverted_cycles(self) -> float:
        """For one query that is like the rows."""
        return costs.inverted_search(self.n_rows, np.bincount(self._sized_rows(1).keys), COMMON_SHARE)

    def _invert(self) -> InvertedIndex:
        return _invert(self._sized_rows(1), self._n_keys)

    def _ties(self, *sides: SparseRows) -> Ties:
        are_whole = all(rows.are_whole and rows.sizes.max(initial=0) <= MAX_WHOLE_SIZE for rows in sides)
        gap = WHOLE_GAP if self._traits.has_leaf_kernel and are_whole else 0.0
        return Ties(gap, self._traits.disjoint_distance)

    def _scan_cycles(self, queries: int) -> float:
        """For each query of a batch."""
        return costs.sparse_scan(self.n_rows, self.matrix.nnz, self._n_keys, queries)

    def _inverted_for(self, queries: int, request: Request) -> InvertedIndex | None:
        """Counting the columns costs about one scan, so until it matters a whole scan counts as saved."""
        inverted, scanning = self._inverted, request.scope.share * self._scan_cycles(queries)
        if self._is_prepared(queries, request) and inverted.built is None:
            return None
        building = costs.inverting(self.matrix.nnz, self._n_keys)
        could_repay = (queries + request.upcoming) * scanning > inverted.unpaid_cycles(building)
        saving = scanning - self._inverted_cycles if could_repay else scanning
        return (
            inverted.if_repaid(self._invert, building, saving, queries, request.upcoming)
            if saving > 0
            else None
        )

    def answer(self, Q: Matrix, best: Best, request: Request, mask: Mask | None = None) -> None:
        for piece in _pieces(Q):
            part = Best(best.distances[piece], best.rows[piece])
            queries = self.conform(Q if piece == slice(None) else Q[piece])
            inverted = self._inverted_for(len(part.rows), request)
            self._search_through(inverted, queries, part, request.of_queries(piece, request.upcoming))

    def _search_through(
        self, inverted: InvertedIndex | None, Q: Matrix, best: Best, request: Request, may_wait: bool = False
    ) -> None:
        k, scope, n_jobs, _ = request
        rows, queries, metric = self._sized_rows(n_jobs), self._sized(Q, n_jobs), self._traits.metric
        ties, cycles = self._ties(rows, queries), costs.sparse_candidates(self.n_rows, self.matrix.nnz, k)
        scanning = self._scan_cycles(len(best.rows))
        if inverted is not None:
            may_wait = may_wait or repays_waiting(len(best.rows) * scanning)
            with contextlib.suppress(CompilerBusyError), waiting_for_compiler(may_wait):
                cost = cycles + self._inverted_cycles
                search_inverted(metric, rows, inverted, queries, ties, scope, best, cost, n_jobs)
                return
        scan_sparse(metric, rows, self._n_keys, queries, ties, scope, best, cycles + scanning, n_jobs)

    def _prepare(self, Q: Matrix, request: Request, n_queries: int) -> None:
        if self._inverted_cycles < self._scan_cycles(n_queries):
            self._inverted.build(self._invert, waits=True)
        query, request = self.conform(Q[:1]), request.of_queries(slice(1), 0)
        for dtype in (np.int32, np.int64):  # SciPy chooses either for a query's columns
            query.indices, query.indptr = query.indices.astype(dtype), query.indptr.astype(dtype)
            for inverted in (None, self._inverted.built):
                self._search_through(inverted, query, empty_best(1, request.k), request, may_wait=True)
