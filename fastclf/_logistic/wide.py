"""Steps for problems too wide for a Hessian, from its products with vectors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._linear.factors import damped_factor, solve
from ..kernels._compile import Array
from .directions import dot
from .likelihood import Operator
from .newton import Point

MAX_PRODUCTS = 1000  # for one step
LOOSEST_ACCURACY = 0.2
DIAGONAL_USES, MAX_DIAGONAL_USES = 4, 40  # the Hessian settles, so each diagonal serves longer than the last


class _Diagonal:
    """The Hessian that uncorrelated columns would have. It is diagonal once they are centred on `means`."""

    def __init__(self, operator: Operator, ridge: Array, has_intercept: bool) -> None:
        sums, squares = operator.borders()
        self.means = sums / np.maximum(sums[:, :1], 1e-300) * has_intercept
        self.means[:, 0] = 0
        self.diagonal = np.maximum(squares - self.means * sums, 1e-12 * squares) + ridge
        self.diagonal[self.diagonal < 1e-100] = 1e-100
        if not has_intercept:
            self.diagonal[:, 0] = np.inf

    def centred_solve(self, side: Array) -> Array:
        return (side - self.means * side[:, :1]) / self.diagonal

    def uncentre(self, step: Array) -> Array:
        step[:, 0] -= np.einsum("kj,kj->k", self.means, step)
        return step

    def squared_norm(self, step: Array) -> float:
        centred = step[:, 0] + np.einsum("kj,kj->k", self.means, step)
        intercepts = dot(centred, np.nan_to_num(self.diagonal[:, 0], posinf=0) * centred)
        return intercepts + dot(step[:, 1:], self.diagonal[:, 1:] * step[:, 1:])


class Preconditioner:
    """A rough inverse of the Hessian, kept from step to step until it has repaid the passes that made it.

    It starts as a diagonal. Each class's own block does far better, at a cost of `block_cost` products, so
    the blocks are made (and made again) once that many have been spent.
    """

    def __init__(self, block_cost: float) -> None:
        self._block_cost, self._uses, self._diagonal_expiry = block_cost, 0, 0
        self._factors: list[Array] = []

    def update(self, operator: Operator, ridge: Array, has_intercept: bool) -> None:
        self._first = first = int(not has_intercept)
        if self._uses >= self._block_cost:
            blocks = operator.blocks() + np.diag(ridge)
            self._factors, self._uses = [damped_factor(block[first:, first:])[0] for block in blocks], 0
        elif not self._factors and self._uses >= self._diagonal_expiry:
            self._diagonal = _Diagonal(operator, ridge, has_intercept)
            self._diagonal_expiry = self._uses + min(4 * self._uses + DIAGONAL_USES, MAX_DIAGONAL_USES)

    def __call__(self, residual: Array) -> Array:
        self._uses += 1
        if self._factors:
            solved = np.zeros(residual.shape)
            solved[:, self._first :] = list(map(solve, self._factors, residual[:, self._first :]))
        else:
            solved = self._diagonal.uncentre(self._diagonal.centred_solve(residual))
        return solved - solved.mean(axis=0) if len(solved) > 1 else solved


@dataclass
class _Implicit:
    _operator: Operator
    _penalty: Callable[[Array], Array]  # the product with the ridge's Hessian
    _ridge: Array  # its diagonal
    _has_intercept: bool
    _tol: float

    is_singular = False

    def _times(self, vector: Array) -> Array:
        return self._operator.times(vector) + self._penalty(vector)

    def _target(self, squared_residual: float, point: Point) -> float:
        """Solve ever more exactly as the fit closes in, but no more exactly than its tolerance needs."""
        error = math.sqrt(squared_residual / max(point.value, 1e-300))
        wanted = max(math.sqrt(error), 0.2 * self._tol / max(error, 1e-300))
        return squared_residual * min(LOOSEST_ACCURACY, wanted) ** 2

    def learn(self, step: Array, gradient_change: Array) -> None:
        pass


@dataclass
class ConjugateGradients(_Implicit):
    """With several classes, steps keep to coefficients that sum to zero over them: no others matter."""

    precondition: Preconditioner

    def step(self, point: Point) -> Array:
        precondition = self.precondition
        precondition.update(self._operator, self._ridge, self._has_intercept)
        step, residual = np.zeros(point.theta.shape), -point.gradient
        direction = precondition(residual)
        size = dot(residual, direction)
        target = self._target(max(size, 0.0), point)
        for _ in range(MAX_PRODUCTS):
            if not size > target:
                break
            product = self._times(direction)
            curvature = dot(direction, product)
            if not curvature > 0:
                return step if step.any() else direction
            step += size / curvature * direction
            residual -= size / curvature * product
            solved = precondition(residual)
            size, last_size = dot(residual, solved), size
            direction = solved + size / last_size * direction
        return step


@dataclass
class ProximalGradients(_Implicit):
    """Accelerated proximal gradient descent, with restarts, on the quadratic model plus the L1 penalty."""

    lasso: Array

    def step(self, point: Point) -> Array:
        metric = _Diagonal(self._operator, self._ridge, self._has_intercept)
        x = ahead = point.theta
        slope = slope_ahead = point.gradient
        stiffness, momentum, target = 1.0, 1.0, None
        for _ in range(MAX_PRODUCTS):
            pulled = ahead - metric.centred_solve(slope_ahead) / stiffness
            limit = self.lasso / (stiffness * metric.diagonal)
            following = pulled - np.clip(pulled, -limit, limit)
            following[:, 0] -= np.einsum("kj,kj->k", metric.means, following - ahead)
            move = following - ahead
            size, product = metric.squared_norm(move), self._times(move)
            if not size > 0:
                return following - point.theta
            if (curvature := dot(move, product) / size) > stiffness:
                stiffness = 1.5 * curvature
                continue
            new_slope, residual = slope_ahead + product, stiffness**2 * size
            target = self._target(residual, point) / 4 if target is None else target
            if residual <= target:
                return following - point.theta
            if dot(move * np.nan_to_num(metric.diagonal, posinf=0), following - x) < 0:
                momentum = 1.0
            momentum, last = (1 + math.sqrt(1 + 4 * momentum**2)) / 2, momentum
            push = (last - 1) / momentum
            ahead, slope_ahead = following + push * (following - x), new_slope + push * (new_slope - slope)
            x, slope, stiffness = following, new_slope, 0.95 * stiffness
        return x - point.theta
