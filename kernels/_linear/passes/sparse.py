"""The products of one panel of sparse rows, which are read where they lie. Here Z = [1 | X].

Each entry sends for the coefficients of its column, and that cache miss is the whole cost. So for several
classes, coefficients and sums are stored column by column, with the classes side by side: position
j * classes + k of an array whose shape is still (classes, width). A vector's worth of zeros follows them.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime.compile import Array, inlined, kernel
from ..._runtime.simd import element, fma, load, prefetch, put, splat, store, total
from ..gram import LANES, PANEL_ROWS, Round
from .dense import Panel
from .links import Binary

ENTRIES_AHEAD = 256  # far enough to hide the latency of memory


class Sparse(NamedTuple):
    """CSR, with sorted indices."""

    indptr: Array
    indices: Array
    values: Array


@inlined
def _entries(design: Sparse, row: int) -> range:
    return range(np.intp(element(design.indptr, row)), np.intp(element(design.indptr, row + 1)))


@inlined
def _column(design: Sparse, entry: int) -> Any:
    return element(design.indices, entry) + 1


@inlined
def _value(design: Sparse, entry: int, squared: bool) -> float:
    value = np.float64(element(design.values, entry))
    return value * value if squared else value


@inlined
def _add(sums: Array, position: int, amount: float) -> None:
    put(sums, position, element(sums, position) + amount)


@inlined
def _score(design: Sparse, row: int, coef: Array, stride: int) -> float:
    entries, score = _entries(design, row), element(coef, 0)
    for entry in range(entries.start + ENTRIES_AHEAD, entries.stop + ENTRIES_AHEAD, 8):
        prefetch(design.indices, entry)
        prefetch(design.values, entry)
    for entry in entries:
        score += element(design.values, entry) * element(coef, stride * _column(design, entry))
    return score


@inlined
def multiply(design: Sparse, panel: Panel, coef: Array, scores: Array) -> None:
    classes, lanes = len(coef), panel.values
    for i in range(PANEL_ROWS):
        row = panel.first + min(i, panel.length - 1)
        if classes == 1:
            put(scores, i, _score(design, row, coef, 1))
            continue
        for k in range(0, classes, LANES):
            sums = load(coef, k, LANES)
            for entry in _entries(design, row):
                factors = load(coef, _column(design, entry) * classes + k, LANES)
                sums = fma(factors, element(design.values, entry), sums)
            store(lanes, 0, sums)
            for lane in range(min(LANES, classes - k)):
                put(scores, (k + lane) * PANEL_ROWS + i, element(lanes, lane))


@inlined
def add_rows(design: Sparse, panel: Panel, factors: Array, sums: Array, squared: bool) -> None:
    classes, lanes = len(sums), panel.values
    for k in range(classes):
        _add(sums, k, total(load(factors, k * PANEL_ROWS, PANEL_ROWS)))
    for i in range(panel.length):
        entries = _entries(design, panel.first + i)
        if classes == 1:
            factor = element(factors, i)
            for entry in entries:
                _add(sums, _column(design, entry), factor * _value(design, entry, squared))
            continue
        for k in range(0, classes, LANES):
            store(lanes, 0, splat(0.0, LANES))  # lanes past the last class add nothing to the next column
            for lane in range(min(LANES, classes - k)):
                put(lanes, lane, element(factors, (k + lane) * PANEL_ROWS + i))
            by_class = load(lanes, 0, LANES)
            for entry in entries:
                at = _column(design, entry) * classes + k
                store(sums, at, fma(by_class, _value(design, entry, squared), load(sums, at, LANES)))


@inlined
def add_gram(design: Sparse, panel: Panel, weights: Array, gram: Array) -> None:
    for i in range(panel.length):
        entries = _entries(design, panel.first + i)
        _add(gram, 0, weights[i])
        for entry in entries:
            start, weighted = _column(design, entry) * len(gram), weights[i] * element(design.values, entry)
            _add(gram, start, weighted)
            for earlier in range(entries.start, entry + 1):
                _add(gram, start + _column(design, earlier), weighted * element(design.values, earlier))


@inlined
def widen_extent(design: Sparse, panel: Panel, extent: Array) -> None:
    for entry in range(design.indptr[panel.first], design.indptr[panel.first + panel.length]):
        j = _column(design, entry)
        put(extent, j, max(element(extent, j), abs(element(design.values, entry))))


@kernel
def sum_binary_products(
    task: int, split: Round, n: int, design: Sparse, model: Binary, states: Array, sums: Array
) -> None:
    """`sum_products` for two classes. A column's sum lies by its coefficient, so one miss fetches both."""
    width = model.coef.shape[1]
    both = np.empty(2 * width)
    for j in range(width):
        both[2 * j], both[2 * j + 1] = model.coef[0, j], sums[task, 0, j]
    start = split.first + task * split.height
    for row in range(start, min(n, start + split.height)):
        factor = _score(design, row, both, 2) * element(states, row)
        _add(both, 1, factor)
        for entry in _entries(design, row):
            _add(both, 2 * _column(design, entry) + 1, factor * element(design.values, entry))
    for j in range(width):
        sums[task, 0, j] = both[2 * j + 1]
