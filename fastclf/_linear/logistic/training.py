"""The arguments of `fit` or of one batch, as the blocks and class totals that a `Problem` takes."""

import operator
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Place, check_finite, is_sparse
from fastclf._core.matrices import Matrix
from fastclf._core.targets import as_labels, as_numbers, as_weights, class_factors, encode_labels
from fastclf._linear.algebra.packing import quickest_form
from fastclf._linear.inference.record import WEIGHTS, Trials, kind_of_weights
from fastclf._linear.inference.sandwich import as_clusters
from fastclf._linear.solver.source import Block
from fastclf.kernels._runtime.compile import Array

SMALL_CELLS = 1 << 18  # a sparse matrix of no more is made dense, which takes 2 MB


class Batch(NamedTuple):
    """Some rows of what `fit` takes. `first_row` numbers them in error messages."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    clusters: Any = None
    trials: Any = None
    first_row: int = 0


class Classes(NamedTuple):
    labels: Array
    totals: Array  # of the weights, times the factors
    factors: Array | None  # from class_weight

    @property
    def outputs(self) -> int:
        return 1 if len(self.labels) == 2 else len(self.labels)


def count_classes(codes: Array, weights: Array | None, count: int) -> Array:
    if weights is None and count == 2:  # `bincount` would first widen every code
        second = np.count_nonzero(codes)
        return np.array([len(codes) - second, second], np.float64)
    return np.bincount(codes, weights, count).astype(np.float64)


def weigh_classes(labels: Array, totals: Array, class_weight: Any) -> Classes:
    """A class with no weight is left out, as it would be from the repeated rows that weights stand for."""
    factors = class_factors(labels, totals, class_weight)
    present = totals * factors > 0
    if present.sum() < 2:
        found = f"only one class, {labels[present].tolist()[0]!r}," if present.any() else "no class"
        raise ValueError(f"Logistic regression needs at least 2 classes, but y has {found} with any weight.")
    return Classes(
        labels[present], (totals * factors)[present], None if class_weight is None else factors[present]
    )


def as_offset(offset: Any, n: int, outputs: int) -> Array:
    """(rows, outputs)"""
    given = np.full((n, outputs), offset) if np.isscalar(offset) else offset
    values = as_numbers(given, n, "offset", several=True)
    if values.shape[1:] not in ([(outputs,)] if outputs > 1 else [(), (1,)]):
        wanted = f"a column for each of the {outputs} classes" if outputs > 1 else "one value for each row"
        raise ValueError(f"offset must have {wanted}, but its shape is {values.shape}.")
    return values.reshape(n, outputs)


def dense_if_compact(matrix: Matrix) -> Matrix:
    """Dense rows can be centred, and their products run in vectors."""
    is_small = is_sparse(matrix) and matrix.shape[0] * matrix.shape[1] <= SMALL_CELLS
    return matrix.toarray() if is_small else quickest_form(matrix)


def as_counts(y: Any, trials: Any, n: int) -> Array:
    """(rows, 2): each row's share of successes, and its trials."""
    successes = as_numbers(y, n)
    trials = as_numbers(np.full(n, trials) if np.isscalar(trials) else trials, n, "trials")
    if len(wrong := np.flatnonzero((successes < 0) | (successes > trials))):
        problem = f"{successes[wrong[0]]:g} successes in {trials[wrong[0]]:g} trials"
        raise Place("y").error([int(wrong[0])], problem, "With trials=, y is a count from 0 to the trials.")
    return np.column_stack([np.divide(successes, trials, out=np.zeros(n), where=trials > 0), trials])


class Tally(NamedTuple):
    """What must be known of all the rows before the first can become a block."""

    n_rows: int = 0  # of the blocks
    n_dropped: int = 0
    n_weighted: int = 0  # the given rows that have any weight
    mass: float = 0.0  # the sum of their sample weights
    labels: Array = np.empty(0)
    totals: Array = np.empty(0)  # the weight of each label
    weights: str = "none"
    trials: Trials | None = None
    has_offset: bool = False
    cluster_columns: int = 0

    def plus(self, other: "Tally") -> "Tally":
        if not self.n_rows or not other.n_rows:
            return (self if self.n_rows else other)._replace(n_dropped=self.n_dropped + other.n_dropped)
        labels, codes = encode_labels(np.concatenate([self.labels, other.labels]))
        totals = np.bincount(codes, np.concatenate([self.totals, other.totals]))
        weights = max(self.weights, other.weights, key=WEIGHTS.index)
        trials = self.trials and other.trials and Trials(*np.add(self.trials, other.trials).tolist())
        sums = map(operator.add, self[:4], other[:4])
        return Tally._make([*sums, labels, totals, weights, trials, self.has_offset, self.cluster_columns])


class Labelled(NamedTuple):
    """The classes that some rows hold, each row's position among them, and its sample weight.

    A row of `counts` becomes a row of failures and a row of successes, each weighted by its count.
    """

    labels: Array
    codes: Array
    sample_weights: Array | None
    counts: Array | None = None

    @classmethod
    def read(cls, batch: Batch, n: int, n_jobs: int | None = 1) -> "Labelled":
        if batch.trials is None:
            return cls(*encode_labels(as_labels(batch.y, n), n_jobs), as_weights(batch.sample_weight, n))
        counts = as_counts(batch.y, batch.trials, n)
        return cls(
            np.arange(2), (counts[:, 0] > 0.5).astype(np.int32), as_weights(batch.sample_weight, n), counts
        )

    @property
    def weights(self) -> Array | None:
        """How many trials each row stands for."""
        if self.counts is None:
            return self.sample_weights
        return self.counts[:, 1] * (1.0 if self.sample_weights is None else self.sample_weights)

    def _by_outcome(self) -> Array:
        """(rows, 2): the weights of the failures and of the successes."""
        assert self.counts is not None
        return (np.column_stack([1 - self.counts[:, 0], self.counts[:, 0]]).T * self.weights).T

    @property
    def totals(self) -> Array:
        if self.counts is not None:
            return self._by_outcome().sum(axis=0)
        return count_classes(self.codes, self.weights, len(self.labels))

    def tally(self, batch: Batch, n_dropped: int = 0) -> Tally:
        n, weights, trials = len(self.codes), self.sample_weights, None
        n_rows, kind = n, kind_of_weights(weights)
        if self.counts is not None:
            weights = (self.counts[:, 1] > 0) * (1.0 if weights is None else weights)
            n_rows, trials = int(np.count_nonzero(self._by_outcome())), Trials.of(self.counts, weights)
        n_weighted, mass = (n, n) if weights is None else (np.count_nonzero(weights), weights.sum())
        columns = 0 if batch.clusters is None else as_clusters(batch.clusters, n).ndim
        given = kind, trials, batch.offset is not None, columns
        return Tally(int(n_rows), n_dropped, int(n_weighted), float(mass), self.labels, self.totals, *given)

    def block(self, matrix: Matrix, batch: Batch, classes: Classes, place: Place | None = None) -> Block:
        labels, codes, weights, counts = self
        n, place = len(codes), place or Place()
        if not np.array_equal(labels, classes.labels):
            position = {label: code for code, label in enumerate(classes.labels.tolist())}
            codes = np.array([position.get(label, -1) for label in labels.tolist()], np.int32)[codes]
            if (codes < 0).any():
                weights, codes = (codes >= 0) * (1.0 if weights is None else weights), np.maximum(codes, 0)
        if classes.factors is not None:
            weights = classes.factors[codes] if weights is None else classes.factors[codes] * weights
        offset = None if batch.offset is None else as_offset(batch.offset, n, classes.outputs)
        clusters = None if batch.clusters is None else as_clusters(batch.clusters, n)
        block = Block(matrix, codes, weights, offset, clusters, counts, place)
        if counts is None:
            return block
        check_finite(matrix, place)  # while its rows are still the user's
        by_outcome = self._by_outcome()
        rows, outcomes = np.nonzero(by_outcome)
        return block.take(rows)._replace(codes=outcomes.astype(np.int32), weights=by_outcome[rows, outcomes])
