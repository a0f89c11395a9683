"""Any input as one of three kinds of table: an array, a CSR array or a `Frame`."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fastclf._core.arrays import as_array, as_csr, check_shape, is_sparse
from fastclf._core.folds import WithLevels
from fastclf.kernels._runtime.compile import Array

from .frames import are_records, as_narwhals, open_frame, open_records

BLOCK_ELEMENTS = 1 << 21  # of a converted block: 16 MB of float64


def open_table(
    X: Any,
    argument: str = "X",
    *,
    names: Collection[str] | None = None,
    lists: Collection[str] = (),
    allow_gaps: bool = False,
) -> Any:
    """`names` are the keys of records that count, and `lists` those of them whose cells are lists."""
    if type(X) is np.ndarray:
        return X
    if isinstance(X, WithLevels):
        table = open_table(X.frame, argument, names=names, lists=lists, allow_gaps=allow_gaps)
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
    if allow_gaps and np.ma.is_masked(X):
        return np.where(X.mask, np.nan if X.dtype.kind == "f" else None, X.data)
    frame = None if isinstance(X, np.ndarray | list | tuple) else open_frame(X, argument)
    return as_array(X, argument) if frame is None else frame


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
    if hasattr(values, "take"):  # pandas and Arrow
        return values.take(rows)
    frame = as_narwhals(values)
    if frame is not None:
        return frame[rows].to_native()
    return values.gather(rows) if hasattr(values, "gather") else as_array(values, "X")[rows]
