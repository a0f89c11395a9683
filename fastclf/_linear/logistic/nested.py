"""The likelihood-ratio test between two logistic models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.estimator import snapshot
from fastclf._data.design.design import design_of
from fastclf._linear.inference.results import Equations, Result, flat

from .statistics import LogisticStatistics, uncertainty_of
from .uncertainty import Uncertainty

ROUNDING = 1e-7  # relative; two fits' sums over the same rows differ by far less


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class NestedComparison(Result):
    statistic: float
    df: int
    p_value: float

    def _columns(self, rows: slice) -> dict[str, list[Any]]:
        return flat(statistic=self.statistic, df=self.df, p_value=self.p_value) | self._equations.column(1)


def _maximum_likelihood_fit(model: Any, role: str) -> Uncertainty:
    if not isinstance(model, LogisticStatistics):
        raise TypeError(f"compare_nested takes fastclf's logistic models, but the {role} is {model!r}.")
    figures, fit = uncertainty_of(model), model._record
    if not fit.penalty.is_none:
        raise ValueError(
            f"The {role} model is penalised, so its likelihood ratio has no known distribution. Fit both "
            "with penalty=None."
        )
    if reason := fit.why_no_likelihood_ratio():
        raise ValueError(f"{reason}, so a likelihood-ratio test would be wrong. Use term_tests().")
    if not fit.converged and not fit.separated.any():
        raise ValueError(f"The {role} model did not converge, so its likelihood is not the greatest.")
    return figures.get()


def _sign_of_other_rows(smaller: Any, larger: Any) -> str | None:
    small, large = uncertainty_of(smaller).get(), uncertainty_of(larger).get()
    if not np.isclose(first := smaller._record.n, second := larger._record.n, rtol=ROUNDING, atol=0):
        return f"one has {first:,.10g} rows and the other {second:,.10g}, as missing='drop' can cause"
    if not np.array_equal(smaller.classes_, larger.classes_):
        return "their classes differ"
    if smaller._design.has_intercept == larger._design.has_intercept and not np.isclose(
        small.null_loss, large.null_loss, ROUNDING
    ):
        return "their null deviances differ, so their targets, weights or offsets do"
    # Without names, the same term may be another column. An expansion's means are of its own basis.
    designs = design_of(smaller), design_of(larger)
    if (
        small.means is None
        or large.means is None
        or any(d.expansion or not d.encoding.names for d in designs)
    ):
        return None
    mean_of = dict(zip(designs[1].terms, large.means, strict=True))
    for term, mean in zip(designs[0].terms, small.means, strict=True):
        if term in designs[0].encoding.position_of and not np.isclose(
            mean, mean_of.get(term, mean), 1e-5, 1e-6
        ):
            return f"the mean of {term!r} differs"
    return None


def compare_nested(smaller: Any, larger: Any) -> NestedComparison:
    """Test whether the terms that a larger logistic model adds improve on a smaller one.

    Parameters
    ----------
    smaller, larger : LogisticRegression
        Fitted to the same rows with ``penalty=None``. The smaller must be a special case of the larger.

    Returns
    -------
    comparison
        The likelihood-ratio `statistic`, its `df` and its chi-squared `p_value`.

    Raises
    ------
    ValueError
        If either is penalised, or they are visibly not nested or fitted to other rows.

    Examples
    --------
    >>> from fastclf import LogisticRegression, compare_nested
    >>> X, y = {"hours": [1, 2, 3, 4, 5, 6]}, [0, 0, 1, 0, 1, 1]
    >>> fits = [LogisticRegression(penalty=None, formula=terms).fit(X, y) for terms in ("1", "hours")]
    >>> test = compare_nested(*fits)
    >>> round(test.statistic, 2), test.df, round(test.p_value, 3)
    (3.36, 1, 0.067)
    """
    from scipy.special import chdtrc

    smaller, larger = snapshot(smaller), snapshot(larger)
    small, large = _maximum_likelihood_fit(smaller, "smaller"), _maximum_likelihood_fit(larger, "larger")
    if sign := _sign_of_other_rows(smaller, larger):
        raise ValueError(f"The two models were not fitted to the same rows: {sign}.")
    assert small.n_parameters is not None and large.n_parameters is not None
    df, statistic = round(large.n_parameters - small.n_parameters), 2 * (small.loss - large.loss)
    if df <= 0:
        raise ValueError(
            f"The smaller model comes first, but it has {small.n_parameters:g} coefficients and the other "
            f"{large.n_parameters:g}."
        )
    if statistic < -ROUNDING * (1 + small.loss):
        raise ValueError("The models are not nested: the one with more coefficients fits worse.")
    designs, notes = [design_of(model) for model in (smaller, larger)], []
    # A product is the same term in whichever order its factors are written.
    others = {frozenset(term.name.split(":")) for term in designs[1].whole_terms}
    extra = [term.name for term in designs[0].whole_terms if frozenset(term.name.split(":")) not in others]
    if extra and all(design.encoding.names for design in designs):
        notes.append(f"The larger model lacks {extra[0]!r}. The test holds only if its own terms span that.")
    if larger._record.separated.any():
        notes.append("The larger model has separated terms, so the chi-squared p-value is only approximate.")
    classes = smaller.classes_.tolist()
    about = f"class {classes[1]!r}" if len(classes) == 2 else "all classes together"
    return NestedComparison(
        statistic=max(statistic, 0.0),
        df=df,
        p_value=float(chdtrc(df, max(statistic, 0.0))),
        notes=notes,
        _heading=f"Likelihood-ratio test of the larger model against the smaller, for {about}",
        _equations=Equations("class", classes[1:] if len(classes) == 2 else ["all"], False),
    )
