"""Chooses the number of neighbours, with the errors of every candidate from one search.

A row's nearest rows in a training fold are its nearest rows overall, less those outside the fold. So one
search, a little past the largest k, serves every fold. Only the rows that it leaves short are searched again.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.coded import Coded
from fastclf._core.folds import Fold, Folds, lists_rows, make_folds
from fastclf._core.parameters import check_integer
from fastclf._core.scores.best import last_lowest
from fastclf._core.state import State
from fastclf._data.design.options import DesignOptions
from fastclf._data.design.subsets import Subsets
from fastclf.kernels._neighbors.heap import Best
from fastclf.kernels._neighbors.neighborhoods import keep_first
from fastclf.kernels._runtime.compile import Array

from .fitting import fit_index
from .queries import Search
from .search.segments import Segments
from .voters import VotingModel
from .voting import Ballot

DEFAULT_LARGEST = 30
MAX_SHARED_FOLDS = 64  # each takes a byte for every row


class _SharedFold(NamedTuple):
    is_train: Array
    is_waiting: Array  # validation rows that are not yet judged
    size: int
    class_factors: list[Array] | None


def _candidates(n_neighbors: Any, limit: int) -> Array:
    if n_neighbors is None:
        return np.arange(1, min(DEFAULT_LARGEST, limit) + 1)
    candidates = set()
    for each in n_neighbors if isinstance(n_neighbors, Iterable) else [n_neighbors]:
        if (k := check_integer("n_neighbors", each)) > limit:
            raise ValueError(f"n_neighbors lists {k}, but cross-validation trains on as few as {limit} rows.")
        candidates.add(k)
    if not candidates:
        raise ValueError("The 'n_neighbors' parameter lists no candidates.")
    return np.array(sorted(candidates))


def _depth_for(k: int, share: float) -> int:
    """So many nearest rows nearly always hold k of a random share of all the rows: 3.5 deviations."""
    return math.ceil((k + 3.5 * math.sqrt(k * (1 - share)) + 1) / share)


def _holds_every_level(table: Coded, rows: Array) -> bool:
    return all(len(np.unique(codes[rows])) == len(np.unique(codes)) for codes in table.codes.T)


class CrossValidated(VotingModel):
    cv: Any

    def _mistakes(self, ballot: Ballot, counts: Array, queries: Array) -> Array:
        """For each count of neighbours, the summed loss of the training rows `queries`."""
        raise NotImplementedError

    def _strata(self) -> Array:
        """The targets, as a splitter takes them."""
        raise NotImplementedError

    def _default_count(self) -> int:
        return self.n_neighbors_

    def _count(self, n_neighbors: Any = None) -> int:
        return self.n_neighbors_ if n_neighbors is None else super()._count(n_neighbors)

    def _losses(self, best: Best, queries: Array, class_factors: list[Array] | None) -> Array:
        if not callable(self.weights):
            return self._mistakes(self._ballot(best, queries, class_factors), self.candidates_, queries)
        losses = []  # the weight of a neighbour may depend on how many there are
        for k in self.candidates_:
            nearest = Best(best.distances[:, :k].copy(), best.rows[:, :k].copy())
            losses.append(self._mistakes(self._ballot(nearest, queries, class_factors), k[None], queries))
        return np.concatenate(losses)

    def _fit_and_choose(self, X: Any, y: Any, groups: Any, vote_weight: Any, ids: Any, by: Any) -> Self:
        name = type(self).__name__
        if by is not None:
            raise ValueError(
                f"{name} does not take by=. Give {name.removesuffix('CV')} a number of neighbours."
            )
        self._check_vote()
        with self._storing(X, y, ids, None) as batch:
            if self.effective_metric_ == "precomputed":
                raise ValueError(f"{name} needs rows, not metric='precomputed'.")
            if batch.is_kept is not None and lists_rows(self.cv):
                raise ValueError(
                    "cv lists rows by position, which missing='drop' changes. Drop the rows first."
                )
            self._store_targets(batch, y, vote_weight)
            self._choose(batch.X, batch.kept(groups, "groups"))
        return self

    def _choose(self, X: Any, groups: Any) -> None:
        n, stratify = self.n_samples_fit_, self._estimator_type == "classifier"
        folds = make_folds(self.cv, X, self._strata(), stratify=stratify, groups=groups)
        if isinstance(self.cv, str):
            self.candidates_ = _candidates(self.n_neighbors, n - 1)
            self.train_errors_, self.cv_errors_ = self._leave_one_out()
        else:
            smallest = min(len(fold.train) for fold in folds)
            self.candidates_ = _candidates(self.n_neighbors, min(n, smallest))
            self.train_errors_, self.cv_errors_ = self._over_folds(X, folds, smallest / n)
        self.n_neighbors_ = int(self.candidates_[last_lowest(self.cv_errors_)])

    def _among_themselves(self, k: int) -> Iterator[tuple[slice, Best]]:
        return Search(self._segments, None, None, self.n_jobs, [None], keeps_self=True).blocks(k)

    def _leave_one_out(self) -> Array:
        n, largest, factors = self.n_samples_fit_, int(self.candidates_[-1]), self._class_factors()
        losses = np.zeros((2, len(self.candidates_)))
        for block, best in self._among_themselves(largest + 1):
            queries = np.arange(block.start, block.stop)
            losses[0] += self._losses(best, queries, factors)
            losses[1] += self._losses(
                keep_first(best, best.rows != queries[:, None], largest, self.n_jobs), queries, factors
            )
        return losses / n

    def _share(self, X: Any, folds: Folds) -> dict[int, _SharedFold]:
        """The folds that would encode, measure and break ties just as the whole data does."""
        encoding, shared = self._design.encoding, {}
        pools_levels = bool(encoding.categories) and self.min_level_count > 1
        if self.standardize or self.missing == "impute" or pools_levels or len(folds) > MAX_SHARED_FOLDS:
            return {}
        table = self._rows(X).read() if encoding.categories else None
        for number, (train, validation) in enumerate(folds):
            is_train, is_validation = np.zeros((2, self.n_samples_fit_), bool)
            is_train[train], is_validation[validation] = True, True
            is_plain = (np.diff(train) > 0).all() and is_validation.sum() == len(validation)
            if is_plain and (table is None or _holds_every_level(table, train)):
                shared[number] = _SharedFold(
                    is_train, is_validation, len(validation), self._class_factors(train)
                )
        return shared

    def _over_folds(self, X: Any, folds: Folds, train_share: float) -> Array:
        n, largest, factors = self.n_samples_fit_, int(self.candidates_[-1]), self._class_factors()
        shared, errors = self._share(X, folds), np.zeros((2, len(self.candidates_)))
        depth = _depth_for(largest, max(train_share, 1 / 3)) if shared else largest
        for block, best in self._among_themselves(min(n, depth)):
            errors[0] += self._losses(best, np.arange(block.start, block.stop), factors) / n
            for fold in shared.values():
                own = np.flatnonzero(fold.is_waiting[block])
                is_train = fold.is_train[best.rows[own]]
                has_enough = is_train.sum(axis=1) >= largest
                own = own[has_enough]
                nearest = keep_first(
                    Best(best.distances[own], best.rows[own]), is_train[has_enough], largest, self.n_jobs
                )
                errors[1] += self._losses(nearest, block.start + own, fold.class_factors) / fold.size
                fold.is_waiting[block.start + own] = False
        parts = Subsets(X, [DesignOptions.of(self)] if self._design.encoding.categories else [])
        for number, (train, validation) in enumerate(folds):
            waiting = np.flatnonzero(shared[number].is_waiting) if number in shared else validation
            if len(waiting):
                errors[1] += self._refit_losses(parts, Fold(train, waiting)) / len(validation)
        errors[1] /= len(folds)
        return errors

    def _refit_losses(self, parts: Subsets, fold: Fold) -> Array:
        options, distance = DesignOptions.of(self), self._index.distance
        design, index = fit_index(parts.take(fold.train), options, distance, self.algorithm, copy=False)
        queries = design.rows(parts.take(fold.validation), type(self).__name__)
        losses, factors = np.zeros(len(self.candidates_)), self._class_factors(fold.train)
        search = Search(Segments.of(index), design.scaling, queries, self.n_jobs, [None])
        for block, best in search.blocks(int(self.candidates_[-1])):
            losses += self._losses(
                Best(best.distances, fold.train[best.rows]), fold.validation[block], factors
            )
        return losses

    def _export(self) -> dict[str, Any]:
        errors = {"cv_errors": self.cv_errors_, "train_errors": self.train_errors_}
        return super()._export() | {"candidates": self.candidates_, "n_neighbors": self.n_neighbors_} | errors

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.candidates_ = state.indices("candidates", (None,), self._numbers.given + 1)
        self.cv_errors_ = state.array("cv_errors", self.candidates_.shape, np.float64)
        self.train_errors_ = state.array("train_errors", self.candidates_.shape, np.float64)
        self.n_neighbors_ = state.integer("n_neighbors", 1)
        state.require(self.n_neighbors_ in self.candidates_, "has 'n_neighbors' outside its candidates")
