"""factors @ X in float64, for a dense X. Each block of rows has its own sum, so threads change no bit."""

import numpy as np

from ..._runtime.compile import Array, kernel
from ..._runtime.simd import FLOAT64_LANES, convert, element, fma, load, splat, store
from ..._runtime.threads import run_tasks

GROUP_ROWS = 16  # that share one load and store of the sums
BLOCK_ELEMENTS = 1 << 16  # one task's share


@kernel
def _sum_block(block: int, X: Array, factors: Array, height: int, sums: Array) -> None:
    d, stop = X.shape[1], min(len(X), (block + 1) * height)
    whole, mine = d - d % FLOAT64_LANES, np.zeros(d)
    for top in range(block * height, stop, GROUP_ROWS):
        bottom = min(stop, top + GROUP_ROWS)
        for j in range(0, whole, FLOAT64_LANES):
            lanes = splat(0.0, FLOAT64_LANES)
            for i in range(top, bottom):
                x = convert(load(X, i * d + j, FLOAT64_LANES), np.float64)
                lanes = fma(x, element(factors, i), lanes)
            store(mine, j, load(mine, j, FLOAT64_LANES) + lanes)
        for j in range(whole, d):
            tail = 0.0
            for i in range(top, bottom):
                tail += np.float64(element(X, i * d + j)) * element(factors, i)
            mine[j] += tail
    for j in range(d):
        sums[block, j] = mine[j]


def weighted_row_sum(X: Array, factors: Array, n_jobs: int | None) -> Array:
    """X is C-ordered, and `factors` has a number for each of its rows."""
    height = max(GROUP_ROWS, BLOCK_ELEMENTS // max(1, X.shape[1]))
    sums = np.empty((-(-len(X) // height), X.shape[1]))
    args = (X, np.ascontiguousarray(factors, np.float64), height, sums)
    run_tasks(_sum_block, len(sums), args, work=X.size, n_jobs=n_jobs)
    return sums.sum(axis=0)
