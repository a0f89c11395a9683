"""The one table of what `scoring=` can name, for selection and for the cross-validating estimators."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.parameters import check_choice
from fastclf._core.scores.probabilities import brier_losses, log_losses
from fastclf._core.scores.ranking import ranking_losses
from fastclf.kernels._runtime.compile import Array

from .class_scores import ClassScores
from .predictions import r_squared_by_output


def _ranking_losses(scores: ClassScores, _: int) -> Array | None:
    by_class = [ranking_losses(is_positive, values) for _, is_positive, values in scores.against_the_rest()]
    return np.mean(by_class, axis=0) if by_class else None


class Scoring(NamedTuple):
    """Selection takes any that has a `loss_name`, by any of its names. Estimators take scikit-learn's.

    `losses(class scores, classes in all the data)` is None for rows that cannot be scored together.
    """

    title: str
    loss_name: str | None  # lower is better
    score_names: tuple[str, ...]  # scikit-learn's, for which larger is better
    losses: Callable[[ClassScores, int], Array | None] | None = None  # None judges `predict`
    methods: tuple[str, ...] = ("predict",)  # a model needs one of them
    needs_two_classes: bool = False  # among the rows that it scores
    of_errors: Callable[[Array, Array, Array | None], Array] | None = None  # a regressor's score, by output


ERROR_RATE = Scoring("Error rate", "error", ("accuracy",))
LOG_LOSS = Scoring(
    "Log loss", "log_loss", ("neg_log_loss",), lambda s, _: log_losses(s.is_own, s.values), ("predict_proba",)
)
BRIER = Scoring(
    "Brier score",
    "brier",
    ("neg_brier_score",),
    lambda s, count: brier_losses(s.is_own, s.values, count),
    ("predict_proba",),
)
ROC_AUC = Scoring(
    "1 - ROC AUC",
    "roc_auc",
    ("roc_auc", "roc_auc_ovr"),
    _ranking_losses,
    ("predict_proba", "decision_function"),
    True,
)
FOR_CLASSIFIERS = (ERROR_RATE, LOG_LOSS, BRIER, ROC_AUC)

SQUARED_ERROR = Scoring(
    "Mean squared error",
    "error",
    ("neg_mean_squared_error",),
    of_errors=lambda _, e, w: -np.average(e**2, 0, w),
)
FOR_REGRESSORS = (
    Scoring("R-squared", None, ("r2",), of_errors=r_squared_by_output),
    SQUARED_ERROR,
    Scoring(
        "Root mean squared error",
        None,
        ("neg_root_mean_squared_error",),
        of_errors=lambda _, e, w: -np.sqrt(np.average(e**2, 0, w)),
    ),
    Scoring(
        "Mean absolute error",
        None,
        ("neg_mean_absolute_error",),
        of_errors=lambda _, e, w: -np.average(abs(e), 0, w),
    ),
)


def by_score_name(*scorings: Scoring) -> dict[str, Scoring]:
    return {name: scoring for scoring in scorings for name in scoring.score_names}


def regression_scores(name: str, actual: Array, errors: Array, weights: Array | None) -> Array:
    """For each output, from arrays (rows, outputs)."""
    of_errors = by_score_name(*FOR_REGRESSORS)[name].of_errors
    assert of_errors is not None
    return of_errors(actual, errors, weights)


def _by_any_name(scorings: Sequence[Scoring]) -> dict[str, Scoring]:
    return {name: each for each in scorings if each.loss_name for name in (each.loss_name, *each.score_names)}


def resolve_scoring(name: Any, models: Sequence[Any], classify: bool, y: Array) -> Scoring:
    known, name = (
        _by_any_name(FOR_CLASSIFIERS if classify else FOR_REGRESSORS),
        "error" if name is None else name,
    )
    if not classify and isinstance(name, str) and name in _by_any_name(FOR_CLASSIFIERS).keys() - known.keys():
        raise ValueError(f"scoring={name!r} is for classifiers. A regressor's is 'error', its squared error.")
    scoring = known[check_choice("scoring", name, tuple(known))]
    if scoring.losses is not None and y.ndim > 1:
        raise ValueError(f"scoring={name!r} is for one output, but y has {y.shape[1]}. Use 'error'.")
    for model in models:
        if not any(hasattr(model, method) for method in scoring.methods):
            raise ValueError(
                f"scoring={name!r} needs {' or '.join(scoring.methods)}, which {type(model).__name__} lacks. "
                "Use another scoring, or another model."
            )
    return scoring
