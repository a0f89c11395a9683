"""Classification and regression by the nearest training rows."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from .._design.gaps import on_complete_rows
from .._estimator import Classifier, Regressor, all_or_nothing
from .._memory import require_memory
from .._parameters import check_choice
from .._state import State
from ..kernels._compile import Array
from .base import NeighborsModel
from .search import Search
from .voting import TIE_BREAKS, Ballot, Labels, Targets, check_weights, vote_weights


class VotingModel(NeighborsModel):
    _takes_several_outputs = True
    weights: Any

    def _check_vote(self) -> None:
        check_weights(self.weights)

    def _fit_targets(self, y: Any) -> None:
        raise NotImplementedError

    def _ballots(self, search: Search, k: int) -> Iterator[tuple[slice, Ballot]]:
        search.check_count(k)
        for block, best in search.blocks(k):
            weights = vote_weights(self.weights, best.distances, range(block.start, block.stop))
            yield block, Ballot(best.rows, weights, self.n_jobs)


class VotingClassifier(VotingModel, Classifier):
    tie_break: str

    def _check_vote(self) -> None:
        super()._check_vote()
        check_choice("tie_break", self.tie_break, TIE_BREAKS)

    def _fit_targets(self, y: Any) -> None:
        self._check_vote()
        self._adopt_labels(Labels.learn(y, self.n_samples_fit_))

    def _adopt_labels(self, labels: Labels) -> None:
        self._labels = labels
        self.outputs_2d_ = len(labels.classes) > 1
        self.classes_ = labels.classes if self.outputs_2d_ else labels.classes[0]

    def predict(self, X: Any) -> Array:
        """The class with most votes, by row and output. None predicts each training row from the rest."""
        search, k = self._search(X), self._count()
        classes, counts = self._labels.classes, np.array([k])
        codes = np.empty((len(classes), search.n_queries), np.int32)
        for block, ballot in self._ballots(search, k):
            codes[:, block] = self._labels.winners(ballot, counts, self.tie_break)[:, :, 0]
        return self._labels.decode(codes)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, as (rows, classes); a list of those for several outputs."""
        search = self._search(X)
        m, widths = search.n_queries, [len(classes) for classes in self._labels.classes]
        require_memory(8 * m * sum(widths), f"{sum(widths):,} shares for {m:,} rows", "Predict in batches.")
        shares = [np.empty((m, width)) for width in widths]
        for block, ballot in self._ballots(search, self._count()):
            for output, out in enumerate(shares):
                self._labels.shares(ballot, output, out[block])
        return shares if self.outputs_2d_ else shares[0]

    def _export(self) -> dict[str, Any]:
        return super()._export() | self._labels.export()

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._adopt_labels(Labels.restore(state, self.n_samples_fit_))


class VotingRegressor(VotingModel, Regressor):
    def _fit_targets(self, y: Any) -> None:
        self._check_vote()
        self._targets = Targets.learn(y, self.n_samples_fit_)

    def predict(self, X: Any) -> Array:
        """The mean of the neighbours' targets. None predicts each training row from the rest."""
        search, k = self._search(X), self._count()
        means = np.empty((search.n_queries, *self._targets.values.shape[1:]))
        for block, ballot in self._ballots(search, k):
            means[block] = self._targets.averages(ballot, np.array([k])).reshape(means[block].shape)
        return means

    def _export(self) -> dict[str, Any]:
        return super()._export() | self._targets.export()

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._targets = Targets.restore(state, self.n_samples_fit_)


class KNeighborsClassifier(VotingClassifier):
    """Predicts the class that is most common among the nearest training rows.

    Parameters
    ----------
    n_neighbors : int
        How many rows vote.
    weights : {"uniform", "distance"} or callable
        "distance" weights a row by 1 / distance, and rows at distance 0 take the whole vote. A callable
        turns an array of distances, with a row for each query, into weights of the same shape.
    tie_break : {"lowest", "nearest"}
        A tied vote goes to the lowest label, or to the tied class with the closest neighbour.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, standardize
        As for `NearestNeighbors`.
    missing, unknown, min_level_count
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array, or a list of them for several outputs
    outputs_2d_ : bool
        Whether there are several outputs. The other attributes are those of `NearestNeighbors`.

    Examples
    --------
    >>> from fastclf import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [8], [9]], ["a", "a", "b", "b", "b"])
    >>> model.predict([[0.5], [7]]).tolist()
    ['a', 'b']
    >>> model.predict_proba([[0.5]]).round(2)
    array([[0.67, 0.33]])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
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
        self.n_neighbors, self.weights, self.tie_break = n_neighbors, weights, tie_break
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.n_jobs, self.standardize = n_jobs, standardize
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count

    @all_or_nothing
    @on_complete_rows
    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the rows and their labels, which may have a column for each of several outputs."""
        self._count()
        self._fit_rows(X)
        self._fit_targets(y)
        return self


class KNeighborsRegressor(VotingRegressor):
    """Predicts the mean target of the nearest training rows.

    Parameters
    ----------
    n_neighbors, weights
        As for `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, standardize
        As for `NearestNeighbors`, whose attributes it has too.
    missing, unknown, min_level_count
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from fastclf import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [5]], [0, 2, 10]).predict([[0.4]])
    array([1.])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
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
        self.n_neighbors, self.weights = n_neighbors, weights
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.n_jobs, self.standardize = n_jobs, standardize
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count

    @all_or_nothing
    @on_complete_rows
    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the rows and their targets, which may have a column for each of several outputs."""
        self._count()
        self._fit_rows(X)
        self._fit_targets(y)
        return self
