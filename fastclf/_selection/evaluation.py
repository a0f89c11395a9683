"""`evaluate`: how well a fitted model predicts known targets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.memory import require_memory
from fastclf._core.printing import Table, format_number
from fastclf._core.scores.predictions import confusion_matrix, paired, r_squared, squared_errors
from fastclf._core.scores.probabilities import brier_losses, log_losses
from fastclf._core.scores.ranking import Ranking
from fastclf._core.targets import encode_labels, warn_if_misaligned
from fastclf.kernels._runtime.compile import Array

from .class_scores import ClassScores
from .estimators import is_classifier, require_classifier

MAX_PRINTED_CLASSES = 30  # a wider confusion matrix is unreadable as text


class Report:
    """A result that prints, and renders in a notebook, as its tables."""

    def _tables(self) -> list[Table]:
        raise NotImplementedError

    def to_dict(self) -> dict[str, list[Any]]:
        """The columns of its first table, unrounded, as any data frame's constructor takes them."""
        return self._tables()[0].to_dict()

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self._tables())


def _figures(n: int, figures: dict[str, float], notes: Sequence[str] = ()) -> Table:
    known = {name: value for name, value in figures.items() if not math.isnan(value)}
    title = f"on {n:,} rows"
    return Table(
        {"measure": known.keys(), title: known.values()}, formats={title: format_number}, notes=notes
    )


def _one_row(report: Report) -> dict[str, list[Any]]:
    return {name: [value] for name, value in vars(report).items() if np.ndim(value) == 0 and name[0] != "_"}


@dataclass(frozen=True, repr=False, eq=False)
class RegressionReport(Report):
    """The figures that `evaluate` describes."""

    n: int
    mse: float
    rmse: float
    r2: float

    def _tables(self) -> list[Table]:
        return [_figures(self.n, {"MSE": self.mse, "RMSE": self.rmse, "R-squared": self.r2})]

    def to_dict(self) -> dict[str, list[Any]]:
        """The figures as one row, so that the reports of several models stack into a data frame."""
        return _one_row(self)


@dataclass(frozen=True, repr=False, eq=False)
class ClassificationReport(Report):
    """The figures that `evaluate` describes."""

    n: int
    error_rate: float
    accuracy: float
    cross_entropy: float
    roc_auc: float
    classes: Array
    confusion: Array
    precision: Array
    recall: Array
    f1: Array
    support: Array
    # With defaults, which a report that was pickled before they were added falls back on.
    brier: float = math.nan
    average_precision: float = math.nan
    _ranked: str = ""  # which classes the areas are of

    def to_dict(self) -> dict[str, list[Any]]:
        """The overall figures as one row, so that the reports of several models stack into a data frame."""
        return _one_row(self)

    def _tables(self) -> list[Table]:
        overall = {
            "error rate": self.error_rate,
            "accuracy": self.accuracy,
            "cross-entropy": self.cross_entropy,
            "Brier score": self.brier,
            "ROC AUC": self.roc_auc,
            "average precision": self.average_precision,
        }
        names = list(map(str, self.classes))
        shares = {"precision": self.precision, "recall": self.recall, "F1": self.f1}
        by_class = {"class": names, **shares, "rows": self.support}
        notes = [] if math.isnan(self.average_precision) else [f"The last two are {self._ranked}."]
        tables = [
            _figures(self.n, overall, notes),
            Table(by_class, formats=dict.fromkeys(shares, "{:.3f}".format)),
        ]
        if len(names) <= MAX_PRINTED_CLASSES:
            tables.append(
                Table({"actual \\ predicted": names, **dict(zip(names, self.confusion.T, strict=True))})
            )
        return tables


def predictions_and_labels(model: Any, X: Any, y: Any) -> tuple[Array, Array]:
    """Of a classifier with one output, both 1d."""
    require_classifier(model)
    actual, predicted = paired(y, model.predict(X), classify=True)
    if actual.shape[1] > 1:
        raise ValueError(f"y has {actual.shape[1]} outputs, but a class report is of one. Use model.score.")
    return predicted[:, 0], actual[:, 0]


def _ratio(part: Array, whole: Array) -> Array:
    """0 where there is nothing to divide, as for the precision of a class that is never predicted."""
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _mean(figures: Any) -> float:
    return float(np.mean(figures)) if len(figures) else math.nan


def _classification_report(model: Any, X: Any, y: Any) -> ClassificationReport:
    predicted, actual = predictions_and_labels(model, X, y)
    n = len(actual)
    encode_labels(actual)  # refuses a continuous y
    classes, codes = encode_labels(np.concatenate([actual, predicted, model.classes_]))
    require_memory(
        8 * len(classes) ** 2, f"A confusion matrix of {len(classes):,} classes", "Use model.score."
    )
    confusion = confusion_matrix(codes[:n], codes[n : 2 * n], len(classes))
    correct, support, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    scores = ClassScores(model, X, actual)
    cross_entropy = brier = math.nan
    if scores.are_probabilities:
        cross_entropy = _mean(log_losses(scores.is_own, scores.values))
        brier = _mean(brier_losses(scores.is_own, scores.values, len(scores.classes)))
    rankings = (Ranking.of(is_positive, values) for _, is_positive, values in scores.against_the_rest())
    areas = np.reshape([(ranking.roc_auc(), ranking.average_precision()) for ranking in rankings], (-1, 2))
    is_binary = len(scores.classes) == 2
    return ClassificationReport(
        n=n,
        error_rate=int(n - correct.sum()) / n,
        accuracy=int(correct.sum()) / n,
        cross_entropy=cross_entropy,
        brier=brier,
        roc_auc=_mean(areas[:, 0]),
        average_precision=_mean(areas[:, 1]),
        classes=classes,
        confusion=confusion,
        precision=_ratio(correct, called),
        recall=_ratio(correct, support),
        f1=_ratio(2 * correct, support + called),
        support=support,
        _ranked=f"for class {scores.classes[1]}" if is_binary else "means of each class against the rest",
    )


def _regression_report(model: Any, X: Any, y: Any) -> RegressionReport:
    predicted = model.predict(X)
    mse = _mean(squared_errors(y, predicted))
    return RegressionReport(len(predicted), mse, math.sqrt(mse), r_squared(y, predicted))


def evaluate(model: Any, X: Any, y: Any) -> Any:
    """Measure a fitted classifier or regressor on rows whose targets are known.

    Parameters
    ----------
    model : fitted estimator
        fastclf's or scikit-learn's.
    X : array-like, sparse matrix or data frame
        Rows that the model was not fitted on, if the figures are to say how it will do in use.
    y : array-like
        Their targets. A regressor's may have several columns, whose figures are averaged.

    Returns
    -------
    report
        It prints as tables, and its figures are attributes. Every report has `n`.

        A regressor's has `mse`, `rmse` and `r2`.

        A classifier's has `error_rate`, `accuracy`, `cross_entropy` (the mean, in nats), `brier`,
        `roc_auc` and `average_precision`, which are NaN where undefined. The last two are of the second
        class, or for several the mean of each against the rest. The arrays `precision`, `recall`, `f1` and
        `support` follow `classes`, and `confusion[i, j]` counts the rows of class `i` that were predicted
        as `j`.

    Examples
    --------
    >>> from fastclf import KNeighborsClassifier, evaluate
    >>> model = KNeighborsClassifier(1).fit([[0], [10]], ["low", "high"])
    >>> report = evaluate(model, [[1], [4], [6], [9]], ["low", "high", "high", "high"])
    >>> report.error_rate
    0.25
    >>> report.confusion
    array([[2, 1],
           [0, 1]])
    """
    warn_if_misaligned(X, y=y)
    return (_classification_report if is_classifier(model) else _regression_report)(model, X, y)
