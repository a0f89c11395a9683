"""The coordinates in which a fit runs: centred, scaled and, for nearly collinear columns, made orthogonal."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from fastclf._core.coded import Coded
from fastclf._core.matrices import numeric_part
from fastclf._linear.algebra.cholesky import factor, restrict
from fastclf.kernels._runtime.compile import Array

from .likelihood import Likelihood, Standardiser
from .source import Block

MEDIAN_ROWS = 64  # a centre need only be within a spread or so of the true median
LARGEST = 1e300  # a value beyond it counts as 0 in a median, and is refused by the first pass over the rows
# Limits on 1 - R² of a column, given the earlier ones. Below the first, a Hessian would lose half its
# digits, so the basis is rotated. Below the second, the column is collinear.
WELL_CONDITIONED, COLLINEAR = 1e-7, 1e-13
SHIFT = 1e-11  # on the diagonal of a Gram matrix, lets its factorisation pass collinear columns


def _medians(rows: Array, is_centred: bool) -> tuple[Array, Array]:
    """Of each column, or else 0; and of its deviations from that which are not 0, or else 0."""
    columns, n = np.array(rows.T, np.float64, order="C"), len(rows)
    columns[~(abs(columns) < LARGEST)] = 0
    columns.sort()
    centre = columns[:, n // 2] * is_centred
    deviations = abs(columns - centre[:, None])
    deviations.sort()
    n_zeros = (deviations == 0).sum(axis=1)
    return centre, deviations[np.arange(len(columns)), (n_zeros + n - 1) // 2]


def choose_standardiser(
    sample: Block, has_intercept: bool, max_gain: Array | float, n_jobs: int | None
) -> Standardiser:
    """Medians, which an outlier cannot drag away from the rows that decide the fit. Gains are powers of 2."""
    rows, terms = numeric_part(sample.matrix)
    if sample.weights is not None and sample.weights.any():
        rows = rows[sample.weights != 0]
    centre, spread = np.zeros((2, sample.matrix.shape[1]))
    centre[terms], spread[terms] = _medians(rows[:: -(-len(rows) // MEDIAN_ROWS)], has_intercept)
    gain = np.ldexp(1.0, -np.maximum(np.frexp(spread)[1], -1000))  # 1 where there is no spread
    return Standardiser(centre, np.minimum(gain, max_gain), n_jobs)


class Coordinates(NamedTuple):
    """Coefficients of [1 | (X - centre) * gain], which keep more digits than those of [1 | X]."""

    centre: Array
    gain: Array

    def to_design(self, theta: Array) -> Array:
        theta = np.array(theta)
        theta[..., 1:] *= self.gain
        theta[..., 0] -= np.einsum("...j,j", theta[..., 1:], self.centre)
        return theta


class Rotation(NamedTuple):
    """The identity matrix with some of its columns replaced. The others may be many thousand levels."""

    columns: Array
    values: Array  # (size, len(columns))

    def times(self, theta: Array) -> Array:
        """Along the last axis."""
        rest = np.array(theta)
        rest[..., self.columns] = 0
        return rest + theta[..., self.columns] @ self.values.T

    def solve(self, theta: Array) -> Array:
        own = np.linalg.solve(self.values[self.columns], theta[:, self.columns].T).T
        solution = theta - own @ self.values.T
        solution[:, self.columns] = own
        return solution

    def take(self, columns: Array) -> Array:
        return self.times(1.0 * (columns[:, None] == np.arange(len(self.values)))).T

    def diagonal(self) -> Array:
        diagonal = np.ones(len(self.values))
        diagonal[self.columns] = self.values[self.columns].diagonal()
        return diagonal


class Basis(NamedTuple):
    """The fit's columns are Z `rotation`. Columns that are not `kept` have coefficients of zero."""

    standardiser: Standardiser
    kept: Array
    rotation: Rotation | None = None  # keeps the constant, and indicators that are held as codes

    def to_design(self, theta: Array) -> Array:
        """A linear map of the last axis, to coefficients of the columns of X."""
        coordinates = Coordinates(self.standardiser.centre, self.standardiser.gain)
        return coordinates.to_design(theta if self.rotation is None else self.rotation.times(theta))

    def from_design(self, theta: Array) -> Array:
        theta = theta * self.kept
        theta[:, 0] += np.einsum("kj,j", theta[:, 1:], self.standardiser.centre)
        theta[:, 1:] /= self.standardiser.gain
        return theta if self.rotation is None else self.rotation.solve(theta) * self.kept

    def apply(self, likelihood: Likelihood) -> Likelihood:
        if self.rotation is None:
            return likelihood
        d = len(self.standardiser.gain)
        source = likelihood.pieces().lazily(functools.partial(_rotate, self.standardiser, self.rotation))
        return Likelihood(source, Standardiser(np.zeros(d), np.ones(d), self.standardiser.n_jobs))

    def apply_to_ridge(self, ridge: Array | None) -> Array | None:
        if ridge is None or self.rotation is None:
            return ridge
        matrix = self.rotation.take(np.arange(len(ridge)))
        return (matrix.T * ridge) @ matrix


def _rotate(standardiser: Standardiser, rotation: Rotation, block: Block) -> Block:
    matrix, Z = block.matrix, standardiser.explicit(block.matrix)
    if isinstance(matrix, Coded):
        numbers = np.ascontiguousarray(Z @ rotation.take(1 + matrix.layout.numeric))
        return block._replace(matrix=dataclasses.replace(matrix, numbers=numbers))
    rotated = Z[:, 1:].copy()
    rotated[:, rotation.columns - 1] = Z @ rotation.values
    return block._replace(matrix=rotated)


def _unexplained(gram: Array, columns: Array) -> Array:
    """1 - R² of each of these columns given the earlier ones, and 0 where that is lost in rounding."""
    gram = restrict(gram, columns)
    return factor(gram, COLLINEAR).diagonal() ** 2 / np.maximum(gram.diagonal(), 1e-300)


def is_well_conditioned(gram: Array, columns: Array) -> bool:
    return bool((_unexplained(gram, columns) > WELL_CONDITIONED).all())


def orthogonalising(gram: Array, columns: Array, total: float) -> Rotation:
    """A rotation of these columns to nearly orthogonal ones, of mean square 1. It keeps the constant."""
    shifts = SHIFT * gram.diagonal() + (gram.diagonal() == 0)
    shifts[0] = 0
    lower = np.linalg.cholesky(restrict(gram + np.diag(shifts), columns) / total)
    rotation = np.eye(len(gram))
    rotation[np.ix_(columns, columns)] = np.triu(np.linalg.inv(lower.T))
    return Rotation(np.arange(1, len(gram)), rotation[:, 1:])


def conditioned_basis(likelihood: Likelihood, gram: Array, columns: Array, is_penalised: bool) -> Basis:
    """`gram` includes any ridge. Without one, collinear columns are left out."""
    if not is_penalised:
        return _full_rank_basis(likelihood, gram, columns)
    if is_well_conditioned(gram, columns):
        return Basis(likelihood.standardiser, columns)
    return Basis(likelihood.standardiser, columns, orthogonalising(gram, columns, gram[0, 0]))


def _full_rank_basis(likelihood: Likelihood, gram: Array, columns: Array) -> Basis:
    """Of these columns, keep each that the earlier ones do not explain."""
    kept, unexplained = columns.copy(), _unexplained(gram, columns)
    if ((unexplained > 0) & (unexplained <= WELL_CONDITIONED)).any():
        # A Gram matrix squares the condition number, so look again at columns that are nearly orthogonal.
        rotation = orthogonalising(gram, columns, gram[0, 0])
        rotated = Basis(likelihood.standardiser, columns, rotation).apply(likelihood).gram()
        spread = gram.diagonal() - columns[0] * gram[0] ** 2 / gram[0, 0]
        least = COLLINEAR * np.maximum(spread, 0) * rotation.diagonal() ** 2
        unexplained = _unexplained(rotated - np.diag(least), columns)
    kept[columns] = unexplained > 0
    if not kept.any() or is_well_conditioned(gram, kept):
        return Basis(likelihood.standardiser, kept)
    return Basis(likelihood.standardiser, kept, orthogonalising(gram, kept, gram[0, 0]))
