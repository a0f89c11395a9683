"""`cross_validation_error`, and the trial that every selection function puts its candidates through."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._design.options import DesignOptions
from .._design.subsets import Subsets
from .._estimator import Estimator
from .._folds import make_folds, shuffler
from .._table import Table, format_number
from ..kernels._compile import Array
from .estimators import as_targets, is_classifier, paired, unfitted_copy
from .evaluation import Report

Columns = Sequence[int] | None  # positions in X; None is all

# Errors this close, relatively, differ only by the order in which their folds were added up.
SAME_ERROR = 1e-12
ERROR_FORMATS = dict.fromkeys(("train_error", "validation_error", "standard_error"), format_number)


@dataclass(frozen=True, repr=False, eq=False)
class Errors(Report):
    """The figures that `cross_validation_error` describes."""

    train_error: float
    validation_error: float
    standard_error: float
    fold_errors: Array
    _method: str

    def _tables(self) -> list[Table]:
        return [Table(error_columns([self]), formats=ERROR_FORMATS, heading=[self._method])]


def error_columns(results: Sequence[Errors]) -> dict[str, list[float]]:
    return {name: [getattr(errors, name) for errors in results] for name in ERROR_FORMATS}


def first_lowest(errors: Sequence[float]) -> int:
    """The position of the first error that ties with the lowest. NaN is never the lowest."""
    values = np.where(np.isnan(errors), np.inf, errors)
    return int(np.argmax(values <= values.min() * (1 + SAME_ERROR)))


class _Losses(NamedTuple):
    """The losses of one fold's rows."""

    rows: int
    mean: float
    variance: float


class Trial:
    """One table and one set of folds, on which all candidates are compared."""

    def __init__(self, models: Sequence[Any], X: Any, y: Any, cv: Any, random_state: Any) -> None:
        kinds = set(map(is_classifier, models))
        if len(kinds) > 1:
            raise ValueError("The models mix classifiers and regressors, whose errors cannot be compared.")
        self._classify = kinds.pop()
        are_ours = {isinstance(model, Estimator) for model in models}
        options = [DesignOptions.of(model) for model in models if isinstance(model, Estimator)]
        self._subsets = {ours: Subsets(X, options if ours else ()) for ours in are_ours}
        self.y = as_targets(y, len(self.subsets(models[0])), self._classify)
        self._folds = make_folds(cv, X, self.y, stratify=self._classify, shuffle=shuffler(random_state))

    def subsets(self, model: Any) -> Subsets:
        return self._subsets[isinstance(model, Estimator)]

    @property
    def method(self) -> str:
        measure, count = "Error rate" if self._classify else "Mean squared error", len(self._folds)
        return f"{measure}, on held-out rows" if count == 1 else f"{measure}, the mean of {count:,} folds"

    def errors(self, model: Any, columns: Columns = None, *, with_train: bool = True) -> Errors:
        """Each fold fits its own copy of the model, so nothing is learned from rows that judge it."""
        subsets, is_pairwise = self.subsets(model), getattr(model, "metric", None) == "precomputed"
        if is_pairwise and (columns is not None or subsets.shape != (len(self.y),) * 2):
            raise ValueError("Precomputed distances must be a square table, and have no features to select.")
        on_train, on_validation = [], []
        for train, validation in self._folds:
            columns = train.tolist() if is_pairwise else columns
            X_train = subsets.take(train, columns)
            fitted = unfitted_copy(model).fit(X_train, self.y[train])
            on_validation.append(self._losses(fitted, subsets.take(validation, columns), validation))
            on_train.append(self._losses(fitted, X_train, train).mean if with_train else math.nan)
        rows, means, variances = np.array(on_validation).T
        variance = np.average(variances + (means - np.average(means, weights=rows)) ** 2, weights=rows)
        # Folds that come back to the same rows, as repeated K-fold does, add no evidence.
        standard_error = math.sqrt(variance / min(rows.sum(), len(self.y)))
        return Errors(float(np.mean(on_train)), float(means.mean()), standard_error, means, self.method)

    def _losses(self, fitted: Any, X: Any, rows: Array) -> _Losses:
        actual, predicted = paired(self.y[rows], fitted.predict(X))
        losses = (
            (actual != predicted).any(axis=1) if self._classify else ((actual - predicted) ** 2).mean(axis=1)
        )
        return _Losses(len(rows), losses.mean(), losses.var())


def cross_validation_error(model: Any, X: Any, y: Any, *, cv: Any = 5, random_state: Any = 0) -> Errors:
    """Estimate a model's error on new rows, by fitting copies of it on parts of the data.

    The error is the error rate of a classifier, or the mean squared error of a regressor.

    Parameters
    ----------
    model : estimator
        A classifier or regressor, fastclf's or scikit-learn's. It is left as it is.
    X : array-like, sparse matrix or data frame
    y : array-like
    cv : int, "loo", float, splitter or iterable, default=5
        A number of folds; leave-one-out; a share to hold out, such as 0.2; a scikit-learn splitter; or
        pairs of (train, validation) indices. Folds and shares are shuffled, and stratified for classes.
    random_state : int, NumPy random generator or None, default=0
        Seeds the shuffle.

    Returns
    -------
    errors
        `train_error` and `validation_error` are means over the folds. `fold_errors` holds each fold's
        validation error. `standard_error` is that of the mean of the validation rows' losses.

    Examples
    --------
    >>> from fastclf import KNeighborsClassifier, cross_validation_error
    >>> X, y = [[0], [1], [2], [7], [8]], [0, 0, 1, 1, 1]
    >>> errors = cross_validation_error(KNeighborsClassifier(1), X, y, cv="loo")
    >>> errors.train_error, errors.validation_error
    (0.0, 0.2)
    """
    return Trial([model], X, y, cv, random_state).errors(model)
