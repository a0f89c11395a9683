"""One-pass checks and statistics of a dense matrix."""

import numpy as np

from .._runtime.compile import Array, inlined, kernel
from .._runtime.simd import bits, element, item_bytes, load, put, store
from .._runtime.threads import run_tasks

MAX_MAGNITUDE = 1e150  # leaves room to sum the squared differences of ten million columns
BLOCK_ELEMENTS = 1 << 17  # one task's share: a megabyte of float64, so that a second look finds it in L2
STEP = 16
MAX_FLOAT32 = float(np.finfo(np.float32).max)  # a larger limit would round to infinity, and admit it


@inlined
def _is_within(values: Array, start: int, stop: int, limit: float) -> bool:
    whole, lanes = stop - (stop - start) % STEP, (1 << STEP) - 1
    passed, limit = lanes, min(limit, MAX_FLOAT32) if item_bytes(values) == 4 else limit
    for at in range(start, whole, STEP):
        passed &= bits(abs(load(values, at, STEP)) <= limit)
    for at in range(whole, stop):
        passed &= lanes if abs(element(values, at)) <= limit else 0
    return passed == lanes


@kernel
def check_block(block: int, values: Array, limit: float, passed: Array) -> None:
    start = block * BLOCK_ELEMENTS
    passed[block] = _is_within(values, start, min(len(values), start + BLOCK_ELEMENTS), limit)


@kernel
def _check_and_copy_block(block: int, values: Array, limit: float, passed: Array, out: Array) -> None:
    start = block * BLOCK_ELEMENTS
    stop = min(len(values), start + BLOCK_ELEMENTS)
    whole = stop - (stop - start) % STEP
    for at in range(start, whole, STEP):
        store(out, at, load(values, at, STEP))
    for at in range(whole, stop):
        put(out, at, element(values, at))
    passed[block] = _is_within(out, start, stop, limit)


def all_within(values: Array, limit: float, n_jobs: int | None, copy: Array | None = None) -> bool:
    """Whether every element of a C-ordered array is a number of magnitude at most `limit`.

    The same pass fills `copy`, if one is given. Threads take the faults on its new pages side by side.
    """
    passed = np.empty(-(-values.size // BLOCK_ELEMENTS), np.bool_)
    args = (values.reshape(-1), limit, passed)
    if copy is not None:
        run_tasks(
            _check_and_copy_block, len(passed), (*args, copy.reshape(-1)), work=values.size, n_jobs=n_jobs
        )
    elif len(passed) == 1:
        check_block(0, *args)
        return passed[0]
    else:
        run_tasks(check_block, len(passed), args, work=values.size, n_jobs=n_jobs)
    return bool(passed.all())


@kernel
def _block_moments(block: int, X: Array, weights: Array, height: int, moments: Array) -> None:
    """moments[block] = (weight, mean, sum of squared deviations) of each column, for `height` rows.

    Sums are taken about a row of the data, so an offset costs no digits and a constant column gives 0.
    """
    n, d = X.shape
    first, stop = block * height, min(n, (block + 1) * height)
    anchor = first
    for i in range(first, stop if len(weights) else first):
        if weights[i] > weights[anchor]:
            anchor = i
    origin, sums, squares = np.empty(d), np.zeros(d), np.zeros(d)
    for j in range(d):
        origin[j] = X[anchor, j]
    mass = 0.0
    for i in range(first, stop):
        weight = weights[i] if len(weights) else 1.0
        mass += weight
        for j in range(d):
            deviation = X[i, j] - origin[j]
            sums[j] += weight * deviation
            squares[j] += weight * deviation * deviation
    for j in range(d):
        shift = sums[j] / mass if mass > 0 else 0.0
        moments[block, 0, j] = mass
        moments[block, 1, j] = origin[j] + shift
        moments[block, 2, j] = max(squares[j] - shift * sums[j], 0.0)


def block_moments(X: Array, weights: Array | None, n_jobs: int | None) -> Array:
    """An array (blocks, 3, columns) of partial moments, for `merge_moments`."""
    height = max(256, BLOCK_ELEMENTS // X.shape[1])
    moments = np.empty((-(-len(X) // height), 3, X.shape[1]))
    args = (X, np.empty(0) if weights is None else weights, height, moments)
    run_tasks(_block_moments, len(moments), args, work=X.size, n_jobs=n_jobs)
    return moments


def merge_moments(moments: Array) -> tuple[Array, Array]:
    """The mean and the population deviation of each column. The deviation of a constant is exactly 0."""
    mass, means, squares = moments[moments[:, 0, 0] > 0].transpose(1, 0, 2)
    share = mass / mass.sum(axis=0)
    mean = means[0] + (share * (means - means[0])).sum(axis=0)
    return mean, np.sqrt((share * (squares / mass + (means - mean) ** 2)).sum(axis=0))
