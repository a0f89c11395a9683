"""The public methods of a fitted logistic model that rest on its covariance."""

from typing import Any

import numpy as np

from fastclf._core.arrays import Place
from fastclf._core.errors import SeparationWarning, warn
from fastclf._core.lazy import Lazy
from fastclf._core.parameters import check_number
from fastclf._core.targets import as_labels, as_weights, require_aligned
from fastclf._data.design.design import design_of
from fastclf._linear.inference import by_row, effects
from fastclf._linear.inference.coefficient_table import INTERCEPT, list_terms
from fastclf._linear.inference.covariance import Covariance
from fastclf._linear.inference.estimates import NOT_ESTIMABLE, SHIFTED, Estimates, RowModel
from fastclf._linear.inference.given_rows import given_rows
from fastclf._linear.inference.record import FIT_AGAIN
from fastclf._linear.inference.results import Equations
from fastclf._linear.inference.statistics import Statistics
from fastclf.kernels._runtime.compile import Array

from .classifier import LogisticPredictor
from .summary import LogisticSummary, why_no_errors
from .training import as_counts, as_offset
from .uncertainty import Uncertainty


def uncertainty_of(model: "LogisticStatistics") -> Lazy[Uncertainty]:
    model._require_fitted()
    if model._uncertainty is None:
        raise ValueError(
            "This model has no statistics, contributions or reasons, which need the training rows: its "
            "coefficients are an average, as with refit=False, or come from another library."
        )
    return model._uncertainty


def _against_first(theta: Array) -> Array:
    """Along the first axis. Two classes have one output, which is against the first already."""
    return theta if len(theta) == 1 else theta[1:] - theta[0]


class LogisticStatistics(LogisticPredictor, Statistics):
    _uncertainty: Lazy[Uncertainty] | None

    @property
    def _outputs(self) -> Equations:
        several = len(self.classes_) > 2
        return Equations("class", self.classes_[int(not several) :].tolist(), several)

    def _term_means(self) -> Array | None:
        return uncertainty_of(self).get().means

    def _shift(self) -> Array:
        """How far the penalty moved the design's coefficients: about its gradient times the covariance."""
        record, figures, design = self._record, uncertainty_of(self).get(), self._design
        if not record.penalty.shrinks or figures.covariance is None:
            return np.zeros(record.separated.shape)
        factors = 1.0 if record.penalty_factors is None else record.penalty_factors
        theta = self._theta if design.expansion is None else self._in_basis
        assert theta is not None
        pull = (theta if len(theta) == 1 else (theta - theta.mean(axis=0))[1:]) / record.penalty.C
        return figures.step(pull * np.append(0, design.penalty_scale**2 * factors), design)

    def _all_estimates(self) -> Estimates:
        """Its `covariances` are empty if there are no standard errors."""
        record, figures, design = self._record, uncertainty_of(self).get(), design_of(self)
        covariances, direction = figures.in_original_units(design), figures.null_direction
        remarks = record.covariance_notes() if covariances else []
        return Estimates(
            design,
            record,
            Equations("class", self.classes_[1:].tolist(), len(self.classes_) > 2),
            _against_first(self._shown_theta),
            covariances,
            design.original_units(self._shift()),
            None if direction is None else design.original_units(direction),
            remarks,
        )

    def _require_errors(self, method: str) -> Covariance:
        if (covariance := uncertainty_of(self).get().covariance) is None:
            raise ValueError(f"{method} needs standard errors. {why_no_errors(self._record, self._design)}")
        if reason := self._record.why_no_tests():
            raise ValueError(reason)
        return covariance

    def _estimates(self, method: str) -> Estimates:
        self._require_errors(method)
        estimates = self._all_estimates()
        if self._record.penalty.shrinks:
            estimates.remarks.append(
                "The penalty shrinks estimates and errors. Fit with penalty=None for classical ones."
            )
        return estimates

    def _row_model(self, method: str, covariance: Covariance | None = None) -> RowModel:
        """With the fit's own covariance, unless one is given in the same coordinates."""
        covariances = [covariance or self._require_errors(method)]
        figures, (design, coef, intercept, _) = uncertainty_of(self).get(), self._predictor()
        self._require_null_direction(figures.null_direction)
        theta, shift = np.column_stack([intercept, coef]), self._shift()
        if figures.coordinates is None:
            shift, centre = self._design.original_units(shift), np.zeros(design.n_terms)
            design, theta = design.in_original_units(), self._shown_theta
        elif self._keeps_basis:
            centre, covariances = RowModel.centred(design, figures.coordinates, covariances)
        else:
            raise ValueError("coef_ or intercept_ was changed, so the fit's covariance is not theirs.")
        parts = covariances, self._record.separated, shift, figures.null_direction
        return RowModel(design, _against_first(theta), centre, *parts)

    def _require_two_classes(self, method: str) -> None:
        self._require_fitted()
        if len(self.classes_) > 2:
            raise ValueError(f"{method} is for two classes, but the model has {len(self.classes_)}.")

    def _score_offset(self, offset: Any, n: int) -> Array | None:
        self._record.require_offset(offset)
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

        Examples
        --------
        >>> from fastclf import LogisticRegression
        >>> model = LogisticRegression(penalty=None).fit([[0], [1]], [10, 30], trials=40)
        >>> model.summary().odds_ratio.round(2)
        array([0.33, 9.  ])
        """
        figures, level = uncertainty_of(self).get(), check_number("level", level, 0, 1, ends="()")
        labels = self.classes_.tolist()
        if reference is not None and reference not in labels:
            raise ValueError(f"reference={reference!r} is not one of the classes, {labels}.")
        position = 0 if reference is None else labels.index(reference)
        about_rows = self._n_dropped, self._design_notes()
        return LogisticSummary.of(self._all_estimates(), figures, self.classes_, position, level, *about_rows)

    def predict_interval(self, X: Any, level: float = 0.95, *, offset: Any = None) -> Array:
        """Confidence limits for the second class's probability, made on the scale of log odds.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        level : float, default=0.95
        offset : array or number, optional
            Required after a fit with one.

        Returns
        -------
        ndarray of shape (rows, 2)
            A row that has no valid limits gets NaN, and a warning says why.

        Examples
        --------
        >>> from fastclf import LogisticRegression
        >>> model = LogisticRegression(penalty=None).fit([[0], [1]], [10, 30], trials=40)
        >>> model.predict_interval([[1]]).round(2)
        array([[0.59, 0.86]])
        """
        self._require_two_classes("predict_interval")
        require_aligned(X, offset=offset)
        model, rows, separated = self._row_model("predict_interval"), self._rows(X), self._record.separated[0]
        intervals, n_shifted = by_row.probability_intervals(
            model, rows, level, self._score_offset(offset, len(rows))
        )
        if n_shifted:
            warn(UserWarning, SHIFTED.format(f"{n_shifted:,} of the rows"))
        if (count := np.isnan(intervals[:, 0]).sum() - n_shifted) and separated.any():
            terms = np.array([INTERCEPT, *self.terms_], object)[separated].tolist()
            message = f"The limits are NaN where a separated term acts: {list_terms(terms)}. Try firth=True."
            warn(SeparationWarning, message, terms)
        elif count:
            warn(UserWarning, f"The limits are NaN for {count:,} of the rows: {NOT_ESTIMABLE}.")
        return intervals

    def marginal_effects(
        self, X: Any, level: float = 0.95, *, sample_weight: Any = None, offset: Any = None
    ) -> effects.MarginalEffects:
        """How each column moves the probabilities, averaged over these rows.

        A number's effect is its derivative, through every term that uses it. That of a level or a boolean is
        the change from its reference.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The rows to average over. With missing="drop", its complete rows.
        level : float, default=0.95
        sample_weight : array of shape (rows,), optional
            Required after a fit with sampling weights.
        offset : array or number, optional
            Required after a fit with one.

        Returns
        -------
        effects
            `terms`, `effect`, `std_err`, `z`, `p_value` and `conf_int`, for the second class's probability.
            With more than two classes they have a row for each class.

        Examples
        --------
        >>> from fastclf import LogisticRegression
        >>> X = {"treated": [False, True]}
        >>> LogisticRegression(penalty=None).fit(X, [10, 30], trials=40).marginal_effects(X).effect.round(2)
        array([0.5])
        """
        with given_rows(self, X, sample_weight=sample_weight, offset=offset) as given:
            averager = self._averager("marginal_effects", given, level)
            return effects.marginal_effects(averager, self.classes_, level, given.notes)

    def _outcomes(self, y: Any, trials: Any, n: int) -> tuple[Array, Array]:
        """Each row's share of the second class, and the factor that the fit gave its weight."""
        record = self._record
        if (trials is None) != (record.trials is None):
            raise ValueError("Pass trials= if, and only if, the model was fitted with them.")
        if trials is not None:
            shares, factors = as_counts(y, trials, n).T
            return shares, factors
        labels = as_labels(y, n)
        is_first, is_second = (labels == label for label in self.classes_)
        if not (is_known := is_first | is_second).all():
            row = int(is_known.argmin())
            raise Place("y").error(
                [row], repr(labels[row:].item(0)), f"The classes are {self.classes_.tolist()}."
            )
        if record.lacks_class_factors:
            raise ValueError(FIT_AGAIN.format("the weights of the classes"))
        return 1.0 * is_second, np.ones(n) if record.class_factors is None else record.class_factors.take(
            is_second
        )

    def diagnostics(
        self, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None, trials: Any = None
    ) -> by_row.Diagnostics:
        """The influence and the residuals of each row, as R's `hatvalues`, `cooks.distance` and `residuals`.

        Parameters
        ----------
        X, y, sample_weight, offset, trials
            As they were given to `fit`. With missing="drop", only the complete rows get figures.

        Returns
        -------
        diagnostics
            `rows`, `leverage`, `cooks_distance`, `deviance_residual` and `pearson_residual`. Leverage comes
            from the Hessian, even if the standard errors are robust.

        Examples
        --------
        >>> from fastclf import LogisticRegression
        >>> hours, passed = [[1], [2], [3], [4], [5], [6]], [0, 0, 1, 0, 1, 1]
        >>> model = LogisticRegression(penalty=None).fit(hours, passed)
        >>> model.diagnostics(hours, passed).deviance_residual.round(1)
        array([-0.3, -0.5,  1.4, -1.4,  0.5,  0.3])
        """
        self._require_two_classes("diagnostics")
        estimates, figures, record = self._estimates("diagnostics"), uncertainty_of(self).get(), self._record
        if record.is_robust and figures.inverse_hessian is None:
            raise ValueError(FIT_AGAIN.format("the Hessian beside a robust covariance"))
        record.require_weights(sample_weight, of_any_kind=True)
        model = self._row_model("diagnostics", figures.inverse_hessian)
        with given_rows(self, X, y=y, sample_weight=sample_weight, offset=offset, trials=trials) as given:
            rows, (y, sample_weight, offset, trials) = self._rows(given.X), given.alongside.values()
            (shares, factors), weights = (
                self._outcomes(y, trials, len(rows)),
                as_weights(sample_weight, len(rows)),
            )
            weights, offset = (
                factors if weights is None else factors * weights,
                self._score_offset(offset, len(rows)),
            )
            by_name = by_row.diagnostics(model, rows, shares, weights, offset, figures.n_parameters or np.nan)
        return by_row.Diagnostics(
            rows=np.arange(len(rows)) if given.positions is None else given.positions,
            **by_name,
            notes=[*given.notes, *estimates.why_unknown(record.separated[0])],
            _heading=f"Diagnostics of each row, in the model of {estimates.equations.labels[0]!r}",
            _equations=estimates.equations,
        )
