"""pandas, Polars and Arrow frames, through narwhals: levels of categories, and one-hot encoding."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from ..kernels._compile import Array
from .arrays import CellError, Place, exact_numbers

Levels = Mapping[int, Sequence[Any]]  # by the position of each categorical column

MAX_LEVELS = 1000
BLOCK_BYTES = 1 << 18  # rows are interleaved a block at a time, so that the block stays in L2


def as_frame(X: Any) -> Any:
    """`X` as a narwhals frame, or None if it is no frame."""
    if nw.dependencies.is_polars_lazyframe(X) or nw.dependencies.is_dask_dataframe(X):
        raise TypeError("X is a lazy frame. Collect it first, or use predict_batches or fastclf.dask.")
    if type(X).__name__ == "RecordBatch":
        X = nw.dependencies.get_pyarrow().Table.from_batches([X])
    try:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X has columns of the same name; rename or drop them. {error}") from None
    return frame if isinstance(frame, nw.DataFrame) else None


def column_names(frame: Any) -> list[str] | None:
    """None when the labels are not all text, as in a pandas frame made from an array."""
    names = frame.columns
    return [str(name) for name in names] if all(isinstance(name, str) for name in names) else None


def _is_number(text: str) -> bool:
    for spelling in (text, text.replace(",", ".")):
        with contextlib.suppress(ValueError):
            return bool(np.isfinite(float(spelling)))
    return False


def _refuse_numbers_as_text(column: Any, texts: Sequence[str]) -> None:
    """One stray cell must not turn a numeric column into a category for each value."""
    words = [text for text in texts if not _is_number(text)]
    if words and 2 * len(words) >= len(texts):
        return
    row = int(column.is_in(words).fill_null(False).arg_true()[0]) if words else 0
    raise CellError(
        f"Input X holds numbers as text, with {column[row]!r}",
        row,
        column.name,
        "Convert the column to numbers, or to a categorical type if its values are codes.",
    )


def _levels(column: Any) -> list[Any] | None:
    """The distinct values of a text or categorical column, in order; None for a numeric one."""
    dtype = column.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return None
    if dtype not in (nw.String, nw.Object, nw.Categorical, nw.Enum):
        raise TypeError(
            f"Column {column.name!r} of X holds {dtype}. Convert it to numbers or text, or drop it."
        )
    is_categorical = dtype in (nw.Categorical, nw.Enum)
    if column.implementation.is_pandas_like() and not is_categorical:
        cells = column.to_numpy()[~column.is_null().to_numpy()]
        is_text = np.array([isinstance(cell, str) for cell in cells])
        if not is_text.any():
            return None
        if not is_text.all():
            exact_numbers(column.to_numpy(), Place("X", [column.name]))  # raises at the first text
    seen = column.drop_nulls().unique().to_list()
    if not is_categorical:
        _refuse_numbers_as_text(column, seen)
    if len(seen) > MAX_LEVELS:
        raise ValueError(
            f"Column {column.name!r} of X has {len(seen):,} distinct values, more than the limit of "
            f"{MAX_LEVELS:,} for a category; its indicators would take "
            f"{len(seen) * len(column) * 8e-9:,.2f} GB. Drop it if it is an identifier, or group its values."
        )
    if dtype == nw.Enum:
        order = list(dtype.categories)
    elif is_categorical and not column.implementation.is_polars():  # a Polars Categorical has no order
        order = column.cat.get_categories().to_list()
    else:
        order = sorted(seen)
    present = set(seen)
    return [_plain(level) for level in dict.fromkeys(order) if level in present]


def _plain(level: Any) -> Any:
    """A level as a value that a model file can hold: intervals and dates go by their text."""
    return level if isinstance(level, str | int | float) else str(level)


def learn_levels(frame: Any) -> Levels:
    found = (_levels(frame.get_column(name)) for name in frame.columns)
    return {position: levels for position, levels in enumerate(found) if levels is not None}


def _codes(column: Any, levels: Sequence[Any], place: Place) -> Array:
    code_of = {level: code for code, level in enumerate(levels)}
    cells = column.to_list()
    found = {cell: code_of.get(_plain(cell), -1) for cell in set(cells) if cell is not None}
    codes = np.fromiter((found.get(cell, -1) for cell in cells), np.int64, len(cells))
    for row in np.flatnonzero(codes < 0)[:1].tolist():
        if column.is_null()[row]:
            raise place.error([row], "a missing value", "Fill or drop the missing values.")
        known = ", ".join(map(repr, levels[:10])) + (", ..." if len(levels) > 10 else "")
        raise place.error([row], f"the unknown category {cells[row]!r}", f"The model was fitted on {known}.")
    return codes


def _numbers(column: Any, place: Place) -> Array:
    if column.dtype.is_temporal():
        raise TypeError(f"Column {column.name!r} of X holds {column.dtype}. Convert it to numbers.")
    values = column.to_numpy()
    if values.dtype.kind == "O" and column.null_count():
        row = column.is_null().arg_true()[0]
        raise place.error([row], "NaN (a missing value)", "Fill or drop the missing values.")
    return exact_numbers(values, place)


def frame_float_type(frame: Any) -> type:
    narrow = (nw.Float32, nw.Boolean, nw.Int8, nw.UInt8, nw.Int16, nw.UInt16)
    return np.float32 if all(dtype in narrow for dtype in frame.schema.dtypes()) else np.float64


def encode(frame: Any, levels: Levels, drop_first: bool, first_row: int, out: Array) -> None:
    """Write the frame's rows to `out`, with indicators in the place of each categorical column."""
    numeric, indicators, start = [], [], 0
    for position, name in enumerate(frame.columns):
        column, place = frame.get_column(name), Place("X", [name], first_row)
        if position in levels:
            width = len(levels[position]) - drop_first
            indicators.append((start, width, _codes(column, levels[position], place) - drop_first))
        else:
            width = 1
            numeric.append((start, _numbers(column, place)))
        start += width
    height = max(512, BLOCK_BYTES // max(1, out[:1].nbytes))
    for top in range(0, len(out), height):
        block = out[top : top + height]
        for start, values in numeric:
            block[:, start] = values[top : top + height]
    for start, width, codes in indicators:
        out[:, start : start + width] = codes[:, None] == np.arange(width)
