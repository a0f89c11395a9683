"""What all fits of the same rows share, whatever their penalty and method."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import CellError
from fastclf._core.coded import Coded
from fastclf._linear.algebra.bordered import Bordered, plus_diagonal
from fastclf._linear.algebra.packing import packing_of
from fastclf.kernels._runtime.compile import Array

from . import basis, coded_basis
from .basis import WELL_CONDITIONED, Basis, choose_standardiser
from .costs import FitCosts
from .likelihood import Likelihood
from .penalty import Penalty
from .source import BlockSource, InMemory

MIN_LEVEL_ROWS = 30  # in the sample, or the level's coefficient there is mostly noise
TYPICAL_ROWS = 256  # that show how sparse the rows are, and how uneven their weights
# Very many columns are centred on the medians of fewer rows, since sorting them would rival the fit.
MIN_TYPICAL_ROWS, TYPICAL_CELLS = 15, 1 << 17


class Training(NamedTuple):
    source: BlockSource
    n_rows: int
    n_terms: int
    class_totals: Array  # the weight of each class
    has_offset: bool
    penalty_factors: Array | None = None  # (terms,)
    bounds: Array | None = None  # (2, terms): the least and the greatest coefficients, for two classes


class Sample(NamedTuple):
    """One row in `stride`, weighted to stand for all."""

    likelihood: Likelihood
    gram: Array | Bordered
    stride: int


def _with_ridge(gram: Array | Bordered, ridge: Array | None) -> Any:
    return gram if ridge is None else plus_diagonal(gram, ridge)


class SharedState:
    """`penalty_scale` is the unit, for each term, in which a penalty acts; None promises no penalty."""

    def __init__(
        self, training: Training, has_intercept: bool, penalty_scale: Array | None, n_jobs: int | None
    ) -> None:
        classes = len(training.class_totals)
        self.training, self.outputs = training, 1 if classes == 2 else classes
        self.columns = np.arange(1 + training.n_terms) >= (0 if has_intercept else 1)
        count = min(TYPICAL_ROWS, max(MIN_TYPICAL_ROWS, TYPICAL_CELLS // len(self.columns)))
        typical = training.source.every(max(1, training.n_rows // count))
        self.typical_weights = typical.weights
        in_memory = isinstance(training.source, InMemory)
        self.costs = FitCosts(typical.matrix, training.n_rows, self.outputs, in_memory)
        self.is_cheap = self.costs.is_cheap
        # A penalty in the basis grows with the square of the gain, and must not overflow.
        max_gain = math.inf if penalty_scale is None else 2.0**100 / np.minimum(penalty_scale, 1)
        standardiser = choose_standardiser(typical, has_intercept, max_gain, n_jobs)
        self._units = np.zeros(len(self.columns))
        if penalty_scale is not None:
            self._units[1:] = standardiser.gain * penalty_scale
        self.likelihood = Likelihood(training.source, standardiser)
        self.gram: Array | Bordered | None = None  # of all the rows, once the choice of a basis has needed it

    def strengths(self, penalty: Penalty) -> tuple[Array | None, Array | None]:
        """The ridge and the lasso on each column of Z, or None for a part that the penalty lacks."""
        ridge = lasso = None
        given = self.training.penalty_factors
        factors = 1.0 if given is None else np.append(0, given)
        if penalty.shrinks and penalty.l1_ratio < 1:
            ridge = (1 - penalty.l1_ratio) / penalty.C * self._units**2 * factors
        if penalty.has_lasso:
            lasso = penalty.l1_ratio / penalty.C * self._units * factors
        return ridge, lasso

    @property
    def box(self) -> Array | None:
        """(2, size): the bounds of the coefficients of Z. A gain is a power of 2, so they are exact."""
        if self.training.bounds is None:
            return None
        return np.column_stack([[-np.inf, np.inf], self.training.bounds / self.likelihood.standardiser.gain])

    def subsample(self, stride: int, least: int) -> Likelihood | None:
        """One row in `stride`, weighted to stand for all. None if some class has fewer than `least` there."""
        rows, totals = (
            self.training.source.every(stride, self.likelihood.standardiser.n_jobs),
            self.training.class_totals,
        )
        weights = np.ones(len(rows.codes)) if rows.weights is None else rows.weights
        if np.bincount(rows.codes, weights > 0, len(totals)).min() < least:
            return None
        source = InMemory(rows._replace(weights=weights * (totals.sum() / weights.sum())))
        return Likelihood(source, self.likelihood.standardiser)

    @functools.cached_property
    def sample(self) -> Sample | None:
        """For a Hessian. None if its rows would be too few, or nearly miss a class or a level."""
        stride, rarest = self.costs.sample_stride, packing_of(self.costs.sample_rows).rarest_share
        if not stride or rarest * self.training.n_rows < stride * MIN_LEVEL_ROWS:
            return None
        try:
            likelihood = self.subsample(stride, len(self.columns))
            return None if likelihood is None else Sample(likelihood, likelihood.gram(), stride)
        except CellError:  # the pass over all the rows will report it, at its true row
            return None

    @functools.cached_property
    def by_column(self) -> Any:
        """Sparse rows in memory, as CSC."""
        assert isinstance(self.training.source, InMemory)
        matrix: Any = self.training.source.block.matrix
        return matrix.tocsc()

    @property
    def plain_basis(self) -> Basis:
        return Basis(self.likelihood.standardiser, self.columns)

    def conditioned_basis(self, ridge: Array | None) -> Basis:
        """One in which a Hessian keeps its digits. Without a ridge, it leaves out collinear columns."""
        if ridge is not None and self.likelihood.extent.size:  # a pivot is never less than its ridge
            diagonal = self.training.class_totals.sum() / 4 * self.likelihood.extent**2
            if (ridge > WELL_CONDITIONED * diagonal)[1:].all():
                return self.plain_basis
        bases, sample = coded_basis if isinstance(self.costs.sample_rows, Coded) else basis, self.sample
        if sample is not None and bases.is_well_conditioned(_with_ridge(sample.gram, ridge), self.columns):
            return self.plain_basis  # columns that are independent in some of the rows are so in all
        if self.gram is None:
            self.gram = self.likelihood.gram()
        gram = _with_ridge(self.gram, ridge)
        if not np.isfinite(gram.diagonal()).all():
            raise ValueError("The sums of squares of X overflow. Rescale X or the weights.")
        return bases.conditioned_basis(self.likelihood, gram, self.columns, ridge is not None)

    @property
    def signature(self) -> Array:
        """Equal for two sets of rows only if a Hessian of one is in the right units for the other."""
        standardiser = self.likelihood.standardiser
        return np.concatenate([self.training.class_totals, standardiser.centre, standardiser.gain])
