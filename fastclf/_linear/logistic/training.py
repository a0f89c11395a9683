"""The arguments of `fit` or of one batch, as the blocks and class totals that a `Problem` takes."""

from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Matrix, is_sparse
from fastclf._core.targets import as_labels, as_numbers, as_weights, class_factors, encode_labels
from fastclf._linear.algebra.packing import quickest_form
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
    values = as_numbers(np.full(n, offset) if np.isscalar(offset) else offset, n, "offset", several=True)
    if values.shape[1:] not in ([(outputs,)] if outputs > 1 else [(), (1,)]):
        wanted = f"a column for each of the {outputs} classes" if outputs > 1 else "one value for each row"
        raise ValueError(f"offset must have {wanted}, but its shape is {values.shape}.")
    return values.reshape(n, outputs)


def dense_if_compact(matrix: Matrix) -> Matrix:
    """Dense rows can be centred, and their products run in vectors."""
    is_small = is_sparse(matrix) and matrix.shape[0] * matrix.shape[1] <= SMALL_CELLS
    return matrix.toarray() if is_small else quickest_form(matrix)


class Labelled(NamedTuple):
    """The classes that some rows hold, each row's position among them, and its weight."""

    labels: Array
    codes: Array
    weights: Array | None

    @classmethod
    def read(cls, batch: Batch, n: int) -> "Labelled":
        labels, codes = encode_labels(as_labels(batch.y, n))
        return cls(labels, codes, as_weights(batch.sample_weight, n))

    @property
    def totals(self) -> Array:
        return count_classes(self.codes, self.weights, len(self.labels))

    def block(self, matrix: Matrix, batch: Batch, classes: Classes) -> Block:
        labels, codes, weights = self
        n = len(codes)
        if not np.array_equal(labels, classes.labels):
            position = {label: code for code, label in enumerate(classes.labels.tolist())}
            codes = np.array([position.get(label, -1) for label in labels.tolist()], np.int32)[codes]
            if (codes < 0).any():
                weights, codes = (codes >= 0) * (1.0 if weights is None else weights), np.maximum(codes, 0)
        if classes.factors is not None:
            weights = classes.factors[codes] if weights is None else classes.factors[codes] * weights
        offset = None if batch.offset is None else as_offset(batch.offset, n, classes.outputs)
        clusters = None if batch.clusters is None else as_labels(batch.clusters, n, "clusters")
        return Block(matrix, codes, weights, offset, clusters)
