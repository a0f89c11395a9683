"""Chosen rows and columns of any input, for the folds of a cross-validation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..kernels._compile import Array
from .arrays import is_sparse
from .encoding import Encoding, WithLevels, open_table


class Subsets:
    """An array, sparse matrix or frame, whose parts keep its type.

    With `encode_alike`, the parts are for fastclf's estimators. Every cell is then checked here, so that
    an error names the user's row and not a fold's, and a part of a frame knows the levels of the whole.
    """

    def __init__(self, X: Any, *, encode_alike: bool = True) -> None:
        self._levels: dict[int, list[Any]] = {}
        if encode_alike:
            encoding, rows = Encoding.learn(X)
            self._levels = encoding.levels
            for start, stop in rows.spans():
                rows.read(start, stop)
        # Other libraries' models may take what ours refuse, such as NaN or a list of documents.
        self._table, self._is_frame = (X.tocsr(), False) if is_sparse(X) else open_table(X, "X")
        self.shape: tuple[int, ...] = self._table.shape
        if not self.shape:
            raise TypeError(f"X must be an array, a sparse matrix or a frame, not {type(X).__name__}.")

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
        constant = {position for position, levels in self._levels.items() if len(levels) == 1}
        return [j for j in range(self.shape[1]) if j not in constant] or list(constant)

    def take(self, rows: Array | None = None, columns: Sequence[int] | None = None) -> Any:
        """The rows and columns at these positions; None is all of them."""
        part, levels = self._table, self._levels
        if columns is not None:
            part = part[:, list(columns)]
            levels = {new: levels[old] for new, old in enumerate(columns) if old in levels}
        if rows is not None:
            part = part[np.asarray(rows)]
        if not self._is_frame:
            return part
        return WithLevels(part.to_native(), levels) if levels else part.to_native()
