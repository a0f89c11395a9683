"""Chooses among candidates by their scores. NaN never wins, unless every score is NaN.

| Who chooses                       | Rule            |
|-----------------------------------|-----------------|
| `select_model`, `select_features` | `first_lowest`  |
| the neighbours' CV estimators     | `last_lowest`, since the largest k is the smoothest model |
| `LogisticRegressionCV`, `RidgeCV` | `first_highest`, to the last bit, as their namesakes in scikit-learn |
"""

from typing import Any

import numpy as np

from fastclf._core.errors import warn
from fastclf.kernels._runtime.compile import Array

# Errors this close, relatively, differ only by the order in which their folds were added up.
ROUNDING = 1e-12


def at_most(errors: Any, limit: float) -> Array:
    """Which errors are no higher than the limit, but for rounding."""
    return np.asarray(errors) <= limit + ROUNDING * abs(limit)


def first_lowest(errors: Any) -> int:
    known = np.where(np.isnan(errors), np.inf, errors)
    return int(np.argmax(at_most(known, known.min())))


def last_lowest(errors: Any) -> int:
    return len(errors) - 1 - first_lowest(errors[::-1])


def first_highest(scores: Array, axis: int = -1) -> Any:
    return np.where(np.isnan(scores), -np.inf, scores).argmax(axis=axis)


def warn_of_majority(who: str, label: Any, hint: str) -> None:
    warn(
        UserWarning,
        f"{who} predicts the commonest class, {label!r}, for all or nearly all rows, so counting mistakes "
        f"cannot tell good candidates from bad. Judge their probabilities, with {hint}.",
    )
