"""`evaluate`: how well a fitted model predicts known targets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.errors import silenced_warnings
from fastclf._core.estimator import snapshot
from fastclf._core.memory import require_memory
from fastclf._core.printing import Table, format_number
from fastclf._core.scores.class_scores import ClassScores
from fastclf._core.scores.predictions import confusion_matrix, paired, r_squared, squared_errors
from fastclf._core.scores.probabilities import brier_losses, log_losses
from fastclf._core.scores.ranking import Ranking
from fastclf._core.targets import as_weights, encode_labels
from fastclf._linear.inference.coefficient_table import format_count
from fastclf._linear.inference.estimates import critical_value
from fastclf._linear.inference.given_rows import GivenRows, given_rows
from fastclf._linear.logistic.classifier import LogisticPredictor
from fastclf._linear.logistic.estimator import LogisticRegression
from fastclf.kernels._runtime.compile import Array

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


def _figures(report: Any, figures: dict[str, float], notes: Sequence[str] = ()) -> Table:
    known = {name: value for name, value in figures.items() if not math.isnan(value)}
    title = f"on {format_count(report.n)} rows"
    notes = [*notes, *[f"Left out for a missing value: {report.n_dropped:,}."] * bool(report.n_dropped)]
    return Table(
        {"measure": known.keys(), title: known.values()}, formats={title: format_number}, notes=notes
    )


def _one_row(report: Report) -> dict[str, list[Any]]:
    return {name: [value] for name, value in vars(report).items() if np.ndim(value) == 0 and name[0] != "_"}


@dataclass(frozen=True, repr=False, eq=False)
class RegressionReport(Report):
    """The figures that `evaluate` describes."""

    n: float
    n_dropped: int
    mse: float
    rmse: float
    r2: float

    def _tables(self) -> list[Table]:
        return [_figures(self, {"MSE": self.mse, "RMSE": self.rmse, "R-squared": self.r2})]

    def to_dict(self) -> dict[str, list[Any]]:
        """The figures as one row, so that the reports of several models stack into a data frame."""
        return _one_row(self)


@dataclass(frozen=True, repr=False, eq=False)
class ClassificationReport(Report):
    """The figures that `evaluate` describes."""

    n: float
    n_dropped: int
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
    brier: float
    average_precision: float
    roc_auc_conf_int: Array
    calibration_slope: float
    _ranked: str  # which classes the areas are of

    def to_dict(self) -> dict[str, list[Any]]:
        """The overall figures as one row, so that the reports of several models stack into a data frame."""
        return _one_row(self)

    def _tables(self) -> list[Table]:
        overall = {
            "error rate": self.error_rate,
            "accuracy": self.accuracy,
            "cross-entropy": self.cross_entropy,
            "Brier score": self.brier,
            "calibration slope": self.calibration_slope,
            "ROC AUC": self.roc_auc,
            "average precision": self.average_precision,
        }
        names = list(map(str, self.classes))
        shares = {"precision": self.precision, "recall": self.recall, "F1": self.f1}
        by_class = {"class": names, **shares, "rows": self.support}
        notes = [] if math.isnan(self.average_precision) else [f"The last two are {self._ranked}."]
        if not np.isnan(self.roc_auc_conf_int).any():
            notes.append("ROC AUC's 95% interval is {:.4f} to {:.4f}.".format(*self.roc_auc_conf_int))
        tables = [
            _figures(self, overall, notes),
            Table(by_class, formats=dict.fromkeys(shares, "{:.3f}".format)),
        ]
        if len(names) <= MAX_PRINTED_CLASSES:
            tables.append(
                Table({"actual \\ predicted": names, **dict(zip(names, self.confusion.T, strict=True))})
            )
        return tables


def predictions_and_labels(model: Any, X: Any, y: Any, **options: Any) -> tuple[Array, Array]:
    """Of a classifier with one output, both 1d."""
    require_classifier(model)
    actual, predicted = paired(y, model.predict(X, **options), classify=True)
    if actual.shape[1] > 1:
        raise ValueError(f"y has {actual.shape[1]} outputs, but a class report is of one. Use model.score.")
    return predicted[:, 0], actual[:, 0]


def _ratio(part: Array, whole: Array) -> Array:
    """0 where there is nothing to divide, as for the precision of a class that is never predicted."""
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _mean(figures: Any, weights: Array | None = None) -> float:
    return float(np.average(figures, weights=weights)) if len(figures) else math.nan


def _count(n: int, weights: Array | None) -> float:
    total = n if weights is None else float(weights.sum())
    return int(total) if total % 1 == 0 else total


def _calibration_slope(scores: ClassScores, weights: Array | None) -> float:
    """Of a logistic regression of the outcome on the predicted log odds. NaN where that has none."""
    with np.errstate(divide="ignore"):
        log_odds = np.diff(np.log(scores.values, dtype=np.float64))
    if not np.isfinite(log_odds).all():
        return math.nan
    with silenced_warnings():
        fit = LogisticRegression(penalty=None).fit(log_odds, scores.is_own[:, 1], weights)
    return float(fit.coef_[0, 0]) if fit._record.has_error(True).all() else math.nan


def _classification_report(model: Any, given: GivenRows, options: dict[str, Any]) -> ClassificationReport:
    predicted, actual = predictions_and_labels(model, given.X, given.alongside["y"], **options)
    n, weights = len(actual), as_weights(given.alongside["sample_weight"], len(actual))
    encode_labels(actual)  # refuses a continuous y
    classes, codes = encode_labels(np.concatenate([actual, predicted, model.classes_]))
    require_memory(
        8 * len(classes) ** 2, f"A confusion matrix of {len(classes):,} classes", "Use model.score."
    )
    confusion, total = (
        confusion_matrix(codes[:n], codes[n : 2 * n], len(classes), weights),
        _count(n, weights),
    )
    correct, support, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    scores = ClassScores(model, given.X, actual, **options)
    if weights is not None and not weights.all() and scores.values is not None:
        scores.is_own, scores.values, weights = (
            each[weights > 0] for each in (scores.is_own, scores.values, weights)
        )
    cross_entropy = brier = slope = std_err = math.nan
    if scores.are_probabilities:
        cross_entropy = _mean(log_losses(scores.is_own, scores.values), weights)
        brier = _mean(brier_losses(scores.is_own, scores.values, len(scores.classes)), weights)
    rankings = [
        Ranking.of(is_positive, values, weights) for _, is_positive, values in scores.against_the_rest()
    ]
    roc_auc, is_binary = _mean([ranking.roc_auc() for ranking in rankings]), len(scores.classes) == 2
    if is_binary and rankings:
        slope = _calibration_slope(scores, weights) if scores.are_probabilities else math.nan
        is_sampled = weights is not None and getattr(model, "covariance", None) == "sampling"
        std_err = math.nan if is_sampled else rankings[0].roc_auc_std_err()  # which takes weights for counts
    return ClassificationReport(
        n=total,
        n_dropped=given.n_dropped,
        error_rate=float((confusion.sum() - correct.sum()) / total),
        accuracy=float(correct.sum() / total),
        cross_entropy=cross_entropy,
        brier=brier,
        roc_auc=roc_auc,
        roc_auc_conf_int=(roc_auc + critical_value(0.95) * std_err * np.array([-1, 1])).clip(0, 1),
        calibration_slope=slope,
        average_precision=_mean([ranking.average_precision() for ranking in rankings]),
        classes=classes,
        confusion=confusion,
        precision=_ratio(correct, called),
        recall=_ratio(correct, support),
        f1=_ratio(2 * correct, support + called),
        support=support,
        _ranked=f"for class {scores.classes[1]}" if is_binary else "means of each class against the rest",
    )


def _regression_report(model: Any, given: GivenRows, options: dict[str, Any]) -> RegressionReport:
    predicted, y = model.predict(given.X, **options), given.alongside["y"]
    weights = as_weights(given.alongside["sample_weight"], len(predicted))
    mse, n = _mean(squared_errors(y, predicted), weights), _count(len(predicted), weights)
    return RegressionReport(n, given.n_dropped, mse, math.sqrt(mse), r_squared(y, predicted, weights))


def evaluate(model: Any, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None) -> Any:
    """Measure a fitted classifier or regressor on rows whose targets are known.

    Parameters
    ----------
    model : fitted estimator
        fastclf's or scikit-learn's.
    X : array-like, sparse matrix or data frame
        Rows that the model was not fitted on, if the figures are to say how it will do in use.
    y : array-like
        Their targets. A regressor's may have several columns, whose figures are averaged.
    sample_weight : array-like, optional
        How many times each row counts.
    offset : array-like or number, optional
        Required for a logistic model that was fitted with one.

    Returns
    -------
    report
        It prints as tables, and its figures are attributes. Every report has `n`, and `n_dropped`: a model
        with missing="drop" is measured on the complete rows.

        A regressor's has `mse`, `rmse` and `r2`.

        A classifier's has `error_rate`, `accuracy`, `cross_entropy` (the mean, in nats), `brier`,
        `roc_auc` and `average_precision`, which are NaN where undefined. The last two are of the second
        class, or for several the mean of each against the rest. The arrays `precision`, `recall`, `f1` and
        `support` follow `classes`, and `confusion[i, j]` counts the rows of class `i` that were predicted
        as `j`. Two classes also get DeLong's 95% `roc_auc_conf_int`, and `calibration_slope`, which is below
        1 where the probabilities are too extreme.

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
    model, report = snapshot(model), _classification_report if is_classifier(model) else _regression_report
    if offset is not None and not isinstance(model, LogisticPredictor):
        raise ValueError(f"offset is for fastclf's logistic models, not {type(model).__name__}.")
    with given_rows(model, X, y=y, sample_weight=sample_weight, offset=offset) as given:
        return report(model, given, {} if offset is None else {"offset": given.alongside["offset"]})
