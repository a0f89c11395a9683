"""An L1 fit of two classes on sparse rows in memory, with steps by coordinate descent, as in newGLMNET.

Sparse columns seldom overlap, so a few sweeps over their entries usually solve a step.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..kernels._compile import Array
from ..kernels._linear.coordinates import CentredModel, sweep_columns
from ..kernels._linear.sparse import Sparse
from .likelihood import Operator
from .newton import NOISE_DECREMENT, Point
from .objective import Objective
from .preconditioner import Diagonal
from .wide import residual_target

MAX_SWEEPS = 50  # for one step. Correlated columns would need thousands
UNSOLVED_STEP_SHARE = 6.0  # so that a fit with a few such steps is soon left to another method


@dataclass(eq=False, kw_only=True)
class CoordinateObjective(Objective):
    columns: Sparse  # X, by columns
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
        metric = Diagonal(self._operator, ridge, has_intercept)
        (means,), (diagonal,) = metric.means, metric.diagonal
        parts = theta, gradient - means * gradient[0], means, diagonal, ridge, objective.lasso
        mass = float(diagonal[0]) if has_intercept else 0.0
        x = self._descend(CentredModel._make([*(part[1:] for part in parts), mass]), point.value)
        return metric.uncentre(np.append(-gradient[0] / diagonal[0], x - theta[1:])[None])

    def _descend(self, model: CentredModel, value: float) -> Array:
        objective, x, weights = self._objective, model.start.copy(), self._operator.states
        assert weights is not None
        rows = np.column_stack([weights.ravel(), np.zeros(weights.size)])
        # A fixed order can crawl where a shuffled one does not. The seed keeps the fit repeatable.
        order, rng = np.flatnonzero((x != 0) | (abs(model.slopes) > model.lasso)), np.random.default_rng(0)
        moved, target = math.nan, 0.0
        for sweep in range(MAX_SWEEPS):
            rng.shuffle(order)
            before, moved = moved, sweep_columns(objective.columns, order, model, rows, x)
            target = target if sweep else residual_target(moved, value, objective.tol)
            is_noise = moved <= NOISE_DECREMENT**2 * value
            if is_noise or (moved < before and _still_to_move(before, moved) <= target):
                self.is_solved = True
                break
        return x

    def learn(self, step: Array, gradient_change: Array) -> None:
        pass


def _still_to_move(before: float, moved: float) -> float:
    """The squared length of all later sweeps, if they shrink as the last did."""
    rate = math.sqrt(moved / before)
    return moved * (rate / max(1 - rate, 1e-8)) ** 2
