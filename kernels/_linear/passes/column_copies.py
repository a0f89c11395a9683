"""The passes of a logistic fit that uses few of its coefficients, over copies of their columns of Z.

Each copy is contiguous, and padded with zeros to whole panels. Values for each row of X are (outputs, rows),
padded likewise. Coefficient c multiplies copy `slots[c]` in the score of output `outputs[c]`.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime.compile import Array, inlined, kernel
from ..._runtime.simd import element, fma, load, prefetch, put, splat, store, total
from ..gram import PANEL_ROWS
from .dense import Panel
from .links import ROWS, differentiate
from .logistic import Targets, load_targets
from .tiles import LINE

GATHERED_ROWS = PANEL_ROWS  # one task's share of a copy


class Chosen(NamedTuple):
    copies: Array
    slots: Array
    outputs: Array


class Fitted(NamedTuple):
    """What `column_derivatives` fills."""

    loss: Array  # (tasks,)
    gradient: Array  # (tasks, coefficients)
    residuals: Array  # (outputs, rows): the derivative of the loss in each score
    state: Array  # (state rows, rows), as the link defines it


@kernel
def gather(task: int, X: Array, columns: Array, centre: Array, gain: Array, copies: Array) -> None:
    """copies[c] = (X[:, columns[c]] - centre[c]) * gain[c], for this task's rows."""
    (n, d), first = X.shape, task * GATHERED_ROWS
    for c in range(len(columns)):
        upcoming = columns[min(c + 1, len(columns) - 1)]
        for i in range(first, min(n, first + GATHERED_ROWS)):
            prefetch(X, i * d + upcoming)
            z = (element(X, i * d + columns[c]) - centre[c]) * gain[c]
            put(copies, c * copies.shape[1] + i, z)


@inlined
def _copy_panel(source: Array, start: int, target: Array, place: int) -> None:
    for k in range(len(target)):
        for i in range(0, PANEL_ROWS, ROWS):
            store(
                target, k * target.shape[1] + place + i, load(source, k * source.shape[1] + start + i, ROWS)
            )


@kernel
def column_derivatives(
    task: int, height: int, chosen: Chosen, theta: Array, targets: Targets, link: Any, fitted: Fitted
) -> None:
    """For `height` rows, a multiple of a panel's. Of `link.coef`, only the length matters."""
    (copies, slots, outputs), residuals = chosen, fitted.residuals
    first, width, padded = task * height, copies.shape[1], residuals.shape[1]
    stop, n, loss = min(padded, first + height), len(targets.codes), 0.0
    for c in range(len(theta)):
        source, target, factor = slots[c] * width, outputs[c] * padded, theta[c]
        upcoming = slots[min(c + 1, len(theta) - 1)] * width
        for i in range(first, stop if factor != 0 else first, ROWS):
            for line in range(0, ROWS, LINE):
                prefetch(copies, upcoming + i + line)
            store(
                residuals,
                target + i,
                fma(load(copies, source + i, ROWS), factor, load(residuals, target + i, ROWS)),
            )

    scores, state = np.empty((len(residuals), PANEL_ROWS)), np.empty((len(fitted.state), PANEL_ROWS))
    labels, weights = np.empty(PANEL_ROWS), np.empty(PANEL_ROWS)
    for top in range(first, stop, PANEL_ROWS):
        _copy_panel(residuals, top, scores, 0)
        load_targets(targets, Panel(top, min(PANEL_ROWS, n - top), scores), labels, weights, scores)
        loss += differentiate(link, labels, weights, len(targets.weights) > 0, scores, state)
        _copy_panel(scores, 0, residuals, top)
        _copy_panel(state, 0, fitted.state, top)
    fitted.loss[task] = loss

    for c in range(len(theta)):
        source, target, sums = slots[c] * width, outputs[c] * padded, splat(0.0, ROWS)
        for i in range(first, stop, ROWS):
            sums = fma(load(copies, source + i, ROWS), load(residuals, target + i, ROWS), sums)
        fitted.gradient[task, c] = total(sums)
