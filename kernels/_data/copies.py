"""Large copies, on all threads. Most of their time goes to the first touch of new memory."""

import numpy as np

from .._runtime.compile import Array, kernel
from .._runtime.simd import element, put
from .._runtime.threads import run_tasks

TASK_ELEMENTS = 1 << 15
MIN_SHARED_SIZE = 1 << 18  # NumPy copies less in about the time that a kernel takes to load


@kernel
def _take_block(task: int, height: int, X: Array, rows: Array, out: Array) -> None:
    d = X.shape[1]
    for i in range(task * height, min(len(rows), (task + 1) * height)):
        source = element(rows, i) * d
        for j in range(d):
            put(out, i * d + j, element(X, source + j))


def take_rows(X: Array, rows: Array | slice, n_jobs: int | None) -> Array:
    """`X[rows]`, in C order. An array of `rows` holds positions from 0."""
    is_run = isinstance(rows, slice) and rows.step in (None, 1)
    count = len(range(len(X))[rows] if isinstance(rows, slice) else rows)
    is_mask = not isinstance(rows, slice) and rows.dtype == bool
    is_plain = X.ndim == 2 and X.flags.c_contiguous and X.dtype in (np.float32, np.float64)
    if is_run or not is_plain or count * X.shape[1] < MIN_SHARED_SIZE or is_mask:
        return np.ascontiguousarray(X[rows])
    rows = np.arange(*rows.indices(len(X))) if isinstance(rows, slice) else np.ascontiguousarray(rows)
    out, height = np.empty((count, X.shape[1]), X.dtype), max(1, TASK_ELEMENTS // X.shape[1])
    run_tasks(_take_block, -(-count // height), (height, X, rows, out), work=2 * out.size, n_jobs=n_jobs)
    return out


@kernel
def _narrow_block(task: int, values: Array, out: Array, limits: Array) -> None:
    low = high = element(values, task * TASK_ELEMENTS)
    for i in range(task * TASK_ELEMENTS, min(len(values), (task + 1) * TASK_ELEMENTS)):
        low, high = min(low, element(values, i)), max(high, element(values, i))
        put(out, i, element(values, i))
    limits[task, 0], limits[task, 1] = low, high


def as_int32(values: Array, n_jobs: int | None) -> tuple[Array, int, int]:
    """A copy of whole numbers, which is right only if they fit; and the least and the greatest of them."""
    if len(values) < MIN_SHARED_SIZE or values.dtype != np.int64 or not values.flags.c_contiguous:
        with np.errstate(invalid="ignore"):
            return values.astype(np.int32), int(values.min()), int(values.max())
    out, limits = np.empty(len(values), np.int32), np.empty((-(-len(values) // TASK_ELEMENTS), 2), np.int64)
    run_tasks(_narrow_block, len(limits), (values, out, limits), work=len(values), n_jobs=n_jobs)
    return out, int(limits.min()), int(limits.max())


@kernel
def _fill_block(task: int, value: float, out: Array) -> None:
    for i in range(task * MIN_SHARED_SIZE, min(len(out), (task + 1) * MIN_SHARED_SIZE)):
        put(out, i, value)


def ones(count: int, n_jobs: int | None) -> Array:
    if count < 4 * MIN_SHARED_SIZE:
        return np.ones(count)
    out = np.empty(count)
    run_tasks(_fill_block, -(-count // MIN_SHARED_SIZE), (1.0, out), work=count, n_jobs=n_jobs)
    return out
