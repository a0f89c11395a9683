"""Search among sparse training rows, which is also how a table with many levels is held."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._input.arrays import Matrix
from .._input.coded import AVERAGED, Coded
from ..kernels._metrics.base import UNDERFLOW
from ..kernels._neighbors.heap import Best
from ..kernels._neighbors.sparse import (
    OVERLAP_LANES,
    RARE,
    Compressed,
    InvertedIndex,
    SparseRows,
    Ties,
    search_sparse,
)
from .distances import Distance
from .index import Index
from .traits import Traits

COMMON_SHARE = 1 / 8  # of the rows: a column in more of them is quicker to read whole than entry by entry
BLOCK_ENTRIES = 1 << 21  # of the queries that are made sparse at one time
MAX_WHOLE_SIZE = 1e6  # of rows of whole numbers, between which unequal distances differ by WHOLE_GAP
WHOLE_GAP = 1e-7


def as_sparse(matrix: Matrix) -> Matrix:
    from scipy.sparse import csr_array

    if isinstance(matrix, np.ndarray):
        return csr_array(matrix.astype(np.float64, copy=False))
    return matrix.tocsr()


def _compressed(matrix: Matrix) -> Compressed:
    return Compressed(matrix.data, matrix.indices, matrix.indptr.astype(np.int64))


def sparse_rows(traits: Traits, matrix: Matrix) -> SparseRows:
    n, lengths = matrix.shape[0], np.diff(matrix.indptr)
    terms = np.abs(matrix.data) if traits.sparse_size == "sum" else np.square(matrix.data)
    sizes = np.bincount(np.repeat(np.arange(n), lengths), terms, n + -n % OVERLAP_LANES).astype(
        np.float64, copy=False
    )
    if traits.sparse_size == "length":
        sizes = np.sqrt(sizes) + UNDERFLOW
    return SparseRows(_compressed(matrix), sizes, int(lengths.max(initial=0)))


def _columns(matrix: Matrix) -> InvertedIndex:
    n, by_column = matrix.shape[0], matrix.tocsc()
    chosen = np.flatnonzero(np.diff(by_column.indptr) > COMMON_SHARE * n)
    places, common = np.full(matrix.shape[1], RARE, np.int32), np.zeros((len(chosen), n + -n % OVERLAP_LANES))
    for place, column in enumerate(chosen):
        entries = slice(*by_column.indptr[column : column + 2])
        places[column], common[place, by_column.indices[entries]] = place, by_column.data[entries]
    return InvertedIndex(_compressed(by_column), common, places)


class _Values(NamedTuple):
    """What is true of all the entries of some rows."""

    are_whole: bool
    are_positive: bool

    @classmethod
    def of(cls, rows: SparseRows) -> "_Values":
        values = rows.by_row.values
        are_whole = rows.sizes.max(initial=0) <= MAX_WHOLE_SIZE and (values == np.rint(values)).all()
        return cls(bool(are_whole), bool(values.min(initial=0) >= 0))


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

    @functools.cached_property
    def _built(self) -> tuple[SparseRows, InvertedIndex, _Values]:
        rows = sparse_rows(self._traits, self.matrix)
        return rows, _columns(self.matrix), _Values.of(rows)

    def nearest(
        self, Q: Matrix, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        traits, (rows, columns, own) = self._traits, self._built
        for piece in _pieces(Q):
            queries = sparse_rows(
                traits, self.distance.prepare(as_sparse(Q if piece == slice(None) else Q[piece]))
            )
            values = _Values.of(queries)
            gap = WHOLE_GAP if traits.has_leaves and own.are_whole and values.are_whole else 0.0
            ties = Ties(gap, traits.apart if own.are_positive and values.are_positive else math.nan)
            part = Best(best.distances[piece], best.rows[piece])
            search_sparse(traits.metric, rows, columns, queries, ties, radius, part, n_jobs)
