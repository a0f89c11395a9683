"""The keys by which the rows of a graph are cut into blocks of similar ones."""

import numpy as np

from ..._metrics.base import SUMS, chunk
from ..._runtime.compile import Array, kernel
from ..._runtime.prefetch import prefetch_row
from ..._runtime.simd import element, fma, put, splat, total
from ..._runtime.threads import run_tasks

KEY_ROWS = 2048  # in a task
ROWS_FETCHED_AHEAD = 8


@kernel
def _key_block(task: int, codes: Array, order: Array, nodes: Array, axes: Array, keys: Array) -> None:
    d = codes.shape[1]
    for at in range(task * KEY_ROWS, min(len(order), (task + 1) * KEY_ROWS)):
        prefetch_row(codes, element(order, min(at + ROWS_FETCHED_AHEAD, len(order) - 1)))
        row, axis, sums = element(order, at), element(nodes, at), splat(0.0, SUMS)
        for j in range(0, d, SUMS):
            sums = fma(chunk(codes, row * d + j, d - j), chunk(axes, axis * d + j, d - j), sums)
        put(keys, at, total(sums))


def keys_along(codes: Array, order: Array, nodes: Array, axes: Array, n_jobs: int | None) -> Array:
    """The product of each `codes[order[i]]` with `axes[nodes[i]]`."""
    keys = np.empty(len(order))
    args = (codes, order, nodes, axes, keys)
    run_tasks(_key_block, -(-len(order) // KEY_ROWS), args, work=codes.size, n_jobs=n_jobs)
    return keys
