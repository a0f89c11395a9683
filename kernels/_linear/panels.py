"""The products that a logistic pass takes with one panel of rows of Z, for dense and for sparse X.

Dense rows are first copied, centred and scaled, into the panel, where all later products find them in the
cache. Sparse rows are read where they lie, and Z = [1 | X]. Values for each row of a panel travel as arrays
(outputs, PANEL_ROWS), and coefficients as (outputs, width).
"""

from typing import Any, NamedTuple

import numpy as np

from .._compile import Array, by_type, inlined
from .._simd import element, fma, load, maximum, prefetch, splat, store, total
from .gram import LANES, PANEL_ROWS, Centring, add_gram, load_panel


class Dense(NamedTuple):
    X: Array
    centring: Centring


class Sparse(NamedTuple):
    """CSR, with sorted indices."""

    indptr: Array
    indices: Array
    values: Array


class Panel(NamedTuple):
    """The `length` rows from `first`. `values` is (PANEL_ROWS, width), and unused for sparse rows."""

    first: int
    length: int
    values: Array


@inlined
def _entries(design: Sparse, row: int) -> range:
    return range(element(design.indptr, row), element(design.indptr, row + 1))


@inlined
def _column(design: Sparse, entry: int) -> Any:
    return np.uintp(element(design.indices, entry) + 1)


@inlined
def _quarter_of_next(design: Dense, panel: Panel, quarter: int) -> int:
    """Where it starts in X. Each product prefetches part of the next panel, so memory is never idle."""
    return (panel.first + PANEL_ROWS + quarter * (PANEL_ROWS // 4)) * design.X.shape[1]


@by_type
def fetch(design: Any, panel: Panel) -> None:
    """Comes before the other products."""
    load_panel(design.X, panel.first, panel.length, design.centring, panel.values, 1)


@fetch.register(Sparse)
def _(design: Any, panel: Panel) -> None:
    pass


@by_type
def multiply(design: Any, panel: Panel, coef: Array, scores: Array) -> None:
    """scores = coef Z'"""
    Z, width, ahead = panel.values, coef.shape[1], _quarter_of_next(design, panel, 2)
    for i in range(0, PANEL_ROWS, 4):
        for k in range(len(coef)):
            sum0 = sum1 = sum2 = sum3 = splat(0.0, LANES)
            for j in range(0, width, LANES):
                prefetch(design.X, ahead + i // 4 * width + j)
                factor, at = load(coef, k * width + j, LANES), i * width + j
                sum0 = fma(load(Z, at, LANES), factor, sum0)
                sum1 = fma(load(Z, at + width, LANES), factor, sum1)
                sum2 = fma(load(Z, at + 2 * width, LANES), factor, sum2)
                sum3 = fma(load(Z, at + 3 * width, LANES), factor, sum3)
            scores[k, i], scores[k, i + 1] = total(sum0), total(sum1)
            scores[k, i + 2], scores[k, i + 3] = total(sum2), total(sum3)


@multiply.register(Sparse)
def _(design: Any, panel: Panel, coef: Array, scores: Array) -> None:
    for k in range(len(coef)):
        row = coef[k]
        for i in range(PANEL_ROWS):
            score = row[0]
            if i < panel.length:
                for entry in _entries(design, panel.first + i):
                    score += element(design.values, entry) * row[_column(design, entry)]
            scores[k, i] = score


@by_type
def add_rows(design: Any, panel: Panel, factors: Array, sums: Array) -> None:
    """sums += factors Z"""
    Z, width, ahead = panel.values, sums.shape[1], _quarter_of_next(design, panel, 3)
    for j in range(0, width, LANES):
        for k in range(len(sums)):
            sum0 = sum1 = sum2 = sum3 = splat(0.0, LANES)
            for i in range(0, PANEL_ROWS, 4):
                prefetch(design.X, ahead + j * (PANEL_ROWS // 4) + i * (LANES // 4))
                at, factor = i * width + j, k * PANEL_ROWS + i
                sum0 = fma(load(Z, at, LANES), element(factors, factor), sum0)
                sum1 = fma(load(Z, at + width, LANES), element(factors, factor + 1), sum1)
                sum2 = fma(load(Z, at + 2 * width, LANES), element(factors, factor + 2), sum2)
                sum3 = fma(load(Z, at + 3 * width, LANES), element(factors, factor + 3), sum3)
            store(sums, k * width + j, load(sums, k * width + j, LANES) + ((sum0 + sum1) + (sum2 + sum3)))


@add_rows.register(Sparse)
def _(design: Any, panel: Panel, factors: Array, sums: Array) -> None:
    for k in range(len(sums)):
        row = sums[k]
        for i in range(panel.length):
            factor = factors[k, i]
            row[0] += factor
            for entry in _entries(design, panel.first + i):
                row[_column(design, entry)] += factor * element(design.values, entry)


@by_type
def add_squares(design: Any, panel: Panel, factors: Array, sums: Array) -> None:
    """sums += factors (Z * Z). It spoils the panel, so it comes last."""
    for at in range(0, panel.values.size, LANES):
        z = load(panel.values, at, LANES)
        store(panel.values, at, z * z)
    add_rows(design, panel, factors, sums)


@add_squares.register(Sparse)
def _(design: Any, panel: Panel, factors: Array, sums: Array) -> None:
    for k in range(len(sums)):
        row = sums[k]
        for i in range(panel.length):
            factor = factors[k, i]
            row[0] += factor
            for entry in _entries(design, panel.first + i):
                value = element(design.values, entry)
                row[_column(design, entry)] += factor * value * value


@by_type
def add_outer_products(design: Any, panel: Panel, weights: Array, strip: Array, gram: Array) -> None:
    """The lower triangle of `gram` gains Z' diag(weights) Z."""
    add_gram(panel.values, weights, strip, gram)


@add_outer_products.register(Sparse)
def _(design: Any, panel: Panel, weights: Array, strip: Array, gram: Array) -> None:
    for i in range(panel.length):
        entries = _entries(design, panel.first + i)
        gram[0, 0] += weights[i]
        for entry in entries:
            row, weighted = gram[_column(design, entry)], weights[i] * element(design.values, entry)
            row[0] += weighted
            for earlier in range(entries.start, entry + 1):
                row[_column(design, earlier)] += weighted * element(design.values, earlier)


@by_type
def widen_extent(design: Any, panel: Panel, extent: Array) -> None:
    """Raise each extent[j] to the largest |z| in column j. NaN is passed over."""
    width = len(extent)
    for j in range(0, width, LANES):
        even = odd = load(extent, j, LANES)
        for i in range(0, PANEL_ROWS, 2):
            even = maximum(abs(load(panel.values, i * width + j, LANES)), even)
            odd = maximum(abs(load(panel.values, (i + 1) * width + j, LANES)), odd)
        store(extent, j, maximum(even, odd))


@widen_extent.register(Sparse)
def _(design: Any, panel: Panel, extent: Array) -> None:
    extent[0] = 1.0
    for entry in range(design.indptr[panel.first], design.indptr[panel.first + panel.length]):
        j = _column(design, entry)
        extent[j] = max(extent[j], abs(element(design.values, entry)))
