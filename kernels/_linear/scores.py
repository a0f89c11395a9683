"""X @ coef.T + intercept in float64, with the check for unusable values in the same read of X."""

from typing import Any

import numpy as np

from .._compile import Array, Kernel, inlined, kernel, routine
from .._interleave import TILE_ROWS, locate, rows_of
from .._simd import FLOAT64_LANES, Vector, convert, element, fma, load, prefetch, put, splat, total
from .._threads import run_tasks

BLOCK_PRODUCTS = 1 << 16  # one task's share
BLOCK_SCORES = 1 << 12  # and their scores fit in L1 or L2
TILE_OUTPUTS = 4
MIN_TILE_COLUMNS = 4 * FLOAT64_LANES  # with fewer, adding up the lanes is most of the work
PREFETCH_ELEMENTS = 512  # far enough ahead to hide the latency of memory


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
def raw_scores(
    block: int, X: Any, coef: Array, intercept: Array, height: int, out: Array, sizes: Array
) -> None:
    """A task for `predict`, which fills `out` (rows, outputs)."""
    mine = out[block * height : (block + 1) * height]
    sizes[block] = score_rows(rows_of(X, block * height, len(mine)), coef, intercept, mine)


def predict(
    task: Kernel, X: Array | list[Array], coef: Array, intercept: Array, out: Array, n_jobs: int | None
) -> float:
    """Run `task` on all of X. Returns an upper bound on the magnitudes in X, or NaN if X holds one.

    X is C-ordered, or a list of its columns, which each task turns into rows while they are in the cache.
    """
    outputs, d = coef.shape
    height = min(BLOCK_PRODUCTS * min(outputs, TILE_OUTPUTS) // coef.size, BLOCK_SCORES // outputs)
    height = max(2, height - height % 2)  # a tile has two rows
    source: Any = X
    if isinstance(X, list):
        source = locate(X, range(d), len(out), X[0].dtype)
        height = max(height, min(TILE_ROWS, BLOCK_PRODUCTS // d))
    sizes = np.empty(-(-len(out) // height))
    if len(sizes) == 1:
        task(0, source, coef, intercept, height, out, sizes)
        return sizes[0]
    args = (source, coef, intercept, height, out, sizes)
    run_tasks(task, len(sizes), args, work=len(out) * coef.size, n_jobs=n_jobs)
    return sizes.max(initial=0)
