"""The products that a logistic pass takes with one panel of rows of Z, for dense and for sparse X.

Dense rows are first copied into the panel, where all later products find them in the cache. Sparse rows are
read where they lie, and Z = [1 | X]. Values for each row of a panel travel as arrays (outputs, PANEL_ROWS),
which are zero past its length, and coefficients as (outputs, width).
"""

from typing import Any, NamedTuple

import numpy as np

from .._compile import Array, by_type, inlined
from .._simd import element, load, prefetch, put, total
from . import dense
from .dense import Panel
from .gram import LANES, PANEL_ROWS
from .links import Softmax

ENTRIES_AHEAD = 256  # of a sparse matrix, far enough to hide the latency of memory


class Sparse(NamedTuple):
    """CSR, with sorted indices."""

    indptr: Array
    indices: Array
    values: Array


@inlined
def entries(design: Sparse, row: int) -> range:
    return range(np.intp(element(design.indptr, row)), np.intp(element(design.indptr, row + 1)))


@inlined
def column(design: Sparse, entry: int) -> Any:
    return element(design.indices, entry) + 1


@inlined
def prefetch_entries(design: Sparse, row: range) -> None:
    for entry in range(row.start + ENTRIES_AHEAD, row.stop + ENTRIES_AHEAD, 16):
        prefetch(design.indices, entry)
        prefetch(design.values, entry)
        prefetch(design.values, entry + 8)


@inlined
def _add(sums: Array, position: int, amount: float) -> None:
    put(sums, position, element(sums, position) + amount)


@inlined
def _add_to_intercepts(factors: Array, sums: Array) -> None:
    for k in range(len(sums)):
        _add(sums, k * sums.shape[1], total(load(factors, k * PANEL_ROWS, PANEL_ROWS)))


@by_type
def block_count(design: Any) -> int:
    return len(design.centring.gain) // LANES


@block_count.register(Sparse)
def _(design: Any) -> int:
    return 0


@by_type
def fetch(design: Any, panel: Panel) -> None:
    """This or `multiply` comes before the other products."""
    for top in range(0, PANEL_ROWS, LANES):
        dense.load_rows(design, panel, top)


@fetch.register(Sparse)
def _(design: Any, panel: Panel) -> None:
    pass


@by_type
def multiply(design: Any, panel: Panel, coef: Array, scores: Array) -> None:
    """scores = coef Z'"""
    for top in range(0, PANEL_ROWS, LANES):
        dense.load_rows(design, panel, top)
        for k in range(len(coef)):
            dense.score_rows(panel, top, coef, k, scores)


@multiply.register(Sparse)
def _(design: Any, panel: Panel, coef: Array, scores: Array) -> None:
    for k in range(len(coef)):
        start = k * coef.shape[1]
        for i in range(PANEL_ROWS):
            score = element(coef, start)
            if i < panel.length:
                row = entries(design, panel.first + i)
                prefetch_entries(design, row)
                for entry in row:
                    score += element(design.values, entry) * element(coef, start + column(design, entry))
            scores[k, i] = score


@by_type
def _add_rows_in_tiles(model: Any, design: Any, panel: Panel, factors: Array, sums: Array) -> int:
    return 0


@_add_rows_in_tiles.register(Softmax)
def _(model: Any, design: Any, panel: Panel, factors: Array, sums: Array) -> int:
    return dense.add_several_rows(design, panel, factors, sums)


@by_type
def add_rows(design: Any, model: Any, panel: Panel, factors: Array, sums: Array) -> None:
    """sums += factors Z. The type of `model` spares two classes from compiling the tiles for many."""
    _add_to_intercepts(factors, sums)
    for k in range(_add_rows_in_tiles(model, design, panel, factors, sums), len(sums)):
        dense.add_one_row(design, panel, factors, k, sums)


@add_rows.register(Sparse)
def _(design: Any, model: Any, panel: Panel, factors: Array, sums: Array) -> None:
    _add_to_intercepts(factors, sums)
    for k in range(len(sums)):
        for i in range(panel.length):
            start, factor = k * sums.shape[1], factors[k, i]
            for entry in entries(design, panel.first + i):
                _add(sums, start + column(design, entry), factor * element(design.values, entry))


@by_type
def add_squares(design: Any, model: Any, panel: Panel, factors: Array, sums: Array) -> None:
    """sums += factors (Z * Z). It spoils the panel, so it comes last."""
    dense.square_values(panel)
    add_rows(design, model, panel, factors, sums)


@add_squares.register(Sparse)
def _(design: Any, model: Any, panel: Panel, factors: Array, sums: Array) -> None:
    _add_to_intercepts(factors, sums)
    for k in range(len(sums)):
        for i in range(panel.length):
            start, factor = k * sums.shape[1], factors[k, i]
            for entry in entries(design, panel.first + i):
                value = element(design.values, entry)
                _add(sums, start + column(design, entry), factor * value * value)


@by_type
def add_outer_products(design: Any, panel: Panel, weights: Array, strip: Array, gram: Array) -> None:
    """The lower triangle of `gram` gains Z' diag(weights) Z."""
    dense.add_gram(design, panel, weights, strip, gram)


@add_outer_products.register(Sparse)
def _(design: Any, panel: Panel, weights: Array, strip: Array, gram: Array) -> None:
    for i in range(panel.length):
        row = entries(design, panel.first + i)
        _add(gram, 0, weights[i])
        for entry in row:
            start, weighted = column(design, entry) * len(gram), weights[i] * element(design.values, entry)
            _add(gram, start, weighted)
            for earlier in range(row.start, entry + 1):
                _add(gram, start + column(design, earlier), weighted * element(design.values, earlier))


@by_type
def widen_extent(design: Any, panel: Panel, extent: Array) -> None:
    """Raise each extent[j] to the largest |z| in column j. NaN is passed over."""
    extent[0] = 1.0
    dense.widen_extent(panel, extent)


@widen_extent.register(Sparse)
def _(design: Any, panel: Panel, extent: Array) -> None:
    extent[0] = 1.0
    for entry in range(design.indptr[panel.first], design.indptr[panel.first + panel.length]):
        j = column(design, entry)
        put(extent, j, max(element(extent, j), abs(element(design.values, entry))))
