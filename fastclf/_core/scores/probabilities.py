"""Predicted probabilities against what happened.

`is_own` (rows, classes) marks each row's class. A row whose label the model never saw has no mark.
"""

from typing import NamedTuple

import numpy as np

from fastclf.kernels._runtime.compile import Array

from .predictions import require_same_type


def own_classes(actual: Array, classes: Array) -> Array:
    require_same_type(actual, classes)
    return actual[:, None] == classes


def log_losses(is_own: Array, probabilities: Array) -> Array:
    """For each row, in nats. Probabilities are kept a rounding error from 0 and 1, so that it is finite."""
    margin = np.finfo(probabilities.dtype).eps
    return -np.log(np.clip(probabilities.sum(axis=1, where=is_own), margin, 1 - margin), dtype=np.float64)


def brier_losses(is_own: Array, probabilities: Array, n_classes: int) -> Array:
    """For each row, the squared errors of all the classes; for two, of one of them, as is the custom."""
    squares = np.square(probabilities - is_own, dtype=np.float64).sum(axis=1) + ~is_own.any(axis=1)
    return squares / 2 if n_classes <= 2 else squares


class Calibration(NamedTuple):
    """For each bin of rows: their mean probability, the share that were positive, and their number."""

    predicted: Array
    observed: Array
    rows: Array

    @classmethod
    def of(cls, is_positive: Array, probabilities: Array, bins: int) -> "Calibration":
        """Bins hold about equally many rows, but equal probabilities are never parted."""
        edges = np.quantile(probabilities, np.linspace(0, 1, bins + 1)[1:-1])
        _, of_row, rows = np.unique(
            edges.searchsorted(probabilities), return_inverse=True, return_counts=True
        )
        return cls(np.bincount(of_row, probabilities) / rows, np.bincount(of_row, is_positive) / rows, rows)

    def limits(self, z: float) -> tuple[Array, Array]:
        """Wilson's interval for each observed share, which keeps its width at shares of 0 and 1."""
        share, pull = self.observed, z * z / self.rows
        centre, half = share + pull / 2, np.sqrt(pull * (share * (1 - share) + pull / 4))
        return (centre - half) / (1 + pull), (centre + half) / (1 + pull)
