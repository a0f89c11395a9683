"""The products of one panel of rows with indicators that are held as codes: look-ups and weighted counts.

Coefficients and sums have the numeric columns first, as `dense` lays them out, and then a *place* for each
level. Just before a category's first level is a spare place for the code -1: its coefficient is zero, and
its sums are never read. So no loop here has a branch.

Two levels of one category never share a row. A Gram matrix is therefore packed: after the square of the
numeric columns, each level has one line of its products with all the places before its category. The first
of those is the constant, so it doubles as the level's diagonal entry.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime.compile import Array, inlined
from ..._runtime.simd import element, fma, load, prefetch, put, store
from ..gram import LANES, PANEL_ROWS
from .dense import Dense, Panel
from .tiles import BLOCK

CODES_PER_LINE = 16  # of the cache


class Levels(NamedTuple):
    """Rows of numbers and codes. `places` and `lines` have an entry for each category."""

    dense: Dense
    codes: Array  # (rows, categories)
    places: Array  # of code 0; a line of this category is one shorter
    lines: Array  # where code 0's line starts in a packed Gram matrix


@inlined
def _code(design: Levels, panel: Panel, i: int, category: int) -> Any:
    return np.intp(element(design.codes, (panel.first + i) * len(design.places) + category))


@inlined
def _add(sums: Array, position: int, amount: float) -> None:
    put(sums, position, element(sums, position) + amount)


@inlined
def add_scores(design: Levels, panel: Panel, coef: Array, scores: Array) -> None:
    """Each row's scores gain the coefficients of its levels."""
    count = len(design.places)
    for at in range(0, PANEL_ROWS * count, CODES_PER_LINE):
        prefetch(design.codes, (panel.first + 2 * PANEL_ROWS) * count + at)
    for k in range(len(coef)):
        for category in range(count):
            start = k * coef.shape[1] + element(design.places, category)
            for i in range(panel.length):
                _add(scores, k * PANEL_ROWS + i, element(coef, start + _code(design, panel, i, category)))


@inlined
def add_counts(design: Levels, panel: Panel, factors: Array, sums: Array) -> None:
    """Each level's sums gain the factors of its rows."""
    for k in range(len(sums)):
        for category in range(len(design.places)):
            start = k * sums.shape[1] + element(design.places, category)
            for i in range(panel.length):
                _add(sums, start + _code(design, panel, i, category), element(factors, k * PANEL_ROWS + i))


@inlined
def add_gram(design: Levels, panel: Panel, weights: Array, gram: Array) -> None:
    """The levels' lines of a packed Gram matrix gain the panel's weighted products."""
    Z = panel.values
    for category in range(len(design.places)):
        start, length = element(design.lines, category), element(design.places, category) - 1
        for i in range(panel.length):
            line, weight = start + length * _code(design, panel, i, category), element(weights, i)
            _add(gram, line, weight)
            for block in range(len(Z)):
                at = line + 1 + block * LANES
                store(gram, at, fma(load(Z, block * BLOCK + i * LANES, LANES), weight, load(gram, at, LANES)))
        for other in range(len(design.places)):
            place = element(design.places, other)
            for i in range(panel.length if place < length else 0):
                line = start + length * _code(design, panel, i, category)
                _add(gram, line + place + _code(design, panel, i, other), element(weights, i))


@inlined
def widen_extent(design: Levels, panel: Panel, extent: Array) -> None:
    for category in range(len(design.places)):
        for i in range(panel.length):
            put(extent, element(design.places, category) + _code(design, panel, i, category), 1.0)
