"""One-pass checks and statistics of a dense matrix."""

import numpy as np

from ._compile import Array, kernel
from ._simd import element, put
from ._threads import run_tasks

MAX_MAGNITUDE = 1e150  # leaves room to sum the squared differences of ten million columns
BLOCK_ELEMENTS = 1 << 17  # one task's share: a megabyte of float64, so that a second look finds it in L2
MIN_SHARED_COPY = 1 << 22  # elements


@kernel
def count_unusable(block: int, values: Array, limit: float, counts: Array) -> None:
    count = 0
    for value in values[block * BLOCK_ELEMENTS : (block + 1) * BLOCK_ELEMENTS]:
        count += not abs(value) <= limit
    counts[block] = count


def all_within(values: Array, limit: float, n_jobs: int | None) -> bool:
    """Whether every element of a C-ordered array is a number of magnitude at most `limit`."""
    counts = np.empty(-(-values.size // BLOCK_ELEMENTS), np.int64)
    args = (values.reshape(-1), limit, counts)
    if len(counts) == 1:
        count_unusable(0, *args)
        return counts[0] == 0
    run_tasks(count_unusable, len(counts), args, work=values.size, n_jobs=n_jobs)
    return not counts.any()


@kernel
def _copy_block(block: int, values: Array, out: Array) -> None:
    start = block * BLOCK_ELEMENTS
    for at in range(start, min(len(values), start + BLOCK_ELEMENTS)):
        put(out, at, element(values, at))


def copy_matrix(X: Array, n_jobs: int | None) -> Array:
    """`X.copy()`. Most of the time goes to faults on new pages, which threads can take side by side."""
    if X.size < MIN_SHARED_COPY:
        return X.copy()
    out = np.empty_like(X)
    args = (X.reshape(-1), out.reshape(-1))
    run_tasks(_copy_block, -(-X.size // BLOCK_ELEMENTS), args, work=X.size, n_jobs=n_jobs)
    return out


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
