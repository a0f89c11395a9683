"""A lasso in a few chosen coefficients, from contiguous copies of their columns.

A coefficient is named by its position in `theta.ravel()`. The Newton loop sees the chosen ones as one row.
"""

import functools
import itertools
from typing import Any

import numpy as np

from fastclf._linear.algebra.products import dot
from fastclf.kernels._linear.gram import LANES, PANEL_ROWS
from fastclf.kernels._linear.passes.column_copies import (
    GATHERED_ROWS,
    Chosen,
    Fitted,
    column_derivatives,
    gather,
)
from fastclf.kernels._linear.passes.column_hessian import GROUP_BYTES, LEAST_FLOAT32_WEIGHT, hessian_rows
from fastclf.kernels._linear.passes.links import Binary, Softmax
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import run_tasks

from .costs import CHEAP_WORK
from .likelihood import Likelihood, targets_of
from .newton import Point
from .objective import Objective, lasso_slope
from .proximal import LassoQuadratic
from .source import Block

MAX_COPIED_BYTES = 256 << 20  # a larger working set is read from X itself
TASK_ROWS = 8 * PANEL_ROWS  # a few hundred columns of so many rows stay in L2 between their two uses
COPIED_ENTRY_WORK = 12  # of a pass, for each row and coefficient
MAX_HESSIAN_COST = 5.0  # in passes. Nothing corrects an old Hessian here, so it is never kept for long
SPARE_ROWS = 64  # of a Hessian, for the coefficients that leave zero after it is made
# A Hessian in float32 only steers. It will do while each pivot, as a share of its diagonal entry, is far
# above the damping that hides its rounding.
FLOAT32_DAMPING, LEAST_FLOAT32_PIVOT = 1e-6, 1e-3


def hessian_work(n_rows: int, count: int) -> float:
    return n_rows * count**2 / 2 + count**3 / 2


class Copies:
    """The columns of Z that have been asked for. When their room is full, they start again."""

    def __init__(self, likelihood: Likelihood, block: Block) -> None:
        self.likelihood, self.block = likelihood, block
        size = 1 + len(likelihood.standardiser.gain)
        self.padded_rows = -(-len(block.codes) // PANEL_ROWS) * PANEL_ROWS
        width = self.padded_rows + 2 * LANES  # the gap keeps one row of the columns out of one cache set
        self.values = np.zeros((min(size, MAX_COPIED_BYTES // (8 * width)), width))
        self._slots, self._used = np.full(size, -1), 0
        self.hessian_dtype: type = np.float32  # until that has once fallen short

    @functools.cached_property
    def _by_column(self) -> Any:
        matrix: Any = self.block.matrix
        return matrix.tocsr().tocsc()

    def slots_of(self, columns: Array) -> Array:
        """The rows of `values` that hold these columns, until the next call."""
        missing = np.unique(columns[self._slots[columns] < 0])
        if self._used + len(missing) > len(self.values):
            self._slots[:], self._used, missing = -1, 0, np.unique(columns)
        if len(missing):
            self._slots[missing] = self._used + np.arange(len(missing))
            self._copy(missing, self.values[self._used : self._used + len(missing)])
            self._used += len(missing)
        return self._slots[columns]

    def _copy(self, columns: Array, target: Array) -> None:
        matrix, n, standardiser = self.block.matrix, len(self.block.codes), self.likelihood.standardiser
        if columns[0] == 0:
            target[0, :n], columns, target = 1.0, columns[1:], target[1:]
        terms = columns - 1
        centre, gain = standardiser.centre[terms], standardiser.gain[terms]
        if isinstance(matrix, np.ndarray):
            args = (matrix, terms, centre, gain, target)
            run_tasks(gather, -(-n // GATHERED_ROWS), args, work=16 * target.size, n_jobs=standardiser.n_jobs)
        else:
            target[:, :n] = (self._by_column[:, terms].T.toarray() - centre[:, None]) * gain[:, None]


class ColumnObjective:
    """loss + ridge theta² / 2 + lasso |theta|, with every coefficient that is not chosen at zero."""

    def __init__(self, copies: Copies, whole: Objective) -> None:
        outputs, ridge, lasso, self._extent = len(whole.free), whole.ridge, whole.lasso, whole.extent
        assert lasso is not None
        self._damping = whole.damping
        self.copies, self._outputs = copies, outputs
        self._strengths = np.zeros(len(lasso)) if ridge is None else ridge, lasso
        self._link = (Binary if outputs == 1 else Softmax)(np.empty((outputs, 0)))
        self._targets = targets_of(copies.block, outputs)
        self.hessian_cost = 1.0
        self.latest_curvature: ColumnCurvature | None = None
        self._latest: tuple[Array, Array] = np.empty(0), np.empty(0)  # a theta, and its residuals

    def choose(self, coefficients: Array) -> None:
        """Curvatures stay usable if the earlier choice is the start of this one."""
        outputs, columns = np.divmod(coefficients, len(self._strengths[1]))
        self.chosen = Chosen(self.copies.values, self.copies.slots_of(columns), outputs)
        self.ridge, self.lasso = (strength[columns] for strength in self._strengths)
        self.extent, self.damping = self._extent[columns], self._damping[columns]
        self.magnitudes = self.copies.likelihood.extent[columns]

    def at(self, theta: Array, with_curvature: bool) -> Point:
        rows, outputs, count = self.copies.padded_rows, self._outputs, theta.size
        tasks, work = -(-rows // TASK_ROWS), COPIED_ENTRY_WORK * rows * count
        state = np.empty((outputs + (outputs > 1), rows))
        fitted = Fitted(np.empty(tasks), np.empty((tasks, count)), np.zeros((outputs, rows)), state)
        args = (TASK_ROWS, self.chosen, theta[0], self._targets, self._link, fitted)
        run_tasks(
            column_derivatives, tasks, args, work=work / 8, n_jobs=self.copies.likelihood.standardiser.n_jobs
        )
        self._latest = theta, fitted.residuals
        loss, pull = float(fitted.loss.sum()), self.ridge * theta
        value = loss + dot(theta, pull) / 2 + dot(self.lasso, abs(theta))
        curvature = None
        if with_curvature:
            curvature = self.latest_curvature = ColumnCurvature(self, state)
            cost = 1 + hessian_work(rows, int(np.count_nonzero(theta))) / (work + 2 * CHEAP_WORK)
            self.hessian_cost = min(cost, MAX_HESSIAN_COST)
        return Point(theta, loss, value, fitted.gradient.sum(axis=0) + pull, curvature)

    def slope(self, point: Point, step: Array) -> float:
        return lasso_slope(point, step, self.lasso)

    def residuals(self, point: Point) -> Array:
        """The derivative of the loss in each score, (outputs, padded rows)."""
        if self._latest[0] is not point.theta:
            self.at(point.theta, False)
        return self._latest[1]


class ColumnCurvature:
    """The Hessian at one point. A coefficient gets its row only when it is nonzero, or pulled from zero."""

    is_singular, step_share = False, 1.0

    def __init__(self, objective: ColumnObjective, state: Array) -> None:
        self._objective, self._state = objective, state
        self._start(objective.copies.hessian_dtype)

    def _start(self, dtype: type) -> None:
        self._objective.copies.hessian_dtype = dtype
        self._like: Array = np.empty(0, dtype)
        self._is_float32 = dtype is np.float32
        self._included = np.empty(0, np.int64)  # places among the chosen, in the order of the Hessian
        self._model = LassoQuadratic(np.empty((0, 0)))

    def step(self, point: Point) -> Array:
        (theta,), (gradient,), lasso = point.theta, point.gradient, self._objective.lasso
        wanted = (theta != 0) | (abs(gradient) > lasso)
        wanted[self._included] = False
        if wanted.any():
            self._include(np.flatnonzero(wanted))
            if self._is_float32 and not self._is_in_range_of_float32():
                return self._step_in_float64(point)
        step, included = np.zeros(point.theta.shape), self._included
        step[0, included] = self._model.step(
            theta[included], gradient[included], lasso[included], point.value
        )
        if self._is_float32 and self._model.least_pivot < LEAST_FLOAT32_PIVOT:
            return self._step_in_float64(point)
        return step

    def _step_in_float64(self, point: Point) -> Array:
        self._start(np.float64)
        return self.step(point)

    def _is_in_range_of_float32(self) -> bool:
        """Whether nothing overflowed, and the weights that were dropped would add less than the damping."""
        diagonal, extent = self._model.hessian.diagonal()[: len(self._included)], self._objective.magnitudes
        dropped = LEAST_FLOAT32_WEIGHT * self._state.shape[1] * (1 + extent[self._included] ** 2)
        return bool(((dropped < FLOAT32_DAMPING * diagonal) & (diagonal < np.inf)).all())

    def _include(self, places: Array) -> None:
        objective, first = self._objective, len(self._included)
        copies, slots, outputs = objective.chosen
        places = places[np.argsort(outputs[places], kind="stable")]
        self._included = included = np.append(self._included, places)
        count, known = len(included), self._model.hessian
        if count > len(known):
            self._model = LassoQuadratic(np.empty((count + SPARE_ROWS, count + SPARE_ROWS)))
            self._model.hessian[:first, :first] = known[:first, :first]

        chosen = Chosen(copies, slots[included], outputs[included])
        changes = 1 + np.flatnonzero(chosen.outputs[1:] != chosen.outputs[:-1])
        runs = sorted({0, first, count, *changes.tolist()})
        spans = [(start, stop) for start, stop in itertools.pairwise(runs) if start >= first]
        size = GROUP_BYTES // self._like.itemsize
        groups = [(top, min(top + size, stop)) for start, stop in spans for top in range(start, stop, size)]
        longest_first = np.array(groups[::-1], np.int64)
        args = (longest_first, np.array(runs, np.int64), chosen, self._state, self._like, self._model.hessian)
        work = self._state.shape[1] * len(places) * count / 8
        run_tasks(
            hessian_rows, len(groups), args, work=work, n_jobs=objective.copies.likelihood.standardiser.n_jobs
        )
        entries = np.arange(first, count)
        self._model.hessian[entries, entries] += objective.ridge[places]
        self._model.damp(first, count, FLOAT32_DAMPING if self._is_float32 else objective.damping[places])

    def learn(self, before: Point, after: Point) -> None:
        pass
