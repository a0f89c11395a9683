"""The compiled Newton loop: one output, one thread, over the estimators' dense pass.

It serves tiny fits, `backend.logistic_fit` and many fits at once, where the Python between passes would cost
more than the passes. It runs on Z = [1 | (X - centre) * gain], and gives up at any difficulty: naming the
terms at fault is left to the estimators' own loop.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from .._runtime.compile import Array, kernel, routine, shared, spliced
from .._runtime.ranks import select_rank
from .._runtime.simd import put
from .factors import cholesky
from .gram import PANEL_ROWS, Centring, Round
from .passes.logistic import Sums, Targets, sum_derivatives

SUFFICIENT_DECREASE, VALUE_NOISE = 1e-4, 1e-12  # as in the estimators' Newton loop
SAFE_REACH = 30.0  # a change in a score that takes a probability from even odds to certainty
SINGULAR_START, GAVE_UP = -1, -2  # what `minimise` returns in place of a count of steps


class Limits(NamedTuple):
    """The loop ends at a point whose step is within both `decrement` and `reach`.

    Without a penalty, a reach below 1 proves that the classes are not separated (Stiemke's lemma).
    """

    passes: int
    decrement: float  # Newton's, relative to the root of the objective
    reach: float  # a bound on the change in any row's score
    pivot: float  # the least 1 - R² of a column, given the earlier ones


class Workspace(NamedTuple):
    """What is known of the last point. All but `sums` include the ridge. Matrices are lower triangles."""

    sums: Sums  # of one slot
    hessian: Array
    lower: Array  # its Cholesky factor
    step: Array  # (1, size): the minimum of the quadratic model is at the point less this


@shared
def new_workspace(size: int, width: int) -> Workspace:
    """For `size` coefficients, padded to `width`."""
    sums = Sums(
        np.zeros(1),
        np.zeros((1, 1, width)),
        np.zeros((1, 2), np.int64),
        np.zeros((1, 1, width, width)),
        np.zeros((1, width)),
        np.zeros((1, 1, width)),
        np.empty((0, 1, PANEL_ROWS)),
    )
    return Workspace(sums, np.empty((size, size)), np.empty((size, size)), np.empty((1, size)))


@routine
def fill(values: Array, value: float) -> None:
    for at in range(values.size):
        put(values, at, value)


@routine
def centre_on_medians(X: Array, centring: Centring, sample: Array) -> None:
    """Of up to `len(sample)` rows. An outlier cannot drag a median away from the rows that decide the fit."""
    n, d = X.shape
    count = min(n, len(sample))
    for j in range(len(centring.gain)):
        centring.centre[j], centring.gain[j], centring.fill[j] = 0.0, 1 <= j <= d, j == 0
    for j in range(d):
        for i in range(count):
            value = X[i * n // count, j]
            sample[i] = value if math.isfinite(value) else 0.0
        centring.centre[1 + j] = select_rank(sample, count, count // 2)


@spliced
def sum_all_rows(design: Any, targets: Targets, model: Any, sums: Sums) -> None:
    """One pass. It also measures the columns, unless `sums.extent` holds their extents already."""
    zero = int64(0)  # a literal would compile the pass again
    fill(sums.loss, 0.0)
    fill(sums.gradient, 0.0)
    fill(sums.grams, 0.0)
    extent = sums.extent if sums.extent[0, 0] == 0 else np.empty((1, 0))
    wanted = Sums(sums.loss, sums.gradient, sums.pairs, sums.grams, extent, sums.totals, sums.states)
    sum_derivatives(zero, Round(zero + 1, zero, len(targets.codes), zero + 1), design, targets, model, wanted)


def _minimise(
    design: Any, targets: Targets, model: Any, ridge: Array, limits: Limits, work: Workspace
) -> int:
    """Move `model.coef` to within `work.step` of the minimum. Returns the passes after the first.

    `ridge` has an entry for each column of Z.
    """
    theta, size, (sums, hessian, lower, step) = model.coef[0], len(ridge), work
    start, gradient = np.empty(size), np.empty(size)
    value, slope, reach, present, length = math.inf, 0.0, 0.0, 0.0, 1.0
    for passes in range(limits.passes):
        sum_all_rows(design, targets, model, sums)
        trial = sums.loss[0]
        for j in range(size):
            trial += ridge[j] * theta[j] * theta[j] / 2
        if trial <= value * (1 + VALUE_NOISE) - SUFFICIENT_DECREASE * length * slope:
            for j in range(size):
                start[j] = theta[j]
                gradient[j] = step[0, j] = sums.gradient[0, 0, j] + ridge[j] * theta[j]
                for k in range(j + 1):
                    hessian[j, k] = sums.grams[0, 0, j, k]
                hessian[j, j] += ridge[j]
            if cholesky.factor(hessian, limits.pivot, lower) < size:
                return GAVE_UP if passes else SINGULAR_START
            cholesky.solve(lower, step)
            value, slope, reach, present, length = trial, 0.0, 0.0, 0.0, 1.0
            for j in range(size):
                slope += step[0, j] * gradient[j]
                reach += abs(step[0, j]) * sums.extent[0, j]
                present += abs(theta[j]) * sums.extent[0, j]
            if slope <= limits.decrement * limits.decrement * value and reach <= limits.reach:
                return passes
        elif passes == 0:  # a value is not finite
            break
        else:  # where the loss is nearly straight, Newton's step is too long by many orders of magnitude
            length = min(length / 2, (SAFE_REACH + 2 * present) / reach)
        for j in range(size):
            theta[j] = start[j] - length * step[0, j]
    return GAVE_UP


minimise, minimise_from_python = spliced(_minimise), kernel(_minimise)
