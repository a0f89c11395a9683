"""The targets of the training rows, and how neighbours vote on them."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE, Place
from fastclf._core.errors import DataConversionWarning, warn
from fastclf._core.parameters import check_choice, check_threshold
from fastclf._core.state import State
from fastclf._core.targets import as_labels, as_numbers, class_factors, encode_labels
from fastclf.kernels._neighbors import vote
from fastclf.kernels._runtime.compile import Array

from .appending import Appender

TIE_BREAKS = ("lowest", "nearest")
_EQUAL_WEIGHTS = np.empty((0, 0))


def check_weights(weights: Any, metric: Any = None) -> None:
    if not callable(weights):
        check_choice("weights", weights, ("uniform", "distance", None))
    if metric == "inner_product" and weights == "distance":
        raise ValueError(
            "weights='distance' divides by the distance, which for metric='inner_product' can be zero or "
            "negative. Use 'uniform', or a function of the distances."
        )


def _require_votes(weights: Array, numbers: range | Array, hint: str) -> None:
    if (silent := np.flatnonzero(~weights.any(axis=1))).size:
        raise ValueError(
            f"All neighbors of some sample is getting zero weights: row {numbers[silent[0]]} has no vote. "
            + hint
        )


def as_vote_weights(vote_weight: Any, n: int) -> Array:
    """A copy, with a number that is not negative for each row."""
    weights = as_numbers(
        np.full(n, vote_weight) if np.isscalar(vote_weight) else vote_weight, n, "vote_weight"
    )
    if weights.min(initial=0) < 0:
        raise Place("vote_weight").error([int(weights.argmin())], "a negative weight", "Use 0 for no vote.")
    return weights.copy()


def vote_weights(weights: Any, distances: Array, numbers: range | Array) -> Array:
    """A weight for each neighbour, or an empty array if they are equal. Infinite weights share the vote.

    `numbers` are those of the queries, for an error message.
    """
    check_weights(weights)
    if not callable(weights) and weights != "distance":
        return _EQUAL_WEIGHTS
    if callable(weights):
        values = np.array(weights(distances), np.float64, order="C")
        if values.shape != distances.shape:
            raise ValueError(f"weights must return an array of shape {distances.shape}, not {values.shape}.")
        if (unusable := np.flatnonzero(~(values >= 0).all(axis=1))).size:
            raise ValueError(f"weights returned NaN or a negative number for row {numbers[unusable[0]]}.")
        _require_votes(values, numbers, "Change 'weights', so that a neighbour always counts.")
        heaviest = values.max(axis=1, keepdims=True)
        is_infinite = heaviest[:, 0] == np.inf
        values[~is_infinite] = np.ldexp(values, -np.frexp(heaviest)[1])[~is_infinite]
    else:
        with np.errstate(divide="ignore", over="ignore"):  # a power of two keeps sums finite, and is exact
            values = np.ldexp(1.0, np.frexp(distances[:, :1])[1]) / distances
        is_infinite = distances[:, 0] == 0
    if is_infinite.any():
        values[is_infinite] = (values == np.inf if callable(weights) else distances == 0)[is_infinite]
    return values


def ragged_vote_weights(weights: Any, distances: Array, counts: Array, numbers: range | Array) -> Array:
    """As `vote_weights`, where each query has only so many neighbours. Its other slots get 0."""
    values = np.zeros(distances.shape)
    for count in np.unique(counts).tolist():
        alike = np.flatnonzero(counts == count)
        found = vote_weights(weights, distances[alike, :count], np.asarray(numbers)[alike])
        values[alike, :count] = found if found.size else 1.0
    return values


class Ballot(NamedTuple):
    """Each query's neighbours, nearest first, with `vote_weights`."""

    rows: Array
    weights: Array
    n_jobs: int | None
    numbers: range | Array  # of the queries, for an error message
    row_factors: Array | None = None  # `vote_weight`, for each training row
    class_factors: list[Array] | None = None  # from `class_weight`, for each output and class

    def votes(self, fewest: int, output: int = 0, codes: Array | None = None) -> Array:
        """The weights times the factors. Each query's `fewest` nearest must hold a vote between them."""
        factors = [] if self.row_factors is None else [self.row_factors[self.rows]]
        if self.class_factors is not None and codes is not None:
            factors.append(self.class_factors[output][codes[self.rows]])
        if not factors:
            return self.weights
        votes: Any = math.prod(factors, start=self.weights if self.weights.size else 1.0)
        hint = "Give more rows a vote_weight and class_weight above 0, or use more neighbours."
        _require_votes(votes[:, :fewest], self.numbers, hint)
        return votes


def factors_by_output(classes: list[Array], totals: list[Array], class_weight: Any) -> list[Array] | None:
    """`class_weight` is one for all the outputs, or a list with one for each. `totals` count their rows."""
    if class_weight is None:
        return None
    each = class_weight if isinstance(class_weight, list) else [class_weight] * len(classes)
    if len(each) != len(classes):
        raise ValueError(f"class_weight lists {len(each)} entries, but y has {len(classes)} outputs.")
    return list(map(class_factors, classes, totals, each))


def joined_classes(*parts: Array) -> Array:
    """The sorted classes of them all."""
    if len({any(isinstance(label, str) for label in part[:1]) for part in parts if len(part)}) > 1:
        raise ValueError("The labels mix text and numbers with those fitted so far. Use one type.")
    return encode_labels(np.concatenate(parts))[0]


class Labels(NamedTuple):
    """For each output, the sorted classes and every training row's position among them."""

    classes: list[Array]
    codes: Array  # (outputs, rows) int32

    @classmethod
    def learn(cls, y: Any, n: int) -> Self:
        labels = as_labels(y, n, several=True)
        if labels.shape[1:] == (1,):
            warn(
                DataConversionWarning,
                "A column-vector y was passed when a 1d array was expected. Flatten it.",
            )
        classes, codes = zip(*map(encode_labels, labels.reshape(n, -1).T), strict=True)
        return cls(list(classes), np.array(codes))

    def totals(self, rows: Array | slice = slice(None)) -> list[Array]:
        """For each output, how many of these rows each class has."""
        return [np.bincount(codes[rows], minlength=len(c)) for c, codes in zip(*self, strict=True)]

    def take(self, rows: Array | slice) -> Self:
        return self._replace(codes=np.ascontiguousarray(self.codes[:, rows]))

    def only(self, are_kept: list[Array]) -> Self:
        """Among fewer classes. A row of another gets the code 0."""
        classes = [old[is_kept] for old, is_kept in zip(self.classes, are_kept, strict=True)]
        recodings = [(np.cumsum(is_kept) - 1) * is_kept for is_kept in are_kept]
        return type(self)(classes, np.array(list(map(np.take, recodings, self.codes)), np.int32))

    def with_classes(self, others: list[Array]) -> Self:
        """The same labels, among classes that include the others."""
        if len(others) != len(self.classes):
            raise ValueError(f"y has {len(others)} outputs, but the model has {len(self.classes)}.")
        classes = list(map(joined_classes, self.classes, others))
        if all(len(old) == len(new) for old, new in zip(self.classes, classes, strict=True)):
            return self
        recoded = [new.searchsorted(old)[codes] for new, old, codes in zip(classes, *self, strict=True)]
        return type(self)(classes, np.array(recoded, np.int32))

    def winners(self, ballot: Ballot, counts: Array, tie_break: str, threshold: Any = None) -> Array:
        """The codes (outputs, queries, counts) that win among each count of the nearest rows."""
        by_nearest = check_choice("tie_break", tie_break, TIE_BREAKS) == "nearest"
        out = np.empty((len(self.classes), len(ballot.rows), len(counts)), np.int32)
        for output, (classes, codes) in enumerate(zip(*self, strict=True)):
            votes = ballot.votes(counts[0], output, codes)
            if threshold is None:
                args = (codes, len(classes), counts, by_nearest, out[output])
                vote.run_vote(vote.winners, ballot.rows, votes, *args, n_jobs=ballot.n_jobs)
            else:  # summed nearest first, as `shares` does
                votes = votes if votes.size else np.ones(ballot.rows.shape)
                second, whole = (np.cumsum(part, axis=1) for part in (votes * codes[ballot.rows], votes))
                shares = second[:, counts - 1] / whole[:, counts - 1]
                out[output] = shares > check_threshold(threshold, len(classes))
        return out

    def decode(self, codes: Array) -> Array:
        """From codes (outputs, queries) to labels (queries,), or (queries, outputs) if there are several."""
        if len(codes) == 1:
            return self.classes[0].take(codes[0])
        return np.column_stack([labels[chosen] for labels, chosen in zip(self.classes, codes, strict=True)])

    def shares(self, ballot: Ballot, output: int, out: Array) -> None:
        votes = ballot.votes(ballot.rows.shape[1], output, self.codes[output])
        vote.run_vote(vote.shares, ballot.rows, votes, self.codes[output], out, n_jobs=ballot.n_jobs)

    def export(self) -> dict[str, Any]:
        outputs = zip(self.classes, self.codes, strict=True)
        return {"outputs": [{"classes": classes, "codes": codes} for classes, codes in outputs]}

    @classmethod
    def restore(cls, state: State, n: int) -> Self:
        outputs = state.groups("outputs")
        state.require(outputs, "has no outputs")
        classes = [output.array("classes", (None,)) for output in outputs]
        codes = [output.indices("codes", (n,), len(c)) for output, c in zip(outputs, classes, strict=True)]
        return cls(classes, np.array(codes, np.int32))


class NumericTargets(NamedTuple):
    values: Array  # (rows,) or (rows, outputs) float64

    @classmethod
    def learn(cls, y: Any, n: int) -> Self:
        return cls(as_numbers(y, n, several=True).copy())

    def extended(self, more: Self, appender: Appender) -> Self:
        if more.by_output.shape[1] != self.by_output.shape[1]:
            raise ValueError(
                f"y has {more.by_output.shape[1]} outputs, but the model has {self.by_output.shape[1]}."
            )
        return type(self)(
            appender.append("targets", self.values, more.values.reshape(-1, *self.values.shape[1:]))
        )

    @property
    def by_output(self) -> Array:
        return self.values if self.values.ndim == 2 else self.values[:, None]

    def averages(self, ballot: Ballot, counts: Array) -> Array:
        """The means (queries, counts, outputs) of each count of the nearest rows."""
        values = self.by_output
        out = np.empty((len(ballot.rows), len(counts), values.shape[1]))
        vote.run_vote(
            vote.averages, ballot.rows, ballot.votes(counts[0]), values, counts, out, n_jobs=ballot.n_jobs
        )
        return out

    def export(self) -> dict[str, Any]:
        return {"targets": self.values}

    @classmethod
    def restore(cls, state: State, n: int) -> Self:
        shape = (n,) if state.value("targets", np.ndarray).ndim == 1 else (n, None)
        values = state.array("targets", shape, np.float64)
        state.require(values.size and np.abs(values).max() <= MAX_MAGNITUDE, "has unusable 'targets'")
        return cls(values)
