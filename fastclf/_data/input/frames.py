"""pandas, Polars and Arrow frames, and records, as labelled columns of `Cells`."""

import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from fastclf._core.arrays import CellError, Place, as_array, is_sparse
from fastclf._core.folds import WithLevels
from fastclf.kernels._runtime.compile import Array

from .cells import SEQUENCES, ArrowCells, Cells, NumpyCells, PandasCategorical, PandasNullable, PolarsCells

# What pandas, Dask, R and readr call a frame's row labels, when they write them or read them back.
INDEX_NAME = re.compile(r"|rownames|__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)*|\.\.\.1")


class Frame:
    """A column is opened when it is first asked for, so an extra one may hold anything."""

    def __init__(self, labels: list[Any], n_rows: int, cells_at: Callable[[int], Cells]) -> None:
        self.labels, self.shape, self._open = labels, (n_rows, len(labels)), cells_at
        self.declared: dict[int, list[Any]] = {}
        self._opened: dict[int, Cells] = {}

    def column(self, position: int) -> Cells:
        if position not in self._opened:
            self._opened[position] = self._open(position)
        return self._opened[position]

    def select(self, positions: Sequence[int]) -> "Frame":
        chosen = Frame(
            [self.labels[j] for j in positions], self.shape[0], lambda j: self.column(positions[j])
        )
        chosen.declared = {
            new: self.declared[old] for new, old in enumerate(positions) if old in self.declared
        }
        return chosen

    def take(self, rows: Array) -> "Frame":
        taken = Frame(self.labels, len(rows), lambda j: self.column(j).take(rows))
        taken.declared = self.declared
        return taken

    def names(self) -> list[str] | None:
        """The labels as text. None for 0, 1, 2 and so on, as in a pandas frame made from an array."""
        return None if self.labels == list(range(len(self.labels))) else list(map(str, self.labels))

    def refuse_repeats(self, argument: str, among: Collection[str] | None = None) -> None:
        first_of: dict[str, Any] = {}
        for label in self.labels:
            if (name := str(label)) in first_of and (among is None or name in among):
                if first_of[name] == label:
                    raise ValueError(
                        f"{argument} has columns of the same name, {name!r}; rename or drop them."
                    )
                raise ValueError(
                    f"{argument} has columns whose labels are the same as text, {first_of[name]!r} and "
                    f"{label!r}; rename them."
                )
            first_of[name] = label

    def named(self, names: list[str], model: str, argument: str) -> "Frame":
        """The columns of these names, in that order. A frame without names is left as it is."""
        if self.labels == names:
            return self
        positions = {str(label): position for position, label in enumerate(self.labels)}
        if len(positions) < len(self.labels):
            self.refuse_repeats(argument, names)
        missing = [name for name in names if name not in positions]
        if not missing:
            return self.select([positions[name] for name in names])
        if self.labels and self.names() is None:
            return self
        raise ValueError(
            f"{argument} lacks the column(s) {', '.join(map(repr, missing))} that {model} was "
            "fitted on. Columns are matched by name."
        )

    def refuse_shuffled_positions(self, model: str, argument: str) -> None:
        """A model without names cannot tell whether labels such as 2, 0, 1 are its columns in a new order."""
        if set(self.labels) == set(range(len(self.labels))) and self.names() is not None:
            raise ValueError(
                f"{model} was fitted on unnamed columns, and those of {argument} are numbered out of order. "
                f"Pass {argument}.sort_index(axis=1) to go by number, or {argument}.to_numpy() by position."
            )


def as_narwhals(X: Any) -> Any:
    """`X` as a narwhals frame, or None if it is no frame."""
    import narwhals as nw  # loads only for those who need it

    if nw.dependencies.is_polars_lazyframe(X) or nw.dependencies.is_dask_dataframe(X):
        raise TypeError("X is a lazy frame. Collect it first, or use predict_batches or fastclf.dask.")
    if type(X).__name__ == "RecordBatch":
        X = nw.dependencies.get_pyarrow().Table.from_batches([X])
    try:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X has columns of the same name; rename or drop them. {error}") from None
    return frame if isinstance(frame, nw.DataFrame) else None


def _is_from(module: str, name: str, X: Any) -> bool:
    return isinstance(X, getattr(sys.modules.get(module), name, ()))


def _pandas_cells(array: Any, place: Place) -> Cells:
    if type(array) is np.ndarray:
        return NumpyCells(array, place)
    arrays = sys.modules["pandas"].arrays
    if isinstance(array, arrays.Categorical):
        return PandasCategorical(array, place)
    if isinstance(array, arrays.ArrowExtensionArray):
        return ArrowCells(array.__arrow_array__(), place)
    if isinstance(array, arrays.IntegerArray | arrays.FloatingArray | arrays.BooleanArray):
        return PandasNullable(array, place)
    return NumpyCells(np.asarray(array), place)


def open_column(values: Any, place: Place) -> Cells:
    """A series of any library, an Arrow array, or a flat array or list."""
    if _is_from("pandas", "Series", values):
        return _pandas_cells(values.to_frame()._get_column_array(0), place)
    if _is_from("polars", "Series", values):
        return PolarsCells(values, place)
    if _is_from("pyarrow", "Array", values):
        values = sys.modules["pyarrow"].chunked_array([values])
    if _is_from("pyarrow", "ChunkedArray", values):
        return ArrowCells(values, place)
    array = as_array(values, place.argument)
    if array.ndim != 1:
        raise ValueError(f"{place.argument} should be a 1d array, got one of shape {array.shape} instead.")
    return NumpyCells(array, place)


def open_frame(X: Any, argument: str) -> Frame | None:
    """None if `X` is no frame."""

    def place(position: int) -> Place:
        return Place(argument, (labels[position],))

    if _is_from("pandas", "DataFrame", X):
        labels = X.columns.tolist()
        # The public ways build a Series for each column, which takes longer than scoring a row.
        return Frame(labels, len(X), lambda j: _pandas_cells(X._get_column_array(j), place(j)))
    if _is_from("polars", "DataFrame", X):
        labels = X.columns
        return Frame(labels, len(X), lambda j: PolarsCells(X.to_series(j), place(j)))
    if _is_from("pyarrow", "RecordBatch", X):
        X = sys.modules["pyarrow"].Table.from_batches([X])
    if _is_from("pyarrow", "Table", X):
        labels = X.column_names
        return Frame(labels, len(X), lambda j: ArrowCells(X.column(j), place(j)))
    other = as_narwhals(X)
    return None if other is None else open_frame(other.to_pandas(), argument)


def are_records(X: Any) -> bool:
    """SciPy's DOK format is a mapping too."""
    return (isinstance(X, Mapping) and not is_sparse(X)) or (
        isinstance(X, list | tuple)
        and len(X) > 0
        and not isinstance(X, WithLevels)
        and isinstance(X[0], Mapping)
    )


def _is_sequence(value: Any) -> bool:
    is_column = hasattr(value, "null_count")  # of Polars or Arrow
    return is_column or isinstance(value, (*SEQUENCES, range)) or getattr(value, "ndim", 0) > 0


def _python_cells(column: Any) -> Any:
    for method in ("to_pylist", "to_list"):  # of Arrow; of Polars and pandas
        if hasattr(column, method):
            return getattr(column, method)()
    return column


def _is_one_row(record: Mapping[Any, Any], labels: list[Any], lists: Collection[str]) -> bool:
    """Whether some column holds a single cell. In a column of `lists`, a cell is itself a list."""
    for label in labels:
        value = record[label]
        if not _is_sequence(value):
            return True
        if str(label) in lists and any(np.isscalar(element) for element in _python_cells(value)):
            return True
    return False


def open_records(X: Any, argument: str, names: Collection[str] | None, lists: Collection[str]) -> Frame:
    """A dict as one row, or a list of dicts or a dict of lists as several. Only `names` are looked at."""
    is_dict = isinstance(X, Mapping)
    keys = (
        X if is_dict else dict.fromkeys(key for record in X if isinstance(record, Mapping) for key in record)
    )
    labels = [key for key in keys if names is None or str(key) in names]
    if is_dict and _is_one_row(X, labels, lists):
        X, is_dict = [X], False
    lengths = {len(X[label]) for label in labels} if is_dict else {len(X)}
    if len(lengths) > 1:
        raise ValueError(f"The lists of {argument} have different lengths: {sorted(lengths)}.")

    def cells_at(position: int) -> Cells:
        label = labels[position]
        for row, record in enumerate(() if is_dict else X):
            if not isinstance(record, Mapping) or label not in record:
                raise CellError(
                    f"Input {argument} has no cell", row, label, "Give it one; None is a missing value."
                )
        cells = _python_cells(X[label]) if is_dict else [record[label] for record in X]
        return NumpyCells(np.fromiter(cells, object, len(cells)), Place(argument, (label,)))

    return Frame(labels, max(lengths, default=0), cells_at)
