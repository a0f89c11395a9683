"""Rows that sweep one or two of a model's columns while the others stay at typical values, for plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._input.arrays import is_sparse
from .._input.encoding import open_table
from .._input.targets import as_numbers
from ..kernels._compile import Array


class Grid:
    """`labels` and `values` are those of the swept columns of X."""

    def __init__(self, model: Any, X: Any, features: Sequence[Any] | None, count: int) -> None:
        if is_sparse(X):
            raise TypeError("X is sparse, but a plot needs dense data. Convert it with .toarray().")
        table, self._is_frame = open_table(X, "X")
        if self._is_frame and hasattr(model, "feature_names_in_"):
            from .._input.frames import named_columns

            table = named_columns(table, list(model.feature_names_in_), type(model).__name__)
        if len(table.shape) != 2 or 0 in table.shape:
            raise ValueError(f"X must have rows and the model's columns, but has shape {table.shape}.")
        self._table = table
        labels = list(table.columns if self._is_frame else range(table.shape[1]))
        swept = labels if features is None else list(features)
        if len(swept) != count or len(set(swept) & set(labels)) != count:
            argument = "one as feature=" if count == 1 else "two as features="
            raise ValueError(f"The model's columns are {labels}. Name {argument} to draw.")
        self._positions = [labels.index(label) for label in swept]
        self.labels = [label if isinstance(label, str) else f"x{label}" for label in swept]
        self.values = [
            as_numbers(table[:, position], len(table), label)
            for position, label in zip(self._positions, self.labels, strict=True)
        ]
        self.holds_others = len(labels) > count

    def rows(self, *coordinates: Array) -> Any:
        """Input like X with the swept columns at `coordinates`, and each other at its median or mode."""
        n = len(coordinates[0])
        if not self._is_frame:
            rows = np.tile(np.median(self._table, axis=0).astype(np.float64), (n, 1))
            rows[:, self._positions] = np.column_stack(coordinates)
            return rows
        import narwhals as nw

        backend, columns = self._table.implementation, []
        for position, column in enumerate(self._table.iter_columns()):
            if position in self._positions:
                values = coordinates[self._positions.index(position)]
            elif column.dtype.is_numeric():
                values = np.full(n, np.nanmedian(column.to_numpy()))
            else:  # repeating a cell keeps the column's type and its categories
                row = (column == column.mode().sort()[0]).arg_true()[0]
                columns.append(nw.maybe_reset_index(column[np.full(n, row)]))
                continue
            columns.append(nw.new_series(column.name, values, backend=backend))
        return nw.from_dict({column.name: column for column in columns}).to_native()
