"""The estimators that choose their number of neighbours."""

from typing import Any, Self

import numpy as np

from fastclf._core.estimator import all_or_nothing
from fastclf.kernels._runtime.compile import Array

from .choice_of_k import CrossValidated
from .voters import VotingClassifier, VotingRegressor
from .voting import Ballot


class KNeighborsClassifierCV(CrossValidated, VotingClassifier):
    """A `KNeighborsClassifier` that chooses its number of neighbours by cross-validation.

    Parameters
    ----------
    n_neighbors : sequence of int, optional
        The candidates. None is 1 to 30, cut to what the data allows.
    cv : "loo", int, float, splitter or iterable of (train, validation) indices
        Leave-one-out, a number of stratified folds, or a share to hold out.
    standardize, missing, unknown, min_level_count, class_weight
        As for `KNeighborsClassifier`. Each training fold learns its own scaling, means, levels and balance,
        except that "loo" learns them once, from all the rows.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, tie_break, threshold, copy
        As for `KNeighborsClassifier`.

    Attributes
    ----------
    n_neighbors_ : int
        The candidate with the least validation error; the largest among equals.
    candidates_ : array of int
        In rising order.
    cv_errors_ : array
        Each candidate's error rate on held-out rows, averaged over the folds. `class_weight` weighs the rows.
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
        class_weight: Any = None,
        threshold: float | None = None,
        standardize: bool = False,
        missing: str = "raise",
        unknown: str = "raise",
        min_level_count: int = 1,
        copy: bool = True,
    ) -> None:
        self.n_neighbors, self.cv, self.weights, self.tie_break = n_neighbors, cv, weights, tie_break
        self.class_weight, self.threshold = class_weight, threshold
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.n_jobs, self.standardize, self.copy = n_jobs, standardize, copy
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count

    @all_or_nothing
    def fit(
        self, X: Any, y: Any, groups: Any = None, *, vote_weight: Any = None, ids: Any = None, by: None = None
    ) -> Self:
        """Choose the number of neighbours, and keep all the rows.

        Parameters
        ----------
        X, y, vote_weight, ids
            As for `KNeighborsClassifier.fit`.
        groups : array, optional
            Goes to the splitter in `cv`, such as scikit-learn's `GroupKFold`.
        by : None
            Searching by group is refused here.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastclf import KNeighborsClassifierCV
        >>> KNeighborsClassifierCV([1, 3]).fit([[0], [1], [8], [9]], list("aabb")).n_neighbors_
        1
        """
        return self._fit_and_choose(X, y, groups, vote_weight, ids, by)

    def _strata(self) -> Array:
        return self._labels.codes.T if self.outputs_2d_ else self._labels.codes[0]

    def _mistakes(self, ballot: Ballot, counts: Array, queries: Array) -> Array:
        winners = self._labels.winners(ballot, counts, self.tie_break, self.threshold)
        is_wrong = (winners != self._labels.codes[:, queries, None]).any(axis=0)
        if ballot.class_factors is None:
            return is_wrong.sum(axis=0)
        # Counted alike, mistakes would favour k = 1, at which class weights have no effect.
        by_output = zip(ballot.class_factors, self._labels.codes, strict=True)
        row_weights = np.prod([factors[codes] for factors, codes in by_output], axis=0)
        return row_weights[queries] @ is_wrong / row_weights.mean()


class KNeighborsRegressorCV(CrossValidated, VotingRegressor):
    """A `KNeighborsRegressor` that chooses its number of neighbours by cross-validation.

    Parameters
    ----------
    n_neighbors, cv
        As for `KNeighborsClassifierCV`, but folds are not stratified.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, copy
        As for `KNeighborsRegressor`.
    standardize, missing, unknown, min_level_count
        As for `KNeighborsClassifierCV`.

    Attributes
    ----------
    n_neighbors_, candidates_, cv_errors_, train_errors_
        As for `KNeighborsClassifierCV`. The errors are mean squared errors, averaged over the outputs.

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
        copy: bool = True,
    ) -> None:
        self.n_neighbors, self.cv, self.weights = n_neighbors, cv, weights
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.n_jobs, self.standardize, self.copy = n_jobs, standardize, copy
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count

    @all_or_nothing
    def fit(
        self, X: Any, y: Any, groups: Any = None, *, vote_weight: Any = None, ids: Any = None, by: None = None
    ) -> Self:
        """Choose the number of neighbours, and keep all the rows.

        Parameters
        ----------
        X, y, vote_weight, ids
            As for `KNeighborsRegressor.fit`.
        groups : array, optional
            Goes to the splitter in `cv`, such as scikit-learn's `GroupKFold`.
        by : None
            Searching by group is refused here.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastclf import KNeighborsRegressorCV
        >>> KNeighborsRegressorCV([1, 3]).fit([[0], [1], [8], [9]], [0, 0, 3, 3]).cv_errors_
        array([0., 4.])
        """
        return self._fit_and_choose(X, y, groups, vote_weight, ids, by)

    def _strata(self) -> Array:
        return self._targets.values

    def _mistakes(self, ballot: Ballot, counts: Array, queries: Array) -> Array:
        residuals = self._targets.averages(ballot, counts) - self._targets.by_output[queries, None]
        return np.square(residuals).mean(axis=2).sum(axis=0)
