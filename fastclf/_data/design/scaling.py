"""`standardize=True`: the mean and deviation of each term, learned once and applied to all later input."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.coded import Coded
from fastclf._core.matrices import Matrix
from fastclf._core.state import State
from fastclf.kernels._data.column_checks import block_moments, merge_moments
from fastclf.kernels._runtime.compile import Array


def column_moments(
    matrix: Matrix, weights: Array | None = None, n_jobs: int | None = None
) -> tuple[Array, Array]:
    """The mean and population deviation of each column. The deviation of a constant is exactly 0."""
    if isinstance(matrix, np.ndarray):
        return merge_moments(block_moments(matrix, weights, n_jobs))
    if isinstance(matrix, Coded):
        return _coded_moments(matrix, weights, n_jobs)
    n, d = matrix.shape
    share = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    entry_share, columns = np.repeat(share, np.diff(matrix.indptr)), matrix.indices
    used = entry_share > 0
    is_full = np.bincount(columns[used], minlength=d) == np.count_nonzero(share)
    zero_share = np.where(is_full, 0.0, np.maximum(1 - np.bincount(columns, entry_share, d), 0))
    origin = np.zeros(d)  # a value of the column, about which a constant sums to exactly 0
    origin[columns[used]] = matrix.data[used]
    origin[~is_full] = 0
    mean = origin + np.bincount(columns, entry_share * (matrix.data - origin[columns]), d)
    variance = (
        np.bincount(columns, entry_share * (matrix.data - mean[columns]) ** 2, d) + zero_share * mean**2
    )
    return mean, np.sqrt(variance)


def _coded_moments(matrix: Coded, weights: Array | None, n_jobs: int | None) -> tuple[Array, Array]:
    layout, (mean, deviation) = matrix.layout, np.zeros((2, matrix.shape[1]))
    for codes, start, width in zip(matrix.codes.T, layout.starts, layout.widths, strict=True):
        masses = np.bincount(codes + 1, weights, width + 1)
        mean[start : start + width] = shares = masses[1:] / masses.sum()
        deviation[start : start + width] = np.sqrt(shares * (1 - shares))
    if len(layout.numeric):
        mean[layout.numeric], deviation[layout.numeric] = column_moments(matrix.numbers, weights, n_jobs)
    return mean, deviation


def partial_moments(matrix: Matrix, weights: Array | None) -> Array:
    """Of one batch, for `merge_moments`."""
    mass = matrix.shape[0] if weights is None else weights.sum()
    if not mass:
        return np.empty((0, 3, matrix.shape[1]))
    mean, deviation = column_moments(matrix, weights)
    return np.array([[np.full(len(mean), mass), mean, mass * deviation**2]])


class Scaling(NamedTuple):
    """Indicators have mean 0 and scale 1 here, and a constant column has scale 1."""

    mean: Array
    scale: Array

    @classmethod
    def from_moments(cls, mean: Array, deviation: Array, is_indicator: Array) -> Self:
        return cls(
            np.where(is_indicator, 0.0, mean), np.where(is_indicator | (deviation == 0), 1.0, deviation)
        )

    def apply(self, matrix: Matrix) -> Matrix:
        """A scaled copy, in float64. Sparse rows are not centred, so that they stay sparse."""
        if isinstance(matrix, np.ndarray):
            scaled = matrix - self.mean
            scaled /= self.scale
            return scaled
        if isinstance(matrix, Coded):
            numeric = Scaling(*(part[matrix.layout.numeric] for part in self))
            return replace(matrix, numbers=numeric.apply(matrix.numbers))
        return type(matrix)(
            (matrix.data / self.scale[matrix.indices], matrix.indices, matrix.indptr), matrix.shape
        )

    def export(self) -> dict[str, Any]:
        return self._asdict()

    @classmethod
    def restore(cls, state: State, n_terms: int) -> Self:
        scaling = cls(*(state.array(name, (n_terms,), np.float64) for name in cls._fields))
        state.require((scaling.scale > 0).all(), "has a scale that is not positive")
        return scaling
