"""`LogisticRegression`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import is_ready
from fastclf._core.errors import warn
from fastclf._core.estimator import all_or_nothing
from fastclf._core.matrices import Matrix
from fastclf._core.memory import memory_limit
from fastclf._core.parameters import check_flag
from fastclf._core.state import State
from fastclf._core.targets import as_labels, as_numbers, as_weights
from fastclf._data.design.complete_rows import on_complete_rows
from fastclf._data.design.design import Design
from fastclf._data.design.options import DesignOptions
from fastclf._linear.inference.sandwich import as_clusters
from fastclf._linear.solver.penalty import Penalty
from fastclf._linear.solver.problem import MAX_UNPENALISED_SIZE, Training, Warm
from fastclf._linear.solver.source import InMemory, MapBlocks
from fastclf.kernels._runtime.compile import Array

from .fitted import LogisticModel
from .penalty_options import resolve_penalty
from .training import Batch, Labelled, dense_if_compact, weigh_classes


class LogisticRegression(LogisticModel):
    """Logistic regression for two or more classes, by Newton's method, with standard errors.

    It minimises scikit-learn's objective, converges on raw data with the defaults, and has no solver to
    choose. An unpenalised fit names separated and collinear terms in a warning.

    Parameters
    ----------
    penalty : {"auto", None, "none", "l2", "l1", "elasticnet"}, default="auto"
        None is maximum likelihood. "auto" follows `l1_ratio`, and is L2 if that is None too.
    C : float, default=1.0
        The inverse of the penalty's strength. `np.inf` is maximum likelihood.
    l1_ratio : float, optional
        The share of the penalty that is L1, from 0 to 1. None follows `penalty`.
    firth : bool, default=False
        Use Firth's bias reduction in place of the default penalty. It gives finite estimates even for
        separated data. For two classes.
    bounds : dict, optional
        From a column or a term to the least and the greatest value of its coefficient, in the units of X,
        such as ``{"income": (0, None)}``. For two classes. A term at its limit has no standard error.
    positive : bool, default=False
        Keep every coefficient but the intercept at 0 or above, unless `bounds` names it.
    penalty_factor : dict, optional
        From a column or a term to a factor on its penalty, such as ``{"treated": 0}``. The rest keep 1.
    covariance : {"hessian", "HC0", "HC1", "HC2", "HC3", "sampling"}, default="hessian"
        The inverse Hessian, or a robust sandwich. "sampling" takes `sample_weight` as inverse probabilities.
        `fit(clusters=)` makes any of them cluster-robust.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row of a class. It adds no information, so the errors are a sandwich.
    standardize : bool, default=False
        Let the penalty act on columns of mean 0 and deviation 1. `coef_` stays in the original units.
    degree : int, default=1
        Also fit the products of up to this many columns.
    formula : str, optional
        The terms, in R's notation, such as ``"age + sex * smoker + spline(bmi, 4)"``.
    missing : {"raise", "impute", "drop"}, default="raise"
        "impute" gives a missing number the training mean and a term that marks it, and gives a category
        a level for it. "drop" leaves rows with a missing value or no target out of the fit.
    unknown : {"raise", "average"}, default="raise"
        "average" sends a new level to the pooled one, or else gives it each level's share of the rows.
    min_level_count : int, default=1
        Levels with fewer training rows are pooled, as "other".
    threshold : float, optional
        For two classes: `predict` gives the second where its probability is above this.
    tol : float, default=1e-8
        The fit stops when the Newton decrement, over the root of the objective, is below this.
    max_iter : int, default=100
    warm_start : bool, default=False
        Start from the last fit's coefficients. It changes the time that a fit takes, not its result.
    n_jobs : int, optional
        The number of threads; None is every core. It never changes the result.
    solver, dual, intercept_scaling, random_state, verbose
        Accepted as scikit-learn's code passes them. They change nothing.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (1, terms), or (classes, terms) for more than two classes
    intercept_ : ndarray of shape (1,) or (classes,)
    terms_ : list of str
        The name of each column of `coef_`.
    categories_ : dict
        The levels of each categorical column, the reference first.
    n_iter_ : ndarray of shape (1,)
    n_features_in_, feature_names_in_, mean_, scale_
        The last three only after a fit on a frame, or with `standardize`.

    Examples
    --------
    >>> from fastclf import LogisticRegression
    >>> hours, passed = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> model = LogisticRegression(penalty=None).fit(hours, passed)
    >>> model.predict_proba([[4.5]]).round(3)
    array([[0.229, 0.771]])
    >>> model.summary().z.round(2)
    array([-1.25,  1.33])
    """

    _warm: Warm | None = None  # saves time only, so it is no part of a saved model

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = None,
        firth: bool = False,
        bounds: Mapping[Any, Any] | None = None,
        positive: bool = False,
        penalty_factor: Mapping[Any, float] | None = None,
        covariance: str = "hessian",
        fit_intercept: bool = True,
        class_weight: Any = None,
        standardize: bool = False,
        missing: str = "raise",
        unknown: str = "raise",
        min_level_count: int = 1,
        threshold: float | None = None,
        degree: int = 1,
        formula: str | None = None,
        tol: float = 1e-8,
        max_iter: int = 100,
        warm_start: bool = False,
        n_jobs: int | None = None,
        solver: str = "auto",
        dual: bool = False,
        intercept_scaling: float = 1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.firth = firth
        self.bounds, self.positive, self.penalty_factor = bounds, positive, penalty_factor
        self.covariance = covariance
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.standardize = standardize
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count
        self.threshold = threshold
        self.degree = degree
        self.formula = formula
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.solver = solver
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.verbose = verbose

    @property
    def l1_ratio(self) -> float | None:
        """As given, except that None reads as the share that it stands for.

        scikit-learn's `SelectFromModel` does arithmetic on it. `get_params` always gives what was given.
        """
        given = vars(self)["l1_ratio"]
        return float(str(self.penalty) == "l1") if given is None else given

    @l1_ratio.setter
    def l1_ratio(self, value: float | None) -> None:
        vars(self)["l1_ratio"] = value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return super().get_params(deep) | {"l1_ratio": vars(self)["l1_ratio"]}

    @all_or_nothing
    @on_complete_rows
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        clusters: Any = None,
        trials: Any = None,
    ) -> Self:
        """Fit the model. If that fails, the model stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
        y : array of shape (rows,)
            Labels of any one type; or with `trials`, counts of successes.
        sample_weight : array of shape (rows,), optional
            How many times each row was seen.
        offset : array of shape (rows,), or (rows, classes) for more than two classes, optional
            A known part of each row's log odds. Predictions then need one too.
        clusters : array of shape (rows,) or (rows, 2), optional
            Labels of groups whose rows may be correlated, for cluster-robust standard errors.
        trials : array of shape (rows,) or number, optional
            How many trials each row's `y` is out of. Neither need be whole, so 1 makes `y` a proportion.
            The classes are then 0 and 1.

        Examples
        --------
        >>> from fastclf import LogisticRegression
        >>> model = LogisticRegression(penalty=None).fit([[0], [1]], [2, 15], trials=[10, 20])
        >>> model.predict_proba([[0], [1]])[:, 1].round(2).tolist()
        [0.2, 0.75]
        """
        penalty, data = self._penalty(), Batch(X, y, sample_weight, offset, clusters, trials)
        if _is_too_large_to_convert(X):
            return self._solve(self._learn_batches(_in_batches(data), penalty.shrinks), penalty)
        return self._solve(self._learn_rows(data, penalty.shrinks), penalty)

    @all_or_nothing
    def _fit_batches(self, map_batches: MapBlocks) -> Self:
        penalty = self._penalty()
        return self._solve(self._learn_batches(map_batches, penalty.shrinks), penalty)

    @all_or_nothing
    def _fit_encoded(self, design: Design, matrix: Matrix, y: Array, sample_weight: Array | None) -> Self:
        """To checked rows of a design that was learned from more."""
        data = Batch(None, y, sample_weight)
        labelled = Labelled.read(data, len(y))
        classes = weigh_classes(labelled.labels, labelled.totals, self.class_weight)
        source = InMemory(labelled.block(dense_if_compact(matrix), data, classes))
        return self._solve(self._training(source, design, classes, labelled.tally(data)), self._penalty())

    def _penalty(self) -> Penalty:
        self._check_parameters()
        penalty = resolve_penalty(self.penalty, self.C, vars(self)["l1_ratio"], self.firth)
        if self.penalty in (None, "none") and self.C not in (1, np.inf):
            warn(
                UserWarning,
                f"Setting penalty=None will ignore the C of {self.C:g}. Leave out one of the two.",
            )
        return penalty

    def _solve(self, training: Training, penalty: Penalty) -> Self:
        if penalty.firth and training.bounds is not None:
            raise ValueError("firth=True cannot be combined with bounds or positive=True. Use a penalty.")
        if not penalty.shrinks and training.penalty_factors is not None:
            raise ValueError("penalty_factor multiplies an L1 or L2 penalty, but this fit has neither.")
        if penalty.firth and len(self.classes_) > 2:
            raise ValueError(f"firth=True is for two classes, but y has {len(self.classes_)}. Use a penalty.")
        if penalty.firth and training.n_terms > MAX_UNPENALISED_SIZE:
            raise ValueError(
                f"firth=True needs the Hessian, which is formed for at most {MAX_UNPENALISED_SIZE:,} terms, "
                f"but there are {training.n_terms:,}. Use a penalty."
            )
        problem = self._problem(training, penalty.shrinks)
        if penalty.is_none and self._design.expansion is None:
            problem.narrow()
        solution = problem.solve(penalty, self._warm_start())
        if self.warm_start:
            self._warm = problem.warm_start(solution)
        self.n_iter_ = np.array([solution.result.n_iter], np.int32)
        self._conclude(problem, solution, penalty)
        return self

    def _warm_start(self) -> Warm | None:
        previous = self._previous
        if not check_flag("warm_start", self.warm_start) or not previous.__sklearn_is_fitted__():
            return None
        fits = len(previous.classes_) == len(self.classes_) and previous._n_terms == self._n_terms
        if not fits or previous._record.separated.any():
            return None
        return (
            previous._warm._replace(coefficients=previous._theta) if previous._warm else Warm(previous._theta)
        )

    def _export(self) -> dict[str, Any]:
        return {**super()._export(), "n_iter": int(self.n_iter_[0])}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        state.require(state.integer("n_iter") < 2**31, "has too large an 'n_iter'")
        self.n_iter_ = np.array([state.integer("n_iter")], np.int32)


def fit_in_batches(model: LogisticRegression, map_batches: MapBlocks) -> LogisticRegression:
    """Fit on rows that are never in memory together, with the results and warnings of `fit`.

    `map_batches(function)` is called once for each pass, about ten times in all. It returns an iterable of
    `function(batch)` for every `Batch`, always in the same order. Functions and results can be pickled, so
    they may run anywhere. The first pass learns the design.
    """
    return model._fit_batches(map_batches)


def _is_too_large_to_convert(X: Any) -> bool:
    """Whether `X` is an array that kernels cannot read as it is, and that should not be copied whole."""
    if not isinstance(X, np.ndarray):
        return False
    is_mapped = isinstance(X, np.memmap) or isinstance(X.base, np.memmap)
    return (is_mapped or 8 * X.size > memory_limit() // 4) and X.ndim == 2 and not is_ready(np.asarray(X))


def _in_batches(data: Batch) -> MapBlocks:
    rows = Design.learn(data.X, DesignOptions())[1]
    n, offset, clusters, trials = len(rows), data.offset, data.clusters, data.trials
    if offset is not None:
        offset = as_numbers(np.full(n, offset) if np.isscalar(offset) else offset, n, "offset", several=True)
    if trials is not None:
        trials = as_numbers(np.full(n, trials) if np.isscalar(trials) else trials, n, "trials")
    clusters = None if clusters is None else as_clusters(clusters, n)
    columns = (data.X, as_labels(data.y, n), as_weights(data.sample_weight, n), offset, clusters, trials)
    batches = [
        Batch._make([*(None if column is None else column[start:stop] for column in columns), start])
        for start, stop in rows.spans()
    ]
    return lambda function: map(function, batches)
