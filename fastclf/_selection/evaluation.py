"""`evaluate`: how well a fitted model predicts known targets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._estimator import r_squared
from .._input.targets import encode_labels
from .._memory import require_memory
from .._table import Table, format_number
from ..kernels._compile import Array
from . import metrics
from .estimators import as_targets, is_classifier, paired, require_classifier

MAX_PRINTED_CLASSES = 30  # a wider confusion matrix is unreadable as text


class Report:
    """A result that prints, and renders in a notebook, as its tables."""

    def _tables(self) -> list[Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self._tables())


def _figures(n: int, figures: dict[str, float]) -> Table:
    known = {name: value for name, value in figures.items() if not math.isnan(value)}
    title = f"on {n:,} rows"
    return Table({"measure": known.keys(), title: known.values()}, formats={title: format_number})


@dataclass(frozen=True, repr=False, eq=False)
class RegressionReport(Report):
    """The figures that `evaluate` describes."""

    n: int
    mse: float
    rmse: float
    r2: float

    def _tables(self) -> list[Table]:
        return [_figures(self.n, {"MSE": self.mse, "RMSE": self.rmse, "R-squared": self.r2})]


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

    def _tables(self) -> list[Table]:
        overall = {
            "error rate": self.error_rate,
            "accuracy": self.accuracy,
            "cross-entropy": self.cross_entropy,
            "ROC AUC": self.roc_auc,
        }
        names = list(map(str, self.classes))
        shares = {"precision": self.precision, "recall": self.recall, "F1": self.f1}
        by_class = {"class": names, **shares, "rows": self.support}
        tables = [_figures(self.n, overall), Table(by_class, formats=dict.fromkeys(shares, "{:.3f}".format))]
        if len(names) <= MAX_PRINTED_CLASSES:
            tables.append(
                Table({"actual \\ predicted": names, **dict(zip(names, self.confusion.T, strict=True))})
            )
        return tables


class ClassScores:
    """A classifier's probabilities for some rows, or failing those its decision values."""

    def __init__(self, model: Any, X: Any) -> None:
        self.are_probabilities = hasattr(model, "predict_proba")
        self._scores = None
        if self.are_probabilities:
            self._scores = np.asarray(model.predict_proba(X))
        elif hasattr(model, "decision_function"):
            values = np.asarray(model.decision_function(X))
            self._scores = np.column_stack([-values, values]) if values.ndim == 1 else values
        self._classes = model.classes_

    def cross_entropy(self, actual: Array) -> float:
        if self._scores is None or not self.are_probabilities:
            return math.nan
        of_actual = np.zeros(len(actual), self._scores.dtype)  # stays 0 for a label new to the model
        for label, column in zip(self._classes, self._scores.T, strict=True):
            np.copyto(of_actual, column, where=actual == label)
        return metrics.cross_entropy(of_actual)

    def roc_curves(self, actual: Array) -> Iterator[tuple[Any, tuple[Array, Array]]]:
        """(label, points) of each class in `actual` against the rest; of two classes, the second alone."""
        if self._scores is None or self._scores.shape[1] != len(self._classes):
            return
        first = 1 if len(self._classes) == 2 else 0
        for label, column in zip(self._classes[first:], self._scores.T[first:], strict=True):
            is_positive = actual == label
            if is_positive.any() and not is_positive.all():
                yield label, metrics.roc_points(is_positive, column)


def predictions_and_labels(model: Any, X: Any, y: Any) -> tuple[Array, Array]:
    """Of a classifier with one output, both 1d."""
    require_classifier(model)
    predicted = model.predict(X)
    actual, predicted = paired(as_targets(y, len(predicted), classify=True), predicted)
    if actual.shape[1] > 1:
        raise ValueError(f"y has {actual.shape[1]} outputs, but a class report is of one. Use model.score.")
    if isinstance(actual.item(0), str) != isinstance(predicted.item(0), str):
        raise ValueError(
            f"y holds labels such as {actual.item(0)!r}, but the model predicts ones such as "
            f"{predicted.item(0)!r}. Give y the type that it had in fitting."
        )
    return predicted[:, 0], actual[:, 0]


def _classification_report(model: Any, X: Any, y: Any) -> ClassificationReport:
    predicted, actual = predictions_and_labels(model, X, y)
    n = len(actual)
    encode_labels(actual)  # refuses a continuous y
    classes, codes = encode_labels(np.concatenate([actual, predicted, model.classes_]))
    require_memory(
        8 * len(classes) ** 2, f"A confusion matrix of {len(classes):,} classes", "Use model.score."
    )
    confusion = metrics.confusion_matrix(codes[:n], codes[n : 2 * n], len(classes))
    correct, support, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    scores = ClassScores(model, X)
    areas = [metrics.area(points) for _, points in scores.roc_curves(actual)]
    return ClassificationReport(
        n=n,
        error_rate=int(n - correct.sum()) / n,
        accuracy=int(correct.sum()) / n,
        cross_entropy=scores.cross_entropy(actual),
        roc_auc=sum(areas) / len(areas) if areas else math.nan,
        classes=classes,
        confusion=confusion,
        precision=metrics.ratio(correct, called),
        recall=metrics.ratio(correct, support),
        f1=metrics.ratio(2 * correct, support + called),
        support=support,
    )


def _regression_report(model: Any, X: Any, y: Any) -> RegressionReport:
    predicted = model.predict(X)
    actual, predicted = paired(as_targets(y, len(predicted), classify=False), predicted)
    mse = float(np.mean((actual - predicted) ** 2))
    return RegressionReport(len(actual), mse, math.sqrt(mse), r_squared(actual, predicted))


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

        A classifier's has `error_rate`, `accuracy`, `cross_entropy` (the mean, in nats) and `roc_auc` (for
        several classes, the mean of each against the rest). The last two are NaN where undefined. The
        arrays `precision`, `recall`, `f1` and `support` follow `classes`, and `confusion[i, j]` counts the
        rows of class `i` that were predicted as `j`.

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
    return (_classification_report if is_classifier(model) else _regression_report)(model, X, y)
