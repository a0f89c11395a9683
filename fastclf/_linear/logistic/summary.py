"""The table of a logistic fit."""

import functools
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastclf._data.design.design import Design
from fastclf._linear.inference.coefficient_table import (
    INTERCEPT,
    Summary,
    format_count,
    format_p_value,
    list_terms,
    long_categories,
)
from fastclf._linear.inference.covariance import Covariance
from fastclf._linear.inference.estimates import SHIFTED, Estimates, deviations, is_shifted, wald
from fastclf._linear.inference.record import FitRecord, Trials
from fastclf._linear.solver.problem import MAX_PENALISED_SIZE, MAX_UNPENALISED_SIZE
from fastclf.kernels._runtime.compile import Array

from .uncertainty import Uncertainty

FEW_ROWS_PER_LEVEL = 50  # with T rows in each, slopes are too large by a share of about 1 / T


def why_no_errors(record: FitRecord, design: Design) -> str:
    if record.penalty.has_lasso:
        return "An L1 penalty chooses the terms from the data, so no standard errors are valid for it."
    limit = MAX_PENALISED_SIZE if record.penalty.shrinks else MAX_UNPENALISED_SIZE
    reason = "is singular"
    if len(record.separated) * design.n_terms > limit:
        reason = f"is not formed for more than {limit:,} coefficients outside the largest category"
    return f"No standard errors: they need the Hessian, which {reason}."


def _level_notes(record: FitRecord, design: Design) -> list[str]:
    notes, levels = [], max(map(len, long_categories(design)), default=0)
    if record.n_one_outcome and levels:
        notes.append(f"{record.n_one_outcome:,} levels have rows of only one outcome, and so are separated.")
    rows = record.trials.total if record.trials else record.n
    if rows < FEW_ROWS_PER_LEVEL * levels and not record.penalty.firth:
        notes.append(
            f"With only about {rows / levels:.0f} rows for each level, the slopes are biased away from zero."
        )
    return notes


def _against(reference: int, values: Array, axis: int = 0) -> Array:
    """From an axis of the classes against the first, to one of the classes against `reference`."""
    if not reference:
        return values
    with_first = np.insert(values, 0, 0, axis)
    return np.delete(with_first - with_first.take([reference], axis), reference, axis)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LogisticSummary(Summary):
    """Coefficients as log odds against the `reference` class, with Wald's z-scores and intervals.

    With more than two classes the arrays have a row for each of the others, and `covariance` is that
    of `coef.ravel()`. `lr_statistic`, `lr_df` and `lr_p_value` test the model against its intercept alone;
    they are NaN for a penalised fit, and where the errors are robust.
    """

    z: Array
    odds_ratio: Array
    classes: Array
    reference: Any
    deviance: float
    null_deviance: float
    lr_statistic: float
    lr_df: float
    _record: FitRecord
    _covariance: Covariance | None  # against the first class, with a place for the intercept
    _caveat: str | None  # on the whole table
    _remarks: list[str]

    _statistic = "z"

    @classmethod
    def of(
        cls,
        estimates: Estimates,
        figures: Uncertainty,
        classes: Array,
        reference: int,
        level: float,
        n_dropped: int,
        remarks: list[str],
    ) -> Self:
        design, record, equations = estimates.design, estimates.record, len(estimates.coef)
        shown = (0 if equations == 1 else slice(None), slice(int(not design.has_intercept), None))
        terms = np.array([INTERCEPT, *design.terms], object)[shown[1]]
        coef, covariance = _against(reference, estimates.coef)[shown], next(iter(estimates.covariances), None)
        std_err, caveat = np.full(coef.shape, np.nan), None
        if covariance is None:
            caveat = why_no_errors(record, design)
        else:
            blocks = np.where(record.has_error(design.has_intercept), covariance.by_term(equations), np.nan)
            std_err = deviations(np.einsum("kkj->kj", _against(reference, _against(reference, blocks), 1)))[
                shown
            ]
            if record.penalty.shrinks:
                caveat = (
                    "The penalty shrinks estimates and errors. Fit with penalty=None for the classical table."
                )
        withheld = is_shifted(_against(reference, estimates.shift)[shown], std_err)
        z, p_value, conf_int = wald(coef, std_err, level, withheld=withheld | bool(record.why_no_tests()))
        remarks = [*remarks, *estimates.remarks, *_level_notes(record, design)]
        if withheld.any():
            remarks.append(SHIFTED.format(list_terms(terms[np.atleast_2d(withheld).any(axis=0)])))
        trials, no_ratio = record.trials or Trials(), record.why_no_likelihood_ratio()
        deviance, null_deviance = (
            2 * (loss - trials.saturated_loss) for loss in (figures.loss, figures.null_loss)
        )
        log_likelihood = trials.log_binomials - figures.loss
        count = (
            figures.n_parameters if record.has_likelihood and figures.n_parameters is not None else math.nan
        )
        is_likelihood = record.penalty.is_none
        if is_likelihood and no_ratio:
            remarks.append(f"{no_ratio}, so there is no likelihood-ratio test.")
        is_testable = is_likelihood and not no_ratio
        with np.errstate(over="ignore"):
            odds_ratio = np.exp(coef)
        return cls(
            terms=terms,
            coef=coef,
            std_err=std_err,
            z=z,
            p_value=p_value,
            conf_int=conf_int,
            odds_ratio=odds_ratio,
            level=level,
            n=int(record.n) if record.n.is_integer() else record.n,
            n_dropped=n_dropped,
            classes=classes,
            reference=classes.tolist()[reference],
            log_likelihood=log_likelihood,
            deviance=deviance,
            null_deviance=null_deviance,
            aic=2 * count - 2 * log_likelihood,
            bic=math.log(record.n) * count - 2 * log_likelihood,
            lr_statistic=max(0.0, null_deviance - deviance) if is_testable else math.nan,
            lr_df=int(count - equations * design.has_intercept) if is_testable else math.nan,
            _folded=long_categories(design),
            _record=record,
            _covariance=covariance,
            _caveat=caveat,
            _remarks=remarks,
        )

    @functools.cached_property
    def covariance(self) -> Array:
        """Made when it is first read, since with a large category it would not fit in memory."""
        if self._covariance is None:
            return np.broadcast_to(np.nan, (self.coef.size, self.coef.size))
        (equations, size), count = self._record.separated.shape, len(self.terms)
        positions = np.arange(equations * size).reshape(equations, size)[:, size - count :].ravel()
        matrix, is_known = self._covariance.among(positions), self._record.has_error(True).flat[positions]
        matrix[~is_known] = matrix[:, ~is_known] = np.nan
        reference, blocks = (
            self.classes.tolist().index(self.reference),
            matrix.reshape((equations, count) * 2),
        )
        return _against(reference, _against(reference, blocks), 2).reshape(matrix.shape)

    @functools.cached_property
    def lr_p_value(self) -> float:
        from scipy.special import chdtrc

        return float(chdtrc(self.lr_df, self.lr_statistic)) if self.lr_df > 0 else math.nan

    @property
    def odds_ratio_conf_int(self) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(self.conf_int)

    def to_dict(self) -> dict[str, list[Any]]:
        """Columns with one entry for each coefficient, as any data frame's constructor takes them."""
        low, high = self.odds_ratio_conf_int.reshape(-1, 2).T.tolist()
        odds = {
            "odds_ratio": self.odds_ratio.ravel().tolist(),
            "odds_ratio_low": low,
            "odds_ratio_high": high,
        }
        modelled = {"class": self._equations()[1] * len(self.terms)} if self.coef.ndim == 1 else {}
        return super().to_dict() | odds | modelled

    def _printed_columns(self) -> dict[str, list[Any]]:
        columns = self.to_dict()
        if self.coef.ndim == 1:  # the heading names it
            del columns["class"]
        return columns

    def _equations(self) -> tuple[str, list[Any]]:
        return "class", [label for label in self.classes.tolist() if label != self.reference]

    def _heading(self) -> list[str]:
        fit = self._record
        compared = repr(self._equations()[1][0]) if len(self.classes) == 2 else "each class"
        lines = [f"Logistic regression of {compared} against {self.reference!r}: {fit.penalty}"]
        lines += [self._caveat] if self._caveat else []
        if not fit.converged:
            lines.append("The fit did not converge, so these figures are not final.")
        figures = {"log-likelihood": self.log_likelihood, "AIC": self.aic, "BIC": self.bic}
        known = [f"{name} {value:,.2f}" for name, value in figures.items() if not math.isnan(value)]
        deviances = f"deviance {self.deviance:,.2f}   null deviance {self.null_deviance:,.2f}"
        if self.lr_df > 0:
            deviances += f"   likelihood ratio {self.lr_statistic:,.2f} on {self.lr_df} df"
            deviances += f", p {format_p_value(self.lr_p_value)}"
        counts = [
            f"n {format_count(self.n)}",
            *([f"trials {format_count(fit.trials.total)}"] if fit.trials else []),
        ]
        return [*lines, "   ".join([*counts, *known]), deviances]

    def _notes(self) -> list[str]:
        fit, notes = self._record, list(self._remarks)
        for mask, note in (
            (fit.separated.max(axis=0), "Separated, with no finite estimate: {}. The rest are limits."),
            (fit.aliased, "Aliased, being collinear with earlier terms: {}."),
            (fit.at_limit, "At a bound, so with no standard error: {}. The others' errors hold them there."),
        ):
            if len(terms := self.terms[mask[-len(self.terms) :]]):
                notes.append(note.format(list_terms(terms)))
        return notes
