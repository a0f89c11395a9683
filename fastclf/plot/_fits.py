"""Pictures of what a fit found. They need no data."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from fastclf._core.parameters import check_flag, check_integer
from fastclf._data.design.design import design_of
from fastclf._linear.logistic.path import LogisticPath
from fastclf._selection.estimators import is_classifier
from fastclf.kernels._runtime.compile import Array

from ._canvas import GUIDE, add_legend, add_legend_above, as_text, axes, dodged, palette

MAX_LOG_ODDS = 100  # further out an odds ratio may overflow
MAX_LEVELS = 60  # with more, their names would overlap
BASES = ("spline", "poly")  # the kinds of factor whose terms make one curve together


def error_against_k(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the training and validation error of each candidate k, and mark the chosen one.

    Parameters
    ----------
    model : fitted KNeighborsClassifierCV or KNeighborsRegressorCV
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import fastclf
    >>> model = fastclf.KNeighborsClassifierCV().fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    >>> fastclf.plot.error_against_k(model).get_ylabel()
    'error rate'
    """
    if not hasattr(model, "candidates_"):
        raise TypeError("error_against_k needs a fitted KNeighborsClassifierCV or KNeighborsRegressorCV.")
    ax, order = axes(ax), np.argsort(model.candidates_)
    for errors, label in ((model.train_errors_, "training"), (model.cv_errors_, "validation")):
        ax.plot(model.candidates_[order], errors[order], marker=".", label=label)
    ax.axvline(model.n_neighbors_, label=f"chosen: k = {model.n_neighbors_}", **GUIDE)
    ax.set(xlabel="neighbours, k", ylabel="error rate" if is_classifier(model) else "mean squared error")
    ax.locator_params("x", integer=True)
    ax.legend()
    return ax


def _as_odds_ratios(ax: Axes) -> None:
    """A logarithmic axis, so that halving the odds is as long a step as doubling them."""
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1,) if decades > 3 else (1, 2, 5) if decades > 1 else (1, 1.5, 2, 3, 5, 7)
    ax.xaxis.set_major_locator(LogLocator(subs=steps) if decades > 0.5 else MaxNLocator(5))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def _drawn_range(intervals: Array) -> tuple[float, float]:
    """Of log odds. A separated term's estimate is arbitrarily large, and would squeeze the others flat."""
    ends = np.append(intervals[np.isfinite(intervals)], 0).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    margin = 0.2 * np.ptp(ends) or MAX_LOG_ODDS
    return ends.min() - margin, ends.max() + margin


def _shown_terms(model: Any) -> tuple[Array, list[str]]:
    """The positions of the terms to draw, and the names of the whole terms that are left out."""
    design = design_of(model)
    bases = set()
    if design.formula is not None:
        named = zip(design.formula.names, design.formula.products, strict=True)
        bases = {name for name, product in named if any(factor.kind in BASES for factor in product)}
    omitted = [term for term in design.whole_terms if term.name in bases or len(term.positions) > MAX_LEVELS]
    is_shown = np.ones(design.n_terms, bool)
    for term in omitted:
        is_shown[term.positions] = False
    if not is_shown.any():
        raise ValueError("This model has no coefficients to draw one by one. Try probability_curve.")
    return np.flatnonzero(is_shown), [term.name for term in omitted]


def coefficients(
    model: Any, *, level: float = 0.95, odds_ratio: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw each coefficient but the intercept, with its confidence interval.

    A hollow point has no interval: the model's `summary()` says why. A spline's basis terms mean nothing
    one by one, and are left out, as is a category of over 60 levels.

    Parameters
    ----------
    model : fitted LogisticRegression or LinearRegression
    level : float, default=0.95
    odds_ratio : bool, default=False
        Draw a logistic model's odds ratios, on a logarithmic axis. An arrowhead is one that lies beyond it.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import fastclf
    >>> model = fastclf.LinearRegression().fit([[1], [2], [3], [4]], [1, 3, 2, 4])
    >>> fastclf.plot.coefficients(model).get_xlabel()
    'coefficient, with its 95% interval'
    """
    if not hasattr(model, "summary"):
        raise TypeError(f"{type(model).__name__} has no summary() to take coefficients and intervals from.")
    if check_flag("odds_ratio", odds_ratio) and not is_classifier(model):
        raise ValueError(f"odds_ratio=True is for a logistic model, not {type(model).__name__}.")
    summary, first = model.summary(level=level), int(model.fit_intercept)
    shown, omitted = _shown_terms(model)
    terms = [summary.terms[position] for position in first + shown]
    estimates = np.atleast_2d(summary.coef)[:, first + shown]
    intervals = np.reshape(summary.conf_int, (len(estimates), -1, 2))[:, first + shown]
    beyond = np.zeros(estimates.shape, int)
    if odds_ratio:
        low, high = _drawn_range(intervals)
        beyond = (estimates > high).astype(int) - (estimates < low)
        estimates, intervals = np.exp(estimates.clip(low, high)), np.exp(intervals.clip(low, high))
    ax, lines = axes(ax), []
    for i, colour in enumerate(palette(len(estimates))):
        heights = dodged(len(terms), i, len(estimates))
        known = np.isfinite(intervals[i]).all(axis=1)
        ax.hlines(heights[known], *intervals[i][known].T, color=colour)
        lines += ax.plot(estimates[i][known], heights[known], "o", color=colour, markersize=5)
        for side in np.unique(beyond[i][~known]):
            hollow, marker = ~known & (beyond[i] == side), "<o>"[side + 1]
            ax.plot(
                estimates[i][hollow], heights[hollow], marker, color=colour, markersize=5, fillstyle="none"
            )
    labels = [f"output {i}" for i in range(len(lines))]
    if is_classifier(model):
        labels = [f"{label} against {model.classes_[0]}" for label in model.classes_[1:]]
    if len(lines) > 1:
        add_legend_above(ax, lines, labels)
    ax.axvline(1 if odds_ratio else 0, **GUIDE)
    if odds_ratio:
        _as_odds_ratios(ax)
    ax.set_yticks(np.arange(len(terms)), [as_text(term) for term in terms])
    with_interval = f", with its {100 * level:g}% interval" if np.isfinite(intervals).any() else ""
    compared = f"\n{as_text(labels[0])}" if len(lines) == 1 and is_classifier(model) else ""
    measure = "odds ratio" if odds_ratio else "coefficient"
    ax.set(ylim=(len(terms) - 0.5, -0.5), xlabel=measure + with_interval + compared)
    if omitted:
        ax.set_title(
            as_text(textwrap.fill(f"Not shown: {', '.join(omitted)}", 70)), fontsize="small", loc="left"
        )
    return ax


def path(result: LogisticPath, *, label: Any = None, named: int = 10, ax: Axes | None = None) -> Axes:
    """Draw each coefficient against C, as the penalty weakens. Terms that stay at zero are left out.

    After `standardize=True` they are drawn per standard deviation, the units in which they were penalised.

    Parameters
    ----------
    result : what `logistic_path` returned
    label : optional
        The class whose coefficients to draw. None is the last.
    named : int, default=10
        How many terms get a colour and a name, in the order in which they enter. The others are grey.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import fastclf
    >>> result = fastclf.logistic_path([[1, 0], [2, 1], [3, 1], [4, 0], [5, 1]], [0, 1, 0, 1, 1], 10)
    >>> fastclf.plot.path(result).get_xlabel()
    'C'
    """
    if not isinstance(result, LogisticPath):
        raise TypeError(f"plot.path draws the result of logistic_path, not a {type(result).__name__}.")
    labels = result.classes.tolist()[-result.coef.shape[1] :]
    if label is not None and label not in labels:
        raise ValueError(f"The path has no coefficients for {label!r}. Choose among {labels}.")
    output, order = len(labels) - 1 if label is None else labels.index(label), np.argsort(result.Cs)
    Cs, coef = result.Cs[order], result.coef[order, output] * result.penalty_scale
    terms = np.flatnonzero(coef.any(axis=0))
    terms = terms[np.lexsort((-abs(coef[-1, terms]), (coef[:, terms] != 0).argmax(axis=0)))]
    first, others = np.split(terms, [check_integer("named", named, 0)])
    ax = axes(ax)
    units = "" if (result.penalty_scale == 1).all() else "standardized "
    ax.set(xscale="log", xlabel="C", ylabel=as_text(f"{units}coefficient for {labels[output]}"))
    curves = [np.column_stack([Cs, coef[:, j]]) for j in others]
    ax.add_collection(LineCollection(curves, colors="0.75", linewidths=0.7, zorder=1))
    lines = [
        ax.plot(Cs, coef[:, j], color=colour)[0] for j, colour in zip(first, palette(len(first)), strict=True)
    ]
    add_legend(
        ax, lines, [result.terms[j] for j in first], loc="center left", bbox_to_anchor=(1, 0.5), frameon=False
    )
    ax.axhline(0, **GUIDE)
    ax.autoscale_view()
    return ax
