"""Firth's bias reduction: the likelihood times the root of the determinant of the Fisher information."""

import functools
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..kernels._compile import Array
from .directions import SECANTS, Factored, factor, invert, restrict
from .likelihood import Reader, class_probabilities
from .newton import Point
from .objective import Objective
from .source import Block


def _leverage_sums(reader: Reader, theta: Array, inverse: Array, block: Block) -> tuple[Array, Array]:
    """The gradient and Hessian of made-up rows: half of each row's leverage, added to each class."""
    Z = reader.explicit(block.matrix)
    q, p = class_probabilities(block, Z, theta).T
    leverage = p * q * np.einsum("ij,ij->i", Z @ inverse, Z) * (1 if block.weights is None else block.weights)
    return (leverage * (p - q) / 2) @ Z, (Z.T * (leverage * p * q)) @ Z


@dataclass(eq=False)
class FirthObjective(Objective):
    """Its gradient is exact. Its curvature leaves out how leverages change, and BFGS makes up for that."""

    _secants: deque[Any] = field(default_factory=lambda: deque(maxlen=SECANTS))

    def at(self, theta: Array, with_curvature: bool) -> Point:
        loss, gradient, information = self.likelihood.derivatives(theta, True)
        assert information is not None
        lower, free = factor(restrict(information, self.free)), self.free[0]
        if not lower.diagonal().all():
            return Point(theta, loss, np.inf, gradient, Factored(information, self.free))
        inverse = np.zeros(information.shape)
        inverse[np.ix_(free, free)] = invert(lower)
        pull, bend = self.likelihood.pieces().total(
            functools.partial(_leverage_sums, self.likelihood.reader, theta, inverse)
        )
        curvature = Factored(information + bend, self.free)
        curvature.secants = self._secants
        return Point(theta, loss, loss - float(np.log(lower.diagonal()).sum()), gradient + pull, curvature)

    def covariance(self, point: Point) -> Array | None:
        """The inverse of the Fisher information, without the penalty."""
        return super().covariance(super().at(point.theta, True))
