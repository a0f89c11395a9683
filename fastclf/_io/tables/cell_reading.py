"""What the ways to read a file's cells share: `numbers`, `lists` and `levels`.

A reading never raises for a bad cell. It gives a value that no model takes, and can then say what was wrong.
A missing value is null or NaN, and whether that is bad is for the model's policy to say.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclf.kernels._runtime.compile import Array

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
MISSING = "The value is missing."


class Reading:
    """One way to read a column's cells."""

    holds: str  # what its cells should be, in words

    def takes(self, kind: Any) -> bool:
        """Whether a column of this Arrow type can be read at all."""
        raise NotImplementedError

    def read(self, column: Any) -> Any:
        """An Arrow array for a model."""
        raise NotImplementedError

    def missing(self, values: Any) -> Array:
        """Which cells are missing values. `values` is a result of `read`."""
        return as_mask(values.is_null(nan_is_null=True))

    def faults(self, column: Any, values: Any) -> Array:
        """Which cells are bad, missing values aside. `values` is `read(column)`."""
        raise NotImplementedError

    def complaints(self, cells: Any) -> list[str]:
        """What is wrong with each of some faulty cells, and what to do."""
        raise NotImplementedError


def is_text(kind: Any) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_numeric(kind: Any) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests) or pa.types.is_null(kind)


def is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def as_mask(flags: Any) -> Array:
    """Of an Arrow array of booleans, in which null is false."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def null_where(is_missing: Any, column: Any) -> Any:
    """Given one null instead of an array of them, pyarrow up to 23 garbles text that is a slice."""
    return (
        pc.if_else(is_missing, pa.nulls(len(column), column.type), column)
        if is_missing.true_count
        else column
    )


def plain(column: Any) -> Any:
    """The same values, without Arrow's other ways to store them."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return plain(column.storage)
    if pa.types.is_dictionary(kind):
        return plain(column.dictionary).take(column.indices)
    if pa.types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(column))
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return plain(column.cast(WITHOUT_VIEWS[kind]))
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        with contextlib.suppress(pa.ArrowInvalid):  # Impala does not mark its text as text
            return column.cast(pa.large_string())
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    if isinstance(kind, pa.ListViewType | pa.LargeListViewType):
        offsets = np.append(0, column.value_lengths().fill_null(0).to_numpy().cumsum())
        return pa.LargeListArray.from_arrays(offsets, column.flatten(), mask=column.is_null())
    return column


class MissingMarks:
    """The cells that `--na` names. A mark such as -999 is also that number, however it is stored."""

    def __init__(self, texts: Sequence[str], spelling: Reading) -> None:
        """`spelling` reads text as numbers."""
        self._texts = pa.array([text.strip() for text in texts], pa.string()) if texts else ()
        if texts:
            numbers = spelling.read(self._texts)
            self._numbers = numbers.filter(pc.is_finite(numbers))

    def removed(self, column: Any) -> Any:
        if not len(self._texts):
            return column
        kind = column.type
        if is_text(kind):
            is_missing = pc.is_in(pc.utf8_trim_whitespace(column), self._texts)
        elif is_numeric(kind) and len(self._numbers) and kind not in (pa.bool_(), pa.null()):
            floats = kind if pa.types.is_floating(kind) else pa.float64()
            is_missing = pc.is_in(column.cast(floats, safe=False), self._numbers.cast(floats, safe=False))
        else:
            return column
        return null_where(is_missing, column)
