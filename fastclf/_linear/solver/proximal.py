"""Steps under an L1 penalty or within bounds, from a Hessian that is held in memory."""

import numpy as np

from fastclf._linear.algebra.cholesky import restrict
from fastclf._linear.algebra.products import dot
from fastclf.kernels._linear.factors.active_set import (
    ActiveSet,
    Constraints,
    add_outer,
    enlist,
    follow_signs,
    sweep,
)
from fastclf.kernels._runtime.compile import Array

from .newton import Point

MAX_ROUNDS = 400  # only a guard against cycling: the Newton loop goes on from wherever a step ends
SWEEP_ACCURACY = 1e-10  # a sweep that gains this share of the whole step's gain is the last
LASSO_DAMPING = 1e-11  # of the Hessian's diagonal: above the rounding of its factor
LEAST_DAMPING = 1e-14  # for columns far from zero, whose own curvature is a tiny part of the diagonal
MEMBERS_PER_SWEEP = 20  # factorising takes as long as one sweep for so many active coefficients
FEWEST_SWEEPS = 8  # in which coordinate descent ever converges


def soft_threshold(lasso: Array, target: Array, diagonal: Array) -> Array:
    """The minimum of diagonal (x - target)² / 2 + lasso |x|."""
    limit = lasso / diagonal
    return target - np.clip(target, -limit, limit)


class LassoQuadratic:
    """A quadratic plus an L1 penalty. It keeps its factor of the active coefficients from call to call.

    The Hessian may be the corner of a larger array, and gain rows and columns between calls.
    """

    def __init__(self, hessian: Array) -> None:
        self.hessian = hessian
        self._active = ActiveSet(
            np.empty(hessian.shape), np.empty(len(hessian), np.int64), np.zeros(1, np.int64)
        )

    def damp(self, first: int, stop: int, share: Array | float) -> None:
        """Then, of columns that the rows cannot tell apart, some move until they reach zero.

        An entry of zero gets a floor. That follows the least of the others: the ridge of a tiny column can be
        so large that any share of it would stop the rest from moving.
        """
        entries, diagonal = np.arange(first, stop), self.hessian.diagonal()[:stop]
        floor = 1e-30 * diagonal[diagonal > 0].min(initial=1) + 1e-100
        self.hessian[entries, entries] += share * diagonal[entries] + floor

    @property
    def least_pivot(self) -> float:
        """Of the factor, as a share of the Hessian's diagonal entry. It is 1 if sweeps sufficed."""
        lower, members, (size,) = self._active
        return float((lower.diagonal()[:size] ** 2 / self.hessian.diagonal()[members[:size]]).min(initial=1))

    def forget_factor(self) -> None:
        self._active.size[0] = 0

    def step(
        self, start: Array, gradient: Array, lasso: Array, value: float, box: Array | None = None
    ) -> Array:
        """From `start` to the minimum. `value` is the size of the objective, which sets that of rounding."""
        low, high = np.repeat([[-np.inf], [np.inf]], len(start), axis=1) if box is None else box
        terms = Constraints(lasso, low, high)
        hessian, x, slope = self.hessian, start.copy(), gradient.copy()

        def negligible() -> float:
            return SWEEP_ACCURACY * dot(x - start, slope - gradient) + 1e-30 * value

        has_factor = bool(self._active.size[0])
        moved = sweep(hessian, terms, has_factor, x, slope)
        # Nearly uncorrelated columns, as sparse ones are, need no factor. Sweep while that is on course.
        budget = 0 if has_factor else np.count_nonzero(x) // MEMBERS_PER_SWEEP
        for remaining in reversed(range(budget if budget >= FEWEST_SWEEPS else 0)):
            before, moved = moved, sweep(hessian, terms, False, x, slope)
            if moved <= negligible():
                return x - start
            if moved >= before or moved * (moved / before) ** remaining > negligible():
                break
        for _ in range(MAX_ROUNDS):
            # Small coefficients are the likeliest to leave, and the last rows of a factor are cheap to drop.
            order = np.argsort(-x * x * hessian.diagonal()[: len(x)], kind="stable")
            enlist(hessian, terms, x, order, self._active)
            follow_signs(hessian, terms, x, slope, self._active)
            if sweep(hessian, terms, True, x, slope) <= negligible():
                break
        return x - start


class Proximal:
    """The step to the minimum of the quadratic model plus the L1 penalty, within any bounds."""

    is_singular, step_share = False, 1.0

    def __init__(self, hessian: Array, free: Array, lasso: Array, damping: Array, box: Array | None) -> None:
        """`box` (2, size) bounds the coefficients of one output."""
        self._box = None if box is None else np.ascontiguousarray(box[:, free[0]])
        self._free, self._lasso = free, np.broadcast_to(lasso, free.shape)[free]
        self._model = LassoQuadratic(np.array(restrict(hessian, free)))
        self._model.damp(0, len(self._lasso), np.broadcast_to(damping, free.shape)[free])

    def step(self, point: Point) -> Array:
        step, free = np.zeros(point.theta.shape), self._free
        step[free] = self._model.step(
            point.theta[free], point.gradient[free], self._lasso, point.value, self._box
        )
        return step

    def learn(self, before: Point, after: Point) -> None:
        """The BFGS update."""
        step, change = (
            (after.theta - before.theta)[self._free],
            (after.gradient - before.gradient)[self._free],
        )
        hessian = self._model.hessian
        expected = np.einsum("ij,j", hessian, step)
        seen, modelled = dot(step, change), dot(step, expected)
        # A secant far from the model says that the Hessian has changed along the step, and would mislead.
        if 0 < 0.2 * modelled < seen < 5 * modelled:
            add_outer(hessian, change, 1 / seen)
            add_outer(hessian, expected, -1 / modelled)
            self._model.forget_factor()
