"""From training rows to their design and their index, at first and as more are added."""

from typing import Any

import numpy as np

from fastclf._core.arrays import Matrix, Place, check_finite
from fastclf._core.coded import Coded
from fastclf._data.design.design import Design
from fastclf._data.design.options import DesignOptions
from fastclf._data.design.rows import Rows
from fastclf._data.design.scaling import Scaling, column_moments
from fastclf.kernels._metrics.narrow import NARROW_TYPES, all_finite
from fastclf.kernels._runtime.compile import Array

from .search.building import make_index
from .search.distances import Distance
from .search.index import Index, as_dense
from .search.segments import extended
from .search.sparse_index import as_sparse


def _narrowed(matrix: Array, dtype: np.dtype[Any]) -> Array:
    """In the type of the first row, if that is narrow and holds the others: lists can differ in type."""
    if dtype not in NARROW_TYPES:
        return matrix
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = matrix.astype(dtype)
    return narrow if np.array_equal(narrow, matrix) else matrix


def _read_whole(rows: Rows, copy: bool) -> Matrix:
    """Checked rows. Those of a narrow type keep it."""
    table, encoding = rows.table, rows.encoding
    if rows.is_frame and not encoding.categories and encoding.fills is None and len(rows):
        matrix = rows.read()  # as float32, if the columns are narrow
        return _narrowed(matrix, rows.common_type()) if matrix.dtype == np.float32 else matrix
    if not (type(table) is np.ndarray and table.dtype in NARROW_TYPES and encoding.fills is None):
        return rows.read_own() if copy else rows.read()
    matrix = np.array(table, order="C") if copy else np.require(table, requirements=["C", "A"])
    if not all_finite(matrix):
        for span in rows.spans():
            rows.read(*span)  # raises, and names the cell
    return matrix


def fit_index(
    X: Any, options: DesignOptions, distance: Distance, algorithm: str, copy: bool
) -> tuple[Design, Index]:
    design, rows = Design.learn(X, options)
    if not options.standardize:
        matrix = _read_whole(rows, copy)
        is_borrowed = not copy and type(rows.table) is np.ndarray and np.may_share_memory(matrix, rows.table)
        return design, make_index(matrix, distance, algorithm, is_borrowed)
    matrix = rows.read_own() if rows.is_sparse else rows.read()
    design = design.with_moments(*column_moments(matrix, None, options.n_jobs))
    assert design.scaling is not None
    return design, make_index(design.scaling.apply(matrix), distance, algorithm)


def scaled_for(index: Index, scaling: Scaling, matrix: Matrix, place: Place, n_jobs: int | None) -> Matrix:
    """Scaled as the index's own rows were, which were not centred if they came as a sparse matrix."""
    if not isinstance(matrix, Coded):
        matrix = as_sparse(matrix) if index.is_sparse else as_dense(matrix)
    with np.errstate(over="ignore"):
        matrix = scaling.apply(matrix)
    check_finite(matrix, place._replace(argument="X, once scaled,"), n_jobs)
    return matrix


def extend_index(index: Index, scaling: Scaling | None, rows: Rows, algorithm: str) -> Index:
    """Added rows are always copied."""
    matrix = _read_whole(rows, True)
    if scaling is not None:
        matrix = scaled_for(index, scaling, matrix, rows.place(), rows.n_jobs)
    return extended(index, matrix, algorithm) if len(rows) else index


class Appender:
    """Keeps room after a model's arrays, so that appending costs time in proportion to what is added."""

    def __init__(self) -> None:
        self._buffers: dict[str, Array] = {}

    def append(self, name: str, values: Array, more: Array, axis: int = 0) -> Array:
        """`values`, which stays as it is, and then `more`."""
        held, n = self._buffers.get(name), values.shape[axis]
        total, before = n + more.shape[axis], (slice(None),) * axis
        if held is None or held.shape[axis] < total or values.base is not held:
            shape = (*values.shape[:axis], 2 * total, *values.shape[axis + 1 :])
            self._buffers[name] = np.empty(shape, values.dtype)
            self._buffers[name][(*before, slice(n))] = values
        buffer = self._buffers[name]
        buffer[(*before, slice(n, total))] = more
        return buffer[(*before, slice(total))]
