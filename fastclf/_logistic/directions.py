"""Steps from a Hessian that is held in memory: by Cholesky, or by coordinate descent under an L1 penalty."""

from collections import deque

import numpy as np

from .._linear.bordered import Bordered, BorderedFactor
from .._linear.factors import damped_factor, factor, invert, restrict, solve
from ..kernels._compile import Array
from ..kernels._linear.coordinate_descent import descend
from .newton import Point

SERIAL_DOT = 2048  # no BLAS shares out so short a product
SECANTS = 30
SWEEPS, MAX_ROUNDS, SWEEP_ACCURACY = 8, 400, 1e-10


def dot(a: Array, b: Array) -> float:
    """A long one avoids BLAS, whose threads would spin through the next pass."""
    return float(np.vdot(a, b) if a.size <= SERIAL_DOT else np.einsum("i,i", a.ravel(), b.ravel()))


class Factored:
    """Newton's step in the `free` coefficients. Used again, it is corrected by BFGS for what it has seen."""

    def __init__(self, hessian: Array, free: Array) -> None:
        self._free = free
        self.lower, self.is_singular = damped_factor(restrict(hessian, free))
        self.secants: deque[tuple[Array, Array, float]] = deque(maxlen=SECANTS)

    def _solve_free(self, vector: Array) -> Array:
        return solve(self.lower, vector)

    def inverse(self) -> Array:
        """In the free coefficients."""
        return invert(self.lower)

    def solve(self, side: Array) -> Array:
        vector, shares = side[self._free], []
        for step, change, product in reversed(self.secants):
            shares.append(dot(step, vector) / product)
            vector -= shares[-1] * change
        vector = self._solve_free(vector)
        for step, change, product in self.secants:
            vector += (shares.pop() - dot(change, vector) / product) * step
        solution = np.zeros(side.shape)
        solution[self._free] = vector
        return solution

    def step(self, point: Point) -> Array:
        return -self.solve(point.gradient)

    def learn(self, step: Array, gradient_change: Array) -> None:
        step, change = step[self._free], gradient_change[self._free]
        if (product := dot(step, change)) > 0:
            self.secants.append((step, change, product))


class BorderedFactored(Factored):
    """The same for a design with categories, in time that grows only linearly with the largest."""

    def __init__(self, hessian: Bordered, free: Array) -> None:
        self._free, self.secants = free, deque(maxlen=SECANTS)
        self.factor, self.is_singular = BorderedFactor.damped(hessian, free.ravel())

    def _solve_free(self, vector: Array) -> Array:
        side, free = np.zeros((1, self._free.size)), self._free.ravel()
        side[0, free] = vector
        return self.factor.solve(side)[0, free]

    def inverse(self) -> Array:
        return restrict(self.factor.inverse(), self._free)


def factored(hessian: Array | Bordered, free: Array) -> Factored:
    return BorderedFactored(hessian, free) if isinstance(hessian, Bordered) else Factored(hessian, free)


class Proximal:
    """The step to the minimum of the quadratic model plus the L1 penalty.

    Coordinate descent finds which coefficients are zero, but crawls when columns are correlated. So between
    sweeps the others take a Newton step, as far as their signs allow.
    """

    is_singular = False

    def __init__(self, hessian: Array, free: Array, lasso: Array) -> None:
        self._free, self._lasso = free, np.broadcast_to(lasso, free.shape)[free]
        self._hessian = np.array(restrict(hessian, free))
        diagonal = self._hessian.diagonal()
        np.fill_diagonal(self._hessian, diagonal * (1 + 1e-11) + (1e-30 * diagonal.max() + 1e-100))

    def step(self, point: Point) -> Array:
        hessian, start, gradient = self._hessian, point.theta[self._free], point.gradient[self._free]
        x, slope = start.copy(), gradient.copy()
        for _ in range(MAX_ROUNDS):
            moved = descend(hessian, self._lasso, SWEEPS, x, slope)
            if moved <= SWEEP_ACCURACY * dot(x - start, slope - gradient) + 1e-30 * point.value:
                break
            while not self._follow_signs(x, slope):
                pass
        step = np.zeros(point.theta.shape)
        step[self._free] = x - start
        return step

    def _follow_signs(self, x: Array, slope: Array) -> bool:
        """Move the nonzero coefficients to their joint minimum. Stop with False if some reach zero."""
        active = (x != 0) | (self._lasso == 0)
        if not active.any():
            return True
        hessian, now, lasso = restrict(self._hessian, active), x[active], self._lasso[active]
        pull = slope[active] + lasso * np.sign(now)
        move = -solve(factor(hessian), pull)
        crosses = (lasso > 0) & (now * move < 0)
        limits = np.full(len(now), np.inf)
        limits[crosses] = -now[crosses] / move[crosses]
        # Passing several limits at once is quicker if it still descends. Up to the first, it always does.
        first = min(1.0, limits.min())
        for length in (1.0, max(0.25, first), max(0.05, first), first):
            change = np.where(limits <= length, -now, length * move)
            if length <= first or dot(change, pull + np.einsum("ij,j", hessian, change) / 2) < 0:
                break
        x[active] += change
        slope += np.einsum("ij,i", self._hessian[active], change)
        return not first < 1

    def learn(self, step: Array, gradient_change: Array) -> None:
        """The BFGS update."""
        step, change = step[self._free], gradient_change[self._free]
        expected = np.einsum("ij,j", self._hessian, step)
        seen, modelled = dot(step, change), dot(step, expected)
        if 0 < 0.2 * modelled < seen < 5 * modelled:
            self._hessian += np.outer(change, change / seen) - np.outer(expected, expected / modelled)
