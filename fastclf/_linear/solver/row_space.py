"""With more columns than rows, the coefficients under an L2 penalty lie in the span of the rows.

Let A be the centred rows in the penalty's units, and L L' = A A'. Then A = L Q' with orthonormal Q, so the
fit on L, which has a column for each row, has the same scores and penalty. Q turns its slopes into A's.
A A' squares the condition number, so the result is only a start for the fit on the rows themselves.
"""

from typing import Any

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE
from fastclf._linear.algebra.cholesky import factor, solve
from fastclf.kernels._linear.factors.cholesky import substitute_backward
from fastclf.kernels._linear.passes.cross_products import cross_products
from fastclf.kernels._runtime.compile import Array

from .costs import CHEAP_WORK, FitCosts
from .groundwork import Groundwork
from .screening import centred_products
from .source import InMemory
from .start import Warm

MIN_COLUMNS_PER_ROW = 2  # with fewer, the passes over L cost nearly as much as those over X
SAVED_PASSES = 80  # a fit on such rows takes about 20 passes under a strong penalty, and over 100 under C=1
MAX_ROWS = 4000  # A A' and its factor then take 256 MB
SURE_MARGIN = 21.0  # in log odds: the loss is then at, or a few steps from, what counts as none
CHUNK_CELLS = 1 << 20  # of A, that exist at one time: 8 MB


def suits_row_space(costs: FitCosts) -> bool:
    n, is_dense = costs.n_rows, costs.in_memory and isinstance(costs.typical, np.ndarray)
    if not is_dense or n > min(MAX_ROWS, costs.size / MIN_COLUMNS_PER_ROW):
        return False
    work = n * n * costs.size / 2 + n**3 / 2 + 20 * CHEAP_WORK
    return work < SAVED_PASSES * costs.of_pass() * (1 - n / costs.size)


class RowSpace:
    """`training` has the rows of L. `units` are the penalty's, for each column of X."""

    def __init__(self, ground: Groundwork, units: Array) -> None:
        source: Any = ground.training.source
        self._X, self._reader, self._units = source.block.matrix, ground.likelihood.reader, units
        products = self._products_of_rows()
        self._lower = factor(products if np.isfinite(products).all() else np.zeros(products.shape))
        rows = InMemory(source.block._replace(matrix=self._lower))
        self.training = ground.training._replace(source=rows, n_terms=len(self._X))

    @property
    def is_usable(self) -> bool:
        """Not if X holds a value that a fit refuses, or A A' is out of range."""
        return bool(0 < abs(self._lower).max() <= MAX_MAGNITUDE)

    def _products_of_rows(self) -> Array:
        (n, d), centre = self._X.shape, self._reader.centre
        products, width = np.zeros((n, n)), max(n, CHUNK_CELLS // n)
        for columns in (slice(left, left + width) for left in range(0, d, width)):
            part = self._X[:, columns] - centre[columns]
            part /= self._units[columns]
            products += cross_products(part.T)
        return products

    def coefficients(self, reduced: Array) -> Array:
        """From those of the columns of L to those of X. Both are (outputs, size), the intercept first."""
        multipliers = reduced[:, 1:].copy()
        for row in multipliers:
            substitute_backward(self._lower, row)
        return self._from_multipliers(reduced[:, 0], multipliers)

    def interpolating(self, scores: Array) -> Array | None:
        """The least coefficients that give independent rows these scores (outputs, rows); or else None."""
        if not (self.is_usable and self._lower.diagonal().all()):
            return None
        return self._from_multipliers(
            np.zeros(len(scores)), np.array([solve(self._lower, row) for row in scores])
        )

    def _from_multipliers(self, intercepts: Array, multipliers: Array) -> Array:
        centre = self._reader.centre
        slopes = centred_products(self._X, centre, multipliers, self._reader.n_jobs) / self._units**2
        return np.column_stack([intercepts - np.einsum("kj,j", slopes, centre), slopes])


def separating_start(ground: Groundwork) -> Warm | None:
    """Independent rows can take any scores. Without a penalty, each Newton step adds 1 to their margins."""
    source: Any = ground.training.source
    block, classes = source.block, len(ground.training.class_totals)
    if block.weights is not None and not block.weights.all():  # a row without weight must have no say
        return None
    is_own = block.codes == np.arange(classes)[:, None]
    scores = SURE_MARGIN * (is_own[1:] * 2 - 1 if classes == 2 else is_own - 1 / classes)
    ranges = np.ptp(block.matrix, axis=0).astype(np.float64)
    space = RowSpace(ground, np.where(ranges > 0, ranges, 1 / ground.likelihood.reader.gain))
    coefficients = space.interpolating(scores if block.offset is None else scores - block.offset.T)
    return None if coefficients is None else Warm(coefficients)
