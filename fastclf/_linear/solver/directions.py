"""Steps from a Hessian that is held in memory, by Cholesky's factorisation."""

from collections import deque
from collections.abc import Callable

import numpy as np

from fastclf._linear.algebra.bordered import Bordered, BorderedFactor
from fastclf._linear.algebra.cholesky import damped_factor, invert, restrict, solve
from fastclf._linear.algebra.products import dot
from fastclf.kernels._runtime.compile import Array

from .newton import Point

SECANTS = 30  # each costs four operations on vectors a step


class Secants:
    """The latest steps and the changes that they made in the gradient: the memory of L-BFGS."""

    def __init__(self) -> None:
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=SECANTS)

    def add(self, step: Array, change: Array) -> None:
        if (product := dot(step, change)) > 0:
            self._pairs.append((step, change, product))

    def scale(self, rough_solve: Callable[[Array], Array]) -> float:
        """The factor on a rough inverse that fits it to the latest secant (Shanno and Phua's)."""
        if not self._pairs:
            return 1.0
        _, change, product = self._pairs[-1]
        modelled = dot(change, rough_solve(change))
        return product / modelled if modelled > 0 else 1.0

    def solve(self, side: Array, rough_solve: Callable[[Array], Array]) -> Array:
        """Apply the inverse that `rough_solve` does, corrected to agree with the secants."""
        vector, shares = side.copy(), []
        for step, change, product in reversed(self._pairs):
            shares.append(dot(step, vector) / product)
            vector -= shares[-1] * change
        vector = rough_solve(vector)
        for step, change, product in self._pairs:
            vector += (shares.pop() - dot(change, vector) / product) * step
        return vector


class Factored:
    """Newton's step in the `free` coefficients. Used again, it is corrected by BFGS for what it has seen."""

    step_share = 1.0

    def __init__(self, hessian: Array, free: Array) -> None:
        self._free = free
        self.lower, self.is_singular = damped_factor(restrict(hessian, free))
        self.secants = Secants()

    def _solve_free(self, vector: Array) -> Array:
        return solve(self.lower, vector)

    def inverse(self) -> Array:
        """In the free coefficients."""
        return invert(self.lower)

    def solve(self, side: Array) -> Array:
        solution = np.zeros(side.shape)
        solution[self._free] = self.secants.solve(side[self._free], self._solve_free)
        return solution

    def step(self, point: Point) -> Array:
        return -self.solve(point.gradient)

    def learn(self, step: Array, gradient_change: Array) -> None:
        self.secants.add(step[self._free], gradient_change[self._free])


class BorderedFactored(Factored):
    """The same for a design with categories, in time that grows only linearly with the largest."""

    def __init__(self, hessian: Bordered, free: Array) -> None:
        self._free, self.secants = free, Secants()
        self.factor, self.is_singular = BorderedFactor.damped(hessian, free.ravel())

    def _solve_free(self, vector: Array) -> Array:
        side, free = np.zeros((1, self._free.size)), self._free.ravel()
        side[0, free] = vector
        return self.factor.solve(side)[0, free]

    def inverse(self) -> Array:
        return restrict(self.factor.inverse(), self._free)


def factored(hessian: Array | Bordered, free: Array) -> Factored:
    return BorderedFactored(hessian, free) if isinstance(hessian, Bordered) else Factored(hessian, free)
