"""The rows of a fit, seen only through "apply this function to each block, and give me the results"."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastclf._core.arrays import Place
from fastclf._core.matrices import Matrix, concatenate, working_width
from fastclf.kernels._data.copies import take_rows
from fastclf.kernels._runtime.compile import Array

T = TypeVar("T")
MapBlocks = Callable[[Callable[[Any], Any]], Iterable[Any]]

PIECE_ELEMENTS = 1 << 19  # of the temporaries that NumPy makes for one piece: 4 MB each


def rows_of(values: Any, rows: slice | Array, n_jobs: int | None) -> Any:
    if isinstance(values, np.ndarray):
        return take_rows(values, rows, n_jobs)
    return None if values is None else values[rows]


class Block(NamedTuple):
    """Consecutive rows of the design. A dense `matrix` is checked for NaN only by the first pass."""

    matrix: Matrix
    codes: Array
    weights: Array | None = None
    offset: Array | None = None  # (rows, outputs)
    clusters: Array | None = None
    counts: Array | None = (
        None  # (rows, 2): the share of successes and the trials, of the row that it came from
    )
    place: Place = Place()

    def take(self, rows: slice | Array, n_jobs: int | None = 1) -> "Block":
        skipped = (rows.start or 0) if isinstance(rows, slice) else 0
        place = self.place._replace(first_row=self.place.first_row + skipped)
        return Block._make([*(rows_of(part, rows, n_jobs) for part in self[:-1]), place])

    def pieces(self, width: int) -> Iterator["Block"]:
        """`width` is what the work on a row would hold, were the row dense."""
        width = -(-width * (1 + working_width(self.matrix)) // (1 + self.matrix.shape[1]))
        height = max(64, PIECE_ELEMENTS // width)
        return (self.take(slice(top, top + height)) for top in range(0, len(self.codes), height))


def _after(change: Callable[[Any], Any], function: Callable[[Any], T], block: Any) -> T:
    return function(change(block))


def _on_pieces(width: int, function: Callable[[Block], T], block: Block) -> list[T]:
    return [function(piece) for piece in block.pieces(width)]


class BlockSource:
    """Blocks that are made again for each pass, perhaps in other processes: so functions must pickle."""

    def __init__(self, map_blocks: MapBlocks) -> None:
        self.map = map_blocks

    def total(self, function: Callable[[Block], tuple[Any, ...]]) -> tuple[Any, ...]:
        """The results, added field by field in the order of the blocks."""
        return functools.reduce(lambda a, b: tuple(map(operator.add, a, b)), self.map(function))

    def lazily(self, change: Callable[[Any], Block]) -> "BlockSource":
        """The source of each block's `change`, which is computed again in every pass."""
        return BlockSource(lambda function: self.map(functools.partial(_after, change, function)))

    def changed(self, change: Callable[[Block], Block]) -> "BlockSource":
        """Like `lazily`, for a change whose result is worth keeping if the rows are in memory."""
        return self.lazily(change)

    def in_pieces(self, width: int) -> "BlockSource":
        """The same rows, in blocks so small that a dense copy of this width costs little memory."""
        return BlockSource(
            lambda function: itertools.chain.from_iterable(
                self.map(functools.partial(_on_pieces, width, function))
            )
        )

    def every(self, stride: int, n_jobs: int | None = 1) -> Block:
        """One row in `stride`, in memory. Only a single block may be sparse."""
        parts = list(self.map(functools.partial(Block.take, rows=slice(None, None, stride), n_jobs=n_jobs)))
        if len(parts) == 1:
            return parts[0]
        matrices, *fields = zip(*(part[:4] for part in parts), strict=True)
        codes, weights, offset = (None if f[0] is None else np.concatenate(f) for f in fields)
        return Block(concatenate(matrices), np.asarray(codes), weights, offset)


class InMemory(BlockSource):
    """One block, read where it lies."""

    def __init__(self, block: Block) -> None:
        super().__init__(lambda function: [function(block)])
        self.block = block

    def changed(self, change: Callable[[Block], Block]) -> BlockSource:
        return InMemory(change(self.block))

    def in_pieces(self, width: int) -> BlockSource:
        block = self.block
        return BlockSource(lambda function: map(function, block.pieces(width)))
