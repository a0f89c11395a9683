"""Neighbours models whose training rows stay on the workers, as one shard for each partition."""

import functools
import operator
import uuid
from itertools import accumulate, compress
from typing import Any

import dask
import numpy as np
from dask.base import tokenize

from fastclf._core.parameters import check_integer
from fastclf._data.design.column_statistics import TableStatistics
from fastclf._data.design.design import Design
from fastclf._data.design.input_faults import BadRows
from fastclf._data.design.options import DesignOptions
from fastclf._engines.scoring import Scorer, Scores
from fastclf._neighbors.base import as_mask
from fastclf._neighbors.storing import distance_of
from fastclf.kernels._data.column_checks import merge_moments
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import thread_count

from .ballots import ClassVote, FinishedSearch, MeanVote, NoVote
from .lazy_scores import in_partition
from .partitions import Partitions, compute_each
from .row_order import SHUFFLE, is_reordered_each_run
from .shards import Found, Shard, encoded, encoded_good_rows, make_shard, merge, moments, statistics
from .tasks import named, task

FAN_IN = 8  # results merged by one task, so that no worker holds those of every shard


LACKING = frozenset(
    [
        "ids_",
        "remove",
        "partial_fit",
        "prepare",
        "radius_neighbors",
        "kneighbors_graph",
        "radius_neighbors_graph",
    ]
)


def refuse_options(function: str, options: dict[str, Any]) -> None:
    for name in (name for name, value in options.items() if value is not None):
        raise TypeError(f"{function} takes no {name}=. A model that is fitted in memory may.")


def _columns(number: int, scorer: Scorer, vote: Any, found: Found, bad: BadRows | None) -> Scores:
    search = FinishedSearch(vote, found, bad)
    score = functools.partial(scorer.with_model(search).score, find_bad=lambda _: search.bad)
    return in_partition(number, score, np.arange(len(search.bad.codes)))


class ShardedNeighbors:
    """What `fastclf.dask.fit` makes of a `NearestNeighbors`. Its methods take queries in memory."""

    _kind_of_vote: Any = NoVote

    def __init__(self, estimator: Any, partitions: Partitions, y: Any, vote_weight: Any) -> None:
        self._name, self._k = repr(estimator), check_integer("n_neighbors", estimator.n_neighbors)
        thread_count(estimator.n_jobs)
        distance = distance_of(estimator)
        if distance.name == "precomputed":
            raise ValueError("Precomputed distances cannot be sharded. Fit in memory, or name the metric.")
        options, batches = DesignOptions.of(estimator), partitions.batches(y, vote_weight, "vote_weight")
        found = compute_each(functools.partial(statistics, options, self._kind_of_vote.learn), batches)
        lengths = [part.statistics.n_rows for part in found]
        design = Design.from_statistics(TableStatistics.merged(part.statistics for part in found), options)
        self._vote = self._kind_of_vote.of(estimator, [part.learned for part in compress(found, lengths)])
        self._dropped = np.concatenate([part.dropped for part in found])
        self._has_row_numbers = not is_reordered_each_run(partitions.X)
        batches, starts = list(compress(batches, lengths)), list(accumulate(filter(None, lengths), initial=0))
        if options.standardize:
            parts = compute_each(functools.partial(moments, design), batches)
            design = design.with_moments(*merge_moments(np.concatenate(parts)))
        self._design, self._kind = design, type(estimator).__name__
        self.n_samples_fit_, self.n_features_in_ = starts.pop(), design.encoding.n_columns
        self._starts, self.n_jobs = starts, estimator.n_jobs
        self.categories_ = design.categories

        make, self._token = (
            task(make_shard, design, self._vote, distance, estimator.algorithm),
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

    def __getattr__(self, name: str) -> Any:
        hint = " Fit in memory for that." if name in LACKING else ""
        raise AttributeError(f"A sharded model has no {name}.{hint}")

    def _require_fitted(self) -> None:
        """It always is."""

    @property
    def rows_(self) -> Array:
        """The numbers of the rows that the shards hold. A dropped row keeps its number."""
        self._require_row_numbers()
        return self._numbers(np.arange(self.n_samples_fit_))

    def _require_row_numbers(self) -> None:
        if not self._has_row_numbers:
            raise ValueError(
                f"The training rows have no numbers, since they came from {SHUFFLE}. Write "
                "frame = frame.persist() before the fit."
            )

    def _numbers(self, held: Array) -> Array:
        """From positions among the rows that the shards hold."""
        held_before = self._dropped - np.arange(len(self._dropped))
        return held + np.searchsorted(held_before, held, "right")

    def _mask(self, where: Any, k: int) -> Array | None:
        """From row numbers to the rows that the shards hold."""
        if where is None:
            return None
        self._require_row_numbers()
        mask = np.delete(as_mask(where, self.n_samples_fit_ + len(self._dropped)), self._dropped)
        if mask.sum() < k:
            raise ValueError(f"n_neighbors is {k}, but where= allows only {mask.sum()} rows. Ask for fewer.")
        return mask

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
            task(Shard.search, k=k, scaling=self._design.scaling, n_jobs=self.n_jobs),
            task(merge, k=k),
        )
        if where is None:
            parts = [named(f"search{k}", search, shard, queries) for shard in self._shards]
        else:
            masks = zip(self._shards, np.split(where, self._starts[1:]), strict=True)
            parts = [search(shard, queries, mask) for shard, mask in masks if mask.any()]
        while len(parts) > 1:
            parts = [named("merge", combine, *parts[at : at + FAN_IN]) for at in range(0, len(parts), FAN_IN)]
        return parts[0]

    def _search_from_memory(self, X: Any, k: int, where: Any, others: dict[str, Any]) -> Any:
        refuse_options("A sharded model", others)
        if X is None or dask.is_dask_collection(X):
            raise TypeError(
                "A sharded model's methods take queries in memory. For Dask queries, call "
                "fastclf.with_predictions or fastclf.dask.predict."
            )
        queries = dask.delayed(encoded(self._design, self._kind, X), traverse=False)
        return self._search(queries, k, self._mask(where, k))

    def _score(self, method: str, X: Any, where: Any, others: dict[str, Any]) -> Any:
        found = self._search_from_memory(X, self._count(), where, others)
        return task(getattr(self._vote, method))(found).compute()

    def _encoded(self, number: int, block: Any) -> Any:
        encode = functools.partial(encoded, self._design, self._kind)
        return named(f"encode-{self._token}", task(in_partition, number, encode), block)

    def delayed_scores(self, method: str, number: int, block: Any) -> Any:
        """The method's result for a delayed partition."""
        found = self._search(self._encoded(number, block), self._count())
        return named(method, task(getattr(self._vote, method)), found)

    def delayed_columns(self, scorer: Scorer, number: int, block: Any) -> Any:
        """The scorer's result for a delayed partition."""
        finish = functools.partial(_columns, number, scorer.with_model(None), self._vote)
        step = f"columns-{tokenize(scorer.proba, scorer.threshold, scorer.gives_nulls)}"
        if not scorer.gives_nulls:
            return named(
                step, task(finish, bad=None), self._search(self._encoded(number, block), self._count())
            )
        both = named(f"check-{self._token}", task(encoded_good_rows, self._design, self._kind), block)
        queries, bad = (named(f"part{at}", task(operator.itemgetter(at)), both) for at in range(2))
        return named(step, task(finish), self._search(queries, self._count()), bad)

    def kneighbors(
        self,
        X: Any,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        where: Any = None,
        **others: Any,
    ) -> Any:
        """As for `NearestNeighbors`. Training rows are numbered over all partitions, from 0."""
        self._require_row_numbers()
        distances, held, *_ = self._search_from_memory(X, self._count(n_neighbors), where, others).compute()
        return (distances, self._numbers(held)) if return_distance else self._numbers(held)


class ShardedRegressor(ShardedNeighbors):
    _kind_of_vote = MeanVote

    def predict(self, X: Any, *, where: Any = None, **others: Any) -> Array:
        """The mean of the neighbours' targets."""
        return self._score("predict", X, where, others)


class ShardedClassifier(ShardedNeighbors):
    _kind_of_vote = ClassVote

    @property
    def classes_(self) -> Any:
        return self._vote.shown_classes

    @property
    def threshold(self) -> float | None:
        return self._vote.threshold

    def predict(self, X: Any, *, where: Any = None, **others: Any) -> Array:
        """The class with most votes."""
        return self._score("predict", X, where, others)

    def predict_proba(self, X: Any, *, where: Any = None, **others: Any) -> Any:
        """Each class's share of the vote."""
        return self._score("predict_proba", X, where, others)
