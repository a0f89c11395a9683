"""A lasso's penalty that is far from the last is reached in *stages*.

Each is solved roughly, so that few coefficients join at a time. It starts on the line through the two before.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf.kernels._runtime.compile import Array

from .penalty import Penalty

MIN_NEWCOMERS = 100  # that a stage may add: the Hessian of fewer costs less than the stage's Python
MIN_FALL, MAX_FALL = 1.25, 10.0  # of the penalty, from one stage to the next


class Stage(NamedTuple):
    penalty: Penalty
    theta: Array
    gradient: Array  # of the loss
    loss: float


class Forecast(NamedTuple):
    theta: Array
    gradient: Array
    value_to_beat: float = math.inf  # that of the last stage's coefficients


def kkt_ratios(gradient: Array, lasso: Array) -> Array:
    ratios = abs(gradient)
    ratios /= lasso + 1e-300
    ratios[:, 0] = 0
    return ratios


def room(theta: Array) -> int:
    """How many coefficients may leave zero in one stage."""
    return max(MIN_NEWCOMERS, int(np.count_nonzero(theta != 0)))


def next_factor(theta: Array, gradient: Array, lasso: Array, last: float) -> float:
    """How many times stronger than `lasso` the next stage's penalty is."""
    ratios = kkt_ratios(gradient, lasso)[theta == 0]
    highest = min(last, ratios.max(initial=0))
    if highest < MIN_FALL**2:
        return 1.0
    count = room(theta)
    crowded = np.partition(ratios, -count)[-count] if count < len(ratios) else 0.0
    factor = min(max(crowded, highest / MAX_FALL), highest / MIN_FALL)
    return float(factor) if MIN_FALL < factor < math.inf else 1.0


def forecast_of(stages: list[Stage], penalty: Penalty, ridge: Array | None, lasso: Array) -> Forecast | None:
    """What the last two stages point to, if this penalty is a little further along their way."""
    if len(stages) < 2 or any(stage.penalty.l1_ratio != penalty.l1_ratio for stage in stages):
        return None
    before, last = stages
    gone, to_go = math.log(last.penalty.C / before.penalty.C), math.log(penalty.C / last.penalty.C)
    if not 0 < to_go <= 2 * gone:
        return None
    share = to_go / gone
    theta = last.theta + share * (last.theta - before.theta)
    theta[:, 1:] *= theta[:, 1:] * last.theta[:, 1:] > 0
    now, then = (stage.penalty.C / penalty.C for stage in (last, before))
    gradient = (1 + share) * now * last.gradient - share * then * before.gradient
    sizes = abs(last.theta)
    prices = lasso if ridge is None else lasso + ridge * sizes / 2
    return Forecast(theta, gradient, last.loss + float((prices * sizes).sum()))
