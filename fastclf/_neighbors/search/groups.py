"""The group of each row of an index, and searches in which each query sees only its own group.

Threads share out the groups that are little work, in one kernel. A group that is much work gets an index of
its own, and with it the routes of any other.
"""

import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.matrices import Matrix
from fastclf._core.state import State
from fastclf.kernels._data.members import Members, counts_of, members_of
from fastclf.kernels._metrics.narrow import for_kernels
from fastclf.kernels._neighbors import groups as kernels
from fastclf.kernels._neighbors.groups import GroupSearch
from fastclf.kernels._neighbors.heap import NO_ROW, Best, empty_best
from fastclf.kernels._neighbors.sparse.rows import Compressed
from fastclf.kernels._runtime.compile import Array, Kernel
from fastclf.kernels._runtime.threads import run_tasks, thread_count

from .building import make_index
from .index import Index
from .masks import Mask
from .merging import renumbered
from .sparse_index import as_sparse

ROUTED_CYCLES = 2e6  # of a group's scan on each thread, that repay the Python around an index of its own
MAX_SHARED_CYCLES = 5e7  # one group is one task, and a task should take under 20 ms
TASK_CYCLES = 1e6
SPARSE_ENTRY_CYCLES = 8  # to merge one entry of a pair of sparse rows
MIN_LEAF_QUERIES = 3  # in a group, on average, to repay packing its rows
PREPARED_MARGIN = 4  # calls of this many times the queries that were announced still build nothing


class GroupLabels(NamedTuple):
    """Row i is in the group `labels[codes[i]]`. The labels are distinct `level_key`s; some may be unused."""

    labels: list[str]
    codes: Array

    def take(self, rows: Array | slice) -> Self:
        return self._replace(codes=self.codes[rows])

    def without_unused(self) -> Self:
        is_used = counts_of(self.codes, len(self.labels), n_jobs=1) > 0
        if is_used.all():
            return self
        labels = [self.labels[code] for code in np.flatnonzero(is_used).tolist()]
        return type(self)(labels, (np.cumsum(is_used, dtype=np.int32) - 1)[self.codes])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        code_of: dict[str, int] = {}
        recoded = [[code_of.setdefault(label, len(code_of)) for label in part.labels] for part in parts]
        codes = [np.array(new, np.int32)[part.codes] for new, part in zip(recoded, parts, strict=True)]
        return cls(list(code_of), np.concatenate(codes))

    def export(self) -> dict[str, Any]:
        return self.without_unused()._asdict()

    @classmethod
    def restore(cls, state: State, n: int) -> Self:
        labels = state.strings("labels")
        state.require(len(set(labels)) == len(labels), "has a label twice")
        return cls(labels, state.indices("codes", (n,), len(labels)).astype(np.int32, copy=False))


def _compressed(matrix: Matrix) -> tuple[Compressed, int]:
    """A CSR array as kernels take it, and the most entries in a row."""
    starts = matrix.indptr.astype(np.int64)
    return Compressed(matrix.data, matrix.indices, starts), int(np.diff(starts).max(initial=0))


class _OwnIndex:
    """A copy of one group's rows."""

    def __init__(self, whole: Index, rows: Array, algorithm: str) -> None:
        self.index, self._rows = make_index(whole.take(rows), whole.distance, algorithm), rows
        self._masks: weakref.WeakKeyDictionary[Mask, Mask] = weakref.WeakKeyDictionary()

    def search(self, Q: Matrix, best: Best, *, mask: Mask | None, own: Array | None, **options: Any) -> None:
        """As `Index.search` of the whole, whose positions `mask`, `own` and the answer all use."""
        if mask is not None:
            if mask not in self._masks:
                self._masks[mask] = Mask(mask.allowed[self._rows])
            mask = self._masks[mask]
        if own is not None:
            at = np.searchsorted(self._rows, own)
            own = np.where(self._rows.take(at, mode="clip") == own, at, -1)
        self.index.search(Q, best, mask=mask, own=own, **options)
        best.rows[:] = renumbered(best.rows, self._rows)


class GroupedIndex:
    """An index, with the group of each of its rows. Only its caches ever change."""

    def __init__(self, index: Index, groups: GroupLabels, algorithm: str) -> None:
        self._index, self.groups, self._algorithm = index, groups, algorithm
        self._own_indexes: dict[int, _OwnIndex] = {}
        self._code_of = {label: code for code, label in enumerate(groups.labels)}
        self._members = members_of(groups.codes, len(groups.labels), n_jobs=1)
        self._sizes = np.diff(self._members.starts)
        self._pair_cycles = math.inf  # where no kernel computes the metric
        if not index.distance.by_scipy:
            self._traits = index.distance.traits(index.n_columns)
            self._pair_cycles = self._traits.cycles
        if index.is_sparse:
            self._sparse_rows = _compressed(index.matrix)
            self._pair_cycles = SPARSE_ENTRY_CYCLES * (10 + 2 * index.matrix.nnz / index.n_rows)

    def _rows_of(self, code: int) -> Array:
        return self._members.order[self._members.starts[code] : self._members.starts[code + 1]]

    def _codes_of(self, labels: list[Any]) -> Array:
        """With -1 for a label that no row has."""
        return np.fromiter((self._code_of.get(label, -1) for label in labels), np.int64, len(labels))

    def holds(self, labels: list[str], mask: Mask | None) -> Array:
        """For each label, whether the mask allows a row of its group."""
        codes = self._codes_of(labels)
        if mask is None:
            return codes >= 0
        return np.array(
            [code >= 0 and mask.allowed[self._rows_of(code)].any() for code in codes.tolist()], bool
        )

    def _is_routed(self, cycles: Array, n_jobs: int | None) -> Array:
        return cycles > min(MAX_SHARED_CYCLES, ROUTED_CYCLES * thread_count(n_jobs))

    def _own_index(self, code: int) -> _OwnIndex:
        if code not in self._own_indexes:
            self._own_indexes[code] = _OwnIndex(self._index, self._rows_of(code), self._algorithm)
        return self._own_indexes[code]

    def search(
        self,
        Q: Matrix,
        best: Best,
        by: GroupLabels,
        *,
        radius: float,
        upcoming: int,
        mask: Mask | None,
        own: Array | None,
        n_jobs: int | None,
    ) -> None:
        """As `Index.search`, with each query in the group that `by` gives it."""
        queries, codes = members_of(by.codes, len(by.labels), n_jobs), self._codes_of(by.labels)
        counts = queries.starts[1:] - queries.starts[:-1]
        asking = np.flatnonzero((counts > 0) & (codes >= 0))
        cycles = counts[asking] * self._sizes[codes[asking]] * self._pair_cycles
        is_routed = self._is_routed(cycles, n_jobs)
        best.distances[:], best.rows[:] = radius, NO_ROW
        for group in asking[is_routed].tolist():
            chosen, code = queries.order[queries.starts[group] : queries.starts[group + 1]], int(codes[group])
            found = empty_best(len(chosen), min(best.rows.shape[1], self._sizes[code]))
            options: dict[str, Any] = {"radius": radius, "upcoming": upcoming * len(chosen) // len(by.codes)}
            options |= {"own": None if own is None else own[chosen], "n_jobs": n_jobs}
            if self._index.is_borrowed:
                self._index.search(Q[chosen], found, mask=self._only(code, mask), **options)
            else:
                self._own_index(code).search(Q[chosen], found, mask=mask, **options)
            k = found.rows.shape[1]
            best.distances[chosen, :k], best.rows[chosen, :k] = found
        if len(shared := asking[~is_routed]):
            search = self._plan(queries, shared, codes[shared], cycles[~is_routed], radius, mask, own)
            has_many = counts[shared].sum() >= MIN_LEAF_QUERIES * len(shared)
            task, args = self._kernel_for(Q, has_many)
            work = float(cycles[~is_routed].sum())
            run_tasks(task, len(search.edges) - 1, (search, *args, best), work=work, n_jobs=n_jobs)

    def _only(self, code: int, mask: Mask | None) -> Mask:
        """Borrowed rows may not fit in memory, so a group of them is searched where it lies."""
        is_member = self.groups.codes == code
        return Mask(is_member if mask is None else is_member & mask.allowed)

    def _plan(
        self,
        queries: Members,
        asking: Array,
        asked: Array,
        cycles: Array,
        radius: float,
        mask: Mask | None,
        own: Array | None,
    ) -> GroupSearch:
        tasks = np.cumsum(cycles) // TASK_CYCLES
        edges = np.concatenate([[0], 1 + np.flatnonzero(tasks[1:] != tasks[:-1]), [len(tasks)]])
        allowed = np.empty(0, np.uint8) if mask is None else mask.allowed.view(np.uint8)
        own = np.empty(0, np.int64) if own is None else own
        pairs = np.column_stack([asking, asked])
        return GroupSearch(queries, self._members, pairs, edges, allowed, own, float(radius))

    def _kernel_for(self, Q: Matrix, has_many_queries: bool) -> tuple[Kernel, tuple[Any, ...]]:
        index, traits = self._index, self._traits
        if index.is_sparse:
            Q = index.distance.prepare(as_sparse(Q))
            (rows, longest_row), (queries, longest_query) = self._sparse_rows, _compressed(Q)
            return kernels.search_sparse, (traits.metric, rows, queries, longest_row + longest_query)
        task = kernels.search_leaves if traits.has_leaf_kernel and has_many_queries else kernels.search_pairs
        return task, (traits.metric, for_kernels(index.matrix), index.conform(Q))

    def prepare(self, n_queries: int, k: int, n_jobs: int | None) -> None:
        """As `Index.prepare`, for calls whose queries may all be of one group."""
        cycles = PREPARED_MARGIN * n_queries * self._sizes * self._pair_cycles
        routed = np.flatnonzero(self._is_routed(cycles, n_jobs)).tolist()
        if self._index.is_borrowed and routed:
            self._index.prepare(n_queries, k, n_jobs)
        for code in () if self._index.is_borrowed else routed:
            self._own_index(code).index.prepare(n_queries, k, n_jobs)
        if not self._index.distance.by_scipy:
            self._compile_kernels(n_jobs)

    def _compile_kernels(self, n_jobs: int | None) -> None:
        nothing = np.empty(0, np.int64)
        search = self._plan(self._members, nothing, nothing, nothing, math.inf, None, None)
        row = self._index.take(slice(1))
        for Q in (row.astype(np.float64), row if self._index.is_sparse else np.zeros(row.shape, np.float32)):
            for has_many in (False, True):
                task, args = self._kernel_for(Q, has_many)
                run_tasks(task, 0, (search, *args, empty_best(1, 1)), work=0, n_jobs=n_jobs)
