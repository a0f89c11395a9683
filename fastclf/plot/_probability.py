"""The picture of a classifier's probabilities along one of its columns."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fastclf._core.parameters import check_number
from fastclf._linear.linear_model import refuse_offset
from fastclf.kernels._runtime.compile import Array

from ._canvas import COMPACT, GUIDE, MAX_LEGEND_CLASSES, add_legend, as_text, axes, dodged, palette, set_names
from ._grid import Grid, checked_labels

MAX_LEVELS_DRAWN = 60  # with more, their names would overlap
MAX_VALUES_OF_BY = 5  # a numeric `by` with more is drawn at PERCENTILES
PERCENTILES = (10, 50, 90)
RARE = 0.5  # probabilities that all lie to one side of this get an axis of their own size


class Series(NamedTuple):
    """One curve. `outcomes` is 1 or 0 for each row of X that it stands for, and NaN for the others."""

    name: str
    probabilities: Array
    limits: Array | None
    outcomes: Array | None


def probability_curve(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    feature: Any = None,
    by: Any = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw the predicted probability along one column: of the second class, or of each of several.

    Parameters
    ----------
    model : fitted classifier with `predict_proba`
    X : array-like or data frame
        Sets the range, and the values at which any other columns are held.
    y : array-like, optional
        Labels with which to draw the rows of X: along the top and bottom for two classes, else as a strip for
        each. For a category, a cross marks the crude share of each level's rows, unadjusted.
    feature : name or position, optional
        The column to draw, if the model has more than one. A category gets a point for each level.
    by : name or position, optional
        Another column, with a curve for each of its levels. A number with many values is drawn at its 10th,
        50th and 90th percentiles. For two classes only.
    level : float or None, default=0.95
        Of the confidence band, for a logistic model of two classes that has standard errors. None omits it.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import fastclf
    >>> X, y = [[1], [2], [3], [4]], ["fail", "pass", "fail", "pass"]
    >>> fastclf.plot.probability_curve(fastclf.LogisticRegression().fit(X, y), X, y).get_ylabel()
    'probability of pass'
    """
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"{type(model).__name__} gives no probabilities to draw.")
    refuse_offset(model, "probability_curve")
    level = None if level is None else check_number("level", level, 0, 1, ends="()")
    grid = Grid(model, X, None if feature is None else [feature], 1, by)
    values, levels, classes = grid.values[0], grid.levels[0], model.classes_
    if levels is not None and len(levels) > MAX_LEVELS_DRAWN:
        raise ValueError(
            f"{grid.labels[0]!r} has {len(levels):,} levels, but at most {MAX_LEVELS_DRAWN} can be drawn. "
            "Pass the rows of those that you want."
        )
    if by is not None and len(classes) > 2:
        raise ValueError("by= needs a model of two classes, since each of several has its curve already.")
    along = grid.sweep(0) if levels is None else np.arange(len(levels))
    is_own = None if y is None else 1.0 * (checked_labels(model, X, y, len(values))[:, None] == classes)
    series = _series(model, grid, along, is_own, level)
    ax, colours = axes(ax), palette(len(series))
    if levels is None:
        lines = [_draw_curve(ax, along, *each) for each in zip(series, colours, strict=True)]
    else:
        places = [dodged(len(levels), position, len(series)) for position in range(len(series))]
        lines = [_draw_points(ax, values, *each) for each in zip(places, series, colours, strict=True)]
        set_names(ax, [as_text(name) for name in levels], range(len(levels)))
        ax.set_xlim(-0.5, len(levels) - 0.5)
    limits = _fit_axis(ax) if len(classes) == 2 else (0.0, 1.0)
    if levels is None and is_own is not None:
        _draw_rows(ax, values, is_own, limits)
    entries: dict[str, Any] = {each.name: line for each, line in zip(series, lines, strict=True) if each.name}
    if level is not None and series[0].limits is not None:
        entries[f"{100 * level:g}% interval"] = ax.collections[0]
    if levels is not None and is_own is not None and any(each.outcomes is not None for each in series):
        if len(series) == 1:
            entries = {"adjusted, by the model" if grid.holds_others else "the model": lines[0]} | entries
        entries["observed, not adjusted"] = Line2D([], [], color="0.3", marker="x", linestyle="")
    _finish(ax, grid, classes, entries)
    return ax


def _series(model: Any, grid: Grid, along: Array, is_own: Array | None, level: float | None) -> list[Series]:
    if len(model.classes_) > 2:
        columns = model.predict_proba(grid.rows(along)).T
        return [
            Series(str(label), columns[k], None, None if is_own is None else is_own[:, k])
            for k, label in enumerate(model.classes_.tolist())
        ]
    outcomes = None if is_own is None else is_own[:, 1]

    def curve(name: str, rows: Any, outcomes: Array | None) -> Series:
        return Series(name, model.predict_proba(rows)[:, 1], _limits(model, rows, level), outcomes)

    if len(grid.values) == 1:
        return [curve("", grid.rows(along), outcomes)]
    groups, levels = grid.values[1], grid.levels[1]
    settings = np.unique(groups[np.isfinite(groups)])
    if levels is None and len(settings) > MAX_VALUES_OF_BY:
        settings, outcomes = np.unique(np.nanpercentile(groups, PERCENTILES, method="nearest")), None
    if len(settings) > MAX_LEGEND_CLASSES - 2:
        raise ValueError(
            f"by={grid.labels[1]!r} has {len(settings):,} levels, but at most {MAX_LEGEND_CLASSES - 2} "
            "curves can be told apart. Pass the rows of those that you want."
        )
    return [
        curve(
            f"{grid.labels[1]} = {f'{setting:g}' if levels is None else levels[int(setting)]}",
            grid.rows(along, np.full(len(along), setting)),
            None if outcomes is None else np.where(groups == setting, outcomes, np.nan),
        )
        for setting in settings
    ]


def _limits(model: Any, rows: Any, level: float | None) -> Array | None:
    """(rows, 2) for the second of two classes, if the model can give them."""
    if level is None or not hasattr(model, "predict_interval"):
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the band shows where it is NaN
            limits = model.predict_interval(rows, level=level)
    except ValueError:  # it has no standard errors, as after an L1 penalty
        return None
    return limits if np.isfinite(limits).any() else None


def _draw_curve(ax: Axes, along: Array, series: Series, colour: Array) -> Line2D:
    if series.limits is not None:
        ax.fill_between(along, *series.limits.T, alpha=0.2, linewidth=0, color=colour)
    return ax.plot(along, series.probabilities, color=colour)[0]


def _draw_points(ax: Axes, codes: Array, places: Array, series: Series, colour: Array) -> Line2D:
    """A point for each level, and a cross for the share that was observed there."""
    if series.limits is not None:
        ax.vlines(places, *series.limits.T, color=colour)
    if series.outcomes is not None:
        is_known = np.isfinite(codes + series.outcomes)
        known = codes[is_known].astype(np.intp)
        events, rows = (np.bincount(known, each, len(places)) for each in (series.outcomes[is_known], None))
        shade = colour if series.name else "0.3"
        ax.scatter(places[rows > 0], events[rows > 0] / rows[rows > 0], color=shade, marker="x", linewidths=1)
    return ax.plot(places, series.probabilities, "o", color=colour)[0]


def _fit_axis(ax: Axes) -> tuple[float, float]:
    """The probabilities at the bottom and the top: 0 and 1, unless one of the two classes is rare."""
    low, high = ax.dataLim.intervaly
    bottom, top = 1 - 1.1 * (1 - low) if RARE < low < 1 else 0.0, 1.1 * high if 0 < high < RARE else 1.0
    ax.set_ylim(bottom - 0.05 * (top - bottom), top + 0.05 * (top - bottom))
    if low <= RARE <= high:
        ax.axhline(RARE, **GUIDE)
    return bottom, top


def _draw_rows(ax: Axes, values: Array, is_own: Array, limits: tuple[float, float]) -> None:
    count = is_own.shape[1]
    if count > 2:
        for k, colour in enumerate(palette(count)):
            own = values[is_own[:, k] > 0]
            ax.scatter(own, np.full(len(own), -0.15 * (k + 1) / count), color=colour, marker="|")
        return
    # On a shortened axis they are ticks, which nobody takes for probabilities.
    style: dict[str, Any] = {"linewidths": 0} if limits == (0, 1) else {"marker": "|", "linewidths": 0.5}
    ax.scatter(values, np.take(limits, is_own[:, 1] > 0), color="0.3", s=20, alpha=0.5, **style)


def _finish(ax: Axes, grid: Grid, classes: Array, entries: dict[str, Any]) -> None:
    handles, names = list(entries.values()), list(entries)
    if len(classes) == 2:
        add_legend(ax, handles, names, loc="best", fontsize="small", framealpha=1)
        ax.set_ylabel(f"probability of {as_text(classes[1])}")
    else:
        add_legend(ax, handles, names, loc="upper center", ncols=3, **COMPACT)
        if ax.get_legend():
            ax.set_ylim(top=1.06 + 0.1 * math.ceil(len(names) / 3))  # room for it above the curves
        ax.set(ylabel="probability", yticks=np.linspace(0, 1, 6))
    ax.set_xlabel(as_text(grid.labels[0]))
    grid.note_held_columns(ax)
