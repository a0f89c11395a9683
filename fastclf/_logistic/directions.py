"""Steps from a Hessian that is held in memory: by Cholesky, or by coordinate descent under an L1 penalty."""

from collections import deque

import numpy as np

from ..kernels._compile import Array
from ..kernels._linear import cholesky
from ..kernels._linear.coordinate_descent import descend
from .newton import Point

SINGULAR_PIVOT = 1e-13  # of a column's own diagonal entry: what is left below this is mostly rounding
BLOCKED_SIZE = 600  # above it BLAS gains more than its spinning threads cost
STRIP_COLUMNS = 128  # of one call to BLAS, which Ctrl-C cannot interrupt
SERIAL_DOT = 2048  # no BLAS shares out so short a product
SECANTS = 30
SWEEPS, MAX_ROUNDS, SWEEP_ACCURACY = 8, 400, 1e-10


def dot(a: Array, b: Array) -> float:
    """A long one avoids BLAS, whose threads would spin through the next pass."""
    return float(np.vdot(a, b) if a.size <= SERIAL_DOT else np.einsum("i,i", a.ravel(), b.ravel()))


def factor(matrix: Array, tolerance: float = SINGULAR_PIVOT) -> Array:
    """The Cholesky factor, with a zero on the diagonal for each column that is set aside."""
    lower = np.zeros(matrix.shape)
    if len(matrix) <= BLOCKED_SIZE:
        cholesky.factor(np.ascontiguousarray(matrix), tolerance, lower)
        return lower
    for start in range(0, len(matrix), STRIP_COLUMNS):
        columns = slice(start, start + STRIP_COLUMNS)
        strip = np.subtract(
            matrix[start:, columns], lower[start:, :start] @ lower[columns, :start].T, order="C"
        )
        cholesky.factor_strip(strip, tolerance * matrix.diagonal()[columns])
        lower[start:, columns] = strip
    return lower


def solve(lower: Array, side: Array) -> Array:
    sides = np.array(side, ndmin=2)
    cholesky.solve(lower, sides)
    return sides[0]


def invert(lower: Array) -> Array:
    inverse = np.empty(lower.shape)
    if len(lower) <= BLOCKED_SIZE:
        cholesky.invert(lower, inverse)
        return inverse
    from scipy.linalg import cho_solve

    for start in range(0, len(lower), STRIP_COLUMNS):  # the inverse's last block needs only the factor's
        size, columns = len(lower) - start, slice(start, start + STRIP_COLUMNS)
        upper = np.asfortranarray(lower[start:, start:].T)
        strip = cho_solve((upper, False), np.eye(size, min(size, STRIP_COLUMNS)), check_finite=False)
        inverse[start:, columns], inverse[columns, start:] = strip, strip.T
    return (inverse + inverse.T) / 2


def damped_factor(matrix: Array) -> tuple[Array, bool]:
    """The factor of the matrix, with a little added to its diagonal if it is singular; and whether it is."""
    lower = factor(matrix)
    if lower.diagonal().all():
        return lower, False
    diagonal = matrix.diagonal() + (1e-20 * matrix.diagonal().max() + 1e-100)
    for damping in (1e-12, 1e-9, 1e-6):
        lower = factor(matrix + np.diag(damping * diagonal))
        if lower.diagonal().all():
            break
    return lower, True


def restrict(hessian: Array, free: Array) -> Array:
    chosen = np.flatnonzero(free)
    return hessian if free.all() else hessian.take(chosen, axis=0).take(chosen, axis=1)


class Factored:
    """Newton's step in the `free` coefficients. Used again, it is corrected by BFGS for what it has seen."""

    def __init__(self, hessian: Array, free: Array) -> None:
        self._free = free
        self.lower, self.is_singular = damped_factor(restrict(hessian, free))
        self.secants: deque[tuple[Array, Array, float]] = deque(maxlen=SECANTS)

    def solve(self, side: Array) -> Array:
        vector, shares = side[self._free], []
        for step, change, product in reversed(self.secants):
            shares.append(dot(step, vector) / product)
            vector -= shares[-1] * change
        vector = solve(self.lower, vector)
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
