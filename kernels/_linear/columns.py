"""The passes of a logistic fit that uses few of its coefficients, over copies of their columns of Z.

Each copy is contiguous, and padded with zeros to whole panels. Values for each row of X are (outputs, rows),
padded likewise. Coefficient c multiplies copy `slots[c]` in the score of output `outputs[c]`.
"""

from typing import Any, NamedTuple

import numpy as np

from .._compile import Array, inlined, kernel, routine
from .._simd import aligned, element, fma, load, prefetch, put, splat, store, total
from .dense import Panel
from .dots import add_products
from .gram import LANES, PANEL_ROWS
from .links import ROWS, differentiate
from .logistic import Targets, load_targets
from .tiles import LINE

GATHERED_ROWS = PANEL_ROWS  # one task's share of a copy
GROUP = 3 * LANES  # the rows of the Hessian that one task sums
TILE_COLUMNS = 4  # twelve sums and four operands fill sixteen registers
CHUNK = 4 * PANEL_ROWS  # so many values of a group's weighted columns fit in L1, or nearly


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


@inlined
def _second_derivatives(state: Array, k: int, other: int, first: int, length: int, out: Array) -> None:
    """Of each row's loss, in the scores of two outputs. As in the links, 1 - p is never formed."""
    classes, padded = len(state) - 1, state.shape[1]
    for i in range(0, length, LANES):
        weight = load(state, classes * padded + first + i, LANES)
        if classes:
            partner = -load(state, other * padded + first + i, LANES)
            if other == k:
                partner = splat(0.0, LANES)
                for rival in range(classes):
                    if rival != k:
                        partner += load(state, rival * padded + first + i, LANES)
            weight *= load(state, k * padded + first + i, LANES) * partner
        store(out, i, weight)


@inlined
def _add_to_row(sums: Array, row: int, vectors: Any) -> None:
    for part in range(3):
        at = row * GROUP + part * LANES
        store(sums, at, load(sums, at, LANES) + vectors[part])


@routine
def _add_tile(
    weighted: Array, length: int, chosen: Chosen, first: int, left: int, last: int, sums: Array
) -> None:
    """sums[c] += copy c's `length` values from `first`, times `weighted`, for a tile's c up to `last`."""
    copies, slots, _ = chosen
    width, zero = copies.shape[1], splat(0.0, LANES)
    start0, start1 = slots[left] * width + first, slots[min(left + 1, last)] * width + first
    start2, start3 = slots[min(left + 2, last)] * width + first, slots[min(left + 3, last)] * width + first
    sums0 = sums1 = sums2 = sums3 = (zero, zero, zero)
    for i in range(length):
        at = i * GROUP
        own = (
            load(weighted, at, LANES),
            load(weighted, at + LANES, LANES),
            load(weighted, at + 2 * LANES, LANES),
        )
        sums0 = add_products(element(copies, start0 + i), own, sums0)
        sums1 = add_products(element(copies, start1 + i), own, sums1)
        sums2 = add_products(element(copies, start2 + i), own, sums2)
        sums3 = add_products(element(copies, start3 + i), own, sums3)
    _add_to_row(sums, left, sums0)
    if left + 1 <= last:
        _add_to_row(sums, left + 1, sums1)
    if left + 2 <= last:
        _add_to_row(sums, left + 2, sums2)
    if left + 3 <= last:
        _add_to_row(sums, left + 3, sums3)


@kernel
def hessian_rows(task: int, groups: Array, runs: Array, chosen: Chosen, state: Array, hessian: Array) -> None:
    """Fill the rows from groups[task, 0] to groups[task, 1], up to the diagonal, and their mirror image.

    The coefficients from runs[r] to runs[r + 1] share an output, and a group lies within one such run.
    """
    (copies, slots, outputs), top, bottom = chosen, groups[task, 0], groups[task, 1]
    width, padded = copies.shape[1], state.shape[1]
    own, weighted = aligned(np.zeros((CHUNK + 1, GROUP))), aligned(np.empty((CHUNK + 1, GROUP)))
    weights, sums = np.empty(CHUNK), np.zeros((bottom, GROUP))
    for first in range(0, padded, CHUNK):
        length = min(CHUNK, padded - first)
        for r in range(bottom - top):
            source = slots[top + r] * width + first
            for i in range(length):
                put(own, i * GROUP + r, element(copies, source + i))
        for run in range(len(runs) - 1):
            start, last = runs[run], min(runs[run + 1], bottom) - 1
            if start > last:
                break
            _second_derivatives(state, outputs[top], outputs[start], first, length, weights)
            for i in range(length):
                for at in range(i * GROUP, (i + 1) * GROUP, LANES):
                    store(weighted, at, load(own, at, LANES) * element(weights, i))
            for left in range(start, last + 1, TILE_COLUMNS):
                _add_tile(weighted, length, chosen, first, left, last, sums)
    for c in range(bottom):
        for r in range(max(top, c), bottom):
            hessian[r, c] = hessian[c, r] = sums[c, r - top]
