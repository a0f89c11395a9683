"""Rows that sweep one or two of a model's columns while the others stay at typical values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastclf._core.arrays import Place, as_array, as_floats, is_sparse
from fastclf._core.scores.predictions import require_same_type
from fastclf._core.targets import as_labels, require_aligned
from fastclf._data.input.frames import as_narwhals
from fastclf._data.input.tables import open_table
from fastclf.kernels._runtime.compile import Array

GRID_POINTS = 300  # along each axis
MARGIN = 0.05  # of a column's range, beyond its extremes


def checked_labels(model: Any, X: Any, y: Any, n: int) -> Array:
    require_aligned(X, y=y)
    labels = as_labels(y, n)
    require_same_type(labels, model.classes_)
    return labels


class Grid:
    """`labels`, `values` and `levels` are those of the swept columns of X, and then of `by`.

    A numeric column has None for levels. A category's values are positions among its levels, or NaN.
    """

    def __init__(
        self, model: Any, X: Any, features: Sequence[Any] | None, count: int, by: Any = None
    ) -> None:
        if is_sparse(X):
            raise TypeError("X is sparse, but a plot needs dense data. Convert it with .toarray().")
        frame = None if isinstance(X, np.ndarray | list | tuple) else as_narwhals(X)
        table: Any = as_array(X, "X") if frame is None else frame
        self._is_frame = frame is not None
        if frame is not None and hasattr(model, "feature_names_in_"):
            named = open_table(X).named(list(model.feature_names_in_), type(model).__name__, "X")
            table = frame[:, [frame.columns.index(label) for label in named.labels]]
        if len(table.shape) != 2 or 0 in table.shape:
            raise ValueError(f"X must have rows and the model's columns, but has shape {table.shape}.")
        self._table = table
        labels = list(table.columns if self._is_frame else range(table.shape[1]))
        swept = [label for label in labels if label != by] if features is None else list(features)
        if len(swept) != count or len(set(swept) & set(labels)) != count:
            argument = "one as feature=" if count == 1 else "two as features="
            raise ValueError(f"The model's columns are {labels}. Name {argument} to draw.")
        if by is not None and (by not in labels or by in swept):
            raise ValueError(f"by must name another of the model's columns, {labels}, but is {by!r}.")
        swept += [by] * (by is not None)
        self._positions = [labels.index(label) for label in swept]
        self.labels = [label if isinstance(label, str) else f"x{label}" for label in swept]
        self._categories = getattr(model, "categories_", {})
        swept_columns = [self._read(*each) for each in zip(self._positions, self.labels, strict=True)]
        self.values, self.levels = map(list, zip(*swept_columns, strict=True))
        self.holds_others = len(labels) > len(swept)
        self._has_formula = getattr(model, "formula", None) is not None

    def sweep(self, axis: int) -> Array:
        """Evenly spaced values of a numeric column. A formula's log or root may fail beyond the data."""
        low, high = np.nanmin(self.values[axis]), np.nanmax(self.values[axis])
        margin = 0 if self._has_formula and high > low else MARGIN * (high - low or 1)
        return np.linspace(low - margin, high + margin, GRID_POINTS)

    def note_held_columns(self, ax: Axes) -> None:
        if self.holds_others:
            ax.set_title("Other columns at their median or mode", fontsize="medium")

    def _is_number(self, column: Any) -> bool:
        return column.dtype.is_numeric() and column.name not in self._categories

    def _read(self, position: int, label: str) -> tuple[Array, list[Any] | None]:
        column, levels = self._table[:, position], None
        if self._is_frame and not self._is_number(column):
            if column.dtype.is_nested():
                raise ValueError(f"{label!r} holds lists, which cannot be drawn along an axis.")
            held = set(column.drop_nulls().unique().to_list())
            in_order = [level for level in self._categories.get(column.name, ()) if level in held]
            levels = in_order + sorted(held - set(in_order))
            code_of = {level: code for code, level in enumerate(levels)}
            values = np.array([code_of.get(cell, np.nan) for cell in column.to_list()], np.float64)
        else:
            values = as_floats(column.to_numpy() if self._is_frame else column, Place(label), np.float64)
        if np.isinf(values).any() or np.isnan(values).all():
            raise ValueError(f"{label!r} has no range to draw: it holds infinity, or only missing values.")
        return values, levels

    def rows(self, *coordinates: Array) -> Any:
        """Input like X with the swept columns at `coordinates`, and each other at its median or mode."""
        n = len(coordinates[0])
        if not self._is_frame:
            rows = np.tile(np.nanmedian(as_floats(self._table, Place("X"), np.float64), axis=0), (n, 1))
            rows[:, self._positions] = np.column_stack(coordinates)
            return rows
        import narwhals as nw

        columns = []
        for position, column in enumerate(self._table.iter_columns()):
            swept = self._positions.index(position) if position in self._positions else None
            if self._is_number(column):
                values = np.full(n, np.nanmedian(column.to_numpy())) if swept is None else coordinates[swept]
                columns.append(nw.new_series(column.name, values, backend=self._table.implementation))
                continue
            if swept is None:
                cells = np.full(n, _typical_row(column))
            else:
                first_rows = np.unique(self.values[swept], return_index=True)[1]
                cells = first_rows[np.rint(coordinates[swept]).astype(np.intp)]
            columns.append(nw.maybe_reset_index(column[cells]))  # copied cells keep their type and categories
        return nw.from_dict({column.name: column for column in columns}).to_native()


def _typical_row(column: Any) -> int:
    """One that holds the commonest level. Lists have none, so for them it is the first that is present."""
    is_typical = ~column.is_null()
    if is_typical.any() and not column.dtype.is_nested() and np.ndim(column.drop_nulls()[0]) == 0:
        is_typical = (column == min(column.drop_nulls().mode().to_list(), key=str)).fill_null(False)
    return int(is_typical.to_numpy().argmax())
