"""`missing="drop"`: a fit to the rows that have a target and no missing value."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

import numpy as np

from fastclf._core.arrays import CellError, Place, as_array, as_floats, check_finite, is_missing, is_sparse
from fastclf._data.input.cells import Cells, Kind
from fastclf._data.input.frames import Frame
from fastclf._data.input.tables import BLOCK_ELEMENTS, take_rows
from fastclf.kernels._runtime.compile import Array

from .options import DesignOptions
from .rows import Rows
from .training_table import TrainingTable

Method = TypeVar("Method", bound=Callable[..., Any])


def _missing_numbers(values: Array, place: Place) -> Array:
    """Which rows of a matrix have one. Infinity is refused even in a row that would be left out."""
    found, height = np.empty(len(values), bool), max(1, BLOCK_ELEMENTS // max(1, values.shape[1]))
    for top in range(0, len(values), height):
        here = place._replace(first_row=top)
        block = as_floats(values[top : top + height], here)
        if np.isinf(block).any():
            check_finite(np.where(np.isnan(block), 0, block), here)
        found[top : top + height] = np.isnan(block).any(axis=1)
    return found


def _missing_cells(cells: Cells) -> Array:
    kind = cells.kind()
    if kind in (Kind.TEXT, Kind.CATEGORICAL):
        levels, positions = cells.factorize()
        return np.array([level is None for level in (*levels, None)])[positions]
    values = cells.lists() if kind is Kind.LIST else cells.numbers()[:, None]
    return _missing_numbers(values, cells.place.repeated(values.shape[1]))


def _missing_targets(y: Any) -> Array:
    values = y.data if np.ma.isMaskedArray(y) else as_array(y, "y")
    missing = np.vectorize(is_missing, [bool])(values) if values.dtype.kind == "O" else values != values
    if np.ma.isMaskedArray(y):
        missing |= y.mask
    return np.asarray(missing.any(axis=tuple(range(1, missing.ndim))))


def complete_rows(X: Any, y: Any, options: DesignOptions) -> Array:
    """A mask of the rows that a fit with these options uses. `y` may be None."""
    table = TrainingTable.open(X, options, allow_empty=True).table
    return _complete(table, y) if options.missing == "drop" else np.ones(table.shape[0], bool)


def complete_rows_after_fit(model: Any, X: Any, y: Any) -> Array:
    """The same mask for later input, in which only the fitted model's own columns count."""
    model._require_fitted()
    encoding = model._design.encoding
    lenient = dataclasses.replace(encoding, fills=np.zeros(encoding.n_terms))  # lets a masked array through
    return _complete(Rows.matched(X, lenient, None, type(model).__name__).table, y)


def _complete(table: Any, y: Any) -> Array:
    has_missing = np.zeros(table.shape[0], bool)
    if isinstance(table, Frame):
        for j in range(table.shape[1]):
            has_missing |= _missing_cells(table.column(j))
    elif is_sparse(table):
        is_nan = np.isnan(table.data)
        filled = (np.where(is_nan, 0, table.data), table.indices, table.indptr)
        check_finite(type(table)(filled, table.shape), Place())
        has_missing[np.searchsorted(table.indptr, np.flatnonzero(is_nan), side="right") - 1] = True
    else:
        has_missing = _missing_numbers(table, Place())
    if (
        y is not None
        and not is_sparse(y)
        and (lacks_target := _missing_targets(y)).shape == has_missing.shape
    ):
        has_missing |= lacks_target
    return ~has_missing


@contextlib.contextmanager
def counted_among(rows: Array) -> Iterator[None]:
    """For work on these rows of the input: a bad cell's row is counted in the whole."""
    try:
        yield
    except CellError as error:
        raise CellError(error.problem, int(rows[error.row]), error.column, error.hint) from None


def take_alongside(values: Any, is_kept: Array, argument: str) -> Any:
    """The kept rows of something that has a value for each row. None and a single number stay as they are."""
    if values is None or np.isscalar(values):
        return values
    if (length := values.shape[0] if hasattr(values, "shape") else len(values)) != len(is_kept):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {len(is_kept)} rows and "
            f"{argument} has {length}."
        )
    return take_rows(values, np.flatnonzero(is_kept))


def on_complete_rows(fit: Method) -> Method:
    """For a method `fit(X, y, ...)` whose every argument has a value for each row."""

    @functools.wraps(fit)
    def fit_complete(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(self.missing, str) or self.missing != "drop":
            return fit(self, *args, **kwargs)
        _, *arguments = inspect.signature(fit).bind(self, *args, **kwargs).arguments.items()
        given = dict(arguments)
        X = given.pop("X")
        is_kept = complete_rows(X, given.get("y") if self._estimator_type else None, DesignOptions.of(self))
        if is_kept.all():
            return fit(self, *args, **kwargs)
        if not is_kept.any():
            raise ValueError(
                "Every row has a missing value or no target, so missing='drop' leaves none. Use 'impute'."
            )
        cv = getattr(self, "cv", None)
        if hasattr(cv, "test_fold") or (isinstance(cv, Iterable) and not isinstance(cv, str)):
            raise ValueError("cv lists rows by position, which missing='drop' changes. Drop the rows first.")
        kept = np.flatnonzero(is_kept)
        others = {name: take_alongside(values, is_kept, name) for name, values in given.items()}
        self._n_dropped = len(is_kept) - len(kept)
        with counted_among(kept):
            return fit(self, take_rows(X, kept), **others)

    return cast(Method, fit_complete)
