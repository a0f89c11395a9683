"""The meat of robust and cluster-robust covariances, for logistic and least-squares models.

Such a covariance is bread @ meat @ bread. The bread is the inverse Hessian, and the meat is the sum of the
outer products of independent scores. A weight that counts rows repeats a row's outer product. A sampling or
class weight, or a number of trials, multiplies the score itself. The scores of coded rows stay sparse.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import as_array
from fastclf._core.matrices import Matrix, working_width
from fastclf._core.targets import as_labels, encode_labels
from fastclf._linear.algebra.bordered import Bordered
from fastclf._linear.solver.likelihood import Likelihood, Standardiser
from fastclf._linear.solver.source import Block, InMemory
from fastclf.kernels._runtime.compile import Array

from .covariance import Covariance, Meat
from .record import FitRecord

MAX_LEVERAGE = 1 - 1e-9  # a row above it is fitted exactly, but for rounding
LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}  # each residual is divided by 1 - leverage, to this power
PIECE_ENTRIES = 1 << 20  # of the scores that are held at once: 8 MB


class RowScores(NamedTuple):
    """Some rows. The score of one is the Kronecker product of its `residuals` and its row of Z."""

    matrix: Matrix
    residuals: Array  # (rows, equations)
    counts: Array  # how many independent rows each stands for
    factors: Array  # what multiplies its score
    curvature: Array  # of the loss in the linear predictor, for one equation
    clusters: Array | None  # (rows,) or (rows, 2)
    standardiser: Standardiser  # makes Z of the matrix
    whitening: Array | None = None  # then multiplies a dense Z, whose columns are nearly collinear

    def apply(self, function: Callable[["RowScores"], Any]) -> list[Any]:
        """A `MapScores` over these rows alone."""
        return [function(self)]

    def pieces(self) -> Iterator[tuple["RowScores", Any]]:
        """Few rows at a time, with their Z."""
        width = self.residuals.shape[1] * (1 + working_width(self.matrix))
        height = max(256, PIECE_ENTRIES // width)
        for top in range(0, len(self.counts), height):
            by_row = (None if field is None else field[top : top + height] for field in self[:-2])
            piece = RowScores._make([*by_row, *self[-2:]])
            Z = self.standardiser.explicit(piece.matrix)
            yield piece, Z if self.whitening is None else Z @ self.whitening

    def scores(self, Z: Any, multipliers: Array) -> Any:
        """(rows, coefficients)"""
        residuals = self.residuals * multipliers[:, None]
        if isinstance(Z, np.ndarray):
            return (residuals[:, :, None] * Z[:, None, :]).reshape(len(Z), -1)
        from scipy import sparse

        return sparse.hstack([sparse.diags_array(column) @ Z for column in residuals.T], format="csr")


# Applies a function to each block of the rows, perhaps in other processes.
MapScores = Callable[[Callable[[RowScores], Any]], Iterable[Any]]


def as_clusters(clusters: Any, n: int) -> Array:
    """(rows,), or (rows, 2) whose columns may hold labels of different types."""
    values = as_array(clusters, "clusters")
    if values.ndim != 2:
        return as_labels(clusters, n, "clusters")
    if values.shape[1] not in (1, 2):
        raise ValueError(
            f"clusters must have a row for each row of X, and one column or two. Its shape is {values.shape}."
        )
    columns = [as_labels(column, n, "clusters") for column in values.T]
    return columns[0] if len(columns) == 1 else values


def check_covariance(record: FitRecord, n_classes: int = 2) -> None:
    if record.covariance in LEVERAGE_POWERS and (record.n_clusters or n_classes > 2):
        other = "clusters" if record.n_clusters else "more than two classes"
        raise ValueError(f"covariance={record.covariance!r} cannot be combined with {other}. Use 'HC1'.")


def counts_and_factors(record: FitRecord, weights: Array, included: Array | None) -> tuple[Array, Array]:
    """The two parts of a fit's weights, of which `included` is the factor for the class or the trials."""
    if record.has_sampling_weights:
        return np.sign(weights), weights
    if included is None:
        return weights, np.ones(len(weights))
    return np.divide(weights, included, out=np.zeros(len(weights)), where=included > 0), included


def _total(parts: Iterable[Any]) -> Any:
    return functools.reduce(operator.add, (part for part in parts if part is not None))


def _leverages(bread: Covariance, rows: RowScores, Z: Any) -> Array:
    """Of one of the rows that each stands for."""
    leverages = bread.variances(Z) * rows.curvature * rows.factors * (rows.counts > 0)
    if (leverages > MAX_LEVERAGE).any():
        raise ValueError(
            "HC2 and HC3 are undefined where a row has a leverage of 1, as the only row of a level has. "
            "Pool rare levels with min_level_count, or use covariance='HC1'."
        )
    return leverages


def _row_meat(bread: Covariance, power: float, rows: RowScores) -> Any:
    if not len(rows.counts):
        return None
    multipliers = np.sqrt(rows.counts) * rows.factors
    if power:
        leverages = np.concatenate([_leverages(bread, piece, Z) for piece, Z in rows.pieces()])
        multipliers /= (1 - leverages) ** power
    if rows.residuals.shape[1] == 1 and rows.whitening is None:  # a Gram matrix, which has a compiled pass
        weights = np.square(2 * multipliers * rows.residuals[:, 0])  # which `gram` divides by 4
        block = Block(rows.matrix, np.zeros(len(weights), np.int32), weights)
        return Likelihood(InMemory(block), rows.standardiser).gram()
    parts = (piece.scores(Z, piece.factors) for piece, Z in rows._replace(factors=multipliers).pieces())
    return _total(scores.T @ scores for scores in parts)


def _codes(labels: Array) -> Array:
    is_float = labels.dtype.kind == "f"  # which need not be whole, as classes must
    return np.unique(labels, return_inverse=True)[1] if is_float else encode_labels(labels)[1]


def _by_cluster(clusters: Array, scores: Any) -> tuple[Array, Any]:
    """The distinct labels, or pairs of them, and the sum of the scores of each."""
    from scipy.sparse import csr_array

    if clusters.ndim == 1:
        codes = _codes(clusters)
    else:
        first, second = map(_codes, clusters.T)
        codes = np.unique(first.astype(np.int64) * len(clusters) + second, return_inverse=True)[1]
    rows, count = np.arange(len(codes)), codes.max(initial=-1) + 1
    example = np.empty(count, np.int64)
    example[codes] = rows
    return clusters[example], csr_array((np.ones(len(codes)), (codes, rows)), (count, len(codes))) @ scores


def _stacked(parts: Any) -> Any:
    from scipy import sparse

    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else sparse.vstack(parts, format="csr")


def _merged(parts: Iterable[tuple[Array, Any] | None]) -> tuple[Array, Any] | None:
    """Several results of `_by_cluster` as one. What is held stays near one row for each cluster."""

    def merge(held: list[tuple[Array, Any]]) -> tuple[Array, Any]:
        labels, sums = zip(*held, strict=True)
        return held[0] if len(held) == 1 else _by_cluster(np.concatenate(labels), _stacked(sums))

    held: list[tuple[Array, Any]] = []
    for part in filter(None, parts):
        held.append(part)
        if sum(len(labels) for labels, _ in held) > 2 * len(held[0][0]):
            held = [merge(held)]
    return merge(held) if held else None


def _cluster_sums(rows: RowScores) -> tuple[Array, Any] | None:
    def of_piece(piece: RowScores, Z: Any) -> tuple[Array, Any]:
        assert piece.clusters is not None
        weights = piece.counts * piece.factors
        scores, used = piece.scores(Z, weights), np.flatnonzero(weights)
        return _by_cluster(piece.clusters[used], scores if len(used) == len(weights) else scores[used])

    return _merged(of_piece(piece, Z) for piece, Z in rows.pieces())


def _cluster_meat(map_scores: MapScores) -> tuple[Meat, tuple[int, ...]]:
    """Two columns of clusters are combined as by Cameron, Gelbach and Miller: each, less their pairs."""
    from scipy.sparse import diags_array

    merged = _merged(map_scores(_cluster_sums))
    assert merged is not None
    labels, sums = merged
    ways = [sums] if labels.ndim == 1 else [*(_by_cluster(column, sums)[1] for column in labels.T), sums]
    counts = np.array([way.shape[0] for way in ways])
    if counts.min() < 2:
        raise ValueError("clusters has only one cluster, but cluster-robust errors need at least two.")
    corrections = counts / (counts - 1) * [1, 1, -1][: len(ways)]
    return Meat(diags_array(corrections.repeat(counts)), _stacked(ways)), tuple(counts[:2].tolist())


def meat_of(
    map_scores: MapScores, record: FitRecord, bread: Covariance, n_parameters: float
) -> tuple[Meat, tuple[int, ...]]:
    """With the correction for small samples. Also counts the clusters."""
    if record.n_clusters:
        return _cluster_meat(map_scores)
    meat = _total(map_scores(functools.partial(_row_meat, bread, LEVERAGE_POWERS.get(record.covariance, 0))))
    # "hessian" comes here only for class weights, which are treated as sampling weights.
    lost = {"HC1": n_parameters, "sampling": 1, "hessian": 1}.get(record.covariance, 0)
    correction = record.n / (record.n - lost) if record.n > lost else np.nan
    return Meat((meat.tocsr() if isinstance(meat, Bordered) else meat) * correction), ()
