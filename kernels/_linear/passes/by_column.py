"""The products of a panel that is stored column by column, already centred, with the constant first.

Many fits of a few terms each pass over the same rows again and again, so it pays to lay them out once.
Vectors then run along the rows, and none is padded to a whole number of columns.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime.compile import Array, inlined, routine, shared
from ..._runtime.simd import aligned, element, fma, largest, load, maximum, prefetch, put, splat, store, total
from ..dots import TILE_COLUMNS, TILE_ROWS, TILE_SIZE, add_products
from ..gram import LANES, PANEL_ROWS, STRIP
from .dense import Panel
from .tiles import LINE

HALF = PANEL_ROWS // 2


class ByColumn(NamedTuple):
    """Only one task may use it, and its panels in order: a Gram matrix is summed lane by lane to the last."""

    Z: Array  # (panels * size, PANEL_ROWS): [1 | X - centre], and zeros past the last row
    centre: Array  # (size,)
    n: int
    weighted: Array  # scratch for one panel
    lanes: Array  # (tiles * TILE_SIZE, LANES), of zeros between passes


@shared
def new_panels(n: int, size: int) -> Array:
    return aligned(np.empty((-(-n // PANEL_ROWS) * size + 1, PANEL_ROWS)))


@shared
def by_column(Z: Array, centre: Array, n: int) -> ByColumn:
    size = len(centre)
    tiles = -(-size // TILE_ROWS) * -(-size // TILE_COLUMNS)
    lanes = aligned(np.zeros((tiles * TILE_SIZE + 2, LANES)))
    return ByColumn(Z, centre, n, aligned(np.empty((size + 1, PANEL_ROWS))), lanes)


@inlined
def place(design: ByColumn, row: int, column: int) -> int:
    return (row // PANEL_ROWS * len(design.centre) + column) * PANEL_ROWS + row % PANEL_ROWS


@routine
def clear_padding(design: ByColumn) -> None:
    for row in range(design.n, -(-design.n // PANEL_ROWS) * PANEL_ROWS):
        for j in range(len(design.centre)):
            put(design.Z, place(design, row, j), 0.0)


@inlined
def multiply(design: ByColumn, panel: Panel, coef: Array, scores: Array) -> None:
    Z, size, start = design.Z, len(design.centre), panel.first * len(design.centre)
    for half in range(0, PANEL_ROWS, HALF):
        sums = splat(element(coef, 0), HALF)
        for j in range(1, size):
            sums = fma(load(Z, start + j * PANEL_ROWS + half, HALF), element(coef, j), sums)
        store(scores, half, sums)


@inlined
def add_rows(design: ByColumn, panel: Panel, factors: Array, sums: Array) -> None:
    Z, size = design.Z, len(design.centre)
    for j in range(size):
        at, lanes = panel.first * size + j * PANEL_ROWS, splat(0.0, STRIP)
        for i in range(0, PANEL_ROWS, STRIP):
            lanes = fma(load(Z, at + i, STRIP), load(factors, i, STRIP), lanes)
        for i in range(0, PANEL_ROWS, LINE):
            prefetch(Z, at + size * PANEL_ROWS + i)
        put(sums, j, element(sums, j) + total(lanes))


@inlined
def widen_extent(design: ByColumn, panel: Panel, extent: Array) -> None:
    for j in range(len(design.centre)):
        at, lanes = panel.first * len(design.centre) + j * PANEL_ROWS, splat(element(extent, j), LANES)
        for i in range(0, PANEL_ROWS, LANES):
            lanes = maximum(abs(load(design.Z, at + i, LANES)), lanes)
        put(extent, j, largest(lanes))


@inlined
def _load_three(values: Array, a: int, b: int, c: int) -> Any:
    return load(values, a, LANES), load(values, b, LANES), load(values, c, LANES)


@inlined
def _add_tile(design: ByColumn, start: int, top: int, left: int, at: int) -> None:
    """Rows and columns past the last repeat it."""
    Z, lanes, last = design.Z, design.lanes, len(design.centre) - 1
    a, b, c = left * PANEL_ROWS, min(left + 1, last) * PANEL_ROWS, min(left + 2, last) * PANEL_ROWS
    tops = (top, min(top + 1, last), min(top + 2, last), min(top + 3, last))
    first = _load_three(lanes, at, at + LANES, at + 2 * LANES)
    second = _load_three(lanes, at + 3 * LANES, at + 4 * LANES, at + 5 * LANES)
    third = _load_three(lanes, at + 6 * LANES, at + 7 * LANES, at + 8 * LANES)
    fourth = _load_three(lanes, at + 9 * LANES, at + 10 * LANES, at + 11 * LANES)
    for i in range(0, PANEL_ROWS, LANES):
        others = _load_three(design.weighted, a + i, b + i, c + i)
        first = add_products(load(Z, start + tops[0] * PANEL_ROWS + i, LANES), others, first)
        second = add_products(load(Z, start + tops[1] * PANEL_ROWS + i, LANES), others, second)
        third = add_products(load(Z, start + tops[2] * PANEL_ROWS + i, LANES), others, third)
        fourth = add_products(load(Z, start + tops[3] * PANEL_ROWS + i, LANES), others, fourth)
    _store_three(lanes, at, first)
    _store_three(lanes, at + 3 * LANES, second)
    _store_three(lanes, at + 6 * LANES, third)
    _store_three(lanes, at + 9 * LANES, fourth)


@inlined
def _store_three(values: Array, at: int, vectors: Any) -> None:
    store(values, at, vectors[0])
    store(values, at + LANES, vectors[1])
    store(values, at + 2 * LANES, vectors[2])


@inlined
def add_gram(design: ByColumn, panel: Panel, weights: Array, gram: Array) -> None:
    size, start, at = len(design.centre), panel.first * len(design.centre), 0
    for j in range(size):
        for i in range(0, PANEL_ROWS, LANES):
            z = load(design.Z, start + j * PANEL_ROWS + i, LANES)
            store(design.weighted, j * PANEL_ROWS + i, z * load(weights, i, LANES))
    for top in range(0, size, TILE_ROWS):
        for left in range(0, min(size, top + TILE_ROWS), TILE_COLUMNS):
            _add_tile(design, start, top, left, at)
            for cell in range(TILE_SIZE if panel.first + panel.length == design.n else 0):
                row, column = top + cell // TILE_COLUMNS, left + cell % TILE_COLUMNS
                if column <= row < size:
                    gram[row, column] += total(load(design.lanes, at + cell * LANES, LANES))
                store(design.lanes, at + cell * LANES, splat(0.0, LANES))
            at += TILE_SIZE * LANES
