"""The functions of a formula that make several columns of one number: `spline`, `poly` and `cut`."""

import functools
import itertools
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastclf._core.state import State
from fastclf.kernels._runtime.compile import Array


def listed(numbers: Any) -> str:
    return ", ".join(f"{number:.15g}" for number in numbers)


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
    """Cubic between its knots, and straight beyond the outer two, which are the training rows' extremes.

    Its basis is R's: B-splines, less the first, combined so that the curvature is 0 at both ends.
    """

    knots: Array  # ascending, with the outer two
    has_given_knots: bool = False  # or else the inner ones are quantiles
    function: ClassVar[str] = "spline"

    @property
    def arguments(self) -> str:
        return f"knots=({listed(self.knots[1:-1])})" if self.has_given_knots else str(len(self.knots) - 1)

    @property
    def labels(self) -> list[Any]:
        return list(range(1, len(self.knots)))

    def learned(self, x: Array, counts: Array | None, rows_each: float) -> Self:
        """Raises the rest of a sentence that starts with its name."""
        if self.has_given_knots:
            if not x.min() < self.knots[1] <= self.knots[-2] < x.max():
                raise ValueError(
                    f"has a knot that is not between the extremes of the rows, {x.min():g} and {x.max():g}."
                )
            return replace(self, knots=np.concatenate([[x.min()], self.knots[1:-1], [x.max()]]))
        if (knots := quantile_knots(x, counts, len(self.knots) - 1)) is None:
            raise ValueError(
                "has no room for its knots: too many rows hold its least or greatest value. Use the column "
                "as it is, or as a category."
            )
        return replace(self, knots=knots)

    @classmethod
    def restore(cls, state: State) -> Self:
        knots = state.array("knots", (None,), np.float64)
        is_ordered = len(knots) > 1 and (np.diff(knots) >= 0).all() and np.diff(knots)[[0, -1]].all()
        state.require(is_ordered, "has knots out of order")
        return cls(knots, state.has("has_given_knots") and state.value("has_given_knots", bool))

    @functools.cached_property
    def curves(self) -> Any:
        from scipy.interpolate import BSpline

        padded = np.pad(self.knots, 3, mode="edge")
        each = np.eye(len(padded) - 4)[:, 1:]
        curvature = BSpline(padded, each, 3)(self.knots[[0, -1]], nu=2)
        return BSpline(padded, each @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:], 3)

    def values(self, x: Array) -> Array:
        """(rows, df)"""
        inside = x.clip(self.knots[0], self.knots[-1])
        values, beyond = self.curves(inside), np.flatnonzero(x != inside)
        values[beyond] += (x - inside)[beyond, None] * self.slopes(x[beyond])
        return values

    def slopes(self, x: Array) -> Array:
        return self.curves(x.clip(self.knots[0], self.knots[-1]), nu=1)


@dataclass(frozen=True, eq=False)
class Polynomials:
    """R's: orthonormal over the training rows, and to the constant. They follow a three-term recurrence,

    p[k + 1] = ((x - centres[k]) p[k] - norms[k] p[k - 1]) / norms[k + 1], from p[0] = 1 / norms[0].
    """

    centres: Array
    norms: Array
    function: ClassVar[str] = "poly"

    @property
    def arguments(self) -> str:
        return str(len(self.centres))

    @property
    def labels(self) -> list[Any]:
        return list(range(1, len(self.norms)))

    def learned(self, x: Array, counts: Array | None, rows_each: float) -> Self:
        if len(np.unique(x)) <= len(self.centres):
            raise ValueError("needs more distinct values than its degree. Lower the degree.")
        weights = rows_each * (np.ones(len(x)) if counts is None else counts)
        centres, norms = [], [np.sqrt(weights.sum())]
        earlier, latest = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
        for _ in self.centres:
            centres.append(x[0] + np.sum(weights * latest**2 * (x - x[0])))
            following = (x - centres[-1]) * latest - norms[-1] * earlier
            norms.append(np.sqrt(np.sum(weights * following**2)))
            earlier, latest = latest, following / norms[-1]
        return type(self)(np.array(centres), np.array(norms))

    def series(self, x: Any) -> list[Any]:
        """For anything that has arithmetic."""
        series = [0.0, 1 / self.norms[0]]
        for centre, norm, next_norm in zip(self.centres, self.norms, self.norms[1:], strict=False):
            series.append(((x - centre) * series[-1] - series[-2] * norm) / next_norm)
        return series[2:]

    def values(self, x: Array) -> Array:
        return np.column_stack(self.series(x))

    def slopes(self, x: Array) -> Array:
        """By a complex step, which is exact for a polynomial."""
        step = 1e-30 * self.norms[1]
        return np.column_stack(self.series(x + 1j * step)).imag / step

    @classmethod
    def restore(cls, state: State) -> Self:
        centres = state.array("centres", (None,), np.float64)
        norms = state.array("norms", (len(centres) + 1,), np.float64)
        state.require(len(centres) and (norms > 0).all(), "has a norm that is not positive")
        return cls(centres, norms)


@dataclass(frozen=True, eq=False)
class Bins:
    """An indicator for each interval between the breaks. As in R, a break belongs to the one below it."""

    breaks: Array
    function: ClassVar[str] = "cut"

    @property
    def arguments(self) -> str:
        return listed(self.breaks)

    @property
    def labels(self) -> list[Any]:
        ends = ["-Inf", *listed(self.breaks).split(", "), "Inf"]
        return [f"({low},{high}]" for low, high in itertools.pairwise(ends)]

    def values(self, x: Array) -> Array:
        return 1.0 * (self.breaks.searchsorted(x)[:, None] == np.arange(len(self.breaks) + 1))

    @classmethod
    def restore(cls, state: State) -> Self:
        breaks = state.array("breaks", (None,), np.float64)
        state.require(len(breaks) and (np.diff(breaks) > 0).all(), "has breaks out of order")
        return cls(breaks)


Basis = NaturalSpline | Polynomials | Bins
BASES: dict[str, Any] = {kind.function: kind for kind in (NaturalSpline, Polynomials, Bins)}


def unlearned(function: str, degree: int, points: tuple[float, ...]) -> Basis:
    """It has the right columns and names. A spline or a polynomial is then `learned` from the rows."""
    if function == "cut":
        return Bins(np.array(points))
    if function == "poly":
        return Polynomials(np.zeros(degree), np.ones(degree + 1))
    if points:
        return NaturalSpline(np.array([-np.inf, *points, np.inf]), has_given_knots=True)
    return NaturalSpline(np.linspace(0, 1, degree + 1))
