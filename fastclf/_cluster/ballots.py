"""Targets that lie in partitions, and the vote of neighbours that were found in several shards."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._input.arrays import counted_from
from .._input.targets import encode_labels
from .._neighbors.voting import Ballot, Labels, Targets, vote_weights
from ..kernels._compile import Array
from .shards import Found


def _ballot(found: Found, weights: Any, n_jobs: int | None) -> Ballot:
    """Its rows are positions in `found.targets`, flattened."""
    positions = np.arange(found.rows.size).reshape(found.rows.shape)
    return Ballot(positions, vote_weights(weights, found.distances, range(len(positions))), n_jobs)


def classes_in(y: Array, first_row: int) -> list[Array]:
    with counted_from(first_row):
        return Labels.learn(y, len(y)).classes


class NoVote(NamedTuple):
    """For a model without targets. Each kind of vote turns a partition's y into (rows, outputs)."""

    def targets(self, y: None, n_rows: int) -> Array:
        return np.empty((n_rows, 0))


class ClassVote(NamedTuple):
    classes: list[Array]  # for each output
    weights: Any
    tie_break: str
    n_jobs: int | None

    @classmethod
    def of(cls, estimator: Any, parts: tuple[list[Array], ...]) -> Self:
        """From the `classes_in` each partition."""
        classes = [encode_labels(np.concatenate(output))[0] for output in zip(*parts, strict=True)]
        return cls(classes, estimator.weights, estimator.tie_break, estimator.n_jobs)

    def targets(self, y: Array, n_rows: int) -> Array:
        outputs = zip(self.classes, *Labels.learn(y, n_rows), strict=True)
        return np.column_stack(
            [ours.searchsorted(seen).astype(np.int32)[codes] for ours, seen, codes in outputs]
        )

    def _labels(self, found: Found) -> Labels:
        return Labels(
            self.classes, np.array(found.targets.reshape(-1, len(self.classes)).T, np.int32, order="C")
        )

    def predict(self, found: Found) -> Array:
        labels, counts = self._labels(found), np.array(found.rows.shape[1:])
        codes = labels.winners(_ballot(found, self.weights, self.n_jobs), counts, self.tie_break)
        return labels.decode(codes[:, :, 0])

    def predict_proba(self, found: Found) -> Any:
        labels, ballot = self._labels(found), _ballot(found, self.weights, self.n_jobs)
        shares = [np.empty((len(found.rows), len(classes))) for classes in self.classes]
        for output, out in enumerate(shares):
            labels.shares(ballot, output, out)
        return shares if len(shares) > 1 else shares[0]


def shape_of_target(y: Array) -> tuple[int, ...]:
    return y.shape[1:]


class MeanVote(NamedTuple):
    shape: tuple[int, ...]  # of one row's target
    weights: Any
    n_jobs: int | None

    def targets(self, y: Array, n_rows: int) -> Array:
        return Targets.learn(y, n_rows).by_output

    def predict(self, found: Found) -> Array:
        targets = Targets(found.targets.reshape(found.rows.size, found.targets.shape[2]))
        means = targets.averages(_ballot(found, self.weights, self.n_jobs), np.array(found.rows.shape[1:]))
        return means.reshape(len(means), *self.shape)
