"""The steps between passes that grow with the coefficients, shared out so that many cores do not wait on one.

Short arrays are left to NumPy, which needs nothing compiled. The choice goes by size alone, never by threads.
"""

import numpy as np

from .._runtime.compile import Array, kernel
from .._runtime.simd import element, put
from .._runtime.threads import run_tasks
from .dots import add_multiple, dot

TASK_COLUMNS = 2048
MIN_SHARED_SIZE = 1 << 17
MIRROR_ROWS = 32


@kernel
def _dot_part(task: int, rows: Array, vector: Array, parts: Array) -> None:
    left = task * TASK_COLUMNS
    for k in range(len(rows)):
        parts[task, k] = dot(
            rows, k * len(vector) + left, vector, left, min(TASK_COLUMNS, len(vector) - left)
        )


@kernel
def _add_part(task: int, factors: Array, rows: Array, vector: Array) -> None:
    own = vector[task * TASK_COLUMNS : (task + 1) * TASK_COLUMNS]
    for k in range(len(rows)):
        add_multiple(rows, k * len(vector) + task * TASK_COLUMNS, factors[k], own, len(own))


def row_dots(rows: Array, vector: Array, n_jobs: int | None) -> Array:
    """rows @ vector"""
    if rows.size < MIN_SHARED_SIZE:
        return np.einsum("kj,j", rows, vector)
    parts = np.empty((-(-len(vector) // TASK_COLUMNS), len(rows)))
    run_tasks(_dot_part, len(parts), (rows, vector, parts), work=rows.size, n_jobs=n_jobs)
    return parts.sum(axis=0)


def add_rows(factors: Array, rows: Array, vector: Array, n_jobs: int | None) -> None:
    """vector += factors @ rows"""
    if rows.size < MIN_SHARED_SIZE:
        vector += np.einsum("k,kj", factors, rows)
    else:
        run_tasks(
            _add_part, -(-len(vector) // TASK_COLUMNS), (factors, rows, vector), work=rows.size, n_jobs=n_jobs
        )


def sum_slots(slots: Array, n_jobs: int | None) -> Array:
    """The sum of the tasks' partial sums, in their order. The first may be overwritten."""
    if slots.size < 2 * MIN_SHARED_SIZE and len(slots) > 1:
        return slots.sum(axis=0)
    rows = slots.reshape(len(slots), slots[0].size)
    if len(slots) > 1:
        add_rows(np.ones(len(rows) - 1), rows[1:], rows[0], n_jobs)
    return slots[0]


@kernel
def _mirror_rows(task: int, lower: Array, out: Array) -> None:
    size, width = len(out), len(lower)
    top, bottom = task * MIRROR_ROWS, min(size, (task + 1) * MIRROR_ROWS)
    for i in range(top, bottom):
        for j in range(i):
            put(out, i * size + j, element(lower, i * width + j))
    for j in range(top, size):
        for i in range(top, min(bottom, j + 1)):
            put(out, i * size + j, element(lower, j * width + i))


def symmetric(lower: Array, size: int, n_jobs: int | None = 1) -> Array:
    """The matrices (..., size, size) whose lower triangles a pass summed."""
    if size * size < MIN_SHARED_SIZE or not lower.flags.c_contiguous:
        lower, positions = lower[..., :size, :size], np.arange(size)
        return np.where(positions[:, None] >= positions, lower, lower.swapaxes(-1, -2))
    out = np.empty((*lower.shape[:-2], size, size))
    for at in np.ndindex(lower.shape[:-2]):
        run_tasks(
            _mirror_rows, -(-size // MIRROR_ROWS), (lower[at], out[at]), work=2 * size * size, n_jobs=n_jobs
        )
    return out
