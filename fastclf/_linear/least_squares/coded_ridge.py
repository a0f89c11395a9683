"""Ridge regression on a design with categories, in time and memory linear in the levels of the largest."""

from typing import NamedTuple, Self

import numpy as np

from fastclf._linear.algebra.bordered import BorderedFactor, leverages, plus_diagonal
from fastclf._linear.algebra.packing import packing_of
from fastclf._linear.algebra.refinement import refine
from fastclf.kernels._runtime.compile import Array

from .qr import MAX_GRAM_LOSS, FirstPass, LinearProblem, inverse_norm

MAX_REFINED_LOSS = 1e11  # below it, each refinement gains several digits


class CodedRidge(NamedTuple):
    """The solution for Z = [1 | X - centre] and Y - centre, from the Gram matrix of the first pass."""

    problem: LinearProblem
    centre: Array
    factored: BorderedFactor
    centred_theta: Array  # (outputs, 1 + terms)
    loss: float  # the factor by which rounding errors in the Gram matrix grow

    @classmethod
    def solve(cls, sums: FirstPass | None, penalty: Array) -> Self | None:
        """None if there is no Gram matrix, or it has lost too many digits."""
        if sums is None or sums.gram is None:
            return None
        problem = sums.problem
        size, outputs = 1 + len(penalty), problem.Y.shape[1]
        ridge = np.concatenate([[0], penalty, np.zeros(outputs)])
        matrix, positions = plus_diagonal(sums.gram, ridge), np.arange(len(ridge))
        free = (positions < size) & (positions >= (not problem.intercept))
        factored, norms = BorderedFactor(matrix, free), np.sqrt(matrix.diagonal()) * free
        if factored.is_singular or not (loss := inverse_norm(factored.solve, norms)) <= MAX_REFINED_LOSS:
            return None
        theta = factored.solve(matrix.rows(positions[size:]))
        fit = cls(problem, sums.centre, factored, theta[:, :size], loss)  # a view, so it follows `theta`
        if loss > MAX_GRAM_LOSS:
            Z, sides = fit._explicit(), np.zeros(theta.shape)
            weights = 1 if problem.weights is None else problem.weights[:, None]

            def correction() -> Array:
                sides[:, :size] = (Z.T @ (weights * fit._residuals(Z))).T
                return factored.solve(sides - ridge * theta)

            refine(theta, correction, norms)
        return fit

    def _explicit(self) -> Array:
        X, d = self.problem.X, self.problem.X.shape[1]
        return packing_of(X).explicit(X, self.centre[:d], np.ones(d))

    def _residuals(self, Z: Array) -> Array:
        return self.problem.Y - self.centre[Z.shape[1] - 1 :] - Z @ self.centred_theta.T

    @property
    def theta(self) -> Array:
        """Of [1 | X]."""
        theta, d = self.centred_theta.copy(), self.problem.X.shape[1]
        theta[:, 0] += self.centre[d:] - np.einsum("kj,j", theta[:, 1:], self.centre[:d])
        return theta

    def leave_one_out_errors(self) -> Array:
        """(rows, outputs) of y minus its prediction from the other rows."""
        Z, (root, diagonal), weights = self._explicit(), self.factored.inverse_parts(), self.problem.weights
        leverage = leverages(root[: Z.shape[1]], diagonal[: Z.shape[1]], Z)
        return self._residuals(Z) / (1 - leverage * (1 if weights is None else weights))[:, None]
