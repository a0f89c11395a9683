"""X @ coef.T + intercept in float64, with the check for unusable values in the same read of X."""

from typing import Any

import numpy as np

from .._compile import Array, Kernel, kernel, routine
from .._interleave import TILE_ROWS, locate, rows_of
from .._simd import FLOAT64_LANES, convert, element, fma, load, prefetch, splat, total
from .._threads import run_tasks

BLOCK_PRODUCTS = 1 << 16  # one task's share
BLOCK_SCORES = 1 << 12  # and their scores fit in L1 or L2
PREFETCH_ELEMENTS = 512  # far enough ahead to hide the latency of memory


@routine
def score_rows(X: Array, coef: Array, intercept: Array, out: Array) -> float:
    """Returns a bound on the magnitudes in X. A row's place in a batch changes no bit of its scores."""
    n, d = X.shape
    whole = d - d % FLOAT64_LANES
    lane_sizes, tail_sizes = splat(0.0, FLOAT64_LANES), 0.0
    for i in range(n):
        for k in range(len(coef)):
            lanes, tail = splat(0.0, FLOAT64_LANES), 0.0
            for j in range(0, whole, FLOAT64_LANES):
                prefetch(X, i * d + j + PREFETCH_ELEMENTS)
                x = convert(load(X, i * d + j, FLOAT64_LANES), np.float64)
                lanes = fma(x, load(coef, k * d + j, FLOAT64_LANES), lanes)
                lane_sizes += abs(x)
            for j in range(whole, d):
                value = np.float64(element(X, i * d + j))
                tail += value * element(coef, k * d + j)
                tail_sizes += abs(value)
            out[i, k] = total(lanes) + tail + intercept[k]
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
    height = min(BLOCK_PRODUCTS // coef.size, BLOCK_SCORES // len(coef)) or 1
    source: Any = X
    if isinstance(X, list):
        source = locate(X, range(coef.shape[1]), len(out), X[0].dtype)
        height = max(height, min(TILE_ROWS, BLOCK_PRODUCTS // len(X)))
    sizes = np.empty(-(-len(out) // height))
    if len(sizes) == 1:
        task(0, source, coef, intercept, height, out, sizes)
        return sizes[0]
    args = (source, coef, intercept, height, out, sizes)
    run_tasks(task, len(sizes), args, work=len(out) * coef.size, n_jobs=n_jobs)
    return sizes.max(initial=0)
