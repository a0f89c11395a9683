"""The public statistics that logistic and least-squares models share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastclf._core.memory import require_memory
from fastclf._core.parameters import check_number
from fastclf._core.targets import as_weights
from fastclf._data.design.design import Design, design_of
from fastclf._linear.linear_model import LinearModel
from fastclf.kernels._runtime.compile import Array

from . import adjusted, by_row, wald
from .averages import Averager
from .estimates import Estimates, RowModel
from .given_rows import GivenRows, given_rows
from .record import FIT_AGAIN, FitRecord
from .results import Equations


class Statistics(LinearModel):
    """A fit sets `_record`. A subclass gives its coefficients and their covariance in two forms."""

    _record = FitRecord()  # of coefficients that were assigned, and not fitted

    def _estimates(self, method: str) -> Estimates:
        """Raises if the fit has no standard errors. `method` is for the message."""
        raise NotImplementedError

    def _row_model(self, method: str) -> RowModel:
        raise NotImplementedError

    def _term_means(self) -> Array | None:
        """Of the design matrix over the training rows, if they were kept."""
        raise NotImplementedError

    @property
    def _outputs(self) -> Equations:
        """What the rows of `coef_` stand for."""
        raise NotImplementedError

    def _score_offset(self, offset: Any, n: int) -> Array | None:
        """The offset of `RowModel.scores`."""
        if offset is not None:
            raise ValueError(f"{type(self).__name__} takes no offset. Subtract it from y.")
        return None

    def _averager(self, method: str, given: GivenRows, level: float) -> Averager:
        check_number("level", level, 0, 1, ends="()")
        estimates, rows = self._estimates(method), self._rows(given.X)
        if not len(rows):
            raise ValueError("X has 0 sample(s), so there is nothing to average over.")
        self._record.require_weights(given.alongside["sample_weight"])
        weights = as_weights(given.alongside["sample_weight"], len(rows))
        shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
        offset = self._score_offset(given.alongside["offset"], len(rows))
        return Averager(self._row_model(method), estimates, rows, shares, offset, hasattr(self, "classes_"))

    def term_tests(self, *, by_column: bool = False) -> wald.TermTests:
        """Wald's test of each whole term, such as all the levels of a category.

        Parameters
        ----------
        by_column : bool, default=False
            Give one test for each column of X instead: of all the terms that use it, interactions included.

        Returns
        -------
        tests
            `terms`, `statistic`, `df`, `p_value`, and the generalised variance inflation factor `vif`. The
            statistic is chi-squared over all the classes, or F for least squares.

        Examples
        --------
        >>> from fastclf import LinearRegression
        >>> X = {"dose": [1, 2, 3, 4, 1, 2, 3, 4], "site": list("aaaabbbb")}
        >>> model = LinearRegression(formula="dose * site").fit(X, [1, 3, 2, 5, 2, 5, 7, 8])
        >>> tests = model.term_tests(by_column=True)
        >>> tests.terms.tolist(), tests.df.tolist()
        (['dose', 'site'], [2, 2])
        """
        return wald.term_tests(self._estimates("term_tests"), by_column)

    def contrast(self, weights: Mapping[str, float], level: float = 0.95) -> wald.Contrast:
        """A weighted sum of coefficients, with its test and interval.

        Parameters
        ----------
        weights : dict
            From terms to their weights, such as ``{"town[Oslo]": 1, "town[Riga]": -1}``.
        level : float, default=0.95
            The confidence level of the interval.

        Returns
        -------
        contrast
            `estimate`, `std_err`, `statistic`, `p_value` and `conf_int`. A logistic model's are in log odds.
            With several classes or outputs they have an entry for each class after the first, or each output.

        Examples
        --------
        >>> from fastclf import LinearRegression
        >>> model = LinearRegression().fit({"site": list("aabbcc")}, [1, 2, 4, 5, 8, 9])
        >>> round(float(model.contrast({"site[c]": 1, "site[b]": -1}).estimate), 6)
        4.0
        """
        estimates = self._estimates("contrast")
        self._require_null_direction(estimates.null_direction)
        return wald.contrast(estimates, weights, level)

    def _require_null_direction(self, direction: Array | None) -> None:
        if direction is None and self._record.aliased.any():
            raise ValueError(
                "This model has aliased terms, and no record of what can be estimated in spite of them: it "
                "has more terms than rows, or its file is from an earlier fastclf. Fit it again without them."
            )

    def average_predictions(
        self,
        X: Any,
        at: Mapping[Any, Any] | None = None,
        *,
        by: Any = None,
        compare: str | None = None,
        level: float = 0.95,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> adjusted.AveragePredictions:
        """An adjusted risk or mean: the mean prediction over these rows, with some columns set as in `at`.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The rows to average over. With missing="drop", its complete rows.
        at : dict, optional
            From columns to a value or a list of them, such as ``{"treated": [0, 1]}``. Each combination of
            the values gets an average, in which every row has them.
        by : str or array of shape (rows,), optional
            A column of X, or a label for each row. Each group is averaged apart.
        compare : {"difference", "ratio", "odds_ratio"}, optional
            Set the later settings against the first, within each group. If there is only one setting, set
            the later groups against the first.
        level : float, default=0.95
            The confidence level of the intervals.
        sample_weight : array of shape (rows,), optional
            Required after a fit with sampling weights.
        offset : array, optional
            Required after a logistic fit with an offset.

        Returns
        -------
        averages
            `labels`, `estimate`, `std_err` and `conf_int`, and for a comparison `p_value`. A logistic model's
            are of the second class's probability. More classes, or several outputs, have a row each.

        Examples
        --------
        >>> from fastclf import LogisticRegression
        >>> X, y = {"treated": [0, 0, 0, 0, 1, 1, 1, 1]}, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> model = LogisticRegression(penalty=None).fit(X, y)
        >>> model.average_predictions(X, {"treated": [0, 1]}).estimate.round(2)
        array([0.25, 0.75])
        >>> model.average_predictions(X, {"treated": [0, 1]}, compare="ratio").estimate.round(2)
        array([3.])
        """
        name, labels = by if isinstance(by, str) else "group", adjusted.group_labels(X, by)
        with given_rows(self, X, sample_weight=sample_weight, offset=offset, by=labels) as given:
            averager = self._averager("average_predictions", given, level)
            groups, classes = (name, given.alongside["by"]), getattr(self, "classes_", None)
            return adjusted.average_predictions(averager, classes, at, groups, compare, level, given.notes)

    def _contribution_parts(self) -> tuple[Design, Array, Array]:
        """The design, the coefficients (outputs, terms) and the terms' means, all in the original units."""
        design, means = design_of(self), self._term_means()
        if means is None:
            raise ValueError(FIT_AGAIN.format("the means of the terms"))
        if design.expansion is not None:
            require_memory(24 * len(means) ** 2, f"The means of {len(means):,} products", "Lower the degree.")
            means = np.linalg.solve(design.original_units(np.eye(1 + len(means))), np.append(1, means))[1:]
        return design.in_original_units(), self._shown_theta[:, 1:], means

    def contributions(self, X: Any) -> by_row.Contributions:
        """Each whole term's part of each row's score, measured from the term's training mean.

        Parameters
        ----------
        X : array, sparse matrix or data frame

        Returns
        -------
        contributions
            `terms`, `base`, and `values` of shape (rows, terms), with a last axis for several outputs or more
            than two classes. ``base + values.sum(axis=1)`` is the prediction of least squares, or the log
            odds before any offset is added.

        Examples
        --------
        >>> from fastclf import LinearRegression
        >>> model = LinearRegression().fit({"dose": [1, 2, 3]}, [10, 20, 30])
        >>> parts = model.contributions({"dose": [3]})
        >>> round(float(parts.base), 6), parts.values.round(6).tolist()
        (20.0, [[10.0]])
        """
        parts = self._contribution_parts()
        return by_row.contributions(*parts, self._shown_theta[:, 0], self._rows(X), self._outputs)
