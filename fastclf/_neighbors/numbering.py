"""Row numbers, which are permanent, and the ids that name them.

A row's *number* is its place among all the rows ever given. Its *position* is its place in the model's
arrays, which lack the rows that were dropped, and in time those that were removed. Both rise together, so
ties fall alike by either.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import as_array
from fastclf._core.state import State
from fastclf.kernels._neighbors.heap import NO_ROW
from fastclf.kernels._runtime.compile import Array

from .appending import Appender

NO_NEIGHBOR = -1  # the index in a slot for which a group has no row
_NO_NUMBERS = np.empty(0, np.int64)


def _as_ids(ids: Any, n: int) -> Array:
    array = as_array(ids, "ids")
    if array.shape != (n,):
        raise ValueError(
            f"ids must be an array with a name for each of the {n} rows. Got shape {array.shape}."
        )
    return array


def _common_type(earlier: Array, later: Array) -> np.dtype[Any]:
    """One in which no id changes, as a number would among text, or a large integer among floats."""
    if earlier.dtype.kind == later.dtype.kind or not len(later):
        return np.result_type(earlier, later) if len(later) else earlier.dtype
    are_integers = earlier.dtype.kind in "iu" and later.dtype.kind in "iu"
    if are_integers and later.astype(earlier.dtype).tolist() == later.tolist():
        return earlier.dtype
    return np.dtype(object)


class IdsWithEmptySlots(np.ndarray):
    """The ids of a model with groups. To NumPy, NO_NEIGHBOR would name the last row, in whatever group."""

    def __getitem__(self, rows: Any) -> Any:
        names = np.asarray(self)[rows]
        if isinstance(rows, slice | tuple) or not np.any(is_empty := np.asarray(rows) == NO_NEIGHBOR):
            return names
        return np.where(is_empty, np.array(None), names)[()]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))


class RowNumbers(NamedTuple):
    given: int = 0
    by_position: Array | None = None  # None while they are equal
    ids: Array | None = None  # by number
    dropped: Array = _NO_NUMBERS  # whose ids are saved, though their rows are not

    def extended(self, n: int, kept: Array | None, ids: Any, appender: Appender) -> Self:
        """After `n` more rows, of which those at `kept` are stored, or all."""
        given, by_position, dropped = self.given, self.by_position, self.dropped
        if given and (ids is None) != (self.ids is None):
            had = "have" if ids is None else "lack"
            raise ValueError(f"The rows fitted so far {had} ids. Pass ids= with every call, or with none.")
        if kept is not None or by_position is not None:
            earlier = np.arange(given) if by_position is None else by_position
            by_position = appender.append(
                "numbers", earlier, given + (np.arange(n) if kept is None else kept)
            )
        if ids is not None:
            ids = _as_ids(ids, n)
            if self.ids is None:
                ids = ids.copy()
            else:
                ids = appender.append("ids", self.ids.astype(_common_type(self.ids, ids), copy=False), ids)
            ids.flags.writeable = False
            if kept is not None:
                dropped = appender.append("dropped", dropped, given + np.delete(np.arange(n), kept))
        return type(self)(given + n, by_position, ids, dropped)

    def take(self, positions: Array) -> Self:
        return self._replace(
            by_position=positions if self.by_position is None else self.by_position[positions]
        )

    def of(self, positions: Array) -> Array:
        return positions if self.by_position is None else self.by_position.take(positions)

    def of_neighbors(self, positions: Array) -> Array:
        """As `of`, where some may be NO_ROW."""
        is_empty = positions == NO_ROW
        if not is_empty.any():
            return self.of(positions)
        return np.where(is_empty, NO_NEIGHBOR, self.of(np.where(is_empty, 0, positions)))

    def find(self, numbers: Array) -> tuple[Array, Array]:
        """A position for each number, and whether it is that number's own."""
        if self.by_position is None:
            positions = numbers.clip(0, self.given - 1)
        else:
            positions = self.by_position.searchsorted(numbers).clip(max=len(self.by_position) - 1)
        return positions, self.of(positions) == numbers

    def export(self, present: Array | slice) -> dict[str, Any]:
        """The ids of removed rows are blanked."""
        numbers = self.by_position if isinstance(present, slice) else self.of(present)
        ids = self.ids
        if ids is not None and numbers is not None:
            named, ids = np.concatenate([numbers, self.dropped]), np.zeros_like(ids)
            if ids.dtype.kind in "Oi":
                ids[:] = None if ids.dtype.kind == "O" else -1
            ids[named] = self.ids[named]  # type: ignore[index]
        return {"n_given": self.given, "row_numbers": numbers, "ids": ids}

    @classmethod
    def restore(cls, state: State, n: int) -> Self:
        given = state.integer("n_given", n)
        ids = state.array("ids", (given,), finite=False).view() if state.has("ids") else None
        if ids is not None:
            ids.flags.writeable = False
        if not state.has("row_numbers"):
            state.require(given == n, "has no 'row_numbers'")
            return cls(given, None, ids)
        numbers = state.indices("row_numbers", (n,), given).astype(np.int64, copy=False)
        state.require((np.diff(numbers) > 0).all(), "has 'row_numbers' out of order")
        return cls(given, numbers, ids, _NO_NUMBERS if ids is None else np.delete(np.arange(given), numbers))
