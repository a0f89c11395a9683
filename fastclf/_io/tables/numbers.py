"""Reads cells as numbers. A bad one becomes infinite, which no model takes and no policy fills in."""

import contextlib
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclf._core.arrays import MAX_EXACT_INTEGER, MAX_MAGNITUDE
from fastclf._data.design.column_statistics import MAX_LEVELS_WITH_DIGITS, STARTS_WITH_NUMBER
from fastclf.kernels._runtime.compile import Array

from .cell_reading import NUMBER, Reading, as_mask, is_numeric, is_text, null_where

# What was surely meant as a number, however it is spelled: 1,5 or $1 200 or (3) or 12%.
NUMBER_IN_ANY_SPELLING = r"(?i)^([^\pL\d]*\d[\d.,'\x{2019}\pZ]*(e[-+]?\d+)?[^\pL\d]*|true|false)$"
MISSING_MARKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", ".")
COMMONEST_MISSING_MARKS = ("", "NA")
NOT_A_NUMBER = "It is not a number."


def without_missing_marks(text: Any) -> Any:
    cells = pc.utf8_trim_whitespace(text.drop_null())
    return cells.filter(pc.invert(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_MARKS))))


def holds_numbers(column: Any) -> bool:
    """Whether a column is meant to be numeric. Stray words, or a foreign spelling, must not make levels."""
    if not is_text(column.type):
        return True
    cells = without_missing_marks(column)
    distinct = cells.unique()

    def are_most(texts: Any, pattern: str) -> bool:
        return 2 * pc.match_substring_regex(texts, pattern).true_count >= len(texts)

    return (
        are_most(cells, NUMBER_IN_ANY_SPELLING)
        or are_most(distinct, NUMBER_IN_ANY_SPELLING)
        or (len(distinct) > MAX_LEVELS_WITH_DIGITS and are_most(distinct, STARTS_WITH_NUMBER))
    )


def holds_booleans(column: Any) -> bool:
    if not is_text(column.type):
        return pa.types.is_boolean(column.type)
    return pc.match_substring_regex(without_missing_marks(column), "(?i)^(true|false)$").false_count == 0


def holds_numbered_classes(column: Any, numbers: "Numbers") -> bool:
    """Whether labels are numbers. Those that a number would spell otherwise, like 007 or true, are text."""
    if not is_text(column.type):
        return is_numeric(column.type) and not pa.types.is_boolean(column.type)
    if pc.match_substring_regex(column, r"(?i)^\s*(0\d|true|false)").true_count:
        return False
    cells = without_missing_marks(column)
    return 2 * pc.is_finite(numbers.read(cells)).true_count > len(cells)


@dataclass(frozen=True)
class Numbers(Reading):
    """Floats. In text, `true` and `false` are 1 and 0."""

    decimal: str = "."
    thousands: str | None = None
    holds = "numbers"

    def takes(self, kind: Any) -> bool:
        return is_numeric(kind) or is_text(kind)

    def read(self, column: Any) -> Any:
        if pa.types.is_floating(column.type):
            return column
        if pa.types.is_decimal(column.type):  # by way of text, which rounds to the nearest float
            return Numbers().read(column.cast(pa.string()))
        floats = self._parse(column) if is_text(column.type) else column.cast(pa.float64(), safe=False)
        values = floats.to_numpy(zero_copy_only=False)
        large = np.flatnonzero(np.abs(values) >= MAX_EXACT_INTEGER)
        if rounded := [row for row in large if _is_inexact_integer(column[row].as_py())]:
            values = values.copy()
            values[rounded] = np.inf
        return pa.array(values)

    def _parse(self, text: Any) -> Any:
        if self == Numbers():
            # Arrow reads on after a cell that fails, slowly, so the commonest failures are put aside first.
            is_missing = pc.is_in(text, pa.array(COMMONEST_MISSING_MARKS))
            with contextlib.suppress(pa.ArrowInvalid):
                return null_where(is_missing, text).cast(pa.float64())
        text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(text)), "\N{MINUS SIGN}", "-")
        text = null_where(pc.is_in(text, pa.array(MISSING_MARKS)), text)
        text = pc.if_else(pc.equal(text, "true"), "1", pc.if_else(pc.equal(text, "false"), "0", text))
        if self.thousands is not None:
            mark = {" ": r"\pZ", "'": r"['\x{2019}]"}.get(self.thousands, re.escape(self.thousands))
            grouped = rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+({re.escape(self.decimal)}\d*)?$"
            is_grouped = pc.match_substring_regex(text, grouped)
            text = pc.if_else(is_grouped, pc.replace_substring_regex(text, mark, ""), text)
        if self.decimal == ",":
            text = pc.replace_substring(pc.if_else(pc.match_substring(text, "."), "inf", text), ",", ".")
        return pc.if_else(pc.match_substring_regex(text, NUMBER), text, "inf").cast(pa.float64())

    def faults(self, column: Any, values: Any) -> Array:
        return np.abs(values.to_numpy(zero_copy_only=False), dtype=np.float64) > MAX_MAGNITUDE

    def complaints(self, cells: Any) -> list[str]:
        texts = cells.cast(pa.string())
        are_read = [~other.faults(texts, other.read(texts)) for other in SPELLINGS]
        return [
            _complaint(
                text.strip(),
                [other.options for other, is_read in zip(SPELLINGS, row, strict=True) if is_read],
            )
            for text, row in zip(texts.to_pylist(), np.transpose(are_read).tolist(), strict=True)
        ]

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


def _complaint(text: str, hints: list[str]) -> str:
    if _is_inexact_integer(text):
        return "A float64 cannot hold this integer exactly. Leave the column out if it is an identifier."
    if re.match(NUMBER + r"|(?i:[-+]?inf(inity)?$)", text) and not abs(float(text)) <= MAX_MAGNITUDE:
        return f"It is too large: the limit is {MAX_MAGNITUDE:g}."
    if hints:
        simplest = [hint for hint in hints if not any(c != hint and c in hint for c in hints)]
        return f"It is not a number as spelled here. To read it, pass {' or '.join(simplest)}."
    return NOT_A_NUMBER


def _is_inexact_integer(cell: Any) -> bool:
    digits = str(cell).strip()
    return re.fullmatch(r"[-+]?\d{16,150}", digits) is not None and float(digits) != int(digits)


@dataclass(frozen=True)
class NumbersWithin(Reading):
    """Numbers that must also pass a test. Those that fail it are told `rule`."""

    numbers: Numbers
    rule = ""
    holds = "numbers"

    def _passes(self, values: Array) -> Array:
        raise NotImplementedError

    def takes(self, kind: Any) -> bool:
        return self.numbers.takes(kind)

    def read(self, column: Any) -> Any:
        return self.numbers.read(column)

    def faults(self, column: Any, values: Any) -> Array:
        floats = self.numbers.read(column)
        return ~(
            self._passes(floats.to_numpy(zero_copy_only=False).astype(np.float64)) | self.missing(floats)
        )

    def complaints(self, cells: Any) -> list[str]:
        is_unread = self.numbers.faults(cells, self.numbers.read(cells))
        others = iter(self.numbers.complaints(cells.filter(is_unread)))
        return [next(others) if unread else self.rule for unread in is_unread]


class Weights(NumbersWithin):
    rule = "A weight cannot be negative."

    def _passes(self, values: Array) -> Array:
        return (values >= 0) & (values <= MAX_MAGNITUDE)


class WholeNumbers(NumbersWithin):
    """Numbers that stand for classes."""

    rule = "A class must be a whole number or text. To predict a quantity, fit a regression model."

    def _passes(self, values: Array) -> Array:
        return (np.abs(values) <= MAX_EXACT_INTEGER) & (values == np.rint(values))

    def read(self, column: Any) -> Any:
        if pa.types.is_integer(column.type):
            return column
        values = self.numbers.read(column).to_numpy(zero_copy_only=False)
        is_whole = self._passes(values)
        return pa.array(np.where(is_whole, values, 0).astype(np.int64), mask=~is_whole)

    def faults(self, column: Any, values: Any) -> Array:
        if pa.types.is_integer(column.type) or not values.null_count:
            return np.zeros(len(values), bool)
        return as_mask(values.is_null()) & ~self.missing(self.numbers.read(column))
