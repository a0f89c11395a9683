"""X @ coef.T + intercept in float64, with the check for unusable values in the same read of X."""

from typing import Any

import numpy as np
from numba import types

from ..._data.interleave import TILE_ROWS, Columns, column_from, copy_rows, locate
from ..._runtime.compile import Array, Function, Kernel, chosen_by_types, inlined, kernel, routine
from ..._runtime.simd import (
    FLOAT64_LANES,
    Vector,
    convert,
    element,
    fma,
    load,
    prefetch,
    put,
    splat,
    store,
    total,
)
from ..._runtime.threads import run_tasks

BLOCK_PRODUCTS = 1 << 16  # one task's share
BLOCK_SCORES = 1 << 12  # and their scores fit in L1 or L2
TILE_OUTPUTS = 4
MIN_TILE_COLUMNS = 4 * FLOAT64_LANES  # with fewer, adding up the lanes is most of the work
PREFETCH_ELEMENTS = 512  # far enough ahead to hide the latency of memory
COLUMN_STEP = 8  # rows that one vector takes from a column: a cache line of float64
COLUMN_ROWS = 1024  # of a task that reads columns in place: long runs of each, whose sums stay in L2


@inlined
def _finish(X: Array, i: int, coef: Array, intercept: Array, k: int, lanes: Vector, out: Array) -> None:
    """Add the columns that fill no vector."""
    d, tail = X.shape[1], 0.0
    for j in range(d - d % FLOAT64_LANES, d):
        tail += np.float64(element(X, i * d + j)) * element(coef, k * d + j)
    put(out, i * len(coef) + k, total(lanes) + tail + element(intercept, k))


@routine
def _score_tile(X: Array, i: int, coef: Array, intercept: Array, k: int, out: Array) -> None:
    """Two rows, or the last one twice, by four outputs: each value that is loaded serves several sums."""
    d, other = X.shape[1], min(i + 1, len(X) - 1)
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0, FLOAT64_LANES)
    for j in range(0, d - d % FLOAT64_LANES, FLOAT64_LANES):
        a, b = (
            convert(load(X, i * d + j, FLOAT64_LANES), np.float64),
            convert(load(X, other * d + j, FLOAT64_LANES), np.float64),
        )
        c0, c1 = load(coef, k * d + j, FLOAT64_LANES), load(coef, (k + 1) * d + j, FLOAT64_LANES)
        c2, c3 = load(coef, (k + 2) * d + j, FLOAT64_LANES), load(coef, (k + 3) * d + j, FLOAT64_LANES)
        a0, a1, a2, a3 = fma(a, c0, a0), fma(a, c1, a1), fma(a, c2, a2), fma(a, c3, a3)
        b0, b1, b2, b3 = fma(b, c0, b0), fma(b, c1, b1), fma(b, c2, b2), fma(b, c3, b3)
    firsts, seconds = (a0, a1, a2, a3), (b0, b1, b2, b3)
    for step in range(TILE_OUTPUTS):
        _finish(X, i, coef, intercept, k + step, firsts[step], out)
        _finish(X, other, coef, intercept, k + step, seconds[step], out)


@routine
def score_rows(X: Array, coef: Array, intercept: Array, out: Array) -> float:
    """Returns a bound on the magnitudes in X. A row's place in a batch changes no bit of its scores."""
    n, d = X.shape
    # At least one output is left out of the tiles, and checks the rows.
    tiled = (len(coef) - 1) // TILE_OUTPUTS * TILE_OUTPUTS if d >= MIN_TILE_COLUMNS else 0
    lane_sizes, tail_sizes = splat(0.0, FLOAT64_LANES), 0.0
    for i in range(n):
        for k in range(tiled, len(coef)):
            lanes = splat(0.0, FLOAT64_LANES)
            for j in range(0, d - d % FLOAT64_LANES, FLOAT64_LANES):
                prefetch(X, i * d + j + PREFETCH_ELEMENTS)
                x = convert(load(X, i * d + j, FLOAT64_LANES), np.float64)
                lanes = fma(x, load(coef, k * d + j, FLOAT64_LANES), lanes)
                lane_sizes += abs(x)
            _finish(X, i, coef, intercept, k, lanes, out)
        for j in range(d - d % FLOAT64_LANES, d):
            tail_sizes += abs(np.float64(element(X, i * d + j)))
    for k in range(0, tiled, TILE_OUTPUTS):
        for i in range(0, n, 2):
            _score_tile(X, i, coef, intercept, k, out)
    return total(lane_sizes) + tail_sizes


@kernel
def _score_columns(X: Columns, first: int, coef: Array, intercept: Array, out: Array) -> float:
    """`score_rows` for one output and whole steps of rows, with its sums made in the same order.

    Each row of `sums` stands for a lane there, and the last for the columns that fill no vector. The lanes
    are then folded in halves, as `total` folds them.
    """
    n, d = len(out), len(X.addresses)
    sums, sizes = np.empty((FLOAT64_LANES + 1, n)), splat(0.0, COLUMN_STEP)
    for at in range(sums.size):
        put(sums, at, 0.0)
    for j in range(d):
        column, following = column_from(X, j, first), column_from(X, min(j + 1, d - 1), first)
        slope, is_tail = splat(element(coef, j), COLUMN_STEP), j >= d - d % FLOAT64_LANES
        start = n * (FLOAT64_LANES if is_tail else j % FLOAT64_LANES)
        for i in range(0, n, COLUMN_STEP):
            prefetch(following, i)
            x, before = convert(load(column, i, COLUMN_STEP), np.float64), load(sums, start + i, COLUMN_STEP)
            store(sums, start + i, before + x * slope if is_tail else fma(x, slope, before))
            sizes += abs(x)
    half = FLOAT64_LANES // 2
    while half:
        for at in range(0, half * n, COLUMN_STEP):
            store(sums, at, load(sums, at, COLUMN_STEP) + load(sums, half * n + at, COLUMN_STEP))
        half //= 2
    for i in range(n):
        put(out, i, element(sums, i) + element(sums, FLOAT64_LANES * n + i) + element(intercept, 0))
    return total(sizes)


@chosen_by_types
def score_block(X: Any, first: Any, coef: Any, intercept: Any, out: Any) -> Function:
    """`score_rows` from row `first` on, of a C-ordered matrix or of `Columns` that fill one."""

    def of_matrix(X: Array, first: int, coef: Array, intercept: Array, out: Array) -> float:
        return score_rows(X[first : first + len(out)], coef, intercept, out)

    def of_columns(X: Columns, first: int, coef: Array, intercept: Array, out: Array) -> float:
        in_place = len(out) - len(out) % COLUMN_STEP if len(coef) == 1 else 0
        size = _score_columns(X, first, coef, intercept, out[:in_place])
        rest = copy_rows(X, first + in_place, len(out) - in_place)
        return size + score_rows(rest, coef, intercept, out[in_place:])

    return of_matrix if isinstance(X, types.Array) else of_columns


@kernel
def raw_scores(
    block: int, X: Any, coef: Array, intercept: Array, height: int, out: Array, sizes: Array
) -> None:
    """A task for `predict`, which fills `out` (rows, outputs)."""
    mine = out[block * height : (block + 1) * height]
    sizes[block] = score_block(X, block * height, coef, intercept, mine)


def predict(
    task: Kernel, X: Array | list[Array], coef: Array, intercept: Array, out: Array, n_jobs: int | None
) -> float:
    """Run `task` on all of X. Returns an upper bound on the magnitudes in X, or NaN if X holds one.

    X is C-ordered, or a list of its columns.
    """
    outputs, d = coef.shape
    height = min(BLOCK_PRODUCTS * min(outputs, TILE_OUTPUTS) // coef.size, BLOCK_SCORES // outputs)
    height = max(2, height - height % 2)  # a tile has two rows
    source: Any = X
    if isinstance(X, list):
        source = locate(X, range(d), len(out), X[0].dtype)
        height = COLUMN_ROWS if outputs == 1 else max(height, min(TILE_ROWS, BLOCK_PRODUCTS // d))
    sizes = np.empty(-(-len(out) // height))
    if len(sizes) == 1:
        task(0, source, coef, intercept, height, out, sizes)
        return sizes[0]
    args = (source, coef, intercept, height, out, sizes)
    run_tasks(task, len(sizes), args, work=len(out) * coef.size, n_jobs=n_jobs)
    return sizes.max(initial=0)
