"""Chooses the number of neighbours, with the errors of every candidate from one search.

A row's nearest rows in a training fold are its nearest rows overall, less those outside the fold. So one
search, a little past the largest k, serves every fold. Only the rows that it leaves short are searched again.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from .._design.gaps import on_complete_rows
from .._estimator import all_or_nothing
from .._folds import Fold, Folds, make_folds
from .._input.arrays import Matrix
from .._parameters import check_integer
from .._scoring.best import last_lowest
from .._state import State
from ..kernels._compile import Array
from ..kernels._neighbors.heap import Best
from .fitting import learn_scaling, make_index
from .search import Search, keep_first
from .supervised import VotingClassifier, VotingModel, VotingRegressor
from .voting import Ballot, vote_weights

DEFAULT_LARGEST = 30
MAX_SHARED_FOLDS = 64  # each takes a byte for every row


class _SharedFold(NamedTuple):
    is_train: Array
    is_waiting: Array  # validation rows that are not yet judged
    size: int


def _candidates(n_neighbors: Any, limit: int) -> Array:
    if n_neighbors is None:
        return np.arange(1, min(DEFAULT_LARGEST, limit) + 1)
    listed = list(n_neighbors) if isinstance(n_neighbors, Iterable) else [n_neighbors]
    if not listed:
        raise ValueError("The 'n_neighbors' parameter lists no candidates.")
    candidates = sorted({check_integer("n_neighbors", k) for k in listed})
    if candidates[-1] > limit:
        raise ValueError(
            f"n_neighbors lists {candidates[-1]}, but cross-validation trains on as few as {limit} rows."
        )
    return np.array(candidates)


class CrossValidated(VotingModel):
    cv: Any

    def _mistakes(self, ballot: Ballot, counts: Array, queries: Array) -> Array:
        """For each count of neighbours, the summed loss of the training rows `queries`."""
        raise NotImplementedError

    def _count(self, n_neighbors: Any = None) -> int:
        return self.n_neighbors_ if n_neighbors is None else super()._count(n_neighbors)

    def _losses(self, best: Best, queries: Array) -> Array:
        if not callable(self.weights):
            ballot = Ballot(best.rows, vote_weights(self.weights, best.distances, queries), self.n_jobs)
            return self._mistakes(ballot, self.candidates_, queries)
        losses = []  # the weight of a neighbour may depend on how many there are
        for k in self.candidates_:
            weights = vote_weights(self.weights, best.distances[:, :k].copy(), queries)
            losses.append(
                self._mistakes(Ballot(best.rows[:, :k].copy(), weights, self.n_jobs), k[None], queries)
            )
        return np.concatenate(losses)

    def _choose(self, X: Any, encoded: Matrix, strata: Array, stratify: bool, groups: Any) -> None:
        n = self.n_samples_fit_
        if self.effective_metric_ == "precomputed":
            raise ValueError(f"{type(self).__name__} needs rows, not metric='precomputed'.")
        folds = make_folds(self.cv, X, strata, stratify=stratify, groups=groups)
        if isinstance(self.cv, str):
            self.candidates_ = _candidates(self.n_neighbors, n - 1)
            self.train_errors_, self.cv_errors_ = self._leave_one_out(encoded)
        else:
            smallest = min(len(fold.train) for fold in folds)
            self.candidates_ = _candidates(self.n_neighbors, min(n, smallest))
            self.train_errors_, self.cv_errors_ = self._over_folds(encoded, folds, smallest / n)
        self.n_neighbors_ = int(self.candidates_[last_lowest(self.cv_errors_)])

    def _leave_one_out(self, encoded: Matrix) -> Array:
        n, largest = self.n_samples_fit_, int(self.candidates_[-1])
        losses = np.zeros((2, len(self.candidates_)))
        for block, best in Search.among(self._index, self._design.scaling, encoded, self.n_jobs).blocks(
            largest + 1
        ):
            queries = np.arange(block.start, block.stop)
            losses[0] += self._losses(best, queries)
            losses[1] += self._losses(keep_first(best, best.rows != queries[:, None], largest), queries)
        return losses / n

    def _share(self, folds: Folds) -> dict[int, _SharedFold]:
        """The folds that see the distances, and break the ties, of the whole data."""
        shared: dict[int, _SharedFold] = {}
        for number, fold in enumerate(() if self.standardize or len(folds) > MAX_SHARED_FOLDS else folds):
            is_train, is_validation = np.zeros((2, self.n_samples_fit_), bool)
            is_train[fold.train], is_validation[fold.validation] = True, True
            if (np.diff(fold.train) > 0).all() and is_validation.sum() == len(fold.validation):
                shared[number] = _SharedFold(is_train, is_validation, len(fold.validation))
        return shared

    def _over_folds(self, encoded: Matrix, folds: Folds, train_share: float) -> Array:
        n, largest = self.n_samples_fit_, int(self.candidates_[-1])
        shared, errors = self._share(folds), np.zeros((2, len(self.candidates_)))
        share = max(train_share, 1 / 3)
        depth = (
            math.ceil((largest + 3.5 * math.sqrt(largest * (1 - share)) + 1) / share) if shared else largest
        )
        for block, best in Search.among(self._index, self._design.scaling, encoded, self.n_jobs).blocks(
            min(n, depth)
        ):
            errors[0] += self._losses(best, np.arange(block.start, block.stop)) / n
            for fold in shared.values():
                own = np.flatnonzero(fold.is_waiting[block])
                is_train = fold.is_train[best.rows[own]]
                has_enough = is_train.sum(axis=1) >= largest
                own = own[has_enough]
                nearest = keep_first(Best(best.distances[own], best.rows[own]), is_train[has_enough], largest)
                errors[1] += self._losses(nearest, block.start + own) / fold.size
                fold.is_waiting[block.start + own] = False
        for number, (train, validation) in enumerate(folds):
            waiting = np.flatnonzero(shared[number].is_waiting) if number in shared else validation
            if len(waiting):
                errors[1] += self._refit_losses(encoded, Fold(train, waiting)) / len(validation)
        errors[1] /= len(folds)
        return errors

    def _refit_losses(self, encoded: Matrix, fold: Fold) -> Array:
        matrix = encoded[fold.train]
        scaling = learn_scaling(matrix, self._design.encoding, self.n_jobs) if self.standardize else None
        matrix = matrix if scaling is None else scaling.apply(matrix)
        index = make_index(matrix, self._index.distance, self.algorithm)
        search = Search.among(index, scaling, encoded[fold.validation], self.n_jobs)
        losses = np.zeros(len(self.candidates_))
        for block, best in search.blocks(int(self.candidates_[-1])):
            losses += self._losses(Best(best.distances, fold.train[best.rows]), fold.validation[block])
        return losses

    def _export(self) -> dict[str, Any]:
        errors = {"cv_errors": self.cv_errors_, "train_errors": self.train_errors_}
        return super()._export() | {"candidates": self.candidates_, "n_neighbors": self.n_neighbors_} | errors

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.candidates_ = state.indices("candidates", (None,), self.n_samples_fit_ + 1)
        self.cv_errors_ = state.array("cv_errors", self.candidates_.shape, np.float64)
        self.train_errors_ = state.array("train_errors", self.candidates_.shape, np.float64)
        self.n_neighbors_ = state.integer("n_neighbors", 1)
        state.require(self.n_neighbors_ in self.candidates_, "has 'n_neighbors' outside its candidates")


class KNeighborsClassifierCV(CrossValidated, VotingClassifier):
    """A `KNeighborsClassifier` that chooses its number of neighbours by cross-validation.

    Parameters
    ----------
    n_neighbors : sequence of int, optional
        The candidates. None is 1 to 30, cut to what the data allows.
    cv : "loo", int, float, splitter or iterable of (train, validation) indices
        Leave-one-out, a number of stratified folds, or a share to hold out.
    standardize : bool
        Each training fold learns its own scaling, except that "loo" scales once, from all the rows.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, tie_break
        As for `KNeighborsClassifier`.

    Attributes
    ----------
    n_neighbors_ : int
        The candidate with the least validation error; the largest among equals.
    candidates_ : array of int
        In rising order.
    cv_errors_ : array
        Each candidate's error rate on held-out rows, averaged over the folds.
    train_errors_ : array
        Each candidate's error rate on the training rows, each of which is its own neighbour.

    Examples
    --------
    >>> from fastclf import KNeighborsClassifierCV
    >>> model = KNeighborsClassifierCV().fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    >>> model.n_neighbors_, model.cv_errors_
    (3, array([0. , 0. , 0. , 0.5, 1. ]))
    """

    def __init__(
        self,
        n_neighbors: Any = None,
        cv: Any = "loo",
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "lowest",
        standardize: bool = False,
        missing: str = "raise",
        unknown: str = "raise",
        min_level_count: int = 1,
    ) -> None:
        self.n_neighbors, self.cv, self.weights, self.tie_break = n_neighbors, cv, weights, tie_break
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.n_jobs, self.standardize = n_jobs, standardize
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count

    @all_or_nothing
    @on_complete_rows
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose the number of neighbours, and keep all the rows. `groups` goes to a splitter."""
        encoded = self._fit_rows(X)
        self._fit_targets(y)
        codes = self._labels.codes
        self._choose(X, encoded, codes.T if self.outputs_2d_ else codes[0], True, groups)
        return self

    def _mistakes(self, ballot: Ballot, counts: Array, queries: Array) -> Array:
        winners = self._labels.winners(ballot, counts, self.tie_break)
        return (winners != self._labels.codes[:, queries, None]).any(axis=0).sum(axis=0)


class KNeighborsRegressorCV(CrossValidated, VotingRegressor):
    """A `KNeighborsRegressor` that chooses its number of neighbours by cross-validation.

    The parameters and attributes are those of `KNeighborsClassifierCV`, without `tie_break`. Folds are not
    stratified, and the errors are mean squared errors, averaged over the outputs.

    Examples
    --------
    >>> from fastclf import KNeighborsRegressorCV
    >>> KNeighborsRegressorCV([1, 2, 3]).fit([[0], [1], [2], [3], [4]], [0, 1, 2, 3, 4]).n_neighbors_
    2
    """

    def __init__(
        self,
        n_neighbors: Any = None,
        cv: Any = "loo",
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        standardize: bool = False,
        missing: str = "raise",
        unknown: str = "raise",
        min_level_count: int = 1,
    ) -> None:
        self.n_neighbors, self.cv, self.weights = n_neighbors, cv, weights
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.n_jobs, self.standardize = n_jobs, standardize
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count

    @all_or_nothing
    @on_complete_rows
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose the number of neighbours, and keep all the rows. `groups` goes to a splitter."""
        encoded = self._fit_rows(X)
        self._fit_targets(y)
        self._choose(X, encoded, self._targets.values, False, groups)
        return self

    def _mistakes(self, ballot: Ballot, counts: Array, queries: Array) -> Array:
        gaps = self._targets.averages(ballot, counts) - self._targets.by_output[queries, None]
        return np.square(gaps).mean(axis=2).sum(axis=0)
