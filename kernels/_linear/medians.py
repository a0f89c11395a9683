"""The centre and the spread of each column of a sample, as medians, which no outlier can drag away."""

import numpy as np

from .._compile import Array, kernel
from .._ranks import select_rank

LARGEST = 1e300  # a value beyond it counts as 0 here, and is refused by the first pass over the rows


@kernel
def fill_medians(X: Array, rows: Array, is_centred: bool, centre: Array, spread: Array) -> None:
    """Over these rows. `spread` is the median of the deviations that are not 0, or else is 0."""
    column, scratch = np.empty(len(rows)), np.empty(len(rows))
    for j in range(X.shape[1]):
        for i in range(len(rows)):
            value = np.float64(X[rows[i], j])
            column[i] = scratch[i] = value if abs(value) < LARGEST else 0.0
        centre[j] = select_rank(scratch, len(rows), len(rows) // 2) if is_centred else 0.0
        count = np.int64(0)
        for i in range(len(rows)):
            scratch[count] = abs(column[i] - centre[j])
            count += scratch[count] > 0
        spread[j] = select_rank(scratch, count, (count - 1) // 2) if count else 0.0
