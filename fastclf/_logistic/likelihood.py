"""The negative log-likelihood and its derivatives, summed over the blocks of a source."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._input.arrays import MAX_MAGNITUDE, Matrix, check_finite
from ..kernels._compile import Array, Kernel
from ..kernels._linear.dense import Dense, dense_width
from ..kernels._linear.gram import LANES, PANEL_ROWS, Centring, padded, rounds, symmetric
from ..kernels._linear.links import Binary, Softmax
from ..kernels._linear.logistic import Sums, Targets, sum_derivatives, sum_diagonal, sum_products
from ..kernels._linear.probabilities import normalise
from ..kernels._linear.sparse import Sparse, sum_binary_products
from ..kernels._threads import run_tasks
from .source import Block, InMemory, Source

# The time that each takes, in multiply-adds of the Gram tile.
DENSE_ENTRY_WORK, SPARSE_ENTRY_WORK, LINK_WORK = 16, 48, 64

_NO_PAIRS = np.empty((0, 2), np.int64)


class Reader(NamedTuple):
    """How a block becomes Z = [1 | (X - centre) * gain]. Sparse blocks need a centre of 0 and a gain of 1."""

    centre: Array
    gain: Array
    n_jobs: int | None

    def design(self, matrix: Matrix) -> Dense | Sparse:
        if isinstance(matrix, np.ndarray):
            parts = np.zeros((3, dense_width(len(self.gain))))
            parts[0, 1 : 1 + len(self.gain)], parts[1, 1 : 1 + len(self.gain)] = self.centre, self.gain
            return Dense(matrix, Centring(*parts))
        return Sparse(matrix.indptr, matrix.indices, matrix.data)

    def dense(self, matrix: Matrix) -> Array:
        """Z itself, for the passes that are written in NumPy and run on small pieces."""
        Z = np.ones((matrix.shape[0], 1 + len(self.gain)))
        Z[:, 1:] = (
            (matrix if isinstance(matrix, np.ndarray) else matrix.toarray()) - self.centre
        ) * self.gain
        return Z


def class_probabilities(block: Block, Z: Array, theta: Array) -> Array:
    scores = Z @ theta.T if block.offset is None else Z @ theta.T + block.offset
    probabilities = np.empty((len(Z), max(2, len(theta))))
    normalise(scores, probabilities)
    return probabilities


def _by_term(matrix: Matrix, values: Array, size: int) -> Array:
    """A view (..., outputs, size) of coefficients or sums that are laid out for passes over this matrix."""
    if not isinstance(matrix, np.ndarray):
        values = values.reshape(*values.shape[:-2], -1, values.shape[-2]).swapaxes(-1, -2)
    return values[..., :size]


def _model(matrix: Matrix, theta: Array) -> Binary | Softmax:
    outputs, size = theta.shape
    coef = np.zeros((outputs, dense_width(size - 1) if isinstance(matrix, np.ndarray) else size + LANES))
    _by_term(matrix, coef, size)[:] = theta
    return Binary(coef) if outputs == 1 else Softmax(coef)


def row_work(matrix: Matrix, outputs: int, pairs: int) -> float:
    """What one row costs a pass that sums this many Gram matrices."""
    if isinstance(matrix, np.ndarray):
        width = padded(matrix.shape[1])
        return DENSE_ENTRY_WORK * width + outputs * (LINK_WORK + 4 * width) + pairs * width * (width / 2 + 8)
    entries = 1 + matrix.nnz / max(1, matrix.shape[0])
    return outputs * LINK_WORK + SPARSE_ENTRY_WORK * entries * (1 + outputs // 4 + pairs * entries / 4)


class _BlockSums(NamedTuple):
    loss: float
    gradient: Array
    grams: Array
    extent: Array
    states: Array


def _block_sums(
    reader: Reader, theta: Array, pairs: Array, block: Block, *, survey: bool = False, keep: bool = False
) -> _BlockSums:
    """With `survey`, also measure the columns and refuse unusable values. With `keep`, fill `states`."""
    (outputs, size), n, model = theta.shape, len(block.codes), _model(block.matrix, theta)
    width = model.coef.shape[1]
    work = row_work(block.matrix, outputs, len(pairs))
    splits = list(rounds(n, work, 8 * width * (outputs + len(pairs) * width)))
    slots = splits[0].tasks if splits else 1
    sums = Sums(
        np.zeros(slots),
        np.zeros((slots, outputs, width)),
        pairs,
        np.zeros((slots, len(pairs), width, width)),
        np.zeros((slots, width if survey else 0)),
        np.empty((-(-n // PANEL_ROWS) if keep else 0, outputs + (outputs > 1), PANEL_ROWS)),
    )
    targets = Targets(
        block.codes,
        np.empty(0) if block.weights is None else block.weights,
        np.empty((0, outputs)) if block.offset is None else block.offset,
    )
    design = reader.design(block.matrix)
    for split in splits:
        args = (split, design, targets, model, sums)
        run_tasks(sum_derivatives, split.tasks, args, work=n * work / 4, n_jobs=reader.n_jobs)
    gradient = np.ascontiguousarray(_by_term(block.matrix, sums.gradient.sum(axis=0), size))
    extent = sums.extent.max(axis=0)[:size]
    if survey and not (
        np.isfinite(gradient).all() and (extent[1:] / reader.gain + abs(reader.centre) <= MAX_MAGNITUDE).all()
    ):
        check_finite(block.matrix, block.place, reader.n_jobs)
    return _BlockSums(float(sums.loss.sum()), gradient, sums.grams.sum(axis=0), extent, sums.states)


def _merge(a: _BlockSums, b: _BlockSums) -> _BlockSums:
    extent = np.maximum(a.extent, b.extent)
    return _BlockSums(a.loss + b.loss, a.gradient + b.gradient, a.grams + b.grams, extent, a.states)


def _block_curvature(
    task: Kernel, reader: Reader, theta: Array, states: Array | None, vector: Array, block: Block
) -> tuple[Array]:
    """One of the passes that use the rows' second derivatives at `theta`, but form no Hessian."""
    if states is None:
        states = _block_sums(reader, theta, _NO_PAIRS, block, keep=True).states
    n, model, design = len(block.codes), _model(block.matrix, vector), reader.design(block.matrix)
    shape = (2, *model.coef.shape) if task is sum_diagonal else model.coef.shape
    if task is sum_products and type(design) is Sparse and type(model) is Binary:
        task = sum_binary_products
    work = row_work(block.matrix, len(theta), 0)
    splits = list(rounds(n, work, model.coef.nbytes))
    sums = np.zeros((splits[0].tasks if splits else 1, *shape))
    for split in splits:
        args = (split, n, design, model, states, sums)
        run_tasks(task, split.tasks, args, work=n * work / 4, n_jobs=reader.n_jobs)
    return (np.ascontiguousarray(_by_term(block.matrix, sums.sum(axis=0), theta.shape[1])),)


def _with_columns(columns: Array, block: Block) -> Block:
    matrix = block.matrix
    chosen = matrix.take(columns, axis=1) if isinstance(matrix, np.ndarray) else matrix[:, columns]
    return block._replace(matrix=chosen)


class Derivatives(NamedTuple):
    loss: float
    gradient: Array
    hessian: Array | None  # in the order of theta.ravel()


class Operator(NamedTuple):
    """The Hessian at one point, as passes over the rows."""

    times: Callable[[Array], Array]
    borders: Callable[[], Array]  # (2, outputs, size): the first row and the diagonal of each class's block
    blocks: Callable[[], Array]  # (outputs, size, size): those blocks in full


class Likelihood:
    """Its first pass also checks the rows, and finds `extent`: the largest magnitude in each column of Z."""

    def __init__(self, source: Source, reader: Reader) -> None:
        self.source, self.reader = source, reader
        self.extent = np.empty(0)

    def _sums(self, theta: Array, pairs: Array, keep: bool = False) -> _BlockSums:
        survey = not self.extent.size
        function = functools.partial(_block_sums, self.reader, theta, pairs, survey=survey, keep=keep)
        sums = functools.reduce(_merge, self.source.map(function))
        if survey:
            self.extent = sums.extent
        return sums

    def derivatives(self, theta: Array, with_hessian: bool) -> Derivatives:
        outputs, size = theta.shape
        pairs = _class_pairs(outputs) if with_hessian else _NO_PAIRS
        sums = self._sums(theta, pairs)
        if not with_hessian:
            return Derivatives(sums.loss, sums.gradient, None)
        grams = symmetric(sums.grams, size)
        if outputs == 1:
            return Derivatives(sums.loss, sums.gradient, grams[0])
        # Block (k, l) is minus the Gram matrix with weights p_k p_l, and each row of blocks sums to zero.
        hessian, (first, second), every = np.zeros((outputs, size) * 2), pairs.T, np.arange(outputs)
        hessian[first, :, second] = hessian[second, :, first] = -grams
        hessian[every, :, every] = -hessian.sum(axis=2)
        return Derivatives(sums.loss, sums.gradient, hessian.reshape(theta.size, theta.size))

    def implicit_derivatives(self, theta: Array) -> tuple[Derivatives, Operator]:
        keep = isinstance(self.source, InMemory)
        sums = self._sums(theta, _NO_PAIRS, keep)

        def run(task: Kernel, vector: Array) -> Array:
            states = sums.states if keep else None
            return self.source.total(
                functools.partial(_block_curvature, task, self.reader, theta, states, vector)
            )[0]

        def blocks() -> Array:
            pairs = np.repeat(np.arange(len(theta)), 2).reshape(-1, 2)
            return symmetric(self._sums(theta, pairs).grams, theta.shape[1])

        operator = Operator(functools.partial(run, sum_products), lambda: run(sum_diagonal, theta), blocks)
        return Derivatives(sums.loss, sums.gradient, None), operator

    def gram(self) -> Array:
        """Z'WZ / 4, which is the Hessian of two classes at even odds."""
        plain = Likelihood(self.source.lazily(_without_offset), self.reader)
        size = 1 + len(self.reader.gain)
        gram = symmetric(plain._sums(np.zeros((1, size)), _class_pairs(1)).grams[0], size)
        self.extent = plain.extent
        return gram

    def with_columns(self, columns: Array) -> "Likelihood":
        """Of the model with only these columns of X, in ascending order."""
        reader = Reader(self.reader.centre[columns], self.reader.gain[columns], self.reader.n_jobs)
        return Likelihood(self.source.changed(functools.partial(_with_columns, columns)), reader)

    def pieces(self, outputs: int = 1) -> Source:
        """For a pass in NumPy that holds `outputs` copies of a piece's Z."""
        return self.source.in_pieces(outputs * (1 + len(self.reader.gain)))


def _without_offset(block: Block) -> Block:
    return block._replace(offset=None)


@functools.lru_cache(maxsize=8)
def _class_pairs(outputs: int) -> Any:
    return np.zeros((1, 2), np.int64) if outputs == 1 else np.column_stack(np.triu_indices(outputs, 1))
