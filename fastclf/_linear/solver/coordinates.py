"""An L1 fit of two classes on sparse rows in memory, with steps by coordinate descent, as in newGLMNET.

Sparse columns seldom overlap, so a few sweeps over their entries usually solve a step. Those that do overlap,
like rare words of the same few texts, would crawl for thousands of sweeps. They give themselves away by
moving the most, and are moved together, as a *block*, by their own Hessian.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._linear.algebra.products import dot
from fastclf.kernels._linear.passes.coordinates import CentredModel, Descent, sweep_columns
from fastclf.kernels._linear.passes.sparse import Sparse
from fastclf.kernels._runtime.compile import Array

from .diagonal import Diagonal
from .likelihood import Operator
from .matrix_free import damping, residual_target
from .newton import NOISE_DECREMENT, Point
from .objective import Objective
from .proximal import LassoQuadratic

MAX_SWEEPS = 50  # for one step
UNSOLVED_STEP_SHARE = 6.0  # so that a fit with a few such steps is soon left to another method
FIRST_BLOCK, BLOCK_PERIOD = 10, 5  # in sweeps: by then the quick columns have come to rest
PATIENT_SWEEPS = 30  # a step that is on course to end within so many is quicker without a block
# In columns. A step's blocks double from the first. Factorising more than the last costs more than it saves.
MIN_BLOCK, MAX_BLOCK = 125, 1000
BLOCK_PRODUCTS = 10  # that a block's Hessian may sum, for each entry that a sweep reads
BLOCK_DAMPING = 1e-8  # of the diagonal, or rounding would move identical columns against each other


@dataclass(eq=False, kw_only=True)
class CoordinateObjective(Objective):
    columns: Any  # X, as a SciPy matrix by columns
    tol: float

    def at(self, theta: Array, with_curvature: bool) -> Point:
        (loss, gradient, _), operator = self.likelihood.implicit_derivatives(theta)
        return self._point(theta, loss, gradient, CoordinateDescent(self, operator))


class CoordinateDescent:
    is_singular, is_solved = False, False

    def __init__(self, objective: CoordinateObjective, operator: Operator) -> None:
        self._objective, self._operator = objective, operator

    @property
    def step_share(self) -> float:
        return 1.0 if self.is_solved else UNSOLVED_STEP_SHARE

    def step(self, point: Point) -> Array:
        objective, (theta,), (gradient,) = self._objective, point.theta, point.gradient
        assert objective.lasso is not None
        ridge = np.zeros(len(theta)) if objective.ridge is None else objective.ridge
        has_intercept = bool(objective.free[0, 0])
        metric = Diagonal(self._operator.borders(), ridge, has_intercept)
        (means,), (diagonal,) = metric.means, metric.diagonal
        slopes = gradient - means * gradient[0]
        added = damping(theta, _pull(theta, slopes, objective.lasso), objective.extent)
        parts = theta, slopes, means, diagonal + added, ridge + added, objective.lasso
        mass = float(diagonal[0]) if has_intercept else 0.0
        x = self._descend(CentredModel._make([*(part[1:] for part in parts), mass]), point.value)
        return metric.uncentre(np.append(-gradient[0] / diagonal[0], x - theta[1:])[None])

    def _descend(self, model: CentredModel, value: float) -> Array:
        X, x, weights = self._objective.columns, model.start.copy(), self._operator.states
        assert weights is not None
        rows = np.column_stack([weights.ravel()[: X.shape[0]], np.zeros(X.shape[0])])
        columns, state = Sparse(X.indptr, X.indices, X.data), Descent(x, rows, np.zeros(1), np.zeros(len(x)))
        # A fixed order can crawl where a shuffled one does not. The seed keeps the fit repeatable.
        order, rng = np.flatnonzero((x != 0) | (abs(model.slopes) > model.lasso)), np.random.default_rng(0)
        moved, target, block_size = math.nan, 0.0, MIN_BLOCK
        for sweep in range(1, MAX_SWEEPS + 1):
            rng.shuffle(order)
            before, moved = moved, sweep_columns(columns, order, model, state)
            target = target if sweep > 1 else residual_target(moved, value, self._objective.tol)
            is_noise = moved <= NOISE_DECREMENT**2 * value
            if is_noise or (moved < before and _still_to_move(before, moved) <= target):
                self.is_solved = True
                break
            if sweep >= FIRST_BLOCK and sweep % BLOCK_PERIOD == 0 and _is_crawling(before, moved, target):
                _move_block(X, _choose_block(X, order, state.gains, block_size), model, state, value)
                block_size = min(2 * block_size, MAX_BLOCK)
                moved = math.nan  # the fall across a block says nothing of the sweeps' rate
        return x

    def learn(self, before: Point, after: Point) -> None:
        pass


def _pull(theta: Array, slopes: Array, lasso: Array) -> Array:
    """The size of the objective's slope in each coefficient, where that leads downhill."""
    return np.where(theta == 0, np.maximum(abs(slopes) - lasso, 0), abs(slopes + np.sign(theta) * lasso))


def _choose_block(X: Any, swept: Array, gains: Array, size: int) -> Array:
    """The columns that gained the most in the last sweep, as far as their Hessian is cheap."""
    lengths = np.diff(X.indptr)
    ranked = swept[np.argsort(-gains[swept], kind="stable")[:size]]
    entries = np.cumsum(lengths[ranked], dtype=float)
    products = entries * (1 + entries / X.shape[0])  # were they spread evenly over the rows
    return ranked[products <= BLOCK_PRODUCTS * lengths[swept].sum()]


def _move_block(X: Any, block: Array, model: CentredModel, state: Descent, value: float) -> None:
    """To the joint minimum of these coefficients."""
    start, slopes, means, diagonal, ridge, lasso = (part[block] for part in model[:-1])
    x, chosen, (weights, weighted_changes) = state.x[block], X[:, block].astype(np.float64), state.rows.T
    weighted = chosen.copy()
    weighted.data *= weights[weighted.indices]
    hessian = (chosen.T @ weighted).toarray(order="C") - model.mass * np.outer(means, means)
    np.fill_diagonal(hessian, diagonal * (1 + BLOCK_DAMPING))
    gradient = slopes + ridge * (x - start) - model.mass * means * state.shift + chosen.T @ weighted_changes
    move = LassoQuadratic(hessian).step(x, gradient, lasso, value)
    state.x[block] += move
    state.shift[0] += dot(means, move)
    weighted_changes += weighted @ move


def _is_crawling(before: float, moved: float, target: float) -> bool:
    return moved >= before or _still_to_move(before, moved) * (moved / before) ** PATIENT_SWEEPS > target


def _still_to_move(before: float, moved: float) -> float:
    """The squared length of all later sweeps, if they shrink as the last did."""
    rate = math.sqrt(moved / before)
    return moved * (rate / max(1 - rate, 1e-8)) ** 2
