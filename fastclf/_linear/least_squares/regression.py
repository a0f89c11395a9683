"""Ordinary least squares."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Place
from fastclf._core.estimator import all_or_nothing
from fastclf._core.matrices import Matrix
from fastclf._core.parameters import check_choice
from fastclf._core.targets import as_numbers
from fastclf._data.design.complete_rows import on_complete_rows
from fastclf._data.design.design import Design
from fastclf._data.design.scaling import column_moments
from fastclf._data.model import Regressor
from fastclf._linear.algebra.packing import quickest_form
from fastclf._linear.inference.record import COVARIANCES, FitRecord, kind_of_weights
from fastclf._linear.inference.sandwich import as_clusters, check_covariance
from fastclf.kernels._runtime.compile import Array

from .qr import LinearProblem
from .statistics import FitStatistics, LeastSquaresStatistics, robust_covariances


class LinearRegression(LeastSquaresStatistics, Regressor):
    """Least squares, with standard errors and prediction intervals.

    A term that is a combination of earlier ones gets coefficient 0, and is named in a
    `CollinearityWarning`. With more coefficients than rows, the solution is the one of least norm.

    Parameters
    ----------
    fit_intercept : bool
    degree : int
        Fit all products of up to this many columns.
    formula : str, optional
        The terms, in R's notation, such as ``"age + sex * smoker + spline(bmi, 4)"``.
    standardize : bool
        Store `mean_` and `scale_`. It changes the fit only by the units in which a least norm is measured.
    missing : {"raise", "impute", "drop"}, default="raise"
        "impute" gives a missing number the training mean and a term that marks it, and gives a category
        a level for it. "drop" leaves rows with a missing value or no target out of the fit.
    unknown : {"raise", "average"}, default="raise"
        "average" sends a new level to the pooled one, or else gives it each level's share of the rows.
    min_level_count : int, default=1
        Levels with fewer training rows are pooled, as "other".
    n_jobs : int or None
        Threads; None is all allowed cores.
    copy_X, tol
        Accepted as in scikit-learn. X is never overwritten, and the solution is not iterative.
    bounds : dict, optional
        From a column or a term to the least and the greatest value of its coefficient, in the units of X,
        such as ``{"income": (0, None)}``. A term at its limit has no standard error.
    positive : bool
        Keep every coefficient but the intercept at 0 or above, unless `bounds` names it.
    covariance : {"hessian", "HC0", "HC1", "HC2", "HC3", "sampling"}, default="hessian"
        The classical covariance, or a robust sandwich. "sampling" takes `sample_weight` as inverse
        probabilities. `fit(clusters=)` makes it cluster-robust.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,) or (outputs, terms)
        In the units of X, in the order of `terms_`.
    intercept_, sigma_ : float or ndarray of shape (outputs,)
        `sigma_` estimates the deviation of the noise. It is NaN if no degree of freedom is left.
    rank_ : int
        The number of independent terms, without the intercept.

    Examples
    --------
    >>> from fastclf import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1, 2, 5, 8])
    >>> model.coef_.round(3).tolist(), round(float(model.sigma_), 3)
    ([2.4], 0.775)
    >>> model.predict_interval([[4]], level=0.9).round(1).tolist()
    [[6.4, 13.6]]
    """

    _takes_sparse = False

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        degree: int = 1,
        formula: str | None = None,
        standardize: bool = False,
        missing: str = "raise",
        unknown: str = "raise",
        min_level_count: int = 1,
        n_jobs: int | None = None,
        copy_X: bool = True,
        tol: float = 1e-6,
        positive: bool = False,
        bounds: Mapping[Any, Any] | None = None,
        covariance: str = "hessian",
    ) -> None:
        self.fit_intercept = fit_intercept
        self.degree = degree
        self.formula = formula
        self.standardize = standardize
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count
        self.n_jobs = n_jobs
        self.copy_X = copy_X
        self.tol = tol
        self.positive, self.bounds = positive, bounds
        self.covariance = covariance

    @all_or_nothing
    @on_complete_rows
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, clusters: Any = None) -> Self:
        """Fit the model. If that fails, the model stays as it was.

        Parameters
        ----------
        X : array or data frame of shape (rows, columns)
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            How many times each row was seen.
        clusters : array of shape (rows,) or (rows, 2), optional
            Labels of groups whose rows may be correlated, for cluster-robust standard errors.
        """
        check_choice("covariance", self.covariance, COVARIANCES)
        design, rows, weights = self._read(X, sample_weight)
        y = as_numbers(y, len(rows), several=True)
        clusters = None if clusters is None else as_clusters(clusters, len(rows))
        return self._fit_posed(self._pose(design, rows, y, weights, penalised=False), y.ndim == 1, clusters)

    @all_or_nothing
    def _fit_encoded(self, design: Design, matrix: Matrix, y: Array, sample_weight: Array | None) -> Self:
        """To checked rows of a design that was learned from more."""
        self._adopt_design(design)
        problem = LinearProblem(
            quickest_form(matrix), y[:, None], sample_weight, design.has_intercept, Place(), self.n_jobs
        )
        return self._fit_posed(problem, True, None)

    def _fit_posed(self, problem: LinearProblem, is_flat: bool, clusters: Array | None) -> Self:
        """With `is_flat`, `coef_` has no axis for the only output."""
        weights = problem.weights
        theta, rss, explained, r_factor, singular, at_limit = self._solve(
            problem, np.zeros(problem.Y.shape[1])
        )
        self._set_coefficients(theta[0] if is_flat else theta)
        assert rss is not None and explained is not None
        figures = FitStatistics(float(problem.mass), rss, explained, singular=singular)
        no_terms = aliased = np.zeros(1 + self._n_terms, bool)
        if r_factor is not None:
            figures = figures._replace(centre=r_factor.centre[: self._n_terms].copy(), lower=r_factor.lower)
            aliased = np.append(False, r_factor.lower.diagonal()[1:] == 0)
        if r_factor is None or not problem.intercept or at_limit is not None:
            figures = figures._replace(means=column_moments(problem.X, weights, self.n_jobs)[0])
        n_weighted = len(problem.Y) if weights is None else np.count_nonzero(weights)
        record = FitRecord(
            n=float(n_weighted if self.covariance == "sampling" else problem.mass),
            weights=kind_of_weights(weights),
            covariance=self.covariance,
            n_clusters=() if clusters is None else (0,) * clusters.ndim,
            has_bounds=at_limit is not None,
            aliased=aliased if at_limit is None else aliased & ~at_limit,
            at_limit=no_terms if at_limit is None else at_limit,
            separated=no_terms[None],
        )
        check_covariance(record)
        if record.is_robust and r_factor is not None:
            record, robust = robust_covariances(problem, theta, r_factor, record, clusters)
            figures = figures._replace(robust=robust)
        self._set_figures(record, figures)
        return self

    def predict(self, X: Any) -> Array:
        """The fitted mean at each row of `X`: (rows,) or (rows, outputs), as `y` was.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        """
        return self._predictions(X)
