"""What the argument `scoring` asks for, as a function of a model and some rows. Larger is better."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf._core.arrays import as_array
from fastclf._core.errors import warn
from fastclf._core.folds import Folds, WithLevels
from fastclf._core.parameters import check_choice
from fastclf._core.scores.best import ROUNDING, warn_of_majority
from fastclf._core.scores.measures import ERROR_RATE, LOG_LOSS, by_score_name
from fastclf._core.scores.predictions import accuracy, require_same_type
from fastclf._core.scores.probabilities import own_classes
from fastclf._core.targets import as_labels, as_weights
from fastclf.kernels._runtime.compile import Array

from .fitted import LogisticModel
from .training import Batch, Labelled

Scorer = Callable[[LogisticModel, Batch], float]
OWN_SCORES = (None, *by_score_name(ERROR_RATE, LOG_LOSS))  # these need no scikit-learn


def _accuracy(model: LogisticModel, data: Batch) -> float:
    return accuracy(data.y, model.predict(data.X, offset=data.offset), data.sample_weight)


def _neg_log_loss(model: LogisticModel, data: Batch) -> float:
    logs = model.predict_log_proba(data.X, offset=data.offset)
    labels, weights = as_labels(data.y, len(logs)), as_weights(data.sample_weight, len(logs))
    is_own = own_classes(labels, model.classes_)
    unknown = ~is_own.any(axis=1) & (True if weights is None else weights > 0)
    if unknown.any():
        raise ValueError(f"y holds {labels[unknown].tolist()[0]!r}, which is not one of the model's classes.")
    return float(np.average(logs.sum(axis=1, where=is_own), weights=weights))


def _knowing_classes(scorer: Any, classes: Array) -> Any:
    """A fold may lack a class, so a metric of scikit-learn's that can be told the classes is told them."""
    if not hasattr(scorer, "_score_func"):
        return scorer
    accepted, known = inspect.signature(scorer._score_func).parameters, {}
    if "labels" in accepted:
        known["labels"] = classes
    if "pos_label" in accepted and len(classes) == 2:
        known["pos_label"] = classes[1]
    scorer = copy.copy(scorer)
    scorer._kwargs = known | scorer._kwargs
    return scorer


def _declines_weights(scorer: Any) -> bool:
    """As one of scikit-learn's does after `set_score_request(sample_weight=False)`."""
    if not hasattr(scorer, "get_metadata_routing"):
        return False
    return scorer.get_metadata_routing().score.requests.get("sample_weight") is False


def is_users_own(scoring: Any) -> bool:
    """Whether it may ask a model for anything. A named score asks only for predictions."""
    return callable(scoring) and not hasattr(scoring, "_score_func")


def scored_folds(scores: Array) -> Array:
    """A mask of the rows of `scores` (folds, candidates) that have any. The others say nothing."""
    is_scored, hint = ~np.all(np.isnan(scores), axis=1), "Use fewer folds, or scoring='neg_log_loss'."
    if not is_scored.any():
        raise ValueError(f"scoring gave NaN in every fold, as it may where a fold lacks a class. {hint}")
    if not is_scored.all():
        count = f"{np.sum(~is_scored):,} of the {len(scores):,} folds"
        warn(UserWarning, f"scoring gave NaN in {count}, so the choice rests on the others. {hint}")
    return is_scored


def warn_if_only_the_majority(scores: Array, folds: Folds, labelled: Labelled) -> None:
    """If the accuracies (folds, candidates) are all just what naming the commonest class would score."""
    if scores.shape[1] == 1 or np.ptp(scores, axis=1).any():
        return
    commonest = labelled.totals.argmax()
    weights = np.ones(len(labelled.codes)) if labelled.weights is None else labelled.weights
    shares = [np.average(labelled.codes[rows] == commonest, weights=weights[rows]) for _, rows in folds]
    if np.allclose(scores[:, 0], shares, rtol=ROUNDING, atol=0):
        label = labelled.labels.tolist()[commonest]
        warn_of_majority("Every candidate", label, "scoring='neg_log_loss' or scoring='roc_auc'")


def make_scorer(scoring: Any) -> Scorer:
    if scoring in OWN_SCORES:
        return _neg_log_loss if scoring in LOG_LOSS.score_names else _accuracy
    if not callable(scoring):
        try:
            from sklearn.metrics import get_scorer
        except ImportError:
            check_choice("scoring", scoring, OWN_SCORES)
        scoring = get_scorer(str(scoring))

    def score(model: LogisticModel, data: Batch) -> float:
        if data.offset is not None:
            raise ValueError("With an offset, scoring must be 'accuracy' or 'neg_log_loss'.")
        require_same_type(as_array(data.y, "y"), model.classes_)
        scorer = _knowing_classes(scoring, model.classes_)
        is_weighted = data.sample_weight is not None and not _declines_weights(scoring)
        weights = {"sample_weight": data.sample_weight} if is_weighted else {}
        return scorer(model, data.X.frame if isinstance(data.X, WithLevels) else data.X, data.y, **weights)

    return score
