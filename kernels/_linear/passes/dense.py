"""The products of one panel of dense rows, which are first centred, scaled and laid out in blocks.

The blocks leave out Z's column of ones, so that 16 or 32 columns fill whole vectors. Coefficients and sums do
have it, first, and then room for whole blocks: their width is `dense_width`. While a product runs it
prefetches part of the rows to come, so memory is never idle.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.compile import Array, inlined
from ..._runtime.simd import convert, element, fma, load, load_first, maximum, put, splat, store, total
from ..gram import LANES, PANEL_ROWS, Centring, Share
from .tiles import BLOCK, LINE, prefetch_far, product_tile, repeat, row_totals

SQUARE = LANES * LANES
SHORT = 4  # the rows of a tile at the edge of a Gram matrix, and the classes that share a tile
TALL = 6  # classes, where there are enough: twelve sums and their operands fill sixteen registers

_add_square, _add_two_squares = (product_tile(LANES, blocks, 1, LANES) for blocks in (1, 2))
_add_short, _add_two_short = (product_tile(SHORT, blocks, 1, LANES) for blocks in (1, 2))
_add_classes, _add_classes_twice = (product_tile(SHORT, blocks, PANEL_ROWS, 1) for blocks in (1, 2))
_add_tall, _add_tall_twice = (product_tile(TALL, blocks, PANEL_ROWS, 1) for blocks in (1, 2))


class Dense(NamedTuple):
    """Gains should be powers of 2: then scaling rounds nothing, and can come before centring."""

    X: Array
    centring: Centring


class Panel(NamedTuple):
    """The `length` rows from `first`. `values` is (blocks, BLOCK), and mere scratch for sparse rows."""

    first: int
    length: int
    values: Array


def dense_width(columns: int) -> int:
    """Even a model of no columns has a block."""
    return 1 + max(1, -(-columns // LANES)) * LANES


@inlined
def load_rows(design: Dense, panel: Panel, top: int) -> None:
    """Fill `LANES` rows of the panel. Those past its length become zero.

    A vector that runs on into the next row has a gain of 0 there. So a value that is not finite spoils its
    neighbour too, which does no harm: the result is already lost.
    """
    X, Z, centre, gain = design.X, panel.values, design.centring.centre, design.centring.gain
    d = X.shape[1]
    start, ahead = (panel.first + top) * d, (panel.first + PANEL_ROWS + top // 2) * d
    if top + LANES <= panel.length and start + (LANES - 1) * d + len(Z) * LANES <= X.size:
        for block in range(len(Z)):
            scale = load(gain, 1 + block * LANES, LANES)
            shift = -scale * load(centre, 1 + block * LANES, LANES)
            for at in range(0, SQUARE // 2, LINE):
                prefetch_far(X, ahead + block * (SQUARE // 2) + at)
            for i in range(LANES):
                x = convert(load(X, start + i * d + block * LANES, LANES), np.float64)
                store(Z, block * BLOCK + (top + i) * LANES, fma(x, scale, shift))
    else:
        for block in range(len(Z)):
            scale = load(gain, 1 + block * LANES, LANES)
            shift = -scale * load(centre, 1 + block * LANES, LANES)
            for i in range(LANES):
                z = splat(0.0, LANES)
                if top + i < panel.length and d > 0:
                    x = load_first(X, start + i * d + block * LANES, min(LANES, d - block * LANES), LANES)
                    z = fma(convert(x, np.float64), scale, shift)
                store(Z, block * BLOCK + (top + i) * LANES, z)


@inlined
def score_rows(panel: Panel, top: int, coef: Array, k: int, scores: Array) -> None:
    """The scores of `LANES` rows, by row `k` of the coefficients."""
    Z, row = panel.values, k * coef.shape[1]
    sums = load(Z, top * LANES, SQUARE) * repeat(load(coef, row + 1, LANES))
    for block in range(1, len(Z)):
        factors = repeat(load(coef, row + 1 + block * LANES, LANES))
        sums = fma(load(Z, block * BLOCK + top * LANES, SQUARE), factors, sums)
    store(scores, k * PANEL_ROWS + top, row_totals(sums) + element(coef, row))


@inlined
def score_rows_twice(panel: Panel, top: int, coef: Array, k: int, scores: Array) -> None:
    """The same by two rows of the coefficients, which share each load of Z and keep the adders busy."""
    Z, width = panel.values, coef.shape[1]
    first = second = splat(0.0, SQUARE)
    for block in range(len(Z)):
        z, at = load(Z, block * BLOCK + top * LANES, SQUARE), k * width + 1 + block * LANES
        first = fma(z, repeat(load(coef, at, LANES)), first)
        second = fma(z, repeat(load(coef, at + width, LANES)), second)
    store(scores, k * PANEL_ROWS + top, row_totals(first) + element(coef, k * width))
    store(scores, (k + 1) * PANEL_ROWS + top, row_totals(second) + element(coef, (k + 1) * width))


@inlined
def add_to_intercepts(factors: Array, sums: Array) -> None:
    for k in range(len(sums)):
        sums[k, 0] += total(load(factors, k * PANEL_ROWS, PANEL_ROWS))


@inlined
def add_one_row(design: Dense, panel: Panel, factors: Array, k: int, sums: Array) -> None:
    """sums[k, 1:] += factors[k] Z"""
    Z, ahead = panel.values, (panel.first + PANEL_ROWS + PANEL_ROWS // 2) * design.X.shape[1]
    for block in range(len(Z)):
        sum0 = sum1 = sum2 = sum3 = splat(0.0, LANES)
        for i in range(0, PANEL_ROWS, 4):
            at, factor = block * BLOCK + i * LANES, k * PANEL_ROWS + i
            for line in range(0, 2 * LANES, LINE):
                prefetch_far(design.X, ahead + (block * PANEL_ROWS + i) * (LANES // 2) + line)
            sum0 = fma(load(Z, at, LANES), element(factors, factor), sum0)
            sum1 = fma(load(Z, at + LANES, LANES), element(factors, factor + 1), sum1)
            sum2 = fma(load(Z, at + 2 * LANES, LANES), element(factors, factor + 2), sum2)
            sum3 = fma(load(Z, at + 3 * LANES, LANES), element(factors, factor + 3), sum3)
        target = k * sums.shape[1] + 1 + block * LANES
        store(sums, target, load(sums, target, LANES) + ((sum0 + sum1) + (sum2 + sum3)))


@inlined
def add_several_rows(design: Dense, panel: Panel, factors: Array, sums: Array) -> int:
    """The same in tiles of `TALL` and `SHORT` rows, for all but at most 3 rows. Returns how many it did."""
    Z, width, talls = panel.values, sums.shape[1], len(sums) // TALL
    if talls and (len(sums) - talls * TALL) % SHORT > 1:
        talls -= 1
    count = len(sums) - (len(sums) - talls * TALL) % SHORT
    ahead = (panel.first + PANEL_ROWS + PANEL_ROWS // 2) * design.X.shape[1]
    for block in range(0, len(Z), 2):
        k = 0
        while k < count:
            c = (sums, k * width + 1 + block * LANES, width)
            a, b, is_tall = (factors, k * PANEL_ROWS), (Z, block * BLOCK), k < talls * TALL
            upcoming = (design.X, ahead + block * (PANEL_ROWS * LANES // 2), LANES)
            if block + 1 < len(Z):
                _add_tall_twice(c, a, b, upcoming) if is_tall else _add_classes_twice(c, a, b, upcoming)
            else:
                _add_tall(c, a, b, upcoming) if is_tall else _add_classes(c, a, b, upcoming)
            k += TALL if is_tall else SHORT
    return count


@inlined
def _weigh_block(Z: Array, block: int, weights: Array, strip: Array, gram: Array) -> None:
    """Put the weighted block in its row of `strip`, and add its column sums to the first column of `gram`."""
    even = odd = splat(0.0, LANES)
    source, target = block * BLOCK, block % 2 * BLOCK
    for i in range(0, PANEL_ROWS, 2):
        first = load(Z, source + i * LANES, LANES) * element(weights, i)
        second = load(Z, source + (i + 1) * LANES, LANES) * element(weights, i + 1)
        store(strip, target + i * LANES, first)
        store(strip, target + (i + 1) * LANES, second)
        even, odd = even + first, odd + second
    gap = target + PANEL_ROWS * LANES
    store(strip, gap, even + odd)
    for j in range(LANES):
        at = (1 + block * LANES + j) * gram.shape[1]
        put(gram, at, element(gram, at) + element(strip, gap + j))


@inlined
def add_gram(design: Dense, panel: Panel, weights: Array, strip: Array, gram: Array, share: Share) -> None:
    """The lower triangle of `gram` gains Z' diag(weights) Z. `strip` is scratch for two blocks."""
    Z, d, width = panel.values, design.X.shape[1], gram.shape[1]
    tiles = (len(Z) + 1) * (len(Z) + 1) // 4
    ahead, pace = (panel.first + 2 * PANEL_ROWS) * d, min(LINE, d // tiles + 1)
    if share.low <= 0 < share.high:
        put(gram, 0, element(gram, 0) + total(load(weights, 0, PANEL_ROWS)))
    for left in range(0, len(Z), 2):
        later = (len(Z) - left) / len(Z)
        if not share.low <= 1 - later * later < share.high:
            continue
        for block in range(left, min(left + 2, len(Z))):
            _weigh_block(Z, block, weights, strip, gram)
        for top in range(left, len(Z)):
            c = (gram, (1 + top * LANES) * width + 1 + left * LANES, width)
            a, b, upcoming = (Z, top * BLOCK), (strip, 0), (design.X, ahead, pace)
            ahead += pace * PANEL_ROWS
            if (
                LANES > SHORT and element(design.centring.gain, 1 + top * LANES + SHORT) == 0
            ):  # only padding is left
                _add_short(c, a, b, upcoming) if top == left else _add_two_short(c, a, b, upcoming)
            else:
                _add_square(c, a, b, upcoming) if top == left else _add_two_squares(c, a, b, upcoming)


@inlined
def square_values(panel: Panel) -> None:
    for block in range(len(panel.values)):
        for at in range(block * BLOCK, block * BLOCK + PANEL_ROWS * LANES, LANES):
            z = load(panel.values, at, LANES)
            store(panel.values, at, z * z)


@inlined
def widen_extent(panel: Panel, extent: Array) -> None:
    Z = panel.values
    for block in range(len(Z)):
        even = odd = load(extent, 1 + block * LANES, LANES)
        for at in range(block * BLOCK, block * BLOCK + PANEL_ROWS * LANES, 2 * LANES):
            even = maximum(abs(load(Z, at, LANES)), even)
            odd = maximum(abs(load(Z, at + LANES, LANES)), odd)
        store(extent, 1 + block * LANES, maximum(even, odd))
