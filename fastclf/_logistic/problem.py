"""From rows and a penalty to coefficients: chooses the basis, the start and the method."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from .._input.arrays import CellError
from .._memory import require_memory
from ..kernels._compile import Array
from .basis import TYPICAL_ROWS, Basis, choose_reader, full_rank_basis, is_well_conditioned, orthogonalising
from .firth import FirthObjective
from .likelihood import Derivatives, Likelihood, row_work
from .newton import Point, Result, Stopping, minimise
from .objective import Objective, WideObjective
from .penalty import Penalty
from .separation import maximise
from .source import InMemory, Source
from .wide import Preconditioner
from .working_sets import minimise_by_working_sets

# The most coefficients for which a Hessian is formed. Without a penalty, more depends on having one.
MAX_PENALISED_SIZE, MAX_UNPENALISED_SIZE = 2000, 5000

# A large fit starts from the solution and the Hessian of one row in so many. Primes miss most periods.
STRIDES = (31, 17, 11, 7)
MIN_SAMPLE_ROWS, MAX_SAMPLE_BYTES = 2000, 32 << 20
WANTED_ROWS_PER_COEFFICIENT, MIN_ROWS_PER_COEFFICIENT = 100, 5
SAMPLE_STOPPING = Stopping(tol=1e-2, max_iter=60, ends_exact=False)

CHEAP_WORK = 3e6  # multiply-adds: a pass this small takes no longer than the Python around it
MAX_HESSIAN_COST = 30.0  # in gradient passes; counting more would trade Hessians for too many iterations


class Training(NamedTuple):
    source: Source
    n_rows: int
    n_terms: int
    class_totals: Array  # the weight of each class
    has_offset: bool


class Warm(NamedTuple):
    """What an earlier fit can lend to the next."""

    coefficients: Array  # of the design's columns
    derivatives: Derivatives | None = None  # near there, in the basis of any problem with this signature
    signature: Any = None


class Solution(NamedTuple):
    theta: Array  # in the basis
    basis: Basis
    objective: Objective  # under separation, that of the limit
    result: Result
    unbounded: Array  # (count, outputs, size): the directions in which the likelihood rises without end

    @property
    def coefficients(self) -> Array:
        """Of the design's columns. What the objective leaves open is made to sum to zero over the classes."""
        theta = self.basis.to_design(self.theta)
        if len(theta) > 1:
            columns = slice(None) if self.objective.lasso is None else slice(1)
            theta[:, columns] -= theta[:, columns].mean(axis=0)
        return theta


class _Sample(NamedTuple):
    likelihood: Likelihood
    gram: Array


def _sample_stride(n: int, size: int, classes: int) -> int:
    """0 if a sample would not pay."""
    count = (classes - 1) * size
    wanted = max(MIN_SAMPLE_ROWS, WANTED_ROWS_PER_COEFFICIENT * count)
    stride = next((stride for stride in STRIDES if n >= stride * wanted), STRIDES[-1])
    stride = max(stride, 8 * n * size // MAX_SAMPLE_BYTES | 1)
    return stride if n >= stride * max(MIN_SAMPLE_ROWS, MIN_ROWS_PER_COEFFICIENT * count) else 0


class Problem:
    """Holds what fits of the same rows under different penalties can share.

    `penalty_scale` is the unit, for each term, in which a penalty acts; None promises no penalty.
    """

    def __init__(
        self,
        training: Training,
        has_intercept: bool,
        penalty_scale: Array | None,
        stopping: Stopping,
        n_jobs: int | None,
    ) -> None:
        self.training, self._stopping = training, stopping
        n, classes, size = training.n_rows, len(training.class_totals), 1 + training.n_terms
        self._outputs = 1 if classes == 2 else classes
        self._columns = np.arange(size) >= (not has_intercept)
        limit = MAX_UNPENALISED_SIZE if penalty_scale is None else MAX_PENALISED_SIZE
        self.is_wide = (classes - 1) * training.n_terms > limit
        require_memory(
            8 * 20 * self._outputs * size, f"Fitting {self._outputs * size:,} coefficients", "Use fewer."
        )

        self._stride = 0 if self.is_wide else _sample_stride(n, size, classes)
        self._typical = training.source.every(max(1, n // TYPICAL_ROWS))
        # A penalty in the basis grows with the square of the gain, and must not overflow.
        max_gain = math.inf if penalty_scale is None else 2.0**100 / np.minimum(penalty_scale, 1)
        reader = choose_reader(self._typical, has_intercept, max_gain, n_jobs)
        self._units = np.append(0.0, reader.gain * (0 if penalty_scale is None else penalty_scale))
        self._likelihood = Likelihood(training.source, reader)

    @functools.cached_property
    def _sample(self) -> _Sample | None:
        """Some rows, weighted to stand for all; unless they would be too few, or nearly miss a class."""
        if not self._stride:
            return None
        rows, totals = self.training.source.every(self._stride), self.training.class_totals
        weights = np.ones(len(rows.codes)) if rows.weights is None else rows.weights
        if np.bincount(rows.codes, weights > 0, len(totals)).min() < len(self._columns):
            return None
        source = InMemory(rows._replace(weights=weights * (totals.sum() / weights.sum())))
        sample = Likelihood(source, self._likelihood.reader)
        try:
            return _Sample(sample, sample.gram())
        except CellError:  # the pass over all the rows will report it, at its true row
            return None

    @functools.cached_property
    def _gram(self) -> Array:
        return self._likelihood.gram()

    def _basis(self, ridge: Array | None, has_lasso: bool) -> Basis:
        plain = Basis(self._likelihood.reader, self._columns)
        if self.is_wide or has_lasso:
            return plain
        penalty = 0 if ridge is None else np.diag(ridge)
        if self._sample is not None and is_well_conditioned(self._sample.gram + penalty, self._columns):
            return plain  # columns that are independent in some of the rows are so in all
        gram = self._gram + penalty
        if not np.isfinite(gram).all():
            raise ValueError("The sums of squares of X overflow. Rescale X or the weights.")
        if ridge is None:
            return full_rank_basis(self._likelihood, gram, self._columns)
        if is_well_conditioned(gram, self._columns):
            return plain
        return plain._replace(rotation=orthogonalising(gram, self._columns, gram[0, 0]))

    def _work(self, pairs: int) -> float:
        return self.training.n_rows * row_work(self._typical.matrix, self._outputs, pairs)

    def _hessian_cost(self) -> float:
        outputs, size = self._outputs, len(self._columns)
        work = self._work(max(1, outputs * (outputs - 1) // 2)) + (outputs * size) ** 3 / 2
        if work < CHEAP_WORK or not isinstance(self.training.source, InMemory):
            return 1.0  # reading the blocks is what costs
        return min(MAX_HESSIAN_COST, work / (self._work(0) + CHEAP_WORK / 2))

    def objective(self, penalty: Penalty) -> tuple[Objective, Basis]:
        ridge = lasso = None
        if penalty.shrinks and penalty.l1_ratio < 1:
            ridge = (1 - penalty.l1_ratio) / penalty.C * self._units**2
        if penalty.has_lasso:
            lasso = penalty.l1_ratio / penalty.C * self._units
        basis = self._basis(ridge, penalty.has_lasso)
        free = np.tile(basis.kept, (self._outputs, 1))
        if self.is_wide:
            size = len(self._columns)
            has_blocks = self._outputs > 1 and size <= MAX_PENALISED_SIZE and self._outputs * size**2 < 1e8
            work = self._work(self._outputs) + self._outputs * size**3
            rough_inverse = Preconditioner(work / (self._work(0) + CHEAP_WORK) if has_blocks else math.inf)
            return WideObjective(
                self._likelihood, free, ridge, lasso, 1.0, self._stopping.tol, rough_inverse
            ), basis
        if self._outputs > 1:
            free[0, : len(basis.kept) if lasso is None else 1] = False
        likelihood = basis.apply(self._likelihood)
        if penalty.firth:
            return FirthObjective(likelihood, free), basis
        cost = self._hessian_cost() if basis.rotation is None else 1.0
        return Objective(likelihood, free, basis.apply_to_ridge(ridge), lasso, cost), basis

    def _null_model(self) -> tuple[Array, float]:
        """The best intercepts alone, and their loss. Neither takes an offset into account."""
        totals = self.training.class_totals
        shares = (
            np.maximum(totals / totals.sum(), 1e-30) if self._columns[0] else 1 / len(totals) + 0 * totals
        )
        theta = np.zeros((self._outputs, len(self._columns)))
        theta[:, 0] = np.log(shares / shares[0])[-self._outputs :]
        return theta, float(-(totals * np.log(shares)).sum())

    def null_loss(self) -> float:
        theta, loss = self._null_model()
        if not self.training.has_offset:
            return loss
        free = np.ones((self._outputs, 1), bool)
        free[0] = self._outputs == 1
        objective = Objective(self._likelihood.with_columns(np.arange(0)), free)
        point = objective.at(theta[:, :1], True)
        return minimise(objective, point, Stopping(1e-10, 200)).point.loss if self._columns[0] else point.loss

    def _on_sample(self, objective: Objective, theta: Array, descend: bool) -> tuple[Array, Any]:
        """The sample's solution if `descend`, else `theta`; and the sample's curvature there."""
        if self._sample is None:
            return theta, None
        # A fraction of a row for each column keeps a level that is rare in the sample from running off.
        extent = np.maximum(self._sample.likelihood.extent, 1.0)
        prior = 0.01 * self._stride * self.training.class_totals.sum() / self.training.n_rows * extent**2
        ridge = prior if objective.ridge is None else prior + objective.ridge
        rough = dataclasses.replace(objective, likelihood=self._sample.likelihood, ridge=ridge)
        if descend:
            theta = minimise(rough, rough.at(theta, True), SAMPLE_STOPPING).point.theta
        return theta, rough.at(theta, True).curvature

    @property
    def _signature(self) -> Array:
        """Equal for two problems only if a Hessian of one is in the right units for the other."""
        reader = self._likelihood.reader
        return np.concatenate([self.training.class_totals, reader.centre, reader.gain])

    def warm_start(self, solution: Solution) -> Warm:
        is_plain = solution.basis.rotation is None and not len(solution.unbounded)
        derivatives = solution.objective.without_penalty(solution.result.point) if is_plain else None
        return Warm(solution.coefficients, derivatives, self._signature)

    def _start(self, objective: Objective, basis: Basis, warm: Warm | None) -> tuple[Point, Any]:
        """A first point, and maybe a curvature to borrow there. Only the speed depends on either."""
        null, null_loss = self._null_model()
        theta, borrowed = null, None
        if self._stopping.max_iter == 0 and warm is None:
            return objective.at(0 * null, True), None
        if warm is not None:
            theta = basis.from_design(warm.coefficients)
            if self._outputs > 1:
                theta -= theta[0] * ~objective.free[0]
        if type(objective) is Objective and basis.rotation is None:
            known = warm.derivatives if warm and np.array_equal(warm.signature, self._signature) else None
            if known is None or objective.hessian_cost <= 1:
                theta, borrowed = self._on_sample(objective, theta, descend=warm is None)
            elif known.hessian is not None:
                theta, borrowed = objective.step_from(theta, known)
            # Otherwise this is the second fit of a path, and a Hessian of all the rows will serve the rest.
            has_equal_odds = theta is null and self._outputs == 1 and not self.training.has_offset
            if has_equal_odds and "_gram" in vars(self):  # then the Hessian is a multiple of that
                hessian = self._gram / math.cosh(null[0, 0] / 2) ** 2
                return objective.at(null, False)._replace(curvature=objective.curvature(hessian)), None
        point = objective.at(theta, borrowed is None)
        if theta is null:
            return point, borrowed
        if self.training.has_offset or isinstance(objective, FirthObjective):
            null_loss = objective.at(null, False).value
        return (point, borrowed) if point.value <= null_loss else (objective.at(null, True), None)

    def solve(self, penalty: Penalty, warm: Warm | None = None) -> Solution:
        with np.errstate(over="ignore", invalid="ignore", under="ignore", divide="ignore"):
            objective, basis = self.objective(penalty)
            bounded = np.empty((0, *objective.free.shape))
            if not objective.free.any():
                raise ValueError(
                    "Every column of X is zero and there is no intercept: nothing can be fitted."
                )
            stopping = self._stopping._replace(ends_exact=self._stopping.ends_exact and not penalty.has_lasso)
            if self._work(self._outputs**2) < CHEAP_WORK:  # one more iteration costs nothing
                stopping = stopping._replace(tol=stopping.tol * 1e-3)
            start, borrowed = self._start(objective, basis, warm)
            if not penalty.shrinks and not penalty.firth:
                stopping = stopping._replace(negligible_loss=1e-9 * self.training.class_totals.sum())
                if not self.is_wide:
                    maximum = maximise(objective, start, stopping, borrowed)
                    return Solution(
                        maximum.theta, basis, maximum.objective, maximum.result, maximum.unbounded
                    )
            if self.is_wide and penalty.has_lasso:
                result = minimise_by_working_sets(objective, start, stopping)
            else:
                result = minimise(objective, start, stopping, borrowed)
        return Solution(result.theta, basis, objective, result, bounded)
