"""Wald's tests of whole terms, and of combinations of coefficients."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.parameters import check_flag, check_number
from fastclf._data.design.design import Design, WholeTerm
from fastclf._linear.linear_model import columns_of_terms
from fastclf.kernels._runtime.compile import Array

from .coefficient_table import INTERCEPT, list_terms
from .covariance import MAX_JOINT_SIZE, Covariance
from .estimable import sums_not_estimable
from .estimates import NOT_ESTIMABLE, SHIFTED, Estimates, deviations, is_shifted, wald
from .results import Equations, Result, flat, limits

# Of a correlation matrix's factor: a smaller pivot is rounding, as too few clusters leave.
SINGULAR_PIVOT = 1e-7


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


def _correlation(covariance: Array) -> Array:
    scale = deviations(covariance.diagonal())
    with np.errstate(divide="ignore", invalid="ignore"):
        return covariance / np.outer(scale, scale)


def _cholesky(correlation: Array) -> Array | None:
    try:
        lower = np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        return None
    return lower if (lower.diagonal() > SINGULAR_PIVOT).all() else None


def _by_column(design: Design) -> list[WholeTerm]:
    using: dict[int, list[int]] = {}
    for term, columns in enumerate(columns_of_terms(design)):
        for j in columns:
            using.setdefault(j, []).append(term)
    labels = design.encoding.labels
    return [WholeTerm(labels[j], np.array(terms)) for j, terms in sorted(using.items())]


def _inflation(covariance: Covariance, known: Array, groups: list[Array]) -> Array | None:
    """Fox and Monette's ratio of determinants, by Jacobi's identity. None if it cannot be had."""
    from scipy.linalg import cho_solve

    if len(known) > MAX_JOINT_SIZE:
        return None
    correlation, vif = _correlation(covariance.among(known)), np.full(len(groups), np.nan)
    if not len(known):
        return vif
    if (factor := _cholesky(correlation)) is None:
        return None
    inverse = cho_solve((factor, True), np.eye(len(factor)))
    for t, group in enumerate(groups):
        if len(group) and np.isin(group, known).all():
            own = np.ix_(*[np.searchsorted(known, group)] * 2)
            vif[t] = np.exp(np.linalg.slogdet(correlation[own])[1] + np.linalg.slogdet(inverse[own])[1])
    return vif


def chi_squared(coef: Array, shift: Array, covariance: Covariance, positions: Array) -> tuple[float, str]:
    """Wald's statistic; or NaN, and a note with a place for the term's name."""
    from scipy.linalg import solve_triangular

    if len(positions) > MAX_JOINT_SIZE:
        return math.nan, f"No test of over {MAX_JOINT_SIZE:,} coefficients: {{}}. Use compare_nested."
    among = covariance.among(positions)
    std_err, lower = deviations(among.diagonal()), _cholesky(_correlation(among))
    if lower is None:
        return math.nan, "No test where the covariance is singular, as too few clusters make it: {}."
    if is_shifted(shift, std_err).any():
        return math.nan, SHIFTED
    return np.square(solve_triangular(lower, coef / std_err, lower=True)).sum(), ""


def term_tests(estimates: Estimates, by_column: bool) -> TermTests:
    from scipy.special import chdtrc, fdtrc

    design, record, size = estimates.design, estimates.record, estimates.coef.shape[1]
    whole = _by_column(design) if check_flag("by_column", by_column) else design.whole_terms
    # Each fit is tested alone: one output, or all the classes together.
    fits, has_error = len(estimates.covariances), record.has_error(design.has_intercept)
    coef, shift = estimates.coef.reshape(fits, -1), estimates.shift.reshape(fits, -1)
    starts = np.arange(1, coef.shape[1], size)[:, None]
    groups = [(starts + positions[~record.aliased[1 + positions]]).ravel() for _, positions in whole]
    statistic, df = np.full((fits, len(whole)), np.nan), np.array(list(map(len, groups)), np.int64)
    untested: dict[str, dict[str, None]] = {}  # the names, by the note that they need
    for t, ((name, _), own) in enumerate(zip(whole, groups, strict=True)):
        if not len(own) or not has_error.flat[own].all():
            continue
        for k, covariance in enumerate(estimates.covariances):
            statistic[k, t], why_not = chi_squared(coef[k, own], shift[k, own], covariance, own)
            if why_not:
                untested.setdefault(why_not, {})[name] = None

    unit, has_error[:, 0] = estimates.unit_covariance, False
    vif = _inflation(
        unit or estimates.covariances[0], np.flatnonzero(has_error.flat[: coef.shape[1]]), groups
    )
    notes = [*estimates.remarks, *estimates.why_unknown(np.arange(size) > 0)]
    notes += [note.format(list_terms(list(names))) for note, names in untested.items()]
    if vif is None:
        notes.append("No vif: the covariance of all the terms together is singular, or too large to invert.")
    what = "all the terms of each column" if by_column else "each term"
    equations = estimates.equations
    if unit is None:
        about = "all classes together" if equations.several else f"class {equations.labels[0]!r}"
        heading, p_value = f"Wald's chi-squared test of {what}, for {about}", chdtrc(df, statistic)
        equations = Equations("class", ["all"] if equations.several else equations.labels, False)
    else:
        statistic /= np.maximum(df, 1)
        heading, p_value = f"Wald's F test of {what}", fdtrc(df, estimates.df_resid, statistic)
    return TermTests(
        terms=np.array([term.name for term in whole], object),
        statistic=equations.squeezed(statistic),
        df=df,
        p_value=equations.squeezed(p_value),
        vif=np.full(len(whole), np.nan) if vif is None else vif,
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
    record, null = estimates.record, estimates.null_direction
    used, size = np.flatnonzero(vector), len(vector)
    known = used[~record.aliased[used]]  # an aliased term's coefficient is held at 0
    per_fit, variance = len(estimates.coef) // len(estimates.covariances), np.empty(len(estimates.coef))
    for k in range(len(variance)):
        own = known + k % per_fit * size
        variance[k] = vector[known] @ estimates.covariances[k // per_fit].among(own) @ vector[known]
    is_undetermined = sums_not_estimable(null, used, vector[used])
    has_no_meaning = record.separated[:, used].any(axis=1) | is_undetermined
    estimate = np.where(has_no_meaning, np.nan, estimates.coef[:, used] @ vector[used])
    std_err = np.where(has_no_meaning | record.at_limit[used].any(), np.nan, deviations(variance))
    withheld = is_shifted(estimates.shift[:, used] @ vector[used], std_err)
    statistic, p_value, conf_int = wald(estimate, std_err, level, estimates.df_resid, withheld)
    notes = [*estimates.remarks, *estimates.why_unknown(vector != 0)]
    if is_undetermined:
        notes.append(f"No figure: {NOT_ESTIMABLE}.")
    if withheld.any():
        notes.append(SHIFTED.format("this contrast"))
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
        notes=notes,
        _heading=f"The contrast {spelled}{about}, with a {100 * level:g}% interval",
        _equations=equations,
    )
