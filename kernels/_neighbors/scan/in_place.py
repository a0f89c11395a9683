"""The scan for a few queries, which needs no copy of the rows: the tile reads them where they lie.

Its sides are swapped, so a panel holds queries, and a few rows are broadcast. It sums in the rows' own type.
A query's lane starts from a bias, and ends negative for every row that could enter its answer.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._metrics.angles import Cosine, InnerProduct
from ..._metrics.base import Metric, measure, reach
from ..._metrics.gaps import Manhattan
from ..._runtime.compile import Array, by_type, inlined, kernel, routine, shared
from ..._runtime.prefetch import prefetch_row
from ..._runtime.simd import (
    aligned_empty,
    element,
    fma,
    item_bytes,
    load_like,
    put,
    reinterpret,
    splat,
    total,
)
from ..heap import Best, clear, finish, offer, worst
from ..scope import Scope, admits, allows
from ..split import Split, plan_split, run_search, task_share
from .tile import PANEL_BYTES, TILE_QUERIES, any_negative, negative_lanes, start_tile, step_tile

TILE_ROWS, PANEL_DOUBLES = TILE_QUERIES, PANEL_BYTES // 8
MAX_BLOCK_QUERIES = 128
# Ties, or rows that come ever nearer, make a query give up: after this many times the usual hits, and this
# share of the rows besides.
HIT_FACTOR, HIT_SHARE = 3, 1 / 100


class Lanes(NamedTuple):
    """The queries: as they are for a norm's terms, or at length 1 and negated for products."""

    panels: Array  # (panels, columns, lanes), in the type of the rows
    lengths: Array  # of what rounding to that type changed in each; or, for products, of the query itself
    error: float  # of a sum, relative to the magnitudes in it
    floor: float  # covers underflow
    largest: float  # bias or length of a row, with which nothing overflows


class _Task(NamedTuple):
    """The first three arrays have an entry for each of its lanes, and the next two for each row of a tile."""

    first: int  # query
    first_heap: int
    biases: Array
    slopes: Array  # what a product's lane gains for each unit of the row's length
    hits_left: Array  # negative for padding, and once the query has given up
    row_lengths: Array
    zeros: Array
    scope: Scope


@by_type
def _bias_and_slope(metric: Metric, distance: float, length: float) -> tuple[float, float]:
    return -((reach(metric, distance) + length) ** 2), 0.0


@_bias_and_slope.register(Manhattan)
def _(metric: Metric, distance: float, length: float) -> tuple[float, float]:
    return -(reach(metric, distance) + length), 0.0


@_bias_and_slope.register(Cosine)
def _(metric: Metric, distance: float, length: float) -> tuple[float, float]:
    return 0.0, 1 - min(distance, 2.0)


@_bias_and_slope.register(InnerProduct)
def _(metric: Metric, distance: float, length: float) -> tuple[float, float]:
    return -distance / length, 0.0


@inlined
def _tighten(metric: Metric, lanes: Lanes, task: _Task, best: Best, local: int) -> bool:
    """Set a lane from its query's k-th distance. Returns whether the query gives up instead."""
    length = element(lanes.lengths, task.first + local)
    bias, slope = _bias_and_slope(metric, worst(best, task.first_heap + local), length)
    goes_on = abs(bias) < lanes.largest and length < math.inf and element(task.hits_left, local) >= 0
    put(task.biases, local, bias - lanes.error * abs(bias) - lanes.floor if goes_on else math.inf)
    put(task.slopes, local, slope - lanes.error)
    if not goes_on:
        put(task.hits_left, local, -1)
    return not goes_on


@routine
def _length(X: Array, row: int) -> float:
    d, sums = X.shape[1], reinterpret(splat(0.0, PANEL_DOUBLES), X.dtype)
    step = PANEL_BYTES // item_bytes(X)
    for j in range(0, d - step + 1, step):
        values = load_like(X, row * d + j, sums)
        sums = fma(values, values, sums)
    square = np.float64(total(sums))
    for j in range(d - d % step, d):
        square += np.float64(element(X, row * d + j)) ** 2
    return math.sqrt(square)


@shared
def usual_hits(n: int, k: int) -> float:
    """How many of n rows, in no order, are among the best k so far."""
    return k * math.log(max(1, n / k))


@inlined
def _score(norm: Metric | None, X: Array, row: int, lanes: Lanes, task: _Task, local: int) -> Any:
    """The tile of the rows from `row` on, against the panel of the task's queries from `local` on."""
    d, width = X.shape[1], PANEL_BYTES // item_bytes(X)
    tile = start_tile(task.biases, local, task.zeros, 0)
    for j in range(d):
        tile = step_tile(norm, tile, lanes.panels, (task.first + local) * d + j * width, X, row * d + j, d)
    if norm is None:
        tile = step_tile(None, tile, task.slopes, local, task.row_lengths, 0, 1)
    return tile


@routine
def _measure_hits(
    metric: Metric, X: Array, Q: Array, lanes: Lanes, task: _Task, best: Best, row: int, local: int, mask: int
) -> int:
    """Of one row with the panel from `local` on. Returns how many queries have given up by it."""
    d, given_up = X.shape[1], 0
    while mask:
        own = local + trailing_zeros(mask)
        mask &= mask - 1
        if element(task.hits_left, own) >= 0 and admits(task.scope, task.first + own, row):
            distance = measure(metric, Q, (task.first + own) * d, X, row * d, d)
            offer(best, task.first_heap + own, distance, row)
            put(task.hits_left, own, element(task.hits_left, own) - 1)
            given_up += _tighten(metric, lanes, task, best, own)
    return given_up


@inlined
def _first_tiled_row(scope: Scope, top: int, bottom: int, k: int) -> int:
    """The rows before it fill every heap, and those from it on are whole tiles."""
    row, lacking = top, k + (len(scope.own) > 0)
    while row < bottom and lacking:
        lacking -= allows(scope, row)
        row += 1
    return bottom - (bottom - row) // TILE_ROWS * TILE_ROWS


@kernel
def scan_in_place(
    index: int,
    split: Split,
    metric: Metric,
    norm: Metric | None,
    X: Array,
    Q: Array,
    lanes: Lanes,
    hits: Array,
    best: Best,
) -> None:
    """`hits` gets the count of the rows that each heap's tiles picked out, or infinity if it gave up."""
    (n, d), k, width = X.shape, best.rows.shape[1], PANEL_BYTES // item_bytes(X)
    first, stop, top, bottom, shift = task_share(split, index, len(Q), n)
    floats = np.zeros((4, split.block + TILE_ROWS), X.dtype)
    scope, hits_left = split.scope, np.full(split.block, -1)
    task = _Task(first, first + shift, floats[0], floats[1], hits_left, floats[2], floats[3], scope)
    masks, active = np.empty(TILE_ROWS, np.int64), stop - first
    max_hits = int(HIT_FACTOR * usual_hits(bottom - top, k) + HIT_SHARE * (bottom - top)) + TILE_ROWS
    start = _first_tiled_row(scope, top, bottom, k)
    for local in range(stop - first):
        clear(best, task.first_heap + local, split.scope.radius)
        for row in range(top, start):
            if admits(scope, first + local, row):
                distance = measure(metric, Q, (first + local) * d, X, row * d, d)
                offer(best, task.first_heap + local, distance, row)
        put(task.hits_left, local, max_hits)
        active -= _tighten(metric, lanes, task, best, local)
    for row in range(start, bottom, TILE_ROWS):
        for i in range(TILE_ROWS):
            prefetch_row(X, row + TILE_ROWS + i)
            if norm is None:
                put(task.row_lengths, i, _length(X, row + i))
                active = active if element(task.row_lengths, i) < lanes.largest else 0
        if active == 0:
            break
        for local in range(0, stop - first, width):
            tile = _score(norm, X, row, lanes, task, local)
            hit_rows = negative_lanes(tile, masks) if any_negative(tile) else 0
            while hit_rows:
                i = trailing_zeros(hit_rows)
                hit_rows &= hit_rows - 1
                active -= _measure_hits(metric, X, Q, lanes, task, best, row + i, local, element(masks, i))
    for local in range(stop - first):
        left = element(task.hits_left, local)
        put(hits, task.first_heap + local, max_hits - left if active and left >= 0 else math.inf)
        finish(best, task.first_heap + local)


def _as_lanes(norm: Metric | None, Q: Array, dtype: np.dtype) -> Lanes:
    (m, d), limits, width = Q.shape, np.finfo(dtype), PANEL_BYTES // dtype.itemsize
    exact, floor = Q.astype(np.float64), (d + 8) * float(limits.tiny)
    padded = np.zeros((-(-m // width) * width, d), dtype)
    with np.errstate(all="ignore"):
        if norm is None:
            lengths = np.sqrt(np.einsum("ij,ij->i", exact, exact))
            lengths[lengths < 1e-100] = math.inf
            padded[:m], floor = exact / -lengths[:, None], 4 * math.sqrt(floor)
        else:
            padded[:m] = Q
            lengths = np.abs(exact - padded[:m]).sum(axis=1)
    panels = aligned_empty((len(padded) // width, d, width), dtype)
    panels[:] = padded.reshape(-1, width, d).transpose(0, 2, 1)
    return Lanes(panels, lengths, 4 * (d + 8) * float(limits.eps), floor, float(limits.max) / 16)


def search_in_place(
    metric: Metric,
    norm: Metric | None,
    X: Array,
    Q: Array,
    scope: Scope,
    best: Best,
    *,
    cycles: float,
    n_jobs: int | None,
) -> Array:
    """Fill `best`. Returns the rows that each query measured: infinite if it gave up.

    `norm` is the one whose terms the tile sums, or None for products.
    """
    lanes = _as_lanes(norm, Q, X.dtype)
    split = plan_split(best, len(X), scope, cycles, (lanes.panels.shape[2], MAX_BLOCK_QUERIES), n_jobs)
    hits = np.empty((split.parts, len(Q)))
    args = (metric, norm, X, Q, lanes, hits)
    run_search(scan_in_place, split, args, best, cycles, n_jobs)
    return hits.sum(axis=0)
