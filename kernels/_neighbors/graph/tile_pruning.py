"""Lays out two distant blocks of rows so that most of their tiles can be skipped.

Along the axis between the blocks, each row has a depth behind the origin, as seen from the other block. Two
rows' codes are at least the sum of their depths apart. Rows of like depth are put in one panel.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._metrics.base import SUMS, chunk
from ..._runtime.compile import Array, inlined, kernel
from ..._runtime.prefetch import prefetch_row
from ..._runtime.simd import element, fma, put, splat, total
from ..._runtime.threads import run_tasks
from ..scan.pack import Packed

DEPTH_BUCKETS = 64  # rows are ordered by depth only this finely
DEPTH_MARGIN = 1e-3  # in steps of the codes: far above the rounding of two depths
KEY_ROWS = 4096
ROWS_FETCHED_AHEAD = 8


class Side(NamedTuple):
    """One block, in panels: of rows, or of TILE_QUERIES queries."""

    packed: Packed
    limits: Array
    positions: Array  # of each lane, or -1 for padding
    depths: Array  # the least in each panel
    radii: Array  # the largest in each panel: of the code distances at which a score is under its limit


@inlined
def _along(codes: Array, row: int, axes: Array, axis: int) -> float:
    d, sums = codes.shape[1], splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        sums = fma(chunk(codes, row * d + j, d - j), chunk(axes, axis * d + j, d - j), sums)
    return total(sums)


@kernel
def side_as_it_lies(packed: Packed, limits: Array, start: int, stop: int) -> Side:
    """No tile is skipped, and the limits stay those of the whole."""
    width = packed.words.shape[2]
    first, last = start // width, -(-stop // width)
    positions, zeros = np.empty((last - first) * width, np.int64), np.zeros(last - first)
    for at in range(len(positions)):
        put(positions, at, start + at if start + at < stop else -1)
    return Side(
        Packed(packed.words[first:last], packed.starts[start:]), limits[start:], positions, zeros, zeros
    )


@kernel
def _by_depth(
    codes: Array, start: int, stop: int, axes: Array, axis: int, sign: float
) -> tuple[Array, Array]:
    """Each row's depth, and the rows, counted from `start`, in roughly rising order of it."""
    depths, order = np.empty(stop - start), np.empty(stop - start, np.int64)
    low, high, ends = math.inf, -math.inf, np.zeros(DEPTH_BUCKETS + 2, np.int64)
    for i in range(len(depths)):
        put(depths, i, sign * _along(codes, start + i, axes, axis))
        low, high = min(low, element(depths, i)), max(high, element(depths, i))
    per_depth = DEPTH_BUCKETS / (high - low + 1)
    for i in range(len(depths)):
        bucket = int((element(depths, i) - low) * per_depth) + 1
        put(ends, bucket, element(ends, bucket) + 1)
    for bucket in range(DEPTH_BUCKETS):
        put(ends, bucket + 1, element(ends, bucket + 1) + element(ends, bucket))
    for i in range(len(depths)):
        bucket = int((element(depths, i) - low) * per_depth)
        put(order, element(ends, bucket), i)
        put(ends, bucket, element(ends, bucket) + 1)
    return depths, order


@kernel
def side_by_depth(
    packed: Packed, limits: Array, start: int, stop: int, codes: Array, axes: Array, axis: int, sign: float
) -> Side:
    """A copy. `sign * axes[axis]` points away from the other block, and is no longer than 1."""
    _, words, width = packed.words.shape
    depths, order = _by_depth(codes, start, stop, axes, axis, sign)
    count = -(-len(order) // width)
    copy = Packed(np.empty((count, words, width), packed.words.dtype), np.empty(count * width, limits.dtype))
    side = Side(
        copy, np.empty_like(copy.starts), np.empty(count * width, np.int64), np.empty(count), np.empty(count)
    )
    for panel in range(count):
        least, highest = math.inf, 0
        for lane in range(width):
            at = panel * width + lane
            i = element(order, min(at, len(order) - 1))
            source = (start + i) // width * (words - 1) * width + start + i
            for j in range(words):
                put(copy.words, (panel * words + j) * width + lane, element(packed.words, source + j * width))
            put(copy.starts, at, element(packed.starts, start + i))
            put(side.limits, at, element(limits, start + i))
            put(side.positions, at, start + i if at < len(order) else -1)
            least, highest = min(least, element(depths, i)), max(highest, element(limits, start + i))
        put(side.depths, panel, least)
        put(side.radii, panel, math.sqrt(2.0 * (highest + 1)) + DEPTH_MARGIN)
    return side


@kernel
def _key_block(task: int, codes: Array, order: Array, nodes: Array, axes: Array, keys: Array) -> None:
    for at in range(task * KEY_ROWS, min(len(order), (task + 1) * KEY_ROWS)):
        prefetch_row(codes, element(order, min(at + ROWS_FETCHED_AHEAD, len(order) - 1)))
        put(keys, at, _along(codes, element(order, at), axes, element(nodes, at)))


def keys_along(codes: Array, order: Array, nodes: Array, axes: Array, n_jobs: int | None) -> Array:
    """The product of each `codes[order[i]]` with `axes[nodes[i]]`."""
    keys = np.empty(len(order))
    args = (codes, order, nodes, axes, keys)
    run_tasks(_key_block, -(-len(order) // KEY_ROWS), args, work=codes.size, n_jobs=n_jobs)
    return keys
