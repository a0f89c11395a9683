"""What selection's `scoring` asks for, as a loss for each row. Lower is better."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.parameters import check_choice
from fastclf._core.scores.probabilities import brier_losses, log_losses
from fastclf._core.scores.ranking import ranking_losses
from fastclf.kernels._runtime.compile import Array

from .class_scores import ClassScores


def _ranking_losses(scores: ClassScores, _: int) -> Array | None:
    by_class = [ranking_losses(is_positive, values) for _, is_positive, values in scores.against_the_rest()]
    return np.mean(by_class, axis=0) if by_class else None


class Scoring(NamedTuple):
    """`losses(class scores, classes in all the data)` is None for rows that cannot be scored together."""

    title: str
    losses: Callable[[ClassScores, int], Array | None] | None = None  # None judges `predict`
    methods: tuple[str, ...] = ("predict",)  # a model needs one of them
    needs_two_classes: bool = False  # among the rows that it scores


ERROR_RATE, SQUARED_ERROR = Scoring("Error rate"), Scoring("Mean squared error")
_LOG_LOSS = Scoring("Log loss", lambda s, _: log_losses(s.is_own, s.values), ("predict_proba",))
_BRIER = Scoring("Brier score", lambda s, count: brier_losses(s.is_own, s.values, count), ("predict_proba",))
_ROC_AUC = Scoring(
    "1 - ROC AUC", _ranking_losses, ("predict_proba", "decision_function"), needs_two_classes=True
)

# Each is followed by scikit-learn's spellings.
_FOR_CLASSIFIERS = {
    **dict.fromkeys(("error", "accuracy"), ERROR_RATE),
    **dict.fromkeys(("log_loss", "neg_log_loss"), _LOG_LOSS),
    **dict.fromkeys(("brier", "neg_brier_score"), _BRIER),
    **dict.fromkeys(("roc_auc", "roc_auc_ovr"), _ROC_AUC),
}
_FOR_REGRESSORS = dict.fromkeys(("error", "neg_mean_squared_error"), SQUARED_ERROR)


def resolve_scoring(name: Any, models: Sequence[Any], classify: bool, y: Array) -> Scoring:
    known, name = _FOR_CLASSIFIERS if classify else _FOR_REGRESSORS, "error" if name is None else name
    if not classify and isinstance(name, str) and name in _FOR_CLASSIFIERS.keys() - known.keys():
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
