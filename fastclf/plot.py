"""Pictures of fitted models. Each function draws on the Axes `ax`, or on a new one, and returns it.

Needs matplotlib, from the `plot` extra.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._errors import missing_extra
from ._input.targets import as_labels, encode_labels
from ._selection import metrics
from ._selection.estimators import is_classifier, require_classifier
from ._selection.evaluation import ClassScores, evaluate, predictions_and_labels
from ._selection.grids import Grid
from .kernels._compile import Array

try:
    import matplotlib as mpl
    from matplotlib.axes import Axes
    from matplotlib.patches import Patch
except ImportError as error:
    raise missing_extra("fastclf.plot", "plot", error) from error

__all__ = [
    "coefficients",
    "confusion_matrix",
    "decision_regions",
    "error_against_k",
    "probability_curve",
    "roc_curve",
]

_GRID_POINTS = 300  # along each axis
_MARGIN = 0.05  # of a column's range, beyond its extremes
_MAX_LEGEND_CLASSES = 12
_MAX_COUNTED_CLASSES = 15  # with more, the counts in a confusion matrix would overlap
_GUIDE: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 1, "zorder": 1}
_COMPACT: dict[str, Any] = {"frameon": False, "fontsize": "small", "columnspacing": 1, "handlelength": 1}


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # chooses a window system, which a caller with its own Axes may not want

    return pyplot.subplots(layout="constrained")[1]


def _text(value: Any) -> str:
    """A user's label, kept from being read as a formula between dollar signs."""
    return str(value).replace("$", r"\$")


def _colours(count: int) -> Array:
    if count <= 10:
        return mpl.colormaps["tab10"](np.arange(count))
    return mpl.colormaps["turbo"](np.linspace(0.05, 0.95, count))


def _legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any], **placement: Any) -> None:
    if 1 <= len(handles) <= _MAX_LEGEND_CLASSES:
        ax.legend(handles, [_text(label) for label in labels], **placement)


def _sweep(values: Array) -> Array:
    margin = _MARGIN * (np.ptp(values) or 1)
    return np.linspace(values.min() - margin, values.max() + margin, _GRID_POINTS)


def _note_held_columns(ax: Axes, grid: Grid) -> None:
    if grid.holds_others:
        ax.set_title("Other columns at their median or mode", fontsize="medium")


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
    ax, order = _axes(ax), np.argsort(model.candidates_)
    for errors, label in ((model.train_errors_, "training"), (model.cv_errors_, "validation")):
        ax.plot(model.candidates_[order], errors[order], marker=".", label=label)
    ax.axvline(model.n_neighbors_, label=f"chosen: k = {model.n_neighbors_}", **_GUIDE)
    ax.set(xlabel="neighbours, k", ylabel="error rate" if is_classifier(model) else "mean squared error")
    ax.locator_params("x", integer=True)
    ax.legend()
    return ax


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
    across, up = map(_sweep, grid.values)
    predicted = model.predict(grid.rows(*(axis.ravel() for axis in np.meshgrid(across, up))))
    predicted = as_labels(predicted, _GRID_POINTS**2, "The prediction")
    actual = predicted[:0] if y is None else as_labels(y, len(grid.values[0]))
    classes, codes = encode_labels(np.concatenate([predicted, actual, model.classes_]))
    ax, colours = _axes(ax), _colours(len(classes))
    image = colours[codes[: len(predicted)].reshape(len(up), len(across))]
    ax.imshow(image, extent=(*across[[0, -1]], *up[[0, -1]]), origin="lower", aspect="auto", alpha=0.25)
    if y is not None:
        of_rows = colours[codes[len(predicted) :][: len(actual)]]
        ax.scatter(grid.values[0], grid.values[1], c=of_rows, s=24, edgecolors="white", linewidths=0.5)
    _legend(ax, [Patch(color=colour) for colour in colours], classes.tolist())
    ax.set(xlabel=_text(grid.labels[0]), ylabel=_text(grid.labels[1]))
    _note_held_columns(ax, grid)
    return ax


def probability_curve(
    model: Any, X: Any, y: Any = None, *, feature: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the predicted probability along one column: of the second class, or of each of several.

    Parameters
    ----------
    model : fitted classifier with `predict_proba`
    X : array-like or data frame
        Sets the range, and the values at which any other columns are held.
    y : array-like, optional
        Labels with which to draw the rows of X: at 0 and 1 for two classes, else as a strip for each.
    feature : name or position, optional
        The column to draw, if the model has more than one.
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
    [values] = grid.values
    along = _sweep(values)
    probabilities = model.predict_proba(grid.rows(along))
    actual = None if y is None else as_labels(y, len(values))
    ax, classes = _axes(ax), model.classes_
    if len(classes) == 2:
        ax.plot(along, probabilities[:, 1])
        ax.axhline(0.5, **_GUIDE)
        if actual is not None:
            ax.scatter(values, actual == classes[1], color="0.3", s=20, alpha=0.5, linewidths=0)
        ax.set_ylabel(f"probability of {_text(classes[1])}")
    else:
        lines = []
        for i, colour in enumerate(_colours(len(classes))):
            lines += ax.plot(along, probabilities[:, i], color=colour)
            if actual is not None:
                own = values[actual == classes[i]]
                ax.scatter(own, np.full(len(own), -0.15 * (i + 1) / len(classes)), color=colour, marker="|")
        _legend(ax, lines, classes, loc="upper center", ncols=3, **_COMPACT)
        if ax.get_legend():
            ax.set_ylim(top=1.06 + 0.1 * math.ceil(len(classes) / 3))  # room for it above the curves
        ax.set_ylabel("probability")
    ax.set(xlabel=_text(grid.labels[0]), yticks=np.linspace(0, 1, 6))
    _note_held_columns(ax, grid)
    return ax


def coefficients(model: Any, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """Draw each coefficient but the intercept, with its confidence interval.

    A hollow point has no interval: its term is separated or collinear, or the fit has an L1 penalty.

    Parameters
    ----------
    model : fitted LogisticRegression or LinearRegression
    level : float, default=0.95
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
    summary, first = model.summary(level=level), int(model.fit_intercept)
    terms = summary.terms[first:]
    estimates = np.atleast_2d(summary.coef)[:, first:]
    intervals = np.reshape(summary.conf_int, (len(estimates), -1, 2))[:, first:]
    ax, lines = _axes(ax), []
    for i, colour in enumerate(_colours(len(estimates))):
        heights = np.arange(len(terms)) + 0.7 * ((i + 0.5) / len(estimates) - 0.5)
        known = np.isfinite(intervals[i]).all(axis=1)
        ax.hlines(heights[known], *intervals[i][known].T, color=colour)
        lines += ax.plot(estimates[i][known], heights[known], "o", color=colour, markersize=5)
        ax.plot(estimates[i][~known], heights[~known], "o", color=colour, markersize=5, fillstyle="none")
    if len(lines) > 1:
        labels = [f"output {i}" for i in range(len(lines))]
        if is_classifier(model):
            labels = [f"{label} against {model.classes_[0]}" for label in model.classes_[1:]]
        # Above the Axes, since intervals can fill all of it.
        _legend(ax, lines, labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, **_COMPACT)
    ax.axvline(0, **_GUIDE)
    ax.set_yticks(np.arange(len(terms)), [_text(term) for term in terms])
    with_interval = f", with its {100 * level:g}% interval" if np.isfinite(intervals).any() else ""
    ax.set(ylim=(len(terms) - 0.5, -0.5), xlabel=f"coefficient{with_interval}")
    return ax


def roc_curve(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the ROC curve of the second class, or of each of several against the rest.

    Parameters
    ----------
    model : fitted classifier with `predict_proba` or `decision_function`
    X : array-like, sparse matrix or data frame
    y : array-like
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import fastclf
    >>> X, y = [[1], [2], [3], [4]], ["fail", "pass", "fail", "pass"]
    >>> ax = fastclf.plot.roc_curve(fastclf.LogisticRegression().fit(X, y), X, y)
    >>> ax.get_legend().get_texts()[0].get_text()
    'pass (AUC 0.750)'
    """
    _, actual = predictions_and_labels(model, X, y)
    curves = list(ClassScores(model, X).roc_curves(actual))
    if not curves:
        raise ValueError("A ROC curve needs a model that scores each class, and two of its classes in y.")
    ax = _axes(ax)
    # Colours come from the Axes' cycle, so that a second model drawn here differs from the first.
    for label, points in curves:
        ax.plot(*points, label=f"{label} (AUC {metrics.area(points):.3f})")[0].set_gid("roc")
    lines = [line for line in ax.lines if line.get_gid() == "roc"]
    _legend(ax, lines, [line.get_label() for line in lines], loc="lower right")
    ax.axline((0, 0), (1, 1), **_GUIDE)
    ax.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
    return ax


def confusion_matrix(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how often each actual class (down) was predicted as each class (across).

    Cells are shaded by their share of the actual class, so that a rare class shows as well as a common one.

    Parameters
    ----------
    model : fitted classifier
    X : array-like, sparse matrix or data frame
    y : array-like
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import fastclf
    >>> model = fastclf.KNeighborsClassifier(1).fit([[0], [10]], ["a", "b"])
    >>> ax = fastclf.plot.confusion_matrix(model, [[1], [4], [9]], ["a", "b", "b"])
    >>> [text.get_text() for text in ax.texts]
    ['1', '0', '1', '1']
    """
    require_classifier(model)
    report = evaluate(model, X, y)
    shares = report.confusion / np.maximum(report.support, 1)[:, None]
    ax, names = _axes(ax), [_text(label) for label in report.classes]
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(names) <= _MAX_COUNTED_CLASSES:
        for (row, column), count in np.ndenumerate(report.confusion):
            colour = "white" if shares[row, column] > 0.55 else "black"
            ax.text(column, row, f"{count:,}", color=colour, ha="center", va="center")
    else:
        ax.figure.colorbar(image, ax=ax, label="share of the actual class")
    ticks = range(0, len(names), 1 + len(names) // 31)
    names = [names[i] for i in ticks]
    is_crowded = len(names) * (max(map(len, names)) + 1) > 50
    ax.set_xticks(ticks, names, rotation=90 if is_crowded else 0)
    ax.set_yticks(ticks, names)
    ax.set(xlabel="predicted", ylabel="actual")
    return ax
