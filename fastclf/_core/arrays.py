"""Array-likes and sparse matrices as the C-ordered floats that kernels take, or a clear error."""

import contextlib
import decimal
import math
import numbers
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels._data.column_checks import MAX_MAGNITUDE, all_within
from fastclf.kernels._runtime.compile import Array

from .matrices import Matrix, cell_of, stored_floats

MAX_EXACT_INTEGER = 2**53
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class CellError(ValueError):
    """One cell cannot be used. `row` counts from 0; `column` is a name or a position."""

    def __init__(self, problem: str, row: int, column: str | int | None, hint: str) -> None:
        super().__init__(problem, row, column, hint)
        self.problem, self.row, self.column, self.hint = problem, row, column, hint

    def __str__(self) -> str:
        column = "" if self.column is None else f"column {self.column!r}, "
        return f"{self.problem} in {column}row {self.row}. {self.hint}"

    def within(self, part: str) -> "CellError":
        """The same error, saying which part of the input its row is counted in."""
        return CellError(f"In {part}: {self.problem}", self.row, self.column, self.hint)


@contextlib.contextmanager
def counted_from(first_row: int) -> Iterator[None]:
    """For work on a part of the input that starts at this row: a bad cell's row is counted in the whole."""
    try:
        yield
    except CellError as error:
        raise CellError(error.problem, first_row + error.row, error.column, error.hint) from None


class Place(NamedTuple):
    """Where an array stands in the user's input, for error messages."""

    argument: str = "X"
    columns: Sequence[str | int] | None = None
    first_row: int = 0

    def error(self, position: Sequence[int], found: str, hint: str) -> CellError:
        index = int(position[1]) if len(position) > 1 else None
        column = index if self.columns is None else self.columns[index or 0]
        return CellError(
            f"Input {self.argument} contains {found}", self.first_row + int(position[0]), column, hint
        )

    def missing_error(self, position: Sequence[int], found: str) -> CellError:
        hint = "Fill or drop the missing values"
        if self.argument == "X":
            hint += ", or fit with missing='impute' (missing='drop' leaves rows out of the fit only)"
        elif self.argument == "y":
            hint += ", or fit with missing='drop'"
        return self.error(position, found, hint + ".")

    def repeated(self, width: int) -> "Place":
        """For the values of one column, spread over this many."""
        return self._replace(columns=None if self.columns is None else [*self.columns] * width)


def is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating | decimal.Decimal):
        return math.isnan(cell)
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return bool(np.isnat(cell))
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def is_ready(X: Any) -> bool:
    """Whether kernels can read `X` where it lies."""
    return type(X) is np.ndarray and X.dtype in _FLOATS and X.flags.c_contiguous and X.flags.aligned


def _may_hold_nulls(column: Any) -> bool:
    """Of an Arrow array. NumPy reads the null of a dictionary array as one of its values."""
    parts = [getattr(chunk, "dictionary", None) for chunk in getattr(column, "chunks", [column])]
    return any(getattr(part, "null_count", 0) for part in (column, *parts))


def as_array(values: Any, argument: str) -> Array:
    """`values` as an ndarray, not copied if it is one, and with no mask or large integer lost on the way."""
    if isinstance(values, np.ndarray):
        if getattr(values, "mask", None) is not None and (masked := np.argwhere(values.mask)).size:  # type: ignore[attr-defined]
            raise Place(argument).missing_error(masked[0], "a masked value")
        return np.asarray(values)
    if hasattr(values, "column_names") and any(map(_may_hold_nulls, values.columns)):  # an Arrow table
        return np.column_stack([np.array(column.to_pylist(), object) for column in values.columns])
    if hasattr(values, "to_pylist") and _may_hold_nulls(values):
        return np.array(values.to_pylist(), object)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{argument} must be rectangular, with rows of equal length: {error}") from None
    # In a list, one string turns every number into text, and one float rounds every large integer.
    if isinstance(values, list | tuple) and (
        array.dtype.kind in "US"
        or (array.dtype.kind == "f" and float(np.abs(array).max(initial=0)) >= MAX_EXACT_INTEGER)
    ):
        return np.array(values, dtype=object)
    return array


def check_shape(shape: tuple[int, ...], argument: str, *, allow_empty: bool) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array for {argument}, got shape {shape}. Reshape your data with "
            f"{argument}.reshape(-1, 1) if it has one column, or {argument}.reshape(1, -1) if it is one row, "
            "or pass a data frame: frame[['age']], not frame['age']."
        )
    if shape[1] == 0 or (shape[0] == 0 and not allow_empty):
        missing = "feature(s)" if shape[0] else "sample(s)"
        raise ValueError(f"{argument} has 0 {missing} (shape={shape}) while a minimum of 1 is required.")


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrower of float32 and float64 that is exact for `dtype`."""
    is_narrow = dtype.kind in "biuf" and np.can_cast(dtype, np.float32)
    return _FLOATS[0] if is_narrow else _FLOATS[1]


def _inexact_integer(place: Place, position: Sequence[int], value: Any) -> CellError:
    found = f"the integer {value}, which float64 cannot hold exactly,"
    return place.error(position, found, "Subtract an offset, or drop the column if it is an identifier.")


def _objects_as_floats(array: Array, place: Place) -> Array:
    floats = np.empty(array.shape)
    for position, value in np.ndenumerate(array):
        if isinstance(value, str | bytes):
            is_plain_table = array.ndim == 2 and place.argument == "X" and place.columns is None
            other_hint = ", or pass a data frame to encode it" if is_plain_table else ""
            raise place.error(
                position, f"a string, {str(value)!r},", f"Convert the column to numbers{other_hint}."
            )
        if isinstance(value, np.timedelta64 | np.datetime64):  # `float` would give a count of unknown units
            raise TypeError(str(place.error(position, f"a {value.dtype}", "Convert it to a number first.")))
        if isinstance(value, numbers.Integral) and (abs(int(value)) > 1e300 or float(value) != int(value)):
            raise _inexact_integer(place, position, value)
        try:
            floats[position] = np.nan if is_missing(value) else float(value)
        except TypeError as error:
            raise TypeError(str(place.error(position, f"a {type(value).__name__}", f"{error}."))) from None
    return floats


def exact_numbers(array: Array, place: Place) -> Array:
    """`array`, or its values as floats, such that a cast to `float_type` loses nothing."""
    kind = array.dtype.kind
    if kind in "OUST":
        return _objects_as_floats(array, place)
    if kind == "c":
        raise ValueError(f"Complex data not supported: {place.argument} must hold real numbers.")
    if kind not in "biuf":
        raise TypeError(f"{place.argument} holds {array.dtype}, not numbers. Convert it to numbers first.")
    is_wide = kind in "iu" and array.dtype.itemsize == 8 and array.size
    if is_wide and max(int(array.max()), -int(array.min())) > MAX_EXACT_INTEGER:
        floats = array.astype(np.float64)
        with np.errstate(invalid="ignore"):
            inexact = (floats.astype(array.dtype) != array) | (floats >= float(np.iinfo(array.dtype).max))
        if inexact.any():
            position = np.argwhere(inexact)[0]
            raise _inexact_integer(place, position, array[tuple(position)])
    return array


def as_floats(array: Array, place: Place, dtype: Any = None) -> Array:
    """A C-ordered float array with the same values; `array` itself if it is one. Not checked for NaN."""
    if dtype is None and is_ready(array):
        return array
    array = exact_numbers(array, place)
    with np.errstate(over="ignore"):
        return np.require(array, dtype or float_type(array.dtype), ["C", "A"])


def as_csr(X: Any, argument: str) -> Matrix:
    """A CSR array of float64 with valid, sorted, distinct indices. The user's matrix is left as it is."""
    from scipy.sparse import csr_array

    if hasattr(X, "check_format"):
        X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
        X.check_format(full_check=True)
    X = csr_array(X)
    if not X.has_canonical_format:  # summed in their own type, as by `toarray`: True and True is True
        X = X.copy()
        X.sum_duplicates()
    try:
        values = as_floats(X.data, Place(argument), np.float64)
    except CellError as error:
        row = np.searchsorted(X.indptr, error.row, side="right") - 1
        raise CellError(error.problem, int(row), int(X.indices[error.row]), error.hint) from None
    parts = (values, np.ascontiguousarray(X.indices), np.ascontiguousarray(X.indptr))
    X = csr_array(parts, shape=X.shape)
    X.has_canonical_format = True
    return X


def check_finite(matrix: Matrix, place: Place, n_jobs: int | None = None, copy: Array | None = None) -> None:
    """Raise a CellError for the first NaN, infinity or value too large to square. Also fills any `copy`."""
    values = stored_floats(matrix)
    if all_within(values, MAX_MAGNITUDE, n_jobs, copy):
        return
    flat, step = values.reshape(-1), 1 << 20
    for start in range(0, flat.size, step):
        usable = np.abs(flat[start : start + step], dtype=np.float64) <= MAX_MAGNITUDE
        if not usable.all():
            at = start + int(usable.argmin())
            break
    value, position = flat[at], cell_of(matrix, at)
    if np.isnan(value):
        raise place.missing_error(position, "NaN (a missing value)")
    if np.isinf(value):
        raise place.error(position, "infinity", "Replace or drop the infinite values.")
    raise place.error(
        position, f"{value:.3g}, too large to square,", f"Rescale it to below {MAX_MAGNITUDE:g}."
    )
