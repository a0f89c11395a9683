"""With more columns than rows, the coefficients under an L2 penalty lie in the span of the rows.

Let A be the centred rows in the penalty's units, and L L' = A A'. Then A = L Q' with orthonormal Q, so the
fit on L, which has a column for each row, has the same scores and penalty. Q turns its slopes into A's.
A A' squares the condition number, so the result is only a start for the fit on the rows themselves.
"""

from typing import Any

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE
from fastclf._linear.algebra.cholesky import factor
from fastclf.kernels._linear.factors.cholesky import substitute_backward
from fastclf.kernels._linear.passes.row_products import products_of_rows
from fastclf.kernels._runtime.compile import Array

from .screening import centred_products
from .shared_state import SharedState
from .source import InMemory


class RowSpace:
    """`training` has the rows of L. `units` are the penalty's, for each column of X."""

    def __init__(self, shared: SharedState, units: Array) -> None:
        source: Any = shared.training.source
        self._X, self._standardiser, self._units = source.block.matrix, shared.likelihood.standardiser, units
        products = products_of_rows(self._X, self._standardiser.centre, 1 / units, self._standardiser.n_jobs)
        self._lower = factor(
            products if np.isfinite(products).all() else np.zeros(products.shape),
            n_jobs=self._standardiser.n_jobs,
        )
        rows = InMemory(source.block._replace(matrix=self._lower))
        self.training = shared.training._replace(source=rows, n_terms=len(self._X))

    @property
    def is_usable(self) -> bool:
        """Not if X holds a value that a fit refuses, or A A' is out of range."""
        return bool(0 < abs(self._lower).max() <= MAX_MAGNITUDE)

    def coefficients(self, reduced: Array) -> Array:
        """From those of the columns of L to those of X. Both are (outputs, size), the intercept first."""
        multipliers = reduced[:, 1:].copy()
        for row in multipliers:
            substitute_backward(self._lower, row)
        centre = self._standardiser.centre
        slopes = centred_products(self._X, centre, multipliers, self._standardiser.n_jobs) / self._units**2
        return np.column_stack([reduced[:, 0] - np.einsum("kj,j", slopes, centre), slopes])
