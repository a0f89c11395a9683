"""Joins the answers that different sets of rows give to the same queries."""

import numpy as np

from fastclf.kernels._neighbors.heap import NO_ROW, Best, empty_best, merge_parts
from fastclf.kernels._runtime.compile import Array


def merge_into(best: Best, found: Best, rows: Array | int, radius: float) -> None:
    """Add to `best` the answer from other rows: `rows` is their numbers, or the number of the first."""
    m, k = best.rows.shape
    parts, count = empty_best(2 * m, k), found.rows.shape[1]
    parts.distances[:m], parts.rows[:m] = best
    parts.distances[m:], parts.rows[m:] = radius, NO_ROW
    parts.distances[m:, :count] = found.distances
    parts.rows[m:, :count] = renumbered(found.rows, rows)
    merge_parts(parts, radius, best)


def renumbered(found: Array, rows: Array | int) -> Array:
    numbers = rows.take(found, mode="clip") if isinstance(rows, np.ndarray) else found + rows
    return np.where(found == NO_ROW, NO_ROW, numbers)
