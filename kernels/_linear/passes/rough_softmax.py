"""A pass over dense rows with many classes whose two products are in float32. It only steers a fit.

Rows are centred and scaled in float64, and so are the probabilities found from the scores.
"""

from typing import Any

import numpy as np

from ..._runtime.compile import Array, inlined, kernel, routine
from ..._runtime.simd import aligned, convert, element, load, load_first, put, select, splat, store
from ..dots import add_products
from ..gram import LANES, PANEL_ROWS, Round
from .column_hessian import LEAST_FLOAT32_WEIGHT
from .dense import Dense, Panel, add_to_intercepts
from .links import Softmax, differentiate
from .logistic import Targets, load_targets
from .tiles import prefetch_far

NARROW_LANES = 2 * LANES
TILE_ROWS, TILE_VECTORS = 4, 3  # twelve sums and four operands fill sixteen registers
TILE_WIDTH = TILE_VECTORS * NARROW_LANES
CHUNK = 128  # columns, whose slopes for one tile of classes fit in L1


@inlined
def _add_to_row(c: Array, at: int, vectors: Any) -> None:
    for part in range(TILE_VECTORS):
        position = at + part * NARROW_LANES
        store(c, position, load(c, position, NARROW_LANES) + vectors[part])


@inlined
def _add_tile(c: Array, a: Array, b: Array, top: int, left: int, inner: range, upcoming: Any) -> None:
    """The tile of c at (top, left) gains a[:, inner] @ b[inner]. Meanwhile `upcoming` is prefetched."""
    X, ahead, pace = upcoming
    zero, a_width = splat(np.float32(0), NARROW_LANES), a.shape[1]
    sums0 = sums1 = sums2 = sums3 = (zero, zero, zero)
    for i in inner:
        prefetch_far(X, ahead + i * pace)
        at, factor = i * b.shape[1] + left, top * a_width + i
        row = (
            load(b, at, NARROW_LANES),
            load(b, at + NARROW_LANES, NARROW_LANES),
            load(b, at + 2 * NARROW_LANES, NARROW_LANES),
        )
        sums0 = add_products(element(a, factor), row, sums0)
        sums1 = add_products(element(a, factor + a_width), row, sums1)
        sums2 = add_products(element(a, factor + 2 * a_width), row, sums2)
        sums3 = add_products(element(a, factor + 3 * a_width), row, sums3)
    at = top * c.shape[1] + left
    _add_to_row(c, at, sums0)
    _add_to_row(c, at + c.shape[1], sums1)
    _add_to_row(c, at + 2 * c.shape[1], sums2)
    _add_to_row(c, at + 3 * c.shape[1], sums3)


@routine
def _load_rows(design: Dense, panel: Panel, Z: Array) -> None:
    """Rows past the panel's length stay as they were: they have no weight."""
    X, (centre, gain, _), d = design.X, design.centring, design.X.shape[1]
    for i in range(panel.length):
        for j in range(0, d, LANES):
            at = (panel.first + i) * d + j
            x = convert(load(X, at, LANES) if j + LANES <= d else load_first(X, at, d - j, LANES), np.float64)
            z = (x - load(centre, 1 + j, LANES)) * load(gain, 1 + j, LANES)
            store(Z, i * Z.shape[1] + j, convert(z, np.float32))


@routine
def _score(design: Dense, Z: Array, slopes: Array, coef: Array, by_row: Array, scores: Array) -> None:
    d = design.X.shape[1]
    for at in range(0, by_row.size, NARROW_LANES):
        store(by_row, at, splat(np.float32(0), NARROW_LANES))
    for left in range(0, len(coef), TILE_WIDTH):
        for start in range(0, d, CHUNK):
            columns = range(start, min(d, start + CHUNK))
            for top in range(0, PANEL_ROWS, TILE_ROWS):
                _add_tile(by_row, Z, slopes, top, left, columns, (Z, 0, 0))
    for k in range(len(coef)):
        intercept = element(coef, k * coef.shape[1])
        for i in range(PANEL_ROWS):
            put(scores, k * PANEL_ROWS + i, element(by_row, i * by_row.shape[1] + k) + intercept)


@routine
def _add_rows(design: Dense, panel: Panel, Z: Array, residuals: Array, narrow: Array, sums: Array) -> None:
    """sums += residuals Z. Meanwhile the next panel's rows are fetched."""
    for at in range(0, residuals.size, LANES):
        residual = load(residuals, at, LANES)
        store(narrow, at, convert(select(abs(residual) < LEAST_FLOAT32_WEIGHT, 0.0, residual), np.float32))
    d = design.X.shape[1]
    ahead, pace = (panel.first + PANEL_ROWS) * d, -(-TILE_WIDTH * TILE_ROWS // len(sums))
    for left in range(0, d, TILE_WIDTH):
        for top in range(0, len(sums), TILE_ROWS):
            _add_tile(sums, narrow, Z, top, left, range(PANEL_ROWS), (design.X, ahead, pace))
            ahead += pace * PANEL_ROWS


@kernel
def sum_rough_gradient(
    task: int,
    split: Round,
    design: Dense,
    targets: Targets,
    model: Softmax,
    slopes: Array,
    losses: Array,
    gradients: Array,
    states: Array,
) -> None:
    """Like `sum_derivatives`. `slopes` is (columns, classes) in float32, padded to whole tiles of classes."""
    classes, d, gradient = len(model.coef), design.X.shape[1], gradients[task]
    height = -(-classes // TILE_ROWS) * TILE_ROWS
    width = (-(-d // TILE_WIDTH) * TILE_VECTORS | 1) * NARROW_LANES  # odd, so that a column spreads over L1
    # Each buffer has a spare row, which `aligned` uses up. `scratch` starts with the labels and the weights.
    Z, sums = (
        aligned(np.zeros((PANEL_ROWS + 1, width), np.float32)),
        aligned(np.zeros((height + 1, width), np.float32)),
    )
    by_row = aligned(np.empty((PANEL_ROWS + 1, slopes.shape[1]), np.float32))
    narrow, scratch = (
        aligned(np.zeros((height + 1, PANEL_ROWS), np.float32)),
        aligned(np.empty((classes + 3, PANEL_ROWS))),
    )
    labels, weights, scores = scratch[0], scratch[1], scratch[2:]
    start = split.first + task * split.height
    stop = min(len(targets.codes), start + split.height)
    for first in range(start, stop, PANEL_ROWS):
        panel = Panel(first, min(PANEL_ROWS, stop - first), scratch)
        _load_rows(design, panel, Z)
        _score(design, Z, slopes, model.coef, by_row, scores)
        load_targets(targets, panel, labels, weights, scores)
        losses[task] += differentiate(model, labels, weights, True, scores, states[first // PANEL_ROWS])
        add_to_intercepts(scores, gradient)
        _add_rows(design, panel, Z, scores, narrow, sums)
    for k in range(classes):
        for j in range(d):
            gradient[k, 1 + j] += sums[k, j]
