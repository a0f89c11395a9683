"""A table matched to a model's columns, and encoded on demand so that it need never be copied whole."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Place, as_floats, check_finite, check_shape, float_type, is_ready
from fastclf._core.coded import Coded
from fastclf._core.matrices import Matrix
from fastclf._core.memory import require_memory
from fastclf._data.input.cells import Cells, Kind, MatrixCells, NumpyCells
from fastclf._data.input.frames import Frame, are_records
from fastclf._data.input.tables import BLOCK_ELEMENTS, open_table, take_rows
from fastclf.kernels._data.copies import MIN_SHARED_SIZE
from fastclf.kernels._data.interleave import in_c_order, interleave
from fastclf.kernels._runtime.compile import Array

from .encoding import Encoding
from .training_table import select_columns

LONG_COLUMN = 1 << 14  # rows, for which the Python around a column costs little beside its values


class Rows:
    __slots__ = ("_argument", "encoding", "is_frame", "n_jobs", "table")

    def __init__(self, table: Any, encoding: Encoding, n_jobs: int | None, argument: str = "X") -> None:
        """`table` has exactly the encoding's columns."""
        self.table, self.encoding, self.n_jobs, self._argument = table, encoding, n_jobs, argument
        self.is_frame = type(table) is Frame

    @classmethod
    def matched(cls, X: Any, encoding: Encoding, n_jobs: int | None, model: str, argument: str = "X") -> Self:
        """Later input, matched to the fitted columns by name where both have names, else by position."""
        names, source = encoding.names, encoding.source
        lists = [encoding.labels[j] for j in encoding.lists]
        table = open_table(X, argument, names=names, lists=lists, allow_missing=encoding.fills is not None)
        if type(table) is Frame:
            if names is None:
                if are_records(X) and table.names() is not None and encoding.n_columns:
                    raise ValueError(
                        f"{model} was fitted on unnamed columns, so the keys of {argument} cannot be matched "
                        "to them. Pass an array, or fit on a data frame."
                    )
                table.refuse_shuffled_positions(model, argument)
            else:
                table = table.named(names, model, argument)
        if encoding.n_columns or len(table.shape) != 2:  # the formula "1" takes none
            check_shape(table.shape, argument, allow_empty=True)
        if source is not None and (table.shape[1] == source.n_columns or not source.positions):
            table = select_columns(table, source.positions)
        table = _with_matching_columns(table, encoding, argument)
        if table.shape[1] != encoding.n_columns:
            raise ValueError(
                f"{argument} has {table.shape[1]} features, but {model} is expecting {encoding.n_columns} "
                "features as input."
            )
        if (encoding.categories or encoding.lists) and type(table) is not Frame:
            raise TypeError(
                f"{model} was fitted on a frame with {'categories' if encoding.categories else 'lists'}, so "
                f"{argument} must be a frame too, or records."
            )
        return cls(table, encoding, n_jobs, argument)

    def __len__(self) -> int:
        return self.table.shape[0]

    def take(self, rows: Array) -> "Rows":
        """Its `table` can be passed as X to the model."""
        return Rows(take_rows(self.table, rows), self.encoding, self.n_jobs, self._argument)

    @property
    def is_sparse(self) -> bool:
        return not self.is_frame and type(self.table) not in (np.ndarray, Coded)

    @property
    def needs_copy(self) -> bool:
        """Whether `read` always makes new memory. Otherwise it may return the user's own."""
        return not (is_ready(self.table) or self.is_sparse) or bool(self.encoding.marked)

    @property
    def has_long_columns(self) -> bool:
        """Whether the numeric terms lie one by one in the input, and are worth reading that way."""
        if len(self) < LONG_COLUMN or self.is_sparse or self.encoding.lists:
            return False
        if self.is_frame:
            return True
        return self.encoding.fills is None and self.needs_copy and is_ready(getattr(self.table, "T", None))

    def place(self, start: int = 0) -> Place:
        """For `check_finite`, on a block that starts at this row."""
        return Place(self._argument, self.encoding.term_columns, start)

    def read(self, start: int = 0, stop: int | None = None, *, check: bool = True) -> Matrix:
        """Encoded rows, which may be the user's memory: never write to them.

        With `check=False` the caller's own pass must notice unusable values, and then call `check_finite`.
        """
        stop = len(self) if stop is None else min(stop, len(self))
        if self.is_frame:
            matrix = self._read_frame(start, stop)
        else:
            matrix = self.table if stop - start == len(self) else self.table[start:stop]
            if type(matrix) is np.ndarray and matrix.size >= MIN_SHARED_SIZE and is_ready(matrix[:, 0]):
                matrix = matrix if is_ready(matrix) else in_c_order(matrix, self.n_jobs)
            elif type(matrix) is np.ndarray and not is_ready(matrix):
                columns = self.encoding.names or (self.encoding.source and self.encoding.positions)
                matrix = as_floats(matrix, Place(self._argument, columns, start))
            if self.encoding.fills is not None:
                matrix = (_impute_sparse if self.is_sparse else _impute_dense)(matrix, self.encoding)
        if check:
            check_finite(matrix, self.place(start), self.n_jobs)
        return matrix

    def read_own(self) -> Matrix:
        """All the encoded rows, checked, in memory that the user does not share."""
        if self.needs_copy or self.is_sparse:
            matrix = self.read()
            return matrix.copy() if self.is_sparse else matrix
        matrix = self.read(check=False)
        copy = np.empty(matrix.shape, matrix.dtype)
        check_finite(matrix, self.place(), self.n_jobs, copy)
        return copy

    def spans(self, max_rows: int | None = None) -> Iterator[tuple[int, int]]:
        """(start, stop) of blocks to `read`: as large as `max_rows` and the cost of a copy allow."""
        n, encoding = len(self), self.encoding
        height = max(1, n if max_rows is None else max_rows)
        if self.needs_copy or encoding.fills is not None:
            width = encoding.n_columns + len(encoding.marked) + sum(encoding.lists.values())
            height = min(height, max(1, BLOCK_ELEMENTS // max(1, width)))
        return ((start, min(n, start + height)) for start in range(0, n, height))

    def column_blocks(self) -> Iterator[tuple[int, int, list[Array]]]:
        """(start, stop, unchecked numeric terms) for blocks of input that `has_long_columns`."""
        if not self.is_frame:
            yield 0, len(self), list(self.table.T)
            return
        columns = self._numeric_parts(0, len(self))
        dtype = self._float_type(columns)
        copied = sum(column.dtype != dtype or not is_ready(column) for column in columns)
        height = max(LONG_COLUMN, BLOCK_ELEMENTS // copied) if copied else len(self)
        for top in range(0, len(self), height):
            bottom = min(len(self), top + height)
            yield top, bottom, [np.require(column[top:bottom], dtype, ["C", "A"]) for column in columns]

    def common_type(self) -> np.dtype[Any]:
        """Of a frame without categories: the one that NumPy would give the values of its first row."""
        return np.result_type(*self._numeric_parts(0, 1))

    def _float_type(self, parts: list[Array]) -> type:
        is_narrow = all(float_type(part.dtype) == np.float32 for part in parts)
        is_exact = self.encoding.fills is None and not self.encoding.categories
        return np.float32 if is_narrow and is_exact else np.float64

    def _numeric_parts(self, start: int, stop: int) -> list[Array]:
        """A frame's numeric terms in order: a vector for each, but one matrix for a column of lists."""
        encoding, parts = self.encoding, []
        for j in range(encoding.n_columns):
            if j in encoding.categories:
                continue
            cells = self.table.column(j).between(start, stop)
            width = encoding.lists.get(j)
            values = cells.numbers() if width is None else cells.lists(width)
            if encoding.fills is None:
                parts.append(values)
                continue
            is_missing, first = np.isnan(values), encoding.starts[j]
            fills = encoding.fills[first : first + (width or 1)]
            parts.append(np.where(is_missing, fills, values) if is_missing.any() else values)
            if j in encoding.marked:
                parts.append(is_missing if width is None else is_missing.any(axis=1))
        return parts

    def _read_frame(self, start: int, stop: int) -> Matrix:
        encoding, n = self.encoding, stop - start
        width = len(encoding.layout.numeric) if encoding.categories else encoding.n_terms
        require_memory(8 * n * width, f"Encoding {n:,} rows as {width:,} columns", "Use fewer.")
        numbers, height = np.empty((0, width)), max(LONG_COLUMN, BLOCK_ELEMENTS // max(1, width))
        for top in range(0, n, height):
            parts = self._numeric_parts(start + top, min(stop, start + top + height))
            if top == 0:
                numbers = np.empty((n, width), self._float_type(parts))
            _lay_side_by_side(parts, numbers[top : top + height], self.n_jobs)
        if not encoding.categories:
            return numbers
        codes = np.empty((n, len(encoding.categories)), np.int32)
        for c, (j, category) in enumerate(encoding.categories.items()):
            codes[:, c] = category.codes(self.table.column(j).between(start, stop), self.n_jobs)
        return Coded(numbers, codes, encoding.layout)


def _with_matching_columns(table: Any, encoding: Encoding, argument: str) -> Any:
    """An array can stand for a model's lists or unnamed categories, and a column of lists for an array."""
    if type(table) is Frame:
        is_one_column = encoding.names is None and table.shape[1] == 1 < encoding.n_columns
        return table.column(0).lists() if is_one_column and table.column(0).kind() is Kind.LIST else table
    is_ambiguous = encoding.categories and encoding.names  # it may hold them encoded, or in any order
    if not (encoding.lists or encoding.categories) or is_ambiguous or not isinstance(table, np.ndarray):
        return table
    ends = np.cumsum([encoding.lists.get(j, 1) for j in range(encoding.n_columns)])
    if table.shape[1] != ends[-1]:
        return table

    def cells_at(j: int) -> Cells:
        place = Place(argument, ((encoding.names or encoding.positions)[j],))
        if j in encoding.lists:
            return MatrixCells(table[:, ends[j] - encoding.lists[j] : ends[j]], place)
        return NumpyCells(table[:, ends[j] - 1], place)

    return Frame(encoding.labels, len(table), cells_at)


def _lay_side_by_side(parts: list[Array], out: Array, n_jobs: int | None) -> None:
    vectors, position = {}, 0
    for part in parts:
        if part.ndim == 1:
            vectors[position] = part
        else:
            out[:, position : position + part.shape[1]] = part
        position += 1 if part.ndim == 1 else part.shape[1]
    interleave(vectors, out, n_jobs)


def _impute_dense(matrix: Array, encoding: Encoding) -> Array:
    assert encoding.fills is not None
    is_missing, marked = np.isnan(matrix), np.array(sorted(encoding.marked), np.int64)
    if not marked.size and not is_missing.any():
        return matrix
    filled = np.where(is_missing, encoding.fills[encoding.starts], matrix)
    return np.ascontiguousarray(np.insert(filled, marked + 1, is_missing[:, marked], axis=1))


def _impute_sparse(matrix: Any, encoding: Encoding) -> Any:
    assert encoding.fills is not None
    is_missing, terms = np.isnan(matrix.data), encoding.starts[matrix.indices]
    values = np.where(is_missing, encoding.fills[terms], matrix.data)
    marks = np.flatnonzero(is_missing & (encoding.widths[matrix.indices] > 1))  # each follows its entry
    starts = matrix.indptr + np.searchsorted(marks, matrix.indptr)
    parts = np.insert(values, marks + 1, 1.0), np.insert(terms, marks + 1, terms[marks] + 1), starts
    return type(matrix)(parts, (matrix.shape[0], encoding.n_terms))
