"""Any input as one of three kinds of table: an array, a CSR array or a `Frame`."""

import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fastclf._core.arrays import Place, as_array, as_csr, check_shape, is_sparse
from fastclf._core.folds import WithLevels
from fastclf._core.targets import pandas_index
from fastclf.kernels._runtime.compile import Array

from .cells import Kind, takeable
from .frames import Frame, are_records, as_narwhals, open_column, open_frame, open_records

BLOCK_ELEMENTS = 1 << 21  # of a converted block: 16 MB of float64


def open_table(
    X: Any,
    argument: str = "X",
    *,
    names: Collection[str] | None = None,
    lists: Collection[str] = (),
    allow_missing: bool = False,
) -> Any:
    """`names` are the keys of records that count, and `lists` those of them whose cells are lists."""
    if type(X) is Frame or (type(X) is np.ndarray and X.ndim != 1):
        return X
    if isinstance(X, WithLevels):
        table = open_table(X.frame, argument, names=names, lists=lists, allow_missing=allow_missing)
        if X.levels:
            table.declared = X.levels
        return table
    if is_sparse(X):
        check_shape(X.shape, argument, allow_empty=True)
        return as_csr(X, argument)
    if names and isinstance(X, list) and not X:  # no records
        X = {name: [] for name in names}
    if are_records(X):
        return open_records(X, argument, names, lists)
    if allow_missing and np.ma.is_masked(X):
        return np.where(X.mask, np.nan if X.dtype.kind == "f" else None, X.data)
    frame = None if isinstance(X, np.ndarray | list | tuple) else open_frame(X, argument)
    return as_matrix(X, argument) if frame is None else frame


def as_matrix(X: Any, argument: str) -> Array:
    """An array-like as an array. A single column of vectors gives a row for each."""
    if (getattr(X, "ndim", None) == 1 or hasattr(X, "null_count")) and not np.ma.isMaskedArray(X):
        cells = open_column(X, Place(argument, (getattr(X, "name", None) or 0,)))
        if cells.kind() is Kind.LIST:
            return cells.lists()
    return as_array(X, argument)


def take_rows(values: Any, rows: Array) -> Any:
    """The rows at these positions of a table or a column, in a container of the same kind."""
    if isinstance(values, WithLevels):
        return values._replace(frame=take_rows(values.frame, rows))
    if isinstance(values, np.ndarray):
        return values[rows]
    if is_sparse(values):
        return values.tocsr()[rows]
    if isinstance(values, list | tuple):
        return [values[row] for row in rows.tolist()]
    if isinstance(values, Mapping):
        return {label: take_rows(column, rows) for label, column in values.items()}
    values = _with_takeable_columns(values)
    if hasattr(values, "take"):  # pandas, Arrow, and a `Frame`
        return values.take(rows)
    frame = as_narwhals(values)
    if frame is not None:
        return frame[rows].to_native()
    return values.gather(rows) if hasattr(values, "gather") else as_array(values, "X")[rows]


def _with_takeable_columns(values: Any) -> Any:
    """A table or a column of Arrow's, or of pandas's over Arrow arrays, with each array `takeable`."""
    if hasattr(values, "column_names") and values.num_columns:
        return values.from_arrays(list(map(takeable, values.columns)), values.column_names)
    if hasattr(values, "to_pylist") and hasattr(values, "type"):
        return takeable(values)
    if pandas_index(values) is None:
        return values
    pandas, frame = sys.modules["pandas"], values.to_frame() if values.ndim == 1 else values.copy(deep=False)
    for j, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pandas.ArrowDtype):
            column = takeable(frame.iloc[:, j].array.__arrow_array__())
            frame.isetitem(j, pandas.arrays.ArrowExtensionArray(column))
    return frame.iloc[:, 0].rename(values.name) if values.ndim == 1 else frame
