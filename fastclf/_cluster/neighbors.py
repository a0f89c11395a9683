"""Neighbours models whose training rows stay on the workers, as one shard for each partition."""

import functools
import uuid
from collections.abc import Callable
from typing import Any

import dask
import numpy as np
from dask.base import tokenize

from .._design.design import Design
from .._design.options import DesignOptions
from .._input.arrays import Matrix, counted_from
from .._input.coded import Coded
from .._neighbors.voting import as_vote_weights
from .._parameters import check_integer
from .._search.distances import Distance
from ..kernels._columns import merge_moments
from ..kernels._compile import Array
from ..kernels._threads import thread_count
from .ballots import ClassVote, MeanVote, NoVote, classes_in, shape_of_target
from .partitions import Partitions
from .scoring import in_partition
from .shards import Shard, merge, moments, training_rows

FAN_IN = 8  # results merged by one task, so that no worker holds those of every shard


def _task(function: Callable[..., Any], /, *first: Any, **fixed: Any) -> Any:
    """Dask would take apart the named tuples among its own arguments."""
    return dask.delayed(functools.partial(function, *first, **fixed), traverse=False)


def _named(step: str, task: Any, *inputs: Any) -> Any:
    """The task on delayed inputs, under a name that they decide, so that it is the same in every graph."""
    return task(*inputs, dask_key_name=f"{step}-{tokenize(*(each.key for each in inputs))}")


def _make_shard(
    design: Design,
    vote: Any,
    distance: Distance,
    algorithm: str,
    block: Any,
    y: Any,
    vote_weight: Any,
    first_row: int,
) -> Shard:
    matrix = training_rows(block, first_row, design)
    with counted_from(first_row):
        n = len(matrix)
        votes = np.empty((n, 0)) if vote_weight is None else as_vote_weights(vote_weight, n)[:, None]
        return Shard(matrix, vote.targets(y, n), votes, first_row, distance, algorithm)


def _encoded(design: Design, name: str, X: Any) -> Matrix:
    matrix = design.rows(X, name).read()
    return matrix.toarray() if isinstance(matrix, Coded) else matrix


class ShardedNeighbors:
    """What `fastclf.dask.fit` makes of a `NearestNeighbors`. Its methods take queries in memory."""

    def __init__(self, estimator: Any, rows: Partitions, y: Any, vote_weight: Any) -> None:
        self._name, self._n_jobs, self._k = repr(estimator), estimator.n_jobs, estimator._count()
        thread_count(self._n_jobs)
        distance = estimator._distance()
        if distance.name == "precomputed":
            raise ValueError("Precomputed distances cannot be sharded. Fit in memory, or name the metric.")
        design = rows.design(DesignOptions.of(estimator))
        if estimator.standardize:
            parts = dask.compute(*map(_task(moments, design=design), rows.blocks, rows.starts))
            design = design.with_moments(*merge_moments(np.concatenate(parts)))
        self._scaling = design.scaling
        self._encode = functools.partial(_encoded, design, type(estimator).__name__)
        self.n_samples_fit_, self.n_features_in_ = rows.n_rows, design.encoding.n_columns

        targets, votes = rows.alongside(y, "y"), rows.alongside(vote_weight, "vote_weight")
        self._vote = self._learn_vote(estimator, targets, rows.starts)
        make = _task(_make_shard, design, self._vote, distance, estimator.algorithm)
        self._token = token = uuid.uuid4().hex
        shards = [
            make(*part, dask_key_name=f"shard-{token}-{number}")
            for number, part in enumerate(zip(rows.blocks, targets, votes, rows.starts, strict=True))
        ]
        self._shards = dask.persist(*shards)
        dask.compute(*map(dask.delayed(len), self._shards))  # so that a bad cell raises here

    def _learn_vote(self, estimator: Any, targets: list[Any], starts: list[int]) -> Any:
        return NoVote()

    def __repr__(self) -> str:
        return f"<{self._name} on {self.n_samples_fit_:,} rows in {len(self._shards):,} shards>"

    def _count(self, n_neighbors: int | None = None) -> int:
        k = self._k if n_neighbors is None else check_integer("n_neighbors", n_neighbors)
        if k > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors is {k}, but the shards hold {self.n_samples_fit_} rows. Ask for fewer."
            )
        return k

    def _search(self, queries: Any, k: int) -> Any:
        """The delayed `Found` of delayed, encoded queries."""
        search = _task(Shard.search, k=k, scaling=self._scaling, n_jobs=self._n_jobs)
        parts, combine = (
            [_named(f"search{k}", search, shard, queries) for shard in self._shards],
            _task(merge, k=k),
        )
        while len(parts) > 1:
            parts = [
                _named("merge", combine, *parts[at : at + FAN_IN]) for at in range(0, len(parts), FAN_IN)
            ]
        return parts[0]

    def _search_from_memory(self, X: Any, k: int) -> Any:
        if X is None or dask.is_dask_collection(X):
            raise TypeError(
                "A sharded model's methods take queries in memory. For Dask queries, call "
                "fastclf.dask.predict or fastclf.dask.predict_proba."
            )
        return self._search(dask.delayed(self._encode(X), traverse=False), k)

    def _score(self, method: str, X: Any) -> Any:
        return _task(getattr(self._vote, method))(self._search_from_memory(X, self._count())).compute()

    def _delayed(self, method: str, number: int, block: Any) -> Any:
        """The method's result for a delayed partition."""
        queries = _named(f"encode-{self._token}", _task(in_partition, number, self._encode), block)
        return _named(method, _task(getattr(self._vote, method)), self._search(queries, self._count()))

    def kneighbors(self, X: Any, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """As for `NearestNeighbors`. Training rows are counted over all partitions, from 0."""
        distances, rows, *_ = self._search_from_memory(X, self._count(n_neighbors)).compute()
        return (distances, rows) if return_distance else rows


class ShardedRegressor(ShardedNeighbors):
    def _learn_vote(self, estimator: Any, targets: list[Any], starts: list[int]) -> MeanVote:
        estimator._check_vote()
        return MeanVote(_task(shape_of_target)(targets[0]).compute(), estimator.weights, estimator.n_jobs)

    def predict(self, X: Any) -> Array:
        """The mean of the neighbours' targets."""
        return self._score("predict", X)


class ShardedClassifier(ShardedNeighbors):
    def _learn_vote(self, estimator: Any, targets: list[Any], starts: list[int]) -> ClassVote:
        estimator._check_vote()
        vote = ClassVote.of(estimator, dask.compute(*map(_task(classes_in), targets, starts)))
        self.classes_ = vote.classes if len(vote.classes) > 1 else vote.classes[0]
        return vote

    def predict(self, X: Any) -> Array:
        """The class with most votes."""
        return self._score("predict", X)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote."""
        return self._score("predict_proba", X)
