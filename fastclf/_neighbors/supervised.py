"""Classification and regression by the nearest training rows."""

from typing import Any, Self

from fastclf._core.estimator import all_or_nothing

from .voters import VotingClassifier, VotingRegressor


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
    class_weight : dict or "balanced", optional
        Multiplies each vote by its class's weight. "balanced" is inverse to the class's training rows. For
        several outputs it may be a list, with one for each.
    threshold : float, optional
        For two classes: predict the second where its share of the vote is above this.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, standardize
        As for `NearestNeighbors`.
    missing, unknown, min_level_count, copy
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
        class_weight: Any = None,
        threshold: float | None = None,
        standardize: bool = False,
        missing: str = "raise",
        unknown: str = "raise",
        min_level_count: int = 1,
        copy: bool = True,
    ) -> None:
        self.n_neighbors, self.weights, self.tie_break = n_neighbors, weights, tie_break
        self.class_weight, self.threshold = class_weight, threshold
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.n_jobs, self.standardize, self.copy = n_jobs, standardize, copy
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, vote_weight: Any = None, ids: Any = None, by: Any = None) -> Self:
        """Keep the rows and their labels.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The training rows.
        y : array
            A label for each row, or a column of them for each of several outputs.
        vote_weight : array, optional
            Multiplies each row's vote, wherever it is a neighbour.
        ids : array, optional
            A name for each row, kept as `ids_`.
        by : array or str, optional
            A group for each row, or the name of the column of X that holds it. That column is no feature,
            and later calls look for it too. A query then searches only its own group.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastclf import KNeighborsClassifier
        >>> KNeighborsClassifier(1).fit([[0], [9]], ["b", "a"]).classes_.tolist()
        ['a', 'b']
        """
        self._count()
        return self._store(X, y, vote_weight, ids, by)


class KNeighborsRegressor(VotingRegressor):
    """Predicts the mean target of the nearest training rows.

    Parameters
    ----------
    n_neighbors, weights
        As for `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, standardize
        As for `NearestNeighbors`, whose attributes it has too.
    missing, unknown, min_level_count, copy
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
        copy: bool = True,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.n_jobs, self.standardize, self.copy = n_jobs, standardize, copy
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, vote_weight: Any = None, ids: Any = None, by: Any = None) -> Self:
        """Keep the rows and their targets.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The training rows.
        y : array
            A number for each row, or a column of them for each of several outputs.
        vote_weight : array, optional
            Multiplies each row's vote, wherever it is a neighbour.
        ids : array, optional
            A name for each row, kept as `ids_`.
        by : array or str, optional
            A group for each row, or the name of the column of X that holds it. That column is no feature,
            and later calls look for it too. A query then searches only its own group.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastclf import KNeighborsRegressor
        >>> KNeighborsRegressor(2).fit([[0], [9]], [0, 8], vote_weight=[3, 1]).predict([[5]])
        array([2.])
        """
        self._count()
        return self._store(X, y, vote_weight, ids, by)
