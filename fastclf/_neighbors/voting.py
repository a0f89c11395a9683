"""The targets of the training rows, and how neighbours vote on them."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._errors import DataConversionWarning, warn
from .._input.arrays import MAX_MAGNITUDE
from .._input.targets import as_labels, as_numbers, encode_labels
from .._parameters import check_choice
from .._state import State
from ..kernels._compile import Array
from ..kernels._neighbors import vote

TIE_BREAKS = ("lowest", "nearest")
_EQUAL_WEIGHTS = np.empty((0, 0))


def check_weights(weights: Any) -> None:
    if not callable(weights):
        check_choice("weights", weights, ("uniform", "distance", None))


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
        for row in np.flatnonzero(~(values >= 0).all(axis=1))[:1]:
            raise ValueError(f"weights returned NaN or a negative number for row {numbers[row]}.")
        for row in np.flatnonzero(~values.any(axis=1))[:1]:
            raise ValueError(
                f"All neighbors of some sample is getting zero weights: row {numbers[row]} has no vote. "
                "Change 'weights', so that a neighbour always counts."
            )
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


class Ballot(NamedTuple):
    """Each query's neighbours, nearest first, with `vote_weights`."""

    rows: Array
    weights: Array
    n_jobs: int | None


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

    def winners(self, ballot: Ballot, counts: Array, tie_break: str) -> Array:
        """The codes (outputs, queries, counts) that win among each count of the nearest rows."""
        by_nearest = check_choice("tie_break", tie_break, TIE_BREAKS) == "nearest"
        out = np.empty((len(self.classes), len(ballot.rows), len(counts)), np.int32)
        for output, classes in enumerate(self.classes):
            args = (self.codes[output], len(classes), counts, by_nearest, out[output])
            vote.run_vote(vote.winners, ballot.rows, ballot.weights, *args, n_jobs=ballot.n_jobs)
        return out

    def decode(self, codes: Array) -> Array:
        """From codes (outputs, queries) to labels (queries,), or (queries, outputs) if there are several."""
        if len(codes) == 1:
            return self.classes[0].take(codes[0])
        return np.column_stack([labels[chosen] for labels, chosen in zip(self.classes, codes, strict=True)])

    def shares(self, ballot: Ballot, output: int, out: Array) -> None:
        vote.run_vote(vote.shares, ballot.rows, ballot.weights, self.codes[output], out, n_jobs=ballot.n_jobs)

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


class Targets(NamedTuple):
    values: Array  # (rows,) or (rows, outputs) float64

    @classmethod
    def learn(cls, y: Any, n: int) -> Self:
        return cls(as_numbers(y, n, several=True).copy())

    @property
    def by_output(self) -> Array:
        return self.values if self.values.ndim == 2 else self.values[:, None]

    def averages(self, ballot: Ballot, counts: Array) -> Array:
        """The means (queries, counts, outputs) of each count of the nearest rows."""
        values = self.by_output
        out = np.empty((len(ballot.rows), len(counts), values.shape[1]))
        vote.run_vote(vote.averages, ballot.rows, ballot.weights, values, counts, out, n_jobs=ballot.n_jobs)
        return out

    def export(self) -> dict[str, Any]:
        return {"targets": self.values}

    @classmethod
    def restore(cls, state: State, n: int) -> Self:
        shape = (n,) if state.value("targets", np.ndarray).ndim == 1 else (n, None)
        values = state.array("targets", shape, np.float64)
        state.require(values.size and np.abs(values).max() <= MAX_MAGNITUDE, "has unusable 'targets'")
        return cls(values)
