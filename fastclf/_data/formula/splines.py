"""Natural cubic splines: cubic between their knots, and straight beyond the outer two."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf.kernels._runtime.compile import Array


def quantile_knots(values: Array, counts: Array | None, df: int) -> Array | None:
    """The least value, `df - 1` evenly spaced quantiles and the greatest; or None if too few values differ.

    Each value stands for `counts` rows. Quantiles are interpolated, as R and NumPy do by default.
    """
    order = np.argsort(values)
    ends = np.arange(1, len(values) + 1) if counts is None else np.cumsum(counts[order])
    ranks = np.linspace(0, ends[-1] - 1, df + 1)
    below, above = (
        values[order[np.searchsorted(ends, rank, "right")]] for rank in (np.floor(ranks), np.ceil(ranks))
    )
    knots = below + ranks % 1 * (above - below)
    low, inner, high = knots[0], knots[1:-1], knots[-1]
    between = inner[(low < inner) & (inner < high)]
    if low == high or (df > 1 and not len(between)):
        return None
    if df > 1:  # as in R, an inner knot that falls on an outer one moves an eighth of the way to the next
        inner[inner == low] = low + (between[0] - low) / 8
        inner[inner == high] = high - (high - between[-1]) / 8
    return knots


@dataclass(frozen=True, eq=False)
class NaturalSpline:
    """B-splines, less the first, combined so that the curvature is 0 at both ends. That is R's basis too."""

    knots: Array  # ascending, with the outer two

    @functools.cached_property
    def _curves(self) -> Any:
        from scipy.interpolate import BSpline

        padded = np.pad(self.knots, 3, mode="edge")
        each = np.eye(len(padded) - 4)[:, 1:]
        curvature = BSpline(padded, each, 3)(self.knots[[0, -1]], nu=2)
        return BSpline(padded, each @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:], 3)

    def values(self, x: Array) -> Array:
        """(rows, df)"""
        inside = x.clip(self.knots[0], self.knots[-1])
        values, beyond = self._curves(inside), np.flatnonzero(x != inside)
        values[beyond] += (x - inside)[beyond, None] * self.slopes(x[beyond])
        return values

    def slopes(self, x: Array) -> Array:
        return self._curves(x.clip(self.knots[0], self.knots[-1]), nu=1)
