"""Plain Newton steps on a two-class problem so small that Python between its passes would cost the most.

This only finds a start. It gives up at the first difficulty, and the Newton loop judges where it ends.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.compile import Array, kernel
from ..._runtime.simd import put
from ..factors import cholesky
from ..gram import Round
from .dense import Dense
from .links import Binary
from .logistic import Sums, Targets, sum_derivatives


class Limits(NamedTuple):
    steps: int
    decrement: float  # Newton's, relative to the root of the objective: below it no step is taken
    pivot: float  # the least 1 - R² of a column, given the earlier ones


@kernel
def descend(
    split: Round, design: Dense, targets: Targets, model: Binary, sums: Sums, ridge: Array, limits: Limits
) -> int:
    """Move `model.coef` to the minimum, and leave the sums there. Returns the steps, or -1 on giving up.

    `ridge` has an entry for each column of Z. The sums have one slot, and `split` one task.
    """
    size, theta, last_value = len(ridge), model.coef[0], np.inf
    hessian, lower, step = np.empty((size, size)), np.empty((size, size)), np.empty((1, size))
    for steps in range(limits.steps + 1):
        sums.loss[0] = 0.0
        for at in range(sums.gradient.size):
            put(sums.gradient, at, 0.0)
        for at in range(sums.grams.size):
            put(sums.grams, at, 0.0)
        sum_derivatives(split.first, split, design, targets, model, sums)
        value = sums.loss[0]
        for j in range(size):
            value += ridge[j] * theta[j] * theta[j] / 2
            step[0, j] = sums.gradient[0, 0, j] + ridge[j] * theta[j]
            for k in range(j + 1):
                hessian[j, k] = sums.grams[0, 0, j, k]
            hessian[j, j] += ridge[j]
        if not value <= last_value * (1 + 1e-12) or cholesky.factor(hessian, limits.pivot, lower) < size:
            break
        cholesky.solve(lower, step)
        slope, last_value = 0.0, value
        for j in range(size):
            slope += step[0, j] * (sums.gradient[0, 0, j] + ridge[j] * theta[j])
        if slope <= limits.decrement * limits.decrement * value:
            return steps
        for j in range(size):
            theta[j] -= step[0, j]
    return -1
