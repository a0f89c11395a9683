"""The picture of a classifier's predictions over two of its columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from fastclf._core.targets import as_labels, encode_labels
from fastclf._linear.linear_model import refuse_offset
from fastclf._selection.estimators import require_classifier

from ._canvas import add_legend, as_text, axes, palette
from ._grid import GRID_POINTS, Grid, checked_labels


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
    refuse_offset(model, "decision_regions")
    grid = Grid(model, X, features, 2)
    for label, levels in zip(grid.labels, grid.levels, strict=True):
        if levels is not None and levels != [False, True]:
            raise ValueError(f"{label!r} is a category. Name two numeric columns, or use probability_curve.")
    across, up = grid.sweep(0), grid.sweep(1)
    predicted = model.predict(grid.rows(*(axis.ravel() for axis in np.meshgrid(across, up))))
    predicted = as_labels(predicted, GRID_POINTS**2, "The prediction")
    actual = predicted[:0] if y is None else checked_labels(model, X, y, len(grid.values[0]))
    classes, codes = encode_labels(np.concatenate([predicted, actual, model.classes_]))
    ax, colours = axes(ax), palette(len(classes))
    image = colours[codes[: len(predicted)].reshape(len(up), len(across))]
    ax.imshow(image, extent=(*across[[0, -1]], *up[[0, -1]]), origin="lower", aspect="auto", alpha=0.25)
    if y is not None:
        of_rows = colours[codes[len(predicted) :][: len(actual)]]
        ax.scatter(grid.values[0], grid.values[1], c=of_rows, s=24, edgecolors="white", linewidths=0.5)
    add_legend(ax, [Patch(color=colour) for colour in colours], classes.tolist())
    ax.set(xlabel=as_text(grid.labels[0]), ylabel=as_text(grid.labels[1]))
    grid.note_held_columns(ax)
    return ax
