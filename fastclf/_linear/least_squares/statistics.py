"""The statistics of ordinary least squares."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastclf._core.errors import warn
from fastclf._core.matrices import centred_product
from fastclf._core.printing import format_number
from fastclf._core.state import State
from fastclf._data.design.design import design_of
from fastclf._linear.inference.coefficient_table import (
    INTERCEPT,
    Summary,
    format_count,
    format_p_value,
    long_categories,
)
from fastclf._linear.inference.covariance import (
    Covariance,
    DenseCovariance,
    FactoredCovariance,
    restore_covariance,
)
from fastclf._linear.inference.estimable import null_direction
from fastclf._linear.inference.estimates import (
    NOT_ESTIMABLE,
    Estimates,
    RowModel,
    critical_value,
    deviations,
    wald,
)
from fastclf._linear.inference.record import FitRecord, saved_number
from fastclf._linear.inference.results import Equations
from fastclf._linear.inference.sandwich import RowScores, counts_and_factors, meat_of
from fastclf._linear.inference.statistics import Statistics
from fastclf._linear.inference.wald import chi_squared
from fastclf._linear.solver.basis import Coordinates
from fastclf._linear.solver.likelihood import Standardiser
from fastclf.kernels._runtime.compile import Array

from .fitting import LeastSquaresModel
from .qr import LinearProblem, RFactor

ROWS_AT_ONCE = 1 << 14  # whose residuals are made from a centred copy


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
    _covariances: list[Covariance]
    _f_df: float  # the degrees of freedom of the tests

    _statistic: ClassVar[str] = "t"

    @functools.cached_property
    def covariance(self) -> Array:
        """Made when it is first read."""
        count = len(self.terms)
        if not self._covariances:
            return np.broadcast_to(math.nan, (*self.coef.shape, count))
        matrices = np.array([each.among(np.arange(-count, 0)) for each in self._covariances])
        is_unknown = np.isnan(np.atleast_2d(self.std_err))
        matrices[is_unknown[:, None] | is_unknown[:, :, None]] = math.nan
        return matrices.reshape(*self.coef.shape, count)

    def _heading(self) -> list[str]:
        return [f"Least squares: {format_count(self.n)} rows"]

    def _notes(self) -> list[str]:
        fields = (self.sigma, self.r_squared, self.adjusted_r_squared, self.f_statistic)
        figures = np.column_stack([*fields, self.log_likelihood, self.aic, self.bic])
        df, lines = format_count(self._f_df), []
        for k, (row, p) in enumerate(zip(figures, np.ravel(self.f_p_value), strict=True)):
            sigma, r2, adjusted, f, log_likelihood, aic, bic = map(format_number, row)
            label = f"Output {k}: " if self.coef.ndim == 2 else ""
            lines += [
                f"{label}R-squared {r2} (adjusted {adjusted}), residual deviation {sigma}",
                f"{label}F {f} on {self.df_model} and {df} degrees of freedom, p {format_p_value(p)}",
                f"{label}Log-likelihood {log_likelihood}, AIC {aic}, BIC {bic}",
            ]
        return lines + self.remarks


class FitStatistics(NamedTuple):
    """What a fit keeps for its statistics. The sums of squares have an entry for each output."""

    mass: float  # the sum of the weights
    rss: Array
    explained: Array
    centre: Array | None = None  # lower lower' = Z'WZ for Z = [1 | design - centre], over the kept terms
    lower: Array | None = None
    singular: Array | None = None  # instead of those two, where the terms are not determined
    means: Array | None = None  # of the design, where `lower` does not give them
    robust: list[Covariance] | None = None  # for each output, of the coefficients of Z


def _inverse_root(lower: Array) -> Array:
    """A with AA' = the inverse of Z'WZ. A term that is not kept has a row of zeros."""
    from scipy.linalg import solve_triangular

    kept = lower.diagonal() > 0
    if not kept.any():
        return np.zeros((len(lower), 1))
    return solve_triangular(lower[np.ix_(kept, kept)], np.eye(len(lower))[kept], lower=True).T.copy()


def robust_covariances(
    problem: LinearProblem, theta: Array, r_factor: RFactor, record: FitRecord, clusters: Array | None
) -> tuple[FitRecord, list[Covariance]]:
    """Also counts the clusters, in the record."""
    X, (n, d), root = problem.X, problem.X.shape, _inverse_root(r_factor.lower)
    standardiser = Standardiser(r_factor.centre[:d], np.ones(d), problem.n_jobs)
    blocks = (X[top : top + ROWS_AT_ONCE] for top in range(0, n, ROWS_AT_ONCE))
    fitted = np.concatenate([centred_product(block, standardiser.centre, theta[:, 1:].T) for block in blocks])
    residuals = problem.Y - (theta[:, 0] + theta[:, 1:] @ standardiser.centre) - fitted
    counts, factors = counts_and_factors(
        record, np.ones(n) if problem.weights is None else problem.weights, None
    )
    # Nearly collinear columns are first made orthogonal, since the meat squares their condition number.
    whitening = root if r_factor.by_reflections and isinstance(X, np.ndarray) else None
    bread = DenseCovariance(root @ root.T if whitening is None else np.eye(root.shape[1]))
    covariances: list[Covariance] = []
    for column in residuals.T:
        rows = RowScores(X, column[:, None], counts, factors, np.ones(n), clusters, standardiser, whitening)
        meat, n_clusters = meat_of(rows.apply, record, bread, (r_factor.lower.diagonal() > 0).sum())
        covariances.append(
            bread.sandwich(meat) if whitening is None else FactoredCovariance(root, meat.matrix())
        )
    return dataclasses.replace(record, n_clusters=n_clusters), covariances


class LeastSquaresStatistics(LeastSquaresModel, Statistics):
    _figures: FitStatistics | None

    def _set_figures(self, record: FitRecord, figures: FitStatistics | None) -> None:
        """None is for coefficients from another library."""
        self._record, self._figures = record, figures
        if figures is None:
            return
        sizes: Any = figures.singular if figures.lower is None else figures.lower.diagonal()[1:]
        self.rank_ = int(np.count_nonzero(sizes))
        self._df_resid = max(0.0, record.n - self.rank_ - self._design.has_intercept)
        self._variance = figures.rss * (record.n / figures.mass) / (self._df_resid or math.nan)
        self.sigma_ = self._by_output(np.sqrt(self._variance))

    def _kept_figures(self) -> FitStatistics:
        self._require_fitted()
        if self._figures is None:
            raise ValueError(
                "This model has no statistics, contributions or reasons, which need the training rows: its "
                "coefficients come from another library."
            )
        return self._figures

    def _by_output(self, values: Array) -> Any:
        return values[0] if np.ndim(self.coef_) == 1 else values

    @property
    def _outputs(self) -> Equations:
        return Equations("output", list(range(np.size(self.intercept_))), np.ndim(self.coef_) > 1)

    @property
    def _df(self) -> float:
        """Of tests and intervals. Clusters are the independent units, if there are any."""
        clusters = self._record.n_clusters
        return (min(clusters) - 1 if clusters and self._df_resid else self._df_resid) or math.nan

    @property
    def singular_(self) -> Array:
        """The singular values of the centred, weighted columns that were fitted on."""
        self._require_fitted()
        if (figures := self._figures) is None:
            raise AttributeError("singular_ is not known for coefficients from another library.")
        if figures.lower is None:
            return np.asarray(figures.singular)
        return np.linalg.svd(figures.lower[1:, 1:], compute_uv=False)

    def _term_means(self) -> Array | None:
        figures = self._kept_figures()
        if figures.means is None and self._design.has_intercept and figures.lower is not None:
            return figures.centre + figures.lower[1:, 0] / figures.lower[0, 0]
        return figures.means

    def _centred(self) -> tuple[Coordinates, list[Covariance], Covariance, Array | None]:
        """The covariance of each output, the inverse Gram matrix, and the null direction."""
        figures = self._kept_figures()
        assert figures.lower is not None and figures.centre is not None
        coordinates, root = (
            Coordinates(figures.centre, np.ones(len(figures.centre))),
            _inverse_root(figures.lower),
        )
        classical: list[Covariance] = [FactoredCovariance(root, variance) for variance in self._variance]
        direction = None
        if self._record.aliased.any():
            gram = figures.lower @ figures.lower.T + np.diag(self._record.at_limit)
            direction = null_direction(gram, self._design.has_intercept, coordinates)
        return coordinates, figures.robust or classical, FactoredCovariance(root, 1.0), direction

    def _why_no_errors(self) -> str | None:
        if self._kept_figures().lower is not None:
            return (
                None
                if self._df_resid
                else "No degrees of freedom are left to estimate the noise. (Weights count rows.)"
            )
        if self._record.has_bounds:
            return "With bounds, standard errors need one output, and terms that are not collinear."
        return "More coefficients than rows: this is the solution of least norm, with no standard errors."

    def _require_errors(self, method: str) -> None:
        if reason := self._why_no_errors():
            raise ValueError(f"{method} needs standard errors, and so more rows than coefficients. {reason}")

    def _estimates(self, method: str) -> Estimates:
        self._require_errors(method)
        design, theta, (coordinates, covariances, unit, direction) = (
            design_of(self),
            self._shown_theta,
            self._centred(),
        )

        def shown(covariance: Covariance) -> Covariance:
            return covariance.mapped(
                lambda rows: design.original_units(coordinates.to_design(rows)), theta.shape[1]
            )

        return Estimates(
            design,
            self._record,
            self._outputs,
            theta,
            list(map(shown, covariances)),
            np.zeros(theta.shape),
            None if direction is None else design.original_units(direction),
            self._record.covariance_notes(),
            self._df,
            shown(unit),
        )

    def _row_model(self, method: str) -> RowModel:
        self._require_errors(method)
        (design, coef, intercept, _), (coordinates, covariances, _, direction) = (
            self._predictor(),
            self._centred(),
        )
        if not self._keeps_basis:
            raise ValueError("coef_ or intercept_ was changed, so the fit's covariance is not theirs.")
        theta, (centre, covariances) = (
            np.column_stack([intercept, coef]),
            RowModel.centred(design, coordinates, covariances),
        )
        return RowModel(design, theta, centre, covariances, np.zeros(theta.shape, bool), 0 * theta, direction)

    def predict_interval(self, X: Any, level: float = 0.95) -> Array:
        """Where a new observation falls with probability `level`, if the noise is normal with one variance.

        Parameters
        ----------
        X : array or data frame
        level : float, default=0.95

        Returns
        -------
        ndarray of shape (rows, 2) or (rows, outputs, 2)
            The lower limit first. A row whose mean cannot be estimated gets NaN, with a warning.
        """
        rows, model = self._rows(X), self._row_model("A prediction interval")
        critical, variances = critical_value(level, self._df), np.empty((len(rows), len(model.theta)))
        for block, matrix in model.design.small_blocks(rows):
            for output in range(len(model.theta)):
                variances[block, output] = model.row_variances(matrix, output)
        if count := np.isnan(variances).any(axis=1).sum():
            warn(UserWarning, f"The limits are NaN for {count:,} of the rows: {NOT_ESTIMABLE}.")
        half_widths = critical * self._by_output(deviations(variances + self._variance).T).T
        return self._predictions(X)[..., None] + half_widths[..., None] * [-1, 1]

    def summary(self, level: float = 0.95) -> LeastSquaresSummary:
        """The coefficients with standard errors, t, p and confidence intervals; R² and the F test.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        summary
            It prints as a table, and `to_dict()` gives a frame's columns. With robust errors the F test is
            Wald's. AIC and BIC count the noise deviation as a parameter, as R does.

        Examples
        --------
        >>> from fastclf import LinearRegression
        >>> LinearRegression().fit([[0], [1], [2], [3]], [1, 2, 5, 8]).summary().t.round(2)
        array([0.62, 6.93])
        """
        from scipy.special import fdtrc

        (_, rss, explained, *_), record = self._kept_figures(), self._record
        n, intercept, theta = record.n, self._design.has_intercept, self._shown_theta
        shown, std_err, covariances = slice(int(not intercept), None), np.full(theta.shape, math.nan), []
        remarks = self._design_notes()
        remarks += [] if intercept else ["Without an intercept, R-squared and F compare with predicting 0."]
        with np.errstate(divide="ignore", invalid="ignore"):
            f, unexplained = (
                explained / (self.rank_ or math.nan) / (rss / (self._df_resid or math.nan)),
                rss / (rss + explained),
            )
            log_likelihood = (
                -n / 2 * (np.log(2 * np.pi * rss / n) + 1) if record.has_likelihood else rss * math.nan
            )
        if reason := self._why_no_errors():
            remarks.append(reason)
        else:
            estimates, has_error = self._estimates("summary"), record.has_error(intercept)[0]
            covariances, slopes = estimates.covariances, 1 + np.flatnonzero(has_error[1:])
            std_err = np.where(
                has_error, deviations(np.array([each.by_term(1)[0, 0] for each in covariances])), math.nan
            )
            remarks += [*estimates.remarks, *estimates.why_unknown(np.arange(theta.shape[1]) > 0)]
            if record.is_robust and len(slopes):
                tests = (
                    chi_squared(row[slopes], 0 * slopes, each, slopes)
                    for row, each in zip(theta, covariances, strict=True)
                )
                f = np.array([statistic for statistic, _ in tests]) / len(slopes)
        f = f * math.nan if record.has_bounds else f  # which then has no F distribution
        t, p_value, conf_int = wald(theta[:, shown], std_err[:, shown], level, self._df)
        parameters = self.rank_ + intercept + 1
        by_output = {
            "coef": theta[:, shown],
            "std_err": std_err[:, shown],
            "t": t,
            "p_value": p_value,
            "conf_int": conf_int,
            "sigma": np.sqrt(self._variance),
            "rss": rss.copy(),
            "r_squared": 1 - unexplained,
            "adjusted_r_squared": 1 - unexplained * (n - intercept) / (self._df_resid or math.nan),
            "f_statistic": f,
            "f_p_value": fdtrc(self.rank_ or math.nan, self._df, f),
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
            _folded=long_categories(self._design),
            _covariances=covariances,
            _f_df=self._df if self._df_resid else 0,
            **{name: self._by_output(values) for name, values in by_output.items()},
        )

    def _export(self) -> dict[str, Any]:
        figures = self._figures._asdict() if self._figures and self._keeps_basis else None
        if figures and figures["robust"]:
            figures["robust"] = [covariance.export() for covariance in figures["robust"]]
        return super()._export() | {"record": self._record.export(), "figures": figures}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        outputs, d = np.size(self.intercept_), self._n_terms
        record = FitRecord.restore(state.group("record"), 1, 1 + d)
        if not state.has("figures"):
            self._set_figures(record, None)
            return
        state = state.group("figures")
        rss, explained = (state.array(name, (outputs,), np.float64) for name in ("rss", "explained"))
        figures = FitStatistics(saved_number(state, "mass"), rss, explained)
        state.require(figures.mass > 0 and min(*rss, *explained) >= 0, "has a negative count or sum")
        if state.has("singular"):
            figures = figures._replace(singular=state.array("singular", (None,), np.float64))
        else:
            lower = state.array("lower", (1 + d, 1 + d), np.float64)
            state.require(lower.diagonal().min() >= 0, "has a negative diagonal in 'lower'")
            figures = figures._replace(centre=state.array("centre", (d,), np.float64), lower=lower)
        if state.has("means"):
            figures = figures._replace(means=state.array("means", (d,), np.float64))
        if state.has("robust"):
            figures = figures._replace(
                robust=[restore_covariance(each, 1 + d) for each in state.groups("robust")]
            )
            state.require(len(state.groups("robust")) == outputs, "has covariances for other outputs")
        self._set_figures(record, figures)
