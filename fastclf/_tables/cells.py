"""Turns a file's columns into what a model takes: numbers, levels of a category, or labels.

A reading never raises for a bad cell. It marks it, as NaN or null, and can then say what was wrong.
"""

import contextlib
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._design.survey import MAX_LEVELS_WITH_DIGITS, STARTS_WITH_NUMBER
from .._input.arrays import MAX_EXACT_INTEGER, MAX_MAGNITUDE
from ..kernels._compile import Array
from .sources import listed

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# What was surely meant as a number, however it is spelled: 1,5 or $1 200 or (3) or 12%.
NUMBER_IN_ANY_SPELLING = r"(?i)^([^\pL\d]*\d[\d.,'\x{2019}\pZ]*(e[-+]?\d+)?[^\pL\d]*|true|false)$"
MISSING_MARKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", ".")
MISSING, NOT_A_NUMBER = "The value is missing.", "It is not a number."


class Reading(Protocol):
    def read(self, column: Any) -> Any:
        """An Arrow array in which each bad cell is null or an unusable number."""

    def complaint(self, cell: Any) -> str:
        """What is wrong with a cell that `read` marked, and the cure."""


def is_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_numeric(column: Any) -> bool:
    kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(is_kind(column.type) for is_kind in kinds) or pa.types.is_null(column.type)


def unusable(column: Any) -> Array:
    """Which cells of a reading's result are bad."""
    if pa.types.is_floating(column.type):
        return ~(np.abs(column.to_numpy(zero_copy_only=False), dtype=np.float64) <= MAX_MAGNITUDE)
    return column.is_null().to_numpy(zero_copy_only=False)


def holds_numbers(column: Any) -> bool:
    """Whether a column is meant to be numeric. Stray words, or a foreign spelling, must not make levels."""
    if not is_text(column):
        return True
    cells = pc.utf8_trim_whitespace(column.drop_null())
    cells = cells.filter(pc.invert(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_MARKS))))
    distinct = cells.unique()

    def are_most(texts: Any, pattern: str) -> bool:
        return 2 * pc.match_substring_regex(texts, pattern).true_count >= len(texts)

    return (
        are_most(cells, NUMBER_IN_ANY_SPELLING)
        or are_most(distinct, NUMBER_IN_ANY_SPELLING)
        or (len(distinct) > MAX_LEVELS_WITH_DIGITS and are_most(distinct, STARTS_WITH_NUMBER))
    )


def holds_numbered_classes(column: Any, numbers: "Numbers") -> bool:
    """Whether labels are numbers. Those that a number would spell otherwise, like 007 or true, are text."""
    if not is_text(column):
        return is_numeric(column) and not pa.types.is_boolean(column.type)
    if pc.match_substring_regex(column, r"(?i)^\s*(0\d|true|false)").true_count:
        return False
    return 2 * int(unusable(numbers.read(column)).sum()) < len(column)


class Numbers(NamedTuple):
    """Floats. In text, `true` and `false` are 1 and 0."""

    decimal: str = "."
    thousands: str | None = None

    def read(self, column: Any) -> Any:
        if column.type in (pa.float64(), pa.float32()):
            return column
        if pa.types.is_decimal(column.type):  # by way of text, which rounds to the nearest float
            return Numbers().read(column.cast(pa.string()))
        floats = self._parse(column) if is_text(column) else column.cast(pa.float64(), safe=False)
        values = floats.to_numpy(zero_copy_only=False)
        large = np.flatnonzero(np.abs(values) >= MAX_EXACT_INTEGER)
        if rounded := [row for row in large if _is_inexact_integer(column[row].as_py())]:
            values = values.copy()
            values[rounded] = np.nan
        return pa.array(values)

    def _parse(self, text: Any) -> Any:
        if self == Numbers():
            with contextlib.suppress(pa.ArrowInvalid):
                return text.cast(pa.float64())
        text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(text)), "\N{MINUS SIGN}", "-")
        text = pc.if_else(pc.equal(text, "true"), "1", pc.if_else(pc.equal(text, "false"), "0", text))
        if self.thousands is not None:
            mark = {" ": r"\pZ", "'": r"['\x{2019}]"}.get(self.thousands, re.escape(self.thousands))
            grouped = rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+({re.escape(self.decimal)}\d*)?$"
            is_grouped = pc.match_substring_regex(text, grouped)
            text = pc.if_else(is_grouped, pc.replace_substring_regex(text, mark, ""), text)
        if self.decimal == ",":
            text = pc.replace_substring(pc.if_else(pc.match_substring(text, "."), None, text), ",", ".")
        return pc.if_else(pc.match_substring_regex(text, NUMBER), text, None).cast(pa.float64())

    def complaint(self, cell: Any) -> str:
        text = str(cell).strip()
        if cell is None or text.lower() in MISSING_MARKS:
            return MISSING
        if _is_inexact_integer(cell):
            return "A float64 cannot hold this integer exactly. Leave the column out if it is an identifier."
        if re.match(NUMBER + r"|(?i:[-+]?inf(inity)?$)", text) and not abs(float(text)) <= MAX_MAGNITUDE:
            return f"It is too large: the limit is {MAX_MAGNITUDE:g}."
        cures = [other.options for other in SPELLINGS if not unusable(other.read(pa.array([text])))[0]]
        if cures:
            simplest = [cure for cure in cures if not any(c != cure and c in cure for c in cures)]
            return f"It is not a number as spelled here. To read it, pass {' or '.join(simplest)}."
        return NOT_A_NUMBER

    @property
    def options(self) -> str:
        decimal = f"--decimal '{self.decimal}'"
        return decimal if self.thousands is None else f'{decimal} --thousands "{self.thousands}"'


SPELLINGS = [
    Numbers(decimal, thousands)
    for decimal in ".,"
    for thousands in (None, ",", ".", " ", "'")
    if thousands != decimal
]


def _is_inexact_integer(cell: Any) -> bool:
    digits = str(cell).strip()
    return re.fullmatch(r"[-+]?\d{16,150}", digits) is not None and float(digits) != int(digits)


class WholeNumbers(NamedTuple):
    """Numbers that stand for classes."""

    numbers: Numbers

    def read(self, column: Any) -> Any:
        if pa.types.is_integer(column.type):
            return column
        values = self.numbers.read(column).to_numpy(zero_copy_only=False)
        is_whole = (np.abs(values) <= MAX_EXACT_INTEGER) & (values == np.rint(values))
        return pa.array(np.where(is_whole, values, 0).astype(np.int64), mask=~is_whole)

    def complaint(self, cell: Any) -> str:
        if unusable(self.numbers.read(pa.array([cell])))[0]:
            return self.numbers.complaint(cell)
        return "A class must be a whole number or text. To predict a quantity, fit a regression model."


class Words:
    """Any levels or labels. Text is tidied, and then spelled as the `known` label that it matches, if any.

    With none known, a column that stores numbers or booleans stays as it is.
    """

    def __init__(self, known: Sequence[Any] = ()) -> None:
        self._known = {_tidied(label): str(label) for label in known}
        for word, label in list(self._known.items()):
            if isinstance(_meaning(word), bool):  # each program that writes tables spells these its own way
                self._known = dict.fromkeys((word.lower(), word.title(), word.upper()), label) | self._known

    def read(self, column: Any) -> Any:
        if not self._known and is_numeric(column) and not pa.types.is_decimal(column.type):
            return column
        encoded = column.cast(pa.string()).dictionary_encode()
        words = (_tidied(text) for text in encoded.dictionary.to_pylist())
        return pa.array([self._known.get(word, word) or None for word in words], pa.string()).take(
            encoded.indices
        )

    def complaint(self, cell: Any) -> str:
        return MISSING


class Levels:
    """The levels that a model was fitted on. Text finds the number that it spells, and a number its text."""

    def __init__(self, levels: Sequence[Any]) -> None:
        self._levels = levels
        self._dictionary = pa.array(levels)
        self._exact = {level: code for code, level in enumerate(levels)}
        meanings = [_meaning(level) for level in levels]
        self._by_meaning = {meaning: code for code, meaning in enumerate(meanings)}
        for meaning in (
            meaning for code, meaning in enumerate(meanings) if self._by_meaning[meaning] != code
        ):
            self._by_meaning[meaning] = -1  # as for the levels "1" and "01"

    def read(self, column: Any) -> Any:
        encoded = column.dictionary_encode()
        found = (
            self._exact.get(v, self._by_meaning.get(_meaning(v), -1)) for v in encoded.dictionary.to_pylist()
        )
        codes = pa.array([None if code < 0 else code for code in found], pa.int32())
        return pa.DictionaryArray.from_arrays(codes.take(encoded.indices), self._dictionary)

    def complaint(self, cell: Any) -> str:
        if cell is None or not str(cell).strip():
            return MISSING
        return f"It is an unknown category; the model was fitted on {listed(self._levels)}."


def _tidied(value: Any) -> str:
    """Without the spaces around it, and with accents encoded one way."""
    return unicodedata.normalize("NFC", str(value).strip())


def _meaning(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = _tidied(value)
    if re.match(NUMBER, text):
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    return {"true": True, "false": False}.get(text.lower(), text)
