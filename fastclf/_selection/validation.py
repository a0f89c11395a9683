"""`cross_validation_error`, and the trial that every selection function puts its candidates through."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.errors import gathered_warnings, warn
from fastclf._core.printing import Table, format_number
from fastclf._core.scores.best import warn_of_majority
from fastclf._core.scores.class_scores import ClassScores
from fastclf._core.scores.measures import ERROR_RATE, resolve_scoring
from fastclf._core.scores.predictions import mistakes, squared_errors
from fastclf._core.targets import encode_labels, require_aligned
from fastclf._data.design.options import DesignOptions
from fastclf._data.design.subsets import Subsets
from fastclf._data.model import Estimator
from fastclf.kernels._runtime.compile import Array

from .estimators import is_classifier, unfitted_copy
from .evaluation import Report
from .rows import TrialRows

Columns = Sequence[int] | None  # positions in X; None is all

# A model that names the rarer classes less often than this, for each row that has one, all but ignores them.
FEW_CALLS = 0.1
ERROR_FORMATS = dict.fromkeys(("train_error", "validation_error", "standard_error"), format_number)


@dataclass(frozen=True, repr=False, eq=False)
class Errors(Report):
    """The figures that `cross_validation_error` describes."""

    train_error: float
    validation_error: float
    standard_error: float
    fold_errors: Array
    _method: str
    _predicts_majority: bool

    def _tables(self) -> list[Table]:
        return [Table(error_columns([self]), formats=ERROR_FORMATS, heading=[self._method])]


def error_columns(results: Sequence[Errors]) -> dict[str, list[float]]:
    return {name: [getattr(errors, name) for errors in results] for name in ERROR_FORMATS}


def term_renamer(subsets: Subsets, columns: Columns) -> Callable[[str], str]:
    """A model of some unnamed columns calls them x0, x1 and so on. This restores their places in X."""
    if columns is None or all(isinstance(label, str) for label in subsets.labels):
        return str
    names = {f"x{new}": f"x{old}" for new, old in enumerate(columns)}
    return functools.partial(re.sub, r"\bx\d+\b", lambda found: names.get(found[0], found[0]))


def _options(model: Any) -> DesignOptions | None:
    return DesignOptions.of(model) if isinstance(model, Estimator) else None


class _Losses(NamedTuple):
    """The losses of one fold's rows. The mean is NaN if they cannot be scored."""

    rows: int
    mean: float
    variance: float
    rare_calls: int  # rows predicted as any class but the commonest


class Trial:
    """One table, one set of folds and one scoring, on which all candidates are compared."""

    def __init__(
        self, models: Sequence[Any], X: Any, y: Any, cv: Any, random_state: Any, scoring: Any
    ) -> None:
        kinds = set(map(is_classifier, models))
        if len(kinds) > 1:
            raise ValueError("The models mix classifiers and regressors, whose errors cannot be compared.")
        self._classify = kinds.pop()
        require_aligned(X, y=y)
        options = list(map(_options, models))
        # Not one for all, since C() in one model's formula makes a category of another's number.
        self._subsets = {asked: Subsets(X, [asked] if asked else ()) for asked in dict.fromkeys(options)}
        self._rows = TrialRows(X, y, len(self.subsets(models[0])), options, self._classify)
        self.y = self._rows.y
        self.given_y = self.y if self._rows.is_judged.all() else y  # for a refit
        self._scoring = resolve_scoring(scoring, models, self._classify, self.y)
        self._rows.split(cv, random_state)
        self._n_classes, self._majority, self._rare_share = 0, None, 0.0
        if self._classify and self.y.ndim == 1:
            classes, codes = encode_labels(self.y[self._rows.is_judged])
            counts = np.bincount(codes)
            self._n_classes, self._majority = len(classes), classes.tolist()[counts.argmax()]
            self._rare_share = 1 - counts.max() / len(codes)

    def subsets(self, model: Any) -> Subsets:
        return self._subsets[_options(model)]

    def errors(
        self, model: Any, columns: Columns = None, *, with_train: bool = True, like: Any = None
    ) -> Errors:
        """Each fold fits its own copy of the model, so nothing is learned from rows that judge it.

        A model that is not one of the trial's own names the one that it is `like`.
        """
        subsets, is_pairwise = (
            self.subsets(model if like is None else like),
            getattr(model, "metric", None) == "precomputed",
        )
        if is_pairwise and (columns is not None or subsets.shape != (len(self.y),) * 2):
            raise ValueError("Precomputed distances must be a square table, and have no features to select.")
        on_train, on_validation, rename = [], [], term_renamer(subsets, columns)
        for train, validation in self._rows:
            columns = train.tolist() if is_pairwise else columns
            X_train = subsets.take(train, columns)
            with gathered_warnings(in_a_fold=True, rename=rename):
                fitted = unfitted_copy(model).fit(X_train, self.y[train])
            on_validation.append(self._losses(fitted, subsets.take(validation, columns), validation))
            if with_train and not (is_judged := self._rows.is_judged[train]).all():
                train = train[is_judged]
                X_train = subsets.take(train, columns)
            on_train.append(self._losses(fitted, X_train, train).mean if with_train else math.nan)
        if not on_validation:
            raise ValueError(
                "Every validation row has a missing value or no target, which missing='drop' leaves out."
            )
        return self._summed(np.array(on_train), np.array(on_validation))

    def _losses(self, fitted: Any, X: Any, rows: Array) -> _Losses:
        actual, rare_calls = self.y[rows], 0
        if self._scoring.losses is not None:
            losses = self._scoring.losses(ClassScores(fitted, X, actual), self._n_classes)
        elif self._classify:
            predicted = fitted.predict(X)
            losses, rare_calls = mistakes(actual, predicted), int(np.sum(predicted != self._majority))
        else:
            losses = squared_errors(actual, fitted.predict(X))
        if losses is None:
            return _Losses(len(rows), math.nan, math.nan, 0)
        return _Losses(len(rows), losses.mean(), losses.var(), rare_calls)

    def _summed(self, on_train: Array, on_validation: Array) -> Errors:
        """From each fold's training error, and its validation rows' `_Losses`."""
        fold_errors = on_validation[:, 1]
        # Only a ranking leaves folds out. Any other NaN is the model's own, and must count against it.
        is_scored = ~(np.isnan(fold_errors) & self._scoring.needs_two_classes)
        self._report_unscored(is_scored)
        rows, means, variances, rare_calls = on_validation[is_scored].T
        variance = np.average(variances + (means - np.average(means, weights=rows)) ** 2, weights=rows)
        folds = "on held-out rows" if len(fold_errors) == 1 else f"the mean of {len(rows):,} folds"
        n = int(self._rows.is_judged.sum())
        if n < len(self.y):
            folds += f", without the {len(self.y) - n:,} rows that have a missing value or no target"
        return Errors(
            train_error=float(on_train[is_scored].mean()),
            validation_error=float(means.mean()),
            # Folds that come back to the same rows, as repeated K-fold does, add no evidence.
            standard_error=math.sqrt(variance / min(rows.sum(), n)),
            fold_errors=fold_errors,
            _method=f"{self._scoring.title}, {folds}",
            _predicts_majority=bool(rare_calls.sum() < FEW_CALLS * self._rare_share * rows.sum()),
        )

    def _report_unscored(self, is_scored: Array) -> None:
        hint = "Use fewer folds, or scoring='log_loss'."
        if not is_scored.any():
            raise ValueError(f"A ROC AUC needs two classes in a fold, but no fold has them. {hint}")
        if not is_scored.all():
            count = f"{np.sum(~is_scored):,} of the {len(is_scored):,} folds"
            warn(UserWarning, f"A ROC AUC needs two classes in a fold, so {count} are left out. {hint}")

    def check_choice(self, chosen: Errors) -> None:
        """Warn if the error rate had nothing to choose by."""
        if self._scoring is ERROR_RATE and chosen._predicts_majority:
            warn_of_majority("The chosen model", self._majority, "scoring='log_loss' or scoring='roc_auc'")


@gathered_warnings()
def cross_validation_error(
    model: Any, X: Any, y: Any, *, cv: Any = 5, random_state: Any = 0, scoring: str = "error"
) -> Errors:
    """Estimate a model's error on new rows, by fitting copies of it on parts of the data.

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
    scoring : {"error", "log_loss", "brier", "roc_auc"}, default="error"
        "error" is a classifier's error rate or a regressor's mean squared error. The others judge a
        classifier's probabilities, and "roc_auc" gives 1 - AUC, so that lower is always better.
        scikit-learn's spellings, such as "neg_log_loss", mean the same.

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
    return Trial([model], X, y, cv, random_state, scoring).errors(model)
