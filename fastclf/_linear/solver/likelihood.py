"""The negative log-likelihood and its derivatives, summed over the blocks of a source."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE, check_finite
from fastclf._core.matrices import Matrix
from fastclf._linear.algebra.packing import Packing, packing_of
from fastclf._linear.algebra.products import ImplicitGram, packed_model
from fastclf.kernels._linear.gram import PANEL_ROWS, rounds
from fastclf.kernels._linear.passes.logistic import Sums, Targets, sum_derivatives
from fastclf.kernels._linear.predictions.probabilities import normalise
from fastclf.kernels._linear.vectors import sum_slots
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import map_on_threads, run_tasks, thread_count

from .source import Block, BlockSource, InMemory, rows_of

_NO_PAIRS = np.empty((0, 2), np.int64)
MIN_THREADED_BLOCK = 100  # columns: a smaller block is mostly Python, for which threads only queue
MIN_BUSY_SHARE = 0.55  # of the threads, if each takes whole classes
SPACING_ROUNDS = 4  # each hands on the draws that heavy positions cannot use


class Standardiser(NamedTuple):
    """How a block becomes Z = [1 | (X - centre) * gain].

    Sparse columns and indicators need a centre of 0 and a gain of 1.
    """

    centre: Array
    gain: Array
    n_jobs: int | None

    def explicit(self, matrix: Matrix) -> Any:
        """Z itself, for the passes that are written in NumPy and run on small pieces. Codes give CSR."""
        return packing_of(matrix).explicit(matrix, self.centre, self.gain)


def class_probabilities(block: Block, Z: Array, theta: Array) -> Array:
    scores = Z @ theta.T if block.offset is None else Z @ theta.T + block.offset
    probabilities = np.empty((len(scores), max(2, len(theta))))
    normalise(scores, probabilities)
    return probabilities


def targets_of(block: Block, outputs: int) -> Targets:
    return Targets(
        block.codes,
        np.empty(0) if block.weights is None else block.weights,
        np.empty((0, outputs)) if block.offset is None else block.offset,
    )


class BlockSums(NamedTuple):
    loss: float
    gradient: Array
    grams: Array  # as `packing` lays them out
    extent: Array
    totals: Array
    states: Array
    packing: Packing


def is_usable(standardiser: Standardiser, extent: Array) -> bool:
    """Whether columns of Z with these largest magnitudes are sure to come from values that are allowed."""
    return bool((extent[1:] / standardiser.gain + abs(standardiser.centre) <= MAX_MAGNITUDE).all())


def check_columns(standardiser: Standardiser, block: Block, sums: Array, extent: Array) -> None:
    """Refuse the block's unusable values, if a pass's sums or extents show a sign of any."""
    if not (np.isfinite(sums).all() and is_usable(standardiser, extent)):
        check_finite(block.matrix, block.place, standardiser.n_jobs)


def _block_sums(
    standardiser: Standardiser,
    theta: Array,
    pairs: Array,
    block: Block,
    *,
    measure: bool = False,
    keep: bool = False,
) -> BlockSums:
    """With `measure`, also measure the columns and refuse unusable values. With `keep`, fill `states`."""
    outputs, n, packing = len(theta), len(block.codes), packing_of(block.matrix)
    model, width, work = packed_model(packing, theta), packing.width, packing.row_work(outputs, len(pairs))
    splits = list(rounds(n, work, 8 * (width * outputs + len(pairs) * math.prod(packing.gram_shape))))
    slots = splits[0].slots if splits else 1
    sums = Sums(
        np.zeros(slots),
        np.zeros((slots, outputs, width)),
        pairs,
        np.zeros((slots, len(pairs), *packing.gram_shape)),
        np.zeros((slots, width if measure else 0)),
        np.zeros((slots, 1, width if measure else 0)),
        np.empty((-(-n // PANEL_ROWS) if keep else 0, outputs + (outputs > 1), PANEL_ROWS)),
    )
    targets = targets_of(block, outputs)
    design = packing.design(block.matrix, standardiser.centre, standardiser.gain)
    for split in splits:
        if len(pairs) and packing.storage == "dense":
            plain = packing.row_work(outputs, 0)
            split = split.among(thread_count(standardiser.n_jobs), work - plain, plain)
        args = (split, design, targets, model, sums)
        run_tasks(
            sum_derivatives, split.slots * split.parts, args, work=n * work / 4, n_jobs=standardiser.n_jobs
        )
    gradient = packing.unpack(sum_slots(sums.gradient, standardiser.n_jobs))
    extent = totals = np.empty(0)
    if measure:
        extent = packing.unpack(sums.extent.max(axis=0, keepdims=True))[0]
        totals = packing.unpack(sums.totals.sum(axis=0))[0]
        check_columns(standardiser, block, gradient, extent)
    loss, grams = float(sums.loss.sum()), sum_slots(sums.grams, standardiser.n_jobs)
    return BlockSums(loss, gradient, grams, extent, totals, sums.states, packing)


def _merge(a: BlockSums, b: BlockSums) -> BlockSums:
    loss, gradient, grams = a.loss + b.loss, a.gradient + b.gradient, a.grams + b.grams
    extent, totals = np.maximum(a.extent, b.extent), a.totals + b.totals
    return a._replace(loss=loss, gradient=gradient, grams=grams, extent=extent, totals=totals)


def _block_hessian(
    standardiser: Standardiser, theta: Array, states: Array | None, block: Block
) -> ImplicitGram:
    if states is None:
        states = _block_sums(standardiser, theta, _NO_PAIRS, block, keep=True).states
    return ImplicitGram(
        block.matrix, standardiser.centre, standardiser.gain, states, len(theta), standardiser.n_jobs
    )


def _block_product(
    standardiser: Standardiser, theta: Array, vector: Array | None, block: Block
) -> tuple[Array]:
    """The Hessian at `theta` times a vector; or without one, its borders."""
    hessian = _block_hessian(standardiser, theta, None, block)
    return (hessian.borders() if vector is None else hessian.times(vector),)


def _sampled_blocks(
    standardiser: Standardiser, theta: Array, states: Array | None, share: float, block: Block
) -> tuple[Array]:
    """Each class's own block of the Hessian, from the rows that add most to it."""
    if states is None:
        states = _block_sums(standardiser, theta, _NO_PAIRS, block, keep=True).states
    n, (outputs, size) = len(block.codes), theta.shape
    blocks, threads = np.zeros((outputs, size, size)), class_threads(outputs, size, standardiser.n_jobs)
    standardiser = standardiser._replace(n_jobs=1) if threads > 1 else standardiser

    def fill(k: int) -> None:
        curvature = states[:, k] if outputs == 1 else states[:, outputs] * states[:, k] * (1 - states[:, k])
        rows, weights = draw_in_proportion(curvature.ravel()[:n], share * n)
        if len(rows):  # at even odds, each row's second derivative is a quarter of its weight
            drawn = Block(
                rows_of(block.matrix, rows, standardiser.n_jobs), np.zeros(len(rows), np.int32), 4 * weights
            )
            sums = _block_sums(standardiser, np.zeros((1, size)), _class_pairs(1), drawn)
            blocks[k] = sums.packing.unpack_grams(sums.grams, standardiser.n_jobs)[0]

    map_on_threads(fill, range(outputs), threads)
    return (blocks,)


def class_threads(outputs: int, size: int, n_jobs: int | None) -> int:
    """For work on each class's own block. With few classes, it is better that all threads share each one."""
    threads = thread_count(n_jobs)
    busy = outputs / (threads * math.ceil(outputs / threads))
    return min(threads, outputs) if busy >= MIN_BUSY_SHARE and size >= MIN_THREADED_BLOCK else 1


def draw_in_proportion(weights: Array, count: float) -> tuple[Array, Array]:
    """About `count` positions, evenly spaced along the sum of the weights; and weights that stand for all.

    A position that would be drawn more than once is taken with its own weight.
    """
    if count >= np.count_nonzero(weights):
        return np.flatnonzero(weights), weights[weights != 0]
    spacing = weights.sum() / count
    for _ in range(SPACING_ROUNDS):
        spacing = np.minimum(weights, spacing).sum() / count
    marks = np.floor(np.cumsum(np.minimum(weights, spacing)) / spacing + 0.5)
    drawn = np.flatnonzero(np.diff(marks, prepend=0) > 0)
    return drawn, np.maximum(weights[drawn], spacing)


def _with_columns(columns: Array, block: Block) -> Block:
    return block._replace(matrix=packing_of(block.matrix).with_columns(block.matrix, columns))


class Derivatives(NamedTuple):
    loss: float
    gradient: Array
    hessian: Any  # in the order of theta.ravel(): an array, or `Bordered` for coded rows


class Operator(NamedTuple):
    """The Hessian at one point, as passes over the rows."""

    times: Callable[[Array], Array]
    borders: Callable[[], Array]  # (2, outputs, size): the first row and the diagonal of each class's block
    blocks: Callable[[float], Array]  # (outputs, size, size): those blocks, from about this share of the rows
    states: Array | None = None  # of rows in memory, as `links` lays them out


class Likelihood:
    """Its first pass checks the rows, and finds the largest magnitude and the sum of each column of Z."""

    def __init__(self, source: BlockSource, standardiser: Standardiser) -> None:
        self.source, self.standardiser = source, standardiser
        self.extent = self.totals = np.empty(0)

    @property
    def means(self) -> Array:
        return self.totals / self.totals[0]

    def sums(self, theta: Array, pairs: Array, keep: bool = False) -> BlockSums:
        measure = not self.extent.size
        function = functools.partial(_block_sums, self.standardiser, theta, pairs, measure=measure, keep=keep)
        sums = functools.reduce(_merge, self.source.map(function))
        if measure:
            self.extent, self.totals = sums.extent, sums.totals
        return sums

    def derivatives(self, theta: Array, with_hessian: bool) -> Derivatives:
        pairs = _class_pairs(len(theta)) if with_hessian else _NO_PAIRS
        sums = self.sums(theta, pairs)
        hessian = (
            sums.packing.hessian(sums.grams, pairs, len(theta), self.standardiser.n_jobs)
            if with_hessian
            else None
        )
        return Derivatives(sums.loss, sums.gradient, hessian)

    def implicit_derivatives(self, theta: Array) -> tuple[Derivatives, Operator]:
        source, standardiser = self.source, self.standardiser
        sums = self.sums(theta, _NO_PAIRS, isinstance(source, InMemory))
        states = sums.states if isinstance(source, InMemory) else None

        def run(vector: Array | None = None) -> Array:
            return source.total(functools.partial(_block_product, standardiser, theta, vector))[0]

        def blocks(share: float) -> Array:
            return source.total(functools.partial(_sampled_blocks, standardiser, theta, states, share))[0]

        operator = Operator(run, run, blocks)
        if isinstance(source, InMemory):
            hessian = _block_hessian(standardiser, theta, states, source.block)
            operator = Operator(hessian.times, hessian.borders, blocks, states)
        return Derivatives(sums.loss, sums.gradient, None), operator

    def gram(self) -> Any:
        """Z'WZ / 4, which is the Hessian of two classes at even odds."""
        plain = Likelihood(self.source.lazily(_without_offset), self.standardiser)
        sums = plain.sums(np.zeros((1, 1 + len(self.standardiser.gain))), _class_pairs(1))
        self.extent, self.totals = plain.extent, plain.totals
        return sums.packing.hessian(sums.grams, _class_pairs(1), 1, self.standardiser.n_jobs)

    def with_columns(self, columns: Array) -> "Likelihood":
        """Of the model with only these columns of X, in ascending order."""
        standardiser = Standardiser(
            self.standardiser.centre[columns], self.standardiser.gain[columns], self.standardiser.n_jobs
        )
        return Likelihood(self.source.changed(functools.partial(_with_columns, columns)), standardiser)

    def pieces(self, outputs: int = 1) -> BlockSource:
        """For a pass in NumPy that holds `outputs` copies of a piece's Z."""
        return self.source.in_pieces(outputs * (1 + len(self.standardiser.gain)))


def _without_offset(block: Block) -> Block:
    return block._replace(offset=None)


@functools.lru_cache(maxsize=8)
def _class_pairs(outputs: int) -> Any:
    return np.zeros((1, 2), np.int64) if outputs == 1 else np.column_stack(np.triu_indices(outputs, 1))
