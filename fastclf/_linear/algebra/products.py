"""Products with Z'WZ that never form it: one compiled pass over the rows each."""

from typing import Any

import numpy as np

from fastclf.kernels._linear.gram import rounds
from fastclf.kernels._linear.passes.links import Binary, Softmax
from fastclf.kernels._linear.passes.logistic import sum_diagonal
from fastclf.kernels._linear.vectors import sum_slots
from fastclf.kernels._runtime.compile import Array, Kernel
from fastclf.kernels._runtime.threads import run_tasks

from .packing import Packing, packing_of

SERIAL_DOT = 2048  # no BLAS shares out so short a product


def packed_model(packing: Packing, theta: Array) -> Binary | Softmax:
    coef = packing.pack(theta)
    return Binary(coef) if len(theta) == 1 else Softmax(coef)


class ImplicitGram:
    """For Z = [1 | (X - centre) * gain]. `states` is W, as `links` lays it out."""

    def __init__(
        self, matrix: Any, centre: Array, gain: Array, states: Array, outputs: int, n_jobs: int | None
    ) -> None:
        self._packing = packing = packing_of(matrix)
        self._design, self._states = packing.design(matrix, centre, gain), states
        self._n, self._outputs, self._n_jobs = matrix.shape[0], outputs, n_jobs
        self._work = packing.row_work(outputs, 0)
        self._splits = list(rounds(self._n, self._work, 8 * outputs * packing.width))

    def times(self, vector: Array) -> Array:
        """`vector` and the result are (outputs, size)."""
        return self._sum(self._packing.product_kernel(self._outputs), vector, ())

    def borders(self) -> Array:
        """(2, outputs, size): the first row and the diagonal of each output's own block."""
        return self._sum(sum_diagonal, np.zeros((self._outputs, self._packing.size)), (2,))

    def _sum(self, task: Kernel, vector: Array, leading: tuple[int, ...]) -> Array:
        model, splits = packed_model(self._packing, vector), self._splits
        sums = np.zeros((splits[0].slots if splits else 1, *leading, *model.coef.shape))
        for split in splits:
            args = (split, self._n, self._design, model, self._states, sums)
            run_tasks(task, split.slots, args, work=self._n * self._work / 4, n_jobs=self._n_jobs)
        return self._packing.unpack(sum_slots(sums, self._n_jobs))


def dot(a: Array, b: Array) -> float:
    """A long one avoids BLAS, whose threads would spin through the next pass."""
    return float(np.vdot(a, b) if a.size <= SERIAL_DOT else np.einsum("i,i", a.ravel(), b.ravel()))
