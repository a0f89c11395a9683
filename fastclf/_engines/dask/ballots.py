"""Targets that lie in partitions, and the vote of neighbours that were found in several shards."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import CellError
from fastclf._core.parameters import check_choice, check_threshold
from fastclf._core.targets import encode_labels
from fastclf._data.design.input_faults import BadRows
from fastclf._neighbors.voting import (
    TIE_BREAKS,
    Ballot,
    Labels,
    NumericTargets,
    check_weights,
    factors_by_output,
    vote_weights,
)
from fastclf.kernels._runtime.compile import Array

from .shards import Found


def _ballot(
    found: Found, weights: Any, n_jobs: int | None, class_factors: list[Array] | None = None
) -> Ballot:
    """Its rows are positions in `found.targets`, flattened."""
    positions = np.arange(found.rows.size).reshape(found.rows.shape)
    numbers, row_factors = range(len(positions)), found.votes.ravel() if found.votes.size else None
    return Ballot(
        positions,
        vote_weights(weights, found.distances, numbers),
        n_jobs,
        numbers,
        row_factors,
        class_factors,
    )


class NoVote(NamedTuple):
    """For a model without targets.

    Each kind of vote is made `of` what it has to `learn` from each partition's y, and then turns that y into
    `targets` (rows, outputs).
    """

    @staticmethod
    def learn(y: Any) -> None:
        return None

    @classmethod
    def of(cls, estimator: Any, parts: list[None]) -> Self:
        return cls()

    def targets(self, y: None, n_rows: int) -> Array:
        return np.empty((n_rows, 0))


class ClassVote(NamedTuple):
    classes: list[Array]  # for each output
    weights: Any
    tie_break: str
    class_factors: list[Array] | None
    threshold: float | None
    n_jobs: int | None

    @staticmethod
    def learn(y: Array) -> list[tuple[Array, Array]]:
        """For each output, the classes and their counts of rows."""
        labels = Labels.learn(y, len(y))
        return list(zip(labels.classes, labels.totals(), strict=True))

    @classmethod
    def of(cls, estimator: Any, parts: list[list[tuple[Array, Array]]]) -> Self:
        check_weights(estimator.weights, estimator.metric)
        check_choice("tie_break", estimator.tie_break, TIE_BREAKS)
        classes, totals = [], []
        for output in zip(*parts, strict=True):
            seen, counts = map(np.concatenate, zip(*output, strict=True))
            distinct, codes = encode_labels(seen)
            classes.append(distinct)
            totals.append(np.bincount(codes, counts))
            if estimator.threshold is not None:
                check_threshold(estimator.threshold, len(distinct))
        factors = factors_by_output(classes, totals, estimator.class_weight)
        return cls(
            classes, estimator.weights, estimator.tie_break, factors, estimator.threshold, estimator.n_jobs
        )

    def targets(self, y: Array, n_rows: int) -> Array:
        outputs = zip(self.classes, *Labels.learn(y, n_rows), strict=True)
        return np.column_stack(
            [ours.searchsorted(seen).astype(np.int32)[codes] for ours, seen, codes in outputs]
        )

    @property
    def shown_classes(self) -> Any:
        return self.classes if len(self.classes) > 1 else self.classes[0]

    def _labels(self, found: Found) -> Labels:
        return Labels(
            self.classes, np.array(found.targets.reshape(-1, len(self.classes)).T, np.int32, order="C")
        )

    def predict(self, found: Found) -> Array:
        labels, counts = self._labels(found), np.array(found.rows.shape[1:])
        ballot = _ballot(found, self.weights, self.n_jobs, self.class_factors)
        codes = labels.winners(ballot, counts, self.tie_break, self.threshold)
        return labels.decode(codes[:, :, 0])

    def predict_proba(self, found: Found) -> Any:
        labels, ballot = self._labels(found), _ballot(found, self.weights, self.n_jobs, self.class_factors)
        shares = [np.empty((len(found.rows), len(classes))) for classes in self.classes]
        for output, out in enumerate(shares):
            labels.shares(ballot, output, out)
        return shares if len(shares) > 1 else shares[0]


class MeanVote(NamedTuple):
    shape: tuple[int, ...]  # of one row's target
    weights: Any
    n_jobs: int | None

    @staticmethod
    def learn(y: Array) -> tuple[int, ...]:
        return y.shape[1:]

    @classmethod
    def of(cls, estimator: Any, parts: list[tuple[int, ...]]) -> Self:
        check_weights(estimator.weights, estimator.metric)
        return cls(parts[0], estimator.weights, estimator.n_jobs)

    def targets(self, y: Array, n_rows: int) -> Array:
        return NumericTargets.learn(y, n_rows).by_output

    def predict(self, found: Found) -> Array:
        targets = NumericTargets(found.targets.reshape(found.rows.size, found.targets.shape[2]))
        means = targets.averages(_ballot(found, self.weights, self.n_jobs), np.array(found.rows.shape[1:]))
        return means.reshape(len(means), *self.shape)


class FinishedSearch:
    """A stand-in for a sharded model on one batch, whose neighbours are `found` for all but the `bad` rows.

    Its input is positions in that batch.
    """

    def __init__(self, vote: Any, found: Found, bad: BadRows | None) -> None:
        self._vote, self._found = vote, found
        self.bad = bad or BadRows(np.full(len(found.rows), -1, np.int32), [])
        self._places = np.cumsum(self.bad.codes < 0) - 1
        if isinstance(vote, ClassVote):
            self.classes_, self.threshold = vote.shown_classes, vote.threshold
            self.predict_proba = lambda rows: vote.predict_proba(self._neighbours(rows))

    def _neighbours(self, rows: Array) -> Found:
        if (is_bad := self.bad.codes[rows] >= 0).any():
            raise CellError("A query could not be encoded", int(is_bad.argmax()), None, "")
        return Found(*(field[self._places[rows]] for field in self._found))

    def predict(self, rows: Array) -> Array:
        return self._vote.predict(self._neighbours(rows))
