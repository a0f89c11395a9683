"""Rough inverses of a Hessian that is too large to form."""

import math

import numpy as np

from fastclf._linear.algebra.cholesky import damped_factor
from fastclf._linear.algebra.products import dot
from fastclf.kernels._linear.factors.cholesky import solve_each
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import map_on_threads, run_tasks

from .costs import CHEAP_WORK, FitCosts
from .diagonal import diagonal_metric
from .directions import Secants
from .likelihood import Operator, class_threads
from .newton import NOISE_DECREMENT, Point

DIAGONAL_USES, MAX_DIAGONAL_USES = 4, 40  # the Hessian settles, so each diagonal serves longer than the last
MAX_BLOCK_SIZE, MAX_BLOCK_CELLS = 4100, 1e8  # room for an embedding of 4,096, and 800 MB in all
# A sample's eigenvalues stray by about twice the root of its columns over its rows.
BLOCK_ROWS_PER_COLUMN, MIN_BLOCK_ROWS = 6, 2000
RARE_SHARE = 1e-4  # of the constant's curvature: a column with less in the sample may just have been missed
FIRST_SHARE = 0.5  # of those rows, for the first blocks of several classes, which are soon out of date
CELL_WORK = 200  # of copying and clearing a block
EARLY_COST = 12  # in passes: what blocks nearly always save, so those that cost less are made at once
STALE_FALL, STALE_PATIENCE = 0.03, 0.6  # of the objective, and of the blocks' cost, since they were made
BINARY_STALE_FALL = 0.5  # two classes weigh the rows much alike until they are nearly separated
# Blocks that have served so long, and so many times their cost, are too rough.
SLOW_USES, SLOW_PATIENCE = 60, 8
FAIR_DIAGONAL_SCALE = 0.5  # above it, as on sparse rows, the scale is mostly noise and costs steps
KNOWN_PACE_ERROR = 1e-3  # a fit that has gained three digits has shown how fast it converges


class Preconditioner:
    """It starts as a diagonal. Each class's own block does far better, but costs several passes.

    So blocks are made once about that many have been spent, if as many are still to come. They are made again
    if the objective has since fallen far, or from more rows if the fit drags on.
    """

    def __init__(self, costs: FitCosts, n_jobs: int | None, blocks: bool = True) -> None:
        self._has_blocks = (
            blocks and costs.size <= MAX_BLOCK_SIZE and costs.outputs * costs.size**2 <= MAX_BLOCK_CELLS
        )
        self._costs, self._rows = costs, max(MIN_BLOCK_ROWS, BLOCK_ROWS_PER_COLUMN * costs.size)
        self._factors, self._n_jobs = np.empty(0), n_jobs
        self._value = math.inf  # of the objective, where the blocks were made
        self._diagonal_expiry = self._made_at = self.uses = 0

    @property
    def _has_factors(self) -> bool:
        return len(self._factors) > 0

    def scale(self, secants: Secants) -> float:
        """The factor that makes up for what it leaves out: the ties between columns, or between classes."""
        if self._has_factors:
            return secants.scale(self.solve) if self._costs.outputs > 1 else 1.0
        scale = secants.scale(self.solve)
        return scale if scale < FAIR_DIAGONAL_SCALE else 1.0

    @property
    def block_cost(self) -> float:
        """In passes."""
        costs = self._costs
        if not self._has_blocks:
            return math.inf
        drawn = costs._replace(n_rows=min(self._rows, costs.n_rows), outputs=1)
        work = drawn.of_pass(1) + costs.size**3 / 2 + CELL_WORK * costs.size**2 + 4 * CHEAP_WORK
        return 1 + costs.outputs * work / (costs.of_pass() + CHEAP_WORK)

    def update(self, operator: Operator, ridge: Array, has_intercept: bool, point: Point, tol: float) -> None:
        """`point` is where the operator was made."""
        self._first, age, cost = int(not has_intercept), self.uses - self._made_at, self.block_cost
        value = point.value
        if not self._has_factors:
            is_due = age >= cost - EARLY_COST
        else:
            has_fallen = (
                value < (1 - (BINARY_STALE_FALL if self._costs.outputs == 1 else STALE_FALL)) * self._value
            )
            is_due = age >= (STALE_PATIENCE * cost if has_fallen else max(SLOW_USES, SLOW_PATIENCE * cost))
        if is_due and self._uses_left(point, tol) > cost:
            if self._has_factors and not has_fallen:
                self._rows = min(2 * self._rows, self._costs.n_rows)
            self._make_blocks(operator, ridge)
            self._made_at, self._value = self.uses, value
        elif not self._has_factors and self.uses >= self._diagonal_expiry:
            self._diagonal = diagonal_metric(operator, ridge, has_intercept)
            self._diagonal_expiry = self.uses + min(4 * self.uses + DIAGONAL_USES, MAX_DIAGONAL_USES)

    def _uses_left(self, point: Point, tol: float) -> float:
        """If each use goes on gaining as many digits as the average one has."""
        if not self.uses:
            return math.inf
        error = math.sqrt(abs(dot(point.gradient, self.solve(point.gradient))) / max(point.value, 1e-300))
        if not 0 < error < KNOWN_PACE_ERROR:
            return math.inf
        return self.uses * math.log(max(tol, NOISE_DECREMENT) / error) / math.log(error)

    def _make_blocks(self, operator: Operator, ridge: Array) -> None:
        share, first = self._rows / self._costs.n_rows, self._first
        share *= 1 if self._has_factors or self._costs.outputs == 1 else FIRST_SHARE
        self._factors = np.empty(0)
        blocks = operator.blocks(share)
        diagonals = np.einsum("kjj->kj", blocks)
        # Without much of a ridge, the step of a column that the sample missed would be wild.
        if share < 1 and (diagonals + ridge < RARE_SHARE * diagonals[:, :1]).any():
            np.maximum(diagonals, operator.borders()[1] / 2, out=diagonals)
        diagonals += ridge
        blocks = np.ascontiguousarray(blocks[:, first:, first:])

        threads = class_threads(len(blocks), blocks.shape[1], self._n_jobs)

        def factorise(block: Array) -> None:
            block[:] = damped_factor(block, 1 if threads > 1 else self._n_jobs)[0]

        map_on_threads(factorise, blocks, threads)
        self._factors = blocks

    def __call__(self, residual: Array) -> Array:
        self.uses += 1
        return self.solve(residual)

    def solve(self, residual: Array) -> Array:
        """Without counting as a use."""
        if self._has_factors:
            solved, sides = np.zeros(residual.shape), residual[:, self._first :].copy()
            args = (self._factors, sides)
            run_tasks(solve_each, len(sides), args, work=self._factors.size, n_jobs=self._n_jobs)
            solved[:, self._first :] = sides
        else:
            solved = self._diagonal.solve(residual)
        return solved - solved.mean(axis=0) if len(solved) > 1 else solved
