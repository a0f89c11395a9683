"""The public methods of a fitted logistic model that rest on its covariance."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastclf._core.arrays import Place
from fastclf._core.errors import SeparationWarning, warn
from fastclf._core.parameters import check_number
from fastclf._core.targets import as_labels, as_weights, class_factors, warn_if_misaligned
from fastclf._data.design.design import design_of
from fastclf._linear.inference import by_row, effects, wald
from fastclf._linear.inference.coefficient_table import INTERCEPT, list_terms
from fastclf._linear.inference.estimates import FIT_AGAIN, Estimates, RowModel
from fastclf._linear.inference.results import Equations
from fastclf.kernels._runtime.compile import Array

from .classifier import LogisticPredictor
from .summary import LogisticSummary, covariance_notes, why_no_errors
from .training import as_offset
from .uncertainty import Inference


def inference_of(model: "LogisticStatistics") -> Inference:
    model._require_fitted()
    if model._inference is None:
        raise ValueError("With refit=False the coefficients are an average, which has no statistics.")
    return model._inference


def _against_first(theta: Array) -> Array:
    """Along the first axis. Two classes have one output, which is against the first already."""
    return theta if len(theta) == 1 else theta[1:] - theta[0]


class LogisticStatistics(LogisticPredictor):
    class_weight: Any
    _inference: Inference | None

    def _estimates(self, method: str) -> Estimates:
        fit = inference_of(self)
        if fit.covariance is None:
            raise ValueError(f"{method} needs standard errors. {why_no_errors(fit)}")
        equations = Equations("class", self.classes_[1:].tolist(), len(self.classes_) > 2)
        remarks = covariance_notes(fit)
        if fit.penalty.shrinks:
            remarks.append(
                "The penalty shrinks estimates and errors. Fit with penalty=None for classical ones."
            )
        coef = _against_first(self._shown_theta)
        return Estimates(
            design_of(self), equations, coef, fit.covariance, fit.collinear, fit.separated, remarks
        )

    def _row_model(self, covariance: Array) -> RowModel:
        """`covariance` is in the coordinates that `Inference.centre` says."""
        fit, (design, coef, intercept, _) = inference_of(self), self._predictor()
        if fit.centre is None:
            design, theta, centre = design.in_original_units(), self._shown_theta, np.zeros(design.n_terms)
        elif design.expansion is design_of(self).expansion:
            theta, centre = np.column_stack([intercept, coef]), fit.centre
        else:
            raise ValueError("coef_ or intercept_ was changed, so the fit's covariance is not theirs.")
        known = (
            np.nan_to_num(covariance)
            if fit.collinear.any() or fit.separated.any() or not fit.has_intercept
            else covariance
        )
        return RowModel(design, _against_first(theta), centre, known, fit.separated)

    def _require_two_classes(self, method: str) -> None:
        self._require_fitted()
        if len(self.classes_) > 2:
            raise ValueError(f"{method} is for two classes, but the model has {len(self.classes_)}.")

    def _log_odds_offset(self, offset: Any, n: int) -> Array | None:
        return None if offset is None else _against_first(as_offset(offset, n, len(self.coef_)).T).T

    def summary(self, level: float = 0.95, *, reference: Any = None) -> LogisticSummary:
        """Coefficients with standard errors, z-scores, p-values and intervals, and measures of fit.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the intervals.
        reference : label, optional
            The class that the others are set against, if not the first.

        Returns
        -------
        summary
            It prints as a table. Its arrays are `terms`, `coef`, `std_err`, `z`, `p_value`, `conf_int`,
            `odds_ratio`, `odds_ratio_conf_int` and `covariance`, intercept first; with more than two classes
            they have a row for each class but the reference. Its numbers are `n`, `n_dropped`,
            `log_likelihood`, `deviance`, `null_deviance`, `aic`, `bic`, `lr_statistic`, `lr_df` and
            `lr_p_value`. `to_dict()` gives a frame's columns.
        """
        fit, level = inference_of(self), check_number("level", level, 0, 1, ends="()")
        labels = self.classes_.tolist()
        if reference is not None and reference not in labels:
            raise ValueError(f"reference={reference!r} is not one of the classes, {labels}.")
        position = 0 if reference is None else labels.index(reference)
        remarks = self._design_notes()
        coef, terms = _against_first(self._shown_theta), [INTERCEPT, *self.terms_]
        return LogisticSummary.of(fit, coef, terms, self.classes_, position, level, self._n_dropped, remarks)

    def term_tests(self) -> wald.TermTests:
        """Wald's test of each whole term, such as all the levels of a category, over all the classes.

        Returns
        -------
        tests
            `terms`, the chi-squared `statistic`, `df`, `p_value`, and the generalised `vif`.
        """
        return wald.term_tests(self._estimates("term_tests"))

    def contrast(self, weights: Mapping[str, float], level: float = 0.95) -> wald.Contrast:
        """A weighted sum of coefficients, such as ``{"town[Oslo]": 1, "town[Riga]": -1}``, in log odds.

        Returns
        -------
        contrast
            `estimate`, `std_err`, `p_value` and `conf_int`; with more than two classes, for each against the
            first.
        """
        return wald.contrast(self._estimates("contrast"), weights, level)

    def predict_interval(self, X: Any, level: float = 0.95, *, offset: Any = None) -> Array:
        """Confidence limits (rows, 2) for the second class's probability, made on the scale of log odds."""
        self._require_two_classes("predict_interval")
        warn_if_misaligned(X, offset=offset)
        estimates, fit, rows = self._estimates("predict_interval"), inference_of(self), self._rows(X)
        model = self._row_model(estimates.covariance if fit.centred is None else fit.centred)
        intervals = by_row.probability_intervals(model, rows, level, self._log_odds_offset(offset, len(rows)))
        if fit.separated.any() and np.isnan(intervals).any():
            terms = np.array([INTERCEPT, *self.terms_], object)[fit.separated[0]].tolist()
            message = f"The limits are NaN where a separated term acts: {list_terms(terms)}. Try firth=True."
            warn(SeparationWarning, message, terms)
        return intervals

    def marginal_effects(
        self, X: Any, level: float = 0.95, *, sample_weight: Any = None, offset: Any = None
    ) -> effects.MarginalEffects:
        """How each column moves the probabilities, averaged over these rows.

        A number's effect is its derivative, through every term that uses it. That of a level or a boolean is
        the change from its reference.

        Returns
        -------
        effects
            `terms`, `effect`, `std_err`, `z`, `p_value` and `conf_int`, for the second class's probability.
            With more than two classes they have a row for each class.
        """
        estimates, fit, rows = self._estimates("marginal_effects"), inference_of(self), self._rows(X)
        check_number("level", level, 0, 1, ends="()")
        warn_if_misaligned(X, sample_weight=sample_weight, offset=offset)
        if not len(rows):
            raise ValueError("X has 0 sample(s), so there is nothing to average over.")
        model, weights = (
            self._row_model(estimates.covariance if fit.centred is None else fit.centred),
            as_weights(sample_weight, len(rows)),
        )
        weights = np.ones(len(rows)) if weights is None else weights
        offset = self._log_odds_offset(offset, len(rows))
        return effects.marginal_effects(model, estimates, self.classes_, rows, level, weights, offset)

    def diagnostics(
        self, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None
    ) -> by_row.Diagnostics:
        """The influence and the residuals of each row, as R's `hatvalues`, `cooks.distance` and `residuals`.

        Returns
        -------
        diagnostics
            `leverage`, `cooks_distance`, `deviance_residual` and `pearson_residual`. Leverage comes from the
            Hessian, even if the standard errors are robust.
        """
        self._require_two_classes("diagnostics")
        estimates, fit, rows = self._estimates("diagnostics"), inference_of(self), self._rows(X)
        inverse = estimates.covariance if fit.centred is None else fit.centred
        if fit.covariance_kind != "hessian":
            if fit.inverse_hessian is None:
                raise ValueError(FIT_AGAIN.format("the Hessian beside a robust covariance"))
            inverse = fit.inverse_hessian
        warn_if_misaligned(X, y=y, sample_weight=sample_weight, offset=offset)
        labels, weights = as_labels(y, len(rows)), as_weights(sample_weight, len(rows))
        is_first, is_second = (labels == label for label in self.classes_)
        if not (is_known := is_first | is_second).all():
            row = int(is_known.argmin())
            raise Place("y").error(
                [row], repr(labels[row:].item(0)), f"The classes are {self.classes_.tolist()}."
            )
        weights = np.ones(len(rows)) if weights is None else weights
        factors = class_factors(self.classes_, np.bincount(is_second, weights, 2), self.class_weight)
        offset, model = self._log_odds_offset(offset, len(rows)), self._row_model(inverse)
        figures = by_row.diagnostics(
            model, rows, is_second, weights * factors.take(is_second), offset, fit.n_parameters or np.nan
        )
        return by_row.Diagnostics(
            **figures,
            notes=estimates.why_unknown(fit.separated[0]),
            _heading=f"Diagnostics of each row, in the model of {estimates.equations.labels[0]!r}",
            _equations=estimates.equations,
        )

    def contributions(self, X: Any) -> by_row.Contributions:
        """Each whole term's part of each row's log odds, measured from the term's training mean.

        Returns
        -------
        contributions
            `terms`, `base`, and `values` of shape (rows, terms), or (rows, terms, classes) for more than two
            classes. ``base + values.sum(axis=1)`` is `decision_function`.
        """
        means, several = inference_of(self).means, len(self.classes_) > 2
        if means is None:
            raise ValueError(FIT_AGAIN.format("the means of the terms"))
        equations = Equations("class", self.classes_[int(not several) :].tolist(), several)
        return by_row.contributions(design_of(self), self._shown_theta, means, self._rows(X), equations)
