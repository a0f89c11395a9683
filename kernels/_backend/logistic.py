"""The compiled Newton loop for a user's arrays: their checks, and the result in their units.

It runs on Z = [1 | X - centre]. Newton's steps and Cholesky's pivots do not depend on the columns' scales.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._linear.gram import LANES, Centring
from .._linear.newton import Limits, centre_on_medians, fill, minimise, new_workspace
from .._linear.passes.dense import Dense
from .._linear.passes.links import Binary
from .._linear.passes.logistic import Targets
from .._runtime.compile import Array, kernel, routine, spliced
from .arguments import as_matrix, as_vector, or_else, require_usable

CENTRE_SAMPLE = 256
LIMITS = Limits(passes=200, decrement=1e-9, reach=0.5, pivot=1e-12)


class LogisticFit(NamedTuple):
    """Both have the intercept first."""

    coef: Array
    hessian: Array


@spliced
def _weighted_rows(X: Array, y: Array, weights: Array) -> tuple[Array, Targets]:
    """Checks the targets. A row of no weight is left out, so that it cannot move a centre or a bound."""
    n, count = len(X), 0
    codes, kept = np.empty(n, np.int32), np.empty(len(weights))
    for i in range(n):
        if y[i] != 0 and y[i] != 1:
            raise ValueError("y must hold only 0 and 1.")
        codes[count] = y[i] == 1
        if len(weights):
            if not 0 <= weights[i] < math.inf:
                raise ValueError("sample_weight must be finite and not negative.")
            kept[count] = weights[i]
        count += len(weights) == 0 or weights[i] > 0
    if count == 0:
        raise ValueError("Every sample_weight is zero; at least one weight must be above zero.")
    rows = X
    if count < n:
        rows, at = np.empty((count, X.shape[1]), X.dtype), 0
        for i in range(n):
            for j in range(X.shape[1] if weights[i] > 0 else 0):
                rows[at, j] = X[i, j]
            at += weights[i] > 0
    return rows, Targets(codes[:count], kept[:count], np.empty((0, 1)))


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
def fit_into(X: Array, y: Array, C: float, weights: Array, is_weighted: bool, fit: LogisticFit) -> None:
    n, d = X.shape
    if len(y) != n or X.size == 0:
        raise ValueError("X needs at least one row and one column, and y needs one label for each row.")
    if is_weighted and len(weights) != n:
        raise ValueError("sample_weight needs one weight for each row.")
    if not C > 0:
        raise ValueError("C must be above 0.")
    require_usable(X)
    rows, targets = _weighted_rows(X, y, weights)
    width = 1 + -(-d // LANES) * LANES
    centring = Centring(np.empty(width), np.empty(width), np.empty(width))
    centre_on_medians(rows, centring, np.empty(CENTRE_SAMPLE))
    model, ridge, work = Binary(np.zeros((1, width))), np.zeros(1 + d), new_workspace(1 + d, width)
    fill(ridge[1:], 1 / C)
    for _ in range(2):  # the second time, for the Hessian after the last small step
        if minimise(Dense(rows, centring), targets, model, ridge, LIMITS, work) < 0:
            fill(fit.coef, math.nan)
            fill(fit.hessian, math.nan)
            return
        for j in range(1 + d):
            fit.coef[j] = model.coef[0, j] = model.coef[0, j] - work.step[0, j]
            for k in range(j + 1):
                fit.hessian[j, k] = work.hessian[j, k]
    _uncentre(centring.centre, fit.coef, fit.hessian)


def logistic_fit(X: Array, y: Array, C: Any = math.inf, sample_weight: Any = None) -> LogisticFit:
    matrix, weights = as_matrix(X), as_vector(or_else(sample_weight, np.empty(0)))
    size = 1 + matrix.shape[1]
    fit = LogisticFit(np.empty(size), np.empty((size, size)))
    fit_into(matrix, as_vector(y), np.float64(C), weights, np.bool_(sample_weight is not None), fit)
    return fit
