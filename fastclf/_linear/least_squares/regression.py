"""Ordinary least squares, with its statistics."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fastclf._core.coded import Coded
from fastclf._core.estimator import all_or_nothing
from fastclf._core.printing import format_number
from fastclf._core.state import State
from fastclf._core.targets import as_numbers
from fastclf._data.design.complete_rows import on_complete_rows
from fastclf._data.design.design import design_of
from fastclf._data.design.scaling import column_moments
from fastclf._data.model import Regressor
from fastclf._linear.inference import by_row, wald
from fastclf._linear.inference.coefficient_table import INTERCEPT, Summary, format_count, format_p_value
from fastclf._linear.inference.estimates import FIT_AGAIN, Estimates, critical_value
from fastclf._linear.inference.results import Equations
from fastclf.kernels._runtime.compile import Array

from .fitting import LeastSquaresModel


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LeastSquaresSummary(Summary):
    """With several outputs, each figure that differs between them has a leading axis for them."""

    t: Array
    sigma: Any
    rss: Any
    r_squared: Any
    adjusted_r_squared: Any
    f_statistic: Any
    f_p_value: Any
    df_model: int
    df_resid: float
    remarks: list[str]

    _statistic: ClassVar[str] = "t"

    def _heading(self) -> list[str]:
        return [f"Least squares: {format_count(self.n)} rows"]

    def _notes(self) -> list[str]:
        fields = (self.sigma, self.r_squared, self.adjusted_r_squared, self.f_statistic)
        figures = np.column_stack([*fields, self.log_likelihood, self.aic, self.bic])
        df, lines = format_count(self.df_resid), []
        for k, (row, p) in enumerate(zip(figures, np.ravel(self.f_p_value), strict=True)):
            sigma, r2, adjusted, f, log_likelihood, aic, bic = map(format_number, row)
            label = f"Output {k}: " if self.coef.ndim == 2 else ""
            lines += [
                f"{label}R-squared {r2} (adjusted {adjusted}), residual deviation {sigma}",
                f"{label}F {f} on {self.df_model} and {df} degrees of freedom, p {format_p_value(p)}",
                f"{label}Log-likelihood {log_likelihood}, AIC {aic}, BIC {bic}",
            ]
        return lines + self.remarks


class _Fit(NamedTuple):
    """What the statistics need. The sums of squares have an entry for each output."""

    n: float
    intercept: bool
    rss: Array
    explained: Array
    centre: Array | None = None  # lower lower' = Z'WZ for Z = [1 | design - centre], over the kept terms
    lower: Array | None = None
    singular: Array | None = None  # instead of those two, when there were more terms than rows
    means: Array | None = None  # of the design, where `lower` does not give them


def _centred_product(matrix: Any, centre: Any, coef: Array) -> Array:
    """(matrix - centre) @ coef"""
    if not isinstance(matrix, Coded):
        return (matrix - centre) @ coef
    numeric = matrix.layout.numeric
    of_levels = np.flatnonzero(centre * ~np.isin(np.arange(len(centre)), numeric))
    centred = replace(matrix, numbers=matrix.numbers - centre[numeric])
    return centred @ coef - centre[of_levels] @ coef[of_levels]


class LinearRegression(LeastSquaresModel, Regressor):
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
        "impute" gives a numeric gap the training mean and a term that marks it, and makes a category's
        gaps a level. "drop" leaves rows with a gap or no target out of the fit.
    unknown : {"raise", "average"}, default="raise"
        "average" sends a new level to the pooled one, or else gives it each level's share of the rows.
    min_level_count : int, default=1
        Levels with fewer training rows are pooled, as "other".
    n_jobs : int or None
        Threads; None is all allowed cores.
    copy_X, tol
        Accepted as in scikit-learn. X is never overwritten, and the solution is not iterative.
    positive : bool
        Only False is supported.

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
    ) -> None:
        self.fit_intercept = fit_intercept
        self.degree = degree
        self.formula = formula
        self.standardize = standardize
        self.missing, self.unknown, self.min_level_count = missing, unknown, min_level_count
        self.n_jobs = n_jobs
        self.copy_X = copy_X
        self.tol = tol
        self.positive = positive

    @all_or_nothing
    @on_complete_rows
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one output, or one for each column of `y`. A weight counts its row that many times."""
        design, rows, weights = self._read(X, sample_weight)
        y = as_numbers(y, len(rows), several=True)
        problem = self._pose(design, rows, y, weights, penalised=False)
        theta, rss, explained, triangle, spectrum = self._solve(problem, np.zeros(problem.Y.shape[1]))
        self._set_coefficients(theta[0] if y.ndim == 1 else theta)
        assert rss is not None and explained is not None
        fit = _Fit(float(problem.mass), problem.intercept, rss, explained)
        if triangle is not None:
            fit = fit._replace(centre=triangle.centre[: self._n_terms].copy(), lower=triangle.lower)
        elif spectrum is not None:
            fit = fit._replace(singular=spectrum.values)
        if triangle is None or not problem.intercept:
            fit = fit._replace(means=column_moments(problem.X, weights, self.n_jobs)[0])
        self._set_fit(fit)
        return self

    def _set_fit(self, fit: _Fit) -> None:
        self._fit = fit
        sizes: Any = fit.singular if fit.lower is None else fit.lower.diagonal()[1:]
        self.rank_ = int(np.count_nonzero(sizes))
        self._df_resid = max(0.0, fit.n - self.rank_ - fit.intercept)
        self._variance = fit.rss / (self._df_resid or math.nan)
        self.sigma_ = self._by_output(np.sqrt(self._variance))

    def _by_output(self, values: Array) -> Any:
        return values[0] if np.ndim(self.coef_) == 1 else values

    @property
    def singular_(self) -> Array:
        """The singular values of the centred, weighted columns that were fitted on."""
        self._require_fitted()
        lower, singular = self._fit.lower, self._fit.singular
        return singular if lower is None else np.linalg.svd(lower[1:, 1:], compute_uv=False)  # type: ignore[return-value]

    def predict(self, X: Any) -> Array:
        """The fitted mean at each row: (rows,) or (rows, outputs), as `y` was."""
        return self._predictions(X)

    def _covariance_root(self) -> Array:
        """A with A'A = the inverse of Z'WZ, for the centred design Z. Terms set aside have zero columns."""
        from scipy.linalg import solve_triangular

        lower = self._fit.lower
        assert lower is not None
        kept = lower.diagonal() > 0
        return solve_triangular(lower[np.ix_(kept, kept)], np.eye(len(lower))[kept], lower=True)

    def _critical_t(self, level: float) -> float:
        return critical_value(level, self._df_resid or math.nan)

    def predict_interval(self, X: Any, level: float = 0.95) -> Array:
        """Where a new observation falls with probability `level`, if the noise is normal with one variance.

        Returns (rows, 2) or (rows, outputs, 2), with the lower limit first.
        """
        rows, critical = self._rows(X), self._critical_t(level)
        if self._fit.lower is None or not self._df_resid:
            raise ValueError(
                "A prediction interval needs more rows than coefficients, to estimate the noise. Use fewer "
                "terms or more rows."
            )
        root, leverage = self._covariance_root(), np.empty(len(rows))
        slopes = np.ascontiguousarray(root[:, 1:].T)
        for block, matrix in self._design.small_blocks(rows):
            whitened = _centred_product(matrix, self._fit.centre, slopes) + root[:, 0]
            leverage[block] = np.square(whitened).sum(axis=1)
        reach = critical * np.multiply.outer(np.sqrt(1 + leverage), self.sigma_)
        return self.predict(X)[..., None] + reach[..., None] * [-1, 1]

    def _unit_covariance(self) -> tuple[Array, list[str]]:
        """Of `intercept_` and `coef_` if the noise had variance 1, and remarks on what it lacks."""
        size, (_, intercept, _, _, centre, lower, *_) = 1 + self._n_terms, self._fit
        if lower is None:
            remark = (
                "More coefficients than rows: this is the solution of least norm, with no standard errors."
            )
            return np.broadcast_to(math.nan, (size, size)), [remark]
        root = self._covariance_root()
        root[:, 0] -= root[:, 1:] @ centre
        root = self._design.original_units(root)
        covariance, aside = root.T @ root, lower.diagonal() == 0
        covariance[aside] = covariance[:, aside] = math.nan
        remarks = [] if intercept else ["Without an intercept, R-squared and F compare with predicting 0."]
        if names := np.array(self.terms_)[aside[1:]].tolist():
            remarks.append(f"Set aside as collinear: {', '.join(names)}")
        if not self._df_resid:
            remarks.append("No degrees of freedom are left to estimate the noise. (Weights count rows.)")
        return covariance, remarks

    def summary(self, level: float = 0.95) -> LeastSquaresSummary:
        """The coefficients with standard errors, t, p and confidence intervals; R² and the F test.

        AIC and BIC count the noise deviation as a parameter, as R does.
        """
        from scipy.special import fdtrc, stdtr

        self._require_fitted()
        critical, (n, intercept, rss, explained, *_) = self._critical_t(level), self._fit
        df, shown = self._df_resid or math.nan, slice(0 if intercept else 1, None)
        unit, remarks = self._unit_covariance()
        remarks = [*self._design_notes(), *remarks]
        unit, variance = unit[shown, shown], self._variance
        coef = self._shown_theta[:, shown]
        std_err = np.outer(np.sqrt(variance), np.sqrt(unit.diagonal()))
        if self._fit.lower is None:  # a view: the matrix itself might not fit in memory
            covariance = np.broadcast_to(unit, (len(coef), *unit.shape))
        else:
            covariance = np.multiply.outer(variance, unit)
        with np.errstate(divide="ignore", invalid="ignore"):
            t, f = coef / std_err, explained / (self.rank_ or math.nan) / variance
            unexplained = rss / (rss + explained)
            log_likelihood = -n / 2 * (np.log(2 * np.pi * rss / n) + 1)
        parameters = self.rank_ + intercept + 1
        by_output = {
            "coef": coef,
            "std_err": std_err,
            "t": t,
            "p_value": 2 * stdtr(df, -np.abs(t)),
            "conf_int": coef[..., None] + critical * std_err[..., None] * [-1, 1],
            "covariance": covariance,
            "sigma": np.sqrt(variance),
            "rss": rss.copy(),
            "r_squared": 1 - unexplained,
            "adjusted_r_squared": 1 - unexplained * (n - intercept) / df,
            "f_statistic": f,
            "f_p_value": fdtrc(self.rank_ or math.nan, df, f),
            "log_likelihood": log_likelihood,
            "aic": 2 * parameters - 2 * log_likelihood,
            "bic": math.log(n) * parameters - 2 * log_likelihood,
        }
        return LeastSquaresSummary(
            terms=np.array([INTERCEPT, *self.terms_][shown], object),
            level=level,
            n_dropped=self._n_dropped,
            n=int(n) if n.is_integer() else n,
            df_model=self.rank_,
            df_resid=self._df_resid,
            remarks=remarks,
            **{name: self._by_output(values) for name, values in by_output.items()},
        )

    def _estimates(self, method: str) -> Estimates:
        self._require_fitted()
        if self._fit.lower is None or not self._df_resid:
            raise ValueError(f"{method} needs standard errors, and so more rows than coefficients.")
        theta, collinear = self._shown_theta, self._fit.lower.diagonal() == 0
        collinear[0] = False
        unit, separated = self._unit_covariance()[0], np.zeros(theta.shape, bool)
        return Estimates(
            design_of(self),
            self._equations,
            theta,
            unit,
            collinear,
            separated,
            [],
            self._variance,
            self._df_resid,
        )

    @property
    def _equations(self) -> Equations:
        return Equations("output", list(range(np.size(self.intercept_))), np.ndim(self.coef_) > 1)

    def term_tests(self) -> wald.TermTests:
        """Wald's F test of each whole term: `terms`, `statistic`, `df`, `p_value` and `vif`."""
        return wald.term_tests(self._estimates("term_tests"))

    def contrast(self, weights: Mapping[str, float], level: float = 0.95) -> wald.Contrast:
        """A weighted sum of coefficients, by their terms: `estimate`, `std_err`, `p_value` and `conf_int`."""
        return wald.contrast(self._estimates("contrast"), weights, level)

    def contributions(self, X: Any) -> by_row.Contributions:
        """Each whole term's part of each prediction, from its training mean: `terms`, `base` and `values`."""
        rows, (_, intercept, _, _, centre, lower, _, means) = self._rows(X), self._fit
        if intercept and lower is not None:
            means = centre + lower[1:, 0] / lower[0, 0]
        if means is None:
            raise ValueError(FIT_AGAIN.format("the means of the terms"))
        return by_row.contributions(design_of(self), self._shown_theta, means, rows, self._equations)

    def _export(self) -> dict[str, Any]:
        return super()._export() | self._fit._asdict()

    def _restore(self, state: State) -> None:
        super()._restore(state)
        outputs, d = np.size(self.intercept_), self._n_terms
        rss, explained = (state.array(name, (outputs,), np.float64) for name in ("rss", "explained"))
        fit = _Fit(state.value("n", float), state.value("intercept", bool), rss, explained)
        state.require(0 < fit.n < math.inf and min(*rss, *explained) >= 0, "has a negative count or sum")
        if state.has("singular"):
            fit = fit._replace(singular=state.array("singular", (None,), np.float64))
        else:
            lower = state.array("lower", (1 + d, 1 + d), np.float64)
            state.require(lower.diagonal().min() >= 0, "has a negative diagonal in 'lower'")
            fit = fit._replace(centre=state.array("centre", (d,), np.float64), lower=lower)
        if state.has("means"):
            fit = fit._replace(means=state.array("means", (d,), np.float64))
        self._set_fit(fit)
