"""Firth's bias reduction: the likelihood times the root of the determinant of the Fisher information."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastclf._linear.algebra.bordered import leverages
from fastclf.kernels._runtime.compile import Array

from .directions import BorderedFactored, Factored, Secants, factored
from .likelihood import Likelihood, Standardiser, class_probabilities
from .newton import Point
from .objective import Objective
from .source import Block, InMemory

Leverages = Callable[[Any], Array]  # z' inverse z, for each row of Z


def _quadratic_forms(inverse: Array, Z: Array) -> Array:
    return np.einsum("ij,ij->i", Z @ inverse, Z)


def _invert(information: Factored, free: Array) -> tuple[Leverages, float]:
    """Also returns the logarithm of its determinant."""
    if isinstance(information, BorderedFactored):
        factor = information.factor
        return functools.partial(leverages, *factor.inverse_parts()), factor.log_determinant
    inverse = np.zeros((len(free), len(free)))
    inverse[np.ix_(free, free)] = information.inverse()
    return functools.partial(_quadratic_forms, inverse), 2 * float(np.log(information.lower.diagonal()).sum())


def _leverage_sums(
    standardiser: Standardiser, theta: Array, forms: Leverages, block: Block
) -> tuple[Array, Any]:
    """The gradient and Hessian of pseudo-observations: half of each row's leverage, added to each class."""
    Z = standardiser.explicit(block.matrix)
    q, p = class_probabilities(block, Z, theta).T
    leverage = p * q * forms(Z) * (1 if block.weights is None else block.weights)
    made_up = Likelihood(InMemory(block._replace(weights=leverage)), standardiser)
    return (leverage * (p - q) / 2) @ Z, made_up.derivatives(theta, True).hessian


@dataclass(eq=False)
class FirthObjective(Objective):
    """Its gradient is exact. Its curvature leaves out how leverages change, and BFGS makes up for that."""

    _secants: Secants = field(default_factory=Secants)

    def at(self, theta: Array, with_curvature: bool) -> Point:
        loss, gradient, information = self.likelihood.derivatives(theta, True)
        plain = factored(information, self.free)
        if plain.is_singular:
            return Point(theta, loss, np.inf, gradient, plain)
        forms, log_determinant = _invert(plain, self.free[0])
        added_gradient, added_hessian = self.likelihood.pieces().total(
            functools.partial(_leverage_sums, self.likelihood.standardiser, theta, forms)
        )
        curvature = factored(information + added_hessian, self.free)
        curvature.secants = self._secants
        return Point(theta, loss, loss - log_determinant / 2, gradient + added_gradient, curvature)

    def information(self, point: Point) -> Factored | None:
        """Fisher's, without the penalty."""
        return super().information(super().at(point.theta, True))
