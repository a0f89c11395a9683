"""Reads cells as labels, as identifiers, or as the levels of a category."""

import contextlib
import datetime
import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastclf.kernels._runtime.compile import Array

from .cell_reading import NUMBER, as_mask, is_numeric, is_text
from .numbers import Numbers
from .sources import listed

UNKNOWN_HINT = "To score new levels, fit with --set unknown=average."
REMEMBERED_CELLS = 1 << 17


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


class _Names:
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
        return (
            column
            if self._are_integers
            else pa.array([text or None for text in as_texts(column)], pa.string())
        )


class Words(_Names):
    """Any levels or labels, as text. It is tidied, and then spelled as the `known` label that it matches."""

    def __init__(self, known: Sequence[Any] = ()) -> None:
        self._known = {_tidied(label): str(label) for label in known}
        for word, label in list(self._known.items()):
            if isinstance(_meaning(word), bool):  # each program that writes tables spells these its own way
                self._known = dict.fromkeys((word.lower(), word.title(), word.upper()), label) | self._known

    def read(self, column: Any) -> Any:
        encoded = column.dictionary_encode()
        texts = as_texts(encoded.dictionary)
        words = ("" if is_nan else _tidied(text) for text, is_nan in zip(texts, _nans(encoded), strict=True))
        return pa.array([self._known.get(word, word) or None for word in words], pa.string()).take(
            encoded.indices
        )


class Codes(_Names):
    """Levels or labels that the file stores as numbers or booleans, and that stay so."""

    holds = "numbers, as in the first rows"

    def takes(self, kind: Any) -> bool:
        return is_numeric(kind)

    def read(self, column: Any) -> Any:
        return Numbers().read(column) if pa.types.is_decimal(column.type) else column


def labels_like(sample: Any) -> Words | Codes:
    is_coded = is_numeric(sample.type) and not pa.types.is_decimal(sample.type) and sample.type != pa.null()
    return Codes() if is_coded else Words()


class KnownLevels(_Names):
    """The levels that a model knows. Text finds the number or time that it spells, and those their text.

    All other cells become one value that is no level, which the model then averages or refuses.
    """

    def __init__(
        self, levels: Sequence[Any], *, accepts_unknown: bool = False, hint: str = UNKNOWN_HINT
    ) -> None:
        self._accepts_unknown = accepts_unknown
        self._complaint = (
            f"It is an unknown category; the model was fitted on {listed(levels)}. {hint}".strip()
        )
        self._exact = {level: level for level in levels}
        are_text = any(isinstance(level, str) for level in levels)
        others = ("\0" * n if are_text else n for n in itertools.count(1))
        self._unknown = next(other for other in others if other not in self._exact)
        if not are_text:  # so that booleans and the unknown value have one type
            self._exact = {level: level + 0 for level in levels}
        self._type = pa.array([*self._exact.values(), self._unknown]).type
        self._by_meaning: dict[Any, Any] = {}
        for level in self._exact.values():
            is_ambiguous = _meaning(level) in self._by_meaning  # as for the levels "1" and "01"
            self._by_meaning[_meaning(level)] = self._unknown if is_ambiguous else level

    def _level(self, cell: Any) -> Any:
        if cell in self._exact:
            return self._exact[cell]
        meaning = _meaning(cell)
        return self._by_meaning.get(meaning, None if meaning in ("", None) or cell != cell else self._unknown)

    def read(self, column: Any) -> Any:
        encoded = column.dictionary_encode()
        distinct = encoded.dictionary
        cells = distinct.to_pylist() if is_numeric(distinct.type) else as_texts(distinct)
        levels = pa.array(list(map(self._level, cells)), self._type).dictionary_encode()
        return levels.take(encoded.indices)

    def faults(self, column: Any, values: Any) -> Array:
        if self._accepts_unknown:
            return super().faults(column, values)
        is_unknown = pa.array([level == self._unknown for level in values.dictionary.to_pylist()], pa.bool_())
        return as_mask(is_unknown.take(values.indices))

    def complaints(self, cells: Any) -> list[str]:
        return [self._complaint] * len(cells)


def _nans(encoded: Any) -> list[bool]:
    return encoded.dictionary.is_null(nan_is_null=True).to_pylist()


def _tidied(value: Any) -> str:
    """Without the spaces around it, and with accents encoded one way."""
    return unicodedata.normalize("NFC", str(value).strip())


@functools.lru_cache(REMEMBERED_CELLS, typed=True)
def _meaning(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = _tidied(value)
    if re.match(NUMBER, text):
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    if re.match(r"\d{4}-\d\d-\d\d", text):
        with contextlib.suppress(ValueError):
            return datetime.datetime.fromisoformat(text)
    if span := re.fullmatch(
        r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)", text
    ):  # as pandas or Python
        days, hours, minutes, seconds = (float(part or 0) for part in span.groups())
        return "seconds", ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return {"true": True, "false": False}.get(text.lower(), text)
