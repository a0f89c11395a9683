"""What the parts of a fit are expected to cost, in multiply-adds of the Gram tile."""

from typing import Any, NamedTuple

from fastclf._core.arrays import Matrix, is_sparse
from fastclf._core.coded import Coded
from fastclf._linear.algebra.packing import packing_of
from fastclf.kernels._runtime.compile import Array

CHEAP_WORK = 3e6  # a pass this small takes no longer than the Python around it
SECANT_WORK = 2000  # for each coefficient: four operations of NumPy for each secant
MAX_HESSIAN_COST = 30.0  # in gradient passes; counting more would trade Hessians for too many iterations


class FitCosts(NamedTuple):
    typical: Matrix  # a few of the rows
    n_rows: int
    outputs: int
    in_memory: bool

    @property
    def size(self) -> int:
        return 1 + self.typical.shape[1]

    @property
    def bytes_of_rows(self) -> float:
        rows: Any = self.typical
        parts = (
            [rows.data, rows.indices]
            if is_sparse(rows)
            else [rows.numbers, rows.codes]
            if isinstance(rows, Coded)
            else [rows]
        )
        return self.n_rows * (4 + sum(part.nbytes for part in parts) / rows.shape[0])

    def of_pass(self, grams: int = 0) -> float:
        """A pass over the rows that sums this many Gram matrices."""
        return self.n_rows * packing_of(self.typical).row_work(self.outputs, grams)

    @property
    def of_hessian(self) -> float:
        """Summing it and factorising it."""
        pairs = max(1, self.outputs * (self.outputs - 1) // 2)
        dense = self.outputs * packing_of(self.typical).factored_size
        return self.of_pass(pairs) + self.outputs * self.size * dense**2 / 2

    @property
    def of_secants(self) -> float:
        """Correcting one step by L-BFGS."""
        return CHEAP_WORK * 4 + SECANT_WORK * self.outputs * self.size

    @property
    def hessian_in_passes(self) -> float:
        if self.of_hessian < CHEAP_WORK or not self.in_memory:
            return 1.0  # reading the blocks is what costs
        return min(MAX_HESSIAN_COST, self.of_hessian / (self.of_pass() + CHEAP_WORK / 2))

    @property
    def is_cheap(self) -> bool:
        """Whether one more iteration costs next to nothing."""
        return self.of_pass(self.outputs**2) < CHEAP_WORK

    def with_columns(self, columns: Array) -> "FitCosts":
        """Of the model with only these columns of X, in ascending order."""
        return self._replace(typical=packing_of(self.typical).with_columns(self.typical, columns))
