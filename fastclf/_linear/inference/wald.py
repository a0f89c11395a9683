"""Wald's tests of whole terms, and of combinations of coefficients."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.parameters import check_number
from fastclf._data.design.design import Design
from fastclf.kernels._runtime.compile import Array

from .coefficient_table import INTERCEPT, list_terms
from .estimates import Estimates, wald
from .results import Equations, Result, flat, limits

SINGULAR_PIVOT = (
    1e-7  # of a correlation matrix's factor: a smaller one is rounding, as too few clusters leave
)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TermTests(Result):
    """`statistic` is chi-squared, or F for least squares. With several outputs it has a row for each."""

    terms: Array
    statistic: Array
    df: Array
    p_value: Array
    vif: Array

    def _columns(self, rows: slice) -> dict[str, list[Any]]:
        count = len(self._equations.labels)
        terms, df, vif = (np.tile(values, count) for values in (self.terms, self.df, self.vif))
        numbers = flat(term=terms, statistic=self.statistic, df=df, p_value=self.p_value, vif=vif)
        return numbers | self._equations.column(len(self.terms))


def _cholesky(correlation: Array) -> Array | None:
    try:
        lower = np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        return None
    return lower if (lower.diagonal() > SINGULAR_PIVOT).all() else None


def term_tests(estimates: Estimates) -> TermTests:
    from scipy.linalg import cho_solve, solve_triangular
    from scipy.special import chdtrc, fdtrc

    whole, variances, size = estimates.design.whole_terms, estimates.variances, estimates.coef.shape[1]
    # Each row of `coef` is tested alone: one output, or all the classes together.
    coef = (
        estimates.coef.reshape(1, -1) if variances is None else estimates.coef / np.sqrt(variances)[:, None]
    )
    is_known = np.isfinite(estimates.covariance.diagonal()) & (np.arange(coef.shape[1]) % size > 0)
    deviations = np.sqrt(estimates.covariance.diagonal()[is_known])
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = estimates.covariance[np.ix_(is_known, is_known)] / np.outer(deviations, deviations)
        scores, term_of = coef[:, is_known] / deviations, np.flatnonzero(is_known) % size - 1
    factor = _cholesky(correlation) if len(correlation) else None
    inverse = None if factor is None else cho_solve((factor, True), np.eye(len(factor)))

    statistic, vif = np.full((len(coef), len(whole)), np.nan), np.full(len(whole), np.nan)
    df, singular = np.zeros(len(whole), np.int64), []
    for t, (name, positions) in enumerate(whole):
        df[t] = np.count_nonzero(~estimates.collinear[1 + positions]) * (coef.shape[1] // size)
        own = np.flatnonzero(np.isin(term_of, positions))
        if not df[t] or estimates.separated[:, 1 + positions].any():
            continue
        lower = _cholesky(correlation[np.ix_(own, own)]) if len(own) == df[t] else None
        if lower is None:
            singular.append(name)
            continue
        statistic[:, t] = np.square(
            solve_triangular(lower, scores[:, own].T, lower=True, check_finite=False)
        ).sum(axis=0)
        if inverse is not None:  # Fox and Monette's ratio of determinants, by Jacobi's identity
            vif[t] = np.exp(
                2 * np.log(lower.diagonal()).sum() + np.linalg.slogdet(inverse[np.ix_(own, own)])[1]
            )

    notes = [*estimates.remarks, *estimates.why_unknown(np.arange(size) > 0)]
    if singular:
        notes.append(
            f"No test where the covariance is singular, as too few clusters make it: {list_terms(singular)}."
        )
    elif inverse is None and len(correlation):
        notes.append("No vif: the covariance of all the terms together is singular.")
    equations = estimates.equations
    if variances is None:
        about = "all classes together" if equations.several else f"class {equations.labels[0]!r}"
        heading, p_value = f"Wald's chi-squared test of each term, for {about}", chdtrc(df, statistic)
        equations = Equations("class", ["all"] if equations.several else equations.labels, False)
    else:
        statistic /= np.maximum(df, 1)
        heading, p_value = "Wald's F test of each term", fdtrc(df, estimates.df_resid, statistic)
    return TermTests(
        terms=np.array([term.name for term in whole], object),
        statistic=equations.squeezed(statistic),
        df=df,
        p_value=equations.squeezed(p_value),
        vif=vif,
        notes=notes,
        _heading=heading,
        _equations=equations,
    )


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Contrast(Result):
    """Numbers; or arrays with an entry for each class against the first, or for each output."""

    estimate: Any
    std_err: Any
    statistic: Any  # z, or t for least squares
    p_value: Any
    conf_int: Array
    level: float

    def _columns(self, rows: slice) -> dict[str, list[Any]]:
        numbers = flat(
            estimate=self.estimate, std_err=self.std_err, statistic=self.statistic, p_value=self.p_value
        )
        return self._equations.column(1) | numbers | limits(self.conf_int)


def _weights_by_term(design: Design, weights: Any) -> Array:
    if not isinstance(weights, Mapping) or not weights:
        raise TypeError(
            f"A contrast is a dict from terms to weights, as {{'town[Oslo]': 1}}. Got {weights!r}."
        )
    position_of = {term: position for position, term in enumerate(design.terms, 1)}
    if design.has_intercept:
        position_of.setdefault(INTERCEPT, 0)
    alone = {term.name for term in design.whole_terms}
    references = {f"{name}[{levels[0]}]" for name, levels in design.categories.items() if name in alone}
    vector = np.zeros(1 + design.n_terms)
    for term, weight in weights.items():
        check_number(f"weight of {term}", weight, -math.inf, ends="()")
        if term in position_of:
            vector[position_of[term]] = weight
        elif term not in references:  # whose coefficient is 0 by definition
            close = difflib.get_close_matches(str(term), position_of, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"It has {list_terms(list(position_of))}."
            raise ValueError(f"The model has no term {term!r}. {hint}")
    if not vector.any():
        raise ValueError("This contrast is 0 by definition. Give a weight to a term that is not a reference.")
    return vector


def contrast(estimates: Estimates, weights: Any, level: float) -> Contrast:
    vector, equations = _weights_by_term(estimates.design, weights), estimates.equations
    used, size = np.flatnonzero(vector), len(vector)
    variance = np.empty(len(estimates.coef))
    for k in range(len(variance)):
        own, noise = (used + k * size, 1.0) if estimates.variances is None else (used, estimates.variances[k])
        variance[k] = noise * vector[used] @ estimates.covariance[np.ix_(own, own)] @ vector[used]
    has_no_meaning = (estimates.separated | estimates.collinear)[:, used].any(axis=1)
    estimate = np.where(has_no_meaning, np.nan, estimates.coef[:, used] @ vector[used])
    std_err = np.sqrt(np.maximum(variance, 0))
    statistic, p_value, conf_int = wald(estimate, std_err, level, estimates.df_resid)
    spelled = " ".join(f"{weight:+g} {term}" for term, weight in weights.items())
    about = "" if equations.several or equations.title != "class" else f", for class {equations.labels[0]!r}"
    figures = {
        "estimate": estimate,
        "std_err": std_err,
        "statistic": statistic,
        "p_value": p_value,
        "conf_int": conf_int,
    }
    return Contrast(
        **{name: equations.squeezed(values) for name, values in figures.items()},
        level=level,
        notes=[*estimates.remarks, *estimates.why_unknown(vector != 0)],
        _heading=f"The contrast {spelled}{about}, with a {100 * level:g}% interval",
        _equations=equations,
    )
