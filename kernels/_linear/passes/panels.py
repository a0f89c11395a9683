"""The products that a logistic pass takes with one panel of rows of Z, whether X is dense, sparse or coded.

Values for each row of a panel travel as arrays (outputs, PANEL_ROWS), and are zero past its length.
Coefficients and sums are (outputs, width), laid out as `dense`, `sparse` or `levels` says.
"""

from typing import Any

from ..._runtime.compile import Array, by_type
from ..gram import LANES, PANEL_ROWS, Share
from . import by_column, dense, levels, sparse
from .by_column import ByColumn
from .dense import Panel
from .levels import Levels
from .links import Softmax
from .sparse import Sparse


@by_type
def block_count(design: Any) -> int:
    return len(design.centring.gain) // LANES


@block_count.register(Sparse, ByColumn)
def _(design: Any) -> int:
    return 1


@block_count.register(Levels)
def _(design: Any) -> int:
    return block_count(design.dense)


@by_type
def fetch(design: Any, panel: Panel) -> None:
    """This or `multiply` comes before the other products."""
    for top in range(0, PANEL_ROWS, LANES):
        dense.load_rows(design, panel, top)


@fetch.register(Sparse)
def _(design: Any, panel: Panel) -> None:
    pass


@fetch.register(Levels)
def _(design: Any, panel: Panel) -> None:
    fetch(design.dense, panel)


@by_type
def multiply(design: Any, panel: Panel, coef: Array, scores: Array) -> None:
    """scores = coef Z'"""
    for top in range(0, PANEL_ROWS, LANES):
        dense.load_rows(design, panel, top)
        for k in range(0, len(coef) - 1, 2):
            dense.score_rows_twice(panel, top, coef, k, scores)
        if len(coef) % 2:
            dense.score_rows(panel, top, coef, len(coef) - 1, scores)


@multiply.register(Sparse)
def _(design: Any, panel: Panel, coef: Array, scores: Array) -> None:
    sparse.multiply(design, panel, coef, scores)


@multiply.register(ByColumn)
def _(design: Any, panel: Panel, coef: Array, scores: Array) -> None:
    by_column.multiply(design, panel, coef, scores)


@multiply.register(Levels)
def _(design: Any, panel: Panel, coef: Array, scores: Array) -> None:
    multiply(design.dense, panel, coef, scores)
    levels.add_scores(design, panel, coef, scores)


@by_type
def _add_rows_in_tiles(model: Any, design: Any, panel: Panel, factors: Array, sums: Array) -> int:
    return 0


@_add_rows_in_tiles.register(Softmax)
def _(model: Any, design: Any, panel: Panel, factors: Array, sums: Array) -> int:
    return dense.add_several_rows(design, panel, factors, sums)


@by_type
def add_rows(design: Any, model: Any, panel: Panel, factors: Array, sums: Array) -> None:
    """sums += factors Z. The type of `model` spares two classes from compiling the tiles for many."""
    dense.add_to_intercepts(factors, sums)
    for k in range(_add_rows_in_tiles(model, design, panel, factors, sums), len(sums)):
        dense.add_one_row(design, panel, factors, k, sums)


@add_rows.register(Sparse)
def _(design: Any, model: Any, panel: Panel, factors: Array, sums: Array) -> None:
    sparse.add_rows(design, panel, factors, sums, False)


@add_rows.register(ByColumn)
def _(design: Any, model: Any, panel: Panel, factors: Array, sums: Array) -> None:
    by_column.add_rows(design, panel, factors, sums)


@add_rows.register(Levels)
def _(design: Any, model: Any, panel: Panel, factors: Array, sums: Array) -> None:
    add_rows(design.dense, model, panel, factors, sums)
    levels.add_counts(design, panel, factors, sums)


@by_type
def add_squares(design: Any, model: Any, panel: Panel, factors: Array, sums: Array) -> None:
    """sums += factors (Z * Z). It spoils the panel, so it comes last."""
    dense.square_values(panel)
    add_rows(design, model, panel, factors, sums)


@add_squares.register(Sparse)
def _(design: Any, model: Any, panel: Panel, factors: Array, sums: Array) -> None:
    sparse.add_rows(design, panel, factors, sums, True)


@by_type
def add_outer_products(
    design: Any, panel: Panel, weights: Array, strip: Array, gram: Array, share: Share
) -> None:
    """The lower triangle of `gram` gains Z' diag(weights) Z. Only dense rows can take a part of the tiles."""
    dense.add_gram(design, panel, weights, strip, gram, share)


@add_outer_products.register(Sparse)
def _(design: Any, panel: Panel, weights: Array, strip: Array, gram: Array, share: Share) -> None:
    sparse.add_gram(design, panel, weights, gram)


@add_outer_products.register(ByColumn)
def _(design: Any, panel: Panel, weights: Array, strip: Array, gram: Array, share: Share) -> None:
    by_column.add_gram(design, panel, weights, gram)


@add_outer_products.register(Levels)
def _(design: Any, panel: Panel, weights: Array, strip: Array, gram: Array, share: Share) -> None:
    dense.add_gram(design.dense, panel, weights, strip, gram, share)
    levels.add_gram(design, panel, weights, gram)


@by_type
def widen_extent(design: Any, panel: Panel, extent: Array) -> None:
    """Raise each extent[j] to the largest |z| in column j. NaN is passed over."""
    extent[0] = 1.0
    dense.widen_extent(panel, extent)


@widen_extent.register(Sparse)
def _(design: Any, panel: Panel, extent: Array) -> None:
    extent[0] = 1.0
    sparse.widen_extent(design, panel, extent)


@widen_extent.register(ByColumn)
def _(design: Any, panel: Panel, extent: Array) -> None:
    by_column.widen_extent(design, panel, extent)


@widen_extent.register(Levels)
def _(design: Any, panel: Panel, extent: Array) -> None:
    widen_extent(design.dense, panel, extent)
    levels.widen_extent(design, panel, extent)
