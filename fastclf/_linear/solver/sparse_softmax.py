"""An L2 fit of several classes on sparse rows in memory, whose coefficients may outnumber the entries of X.

Work on vectors then rivals the passes, so all of it is compiled, and stays in the kernels' tables. The Newton
loop sees a table through its transpose. Gradients are float64. Steps are found in float32 if that is safe.
"""

from typing import Any

import numpy as np

from fastclf._linear.algebra.products import dot
from fastclf.kernels._linear.passes.sparse import Sparse
from fastclf.kernels._linear.passes.sparse_softmax import (
    WIDTH,
    ConjugateTables,
    advance,
    bend_rows,
    differentiate_rows,
    finish,
    measure_columns,
    multiply_columns,
    turn,
)
from fastclf.kernels._runtime.compile import Array, Kernel
from fastclf.kernels._runtime.threads import run_tasks

from .likelihood import targets_of
from .matrix_free import MAX_PRODUCTS, residual_target
from .newton import Point
from .source import Block

TASK_CELLS = 1 << 19  # of a table, that one task gathers
# Rounding in float32 must stay below the ridge, and every sum well inside its range.
SINGLE_CONDITION, SINGLE_RANGE, SINGLE_ACCURACY = 1e6, 1e10, 1e-4
MAX_MOVE = 2.0  # of a score, by one coefficient in one step
MIN_GAIN = 0.2  # the share of its promise that a step must keep when it is cut to such moves


class _Lines:
    """The rows of Z or of Z', in tasks of equal work."""

    def __init__(self, matrix: Any, width: int, n_jobs: int | None) -> None:
        self.matrix, self._n_jobs = Sparse(matrix.indptr, matrix.indices, matrix.data), n_jobs
        work = (matrix.indptr + 2 * np.arange(len(matrix.indptr))) * width
        marks = np.searchsorted(work, np.arange(0, work[-1], TASK_CELLS))
        self._bounds, self._work = np.unique(np.append(marks, matrix.shape[0])), float(work[-1])
        self.tasks = len(self._bounds) - 1

    def run(self, task: Kernel, *args: Any) -> None:
        run_tasks(task, self.tasks, (self._bounds, *args), work=self._work, n_jobs=self._n_jobs)


class SparseSoftmax:
    """loss + ridge theta² / 2, for coefficients that sum to zero over the classes."""

    hessian_cost = 1.0

    def __init__(
        self, block: Block, classes: int, ridge: Array, has_intercept: bool, tol: float, n_jobs: int | None
    ) -> None:
        from scipy import sparse

        n, self.width = len(block.codes), -(-classes // WIDTH) * WIDTH
        Z = sparse.hstack([sparse.csr_array(np.ones((n, 1))), block.matrix], "csr", np.float64)
        by_column = Z.T.tocsr()
        self.rows, self.columns = _Lines(Z, self.width, n_jobs), _Lines(by_column, self.width, n_jobs)
        self.classes, self.ridge, self.has_intercept, self.tol = classes, ridge, has_intercept, tol
        self.targets = targets_of(block, classes)
        self.extent = abs(by_column).max(axis=1).toarray().ravel()

        squares = by_column.power(2) @ (np.ones(n) if block.weights is None else block.weights)
        is_safe = (squares[1:] < SINGLE_CONDITION * ridge[1:]).all() and squares[0] > 1 / SINGLE_RANGE
        is_safe = is_safe and ridge[1:].min() > 1 / SINGLE_RANGE and (squares + ridge).max() < SINGLE_RANGE
        self.dtype = np.float32 if is_safe else np.float64
        self._residuals = np.empty((n, self.width))
        self.bent = self._residuals.reshape(-1).view(self.dtype)[: n * self.width].reshape(n, -1)  # scratch
        self.search = ConjugateTables(*np.zeros((6, len(ridge), self.width), self.dtype))

    def padded(self, theta: Array) -> Array:
        """From (classes, size) to what `at` takes."""
        table = np.zeros((theta.shape[1], self.width))
        table[:, : self.classes] = (theta - theta.mean(axis=0)).T
        return table.T

    def at(self, theta: Array, with_curvature: bool) -> Point:
        rows, columns, table = self.rows, self.columns, np.ascontiguousarray(theta.T)
        chances, losses = np.empty(self._residuals.shape, self.dtype), np.empty(rows.tasks)
        rows.run(
            differentiate_rows,
            rows.matrix,
            self.targets,
            self.classes,
            table,
            chances,
            self._residuals,
            losses,
        )
        gradient, dots = np.empty(table.shape), np.empty((columns.tasks, 2))
        columns.run(multiply_columns, columns.matrix, self._residuals, self.ridge, table, gradient, dots)
        loss = float(losses.sum())
        return Point(theta, loss, loss + dots[:, 1].sum() / 2, gradient.T, _ProductCurvature(self, chances))

    def slope(self, point: Point, step: Array) -> float:
        return dot(point.gradient.T, step.T)


class _ProductCurvature:
    """Conjugate gradients, preconditioned as by `Diagonal`."""

    is_singular, step_share = False, 1.0

    def __init__(self, function: SparseSoftmax, chances: Array) -> None:
        self._function, self._chances = function, chances
        self._shares = ((np.arange(function.width) < function.classes) / function.classes).astype(
            function.dtype
        )

    def step(self, point: Point) -> Array:
        function, search = self._function, self._function.search
        self._measure()
        unit = max(point.gradient.max(), -point.gradient.min(), 1e-300)
        np.multiply(point.gradient.T, -1 / unit, out=search.residual, casting="same_kind")
        search.step[:] = search.direction[:] = 0
        size = self._advance(0.0)
        target = residual_target(size * unit**2, point.value, function.tol) / unit**2
        target, kept = max(target, size * SINGLE_ACCURACY**2 * (function.dtype is np.float32)), 0.0
        gain = 0.0  # the fall in the objective that the step promises, to first order
        for _ in range(MAX_PRODUCTS):
            if not size > target:
                break
            function.columns.run(turn, search, kept)
            curvature = self._multiply()
            if not curvature > 0:
                break
            gain += size**2 / curvature
            size, last_size = self._advance(size / curvature), size
            kept = size / last_size
        # Far from the minimum some coefficients of rare classes overshoot, and would shorten the whole step.
        step = self._finish(unit, MAX_MOVE / np.maximum(function.extent, 1e-300))
        if not -function.slope(point, step) > MIN_GAIN * gain * unit**2:
            step = self._finish(unit, np.full(len(function.extent), np.inf))
        return step

    def _finish(self, unit: float, limits: Array) -> Array:
        function, step = self._function, np.empty(self._function.search.step.shape)
        function.columns.run(finish, function.search.step, unit, limits, function.classes, step)
        return step.T

    def _measure(self) -> None:
        function, chances, columns = self._function, self._chances, self._function.columns
        search, args = function.search, (columns.matrix, function.targets, chances, function.ridge)
        mass: Array = np.full(function.width, np.inf, function.dtype)
        if function.has_intercept:
            measure_columns(0, np.arange(2), *args, mass, search)
            np.divide(1, search.inverses[0], out=mass, where=search.inverses[0] > 0)
        columns.run(measure_columns, *args, mass, search)
        search.means[0], search.inverses[0] = 0, 1 / mass

    def _multiply(self) -> float:
        """Leave the Hessian times the direction in `scratch`, and return the curvature along it."""
        function, search = self._function, self._function.search
        rows, columns, dots = function.rows, function.columns, np.empty((function.columns.tasks, 2))
        rows.run(bend_rows, rows.matrix, function.targets, self._chances, search.direction, function.bent)
        columns.run(
            multiply_columns,
            columns.matrix,
            function.bent,
            function.ridge,
            search.direction,
            search.scratch,
            dots,
        )
        return float(dots[:, 0].sum())

    def _advance(self, length: float) -> float:
        """Leave the preconditioned residual in `scratch`, and return its product with the residual."""
        function, search = self._function, self._function.search
        constant = search.residual[0] - length * search.scratch[0]
        constant[: function.classes] -= constant[: function.classes].mean()
        sums = np.empty((function.columns.tasks, function.width + 1))
        function.columns.run(advance, search, length, constant, self._shares, sums)
        lost = sums[:, : function.classes].sum(axis=0)
        search.scratch[0, : function.classes] -= lost - lost.mean()
        return float(sums[:, -1].sum())

    def learn(self, before: Point, after: Point) -> None:
        pass
