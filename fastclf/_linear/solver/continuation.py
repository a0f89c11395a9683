"""Continuation: a lasso's penalty that is far from the last is reached by way of stronger ones.

Each is solved loosely, so that few coefficients leave zero at a time. It starts on the line through the
two before it, which makes a weak penalty on wide rows three times as quick.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf.kernels._runtime.compile import Array

from .penalty import Penalty

MIN_NEWCOMERS = 100  # that one penalty may add: the Hessian of fewer costs less than its Python
MIN_FALL, MAX_FALL = 1.25, 10.0  # of the penalty, from one fit to the next


class Solved(NamedTuple):
    penalty: Penalty
    theta: Array
    gradient: Array  # of the loss
    loss: float


class Forecast(NamedTuple):
    theta: Array
    gradient: Array
    value_to_beat: float  # that of the last solution, under the new penalty


def extrapolate(solved: list[Solved], penalty: Penalty, ridge: Array | None, lasso: Array) -> Forecast | None:
    """Linearly in log C, if this penalty is a little further along the way. No slope changes its sign."""
    if len(solved) < 2 or any(each.penalty.l1_ratio != penalty.l1_ratio for each in solved):
        return None
    before, last = solved[-2:]
    gone, to_go = math.log(last.penalty.C / before.penalty.C), math.log(penalty.C / last.penalty.C)
    if not 0 < to_go <= 2 * gone:
        return None
    share = to_go / gone
    theta = last.theta + share * (last.theta - before.theta)
    theta[:, 1:] *= theta[:, 1:] * last.theta[:, 1:] > 0
    now, then = (each.penalty.C / penalty.C for each in (last, before))  # so KKT ratios lie on the line
    gradient = (1 + share) * now * last.gradient - share * then * before.gradient
    sizes = abs(last.theta)
    prices = lasso if ridge is None else lasso + ridge * sizes / 2
    return Forecast(theta, gradient, last.loss + float((prices * sizes).sum()))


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
