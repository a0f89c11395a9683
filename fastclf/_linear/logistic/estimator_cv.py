"""`LogisticRegressionCV`."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.errors import gathered_warnings
from fastclf._core.estimator import all_or_nothing
from fastclf._core.folds import Fold, make_folds
from fastclf._core.parameters import check_choice, check_flag, check_integer, check_list, check_number
from fastclf._core.scores.best import first_highest
from fastclf._core.state import State
from fastclf._core.targets import as_labels, require_aligned
from fastclf._data.design.complete_rows import on_complete_rows
from fastclf._data.design.options import DESIGN_PARAMETERS
from fastclf._data.design.subsets import Subsets
from fastclf._linear.inference.sandwich import as_clusters
from fastclf._linear.prediction import DesignMatrix
from fastclf._linear.solver.penalty import Penalty
from fastclf._linear.solver.problem import Problem, Solution, Warm
from fastclf._linear.term_options import TERM_PARAMETERS
from fastclf.kernels._runtime.compile import Array

from .estimator import LogisticRegression
from .fitted import LogisticModel
from .penalty_options import MAX_PENALTIES, PENALTIES, resolve_penalty
from .scorers import OWN_SCORES, Scorer, is_users_own, make_scorer, scored_folds, warn_if_only_the_majority
from .training import Batch, Classes, Labelled, as_offset, weigh_classes


class _Paths(NamedTuple):
    """The leading axes are (folds, l1_ratios, Cs)."""

    thetas: Array  # in the user's units
    scores: Array
    n_iter: Array


class LogisticRegressionCV(LogisticModel):
    """Logistic regression with its penalty chosen by cross-validation.

    In each fold, the fit for each C starts from that for the last. The best penalty is then refitted on all
    the rows. Each fold learns its scaling, means and levels from its own training rows.

    Parameters
    ----------
    Cs : int or sequence of float, default=10
        The values of C to try, or how many to space evenly in the logarithm from 1e-4 to 1e4.
    l1_ratios : sequence of float, optional
        The shares of L1 to try. None follows `penalty`.
    penalty : {"auto", "l2", "l1", "elasticnet"}, default="auto"
    cv : int, float, "loo", splitter or iterable of index pairs, optional
        None is five stratified folds, as scikit-learn makes them.
    scoring : str or callable, optional
        "accuracy" (as for None), "neg_log_loss", or `scoring(model, X, y)`; larger is better. Other names
        are looked up in scikit-learn, if it is installed. A function is given a whole `LogisticRegression`,
        fitted to the fold. Folds that score NaN throughout are left out. Of equal scores, the first wins.
    refit : bool, default=True
        If False, average the coefficients that score best in each fold. There is then no `summary`.
    use_legacy_attributes : bool, default=True
        Which of scikit-learn's two layouts the attributes take.
    covariance, fit_intercept, class_weight, standardize, degree, tol, max_iter, n_jobs, solver, dual, \
intercept_scaling, random_state, verbose
        As for `LogisticRegression`.
    formula, missing, unknown, min_level_count, threshold, bounds, positive, penalty_factor
        As for `LogisticRegression`.

    Attributes
    ----------
    Cs_, l1_ratios_ : ndarray
        The candidates.
    C_, l1_ratio_ : ndarray or float
        The choice: once for each row of `coef_`, or without legacy attributes a float.
    scores_, coefs_paths_, n_iter_
        Without legacy attributes, arrays with leading axes (folds, l1_ratios, Cs). With them, the first two
        are dicts by class, and the axes are (folds, Cs), then l1_ratios if those were given.
    classes_, coef_, intercept_, terms_, n_features_in_, feature_names_in_, mean_, scale_
        As for `LogisticRegression`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastclf import LogisticRegressionCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 4))
    >>> y = 2 * X[:, 0] + rng.logistic(size=300) > 0
    >>> model = LogisticRegressionCV(Cs=[0.001, 0.1], penalty="l1", scoring="neg_log_loss").fit(X, y)
    >>> model.C_
    array([0.1])
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        penalty: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        refit: bool = True,
        use_legacy_attributes: bool = True,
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
        n_jobs: int | None = None,
        solver: str = "auto",
        dual: bool = False,
        intercept_scaling: float = 1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.penalty = penalty
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.use_legacy_attributes = use_legacy_attributes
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
        self.n_jobs = n_jobs
        self.solver = solver
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.verbose = verbose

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
        groups: Any = None,
    ) -> Self:
        """Choose the penalty and fit with it.

        Parameters
        ----------
        X, y, sample_weight, offset, clusters
            As in `LogisticRegression.fit`.
        groups : array of shape (rows,), optional
            Labels for a `cv` splitter that keeps groups together.
        """
        self._check_parameters()
        check_flag("use_legacy_attributes", self.use_legacy_attributes)
        Cs, ratios = self._candidates()
        scorer, data = make_scorer(self.scoring), Batch(X, y, sample_weight, offset, clusters)
        training = self._learn_rows(data, penalised=True)

        table, n = Subsets(X, [self._design.options]), training.n_rows
        labels = as_labels(y, n, several=True).reshape(n)
        labelled = Labelled.read(data._replace(y=labels), n)
        classes = weigh_classes(labelled.labels, labelled.totals, self.class_weight)
        columns = (
            labels,
            labelled.weights,
            None if offset is None else as_offset(offset, n, classes.outputs),
            None if clusters is None else as_clusters(clusters, n),
        )

        def part(rows: Array) -> Batch:
            y, weights, offset, clusters = (None if column is None else column[rows] for column in columns)
            return Batch(table.take(rows), y, weights, offset, clusters)

        def follow(fold: Fold) -> _Paths:
            return self._follow_paths(part(fold.train), part(fold.validation), classes, Cs, ratios, scorer)

        folds = make_folds(self.cv, X, labels, stratify=True, groups=groups)
        with gathered_warnings(in_a_fold=True):
            paths = _Paths(*map(np.stack, zip(*map(follow, folds), strict=True)))
        scores = paths.scores.swapaxes(1, 2).reshape(len(folds), -1)
        if self.scoring is None:
            warn_if_only_the_majority(scores, folds, labelled)
        scored = np.flatnonzero(scored_folds(scores))
        if check_flag("refit", self.refit):
            best_C, best_ratio = divmod(int(first_highest(scores[scored].mean(axis=0))), len(ratios))
            penalty = Penalty(float(Cs[best_C]), float(ratios[best_ratio]))
            problem = self._problem(training, penalised=True)
            guess = (
                Warm(paths.thetas[:, best_ratio, best_C].mean(axis=0))
                if self._design.expansion is None
                else None
            )
            self._conclude(problem, problem.solve(penalty, guess), penalty)
        else:
            best_Cs, best_ratios = np.divmod(first_highest(scores[scored]), len(ratios))
            penalty = Penalty(float(Cs[best_Cs].mean()), float(ratios[best_ratios].mean()))
            self._adopt_design(self._design.in_original_units())  # the folds agree only on those
            self._set_coefficients(paths.thetas[scored, best_ratios, best_Cs].mean(axis=0))
            self._uncertainty = None
        self._publish(Cs, ratios, penalty, paths)
        return self

    def _candidates(self) -> tuple[Array, Array]:
        check_choice("penalty", self.penalty, [name for name in PENALTIES if name not in (None, "none")])
        if isinstance(self.Cs, numbers.Integral):
            Cs = list(np.logspace(-4, 4, check_integer("Cs", self.Cs, high=MAX_PENALTIES)))
        else:
            Cs = [check_number("Cs", C, 0, ends="(]") for C in check_list("Cs", self.Cs)]
        given = [None] if self.l1_ratios is None else check_list("l1_ratios", self.l1_ratios)
        return np.array(Cs), np.array([resolve_penalty(self.penalty, 1.0, ratio).l1_ratio for ratio in given])

    def _follow_paths(
        self, train: Batch, validation: Batch, classes: Classes, Cs: Array, ratios: Array, scorer: Scorer
    ) -> _Paths:
        shared = (
            *DESIGN_PARAMETERS,
            *TERM_PARAMETERS,
            "threshold",
            "tol",
            "max_iter",
            "covariance",
            "class_weight",
        )
        model = LogisticRegression(**{name: getattr(self, name) for name in shared})
        is_whole = is_users_own(self.scoring)
        problem = model._problem(model._learn_rows(train, True, classes), True, with_hessian=is_whole)
        if self.scoring in OWN_SCORES:
            validation = validation._replace(
                X=DesignMatrix.read(model._design, validation.X, "LogisticRegression")
            )
        shape = (len(ratios), len(Cs))
        paths = _Paths(
            np.empty((*shape, classes.outputs, 1 + self._n_terms)), np.empty(shape), np.empty(shape, np.int32)
        )
        for r, ratio in enumerate(ratios):
            order = np.argsort(Cs)
            penalties = [Penalty(float(C), float(ratio)) for C in Cs[order]]
            for c, penalty, solution in zip(order, penalties, problem.path(penalties), strict=True):
                if not solution.result.converged:
                    self._warn_unconverged(solution)
                model._set_coefficients(solution.coefficients)
                theta = np.column_stack([model.intercept_, model.coef_])
                paths.thetas[r, c] = self._design.translated(theta, model._design)
                judged = model
                if is_whole:
                    judged = LogisticRegression(**model.get_params())
                    judged.set_params(C=penalty.C, l1_ratio=penalty.l1_ratio)
                    _conclude_as(judged, model, problem, solution, penalty)
                paths.scores[r, c], paths.n_iter[r, c] = scorer(judged, validation), solution.result.n_iter
        return paths

    def _publish(self, Cs: Array, ratios: Array, chosen: Penalty, paths: _Paths) -> None:
        """Set the attributes, in scikit-learn's layout: there the intercept comes last."""
        self.Cs_, self.l1_ratios_, self._chosen, self._paths = Cs, ratios, chosen, paths
        coefs = np.roll(paths.thetas, -1, axis=-1) if self._design.has_intercept else paths.thetas[..., 1:]
        published: tuple[Any, ...] = chosen.C, chosen.l1_ratio, paths.scores, coefs, paths.n_iter
        if self.use_legacy_attributes:

            def legacy(values: Array) -> Array:
                return values[:, 0] if self.l1_ratios is None else values.swapaxes(1, 2)

            labels = self.classes_[-len(self.coef_) :]
            published = (
                np.full(len(labels), chosen.C),
                np.full(len(labels), chosen.l1_ratio),
                dict.fromkeys(labels, legacy(paths.scores)),
                {label: legacy(coefs[..., k, :]) for k, label in enumerate(labels)},
                legacy(paths.n_iter)[None],
            )
        self.C_, self.l1_ratio_, self.scores_, self.coefs_paths_, self.n_iter_ = published

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The model's score on these rows, by `scoring`.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        offset : array or number, optional
            Added to the log odds. It is required after a fit with one; 0 stands for none.
        """
        require_aligned(X, y=y, sample_weight=sample_weight)
        return make_scorer(self.scoring)(self, Batch(X, y, sample_weight, offset))

    def _export(self) -> dict[str, Any]:
        chosen = np.array([self._chosen.C, self._chosen.l1_ratio])
        search = {"Cs": self.Cs_, "l1_ratios": self.l1_ratios_, "chosen": chosen, **self._paths._asdict()}
        return {**super()._export(), "search": search}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        search = state.group("search")
        Cs, ratios = (search.array(name, (None,), np.float64, finite=False) for name in ("Cs", "l1_ratios"))
        scores = search.array("scores", (None, len(ratios), len(Cs)), np.float64, finite=False)
        search.require(scores.size, "has no scores")
        thetas = search.array("thetas", (*scores.shape, len(self.coef_), 1 + self._n_terms), np.float64)
        chosen = Penalty(*search.array("chosen", (2,), np.float64, finite=False).tolist())
        self._publish(
            Cs, ratios, chosen, _Paths(thetas, scores, search.array("n_iter", scores.shape, np.int32))
        )


@all_or_nothing
def _conclude_as(
    new: LogisticRegression, fold: LogisticRegression, problem: Problem, solution: Solution, penalty: Penalty
) -> None:
    """Make `new` the whole fitted model, statistics and all, of one solution on a fold's path."""
    new._adopt_design(fold._design)
    new.classes_, new.n_iter_ = fold.classes_, np.array([solution.result.n_iter], np.int32)
    new._record = fold._record
    new._conclude(problem, solution, penalty)
