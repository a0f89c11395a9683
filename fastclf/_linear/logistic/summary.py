"""The table of a logistic fit."""

import functools
import math
import textwrap
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastclf._linear.inference.coefficient_table import Summary, format_count, format_p_value, list_terms
from fastclf._linear.inference.estimates import critical_value
from fastclf._linear.solver.problem import MAX_PENALISED_SIZE, MAX_UNPENALISED_SIZE
from fastclf.kernels._runtime.compile import Array

from .uncertainty import Inference

LINE_WIDTH = 100
SIDES = np.array([-1.0, 1.0])  # of an interval


def why_no_errors(fit: Inference) -> str:
    if fit.penalty.has_lasso:
        return "An L1 penalty chooses the terms from the data, so no standard errors are valid for it."
    limit = MAX_PENALISED_SIZE if fit.penalty.shrinks else MAX_UNPENALISED_SIZE
    is_wide = len(fit.separated) * (len(fit.collinear) - 1) > limit
    reason = f"is not formed for more than {limit:,} coefficients" if is_wide else "is singular"
    return f"No standard errors: they need the Hessian, which {reason}."


def covariance_notes(fit: Inference) -> list[str]:
    kind, notes = fit.covariance_kind, []
    if fit.has_sampling_weights:
        notes.append("The weights are inverse probabilities of sampling, and n counts rows.")
    if kind == "cluster":
        notes.append(f"Standard errors are cluster-robust, over {fit.n_clusters:,} clusters.")
    elif kind in ("HC0", "HC1"):
        notes.append(f"Standard errors are robust ({kind}).")
        if fit.has_fractional_weights:
            notes.append(
                "Some weights are not whole, yet each counts as that many rows. If they are inverse "
                "probabilities, these errors are wrong: use covariance='sampling'."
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
    they are NaN for a penalised fit.
    """

    z: Array
    odds_ratio: Array
    classes: Array
    reference: Any
    deviance: float
    null_deviance: float
    lr_statistic: float
    lr_df: float
    _inference: Inference
    _remarks: list[str]

    _statistic = "z"

    @classmethod
    def of(
        cls,
        inference: Inference,
        theta: Array,
        terms: list[str],
        classes: Array,
        reference: int,
        level: float,
        n_dropped: int,
        remarks: list[str],
    ) -> Self:
        """`theta` is against the first class, in the user's units. The intercept comes first."""
        shown = slice(int(not inference.has_intercept), None)
        coef = _against(reference, theta)[0 if len(theta) == 1 else slice(None), shown]
        if inference.covariance is None:
            covariance = np.broadcast_to(np.nan, (coef.size, coef.size))
        else:
            blocks = inference.covariance.reshape(2 * theta.shape)[:, shown, :, shown]
            covariance = np.array(_against(reference, _against(reference, blocks), 2)).reshape(
                coef.size, coef.size
            )
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            std_err = np.sqrt(covariance.diagonal()).reshape(coef.shape)
            z, odds_ratio = coef / std_err, np.exp(coef)
        margin, deviance = critical_value(level) * std_err, 2 * inference.loss
        has_likelihood = not inference.has_sampling_weights
        count = inference.n_parameters if has_likelihood and inference.n_parameters is not None else math.nan
        is_testable = has_likelihood and not inference.penalty.shrinks and not inference.penalty.firth
        return cls(
            terms=np.array(terms, object)[shown],
            coef=coef,
            std_err=std_err,
            z=z,
            p_value=np.array([math.erfc(abs(one) / math.sqrt(2)) for one in z.ravel().tolist()]).reshape(
                z.shape
            ),
            conf_int=coef[..., None] + margin[..., None] * SIDES,
            covariance=covariance,
            odds_ratio=odds_ratio,
            level=level,
            n=int(inference.n) if inference.n.is_integer() else inference.n,
            n_dropped=n_dropped,
            classes=classes,
            reference=classes.tolist()[reference],
            _remarks=remarks,
            log_likelihood=0.0 - inference.loss,
            deviance=deviance,
            null_deviance=2 * inference.null_loss,
            aic=deviance + 2 * count,
            bic=deviance + math.log(inference.n) * count,
            lr_statistic=max(0.0, 2 * inference.null_loss - deviance) if is_testable else math.nan,
            lr_df=int(count - (len(classes) - 1) * inference.has_intercept) if is_testable else math.nan,
            _inference=inference,
        )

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
        fit = self._inference
        compared = repr(self._equations()[1][0]) if len(self.classes) == 2 else "each class"
        lines = [f"Logistic regression of {compared} against {self.reference!r}: {fit.penalty}"]
        if fit.covariance is None:
            lines.append(why_no_errors(fit))
        elif fit.penalty.shrinks:
            lines.append(
                "The penalty shrinks estimates and errors. Fit with penalty=None for the classical table."
            )
        if not fit.converged:
            lines.append("The fit did not converge, so these figures are not final.")
        figures = {"log-likelihood": self.log_likelihood, "AIC": self.aic, "BIC": self.bic}
        known = [f"{name} {value:,.2f}" for name, value in figures.items() if not math.isnan(value)]
        deviances = f"deviance {self.deviance:,.2f}   null deviance {self.null_deviance:,.2f}"
        if self.lr_df > 0:
            deviances += f"   likelihood ratio {self.lr_statistic:,.2f} on {self.lr_df} df"
            deviances += f", p {format_p_value(self.lr_p_value)}"
        return [*lines, "   ".join([f"n {format_count(self.n)}", *known]), deviances]

    def _notes(self) -> list[str]:
        fit = self._inference
        notes = self._remarks + ([] if fit.covariance is None else covariance_notes(fit))
        if fit.is_class_weighted:
            notes.append("class_weight multiplies the weight of each row, in n and in every other figure.")
        skipped = int(not fit.has_intercept)
        if len(separated := self.terms[fit.separated[:, skipped:].any(axis=0)]):
            notes.append(f"Separated, with no finite estimate: {list_terms(separated)}. The rest are limits.")
        if len(collinear := self.terms[fit.collinear[skipped:]]):
            notes.append(f"Collinear with earlier terms, and set aside: {list_terms(collinear)}.")
        return [line for note in notes for line in textwrap.wrap(note, LINE_WIDTH)]
