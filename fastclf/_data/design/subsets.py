"""Chosen rows and columns of any input, for the folds of a cross-validation."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastclf._core.arrays import as_array, is_sparse
from fastclf._core.folds import WithLevels
from fastclf._data.input.frames import are_records, as_narwhals
from fastclf._data.input.groups import Groups
from fastclf._data.input.tables import as_matrix, open_table, take_rows
from fastclf.kernels._runtime.compile import Array

from .design import Design
from .options import DesignOptions


class Subsets:
    """An array, sparse matrix or frame, whose parts keep its type.

    `options` are those of fastclf's estimators that will be fitted to the parts. Every cell that they use is
    checked here, so that an error names the user's row and not a fold's. A part of a frame then declares the
    levels of the whole, so that a level which a fold lacks is averaged and does not raise.
    """

    def __init__(self, X: Any, options: Iterable[DesignOptions] = ()) -> None:
        self._levels: dict[int, list[Any]] = {}
        options = set(options)
        for asked in options:
            self._check(X, asked)
        X = X.frame if isinstance(X, WithLevels) else X
        if are_records(X):
            raise TypeError("Cross-validation takes an array or a frame, not records. Make a frame of them.")
        # Other libraries' models may take what ours refuse, such as NaN or a list of documents.
        frame = None if is_sparse(X) or isinstance(X, np.ndarray | list | tuple) else as_narwhals(X)
        self._is_frame = frame is not None
        if self._is_frame or np.ma.isMaskedArray(X):
            self._table = X if frame is None else frame
        else:
            self._table = X.tocsr() if is_sparse(X) else (as_matrix if options else as_array)(X, "X")
        self.shape: tuple[int, ...] = self._table.shape
        if not self.shape:
            raise TypeError(f"X must be an array, a sparse matrix or a frame, not {type(X).__name__}.")

    def _check(self, X: Any, options: DesignOptions) -> None:
        design, rows = Design.learn(
            X, options._replace(missing="impute") if options.missing == "drop" else options
        )
        for start, stop in rows.spans():
            rows.read(start, stop)
        for j, category in design.encoding.categories.items():
            self._levels[design.encoding.positions[j]] = category.declared

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def labels(self) -> list[Any]:
        """What picks each column out of the input: a frame's names, or else positions."""
        return list(self._table.columns if self._is_frame else range(self.shape[1]))

    def usable_columns(self) -> list[int]:
        """The positions of all but categories with one level, which alone would encode to nothing."""
        if len(self.shape) != 2:
            raise ValueError(f"Expected a 2D array for X, got shape {self.shape}.")
        table: Any = open_table(self._table.to_native()) if self._levels else None
        constant = {j for j in self._levels if np.ptp(Groups.of(table.column(j)).codes) == 0}
        return [j for j in range(self.shape[1]) if j not in constant] or list(constant)

    def take(self, rows: Array | None = None, columns: Sequence[int] | None = None) -> Any:
        """The rows and columns at these positions; None is all of them."""
        part, levels = self._table, self._levels
        if columns is not None:
            part = part[:, list(columns)]
            levels = {new: levels[old] for new, old in enumerate(columns) if old in levels}
        part = part.to_native() if self._is_frame else part
        part = part if rows is None else take_rows(part, np.asarray(rows))
        return WithLevels(part, levels) if levels else part
