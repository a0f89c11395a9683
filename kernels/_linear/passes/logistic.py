"""The passes of a logistic fit. Each reads X once, a panel at a time, and keeps nothing of its size.

`design` is `Dense`, `Sparse`, `Levels` or `ByColumn`, and `model` is a link: only the pair in use is
compiled. Each task adds to its own slot of the sums, and the caller adds the slots in order.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime.compile import Array, inlined, kernel
from ..._runtime.simd import aligned, convert, element, load, prefetch, put, splat, store
from ..gram import LANES, PANEL_ROWS, Round, Share, share_of
from .dense import Panel
from .links import apply_curvature, differentiate, pair_weights
from .panels import add_outer_products, add_rows, add_squares, block_count, fetch, multiply, widen_extent
from .tiles import BLOCK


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
    grams: Array  # (slots, pairs, ...): Z'WZ as the design packs it, with W from `pair_weights`
    extent: Array  # (slots, width): the largest |z| of each column
    totals: Array  # (slots, 1, width): the weighted sum of each column, found along with `extent`
    states: Array  # (panels, state rows, PANEL_ROWS): kept for `sum_products` and `sum_diagonal`


@inlined
def load_targets(targets: Targets, panel: Panel, labels: Array, weights: Array, scores: Array) -> None:
    """Rows past the end of the data get no weight."""
    codes, given, offset = targets
    first = panel.first
    if panel.length == PANEL_ROWS:
        for i in range(0, PANEL_ROWS, LANES):
            prefetch(codes, first + i + 2 * PANEL_ROWS)
            store(labels, i, convert(load(codes, first + i, LANES), np.float64))
            store(weights, i, load(given, first + i, LANES) if len(given) else splat(1.0, LANES))
    else:
        for i in range(PANEL_ROWS):
            labels[i] = weights[i] = 0.0
            if i < panel.length:
                labels[i], weights[i] = codes[first + i], given[first + i] if len(given) else 1.0
    for k in range(len(scores) if len(offset) else 0):
        for i in range(panel.length):
            at = k * PANEL_ROWS + i
            put(scores, at, element(scores, at) + element(offset, (first + i) * len(scores) + k))


@kernel
def sum_derivatives(task: int, split: Round, design: Any, targets: Targets, model: Any, sums: Sums) -> None:
    """The loss, its gradient and the blocks of its Hessian. A NaN or infinity in X spoils the gradient."""
    outputs, pairs, blocks = len(model.coef), sums.pairs, block_count(design)
    space, scratch = aligned(np.empty((blocks + 3, BLOCK))), aligned(np.empty((2 * outputs + 4, PANEL_ROWS)))
    strip, values = space[:2], space[2:]
    labels, weights, scores, own_state = (
        scratch[0],
        scratch[1],
        scratch[2 : 2 + outputs],
        scratch[2 + outputs :],
    )
    slot, part = task % split.slots, task // split.slots
    gradient, grams, extent, states = sums.gradient[slot], sums.grams[slot], sums.extent[slot], sums.states
    start, loss, is_weighted = split.first + slot * split.height, 0.0, len(targets.weights) > 0
    stop = min(len(targets.codes), start + split.height)
    for first in range(start, stop, PANEL_ROWS):
        panel = Panel(first, min(PANEL_ROWS, stop - first), values)
        state = states[first // PANEL_ROWS] if len(states) and part == 0 else own_state
        multiply(design, panel, model.coef, scores)
        load_targets(targets, panel, labels, weights, scores)
        loss += differentiate(model, labels, weights, is_weighted, scores, state)
        if part == 0:
            add_rows(design, model, panel, scores, gradient)
        if part == 0 and len(extent):
            widen_extent(design, panel, extent)
            add_rows(design, model, panel, scratch[1:2], sums.totals[slot])  # by the weights
        for pair in range(len(pairs)):
            share = Share(0.0, 1.0) if split.parts == 1 else share_of(part, split.parts, len(pairs), pair)
            if share.low < 1 and share.high > 0:
                pair_weights(model, state, pairs[pair, 0], pairs[pair, 1], weights)
                add_outer_products(design, panel, weights, strip, grams[pair], share)
    if part == 0:
        sums.loss[slot] += loss


@kernel
def sum_products(
    task: int, split: Round, n: int, design: Any, model: Any, states: Array, sums: Array
) -> None:
    """sums (slots, outputs, width) gains the Hessian, where `states` was filled, times `model.coef`."""
    values = aligned(np.empty((block_count(design) + 1, BLOCK)))
    scores, start = np.empty((len(model.coef), PANEL_ROWS)), split.first + task * split.height
    stop = min(n, start + split.height)
    for first in range(start, stop, PANEL_ROWS):
        panel = Panel(first, min(PANEL_ROWS, stop - first), values)
        multiply(design, panel, model.coef, scores)
        apply_curvature(model, states[first // PANEL_ROWS], scores)
        add_rows(design, model, panel, scores, sums[task])


@kernel
def sum_diagonal(
    task: int, split: Round, n: int, design: Any, model: Any, states: Array, sums: Array
) -> None:
    """sums (slots, 2, outputs, width) gains the first row and the diagonal of each class's own block."""
    values = aligned(np.empty((block_count(design) + 1, BLOCK)))
    weights, start = np.empty((len(model.coef), PANEL_ROWS)), split.first + task * split.height
    stop = min(n, start + split.height)
    for first in range(start, stop, PANEL_ROWS):
        panel = Panel(first, min(PANEL_ROWS, stop - first), values)
        fetch(design, panel)
        for k in range(len(weights)):
            pair_weights(model, states[first // PANEL_ROWS], k, k, weights[k])
        add_rows(design, model, panel, weights, sums[task, 0])
        add_squares(design, model, panel, weights, sums[task, 1])
