"""Stored rows that can be added to and removed from, at a cost that follows the rows that change.

The rows lie in a few indexes, end to end, and a row's *position* is its place among them all. Each segment
has several times the rows of the next, so there are few, and a row is copied into a larger one only a few
times. The large first segment keeps the routes that it has built. A removed row keeps its position, masked,
until so many are removed that `compacted` drops them.

A change returns new `Segments`, and the old ones answer as before.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.matrices import Matrix
from fastclf.kernels._neighbors.heap import NO_ROW, Best, empty_best
from fastclf.kernels._runtime.compile import Array

from .building import make_index
from .groups import GroupedIndex, GroupLabels
from .index import Index
from .masks import Mask
from .merging import merge_into

SEGMENT_RATIO = 4  # a segment is joined with the next unless it has over this many times the rows
SMALL_SEGMENT_ROWS = 64  # so few are quicker to copy at each addition than to search apart at each query
MAX_REMOVED_SHARE = 1 / 4  # of the rows that the model owns
_NEVER = 255


class Removals:
    """Which rows of a segment are removed: those whose stamp is at most this object's `time`.

    The next removal writes a later time into the same array, which changes nothing that this object sees. So
    the array is copied only when the times run out, or when a second change starts from the same state.
    """

    def __init__(self, stamps: Array, time: int, count: int) -> None:
        self._stamps, self._time, self.count = stamps, time, count
        self._right_to_write = {True: True}  # `pop` hands it to one caller, even among threads

    @classmethod
    def of(cls, is_present: Array) -> Self:
        return cls(
            is_present.view(np.uint8) * np.uint8(_NEVER),
            0,
            len(is_present) - int(np.count_nonzero(is_present)),
        )

    def are_present(self, rows: Array | slice) -> Array:
        return self._stamps[rows] > self._time

    @functools.cached_property
    def mask(self) -> Mask:
        return Mask(self.are_present(slice(None)))

    def with_more(self, rows: Array) -> Self:
        """`rows` are distinct, and present."""
        can_write = self._right_to_write.pop(True, False) and self._time + 1 < _NEVER
        base = self if can_write else self.of(self.are_present(slice(None)))
        base._stamps[rows] = base._time + 1
        return type(self)(base._stamps, base._time + 1, self.count + len(rows))


class Segment(NamedTuple):
    index: Index  # type: ignore[assignment]
    grouped: GroupedIndex | None = None
    removals: Removals | None = None

    @classmethod
    def of(cls, index: Index, groups: GroupLabels | None, algorithm: str) -> Self:
        return cls(index, groups and GroupedIndex(index, groups.without_unused(), algorithm))

    @property
    def n_removed(self) -> int:
        return self.removals.count if self.removals else 0

    def are_present(self, rows: Array | None = None) -> Array:
        if self.removals is None:
            return np.ones(self.index.n_rows if rows is None else len(rows), bool)
        return self.removals.are_present(slice(None) if rows is None else rows)

    def without(self, rows: Array) -> Self:
        return self._replace(removals=(self.removals or Removals.of(self.are_present())).with_more(rows))


def _stack(matrices: Sequence[Matrix]) -> Matrix:
    if len(matrices) == 1:
        return matrices[0]
    if isinstance(matrices[0], np.ndarray):
        dtype = np.result_type(*matrices)  # int8 with uint8 gives int16, which no index holds
        return np.concatenate(matrices, dtype=np.float32 if dtype == np.int16 else dtype)
    from scipy.sparse import vstack

    return vstack(matrices, format="csr")


class Segments:
    def __init__(self, parts: list[Segment], algorithm: str) -> None:
        self.parts, self._algorithm, first = parts, algorithm, parts[0].index
        self._starts = [0, *itertools.accumulate(part.index.n_rows for part in parts)]
        self.n_positions = self._starts[-1]
        self.n_present = self.n_positions - sum(part.n_removed for part in parts)
        self.distance, self.n_columns = first.distance, first.n_columns
        self.may_fail, self.is_sparse = first.may_fail, first.is_sparse
        self.has_groups = parts[0].grouped is not None

    @classmethod
    def of(cls, index: Index, groups: GroupLabels | None = None, algorithm: str = "auto") -> Self:
        return cls([Segment.of(index, groups, algorithm)], algorithm)

    def _split(self, positions: Array) -> Iterator[tuple[Segment, Array]]:
        """Each segment, and its own rows among these rising positions."""
        cuts = np.searchsorted(positions, self._starts).tolist()
        for part, start, low, high in zip(self.parts, self._starts, cuts, cuts[1:], strict=False):
            yield part, positions[low:high] - start

    @functools.cached_property
    def present(self) -> Array | slice:
        """The positions of the rows that are not removed, as an index for any array that has one for each."""
        if self.n_present == self.n_positions:
            return slice(None)
        return np.flatnonzero(np.concatenate([part.are_present() for part in self.parts]))

    def positions(self, start: int, stop: int) -> Array:
        """Of the rows that are present, from the one at `start` among them."""
        return np.arange(start, stop) if isinstance(self.present, slice) else self.present[start:stop]

    def are_present(self, positions: Array) -> Array:
        return np.concatenate([part.are_present(rows) for part, rows in self._split(positions)])

    def take(self, positions: Array | slice) -> Matrix:
        """The rows at these rising positions, or at `slice(None)`. They may be the index's own memory."""
        if isinstance(positions, slice):
            return _stack([part.index.matrix for part in self.parts])
        return _stack([part.index.take(rows) for part, rows in self._split(positions) if len(rows)])

    @functools.cached_property
    def groups(self) -> GroupLabels | None:
        """By position."""
        parts = [part.grouped.groups for part in self.parts if part.grouped]
        return GroupLabels.joined(parts) if parts else None

    def masks(self, allowed: Array | None = None) -> list[Mask | None]:
        """For each segment, the rows that are present and `allowed`, which is by position."""
        if allowed is None:
            return [part.removals.mask if part.removals else None for part in self.parts]
        pieces = zip(self.parts, np.split(allowed, self._starts[1:-1]), strict=True)
        return [Mask(own & part.removals.mask.allowed if part.removals else own) for part, own in pieces]

    def holds(self, labels: list[str]) -> Array:
        """For each label, whether a row of its group is present."""
        parts = zip(self.parts, self.masks(), strict=True)
        return np.any([part.grouped.holds(labels, mask) for part, mask in parts if part.grouped], axis=0)

    def n_allowed(self, masks: list[Mask | None]) -> int:
        return sum(
            mask.count if mask else part.index.n_rows for part, mask in zip(self.parts, masks, strict=True)
        )

    def search(
        self,
        Q: Matrix,
        best: Best,
        masks: list[Mask | None],
        *,
        by: GroupLabels | None = None,
        own: Array | None = None,
        radius: float = math.inf,
        upcoming: int = 0,
        n_jobs: int | None,
    ) -> None:
        """As `Index.search`, by position. `best` may have more slots than there are rows."""
        m, k = best.rows.shape
        for part, start, mask in zip(self.parts, self._starts, masks, strict=False):
            is_in_place = start == 0 and k <= part.index.n_rows
            found = best if is_in_place else empty_best(m, min(k, part.index.n_rows))
            options: dict[str, Any] = {"radius": radius, "upcoming": upcoming, "mask": mask, "n_jobs": n_jobs}
            options["own"] = None if own is None else own - start
            if part.grouped is not None and by is not None:
                part.grouped.search(Q, found, by, **options)
            else:
                part.index.search(Q, found, **options)
            if not is_in_place:
                if start == 0:
                    best.distances[:], best.rows[:] = radius, NO_ROW
                merge_into(best, found, start, radius)

    def graph(self, k: int, n_jobs: int | None) -> Best | None:
        """As `Index.graph`, for the rows that are present, whatever their groups."""
        first = self.parts[0].index
        if self.n_present == self.n_positions == first.n_rows:
            return first.graph(k, n_jobs)
        if self.is_sparse or first.is_borrowed:
            return None
        best = make_index(self.take(self.present), self.distance, self._algorithm).graph(k, n_jobs)
        return best and best._replace(rows=self.positions(0, self.n_present)[best.rows])

    def prepare(self, n_queries: int, k: int, n_jobs: int | None, earlier: Self | None = None) -> None:
        """As `Index.prepare`, for the segments that `earlier` does not share."""
        done = [part.index for part in earlier.parts] if earlier else []
        for part in self.parts:
            if part.index not in done:
                (part.grouped or part.index).prepare(n_queries, k, n_jobs)

    def export(self) -> dict[str, Any]:
        """The rows that are present."""
        groups = self.groups and self.groups.take(self.present).export()
        return Index(self.take(self.present), self.distance).export() | {"groups": groups}

    def _joined(self, kept: Array | slice) -> Segment:
        """One segment, of the rows at these positions."""
        index = make_index(self.take(kept), self.distance, self._algorithm)
        segment = Segment.of(index, self.groups and self.groups.take(kept), self._algorithm)
        if not isinstance(kept, slice) or self.n_present == self.n_positions:
            return segment
        return segment._replace(removals=Removals.of(np.concatenate([p.are_present() for p in self.parts])))

    def _with_parts(self, parts: list[Segment]) -> Self:
        return type(self)(parts, self._algorithm)

    def extended(self, matrix: Matrix, groups: GroupLabels | None) -> Self:
        """With these rows at the next positions. Borrowed rows are never copied."""
        last = Segment.of(make_index(matrix, self.distance, self._algorithm), groups, self._algorithm)
        parts, joined, rows = list(self.parts), [last], last.index.n_rows
        while parts and not parts[-1].index.is_borrowed:
            if parts[-1].index.n_rows > max(SEGMENT_RATIO * rows, SMALL_SEGMENT_ROWS):
                break
            joined.insert(0, parts.pop())
            rows += joined[0].index.n_rows
        if len(joined) > 1:
            last = self._with_parts(joined)._joined(slice(None))
        return self._with_parts([*parts, last])

    def without(self, positions: Array) -> Self:
        """`positions` rise, and are present."""
        split = self._split(positions)
        return self._with_parts([part.without(rows) if len(rows) else part for part, rows in split])

    def compacted(self) -> tuple[Self, Array] | None:
        """Without the removed rows, and the old position of each row; or None, while they are too few.

        Borrowed rows stay as they are: a copy of the rest would take memory, and give none back.
        """
        borrowed = [part for part in self.parts[:1] if part.index.is_borrowed]
        if len(borrowed) == len(self.parts):
            return None
        owned, start = self._with_parts(self.parts[len(borrowed) :]), self._starts[len(borrowed)]
        if owned.n_positions - owned.n_present <= MAX_REMOVED_SHARE * owned.n_positions:
            return None
        kept = owned.positions(0, owned.n_present)
        parts = [*borrowed, owned._joined(kept)] if len(kept) else borrowed
        return self._with_parts(parts), np.concatenate([np.arange(start), start + kept])
