"""Steps from a Hessian that is held in memory, by Cholesky's factorisation."""

from collections.abc import Callable

import numpy as np

from fastclf._linear.algebra.bordered import Bordered, BorderedFactor
from fastclf._linear.algebra.cholesky import damped_factor, invert, restrict, solve
from fastclf._linear.algebra.products import dot
from fastclf.kernels._linear.vectors import add_rows, row_dots
from fastclf.kernels._runtime.compile import Array

from .newton import Point

MIN_PRODUCT = 1e-250  # of a step and its change, whose reciprocal must stay in range
SECANTS = 30  # each costs four operations on vectors a step


class Secants:
    """The latest steps and the changes that they made in the gradient: the memory of L-BFGS.

    It has the compact form of Byrd, Nocedal and Schnabel, whose few products with all the secants at once
    can be shared among threads. A new secant takes the slot of the oldest.
    """

    def __init__(self, n_jobs: int | None = 1) -> None:
        self._n_jobs, self._added = n_jobs, 0

    def add(self, step: Array, change: Array) -> None:
        if not (product := dot(step, change)) > MIN_PRODUCT:
            return
        if not self._added:
            self._steps, self._changes = np.empty((2, SECANTS, step.size))
            # The inverse of the triangle that holds each step's products with its own change and later ones.
            self._inverse, self._products = np.zeros((SECANTS, SECANTS)), np.empty(SECANTS)
        slot, self._added, self._latest = self._added % SECANTS, self._added + 1, (change, product)
        self._steps[slot], self._changes[slot], self._products[slot] = step.ravel(), change.ravel(), product
        steps = self._steps[: self._added]
        inverse = self._inverse[: len(steps), : len(steps)]
        inverse[slot] = inverse[:, slot] = 0
        inverse[:, slot] = inverse @ row_dots(steps, self._changes[slot], self._n_jobs) / -product
        inverse[slot, slot] = 1 / product

    def scale(self, rough_solve: Callable[[Array], Array]) -> float:
        """The factor on a rough inverse that fits it to the latest secant (Shanno and Phua's)."""
        if not self._added:
            return 1.0
        change, product = self._latest
        modelled = dot(change, rough_solve(change))
        return product / modelled if modelled > 0 else 1.0

    def solve(self, side: Array, rough_solve: Callable[[Array], Array]) -> Array:
        """Apply the inverse that `rough_solve` does, corrected to agree with the secants."""
        if not self._added:
            return rough_solve(side)
        steps, changes, n_jobs = self._steps[: self._added], self._changes[: self._added], self._n_jobs
        inverse, vector = self._inverse[: len(steps), : len(steps)], side.flatten()
        shares = inverse @ row_dots(steps, vector, n_jobs)
        add_rows(-shares, changes, vector, n_jobs)
        vector = rough_solve(vector.reshape(side.shape)).ravel()
        left = shares * self._products[: len(steps)] - row_dots(changes, vector, n_jobs)
        add_rows(left @ inverse, steps, vector, n_jobs)
        return vector.reshape(side.shape)


class Factored:
    """Newton's step in the `free` coefficients. Used again, it is corrected by BFGS for what it has seen."""

    step_share = 1.0

    def __init__(self, hessian: Array, free: Array, n_jobs: int | None = 1) -> None:
        self._free, self._n_jobs = free, n_jobs
        self.lower, self.is_singular = damped_factor(restrict(hessian, free), n_jobs)
        self.secants = Secants()

    def _solve_free(self, vector: Array) -> Array:
        return solve(self.lower, vector)

    def inverse(self) -> Array:
        """In the free coefficients."""
        return invert(self.lower, self._n_jobs)

    def solve(self, side: Array) -> Array:
        solution = np.zeros(side.shape)
        solution[self._free] = self.secants.solve(side[self._free], self._solve_free)
        return solution

    def step(self, point: Point) -> Array:
        return -self.solve(point.gradient)

    def learn(self, before: Point, after: Point) -> None:
        self.secants.add(
            (after.theta - before.theta)[self._free], (after.gradient - before.gradient)[self._free]
        )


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
