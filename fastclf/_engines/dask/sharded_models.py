"""Neighbours models whose training rows stay on the workers, as one shard for each partition."""

import functools
import uuid
from collections.abc import Callable
from itertools import accumulate, compress
from typing import Any

import dask
import numpy as np
from dask.base import tokenize

from fastclf._core.parameters import check_integer
from fastclf._data.design.column_statistics import Survey
from fastclf._data.design.design import Design
from fastclf._data.design.options import DesignOptions
from fastclf._neighbors.base import as_mask, distance_of
from fastclf.kernels._data.column_checks import merge_moments
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import thread_count

from .ballots import ClassVote, MeanVote, NoVote
from .lazy_scores import in_partition
from .partitions import compute_each
from .shards import Shard, encoded, make_shard, merge, moments, survey

FAN_IN = 8  # results merged by one task, so that no worker holds those of every shard


def _task(function: Callable[..., Any], /, *first: Any, **fixed: Any) -> Any:
    """Dask would take apart the named tuples among its own arguments."""
    return dask.delayed(functools.partial(function, *first, **fixed), traverse=False)


def _named(step: str, task: Any, *inputs: Any) -> Any:
    """The task on delayed inputs, under a name that they decide, so that it is the same in every graph."""
    return task(*inputs, dask_key_name=f"{step}-{tokenize(*(each.key for each in inputs))}")


class ShardedNeighbors:
    """What `fastclf.dask.fit` makes of a `NearestNeighbors`. Its methods take queries in memory."""

    _kind_of_vote: Any = NoVote

    def __init__(self, estimator: Any, batches: list[Any]) -> None:
        self._name, self._k = repr(estimator), check_integer("n_neighbors", estimator.n_neighbors)
        thread_count(estimator.n_jobs)
        distance = distance_of(estimator)
        if distance.name == "precomputed":
            raise ValueError("Precomputed distances cannot be sharded. Fit in memory, or name the metric.")
        options = DesignOptions.of(estimator)
        found = compute_each(functools.partial(survey, options, self._kind_of_vote.learn), batches)
        lengths = [part.n_rows for part, _ in found]
        design = Design.from_survey(Survey.merged(part for part, _ in found), options)
        self._vote = self._kind_of_vote.of(estimator, [learned for _, learned in compress(found, lengths)])
        batches, starts = list(compress(batches, lengths)), list(accumulate(filter(None, lengths), initial=0))
        if options.standardize:
            parts = compute_each(functools.partial(moments, design), batches)
            design = design.with_moments(*merge_moments(np.concatenate(parts)))
        self._encode = functools.partial(encoded, design, type(estimator).__name__)
        self.n_samples_fit_, self.n_features_in_ = starts.pop(), design.encoding.n_columns
        self._starts, self._scaling, self._n_jobs = starts, design.scaling, estimator.n_jobs
        self.categories_ = design.categories

        make, self._token = (
            _task(make_shard, design, self._vote, distance, estimator.algorithm),
            uuid.uuid4().hex,
        )
        shards = [
            make(batch, start, dask_key_name=f"shard-{self._token}-{start}")
            for batch, start in zip(batches, starts, strict=True)
        ]
        self._shards = dask.persist(*shards)
        compute_each(bool, list(self._shards))  # so that a bad cell raises here

    def __repr__(self) -> str:
        return f"<{self._name} on {self.n_samples_fit_:,} rows in {len(self._shards):,} shards>"

    def _count(self, n_neighbors: int | None = None) -> int:
        k = self._k if n_neighbors is None else check_integer("n_neighbors", n_neighbors)
        if k > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors is {k}, but the shards hold {self.n_samples_fit_} rows. Ask for fewer."
            )
        return k

    def _search(self, queries: Any, k: int, where: Array | None = None) -> Any:
        """The delayed `Found` of delayed, encoded queries."""
        search, combine = (
            _task(Shard.search, k=k, scaling=self._scaling, n_jobs=self._n_jobs),
            _task(merge, k=k),
        )
        if where is None:
            parts = [_named(f"search{k}", search, shard, queries) for shard in self._shards]
        else:
            masks = zip(self._shards, np.split(where, self._starts[1:]), strict=True)
            parts = [search(shard, queries, mask) for shard, mask in masks if mask.any()]
        while len(parts) > 1:
            parts = [
                _named("merge", combine, *parts[at : at + FAN_IN]) for at in range(0, len(parts), FAN_IN)
            ]
        return parts[0]

    def _search_from_memory(self, X: Any, k: int, where: Array | None = None) -> Any:
        if X is None or dask.is_dask_collection(X):
            raise TypeError(
                "A sharded model's methods take queries in memory. For Dask queries, call "
                "fastclf.dask.predict or fastclf.dask.predict_proba."
            )
        return self._search(dask.delayed(self._encode(X), traverse=False), k, where)

    def _score(self, method: str, X: Any) -> Any:
        return _task(getattr(self._vote, method))(self._search_from_memory(X, self._count())).compute()

    def delayed_scores(self, method: str, number: int, block: Any) -> Any:
        """The method's result for a delayed partition."""
        queries = _named(f"encode-{self._token}", _task(in_partition, number, self._encode), block)
        return _named(method, _task(getattr(self._vote, method)), self._search(queries, self._count()))

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True, *, where: Any = None
    ) -> Any:
        """As for `NearestNeighbors`. Training rows are counted over all partitions, from 0."""
        k, mask = self._count(n_neighbors), None if where is None else as_mask(where, self.n_samples_fit_)
        if mask is not None and mask.sum() < k:
            raise ValueError(f"n_neighbors is {k}, but where= allows only {mask.sum()} rows. Ask for fewer.")
        distances, rows, *_ = self._search_from_memory(X, k, mask).compute()
        return (distances, rows) if return_distance else rows


class ShardedRegressor(ShardedNeighbors):
    _kind_of_vote = MeanVote

    def predict(self, X: Any) -> Array:
        """The mean of the neighbours' targets."""
        return self._score("predict", X)


class ShardedClassifier(ShardedNeighbors):
    _kind_of_vote = ClassVote

    @property
    def classes_(self) -> Any:
        classes = self._vote.classes
        return classes if len(classes) > 1 else classes[0]

    def predict(self, X: Any) -> Array:
        """The class with most votes."""
        return self._score("predict", X)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote."""
        return self._score("predict_proba", X)
