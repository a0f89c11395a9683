"""The rows that a cross-validation trains on and judges by, once `missing="drop"` has had its say."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastclf._core.folds import Fold, lists_rows, make_folds, shuffler
from fastclf._data.design.complete_rows import complete_rows, counted_among, take_alongside
from fastclf._data.design.options import DesignOptions
from fastclf._data.input.tables import take_rows

from .estimators import as_targets


class TrialRows:
    """Iterates over folds, as positions in the user's table.

    A model that drops a row cannot predict it, and candidates must be judged by the same rows, so such a row
    judges none of them. It is still trained on if some candidate can use it.
    """

    def __init__(
        self, X: Any, y: Any, n: int, options: Sequence[DesignOptions | None], classify: bool
    ) -> None:
        """`options` has None for a model of another library."""
        dropping = [asked for asked in options if asked is not None and asked.missing == "drop"]
        self._X, self._classify, self.is_judged = X, classify, np.ones(n, bool)
        for asked in set(dropping):
            self.is_judged &= complete_rows(X, y, asked)
        if not self.is_judged.any():
            raise ValueError(
                "Every row has a missing value or no target, so missing='drop' leaves none. Use 'impute'."
            )
        self._is_used = self.is_judged if len(dropping) == len(options) else np.ones(n, bool)
        self._used = np.flatnonzero(self._is_used)
        if len(self._used) == n:
            self.y = as_targets(y, n, classify)
            return
        with counted_among(self._used):
            targets = as_targets(take_alongside(y, self._is_used, "y"), len(self._used), classify)
        self.y = targets[np.maximum(np.cumsum(self._is_used) - 1, 0)]  # an unused row repeats a neighbour's

    def split(self, cv: Any, random_state: Any) -> None:
        """Unless `cv` lists rows itself, the folds are those of a table that has only the rows in use."""
        self._among = np.arange(len(self.y)) if lists_rows(cv) else self._used
        X = self._X if len(self._among) == len(self.y) else take_rows(self._X, self._among)
        shuffle = shuffler(random_state)
        self._folds = make_folds(cv, X, self.y[self._among], stratify=self._classify, shuffle=shuffle)

    def __iter__(self) -> Iterator[Fold]:
        for fold in self._folds:
            train, validation = (self._among[rows] for rows in fold)
            if self.is_judged[validation].any():
                yield Fold(train[self._is_used[train]], validation[self.is_judged[validation]])
