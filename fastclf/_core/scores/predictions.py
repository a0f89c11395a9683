"""Predicted labels and numbers against their targets."""

from typing import Any

import numpy as np

from fastclf._core.targets import as_labels, as_numbers, as_weights
from fastclf.kernels._runtime.compile import Array


def _family(labels: Array) -> str:
    """Labels of different families are never equal."""
    first = labels.flat[0]
    if isinstance(first, str | bytes):
        return "text" if isinstance(first, str) else "bytes"
    return "time" if labels.dtype.kind in "mM" or hasattr(first, "year") else "number"


def require_same_type(actual: Array, classes: Array) -> None:
    if actual.size and _family(actual) != _family(classes):
        raise ValueError(
            f"y holds labels such as {actual.item(0)!r}, but the model predicts ones such as "
            f"{classes.item(0)!r}. Give y the type that it had in fitting."
        )


def paired(y: Any, predicted: Any, *, classify: bool) -> tuple[Array, Array]:
    """Both checked, as (rows, outputs), so that a column and a vector never broadcast into a square."""
    predicted = np.asarray(predicted)
    n = len(predicted)
    actual = (as_labels if classify else as_numbers)(y, n, several=True)
    if n == 0:
        raise ValueError("X has 0 sample(s), so there is nothing to score.")
    if predicted.size != actual.size:
        raise ValueError(f"y has shape {actual.shape}, but the model predicts shape {predicted.shape}.")
    if classify:
        require_same_type(actual, predicted)
    return actual.reshape(n, -1), predicted.reshape(n, -1)


def mistakes(y: Any, predicted: Any) -> Array:
    """For each row, whether any of its labels is wrong."""
    return np.asarray(np.not_equal(*paired(y, predicted, classify=True)).any(axis=1))


def squared_errors(y: Any, predicted: Any) -> Array:
    """For each row, the mean over its outputs."""
    return np.square(np.subtract(*paired(y, predicted, classify=False))).mean(axis=1)


def accuracy(y: Any, predicted: Any, sample_weight: Any = None) -> float:
    is_right = ~mistakes(y, predicted)
    return float(np.average(is_right, weights=as_weights(sample_weight, len(is_right))))


def r_squared_by_output(actual: Array, errors: Array, weights: Array | None) -> Array:
    """From arrays (rows, outputs)."""
    loss = np.average(np.square(errors), axis=0, weights=weights)
    spread = np.average((actual - np.average(actual, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
    # A constant output scores 1 if it is predicted exactly, else 0.
    return 1 - np.divide(loss, spread, out=np.sign(loss), where=spread > 0)


def r_squared(y: Any, predicted: Any, sample_weight: Any = None) -> float:
    """The mean over the outputs."""
    actual, predicted = paired(y, predicted, classify=False)
    weights = as_weights(sample_weight, len(actual))
    return float(r_squared_by_output(actual, actual - predicted, weights).mean())


def confusion_matrix(actual: Array, predicted: Array, n_classes: int, weights: Array | None = None) -> Array:
    """Of class codes."""
    cells = actual.astype(np.int64) * n_classes + predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)
