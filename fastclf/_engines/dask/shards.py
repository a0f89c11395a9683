"""The tasks of a sharded search: index each partition, search each shard, merge their best k.

A distance depends only on its two rows, and each shard orders its own by (distance, row). So the best k of
the shards' best k are the neighbours that one index of all the rows would give.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from fastclf._core.arrays import is_sparse
from fastclf._core.matrices import Matrix
from fastclf._data.design.column_statistics import TableStatistics
from fastclf._data.design.complete_rows import complete_rows
from fastclf._data.design.design import Design, statistics_table
from fastclf._data.design.input_faults import BadRows, bad_rows
from fastclf._data.design.options import DesignOptions
from fastclf._data.design.scaling import Scaling, partial_moments
from fastclf._data.input.tables import take_rows
from fastclf._engines.bad_rows import answer_good_rows
from fastclf._linear.logistic.streamed import usable_rows
from fastclf._linear.logistic.training import Batch
from fastclf._neighbors.queries import Search
from fastclf._neighbors.search.building import make_index
from fastclf._neighbors.search.distances import Distance
from fastclf._neighbors.voting import as_vote_weights
from fastclf.kernels._runtime.compile import Array


class Found(NamedTuple):
    """Each query's neighbours, nearest first. They bring their targets, so a vote needs no shard."""

    distances: Array  # (queries, k)
    rows: Array  # (queries, k), counted among those that the shards hold
    targets: Array  # (queries, k, outputs)
    votes: Array  # (queries, k, 1) of `vote_weight`, or (queries, k, 0)


class Shard:
    """Consecutive training rows, encoded and scaled, with their `targets` (rows, outputs) and `votes`."""

    def __init__(
        self, matrix: Matrix, targets: Array, votes: Array, first_row: int, distance: Distance, algorithm: str
    ) -> None:
        self._index, self._algorithm = make_index(matrix, distance, algorithm), algorithm
        self._targets, self._votes, self._first_row = targets, votes, first_row

    def __sizeof__(self) -> int:
        """Tells Dask's scheduler to bring the queries to the shard, and not the reverse."""
        return sizeof(self._index.matrix) + self._targets.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what the index has built, which suits only this worker's processor."""
        by_row = self._index.matrix, self._targets, self._votes
        return Shard, (*by_row, self._first_row, self._index.distance, self._algorithm)

    def search(
        self,
        queries: Matrix,
        where: Array | None = None,
        *,
        k: int,
        scaling: Scaling | None,
        n_jobs: int | None,
    ) -> Found:
        """`where` marks which of this shard's rows may be found, and allows at least one."""
        k = min(k, self._index.n_rows if where is None else int(where.sum()))
        distances, rows = Search.among(self._index, scaling, queries, n_jobs, where).nearest(k)
        return Found(distances, self._first_row + rows, self._targets[rows], self._votes[rows])


def merge(*parts: Found, k: int) -> Found:
    """The parts come in the order of their rows, so a stable sort sends ties to the earlier row."""
    whole = Found(*(np.concatenate(field, axis=1) for field in zip(*parts, strict=True)))
    nearest = np.argsort(whole.distances, axis=1, kind="stable")[:, :k]
    queries = np.arange(len(nearest))[:, None]
    return Found(*(field[queries, nearest] for field in whole))


def encoded(design: Design, name: str, X: Any) -> Matrix:
    """Queries, as a shard takes them. `name` is the model's, for messages."""
    return design.rows(X, name).read()


def encoded_good_rows(design: Design, name: str, X: Any) -> tuple[Matrix, BadRows | None]:
    """The queries that can be encoded, and why the others cannot."""
    parts, bad = answer_good_rows(
        functools.partial(encoded, design, name), X, lambda rows: bad_rows(design, rows, name)
    )
    if bad is not None and len(parts) > 1:
        return encoded(design, name, take_rows(X, np.flatnonzero(bad.codes < 0))), bad
    return parts[0], bad


class Surveyed(NamedTuple):
    statistics: TableStatistics  # of the rows that a fit uses
    learned: Any  # from their targets; None if there are no such rows
    dropped: Array  # the numbers of the others


def statistics(options: DesignOptions, learn: Callable[[Any], Any], whole: Batch) -> Surveyed:
    with usable_rows(options, whole) as (batch, n_dropped):
        if is_sparse(batch.X):
            raise TypeError("Shards take dense rows. Convert the blocks with .toarray(), or fit in memory.")
        found = statistics_table(batch.X, options)
        dropped = np.flatnonzero(~complete_rows(whole.X, whole.y, options) if n_dropped else [])
        return Surveyed(found, learn(batch.y) if found.n_rows else None, whole.first_row + dropped)


def moments(design: Design, whole: Batch) -> Array:
    with usable_rows(design.options, whole) as (batch, _):
        return partial_moments(design.rows(batch.X, "the model").read(), None)


def make_shard(
    design: Design, vote: Any, distance: Distance, algorithm: str, whole: Batch, first_row: int
) -> Shard:
    """The batch's weights are those of votes. `first_row` counts the rows that earlier shards kept."""
    with usable_rows(design.options, whole) as (batch, _):
        rows = design.rows(batch.X, "the model")
        matrix = rows.read_own() if design.scaling is None else design.scaling.apply(rows.read())
        n, weights = len(rows), batch.sample_weight
        votes = np.empty((n, 0)) if weights is None else as_vote_weights(weights, n)[:, None]
        return Shard(matrix, vote.targets(batch.y, n), votes, first_row, distance, algorithm)
