"""Reads cells that each hold a list of numbers, such as an embedding. In text a list is [0.1, 0.2]."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclf._core.arrays import MAX_MAGNITUDE
from fastclf._data.design.column_statistics import MAX_LEVELS_WITH_DIGITS
from fastclf.kernels._runtime.compile import Array

from .cell_reading import Reading, as_mask, is_list, is_numeric, is_text, null_where, plain
from .numbers import MISSING_MARKS, Numbers, without_missing_marks

BRACKETED = r"(?s)^\[.*\]$"
SAMPLED_CELLS = 1000


def _as_lists(column: Any) -> Any:
    if is_list(column.type):
        return column
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    text = null_where(pc.is_in(pc.utf8_lower(text), pa.array(MISSING_MARKS)), text)
    items = pc.if_else(pc.match_substring_regex(text, BRACKETED), pc.utf8_slice_codeunits(text, 1, -1), "inf")
    return pc.split_pattern_regex(pc.utf8_trim_whitespace(items), r"\s*,\s*|\s+")


def list_width(column: Any) -> int | None:
    """The commonest length of a column's lists, or None if it holds something else."""
    if is_text(column.type):
        # A few distinct cells such as [1, 5] are intervals, which are levels.
        column = without_missing_marks(column[:SAMPLED_CELLS]).unique()
        is_bracketed = pc.match_substring_regex(column, r"(?s)^\[\s*[-+.\d].*\]$")
        if len(column) <= MAX_LEVELS_WITH_DIGITS or 2 * is_bracketed.true_count < len(column):
            return None
    elif not (is_list(column.type) and is_numeric(column.type.value_type)):
        return None
    lengths = pc.list_value_length(_as_lists(column)).drop_null().to_numpy()
    return int(np.bincount(lengths[lengths > 0], minlength=1).argmax()) or None


@dataclass(frozen=True)
class Lists(Reading):
    """A missing list is all NaN, and one of another length all infinite."""

    width: int
    holds = "lists of numbers"

    def takes(self, kind: Any) -> bool:
        return is_text(kind) or pa.types.is_null(kind) or (is_list(kind) and is_numeric(kind.value_type))

    def read(self, column: Any) -> Any:
        lists = _as_lists(column)
        fits = as_mask(pc.equal(pc.list_value_length(lists), self.width))
        items = Numbers().read(plain((lists if fits.all() else lists.filter(fits)).flatten()))
        values = items.to_numpy(zero_copy_only=False)
        if not fits.all():
            rows = np.full((len(lists), self.width), np.inf, values.dtype)
            rows[fits], rows[as_mask(lists.is_null())] = values.reshape(-1, self.width), np.nan
            values = rows.reshape(-1)
        return pa.FixedSizeListArray.from_arrays(pa.array(values), self.width)

    def missing(self, values: Any) -> Array:
        return np.isnan(values.values.to_numpy()).reshape(-1, self.width).any(axis=1)

    def faults(self, column: Any, values: Any) -> Array:
        sizes = np.fmax.reduce(np.abs(values.values.to_numpy()).reshape(-1, self.width), axis=1)
        return sizes.astype(np.float64) > MAX_MAGNITUDE

    def complaints(self, cells: Any) -> list[str]:
        return [
            "An item of the list is not a number, or is too large."
            if length == self.width
            else f"It should be a list of {self.width:,} numbers, but has {length:,}."
            for length in pc.list_value_length(_as_lists(cells)).to_pylist()
        ]
