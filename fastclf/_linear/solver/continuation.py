"""Continuation: a lasso's penalty that is far from the last is reached by way of stronger ones.

Each is solved loosely, so that few coefficients leave zero at a time.
"""

import math

import numpy as np

from fastclf.kernels._runtime.compile import Array

MIN_NEWCOMERS = 100  # that one penalty may add: the Hessian of fewer costs less than its Python
MIN_FALL, MAX_FALL = 1.25, 10.0  # of the penalty, from one fit to the next


def kkt_ratios(gradient: Array, lasso: Array) -> Array:
    """0 for a coefficient that has no penalty, and so is always fitted."""
    return abs(gradient) / np.where(lasso > 0, lasso + 1e-300, np.inf)


def room(theta: Array) -> int:
    """How many coefficients may leave zero under one penalty."""
    return max(MIN_NEWCOMERS, int(np.count_nonzero(theta != 0)))


def next_factor(theta: Array, gradient: Array, lasso: Array, last: float) -> float:
    """How many times stronger than `lasso` the next penalty is."""
    ratios = kkt_ratios(gradient, lasso)[theta == 0]
    highest = min(last, ratios.max(initial=0))
    if highest < MIN_FALL**2:
        return 1.0
    count = room(theta)
    admitting = np.partition(ratios, -count)[-count] if count < len(ratios) else 0.0
    factor = min(max(admitting, highest / MAX_FALL), highest / MIN_FALL)
    return float(factor) if MIN_FALL < factor < math.inf else 1.0
