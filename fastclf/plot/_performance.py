"""Pictures of how well a classifier does on rows whose labels are known."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastclf._core.parameters import check_integer
from fastclf._core.scores.class_scores import ClassScores
from fastclf._core.scores.probabilities import Calibration
from fastclf._core.scores.ranking import Ranking
from fastclf._core.targets import require_aligned
from fastclf._linear.linear_model import refuse_offset
from fastclf._selection.estimators import require_classifier
from fastclf._selection.evaluation import evaluate, predictions_and_labels
from fastclf.kernels._runtime.compile import Array

from ._canvas import GUIDE, add_legend, as_text, axes, set_names

MAX_COUNTED_CLASSES = 15  # with more, the counts in a confusion matrix would overlap
Z_95 = 1.959963984540054  # the normal distribution's 97.5th percentile


def _against_the_rest(model: Any, X: Any, y: Any, name: Any, picture: str) -> list[tuple[Any, Array, Array]]:
    """Each curve's name, which rows are of its class, and their scores."""
    refuse_offset(model, picture)
    require_aligned(X, y=y)
    _, actual = predictions_and_labels(model, X, y)
    classes = list(ClassScores(model, X, actual).against_the_rest())
    if not classes:
        raise ValueError(f"{picture} needs a model that scores each class, and two of its classes in y.")
    if name is None:
        return classes
    return [(name if len(classes) == 1 else f"{name}: {label}", *rest) for label, *rest in classes]  # type: ignore[misc]


def _name_curves(ax: Axes, kind: str, place: str) -> None:
    """Those of models drawn here earlier too. Colours come from the Axes' cycle, so they differ."""
    lines = [line for line in ax.lines if line.get_gid() == kind]
    add_legend(ax, lines, [line.get_label() for line in lines], loc=place)


def roc_curve(model: Any, X: Any, y: Any, *, name: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the ROC curve of the second class, or of each of several against the rest.

    Parameters
    ----------
    model : fitted classifier with `predict_proba` or `decision_function`
    X : array-like, sparse matrix or data frame
    y : array-like
    name : str, optional
        Of the model, for the legend, when several are drawn on one Axes.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import fastclf
    >>> X, y = [[1], [2], [3], [4]], ["fail", "pass", "fail", "pass"]
    >>> ax = fastclf.plot.roc_curve(fastclf.LogisticRegression().fit(X, y), X, y)
    >>> ax.get_legend().get_texts()[0].get_text()
    'pass (AUC 0.750)'
    """
    classes = _against_the_rest(model, X, y, name, "A ROC curve")
    ax = axes(ax)
    for label, is_positive, scores in classes:
        ranking = Ranking.of(is_positive, scores)
        ax.plot(*ranking.roc_points(), label=f"{label} (AUC {ranking.roc_auc():.3f})", gid="roc")
    _name_curves(ax, "roc", "lower right")
    ax.axline((0, 0), (1, 1), **GUIDE)
    ax.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
    return ax


def precision_recall(model: Any, X: Any, y: Any, *, name: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw precision against recall for the second class, or for each of several against the rest.

    A dotted line marks the class's share of the rows, which is the precision of guessing.

    Parameters
    ----------
    model : fitted classifier with `predict_proba` or `decision_function`
    X : array-like, sparse matrix or data frame
    y : array-like
    name : str, optional
        Of the model, for the legend, when several are drawn on one Axes.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import fastclf
    >>> X, y = [[1], [2], [3], [4]], ["fail", "pass", "fail", "pass"]
    >>> ax = fastclf.plot.precision_recall(fastclf.LogisticRegression().fit(X, y), X, y)
    >>> ax.get_legend().get_texts()[0].get_text()
    'pass (average precision 0.833)'
    """
    classes = _against_the_rest(model, X, y, name, "A precision-recall curve")
    ax = axes(ax)
    for label, is_positive, scores in classes:
        ranking = Ranking.of(is_positive, scores)
        recall, precision = ranking.recall_and_precision()
        entry = f"{label} (average precision {ranking.average_precision():.3f})"
        # In steps, so that the area under them is the average precision.
        steps = np.append(0, recall), np.append(precision[0], precision)
        [line] = ax.plot(*steps, drawstyle="steps-pre", label=entry, gid="precision-recall")
        ax.axhline(is_positive.mean(), **GUIDE).set_color(line.get_color())
    ax.set(xlabel="recall", ylabel="precision", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    _name_curves(ax, "precision-recall", "best")
    return ax


def calibration(
    model: Any, X: Any, y: Any, *, bins: int = 10, name: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw how often the second class, or each of several, occurs against its predicted probability.

    Probabilities that can be taken at their word lie on the diagonal. Each bar is a 95% Wilson interval.

    Parameters
    ----------
    model : fitted classifier with `predict_proba`
    X : array-like, sparse matrix or data frame
        Rows that the model was not fitted on, since it will look well calibrated on those.
    y : array-like
    bins : int, default=10
        How many groups of about equally many rows to draw. Equal probabilities stay in one group.
    name : str, optional
        Of the model, for the legend, when several are drawn on one Axes.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import fastclf
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["fail", "fail", "pass", "fail", "pass", "pass"]
    >>> ax = fastclf.plot.calibration(fastclf.LogisticRegression().fit(X, y), X, y, bins=2)
    >>> ax.lines[0].get_ydata().round(2)
    array([0.33, 0.67])
    """
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"{type(model).__name__} gives no probabilities to draw.")
    bins, classes = check_integer("bins", bins), _against_the_rest(model, X, y, name, "A calibration curve")
    ax = axes(ax)
    for label, is_positive, probabilities in classes:
        groups = Calibration.of(is_positive, probabilities, min(bins, len(is_positive)))
        entry = f"{label} (Brier score {np.mean(np.square(probabilities - is_positive)):.3f})"
        [line] = ax.plot(
            groups.predicted, groups.observed, "o-", markersize=4, label=entry, gid="calibration"
        )
        ax.vlines(groups.predicted, *groups.limits(Z_95), color=line.get_color(), linewidth=1, alpha=0.6)
    _name_curves(ax, "calibration", "upper left")
    top = min(1.0, max(ax.dataLim.max))  # a rare class would otherwise sit in one corner
    ax.axline((0, 0), slope=1, **GUIDE)
    limits = (-0.02 * top, 1.02 * top)
    ax.set(xlabel="predicted probability", ylabel="observed share", xlim=limits, ylim=limits, aspect="equal")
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
    ax, names = axes(ax), [as_text(label) for label in report.classes]
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(names) <= MAX_COUNTED_CLASSES:
        for (row, column), count in np.ndenumerate(report.confusion):
            colour = "white" if shares[row, column] > 0.55 else "black"
            ax.text(column, row, f"{count:,}", color=colour, ha="center", va="center")
    else:
        ax.figure.colorbar(image, ax=ax, label="share of the actual class")
    ticks = range(0, len(names), 1 + len(names) // 31)
    names = [names[i] for i in ticks]
    set_names(ax, names, ticks)
    ax.set_yticks(ticks, names)
    ax.set(xlabel="predicted", ylabel="actual")
    return ax
