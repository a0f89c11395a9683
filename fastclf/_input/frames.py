"""pandas, Polars and Arrow frames, through narwhals: levels of categories, and one-hot encoding."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from ..kernels._compile import Array
from ..kernels._interleave import interleave
from .arrays import CellError, Place, exact_numbers

Levels = Mapping[int, Sequence[Any]]  # by the position of each categorical column

MAX_LEVELS = 1000
MAX_LEVELS_WITH_DIGITS = 20  # "1st" and "18-25" are levels; more values than this, like "73 kg", are numbers
STARTS_WITH_NUMBER = r"^\W*\d"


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
    """The labels as text. None when they are 0, 1, 2 and so on, as in a pandas frame made from an array."""
    labels = frame.columns
    if labels == list(range(len(labels))):
        return None
    names = list(map(str, labels))
    if len(set(names)) < len(names):
        raise ValueError("X has columns whose labels are the same as text, such as 1 and '1'; rename them.")
    return names


def named_columns(frame: Any, names: list[str], model: str, argument: str = "X") -> Any:
    """The frame's columns of these names, in that order. A frame without names is left as it is."""
    if frame.columns == names:
        return frame
    positions = {str(label): position for position, label in enumerate(frame.columns)}
    missing = [name for name in names if name not in positions]
    if not missing:
        return frame[:, [positions[name] for name in names]]
    if column_names(frame) is None:
        return frame
    raise ValueError(
        f"{argument} lacks the column(s) {', '.join(map(repr, missing))} that {model} was "
        "fitted on. Columns are matched by name."
    )


def refuse_shuffled_positions(frame: Any, model: str, argument: str) -> None:
    """A model without names cannot tell whether labels such as 2, 0, 1 are its own columns in a new order."""
    labels = frame.columns
    if set(labels) == set(range(len(labels))) and column_names(frame) is not None:
        raise ValueError(
            f"{model} was fitted on unnamed columns, and those of {argument} are numbered out of order. "
            f"Pass {argument}.sort_index(axis=1) to go by number, or {argument}.to_numpy() by position."
        )


def _is_number(text: str) -> bool:
    for spelling in (text, text.replace(",", ".")):
        with contextlib.suppress(ValueError):
            return bool(np.isfinite(float(spelling)))
    return False


def _refuse_numbers_as_text(column: Any, texts: Sequence[str]) -> None:
    """One stray cell must not turn a numeric column into a category for each value."""
    words = [text for text in texts if not _is_number(text)]
    with_units = sum(re.match(STARTS_WITH_NUMBER, text) is not None for text in texts)
    are_quantities = len(texts) > MAX_LEVELS_WITH_DIGITS and 2 * with_units > len(texts)
    if words and words == texts and not are_quantities:
        return
    strays = column.is_in(words).fill_null(False).arg_true() if words else [0]
    if words and 2 * len(words) >= len(texts) and 2 * len(strays) >= len(column) and not are_quantities:
        return
    row = int(strays[0])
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
    if (
        dtype == nw.Unknown
        and column.implementation.is_pandas_like()
        and column.to_numpy().dtype.kind in "biuf"
    ):
        return None  # such as the sparse columns of `get_dummies`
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
    elif is_categorical and column.implementation.is_pandas_like():
        order = column.to_native().astype("category").cat.categories.tolist()
    elif is_categorical and column.implementation.is_pyarrow():
        order = column.to_native().combine_chunks().dictionary.to_pylist()
    else:  # text, or a Polars Categorical, which has no order
        order = sorted(seen)
    present = set(seen)
    return [_plain(level) for level in dict.fromkeys(order) if level in present]


def _plain(level: Any) -> Any:
    """A level as a value that a model file can hold: intervals and dates go by their text."""
    return level if isinstance(level, str | int | float) else str(level)


def learn_levels(frame: Any) -> Levels:
    found = (_levels(frame.get_column(name)) for name in frame.columns)
    return {position: levels for position, levels in enumerate(found) if levels is not None}


def _factorize(column: Any) -> tuple[list[Any], Array]:
    """A column's distinct values, and the position of each cell among them: -1 for a missing one."""
    native = column.to_native()
    if column.implementation.is_pandas_like():
        positions, values = native.factorize()
        return values.tolist(), positions
    if column.implementation.is_pyarrow():
        encoded = native.combine_chunks().dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.cast("int64").fill_null(-1).to_numpy()
    values = column.drop_nulls().unique().to_list()
    positions = column.replace_strict(values, range(len(values)), default=-1, return_dtype=nw.Int64)
    return values, positions.to_numpy()


def _codes(column: Any, levels: Sequence[Any], place: Place) -> Array:
    code_of = {level: code for code, level in enumerate(levels)}
    values, positions = _factorize(column)
    codes = np.array([*(-1 if v is None else code_of.get(_plain(v), -1) for v in values), -1])[positions]
    for row in np.flatnonzero(codes < 0)[:1].tolist():
        if column.is_null()[row]:
            raise place.error([row], "a missing value", "Fill or drop the missing values.")
        known = ", ".join(map(repr, levels[:10])) + (", ..." if len(levels) > 10 else "")
        found = f"the unknown category {values[positions[row]]!r}"
        raise place.error([row], found, f"The model was fitted on {known}.")
    return codes


def _numbers(column: Any, place: Place) -> Array:
    if column.dtype.is_temporal():
        raise TypeError(f"Column {column.name!r} of X holds {column.dtype}. Convert it to numbers.")
    is_too_wide = column.dtype in (nw.Int128, nw.UInt128)  # for NumPy
    values = np.array(column.to_list(), object) if is_too_wide else column.to_numpy()
    if values.dtype.kind == "O" and column.null_count():
        row = column.is_null().arg_true()[0]
        raise place.error([row], "NaN (a missing value)", "Fill or drop the missing values.")
    return exact_numbers(values, place)


def _arrow_floats(frame: Any) -> dict[int, Array]:
    """An Arrow table's float columns, by position, with NaN for nulls.

    Streams come as many small batches, for which wrapping each column costs as much as copying it.
    """
    if not frame.implementation.is_pyarrow():
        return {}
    is_float = nw.dependencies.get_pyarrow().types.is_floating
    return {
        j: column.to_numpy() for j, column in enumerate(frame.to_native().columns) if is_float(column.type)
    }


def numeric_columns(frame: Any) -> list[Array]:
    """Each in its own dtype, so that most are not copied."""
    floats = _arrow_floats(frame)
    return [
        floats[position] if position in floats else _numbers(frame.get_column(name), Place("X", [name]))
        for position, name in enumerate(frame.columns)
    ]


def frame_float_type(frame: Any) -> type:
    narrow = (nw.Float32, nw.Boolean, nw.Int8, nw.UInt8, nw.Int16, nw.UInt16)
    return np.float32 if all(dtype in narrow for dtype in frame.schema.dtypes()) else np.float64


def encode(frame: Any, levels: Levels, drop_first: bool, first_row: int, out: Array) -> None:
    """Write the frame's rows to `out`, with indicators in the place of each categorical column."""
    numeric, indicators, start = {}, [], 0
    floats = _arrow_floats(frame)
    for position, name in enumerate(frame.columns):
        place = Place("X", [name], first_row)
        if position in levels:
            indicators.append((start, _codes(frame.get_column(name), levels[position], place) - drop_first))
            start += len(levels[position]) - drop_first
        else:
            numeric[start] = (
                floats[position] if position in floats else _numbers(frame.get_column(name), place)
            )
            start += 1
    if indicators:
        out[:] = 0
    for start, codes in indicators:
        rows = np.flatnonzero(codes >= 0)  # the level that is dropped has no column
        out[rows, start + codes[rows]] = 1
    interleave(numeric, out)
