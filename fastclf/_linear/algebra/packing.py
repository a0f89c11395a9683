"""How each kind of matrix meets the compiled passes over Z = [1 | (X - centre) * gain].

The passes want coefficients and sums laid out to suit the rows. A packing converts between that layout and
the order of the terms, and prices a pass. It holds no rows, so it is cheap to send between processes.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastclf._core.coded import Coded, TermLayout
from fastclf._core.matrices import Matrix
from fastclf.kernels._linear.gram import ENTRY_WORK, LANES, Centring, padded
from fastclf.kernels._linear.passes.cross_products import packed_gram
from fastclf.kernels._linear.passes.dense import Dense, dense_width
from fastclf.kernels._linear.passes.levels import Levels
from fastclf.kernels._linear.passes.logistic import sum_products
from fastclf.kernels._linear.passes.sparse import Sparse, sum_binary_products
from fastclf.kernels._linear.vectors import symmetric
from fastclf.kernels._runtime.compile import Array, Kernel

from .bordered import Bordered

# The time that each takes, in multiply-adds of the Gram tile.
SPARSE_ENTRY_WORK, CODE_WORK, LINK_WORK = 48, 40, 64
# Indicators of a category with no more terms than this run faster as numbers, which fill vectors.
MAX_SPREAD_TERMS = 4
CELLS_PER_ENTRY = 3  # a sparse matrix this full takes little more memory when dense
SMALL_TABLE_WORK = 1e7  # a Gram matrix this cheap costs less than the Python that eliminates a category


class Packing(ABC):
    storage: str
    rarest_share = 1.0  # of the rows, that any level held as a code has
    size: int  # the columns of Z
    width: int  # the length of one output's packed coefficients
    gram_shape: tuple[int, int]  # of one packed Gram matrix

    @abstractmethod
    def design(self, matrix: Any, centre: Array, gain: Array) -> Any:
        """The rows, as the kernels take them."""

    @abstractmethod
    def row_work(self, outputs: int, pairs: int) -> float:
        """What one row costs a pass that sums this many Gram matrices."""

    @abstractmethod
    def with_columns(self, matrix: Any, columns: Array) -> Any:
        """Only these columns, in ascending order."""

    @abstractmethod
    def pack(self, theta: Array) -> Array:
        """From (outputs, size) to (outputs, width)."""

    @abstractmethod
    def unpack(self, sums: Array) -> Array:
        """From (..., outputs, width) to (..., outputs, size)."""

    def bytes_of(self, matrix: Any) -> int:
        return matrix.nbytes

    def explicit(self, matrix: Any, centre: Array, gain: Array) -> Any:
        """Z as a NumPy array, or as a SciPy one where that is much smaller."""
        Z = np.ones((matrix.shape[0], self.size))
        Z[:, 1:] = (matrix - centre) * gain
        return Z

    def unpack_grams(self, grams: Array, n_jobs: int | None = 1) -> Array:
        """From (count, *gram_shape) to symmetric matrices (count, size, size)."""
        return symmetric(grams, self.size, n_jobs)

    def hessian(self, grams: Array, pairs: Array, outputs: int, n_jobs: int | None = 1) -> Any:
        """From the packed Gram matrix of each pair of classes, or from the only one."""
        grams = self.unpack_grams(grams, n_jobs)
        if outputs == 1:
            return grams[0]
        # Block (k, l) is minus the Gram matrix with weights p_k p_l, and each row of blocks sums to zero.
        hessian, (first, second), every = np.zeros((outputs, self.size) * 2), pairs.T, np.arange(outputs)
        hessian[first, :, second] = hessian[second, :, first] = -grams
        hessian[every, :, every] = -hessian.sum(axis=2)
        return hessian.reshape(outputs * self.size, -1)

    @property
    def factored_size(self) -> int:
        """How many of a Hessian's columns, for each output, need a dense factorisation."""
        return self.size

    def product_kernel(self, outputs: int) -> Kernel:
        """The pass that multiplies a vector by the Hessian."""
        return sum_products


class DensePacking(Packing):
    """In the order of the terms, padded to whole vectors."""

    storage = "dense"

    def __init__(self, columns: int) -> None:
        self.size, self.width = 1 + columns, dense_width(columns)
        self.gram_shape = (self.width, self.width)

    def design(self, matrix: Array, centre: Array, gain: Array) -> Dense:
        parts = np.zeros((3, self.width))
        parts[0, 1 : self.size], parts[1, 1 : self.size] = centre, gain
        return Dense(matrix, Centring(*parts))

    def row_work(self, outputs: int, pairs: int) -> float:
        width = padded(self.size - 1)
        return ENTRY_WORK * width + outputs * (LINK_WORK + 4 * width) + pairs * width * (width / 2 + 8)

    def with_columns(self, matrix: Array, columns: Array) -> Array:
        return matrix.take(columns, axis=1)

    def pack(self, theta: Array) -> Array:
        coef = np.zeros((len(theta), self.width))
        coef[:, : self.size] = theta
        return coef

    def unpack(self, sums: Array) -> Array:
        return np.ascontiguousarray(sums[..., : self.size])


class SparsePacking(Packing):
    """Term by term, with the outputs side by side. The rows are neither centred nor scaled."""

    storage = "sparse"

    def __init__(self, columns: int, entries_per_row: float) -> None:
        self.size, self.width, self._entries = 1 + columns, 1 + columns + LANES, 1 + entries_per_row
        self.gram_shape = (self.width, self.width)

    def design(self, matrix: Any, centre: Array, gain: Array) -> Sparse:
        return Sparse(matrix.indptr, matrix.indices, matrix.data)

    def row_work(self, outputs: int, pairs: int) -> float:
        entries = self._entries
        return outputs * LINK_WORK + SPARSE_ENTRY_WORK * entries * (1 + outputs // 4 + pairs * entries / 4)

    def with_columns(self, matrix: Any, columns: Array) -> Any:
        return matrix[:, columns]

    def pack(self, theta: Array) -> Array:
        coef = np.zeros((self.width, len(theta)))
        coef[: self.size] = theta.T
        return coef.reshape(len(theta), self.width)

    def unpack(self, sums: Array) -> Array:
        by_term = sums.reshape(*sums.shape[:-2], self.width, sums.shape[-2])
        return np.ascontiguousarray(by_term[..., : self.size, :].swapaxes(-1, -2))

    def bytes_of(self, matrix: Any) -> int:
        return matrix.data.nbytes + matrix.indices.nbytes

    def explicit(self, matrix: Any, centre: Array, gain: Array) -> Array:
        return super().explicit(matrix.toarray(), centre, gain)

    def product_kernel(self, outputs: int) -> Kernel:
        return sum_binary_products if outputs == 1 else sum_products


class CodedPacking(Packing):
    """The numeric columns, then the categories from the smallest to the largest, as `levels` describes."""

    storage = "coded"

    def __init__(self, layout: TermLayout) -> None:
        self.size, self.layout = 1 + len(layout.shares), layout
        self.rarest_share = np.delete(layout.shares, layout.numeric).min(initial=1)
        self._dense = DensePacking(len(layout.numeric))
        self._order = np.argsort(layout.widths, kind="stable")
        self._places, self._lines = np.empty((2, len(layout.widths)), np.int64)
        self._place_of = np.zeros(self.size, np.int64)  # for each column of Z
        self._place_of[1 + layout.numeric] = np.arange(1, self._dense.size)
        place, cells = self._dense.width, self._dense.width**2
        for c in self._order:
            first, count = 1 + int(layout.starts[c]), int(layout.widths[c])
            self._places[c], self._lines[c] = place + 1, cells + place
            self._place_of[first : first + count] = np.arange(place + 1, place + 1 + count)
            place, cells = place + 1 + count, cells + place * (1 + count)
        self.width, self.gram_shape = place, (-(-cells // self._dense.width), self._dense.width)

    def design(self, matrix: Coded, centre: Array, gain: Array) -> Levels:
        numeric = self.layout.numeric
        dense = self._dense.design(matrix.numbers, centre[numeric], gain[numeric])
        return Levels(dense, matrix.codes, self._places, self._lines)

    def row_work(self, outputs: int, pairs: int) -> float:
        count = len(self._places)
        updates = 2 * outputs + pairs * (self._dense.width / LANES + (count + 1) / 2)
        return self._dense.row_work(outputs, pairs) + CODE_WORK * count * updates

    def with_columns(self, matrix: Coded, columns: Array) -> Coded:
        return matrix.with_terms(columns)

    def pack(self, theta: Array) -> Array:
        coef = np.zeros((len(theta), self.width))
        coef[:, self._place_of] = theta
        return coef

    def unpack(self, sums: Array) -> Array:
        return sums.take(self._place_of, axis=-1)

    def bytes_of(self, matrix: Coded) -> int:
        return matrix.numbers.nbytes + matrix.codes.nbytes

    def explicit(self, matrix: Coded, centre: Array, gain: Array) -> Any:
        """Every row has the same number of entries: the code -1 leaves a zero in the constant's column."""
        from scipy.sparse import csr_array

        numeric, is_set = self.layout.numeric, matrix.codes >= 0
        values = np.hstack([self._dense.explicit(matrix.numbers, centre[numeric], gain[numeric]), is_set])
        columns = np.empty(values.shape, np.int32)
        columns[:, : self._dense.size] = np.append(0, 1 + numeric)
        columns[:, self._dense.size :] = (matrix.codes + (1 + self.layout.starts)) * is_set
        bounds = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        return csr_array((values.ravel(), columns.ravel(), bounds), shape=(len(matrix), self.size))

    def bordered(self, gram: Array) -> Bordered:
        """From one packed Gram matrix. Each category in turn is the inner part, and then joins the corner."""
        outer, cells = np.append(0, 1 + self.layout.numeric), gram.ravel()
        corner, no_levels = self._dense.unpack_grams(gram), np.empty((0, 1), np.int64)
        matrix = Bordered(no_levels, outer, np.empty((0, 1, 1)), np.empty((0, 1, len(outer))), corner)
        for c in self._order:
            border, diagonal = matrix.border[:, 0], np.diag(matrix.blocks.ravel())
            corner = np.block([[matrix.corner, border.T], [border, diagonal]])
            outer, count, length = (
                np.append(matrix.outer, matrix.inner),
                self.layout.widths[c],
                self._places[c] - 1,
            )
            lines = cells[self._lines[c] :][: count * length].reshape(count, 1, length)
            inner = 1 + self.layout.starts[c] + np.arange(count)[:, None]
            matrix = Bordered(
                inner, outer, lines[..., :1].copy(), lines.take(self._place_of[outer], axis=2), corner
            )
        return matrix

    def unpack_grams(self, grams: Array, n_jobs: int | None = 1) -> Array:
        return np.stack([self.bordered(gram).toarray() for gram in grams])

    def hessian(self, grams: Array, pairs: Array, outputs: int, n_jobs: int | None = 1) -> Bordered:
        matrices = [self.bordered(gram) for gram in grams]
        return matrices[0] if outputs == 1 else Bordered.of_classes(matrices, pairs, outputs)

    @property
    def factored_size(self) -> int:
        return self.size - int(self.layout.widths.max(initial=0))


def packing_of(matrix: Matrix | Coded) -> Packing:
    if isinstance(matrix, np.ndarray):
        return DensePacking(matrix.shape[1])
    if isinstance(matrix, Coded):
        return CodedPacking(matrix.layout)
    return SparsePacking(matrix.shape[1], matrix.nnz / max(1, matrix.shape[0]))


def with_small_categories_spread(matrix: Coded) -> Coded | Array:
    """The same rows to fit on, in a form that depends on the layout alone, and little more memory."""
    is_small = matrix.layout.widths <= MAX_SPREAD_TERMS
    return matrix.with_numeric(is_small) if is_small.any() else matrix


def quickest_form(matrix: Any) -> Any:
    """Of all the rows of a fit. Dense rows can be centred, and their products run in vectors."""
    if isinstance(matrix, np.ndarray):
        return matrix
    n, terms = matrix.shape
    is_small = (n + terms) * DensePacking(terms).row_work(1, 1) < SMALL_TABLE_WORK
    if isinstance(matrix, Coded):
        return matrix.toarray() if is_small else with_small_categories_spread(matrix)
    return matrix.toarray() if is_small or n * terms <= CELLS_PER_ENTRY * matrix.nnz else matrix


def centred_gram(X: Array | Coded, Y: Array, centre: Array, weights: Array | None, n_jobs: int | None) -> Any:
    """Z'WZ for Z = [1 | [X | Y] - centre], in one pass: an array, or `Bordered` if X is coded.

    `Y` is float64 (rows, outputs), maybe of no outputs. Row 0 holds the total weight and the sums about
    `centre`, which need only be near the mean. A value that is not finite leaves the result not finite.
    """
    d = X.shape[1]
    packing: Packing = DensePacking(len(centre))
    if isinstance(X, Coded):
        numeric = np.append(X.layout.numeric, np.arange(d, len(centre)))
        packing = CodedPacking(X.layout._replace(numeric=numeric, shares=np.zeros(len(centre))))
    design, work = packing.design(X, centre, np.ones(len(centre))), packing.row_work(0, 1)
    gram = packed_gram(design, Y, centre[d:], weights, shape=packing.gram_shape, row_work=work, n_jobs=n_jobs)
    return packing.hessian(gram[None], np.zeros((1, 2), np.int64), 1, n_jobs)
