"""What the parts of a fit are expected to cost, in multiply-adds of the Gram tile."""

from typing import NamedTuple

from fastclf._core.matrices import Matrix
from fastclf._linear.algebra.packing import packing_of
from fastclf.kernels._runtime.compile import Array

CHEAP_WORK = 3e6  # a pass this small takes no longer than the Python around it
SECANT_WORK = 2000  # for each coefficient: four operations of NumPy for each secant
MAX_HESSIAN_COST = 30.0  # in gradient passes; counting more would trade Hessians for too many iterations
ROWS_PER_COVARIANCE = 4  # in bytes. Rows within this are about as small as what they stand in for

# A large fit starts from the solution and the Hessian of one row in so many. Primes miss most periods.
STRIDES = (31, 17, 11, 7)
MIN_SAMPLE_ROWS = 2000  # a pass over fewer is mostly Python
MAX_SAMPLE_BYTES = 32 << 20  # the sample is a copy
# With the first a sample's Hessian is within a fifth of the true one. Below the second it misleads.
WANTED_ROWS_PER_COEFFICIENT, MIN_ROWS_PER_COEFFICIENT = 100, 5


class FitCosts(NamedTuple):
    sample_rows: Matrix  # a few of the rows
    n_rows: int
    outputs: int
    in_memory: bool

    @property
    def size(self) -> int:
        return 1 + self.sample_rows.shape[1]

    @property
    def n_slopes(self) -> int:
        """That can be told apart: one class is the reference."""
        return max(1, self.outputs - 1) * (self.size - 1)

    @property
    def n_factored_slopes(self) -> int:
        """Those outside the largest category, whose part of a Hessian is eliminated and not factorised."""
        return max(1, self.outputs - 1) * (packing_of(self.sample_rows).factored_size - 1)

    @property
    def storage(self) -> str:
        """One of "dense", "sparse", "coded" and "streamed"."""
        return packing_of(self.sample_rows).storage if self.in_memory else "streamed"

    @property
    def bytes_of_rows(self) -> float:
        rows = self.sample_rows
        return self.n_rows * (4 + packing_of(rows).bytes_of(rows) / rows.shape[0])

    @property
    def data_is_small(self) -> bool:
        """Beside the covariance. Then keeping them costs little, and the Hessian is most of a fit."""
        return self.bytes_of_rows <= ROWS_PER_COVARIANCE * 8 * (self.outputs * self.size) ** 2

    @property
    def sample_stride(self) -> int:
        """0 if a sample's Hessian would not pay."""
        n, count = self.n_rows, max(1, self.outputs - 1) * self.size
        wanted = max(MIN_SAMPLE_ROWS, WANTED_ROWS_PER_COEFFICIENT * count)
        stride = next((stride for stride in STRIDES if n >= stride * wanted), STRIDES[-1])
        stride = max(stride, 8 * n * self.size // MAX_SAMPLE_BYTES | 1)
        return stride if n >= stride * max(MIN_SAMPLE_ROWS, MIN_ROWS_PER_COEFFICIENT * count) else 0

    def of_pass(self, grams: int = 0) -> float:
        """A pass over the rows that sums this many Gram matrices."""
        return self.n_rows * packing_of(self.sample_rows).row_work(self.outputs, grams)

    @property
    def of_hessian(self) -> float:
        """Summing it and factorising it."""
        pairs = max(1, self.outputs * (self.outputs - 1) // 2)
        dense = self.outputs * packing_of(self.sample_rows).factored_size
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
        return self._replace(sample_rows=packing_of(self.sample_rows).with_columns(self.sample_rows, columns))
