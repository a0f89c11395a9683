"""The passes of a logistic fit. Each reads X once, a panel at a time, and keeps nothing of its size.

`design` is `Dense` or `Sparse`, and `model` is `Binary` or `Softmax`: only the pair in use is compiled.
Each task adds to its own slot of the sums, and the caller adds the slots in order.
"""

from typing import Any, NamedTuple

import numpy as np

from .._compile import Array, by_type, kernel, routine
from .gram import PANEL_ROWS, STRIP, Round
from .links import apply_curvature, differentiate, pair_weights
from .panels import (
    Panel,
    Sparse,
    add_outer_products,
    add_rows,
    add_squares,
    fetch,
    multiply,
    widen_extent,
)


class Targets(NamedTuple):
    """Each row's class. `weights` (rows,) and `offset` (rows, outputs) have no rows if there are none."""

    codes: Array
    weights: Array
    offset: Array


class Sums(NamedTuple):
    """What `sum_derivatives` adds to. Leave a part empty, and its work is skipped."""

    loss: Array  # (slots,)
    gradient: Array  # (slots, outputs, width)
    pairs: Array  # (pairs, 2), of classes
    grams: Array  # (slots, pairs, width, width): lower triangles of Z'WZ, with W from `pair_weights`
    extent: Array  # (slots, width): the largest |z| of each column
    states: Array  # (panels, state rows, PANEL_ROWS): kept for `sum_products` and `sum_diagonal`


@by_type
def _panel_width(design: Any) -> int:
    return len(design.centring.gain)


@_panel_width.register(Sparse)
def _(design: Any) -> int:
    return 0


@routine
def _load_targets(targets: Targets, panel: Panel, labels: Array, weights: Array, scores: Array) -> None:
    """Rows past the end of the data get no weight."""
    first, stop = panel.first, panel.first + panel.length
    codes, given, offset = targets.codes[first:stop], targets.weights[first:stop], targets.offset[first:stop]
    for i in range(len(codes)):
        labels[i], weights[i] = codes[i], 1.0
    for i in range(len(given)):
        weights[i] = given[i]
    for i in range(len(codes), PANEL_ROWS):
        labels[i] = weights[i] = 0.0
    for i in range(len(offset)):
        for k in range(len(scores)):
            scores[k, i] += offset[i, k]


@kernel
def sum_derivatives(task: int, split: Round, design: Any, targets: Targets, model: Any, sums: Sums) -> None:
    """The loss, its gradient and the blocks of its Hessian. A NaN or infinity in X spoils the gradient."""
    values, strip = np.empty((PANEL_ROWS, _panel_width(design))), np.empty((PANEL_ROWS, STRIP))
    outputs, pairs = len(model.coef), sums.pairs
    scores, scratch = np.empty((outputs, PANEL_ROWS)), np.empty((outputs + 3, PANEL_ROWS))
    labels, weights, own_state = scratch[0], scratch[1], scratch[2:]
    gradient, grams, extent, states = sums.gradient[task], sums.grams[task], sums.extent[task], sums.states
    start, loss = split.first + task * split.height, 0.0
    stop = min(len(targets.codes), start + split.height)
    for first in range(start, stop, PANEL_ROWS):
        panel = Panel(first, min(PANEL_ROWS, stop - first), values)
        state = states[first // PANEL_ROWS] if len(states) else own_state
        fetch(design, panel)
        multiply(design, panel, model.coef, scores)
        _load_targets(targets, panel, labels, weights, scores)
        loss += differentiate(model, labels, weights, scores, state)
        add_rows(design, panel, scores, gradient)
        for pair in range(len(pairs)):
            pair_weights(model, state, pairs[pair, 0], pairs[pair, 1], weights)
            add_outer_products(design, panel, weights, strip, grams[pair])
        if len(extent):
            widen_extent(design, panel, extent)
    sums.loss[task] += loss


@kernel
def sum_products(
    task: int, split: Round, n: int, design: Any, model: Any, states: Array, sums: Array
) -> None:
    """sums (slots, outputs, width) gains the Hessian, where `states` was filled, times `model.coef`."""
    values, scores = np.empty((PANEL_ROWS, _panel_width(design))), np.empty((len(model.coef), PANEL_ROWS))
    start = split.first + task * split.height
    stop = min(n, start + split.height)
    for first in range(start, stop, PANEL_ROWS):
        panel = Panel(first, min(PANEL_ROWS, stop - first), values)
        fetch(design, panel)
        multiply(design, panel, model.coef, scores)
        apply_curvature(model, states[first // PANEL_ROWS], scores)
        add_rows(design, panel, scores, sums[task])


@kernel
def sum_diagonal(
    task: int, split: Round, n: int, design: Any, model: Any, states: Array, sums: Array
) -> None:
    """sums (slots, 2, outputs, width) gains the first row and the diagonal of each class's own block."""
    values, weights = np.empty((PANEL_ROWS, _panel_width(design))), np.empty((len(model.coef), PANEL_ROWS))
    start = split.first + task * split.height
    stop = min(n, start + split.height)
    for first in range(start, stop, PANEL_ROWS):
        panel = Panel(first, min(PANEL_ROWS, stop - first), values)
        fetch(design, panel)
        for k in range(len(weights)):
            pair_weights(model, states[first // PANEL_ROWS], k, k, weights[k])
        add_rows(design, panel, weights, sums[task, 0])
        add_squares(design, panel, weights, sums[task, 1])
