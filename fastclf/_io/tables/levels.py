"""Reads cells as the levels of a category, as classes, or as identifiers.

Which cells are one level is decided in `fastclf._core.levels`, as it is for data frames.
"""

import contextlib
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastclf._core.levels import LevelMatcher, as_level, key_order, level_key, spellings_by_key
from fastclf._data.design.categories import Category
from fastclf.kernels._runtime.compile import Array

from .cell_reading import Reading, as_mask, is_numeric, is_text, plain
from .sources import listed


def as_texts(column: Any) -> list[str | None]:
    """Times are spelled as Python does, so that their unit in the file makes no difference."""
    kind = column.type
    with contextlib.suppress(pa.ArrowInvalid):  # there are nanoseconds, which only Arrow can spell
        if pa.types.is_timestamp(kind):
            column = column.cast(pa.timestamp("us", kind.tz))
        elif pa.types.is_duration(kind):
            column = column.cast(pa.duration("us"))
        elif pa.types.is_time64(kind):
            column = column.cast(pa.time64("us"))
        if pa.types.is_temporal(kind):
            return [None if time is None else str(time) for time in column.to_pylist()]
    return column.cast(pa.string()).to_pylist()


def _is_python_value(kind: Any) -> bool:
    return is_text(kind) or (is_numeric(kind) and not pa.types.is_decimal(kind))


def each_distinct(function: Callable[[Any], Any], column: Any, kind: Any = None) -> Any:
    """An Arrow array of `function(cell)`, which is called once for each distinct cell. Nulls stay null.

    A cell comes as text, a number or a boolean, or as None if it is NaN.
    """
    encoded = column.dictionary_encode()
    distinct = plain(encoded.dictionary)
    cells = distinct.to_pylist() if _is_python_value(distinct.type) else as_texts(distinct)
    return pa.array([function(as_level(cell)) for cell in cells], kind).take(encoded.indices)


def _trimmed(cell: Any) -> Any:
    """Text without the spaces around it, and with accents encoded one way. None if nothing is left."""
    return unicodedata.normalize("NFC", cell.strip()) or None if isinstance(cell, str) else cell


class _Names(Reading):
    holds = "text, numbers or dates"

    def takes(self, kind: Any) -> bool:
        is_time = pa.types.is_temporal(kind) and not pa.types.is_interval(kind)
        return is_text(kind) or is_numeric(kind) or is_time

    def faults(self, column: Any, values: Any) -> Array:
        return np.zeros(len(values), bool)

    def complaints(self, cells: Any) -> list[str]:
        return []


class Identifiers(_Names):
    """Integers, or else text exactly as it is."""

    def __init__(self, are_integers: bool) -> None:
        self._are_integers = are_integers
        self.holds = "integers, as in the first rows" if are_integers else self.holds

    def takes(self, kind: Any) -> bool:
        return pa.types.is_integer(kind) if self._are_integers else super().takes(kind)

    def read(self, column: Any) -> Any:
        if self._are_integers:
            return column
        return pa.array([text or None for text in as_texts(column)], pa.string())


class Levels(_Names):
    """Any levels, classes or groups. Numbers and booleans stay so, and all else is trimmed text."""

    def read(self, column: Any) -> Any:
        if _is_python_value(column.type) and not is_text(column.type):
            return column
        return each_distinct(_trimmed, column, pa.string())


class SeenLevels:
    """The levels of a column that `Levels` reads batch by batch, from parts that may each have a type."""

    def __init__(self, declared: Sequence[Any] = ()) -> None:
        """`declared` levels come first, in their order."""
        self._declared = list(declared)
        self.cells: set[Any] = set()

    def add(self, column: Any) -> None:
        self.cells.update(map(as_level, column.unique().to_pylist()))
        self.cells.discard(None)

    def encoder(self, *, one_spelling: bool) -> Callable[[Any], Any]:
        """A function from a column that was added to an Arrow dictionary array, always of the same levels."""
        spellings = spellings_by_key(dict.fromkeys([*self._declared, *self.cells]))
        keys = dict.fromkeys([*map(level_key, self._declared), *sorted(spellings, key=key_order)])
        names = {
            cell: spellings[key][0] if one_spelling else cell
            for key in keys
            for cell in spellings.get(key, ())
        }
        if not names or any(isinstance(name, str) for name in names.values()):
            names = {cell: str(name) for cell, name in names.items()}
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names.values()))}
        codes = {cell: numbers[name] for cell, name in names.items()}
        levels = pa.array(list(numbers), None if numbers else pa.string())
        return lambda column: pa.DictionaryArray.from_arrays(
            each_distinct(codes.get, column.combine_chunks(), pa.int32()), levels
        )


class KnownLevels(_Names):
    """The cells of a fitted model's category. They go to the model as they are, and it finds their levels."""

    def __init__(self, category: Category) -> None:
        self._category = category

    def read(self, column: Any) -> Any:
        return column if _is_python_value(column.type) else each_distinct(_trimmed, column, pa.string())

    def missing(self, values: Any) -> Array:
        return ~as_mask(each_distinct(lambda cell: not self._category.is_missing(cell), values, pa.bool_()))

    def faults(self, column: Any, values: Any) -> Array:
        category = self._category
        if category.accepts_unknown:
            return super().faults(column, values)
        return ~self.missing(values) & ~as_mask(each_distinct(category.knows, values, pa.bool_()))

    def complaints(self, cells: Any) -> list[str]:
        complaint = (
            f"It is an unknown category; the model was fitted on {self._category.listed()}. If it is truly "
            "new, fit with --set unknown=average."
        )
        return [complaint] * len(cells)


class KnownClasses(_Names):
    """A fitted model's classes of text or booleans. Any other text is a class that it never saw."""

    def __init__(self, classes: Sequence[Any]) -> None:
        self._classes, self._matcher = classes, LevelMatcher(classes)
        self._are_text = isinstance(classes[0], str)

    def _label(self, cell: Any) -> Any:
        if (position := self._matcher.find(cell)) is not None:
            return self._classes[position]
        return _trimmed(str(cell)) if self._are_text and cell is not None else None

    def read(self, column: Any) -> Any:
        return each_distinct(self._label, column, pa.string() if self._are_text else pa.bool_())

    def faults(self, column: Any, values: Any) -> Array:
        return self.missing(values) & ~self.missing(Levels().read(column))

    def complaints(self, cells: Any) -> list[str]:
        return [f"The model's classes are {listed(self._classes)}."] * len(cells)
