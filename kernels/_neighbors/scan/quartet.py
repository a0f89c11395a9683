"""Exact distances from four queries at once to a span of rows. They share each load of a row.

It suits long rows, which fill their vectors. Short ones are better served by a `leaf`.
"""

from typing import NamedTuple

import numpy as np

from ..._metrics.base import SUMS, Metric
from ..._metrics.staged import add_pair, from_sums, stage_row
from ..._runtime.compile import Array, inlined, routine, spliced
from ..._runtime.simd import aligned, element, load, put, splat

QUARTET = 4  # their sums take eight of sixteen registers


class Stage(NamedTuple):
    """One task's scratch. The queries come first in `values` and `squares`, and then the rows."""

    values: Array  # (QUARTET + span, whole chunks)
    squares: Array
    distances: Array  # (QUARTET, span)


@spliced
def new_stage(span: int, d: int) -> Stage:
    values = aligned(np.empty((QUARTET + span + 1, -(-d // SUMS) * SUMS)))
    return Stage(values, np.empty(QUARTET + span), np.empty((QUARTET, span)))


@inlined
def stage_rows(metric: Metric, X: Array, top: int, count: int, stage: Stage) -> None:
    for i in range(count):
        put(stage.squares, QUARTET + i, stage_row(metric, X, top + i, stage.values, QUARTET + i))


@routine
def measure_quartet(metric: Metric, Q: Array, first: int, X: Array, count: int, stage: Stage) -> None:
    """Fill `stage.distances`, for the queries from `first` and the `count` rows of `X` that are staged."""
    values, squares, distances = stage
    width, span = values.shape[1], distances.shape[1]
    for i in range(QUARTET):
        put(squares, i, stage_row(metric, Q, min(first + i, len(Q) - 1), values, i))
    for row in range(count):
        sums0 = sums1 = sums2 = sums3 = splat(0.0, SUMS)
        for j in range(0, width, SUMS):
            v = load(values, (QUARTET + row) * width + j, SUMS)
            sums0 = add_pair(metric, sums0, load(values, j, SUMS), v, Q, X)
            sums1 = add_pair(metric, sums1, load(values, width + j, SUMS), v, Q, X)
            sums2 = add_pair(metric, sums2, load(values, 2 * width + j, SUMS), v, Q, X)
            sums3 = add_pair(metric, sums3, load(values, 3 * width + j, SUMS), v, Q, X)
        own = element(squares, QUARTET + row)
        put(distances, row, from_sums(metric, sums0, element(squares, 0), own))
        put(distances, span + row, from_sums(metric, sums1, element(squares, 1), own))
        put(distances, 2 * span + row, from_sums(metric, sums2, element(squares, 2), own))
        put(distances, 3 * span + row, from_sums(metric, sums3, element(squares, 3), own))
