"""`degree=`: every product of up to `degree` encoded columns, lowest degree first.

A monomial is the sorted tuple of its factors' positions, so (0, 0, 2) is x0^2*x2. An indicator is never
squared or multiplied by another term of its own column, which would only repeat it or give zero.

A model is fitted in a basis with one function for each monomial: the same product with each x^k replaced by
a polynomial of degree k in x. Every divisor of a monomial comes before it, so the first t functions and the
intercept span what the first t monomials do: the fit, and which terms are redundant, are the same in both.
"""

import functools
import itertools
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE, Place, check_finite
from fastclf._core.memory import require_memory
from fastclf._core.state import State
from fastclf.kernels._data.column_checks import all_within
from fastclf.kernels._linear.predictions.polynomials import Products, expand
from fastclf.kernels._runtime.compile import Array

from .encoding import Encoding
from .options import MAX_DEGREE
from .scaling import Scaling

MAX_TERMS = 500_000


def count_terms(encoding: Encoding, degree: int) -> int:
    """The number of monomials, found without listing them."""
    with_indicators = [*encoding.categories, *encoding.marked]
    n_free = encoding.n_terms - int(encoding.widths[with_indicators].sum())
    ways = _ways_among(n_free, degree)  # ways[k]: to make a monomial of degree k of the columns so far
    for j in with_indicators:
        width = int(encoding.widths[j])
        own = _ways_among(width - 1 if j in encoding.marked else 0, degree)
        own[1] += 1 if j in encoding.marked else width
        ways = [sum(ways[k - i] * own[i] for i in range(k + 1)) for k in range(degree + 1)]
    return sum(ways) - 1


def _ways_among(n_numbers: int, degree: int) -> list[int]:
    return [1, *(math.comb(n_numbers + k - 1, k) for k in range(1, degree + 1))]


def check_size(encoding: Encoding, degree: int, n_rows: int) -> None:
    """Refuse an expansion that is too large to name, or to hold for `n_rows` rows at once."""
    hint = "Lower the degree, or use fewer columns."
    count = count_terms(encoding, degree)
    what = f"degree={degree} expands {encoding.n_terms:,} columns to {count:,} terms"
    if count > MAX_TERMS:
        size = f"{8 * count * n_rows // 10**9:,} GB for {n_rows:,} rows"
        raise ValueError(f"{what} ({size}), more than the limit of {MAX_TERMS:,} terms. {hint}")
    require_memory(8 * count * n_rows, f"{what}, which for {n_rows:,} rows", hint)


@dataclass(frozen=True, eq=False)
class Expansion:
    """Products of powers, or of Chebyshev polynomials, of (x - centre) / width."""

    encoding: Encoding
    degree: int
    centre: Array
    width: Array
    chebyshev: bool = False

    @classmethod
    def of_monomials(cls, encoding: Encoding, degree: int, scaling: Scaling | None, intercept: bool) -> Self:
        """The basis on which a penalty acts. Without an intercept, centring would change the model."""
        zeros, ones = np.zeros(encoding.n_terms), np.ones(encoding.n_terms)
        if scaling is None:
            return cls(encoding, degree, zeros, ones)
        return cls(encoding, degree, scaling.mean if intercept else zeros, scaling.scale)

    @classmethod
    def well_conditioned(
        cls, encoding: Encoding, degree: int, low: Array, high: Array, intercept: bool
    ) -> Self:
        """A basis that stays within [-1, 1] for columns that lie between `low` and `high`."""
        low, high = low.astype(np.float64), high.astype(np.float64)
        centre = np.where(encoding.is_indicator | (not intercept), 0.0, (low + high) / 2)
        width = np.maximum(high - centre, centre - low)
        return cls(encoding, degree, centre, np.where(width > 0, width, 1.0), chebyshev=intercept)

    @functools.cached_property
    def _positions(self) -> dict[tuple[int, ...], int]:
        """Each monomial's position, with the constant () first."""
        origins, d = self.encoding.origins, self.encoding.n_terms
        after_column = np.searchsorted(origins, origins, side="right")
        next_factor = np.where(self.encoding.is_indicator, after_column, np.arange(d)).tolist()
        own_mark = np.where(self.encoding.is_mark[after_column - 1], after_column - 1, -1).tolist()
        levels: list[list[tuple[int, ...]]] = [[()], [(j,) for j in range(d)]]
        for _ in range(1, self.degree):
            levels.append(
                [
                    (*term, j)
                    for term in levels[-1]
                    for j in range(next_factor[term[-1]], d)
                    if j != own_mark[term[-1]]
                ]
            )
        return {term: position for position, term in enumerate(itertools.chain(*levels))}

    @property
    def n_terms(self) -> int:
        return len(self._positions) - 1

    @property
    def terms(self) -> list[str]:
        return self.products_of(self.encoding.terms)

    def products_of(self, names: list[str]) -> list[str]:
        """The name of each monomial, given one for each encoded term."""
        return [
            "*".join(names[j] if k == 1 else f"{names[j]}^{k}" for j, k in Counter(term).items())
            for term in self._positions
            if term
        ]

    @functools.cached_property
    def _products(self) -> Products:
        at = self._positions
        steps = [(at[term[: term.index(term[-1])]], term[-1], term.count(term[-1])) for term in at if term]
        parent, column, power = np.array(steps, np.uint32).T.copy()
        return Products(parent, column, power, self.centre, self.width, self.degree, self.chebyshev)

    def apply(self, matrix: Array, first_row: int = 0, n_jobs: int | None = None) -> Array:
        """The basis functions at dense, finite, encoded rows."""
        expanded = expand(matrix, self._products, n_jobs)
        if not all_within(expanded, MAX_MAGNITUDE, n_jobs):
            check_finite(expanded, Place(f"X, expanded to degree {self.degree},", self.terms, first_row))
        return expanded

    def slopes(self, matrix: Array, j: int) -> tuple[Array, Array]:
        """The terms that have encoded term j as a factor, and their derivatives in it."""
        having = [term for term in self._positions if j in term]
        rests = [self._positions[tuple(factor for factor in term if factor != j)] for term in having]
        family: Any = np.polynomial.Chebyshev if self.chebyshev else np.polynomial.Polynomial
        u = (matrix[:, j] - self.centre[j]) / self.width[j]
        by_power = np.column_stack(
            [family.basis(k).deriv()(u) / self.width[j] for k in range(self.degree + 1)]
        )
        with_constant = np.column_stack([np.ones(len(matrix)), self.apply(matrix)])
        positions = np.array([self._positions[term] - 1 for term in having])
        return positions, with_constant[:, rests] * by_power[:, [term.count(j) for term in having]]

    def _power_series(self, j: int) -> Array:
        """Row k holds the coefficients of 1, x, x^2, ... in column j's polynomial of degree k."""
        series = np.zeros((self.degree + 1, self.degree + 1))
        series[0, 0] = 1
        for k in range(1, self.degree + 1):
            times_u = (np.roll(series[k - 1], 1) - self.centre[j] * series[k - 1]) / self.width[j]
            series[k] = 2 * times_u - series[k - 2] if self.chebyshev and k > 1 else times_u
        return series

    @functools.cached_property
    def _divisions(self) -> list[Array]:
        """For each column x, rows of: the monomials that x divides, the power of x in each, the quotients."""
        found: list[list[tuple[int, int, int]]] = [[] for _ in self.centre]
        for term, position in self._positions.items():
            for j in set(term):
                cut = term.index(j)
                found[j].append((position, term.count(j), self._positions[term[:cut] + term[cut + 1 :]]))
        return [np.array(rows).T for rows in found]

    def to_monomials(self, theta: Array) -> Array:
        """Coefficients of the basis, intercept first along the last axis, as those of raw monomials."""
        result = np.array(theta, np.float64)
        quotient = np.zeros(result.shape[-1], np.int64)
        with np.errstate(over="ignore", invalid="ignore"):
            for j, (target, power, lower) in enumerate(self._divisions):  # multiply out one column at a time
                series, source, remaining = self._power_series(j), result[..., target], power
                quotient[target], result[..., target] = lower, 0
                while len(target):
                    factor = series[power, remaining]
                    result[..., target] += np.where(factor != 0, factor * source, 0)
                    more = remaining > 0
                    target, power, source = quotient[target[more]], power[more], source[..., more]
                    remaining = remaining[more] - 1
        return result

    def export(self) -> dict[str, Any]:
        return {
            "degree": self.degree,
            "centre": self.centre,
            "width": self.width,
            "chebyshev": self.chebyshev,
        }

    @classmethod
    def restore(cls, state: State, encoding: Encoding) -> Self:
        degree = state.integer("degree", 2)
        centre, width = (state.array(name, (encoding.n_terms,), np.float64) for name in ("centre", "width"))
        state.require(degree <= MAX_DEGREE and count_terms(encoding, degree) <= MAX_TERMS, "is too large")
        state.require((width > 0).all(), "has a width that is not positive")
        return cls(encoding, degree, centre, width, state.value("chebyshev", bool))
