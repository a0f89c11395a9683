"""The Hessian that uncorrelated columns would have: the metric of the methods that form no Hessian.

For each class it is diagonal once the columns are centred on their weighted means:

    s' M s = sum(diagonal * s²) + mass * (intercept's step + means . s)²

The last term, the change in the mean score, is far the stiffest if the columns lie far from zero.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf._linear.algebra.products import dot
from fastclf.kernels._runtime.compile import Array

from .likelihood import Operator

# The sum over the columns of (mean / deviation)². Below it, a model without an intercept needs no centring.
FAR_FROM_ZERO = 1000.0
MAX_ROOT_STEPS = 100  # as many halvings leave nothing of a bracket

Prox = Callable[[Array, Array], Array]  # the minimum of diagonal (x - target)² / 2 plus a separable penalty


class _Line(NamedTuple):
    """Some piecewise linear functions, each at one point."""

    values: Array
    slopes: Array
    pieces: Array  # equal at two points only if no corner lies between them


def _along_means(means: Array, step: Array) -> Array:
    return np.einsum("kj,kj->k", means, step)


class Diagonal:
    """With an intercept, whose step takes up the change in the mean score; or else not centred at all."""

    def __init__(self, borders: Array, ridge: Array, is_centred: bool) -> None:
        sums, squares = borders
        self.means = sums / np.maximum(sums[:, :1], 1e-300) * is_centred
        self.means[:, 0] = 0
        self.diagonal = np.maximum(squares - self.means * sums, 1e-14 * squares) + ridge
        self.diagonal[self.diagonal < 1e-100] = 1e-100
        if not is_centred:
            self.diagonal[:, 0] = np.inf

    def centred_solve(self, side: Array) -> Array:
        return (side - self.means * side[:, :1]) / self.diagonal

    def uncentre(self, step: Array) -> Array:
        step[:, 0] -= _along_means(self.means, step)
        return step

    def solve(self, side: Array) -> Array:
        return self.uncentre(self.centred_solve(side))

    def proximal_point(self, start: Array, slope: Array, stiffness: float, prox: Prox) -> Array:
        """The minimum of slope . s + stiffness s' M s / 2 plus the penalty, where s = x - start."""
        x = prox(start - self.centred_solve(slope) / stiffness, stiffness * self.diagonal)
        x[:, 0] -= _along_means(self.means, x - start)
        return x

    def inner(self, first: Array, second: Array) -> float:
        """first' M second"""
        shifts = self._mean_shift(first) * self._mean_shift(second)
        masses = np.nan_to_num(self.diagonal[:, 0], posinf=0)
        return dot(masses, shifts) + dot(first[:, 1:], self.diagonal[:, 1:] * second[:, 1:])

    def _mean_shift(self, step: Array) -> Array:
        return step[:, 0] + _along_means(self.means, step)


class ThroughOrigin(Diagonal):
    """For columns far from zero, and no intercept. Each class has a Lagrange multiplier that holds it at 0.

    A softmax ignores a shift that all its scores share, so there only the departures from that one count.
    """

    def __init__(self, borders: Array, ridge: Array) -> None:
        super().__init__(borders, ridge, True)
        self._multipliers, self._shared_shift = np.zeros(len(self.means)), np.zeros(1)  # the latest

    @property
    def is_needed(self) -> bool:
        return bool((self.diagonal[:, 0] * self._compliance(self.means)).max() > FAR_FROM_ZERO)

    def _compliance(self, means: Array) -> Array:
        """How far a unit of each multiplier moves the mean score and the intercept apart."""
        return 1 / self.diagonal[:, 0] + _along_means(means, means / self.diagonal)

    def _relative(self, shifts: Array, weights: Array) -> Array:
        return shifts - np.average(shifts, weights=weights) if len(shifts) > 1 else shifts

    def _mean_shift(self, step: Array) -> Array:
        return self._relative(super()._mean_shift(step), self.diagonal[:, 0])

    def solve(self, side: Array) -> Array:
        step, rates = super().solve(side), 1 / self._compliance(self.means)
        step += (rates * self._relative(step[:, 0], rates))[:, None] * self.means / self.diagonal
        step[:, 0] = 0
        return step

    def proximal_point(self, start: Array, slope: Array, stiffness: float, prox: Prox) -> Array:
        """The multipliers are roots of piecewise linear functions (Becker and Fadili)."""
        free_move, diagonal = -self.centred_solve(slope) / stiffness, stiffness * self.diagonal
        target, pull, x = start + free_move, self.means / self.diagonal, start
        latest = _Line(*np.zeros((3, len(start))))

        def intercepts(multipliers: Array, shared_shift: Array) -> _Line:
            nonlocal x, latest
            x = prox(target - multipliers[:, None] * pull, diagonal)
            own = free_move[:, 0] + multipliers / self.diagonal[:, 0]
            latest = _Line(
                own - _along_means(self.means, x - start) - shared_shift,
                self._compliance(self.means * (x != 0)),
                _along_means(np.sign(self.means), np.sign(x)),
            )
            return latest

        def imbalance(shared_shift: Array) -> _Line:
            self._multipliers = _roots(lambda each: intercepts(each, shared_shift), self._multipliers)
            parts = self._multipliers, 1 / latest.slopes, latest.pieces
            return _Line(*np.sum(parts, axis=1, keepdims=True))

        if len(start) > 1:  # the shared shift is free, so the multipliers sum to zero
            self._shared_shift = _roots(imbalance, self._shared_shift)
        else:
            imbalance(self._shared_shift)
        x[:, 0] = 0
        return x


def _roots(function: Callable[[Array], _Line], x: Array) -> Array:
    """Of rising, piecewise linear functions. The last call is at the roots.

    Newton's step is exact once it stays on one piece. One that leaves the bracket gives way to bisection.
    """
    low, high = np.full(len(x), -np.inf), np.full(len(x), np.inf)
    is_found, aimed_at = np.zeros(len(x), bool), np.full(len(x), np.nan)
    for _ in range(MAX_ROOT_STEPS):
        values, slopes, pieces = function(x)
        newton = x - values / slopes
        is_found |= (pieces == aimed_at) | (newton == x) | np.isnan(newton)
        if is_found.all():
            break
        low, high = np.where(values < 0, x, low), np.where(values > 0, x, high)
        is_inside = (low < newton) & (newton < high)
        x = np.where(is_found, x, np.where(is_inside, newton, (low + high) / 2))
        aimed_at = np.where(is_inside, pieces, np.nan)
    return x


def diagonal_metric(operator: Operator, ridge: Array, has_intercept: bool) -> Diagonal:
    borders = operator.borders()
    if not has_intercept and (metric := ThroughOrigin(borders, ridge)).is_needed:
        return metric
    return Diagonal(borders, ridge, has_intercept)
