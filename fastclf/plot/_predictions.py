"""Pictures of what a classifier predicts, along one or two of its columns."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fastclf._core.parameters import check_number
from fastclf._core.scores.predictions import require_same_type
from fastclf._core.targets import as_labels, encode_labels, warn_if_misaligned
from fastclf._selection.estimators import require_classifier
from fastclf.kernels._runtime.compile import Array

from ._canvas import COMPACT, GUIDE, add_legend, as_text, axes, dodged, palette, set_names
from ._grid import Grid

GRID_POINTS = 300  # along each axis
MARGIN = 0.05  # of a column's range, beyond its extremes
MAX_LEVELS_DRAWN = 60  # with more, their names would overlap


def _sweep(model: Any, values: Array) -> Array:
    low, high = np.nanmin(values), np.nanmax(values)
    has_formula = getattr(model, "formula", None) is not None  # whose log or root may fail beyond the data
    margin = 0 if has_formula and high > low else MARGIN * (high - low or 1)
    return np.linspace(low - margin, high + margin, GRID_POINTS)


def _labels(model: Any, X: Any, y: Any, n: int) -> Array:
    warn_if_misaligned(X, y=y)
    labels = as_labels(y, n)
    require_same_type(labels, model.classes_)
    return labels


def _note_held_columns(ax: Axes, grid: Grid) -> None:
    if grid.holds_others:
        ax.set_title("Other columns at their median or mode", fontsize="medium")


def decision_regions(
    model: Any, X: Any, y: Any = None, *, features: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Colour the plane of two columns by the class that the model predicts there.

    Parameters
    ----------
    model : fitted classifier
    X : array-like or data frame
        Sets the ranges, and the values at which any other columns are held.
    y : array-like, optional
        Labels with which to draw the rows of X.
    features : pair of names or positions, optional
        The columns to draw, if the model has more than two.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import fastclf
    >>> X, y = [[0, 0], [1, 0], [0, 1]], ["a", "b", "c"]
    >>> fastclf.plot.decision_regions(fastclf.KNeighborsClassifier(1).fit(X, y), X, y).get_xlabel()
    'x0'
    """
    require_classifier(model)
    grid = Grid(model, X, features, 2)
    for label, levels in zip(grid.labels, grid.levels, strict=True):
        if levels is not None and levels != [False, True]:
            raise ValueError(f"{label!r} is a category. Name two numeric columns, or use probability_curve.")
    across, up = (_sweep(model, values) for values in grid.values)
    predicted = model.predict(grid.rows(*(axis.ravel() for axis in np.meshgrid(across, up))))
    predicted = as_labels(predicted, GRID_POINTS**2, "The prediction")
    actual = predicted[:0] if y is None else _labels(model, X, y, len(grid.values[0]))
    classes, codes = encode_labels(np.concatenate([predicted, actual, model.classes_]))
    ax, colours = axes(ax), palette(len(classes))
    image = colours[codes[: len(predicted)].reshape(len(up), len(across))]
    ax.imshow(image, extent=(*across[[0, -1]], *up[[0, -1]]), origin="lower", aspect="auto", alpha=0.25)
    if y is not None:
        of_rows = colours[codes[len(predicted) :][: len(actual)]]
        ax.scatter(grid.values[0], grid.values[1], c=of_rows, s=24, edgecolors="white", linewidths=0.5)
    add_legend(ax, [Patch(color=colour) for colour in colours], classes.tolist())
    ax.set(xlabel=as_text(grid.labels[0]), ylabel=as_text(grid.labels[1]))
    _note_held_columns(ax, grid)
    return ax


def _limits(model: Any, rows: Any, level: float | None) -> Array | None:
    """(rows, 2) for the second of two classes, if the model can give them."""
    if level is None or len(model.classes_) != 2 or not hasattr(model, "predict_interval"):
        return None
    try:
        return model.predict_interval(rows, level=level)
    except ValueError:  # it has no standard errors, as after an L1 penalty
        return None


def _along_numbers(ax: Axes, along: Array, shares: Array, values: Array, is_own: Array | None) -> list[Any]:
    count = shares.shape[1]
    if count == 2:
        if is_own is not None:
            ax.scatter(values, is_own[:, 1], color="0.3", s=20, alpha=0.5, linewidths=0)
        return ax.plot(along, shares[:, 1])
    lines = []
    for i, colour in enumerate(palette(count)):
        lines += ax.plot(along, shares[:, i], color=colour)
        if is_own is not None:
            own = values[is_own[:, i]]
            ax.scatter(own, np.full(len(own), -0.15 * (i + 1) / count), color=colour, marker="|")
    return lines


def _along_levels(
    ax: Axes, levels: list[Any], shares: Array, codes: Array, is_own: Array | None
) -> list[Any]:
    """A point for each level, and a cross for the share that was observed there."""
    drawn = range(shares.shape[1] == 2, shares.shape[1])
    lines, is_known = [], np.isfinite(codes)
    known = codes[is_known].astype(np.intp)
    for position, (i, colour) in enumerate(zip(drawn, palette(len(drawn)), strict=True)):
        places = dodged(len(levels), position, len(drawn))
        lines += ax.plot(places, shares[:, i], "o", color=colour)
        if is_own is not None:
            observed = np.bincount(known, is_own[is_known, i]) / np.bincount(known)
            shade = colour if len(drawn) > 1 else "0.3"
            ax.scatter(places, observed, color=shade, marker="x", linewidths=1, label="observed share")
    set_names(ax, [as_text(level) for level in levels], range(len(levels)))
    ax.set_xlim(-0.5, len(levels) - 0.5)
    return lines


def probability_curve(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    feature: Any = None,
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
        Labels with which to draw the rows of X: at 0 and 1 for two classes, else as a strip for each.
        For a category, a cross marks the share of each level's rows, whatever their other columns hold.
    feature : name or position, optional
        The column to draw, if the model has more than one. A category gets a point for each level.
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
    grid = Grid(model, X, None if feature is None else [feature], 1)
    [values], [levels], classes = grid.values, grid.levels, model.classes_
    if levels is not None and len(levels) > MAX_LEVELS_DRAWN:
        raise ValueError(
            f"{grid.labels[0]!r} has {len(levels):,} levels, but at most {MAX_LEVELS_DRAWN} can be drawn. "
            "Pass the rows of those that you want."
        )
    level = None if level is None else check_number("level", level, 0, 1, ends="()")
    along = _sweep(model, values) if levels is None else np.arange(len(levels))
    rows = grid.rows(along)
    shares, limits = model.predict_proba(rows), _limits(model, rows, level)
    is_own = None if y is None else _labels(model, X, y, len(values))[:, None] == classes
    ax = axes(ax)
    if levels is None:
        lines = _along_numbers(ax, along, shares, values, is_own)
    else:
        lines = _along_levels(ax, levels, shares, values, is_own)
    if len(classes) == 2:
        ax.axhline(0.5, **GUIDE)
        ax.set_ylabel(f"probability of {as_text(classes[1])}")
    else:
        names = classes.tolist()
        if levels is not None and is_own is not None:
            lines, names = (
                [*lines, Line2D([], [], color="0.3", marker="x", linestyle="")],
                [*names, "observed"],
            )
        add_legend(ax, lines, names, loc="upper center", ncols=3, **COMPACT)
        if ax.get_legend():
            ax.set_ylim(top=1.06 + 0.1 * math.ceil(len(names) / 3))  # room for it above the curves
        ax.set_ylabel("probability")
    if level is not None and limits is not None:
        style = {"color": lines[0].get_color(), "label": f"{100 * level:g}% interval"}
        if levels is None:
            ax.fill_between(along, *limits.T, alpha=0.2, linewidth=0, **style)
        else:
            ax.vlines(along, *limits.T, **style)
    if len(classes) == 2 and ax.get_legend_handles_labels()[0]:
        ax.legend(loc="best", fontsize="small", framealpha=1)
    ax.set(xlabel=as_text(grid.labels[0]), yticks=np.linspace(0, 1, 6))
    _note_held_columns(ax, grid)
    return ax
