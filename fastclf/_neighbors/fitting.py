"""From training rows to their design and their index, at first and as more are added."""

from typing import Any

import numpy as np

from fastclf._core.arrays import Place, check_finite
from fastclf._core.coded import Coded
from fastclf._core.matrices import Matrix
from fastclf._data.design.design import Design
from fastclf._data.design.options import DesignOptions
from fastclf._data.design.rows import Rows
from fastclf._data.design.scaling import Scaling, column_moments
from fastclf.kernels._metrics.narrow import NARROW_TYPES, all_finite
from fastclf.kernels._runtime.compile import Array

from .search.building import make_index
from .search.distances import Distance
from .search.index import Index, as_dense
from .search.segments import Segments
from .search.sparse_index import as_sparse


def _narrowed(matrix: Array, dtype: np.dtype[Any]) -> Array:
    """In this type, if no value changes."""
    if dtype == matrix.dtype:
        return matrix
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = matrix.astype(dtype)
    return narrow if np.array_equal(narrow, matrix) else matrix


def _read_whole(rows: Rows, copy: bool) -> Matrix:
    """Checked rows. Those of a narrow type keep it."""
    table, encoding = rows.table, rows.encoding
    if rows.is_frame and not encoding.categories and encoding.fills is None and len(rows):
        matrix = rows.read()  # as float32, if the columns are narrow
        is_narrow = matrix.dtype == np.float32 and rows.common_type() in NARROW_TYPES
        return _narrowed(matrix, rows.common_type()) if is_narrow else matrix  # lists can differ in type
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


def scaled_for(
    stored: Segments, scaling: Scaling, matrix: Matrix, place: Place, n_jobs: int | None
) -> Matrix:
    """Scaled as the stored rows were, which were not centred if they came as a sparse matrix."""
    if not isinstance(matrix, Coded):
        matrix = as_sparse(matrix) if stored.is_sparse else as_dense(matrix)
    with np.errstate(over="ignore"):
        matrix = scaling.apply(matrix)
    check_finite(matrix, place._replace(argument="X, once scaled,"), n_jobs)
    return matrix


def added_matrix(stored: Segments, scaling: Scaling | None, rows: Rows) -> Matrix:
    """A copy of the rows, ready to be stored. They take the type of the first rows, if it holds them."""
    matrix = _read_whole(rows, True)
    if scaling is not None:
        matrix = scaled_for(stored, scaling, matrix, rows.place(), rows.n_jobs)
    if stored.is_sparse:
        return as_sparse(matrix)
    return _narrowed(as_dense(matrix), stored.parts[0].index.matrix.dtype)
