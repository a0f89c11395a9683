"""How well scores put the rows of one class above the rest. There must be rows of both kinds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclf.kernels._runtime.compile import Array


def against_the_rest(is_own: Array) -> Iterator[int]:
    """The columns of `is_own` (rows, classes) that can be ranked; of two classes, the second alone."""
    counts = is_own.sum(axis=0)
    return (k for k in range(len(counts) == 2, len(counts)) if 0 < counts[k] < len(is_own))


class Ranking(NamedTuple):
    """How many positive and negative rows score at least each distinct score, from the highest down."""

    hits: Array
    false_alarms: Array

    @classmethod
    def of(cls, is_positive: Array, scores: Array, weights: Array | None = None) -> "Ranking":
        """Weights count rows, and are above 0."""
        order = np.argsort(scores)[::-1]
        ranked = scores[order]
        ends = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
        counts = 1 if weights is None else weights[order]
        return cls(
            *(np.cumsum(is_counted[order] * counts)[ends] for is_counted in (is_positive, ~is_positive))
        )

    def roc_points(self) -> tuple[Array, Array]:
        """False and true positive rates, from (0, 0) to (1, 1)."""
        return np.append(0, self.false_alarms / self.false_alarms[-1]), np.append(
            0, self.hits / self.hits[-1]
        )

    def roc_auc(self) -> float:
        false_rate, true_rate = self.roc_points()
        return float(np.trapezoid(true_rate, false_rate))

    def roc_auc_std_err(self) -> float:
        """DeLong's, from the share of the other kind of row that each row is ranked rightly against."""
        variance = 0.0
        for own, other in (self.hits, self.false_alarms), (self.false_alarms, self.hits):
            counts, shares = np.diff(own, prepend=0), (other - np.diff(other, prepend=0) / 2) / other[-1]
            squares = counts @ np.square(shares - np.average(shares, weights=counts))
            variance += squares / own[-1] / (own[-1] - 1) if own[-1] > 1 else np.nan
        return float(np.sqrt(variance))

    def recall_and_precision(self) -> tuple[Array, Array]:
        return self.hits / self.hits[-1], self.hits / (self.hits + self.false_alarms)

    def average_precision(self) -> float:
        """Each precision counts by the recall that it adds. Joining the points by lines would flatter."""
        recall, precision = self.recall_and_precision()
        return float(np.sum(np.diff(recall, prepend=0) * precision))


def _share_below(scores: Array, others: Array) -> Array:
    """For each score, the share of `others` that are lower. An equal one counts as half."""
    ranked = np.sort(others)
    return (ranked.searchsorted(scores, "left") + ranked.searchsorted(scores, "right")) / (2 * len(ranked))


def ranking_losses(is_positive: Array, scores: Array) -> Array:
    """A loss for each row, whose mean is 1 - AUC and whose standard error is DeLong's.

    It is that mean plus the row's influence on it, through the share of the row's pairs that are misordered.
    """
    positives, negatives = scores[is_positive], scores[~is_positive]
    misordered = np.empty(len(scores))
    misordered[is_positive] = 1 - _share_below(positives, negatives)
    misordered[~is_positive] = _share_below(negatives, positives)
    loss = misordered[~is_positive].mean()
    return loss + (misordered - loss) * len(scores) / np.where(is_positive, len(positives), len(negatives))
