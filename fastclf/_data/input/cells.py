"""One column of a frame, from NumPy, pandas, Arrow or Polars, read as numbers, lists or levels.

Each library is read through its own arrays. A common wrapper would cost more than scoring a small frame.
"""

import contextlib
import enum
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import CellError, Place, as_array, exact_numbers, is_missing
from fastclf._core.levels import as_level
from fastclf.kernels._data.text_views import Views, number_cells
from fastclf.kernels._runtime.compile import Array

SEQUENCES = (list, tuple, np.ndarray)
MIN_VIEWED_ROWS = 1 << 14  # Polars numbers fewer cells of text about as quickly as a kernel is called


class Kind(enum.Enum):
    NUMBER = "numbers"
    BOOLEAN = "booleans"
    TEXT = "text"
    CATEGORICAL = "categories"
    LIST = "lists"
    EMPTY = "only missing values"


class Factorized(NamedTuple):
    """Row i holds `values[positions[i]]`. A position of -1 is a missing value, and a value may be unused."""

    values: list[Any]
    positions: Array  # of signed integers


class Cells:
    """`place` names the column, and counts its first row."""

    def __init__(self, array: Any, place: Place) -> None:
        self.array, self.place = array, place
        self._factorized: Factorized | None = None

    def __len__(self) -> int:
        return len(self.array)

    def between(self, start: int, stop: int) -> Self:
        if stop - start == len(self):
            return self
        place = self.place._replace(first_row=self.place.first_row + start)
        return type(self)(self.array[start:stop], place)

    def take(self, rows: Array) -> Self:
        """Errors count rows among those taken."""
        return type(self)(self.array[rows], self.place)

    def kind(self) -> Kind:
        raise NotImplementedError

    def first(self) -> Any:
        """The first cell, as a record would hold it."""
        return self.array[0]

    def numbers(self) -> Array:
        """Values that `float_type` holds exactly, with NaN where missing. Most columns are not copied."""
        raise NotImplementedError

    def declared(self) -> list[Any] | None:
        """The levels that the column's type lists, in their order."""
        return None

    def distinct(self, n_jobs: int | None = 1) -> Factorized:
        """With the values as the library gives them. `factorize` has them as levels."""
        raise NotImplementedError

    def factorize(self, n_jobs: int | None = 1) -> Factorized:
        if self._factorized is None:
            values, positions = self.distinct(n_jobs)
            self._factorized = Factorized(list(map(as_level, values)), positions)
        return self._factorized

    def flattened(self) -> tuple[Array, "Cells"]:
        """The length of each row's list, -1 for a missing value; and the lists' elements, end to end."""
        raise self._wrong_type("lists of numbers")

    def lists(self, width: int | None = None) -> Array:
        """(rows, width), with NaN for a missing value. By default the width is that of the first list."""
        lengths, elements = self.flattened()
        is_present = lengths >= 0
        if width is None:
            width = int(lengths[is_present.argmax()]) if is_present.any() else 0
        if (is_odd := is_present & (lengths != width)).any():
            row = int(is_odd.argmax())
            found = f"a list of {lengths[row]} values, where {width} are expected,"
            raise self.place.error([row], found, "Give all lists one length.")
        if len(elements) and elements.kind() not in (Kind.NUMBER, Kind.BOOLEAN, Kind.EMPTY):
            raise self._wrong_type("lists of numbers", f"lists of {elements.kind().value}")
        values = elements.numbers().reshape(np.count_nonzero(is_present), width)
        if is_present.all():
            return values
        with_missing = np.full((len(self), width), np.nan)
        with_missing[is_present] = values
        return with_missing

    def _with_missing(self, values: Array, lacks: Array) -> Array:
        values = exact_numbers(values, self.place)
        return np.where(lacks, np.nan, values.astype(np.float64)) if lacks.any() else values

    def _wrong_type(self, wanted: str = "numbers or text", found: Any = None) -> TypeError:
        assert self.place.columns is not None
        found = found or getattr(self.array, "type", None) or self.array.dtype
        return TypeError(
            f"Column {self.place.columns[0]!r} of {self.place.argument} holds {found}. Convert it to "
            f"{wanted}, or drop it."
        )


class NumpyCells(Cells):
    def kind(self) -> Kind:
        code = self.array.dtype.kind
        if code in "biuf":
            return Kind.BOOLEAN if code == "b" else Kind.NUMBER
        if code not in "OUST":
            raise self._wrong_type()
        types = set(map(type, self.array))
        if types != {str}:
            types = {type(cell) for cell in self.array if not is_missing(cell)}
        if not types:
            return Kind.EMPTY
        for kind, wanted in (
            (Kind.TEXT, (str, bytes)),
            (Kind.LIST, SEQUENCES),
            (Kind.BOOLEAN, (bool, np.bool_)),
        ):
            if all(issubclass(found, wanted) for found in types):
                return kind
        return Kind.NUMBER  # `numbers` names any cell that is none

    def numbers(self) -> Array:
        if self.array.dtype.kind in "mMc":
            raise self._wrong_type("numbers")
        return exact_numbers(self.array, self.place)

    def distinct(self, n_jobs: int | None = 1) -> Factorized:
        array, code = self.array, self.array.dtype.kind
        if code in "iu" and len(array) and int(array.max()) - int(low := array.min()) < len(array):
            offsets = np.subtract(array, low, dtype=np.intp, casting="unsafe")
            is_used = np.bincount(offsets) > 0
            values = [int(low) + offset for offset in np.flatnonzero(is_used).tolist()]
            return Factorized(values, offsets if is_used.all() else (np.cumsum(is_used) - 1)[offsets])
        if code in "biufmM":
            distinct, positions = np.unique(array, return_inverse=True)
            return Factorized(list(distinct) if code in "mM" else distinct.tolist(), positions)
        try:
            position_of = {value: position for position, value in enumerate(dict.fromkeys(self.array))}
        except TypeError as error:
            raise self._wrong_type("text", f"a value that cannot be a level ({error})") from None
        positions = np.fromiter(map(position_of.__getitem__, self.array), np.int32, len(self))
        return Factorized(list(position_of), positions)

    def flattened(self) -> tuple[Array, Cells]:
        if not all(isinstance(cell, SEQUENCES) or is_missing(cell) for cell in self.array):
            return super().flattened()
        lengths = np.array(
            [len(cell) if isinstance(cell, SEQUENCES) else -1 for cell in self.array], np.int64
        )
        lists = [as_array(cell, self.place.argument) for cell in self.array[lengths > 0]]
        if any(cell.ndim != 1 for cell in lists):
            raise self._wrong_type("lists of numbers", "lists of lists")
        return lengths, NumpyCells(np.concatenate(lists) if lists else np.empty(0), self.place)


class MatrixCells(Cells):
    """Each row of a 2-d array is a list."""

    def kind(self) -> Kind:
        return Kind.LIST

    def flattened(self) -> tuple[Array, Cells]:
        return np.full(len(self), self.array.shape[1]), NumpyCells(self.array.reshape(-1), self.place)


class PandasCategorical(Cells):
    def kind(self) -> Kind:
        return Kind.CATEGORICAL

    def numbers(self) -> Array:
        return NumpyCells(np.asarray(self.array.astype(object)), self.place).numbers()

    def declared(self) -> list[Any]:
        return list(map(as_level, self.array.categories.tolist()))

    def distinct(self, n_jobs: int | None = 1) -> Factorized:
        if len(self) < len(self.array.categories):  # list only those that are used
            return NumpyCells(np.asarray(self.array.astype(object)), self.place).distinct()
        return Factorized(self.array.categories.tolist(), self.array.codes)


class PandasNullable(Cells):
    def kind(self) -> Kind:
        return Kind.BOOLEAN if self.array.dtype.kind == "b" else Kind.NUMBER

    def numbers(self) -> Array:
        dtype = self.array.dtype.numpy_dtype
        return self._with_missing(self.array.to_numpy(dtype, na_value=dtype.type(0)), self.array.isna())

    def distinct(self, n_jobs: int | None = 1) -> Factorized:
        positions, values = self.array.factorize()
        return Factorized(values.tolist(), positions)


def takeable(column: Any) -> Any:
    """An Arrow array, chunked or not, that Arrow can take rows of: no views, and only one dictionary."""
    import pyarrow as pa

    if pa.types.is_string_view(column.type) or pa.types.is_binary_view(column.type):
        return column.cast(pa.large_string() if pa.types.is_string_view(column.type) else pa.large_binary())
    if not pa.types.is_dictionary(column.type) or getattr(column, "num_chunks", 1) <= 1:
        return column
    values, positions = _of_dictionaries(column)
    dictionary = pa.array(values, column.type.value_type)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(positions, dictionary, mask=positions < 0)])


def _of_dictionaries(column: Any) -> Factorized:
    """Of a chunked array. Each chunk may have a dictionary of its own, which may hold a null."""
    position_of: dict[Any, int] = {}
    parts, previous = [], None
    for chunk in column.chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            previous, cells = chunk.dictionary, chunk.dictionary.to_pylist()
            own = np.array(
                [position_of.setdefault(cell, len(position_of)) for cell in cells] + [-1], np.int32
            )
            is_renumbered = not np.array_equal(own[:-1], np.arange(len(cells)))
        indices = chunk.indices.cast("int32")
        positions = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
        parts.append(own[positions] if is_renumbered else positions)
    positions = parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int32), *parts])
    return Factorized(list(position_of), positions)


def _of_views(series: Any, n_jobs: int | None) -> Factorized | None:
    """Of Polars's text, through pyarrow's view of its buffers. None if it has too many distinct values."""
    import polars as pl

    column = series.to_arrow(compat_level=pl.CompatLevel.newest())
    validity, words, *buffers = column.buffers()
    views = Views(
        np.frombuffer(words, np.uint64, 2 * len(column), 16 * column.offset).reshape(-1, 2),
        np.frombuffer(validity if column.null_count else b"", np.uint8),
        column.offset,
        np.array([buffer.address if buffer else 0 for buffer in buffers], np.int64),
    )
    if (numbered := number_cells(views, n_jobs)) is None:
        return None
    rows, positions = numbered
    return Factorized(series.gather(rows).to_list(), positions)


class ArrowCells(Cells):
    """Of a chunked array."""

    def take(self, rows: Array) -> Self:
        return type(self)(takeable(self.array).take(rows), self.place)

    def kind(self) -> Kind:
        from pyarrow import types

        tests = {
            Kind.NUMBER: (types.is_floating, types.is_integer, types.is_decimal),
            Kind.TEXT: (
                *(types.is_string, types.is_large_string, types.is_string_view),
                *(types.is_binary, types.is_large_binary, types.is_binary_view),
            ),
            Kind.CATEGORICAL: (types.is_dictionary,),
            Kind.BOOLEAN: (types.is_boolean,),
            Kind.LIST: (types.is_list, types.is_large_list, types.is_fixed_size_list),
            Kind.EMPTY: (types.is_null,),
        }
        for kind, alternatives in tests.items():
            if any(test(self.array.type) for test in alternatives):
                return kind
        raise self._wrong_type()

    def first(self) -> Any:
        return self.array[0].as_py()

    def numbers(self) -> Array:
        from pyarrow import types

        array = self.array
        if types.is_floating(array.type):
            return array.to_numpy()
        if types.is_dictionary(array.type):
            values, positions = self.distinct()
            cells = np.fromiter([*values, None], object)
            with contextlib.suppress(CellError):  # the bad value may be unused, and has no row here
                return exact_numbers(cells, self.place)[positions]
            return exact_numbers(cells[positions], self.place)
        if self.kind() is Kind.LIST:
            raise self._wrong_type("numbers")
        if not (types.is_integer(array.type) or types.is_boolean(array.type)):
            return exact_numbers(np.array(array.to_pylist(), object), self.place)
        if not array.null_count:
            return exact_numbers(array.to_numpy(), self.place)
        zero = False if types.is_boolean(array.type) else 0
        return self._with_missing(array.fill_null(zero).to_numpy(), array.is_null().to_numpy())

    def declared(self) -> list[Any] | None:
        if self.kind() is not Kind.CATEGORICAL:
            return None
        return [level for level in self.factorize().values if level is not None]

    def distinct(self, n_jobs: int | None = 1) -> Factorized:
        kind = getattr(self.array.type, "value_type", self.array.type)  # of a dictionary
        if self.array.type.num_fields or getattr(kind, "storage_type", kind).num_fields:  # lists and structs
            raise self._wrong_type("text")
        return _of_dictionaries(self.array.dictionary_encode())

    def flattened(self) -> tuple[Array, Cells]:
        import pyarrow.compute as pc

        if self.array.null_count == len(self):
            return np.full(len(self), -1), NumpyCells(np.empty(0), self.place)
        if self.kind() is not Kind.LIST:
            return super().flattened()
        lengths = pc.list_value_length(self.array).fill_null(-1).to_numpy()
        return lengths, ArrowCells(pc.list_flatten(self.array), self.place)


class PolarsCells(Cells):
    def kind(self) -> Kind:
        import polars as pl

        dtype = self.array.dtype
        if dtype.is_numeric():
            return Kind.NUMBER
        kinds = {
            pl.String: Kind.TEXT,
            pl.Binary: Kind.TEXT,
            pl.Categorical: Kind.CATEGORICAL,
            pl.Enum: Kind.CATEGORICAL,
            pl.Boolean: Kind.BOOLEAN,
            pl.List: Kind.LIST,
            pl.Array: Kind.LIST,
            pl.Null: Kind.EMPTY,
        }
        if dtype.base_type() == pl.Object:
            return self._as_objects().kind()
        if dtype.base_type() not in kinds:
            raise self._wrong_type()
        return kinds[dtype.base_type()]

    def _as_objects(self) -> NumpyCells:
        return NumpyCells(np.fromiter(self.array.to_list(), object, len(self)), self.place)

    def numbers(self) -> Array:
        import polars as pl

        series, kind = self.array, self.kind()
        if series.dtype.is_float():
            return series.to_numpy()
        if kind is Kind.LIST:
            raise self._wrong_type("numbers")
        fits_numpy = series.dtype.is_integer() and "128" not in str(series.dtype)
        if not fits_numpy and series.dtype != pl.Boolean:
            return self._as_objects().numbers()
        if not series.null_count():
            return exact_numbers(series.to_numpy(), self.place)
        return self._with_missing(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())

    def declared(self) -> list[Any] | None:
        import polars as pl

        # A Categorical has no order, and shares its list with other columns.
        return self.array.dtype.categories.to_list() if self.array.dtype == pl.Enum else None

    def distinct(self, n_jobs: int | None = 1) -> Factorized:
        import polars as pl

        series = self.array
        is_long_text = series.dtype == pl.String and len(series) >= MIN_VIEWED_ROWS
        if is_long_text and find_spec("pyarrow") and (found := _of_views(series, n_jobs)):
            return found
        if series.dtype == pl.Categorical:
            # Its codes index a list that other columns share, so only the used ones are turned into text.
            codes = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
            if (count := codes.max(initial=-1) + 1) <= len(codes):
                row_of = np.full(count + 1, -1)
                row_of[codes] = np.arange(len(codes))
                used, position_of = np.flatnonzero(row_of[:-1] >= 0), np.full(count + 1, -1, np.int32)
                position_of[used] = np.arange(len(used))
                return Factorized(series.gather(row_of[used]).to_list(), position_of[codes])
        if series.dtype in (pl.String, pl.Categorical):
            series = series.cast(pl.Enum(series.unique(maintain_order=True).drop_nulls().cast(pl.String)))
        if series.dtype.is_integer() and "128" not in str(series.dtype) and not series.null_count():
            return NumpyCells(series.to_numpy(), self.place).distinct()
        if series.dtype != pl.Enum:
            return self._as_objects().distinct()
        positions = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return Factorized(series.dtype.categories.to_list(), positions)

    def flattened(self) -> tuple[Array, Cells]:
        import polars as pl

        series = self.array
        if series.dtype not in (pl.List, pl.Array):
            return self._as_objects().flattened()
        series = series.arr.to_list() if series.dtype == pl.Array else series
        lengths = series.list.len().cast(pl.Int64).fill_null(-1)
        return lengths.to_numpy(), PolarsCells(series.filter(lengths > 0).explode(), self.place)
