"""An index that rows can be added to, at a cost in proportion to them: a few indexes, end to end.

Each segment has several times the rows of the next, so there are few of them, and a row is copied into a
larger one only a few times. The large first segment keeps whatever routes it has built.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastclf._core.arrays import Matrix
from fastclf.kernels._neighbors.heap import NO_ROW, Best, empty_best
from fastclf.kernels._runtime.compile import Array

from .building import make_index
from .index import Index, as_dense
from .merging import merge_into
from .sparse_index import as_sparse

SEGMENT_RATIO = 4  # a segment is joined with the next unless it has over this many times the rows


def _stack(matrices: Sequence[Matrix]) -> Matrix:
    if isinstance(matrices[0], np.ndarray):
        dtype = np.result_type(*matrices)  # int8 with uint8 gives int16, which no index holds
        return np.concatenate(matrices, dtype=np.float32 if dtype == np.int16 else dtype)
    from scipy.sparse import vstack

    return vstack(matrices, format="csr")


class Segments(Index):
    def __init__(self, parts: list[Index], algorithm: str) -> None:
        first = parts[0]
        self.parts, self._algorithm = parts, algorithm
        self._starts = np.cumsum([0] + [part.n_rows for part in parts]).tolist()
        self.distance, self.n_rows, self.n_columns = first.distance, self._starts[-1], first.n_columns
        self.may_fail, self.is_sparse = first.may_fail, first.is_sparse

    @property
    def matrix(self) -> Matrix:
        return _stack([part.matrix for part in self.parts])

    def take(self, rows: Array | slice) -> Matrix:
        chosen = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else rows
        groups = np.split(chosen, np.searchsorted(chosen, self._starts[1:-1]))
        return _stack(
            [
                part.take(group - start)
                for part, group, start in zip(self.parts, groups, self._starts, strict=False)
            ]
        )

    def nearest(
        self, Q: Matrix, best: Best, *, radius: float = math.inf, upcoming: int = 0, n_jobs: int | None
    ) -> None:
        m, k = best.rows.shape
        best.distances[:], best.rows[:] = radius, NO_ROW
        for part, start in zip(self.parts, self._starts, strict=False):
            found = empty_best(m, min(k, part.n_rows))
            part.nearest(Q, found, radius=radius, upcoming=upcoming, n_jobs=n_jobs)
            merge_into(best, found, start, radius)

    def graph(self, k: int, n_jobs: int | None) -> Best | None:
        if self.is_sparse or self.parts[0].is_borrowed:
            return None
        return make_index(self.matrix, self.distance, self._algorithm).graph(k, n_jobs)


def extended(index: Index, matrix: Matrix, algorithm: str) -> Index:
    """A new index, of these rows after those of `index`. Borrowed rows are never copied."""
    parts = list(index.parts) if isinstance(index, Segments) else [index]
    last = make_index(as_sparse(matrix) if index.is_sparse else as_dense(matrix), index.distance, algorithm)
    joined, rows = [last], last.n_rows
    while parts and parts[-1].n_rows <= SEGMENT_RATIO * rows and not parts[-1].is_borrowed:
        joined.insert(0, parts.pop())
        rows += joined[0].n_rows
    if len(joined) > 1:
        last = make_index(_stack([part.matrix for part in joined]), index.distance, algorithm)
    return Segments([*parts, last], algorithm) if parts else last
