"""X @ coef.T + intercept in float64, with the check for unusable values in the same read of X."""

import numpy as np

from .._compile import Array, kernel
from .._simd import FLOAT64_LANES, convert, element, fma, load, prefetch, splat, total
from .._threads import run_tasks

BLOCK_PRODUCTS = 1 << 17  # one task's share
PREFETCH_ELEMENTS = 512  # far enough ahead to hide the latency of memory


@kernel
def score_block(
    block: int, X: Array, coef: Array, intercept: Array, height: int, out: Array, sizes: Array
) -> None:
    """A row's sums do not depend on its place, so no batch size changes a bit of them."""
    n, d = X.shape
    whole = d - d % FLOAT64_LANES
    lane_sizes, tail_sizes = splat(0.0, FLOAT64_LANES), 0.0
    for i in range(block * height, min(n, (block + 1) * height)):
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
    sizes[block] = total(lane_sizes) + tail_sizes


def linear_scores(X: Array, coef: Array, intercept: Array, out: Array, n_jobs: int | None) -> float:
    """Fill `out` (rows, outputs). Returns an upper bound on the magnitudes in X, or NaN if X holds one."""
    height = max(1, BLOCK_PRODUCTS // coef.size)
    sizes = np.empty(-(-len(X) // height))
    args = (X, coef, intercept, height, out, sizes)
    if len(sizes) == 1:
        score_block(0, *args)
        return sizes[0]
    run_tasks(score_block, len(sizes), args, work=len(X) * coef.size, n_jobs=n_jobs)
    return sizes.max(initial=0)
