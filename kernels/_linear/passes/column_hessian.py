"""The Hessian of a few chosen coefficients, from the copies that `columns` describes.

Products are formed in the dtype of an empty array, `like`, and the sums of chunks are added in float64.
"""

from typing import Any

import numpy as np

from ..._runtime.compile import Array, inlined, kernel, routine
from ..._runtime.simd import (
    aligned,
    convert,
    element,
    item_bytes,
    load,
    load_like,
    put,
    reinterpret,
    select,
    splat,
    store,
)
from ..dots import add_products
from ..gram import LANES, PANEL_ROWS
from .column_copies import Chosen
from .tiles import prefetch_far

VECTOR_BYTES = 8 * LANES
GROUP_BYTES = 3 * VECTOR_BYTES  # one task sums a row of the Hessian for each number in so many
TILE_COLUMNS = 4  # twelve sums and four operands fill sixteen registers
CHUNK = 2 * PANEL_ROWS  # so many values of a group's weighted columns fit in L1
LEAST_FLOAT32_WEIGHT = 1e-25  # a smaller one is dropped, since subnormal products are slow


@inlined
def _second_derivatives(state: Array, k: int, other: int, first: int, length: int, out: Array) -> None:
    """Of each row's loss, in the scores of two outputs. As in the links, 1 - p is never formed."""
    classes, padded = len(state) - 1, state.shape[1]
    for i in range(0, length, LANES):
        weight = load(state, classes * padded + first + i, LANES)
        if classes:
            partner = -load(state, other * padded + first + i, LANES)
            if other == k:
                partner = splat(0.0, LANES)
                for rival in range(classes):
                    if rival != k:
                        partner += load(state, rival * padded + first + i, LANES)
            weight *= load(state, k * padded + first + i, LANES) * partner
        if item_bytes(out) == 4:
            weight = select(abs(weight) < LEAST_FLOAT32_WEIGHT, 0.0, weight)
        store(out, i, convert(weight, out.dtype))


@inlined
def _add_to_row(sums: Array, row: int, vectors: Any) -> None:
    for part in range(3):
        at, added = (3 * row + part) * (sums.shape[1] // 3), convert(vectors[part], np.float64)
        store(sums, at, load_like(sums, at, added) + added)


@routine
def _add_tile(
    weighted: Array, tile: Array, length: int, left: int, last: int, sums: Array, upcoming: Any
) -> None:
    """sums[left + c] += tile[c] times `weighted`, over `length` values, as far as row `last`.

    Meanwhile it fetches `upcoming`: the copies, and where in them the next tile's columns start.
    """
    copies, starts = upcoming
    lanes, zero = VECTOR_BYTES // item_bytes(tile), reinterpret(splat(0.0, LANES), tile.dtype)
    sums0 = sums1 = sums2 = sums3 = (zero, zero, zero)
    for i in range(length):
        at = 3 * lanes * i
        prefetch_far(copies, element(starts, i & (TILE_COLUMNS - 1)) + i)
        own = (
            load_like(weighted, at, zero),
            load_like(weighted, at + lanes, zero),
            load_like(weighted, at + 2 * lanes, zero),
        )
        sums0 = add_products(element(tile, i), own, sums0)
        sums1 = add_products(element(tile, CHUNK + i), own, sums1)
        sums2 = add_products(element(tile, 2 * CHUNK + i), own, sums2)
        sums3 = add_products(element(tile, 3 * CHUNK + i), own, sums3)
    _add_to_row(sums, left, sums0)
    if left + 1 <= last:
        _add_to_row(sums, left + 1, sums1)
    if left + 2 <= last:
        _add_to_row(sums, left + 2, sums2)
    if left + 3 <= last:
        _add_to_row(sums, left + 3, sums3)


@inlined
def _find_tile(chosen: Chosen, first: int, left: int, last: int, starts: Array) -> None:
    for c in range(TILE_COLUMNS):
        starts[c] = chosen.slots[min(left + c, last)] * chosen.copies.shape[1] + first


@inlined
def _fill_tile(copies: Array, starts: Array, length: int, tile: Array) -> None:
    for c in range(TILE_COLUMNS):
        source = starts[c]
        for i in range(0, length, LANES):
            store(tile, c * CHUNK + i, convert(load(copies, source + i, LANES), tile.dtype))


@kernel
def hessian_rows(
    task: int, groups: Array, runs: Array, chosen: Chosen, state: Array, like: Array, hessian: Array
) -> None:
    """Fill the rows from groups[task, 0] to groups[task, 1], up to the diagonal, and their mirror image.

    The coefficients from runs[r] to runs[r + 1] share an output, and a group lies within one such run.
    """
    (copies, slots, outputs), top, bottom = chosen, groups[task, 0], groups[task, 1]
    width, padded, group = copies.shape[1], state.shape[1], GROUP_BYTES // item_bytes(like)
    own = aligned(np.zeros((CHUNK + 1, group), like.dtype))
    weighted = aligned(np.empty((CHUNK + 1, group), like.dtype))
    tile = aligned(np.empty((TILE_COLUMNS + 1, CHUNK), like.dtype))
    weights, starts = np.empty(CHUNK, like.dtype), np.empty(TILE_COLUMNS, np.int64)
    sums = np.zeros((bottom, group))
    for first in range(0, padded, CHUNK):
        length = min(CHUNK, padded - first)
        for r in range(bottom - top):
            source = slots[top + r] * width + first
            for i in range(length):
                put(own, i * group + r, element(copies, source + i))
        for run in range(len(runs) - 1):
            start, last = runs[run], min(runs[run + 1], bottom) - 1
            if start > last:
                break
            _second_derivatives(state, outputs[top], outputs[start], first, length, weights)
            for i in range(length):
                for at in range(i * group, (i + 1) * group, LANES):
                    store(weighted, at, load(own, at, LANES) * element(weights, i))
            _find_tile(chosen, first, start, last, starts)
            for left in range(start, last + 1, TILE_COLUMNS):
                _fill_tile(copies, starts, length, tile)
                _find_tile(chosen, first, left + TILE_COLUMNS, last, starts)
                _add_tile(weighted, tile, length, left, last, sums, (copies, starts))
    for c in range(bottom):
        for r in range(max(top, c), bottom):
            hessian[r, c] = hessian[c, r] = sums[c, r - top]
