"""The tasks of a sharded search: index each partition, search each shard, merge their best k.

A distance depends only on its two rows, and each shard orders its own by (distance, row). So the best k of
the shards' best k are the neighbours that one index of all the rows would give.
"""

from typing import Any, NamedTuple

import numpy as np

from .._design.design import Design
from .._design.scaling import Scaling
from .._input.arrays import Matrix, counted_from
from .._input.coded import dense
from .._neighbors.search import Search
from .._search.building import make_index
from .._search.distances import Distance
from ..kernels._columns import block_moments
from ..kernels._compile import Array


class Found(NamedTuple):
    """Each query's neighbours, nearest first. They bring their targets, so a vote needs no shard."""

    distances: Array  # (queries, k)
    rows: Array  # (queries, k), counted over all shards
    targets: Array  # (queries, k, outputs)
    votes: Array  # (queries, k, 1) of `vote_weight`, or (queries, k, 0)


class Shard:
    """Consecutive training rows, encoded and scaled, with their `targets` (rows, outputs) and `votes`."""

    def __init__(
        self, matrix: Array, targets: Array, votes: Array, first_row: int, distance: Distance, algorithm: str
    ) -> None:
        self._index, self._algorithm = make_index(matrix, distance, algorithm), algorithm
        self._targets, self._votes, self._first_row = targets, votes, first_row

    def __len__(self) -> int:
        return self._index.n_rows

    def __sizeof__(self) -> int:
        """Tells Dask's scheduler to bring the queries to the shard, and not the reverse."""
        return self._index.matrix.nbytes + self._targets.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what the index has built, which suits only this worker's processor."""
        index = self._index
        return Shard, (
            index.matrix,
            self._targets,
            self._votes,
            self._first_row,
            index.distance,
            self._algorithm,
        )

    def search(self, queries: Matrix, *, k: int, scaling: Scaling | None, n_jobs: int | None) -> Found:
        distances, rows = Search.among(self._index, scaling, queries, n_jobs).nearest(min(k, len(self)))
        return Found(distances, self._first_row + rows, self._targets[rows], self._votes[rows])


def merge(*parts: Found, k: int) -> Found:
    """The parts come in the order of their rows, so a stable sort sends ties to the earlier row."""
    whole = Found(*(np.concatenate(field, axis=1) for field in zip(*parts, strict=True)))
    nearest = np.argsort(whole.distances, axis=1, kind="stable")[:, :k]
    queries = np.arange(len(nearest))[:, None]
    return Found(*(field[queries, nearest] for field in whole))


def training_rows(block: Any, first_row: int, design: Design) -> Array:
    """A partition as a matrix that shares no memory with it."""
    rows = design.rows(block, "the model")
    if rows.is_sparse:
        raise TypeError("Shards take dense rows. Convert the blocks with .toarray(), or fit in memory.")
    with counted_from(first_row):
        matrix = dense(rows.read())
    if design.scaling is not None:
        return design.scaling.apply(matrix)
    return matrix if rows.needs_copy else matrix.copy()


def moments(block: Any, first_row: int, *, design: Design) -> Array:
    return block_moments(training_rows(block, first_row, design), None, None)
