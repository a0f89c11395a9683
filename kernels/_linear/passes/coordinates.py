"""Coordinate descent on a quadratic plus an L1 penalty, with the Hessian left as the sparse X'WX.

The intercept is kept at its best value throughout, which centres each column on its weighted mean.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.compile import Array, kernel
from ..._runtime.simd import element, put
from .sparse import Sparse


class CentredModel(NamedTuple):
    """Each array has an entry for each column of X."""

    start: Array
    slopes: Array  # at `start`, along the centred columns
    means: Array
    diagonal: Array  # of the centred Hessian, with the ridge
    ridge: Array
    lasso: Array
    mass: float  # the sum of W


class Descent(NamedTuple):
    """Where the descent stands."""

    x: Array
    rows: Array  # each holds its entry of W, and that of W X (x - start)
    shift: Array  # one number: means . (x - start)
    gains: Array  # diagonal * change**2, of each coefficient's last move


@kernel
def sweep_columns(columns: Sparse, order: Array, model: CentredModel, state: Descent) -> float:
    """Move each coefficient in `order` to its own minimum. Returns the sum of their gains."""
    start, slopes, means, diagonal, ridge, lasso, mass = model
    x, rows, shift, gains = state.x, state.rows, state.shift[0], state.gains
    moved = 0.0
    for j in order:
        entries = range(np.intp(columns.indptr[j]), np.intp(columns.indptr[j + 1]))
        slope = slopes[j] + ridge[j] * (x[j] - start[j]) - mass * means[j] * shift
        for entry in entries:
            slope += element(columns.values, entry) * element(rows, 2 * element(columns.indices, entry) + 1)
        pull = diagonal[j] * x[j] - slope
        target = (pull - min(lasso[j], max(-lasso[j], pull))) / diagonal[j]
        change = target - x[j]
        gains[j] = 0.0
        if change != 0:
            x[j] = target
            gains[j] = diagonal[j] * change * change
            moved += gains[j]
            shift += means[j] * change
            for entry in entries:
                at, amount = 2 * element(columns.indices, entry), change * element(columns.values, entry)
                put(rows, at + 1, element(rows, at + 1) + amount * element(rows, at))
    state.shift[0] = shift
    return moved
