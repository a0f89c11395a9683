"""Measures of a classifier, from class codes and scores."""

import numpy as np

from ..kernels._compile import Array


def confusion_matrix(actual: Array, predicted: Array, n_classes: int) -> Array:
    cells = actual.astype(np.int64) * n_classes + predicted
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)


def ratio(part: Array, whole: Array) -> Array:
    """0 where there is nothing to divide, as for the precision of a class that is never predicted."""
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def cross_entropy(probability_of_actual: Array) -> float:
    """The mean, in nats. Probabilities are kept a rounding error from 0 and 1, so that it is finite."""
    margin = np.finfo(probability_of_actual.dtype).eps
    return float(-np.log(np.clip(probability_of_actual, margin, 1 - margin), dtype=np.float64).mean())


def roc_points(is_positive: Array, scores: Array) -> tuple[Array, Array]:
    """False and true positive rates from (0, 0) to (1, 1). Rows with equal scores make one step."""
    order = np.argsort(scores)[::-1]
    ranked = scores[order]
    ends = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    hits = np.cumsum(is_positive[order])[ends]
    false_alarms = ends + 1 - hits
    return np.append(0, false_alarms / false_alarms[-1]), np.append(0, hits / hits[-1])


def area(points: tuple[Array, Array]) -> float:
    return float(np.trapezoid(points[1], points[0]))
