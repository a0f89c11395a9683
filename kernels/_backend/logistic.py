"""A short Newton loop over the estimators' dense pass, for two classes.

It runs on Z = [1 | X - centre]. Newton's steps and Cholesky's pivots do not depend on the columns' scales.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from .._linear.factors import cholesky
from .._linear.gram import LANES, PANEL_ROWS, Centring, Round
from .._linear.passes.dense import Dense
from .._linear.passes.links import Binary
from .._linear.passes.logistic import Sums, Targets, sum_derivatives
from .._runtime.compile import Array, kernel, routine, spliced
from .._runtime.ranks import select_rank
from .._runtime.simd import put
from .arguments import as_matrix, as_vector, require_usable

MAX_PASSES = 200
CENTRE_SAMPLE = 256
COLLINEAR = 1e-12  # 1 - R² of a column, given the earlier ones
NEGLIGIBLE_GAIN = 1e-18  # a step that promises less than this share of the objective is the last
SUFFICIENT_DECREASE, VALUE_NOISE = 1e-4, 1e-12  # as in the estimators' Newton loop
SAFE_REACH = 30.0  # a change in a score that takes a probability from even odds to certainty


class LogisticFit(NamedTuple):
    """Both have the intercept first."""

    coef: Array
    hessian: Array


class _Derivatives(NamedTuple):
    """Of the penalised objective. Only the lower triangle of `hessian` is used."""

    theta: Array
    gradient: Array
    hessian: Array
    extent: Array  # the largest magnitude in each column of Z


@routine
def _fill(values: Array, value: float) -> None:
    for at in range(values.size):
        put(values, at, value)


@routine
def _centre_on_medians(X: Array, centring: Centring, sample: Array) -> None:
    """An outlier cannot drag a median away from the rows that decide the fit."""
    (n, d), count = X.shape, len(sample)
    for j in range(len(centring.gain)):
        centring.centre[j], centring.gain[j], centring.fill[j] = 0.0, 1 <= j <= d, j == 0
    for j in range(d):
        for i in range(count):
            sample[i] = X[i * n // count, j]
        centring.centre[1 + j] = select_rank(sample, count, count // 2)


@spliced
def _evaluate(design: Dense, codes: Array, ridge: float, point: _Derivatives) -> float:
    """Fill the rest of `point` from its `theta`, and return the objective."""
    width, zero = len(design.centring.gain), int64(0)
    sums = Sums(
        np.zeros(1),
        np.zeros((1, 1, width)),
        np.zeros((1, 2), np.int64),
        np.zeros((1, 1, width, width)),
        np.zeros((1, width)),
        np.zeros((1, 1, width)),
        np.empty((0, 1, PANEL_ROWS)),
    )
    model = Binary(np.zeros((1, width)))
    for j in range(len(point.theta)):
        model.coef[0, j] = point.theta[j]
    targets = Targets(codes, np.empty(0), np.empty((0, 1)))
    sum_derivatives(zero, Round(zero + 1, zero, len(codes)), design, targets, model, sums)
    value = sums.loss[0]
    for j in range(len(point.theta)):
        penalty = ridge if j else 0.0
        value += penalty * point.theta[j] ** 2 / 2
        point.gradient[j] = sums.gradient[0, 0, j] + penalty * point.theta[j]
        point.extent[j] = sums.extent[0, j]
        for k in range(j + 1):
            point.hessian[j, k] = sums.grams[0, 0, j, k] + (penalty if k == j else 0.0)
    return value


@spliced
def _minimise(design: Dense, codes: Array, ridge: float, point: _Derivatives) -> bool:
    """Move `point` to the minimum. Returns whether there is one, finite and unique."""
    theta, size = point.theta, len(point.theta)
    lower, start, step = np.empty((size, size)), np.zeros(size), np.zeros((1, size))
    value, slope, reach, present, length, is_last = math.inf, 0.0, 0.0, 0.0, 1.0, False
    for _ in range(MAX_PASSES):
        for j in range(size):
            theta[j] = start[j] - length * step[0, j]
        trial = _evaluate(design, codes, ridge, point)
        if is_last:
            return True
        if not trial <= value * (1 + VALUE_NOISE) - SUFFICIENT_DECREASE * length * slope:
            # Where the loss is nearly straight, Newton's step is too long by many orders of magnitude.
            length = min(length / 2, (SAFE_REACH + 2 * present) / reach)
            continue
        if cholesky.factor(point.hessian, COLLINEAR, lower) < size:
            return False
        for j in range(size):
            start[j], step[0, j] = theta[j], point.gradient[j]
        cholesky.solve(lower, step)
        value, slope, reach, present, length = trial, 0.0, 0.0, 0.0, 1.0
        for j in range(size):
            slope += step[0, j] * point.gradient[j]
            reach += abs(step[0, j]) * point.extent[j]
            present += abs(theta[j]) * point.extent[j]
        # If a Newton step moves no row's log odds by 1, the classes are not separated.
        is_last = slope <= NEGLIGIBLE_GAIN * value and reach < 0.5
    return False


@routine
def _uncentre(centre: Array, coef: Array, hessian: Array) -> None:
    """From Z to [1 | X], and from a lower triangle to the whole matrix."""
    for j in range(1, len(coef)):
        coef[0] -= coef[j] * centre[j]
        hessian[0, j] = hessian[j, 0] + centre[j] * hessian[0, 0]
        for k in range(1, j + 1):
            hessian[j, k] += centre[j] * hessian[0, k] + centre[k] * hessian[j, 0]
            hessian[k, j] = hessian[j, k]
        hessian[j, 0] = hessian[0, j]


@kernel
def fill_fit(X: Array, y: Array, C: float, coef: Array, hessian: Array) -> None:
    n, d = X.shape
    if len(y) != n or X.size == 0:
        raise ValueError("X needs at least one row and one column, and y needs one label for each row.")
    if not C > 0:
        raise ValueError("C must be above 0.")
    require_usable(X)
    codes = np.empty(n, np.int32)
    for i in range(n):
        if y[i] != 0 and y[i] != 1:
            raise ValueError("y must hold only 0 and 1.")
        codes[i] = y[i] == 1
    width = 1 + -(-d // LANES) * LANES
    centring = Centring(np.empty(width), np.empty(width), np.empty(width))
    _centre_on_medians(X, centring, np.empty(min(n, CENTRE_SAMPLE)))
    point = _Derivatives(coef, np.empty(1 + d), hessian, np.empty(1 + d))
    if _minimise(Dense(X, centring), codes, 1 / C, point):
        _uncentre(centring.centre, coef, hessian)
    else:
        _fill(coef, math.nan)
        _fill(hessian, math.nan)


def logistic_fit(X: Array, y: Array, C: Any = math.inf) -> LogisticFit:
    matrix = as_matrix(X)
    size = 1 + matrix.shape[1]
    fit = LogisticFit(np.empty(size), np.empty((size, size)))
    fill_fit(matrix, as_vector(y), np.float64(C), fit.coef, fit.hessian)
    return fit
