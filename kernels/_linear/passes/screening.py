"""Passes over a dense X of very many columns. Tasks share out the columns, so none needs its own sums.

Each takes `span` columns, a multiple of `WIDTH`. The choice of it changes no result.
"""

import numpy as np

from ..._runtime.compile import Array, inlined, kernel
from ..._runtime.simd import (
    FLOAT32_LANES,
    Vector,
    convert,
    element,
    fma,
    load,
    maximum,
    prefetch,
    put,
    rint,
    store,
)

WIDTH = 2 * FLOAT32_LANES
MAX_SPAN = 2048  # a task's sums for one output, and its centres, fit in L1
ROW_GROUP = 8  # rows that share one load and store of the sums; it divides the padded count of rows


@inlined
def _centred(X: Array, position: int, centre: Vector, like: Array) -> Vector:
    return convert(load(X, position, WIDTH), like.dtype) - centre


@inlined
def _widen(X: Array, centre: Array, top: int, left: int, right: int, extent: Array) -> None:
    """Over the group of rows from `top`, which is in the cache."""
    (n, d), whole = X.shape, right - (right - left) % WIDTH
    for j in range(left, whole, WIDTH):
        middle, largest = load(centre, j, WIDTH), load(extent, j, WIDTH)
        for i in range(top, min(n, top + ROW_GROUP)):
            largest = maximum(abs(_centred(X, i * d + j, middle, extent)), largest)
        store(extent, j, largest)
    for j in range(whole, right):
        for i in range(top, min(n, top + ROW_GROUP)):
            extent[j] = max(extent[j], abs(X[i, j] - centre[j]))


@kernel
def column_products(
    task: int, span: int, X: Array, centre: Array, factors: Array, out: Array, extent: Array
) -> None:
    """out (outputs, columns) gains factors (X - centre), in the precision of `out`.

    `factors` is (outputs, rows), and is padded with zeros to whole groups of rows. Unless it is empty,
    `extent` rises to the largest magnitude of each column of X - centre.
    """
    (n, d), left = X.shape, task * span
    right = min(d, left + span)
    whole = right - (right - left) % WIDTH
    for top in range(0, n, ROW_GROUP):
        for k in range(len(out)):
            first = k * factors.shape[1] + top
            for j in range(left, whole, WIDTH):
                middle, sums = load(centre, j, WIDTH), load(out, k * d + j, WIDTH)
                for i in range(ROW_GROUP):
                    prefetch(X, (top + ROW_GROUP + i) * d + j)
                    x = _centred(X, min(top + i, n - 1) * d + j, middle, out)
                    sums = fma(x, element(factors, first + i), sums)
                store(out, k * d + j, sums)
            for j in range(whole, right):
                for i in range(top, min(n, top + ROW_GROUP)):
                    out[k, j] += (X[i, j] - centre[j]) * factors[k, i]
        if len(extent):
            _widen(X, centre, top, left, right, extent)


@kernel
def quantise(task: int, span: int, X: Array, centre: Array, scale: Array, out: Array) -> None:
    """out = (X - centre) * scale, rounded to the nearest integers, which must fit in int16."""
    (n, d), left = X.shape, task * span
    right = min(d, left + span)
    whole = right - (right - left) % WIDTH
    for i in range(n):
        for j in range(left, whole, WIDTH):
            x = _centred(X, i * d + j, load(centre, j, WIDTH), centre) * load(scale, j, WIDTH)
            store(out, i * d + j, convert(convert(rint(x), np.int32), np.int16))
        for j in range(whole, right):
            put(out, i * d + j, np.rint((X[i, j] - centre[j]) * scale[j]))
