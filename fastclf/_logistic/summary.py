"""The table of a logistic fit."""

import functools
import math
import textwrap
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._linear.summary import Summary, dropped_note, format_count, format_p_value
from ..kernels._compile import Array
from .inference import Inference
from .problem import MAX_PENALISED_SIZE, MAX_UNPENALISED_SIZE

LINE_WIDTH, NAMES_SHOWN = 100, 12


def normal_quantile(level: float) -> float:
    """The half-width of a central interval of the standard normal distribution."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - level) / 2)


def list_terms(terms: Any) -> str:
    rest = f" and {len(terms) - NAMES_SHOWN:,} more" if len(terms) > NAMES_SHOWN else ""
    return ", ".join(terms[:NAMES_SHOWN]) + rest


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LogisticSummary(Summary):
    """Coefficients as log odds against the first class, with Wald's z-scores and intervals.

    With more than two classes the arrays have a row for each class after the first, and `covariance` is that
    of `coef.ravel()`. `lr_statistic`, `lr_df` and `lr_p_value` test the model against its intercept alone;
    they are NaN for a penalised fit.
    """

    z: Array
    odds_ratio: Array
    classes: Array
    deviance: float
    null_deviance: float
    lr_statistic: float
    lr_df: float
    _inference: Inference

    _statistic = "z"

    @classmethod
    def of(
        cls,
        inference: Inference,
        theta: Array,
        terms: list[str],
        classes: Array,
        level: float,
        n_dropped: int,
    ) -> Self:
        """`theta` is in the user's units, and like `terms` it starts with the intercept."""
        shown = np.arange(len(terms)) >= (not inference.has_intercept)
        coef = theta[0, shown] if len(theta) == 1 else (theta[1:] - theta[0])[:, shown]
        if inference.covariance is None:
            covariance = np.broadcast_to(np.nan, (coef.size, coef.size))
        else:
            chosen = np.flatnonzero(np.tile(shown, len(classes) - 1))
            covariance = inference.covariance.take(chosen, axis=0).take(chosen, axis=1)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            std_err = np.sqrt(covariance.diagonal()).reshape(coef.shape)
            z, odds_ratio = coef / std_err, np.exp(coef)
        margin, deviance = normal_quantile(level) * std_err, 2 * inference.loss
        count = math.nan if inference.n_parameters is None else inference.n_parameters
        is_testable = not inference.penalty.shrinks and not inference.penalty.firth
        return cls(
            terms=np.array(terms, object)[shown],
            coef=coef,
            std_err=std_err,
            z=z,
            p_value=np.reshape(list(map(math.erfc, abs(z).ravel() / math.sqrt(2))), z.shape),
            conf_int=np.stack([coef - margin, coef + margin], axis=-1),
            covariance=covariance,
            odds_ratio=odds_ratio,
            level=level,
            n=int(inference.n) if inference.n.is_integer() else inference.n,
            n_dropped=n_dropped,
            classes=classes,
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

    def to_dict(self) -> dict[str, list[Any]]:
        """Columns with one entry for each coefficient, as any data frame's constructor takes them."""
        return super().to_dict() | {"odds_ratio": self.odds_ratio.ravel().tolist()}

    def _equations(self) -> tuple[str, list[Any]]:
        return "class", self.classes[1:].tolist()

    def _heading(self) -> list[str]:
        fit, first = self._inference, self.classes.tolist()[0]
        compared = repr(self.classes.tolist()[1]) if len(self.classes) == 2 else "each class"
        lines = [f"Logistic regression of {compared} against {first!r}: {fit.penalty}"]
        if fit.penalty.has_lasso:
            lines.append(
                "An L1 penalty chooses the terms from the data, so no standard errors are valid for it."
            )
        elif fit.covariance is None:
            limit = MAX_PENALISED_SIZE if fit.penalty.shrinks else MAX_UNPENALISED_SIZE
            is_wide = (len(self.classes) - 1) * (len(fit.collinear) - 1) > limit
            reason = f"is not formed for more than {limit:,} coefficients" if is_wide else "is singular"
            lines.append(f"No standard errors: they need the Hessian, which {reason}.")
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
        fit, notes = self._inference, dropped_note(self.n_dropped)
        if fit.covariance is not None and fit.covariance_kind == "cluster":
            notes.append(f"Standard errors are cluster-robust, over {fit.n_clusters:,} clusters.")
        elif fit.covariance is not None and fit.covariance_kind != "hessian":
            notes.append(f"Standard errors are robust ({fit.covariance_kind}).")
        if fit.is_class_weighted:
            notes.append("class_weight multiplies the weight of each row, in n and in every other figure.")
        skipped = int(not fit.has_intercept)
        if len(separated := self.terms[fit.separated[:, skipped:].any(axis=0)]):
            notes.append(f"Separated, with no finite estimate: {list_terms(separated)}. The rest are limits.")
        if len(collinear := self.terms[fit.collinear[skipped:]]):
            notes.append(f"Collinear with earlier terms, and set aside: {list_terms(collinear)}.")
        return [line for note in notes for line in textwrap.wrap(note, LINE_WIDTH)]
