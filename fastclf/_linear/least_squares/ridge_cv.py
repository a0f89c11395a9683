"""Ridge regression that chooses its penalty by cross-validation."""

from typing import Any, Self

import numpy as np

from fastclf._core.errors import warn
from fastclf._core.estimator import all_or_nothing
from fastclf._core.folds import make_folds
from fastclf._core.memory import require_memory
from fastclf._core.parameters import check_choice, check_flag
from fastclf._core.scores.best import first_highest
from fastclf._core.scores.measures import FOR_REGRESSORS, by_score_name, regression_scores
from fastclf._core.state import State
from fastclf._core.targets import as_numbers
from fastclf._data.design.complete_rows import on_complete_rows
from fastclf._data.design.options import DESIGN_PARAMETERS
from fastclf._data.design.subsets import Subsets
from fastclf._data.model import Regressor
from fastclf.kernels._runtime.compile import Array

from .fitting import LeastSquaresModel, Observed
from .leave_one_out import errors_when_wide, leave_one_out_errors
from .qr import FirstPass, LinearProblem
from .ridge import Ridge, as_alphas
from .wide import Spectrum

# Beyond so many columns LAPACK wakes its threads. They would hold up ours for longer than short work takes.
SERIAL_COLUMNS, SHORT_WORK = 25, 1.5e8


class RidgeCV(LeastSquaresModel, Regressor):
    """`Ridge` with the best of `alphas`. One factorisation gives the leave-one-out errors of them all.

    Parameters
    ----------
    alphas : sequence of float
        Above 0 for leave-one-out. Of equal scores, the first wins.
    scoring : str or None
        "r2", "neg_mean_squared_error", "neg_root_mean_squared_error" or "neg_mean_absolute_error".
        None is the squared error for leave-one-out, and R² for folds, as in scikit-learn.
    cv : None, "loo", int, float, splitter or iterable of index pairs
        None is leave-one-out, for which `standardize` learns its scales once, from all rows.
    store_cv_results : bool
        Keep each row's leave-one-out squared error, or with `scoring` its prediction, in `cv_results_`.
    alpha_per_target : bool
        Choose an alpha for each output.
    gcv_mode
        Accepted as in scikit-learn. It never changes the answer.
    fit_intercept, degree, standardize, n_jobs
        As for `Ridge`.
    formula, missing, unknown, min_level_count
        As for `Ridge`.

    Attributes
    ----------
    alpha_, best_score_ : float, or one for each output
    coef_, intercept_
        Of `Ridge(alpha_)` on all rows.

    Examples
    --------
    >>> from fastclf import RidgeCV
    >>> RidgeCV([0.01, 0.5, 100]).fit([[0], [1], [2], [3], [4]], [0, 1, 2, 3, 4.1]).alpha_
    0.01
    """

    _takes_sparse = False

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: str | None = None,
        cv: Any = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        degree: int = 1,
        formula: str | None = None,
        standardize: bool = False,
        missing: str = "raise",
        unknown: str = "raise",
        min_level_count: int = 1,
        n_jobs: int | None = None,
        gcv_mode: str | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.degree = degree
        self.formula = formula
        self.standardize = standardize
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count
        self.n_jobs = n_jobs
        self.gcv_mode = gcv_mode

    @all_or_nothing
    @on_complete_rows
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose `alpha_` and fit with it.

        Parameters
        ----------
        X : array or data frame
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        groups : array of shape (rows,), optional
            Labels for a `cv` splitter that keeps groups together.
        """
        leaves_one_out = self.cv is None or (isinstance(self.cv, str) and self.cv == "loo")
        alphas = as_alphas("alphas", self.alphas, ends="()" if leaves_one_out else "[)")
        check_choice("scoring", self.scoring, (None, *by_score_name(*FOR_REGRESSORS)))
        check_choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        if check_flag("store_cv_results", self.store_cv_results) and not leaves_one_out:
            raise ValueError("cv!=None and store_cv_results=True are incompatible: it needs leave-one-out.")
        design, rows, weights = self._read(X, sample_weight)
        y = as_numbers(y, len(rows), several=True)
        problem = self._pose(design, rows, y, weights, penalised=True)
        if leaves_one_out:
            if problem.X.shape[1] > SERIAL_COLUMNS and len(y) * problem.X.shape[1] ** 2 < SHORT_WORK:
                problem = problem._replace(n_jobs=1)
            scores, known = self._leave_one_out(problem, alphas, y.shape)
        else:
            scores, known = self._cross_validate(X, problem, alphas, groups), None
        if not check_flag("alpha_per_target", self.alpha_per_target):
            scores = scores.mean(axis=1, keepdims=True)
        chosen = alphas[first_highest(scores, axis=0)]
        by_output = np.broadcast_to(chosen, problem.Y.shape[1])
        if isinstance(known, Spectrum):
            theta = known.theta(by_output)
        else:
            theta = self._solve(problem, by_output, known).theta
        self._set_coefficients(theta[0] if len(theta) == 1 else theta)
        self._set_choice(chosen, np.fmax.reduce(scores, initial=-np.inf))
        return self

    def _set_choice(self, alphas: Array, scores: Array) -> None:
        self.alpha_, self.best_score_ = (a if len(a) > 1 else float(a[0]) for a in (alphas, scores))

    def _leave_one_out(
        self, problem: LinearProblem, alphas: Array, y_shape: tuple[int, ...]
    ) -> tuple[Array, FirstPass | Spectrum | None]:
        """Scores (alphas, outputs), and what the final fit can use again."""
        Y, weights = problem.Y, problem.weights
        if (n := len(Y) if weights is None else np.count_nonzero(weights)) < 2:
            raise ValueError(f"Leave-one-out needs at least 2 rows, but n_samples={n}.")
        if self.store_cv_results:
            require_memory(8 * Y.size * len(alphas), "cv_results_", "Set store_cv_results=False.")
            self.cv_results_ = np.empty((*y_shape, len(alphas)))
        sums, scale, spectrum = self._prepare(problem), self._design.penalty_scale, None
        if problem.is_wide and isinstance(problem.X, np.ndarray):
            spectrum = Spectrum.of(problem, scale, alphas.min())
            by_alpha = errors_when_wide(problem, spectrum, alphas)
        else:
            by_alpha = leave_one_out_errors(problem, sums, scale, alphas)
        scores = np.empty((len(alphas), Y.shape[1]))
        with np.errstate(all="ignore"):  # an alpha too small to be judged scores NaN, and loses
            for a, errors in enumerate(by_alpha):
                if self.scoring is None:
                    results = np.square(errors) * (1 if weights is None else weights[:, None])
                    scores[a] = -results.mean(axis=0)
                else:
                    results, scores[a] = Y - errors, regression_scores(self.scoring, Y, errors, weights)
                if self.store_cv_results:
                    self.cv_results_[..., a] = results.reshape(y_shape)
        return scores, spectrum or sums

    def _cross_validate(self, X: Any, problem: LinearProblem, alphas: Array, groups: Any) -> Array:
        """Scores (alphas, outputs), averaged over the folds."""
        Y, weights, subsets = problem.Y, problem.weights, Subsets(X, [self._design.options])
        shared = {name: getattr(self, name) for name in DESIGN_PARAMETERS}
        folds = make_folds(self.cv, X, Y[:, 0] if Y.shape[1] == 1 else Y, stratify=False, groups=groups)
        scores = np.zeros((len(alphas), Y.shape[1]))
        if self.scoring in (None, "r2") and all(len(fold.validation) == 1 for fold in folds):
            hint = "Use cv=None, which leaves one out, or scoring='neg_mean_squared_error'."
            warn(UserWarning, f"R² cannot tell the alphas apart on folds of one row. {hint}")
        for fold in folds:
            train, held_out = (
                Observed(subsets.take(rows), Y[rows], None if weights is None else weights[rows])
                for rows in fold
            )
            if held_out.weights is not None and not held_out.weights.any():
                raise ValueError("Every sample_weight is zero in the validation rows of a fold.")
            for group in filter(len, map(np.flatnonzero, (alphas == 0, alphas > 0))):
                by_alpha = Ridge(**shared)._errors_by_alpha(train, held_out, alphas[group])
                for a, errors in zip(group, by_alpha, strict=True):
                    scores[a] += regression_scores(self.scoring or "r2", held_out.Y, errors, held_out.weights)
        return scores / len(folds)

    def predict(self, X: Any) -> Array:
        """The fitted mean: (rows,) for one output, else (rows, outputs).

        Parameters
        ----------
        X : array or data frame
        """
        return self._predictions(X)

    def _export(self) -> dict[str, Any]:
        return super()._export() | {
            "alpha": np.atleast_1d(self.alpha_),
            "best_score": np.atleast_1d(self.best_score_),
            "cv_results": getattr(self, "cv_results_", None),
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        alphas = state.array("alpha", (None,), np.float64)
        state.require(len(alphas) in (1, np.size(self.intercept_)), "has alphas for other outputs")
        self._set_choice(alphas, state.array("best_score", alphas.shape, np.float64, finite=False))
        if state.has("cv_results"):
            shape = (None,) * state.value("cv_results", np.ndarray).ndim
            self.cv_results_ = state.array("cv_results", shape, np.float64, finite=False)
