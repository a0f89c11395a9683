"""A formula resolved against a table's columns, and the design matrix that it makes of their encoded rows."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Place, check_finite
from fastclf._core.coded import AVERAGED, NO_INDICATOR, Coded, TermLayout
from fastclf._core.matrices import Matrix
from fastclf._core.memory import require_memory
from fastclf._core.state import State
from fastclf._data.formula.bases import unlearned
from fastclf._data.formula.expressions import columns_of, is_comparison
from fastclf._data.formula.parsing import Factor, ParsedFormula
from fastclf.kernels._runtime.compile import Array

from .encoding import Encoding
from .expansion import MAX_TERMS
from .factors import WITH_LEVELS, CodedFactor, EncodedColumns

Product = tuple[CodedFactor, ...]


def with_references(encoding: Encoding, parsed: ParsedFormula) -> Encoding:
    """With the level that each `C(x, ref=)` names first."""
    categories = dict(encoding.categories)
    for name, wanted in parsed.references.items():
        if wanted is None or name not in encoding.position_of:
            continue
        category = categories[encoding.position_of[name]]
        slot = category.matcher.find(wanted)
        if slot is None or slot == len(category.levels):
            raise parsed.error(
                name, f"{name!r} has no level {wanted!r} of its own. It has {category.listed()}."
            )
        categories[encoding.position_of[name]] = category.starting_with(slot)
    return replace(encoding, categories=categories)


def _kind(factor: Factor, encoding: Encoding, parsed: ParsedFormula) -> str:
    kinds = {}
    for name in columns_of(factor.expression):
        j = encoding.position_of[name]
        kinds[name] = "category" if j in encoding.categories else "list" if j in encoding.lists else "number"
    if factor.expression[0] == "column" and not factor.function:
        return (
            "boolean"
            if encoding.position_of[name] in encoding.booleans and kinds[name] == "number"
            else kinds[name]
        )
    for name, kind in kinds.items():
        if kind != "number":
            raise parsed.error(factor, f"this needs numbers, but {name!r} is a {kind}.")
    return factor.function or ("boolean" if is_comparison(factor.expression) else "number")


def _products(parsed: ParsedFormula, encoding: Encoding, intercept: bool) -> list[Product]:
    """R's rule: a category drops its first level where the rest of its term is in the model already."""
    kinds = {factor: _kind(factor, encoding, parsed) for term in parsed.terms for factor in term}
    have_levels = {factor for factor, kind in kinds.items() if kind in WITH_LEVELS}
    bases = {f: unlearned(f.function, f.degree, f.points) for f in kinds if f.function}
    # An earlier term spans every term that has the same numbers, and only some of its categories.
    earlier: dict[frozenset[Factor], list[set[Factor]]] = {frozenset(): [set()]} if intercept else {}
    products = []
    for term in parsed.terms:
        categories = have_levels.intersection(term)
        alike = earlier.setdefault(frozenset(term) - categories, [])
        in_full = {f for f in categories if not any(categories - {f} <= other for other in alike)}
        products.append(tuple(CodedFactor(kinds[f], f.expression, f in in_full, bases.get(f)) for f in term))
        alike.append(categories)
    marks = [CodedFactor("mark", ("column", encoding.labels[j])) for j in sorted(encoding.marked)]
    return products + [(mark,) for mark in marks]


def _multiplied(parts: Sequence[Array]) -> Array:
    """Every product of one column from each part. As in R, the first part's column changes fastest."""
    return functools.reduce(
        lambda a, b: (b[:, :, None] * a[:, None]).reshape(len(a), a.shape[1] * b.shape[1]), parts
    )


@dataclass(frozen=True, eq=False)
class Formula:
    """Its encoding keeps every level. A product of categories alone stays a code."""

    encoding: Encoding
    products: list[Product]
    has_sampled_knots: bool = False

    @classmethod
    def resolve(cls, parsed: ParsedFormula, encoding: Encoding, intercept: bool) -> Self:
        """Any splines and polynomials must then be learned, by `with_bases`."""
        formula = cls(encoding, _products(parsed, encoding, intercept))
        if formula.n_terms > MAX_TERMS:
            raise ValueError(
                f"The formula has {formula.n_terms:,} coefficients, more than the limit of {MAX_TERMS:,}. "
                "Cross fewer categories, or pool their rare levels with min_level_count=."
            )
        return formula

    @property
    def learned_factors(self) -> list[CodedFactor]:
        found = {id(f.basis): f for product in self.products for f in product if f.kind in ("spline", "poly")}
        return list(found.values())

    def basis_arguments(self, encoded: Matrix, first_row: int = 0) -> Array:
        """(rows, learned_factors)"""
        columns = EncodedColumns(self.encoding, encoded, first_row)
        return np.column_stack([factor.argument(columns) for factor in self.learned_factors])

    def with_bases(self, arguments: Array, weights: Array | None, share: float = 1.0) -> Self:
        """From this share of the rows. Whole weights count rows. Of others, only zeros matter."""
        if weights is not None:
            arguments, weights = arguments[weights > 0], None if (weights % 1).any() else weights[weights > 0]
        learned = {}
        for factor, values in zip(self.learned_factors, arguments.T, strict=True):
            try:
                learned[id(factor.basis)] = factor.basis.learned(values, weights, 1 / share)
            except ValueError as error:
                raise ValueError(f"{factor.name} {error}") from None
        products = [
            tuple(replace(f, basis=learned.get(id(f.basis), f.basis)) for f in p) for p in self.products
        ]
        return replace(self, products=products, has_sampled_knots=share < 1)

    @functools.cached_property
    def _widths(self) -> list[int]:
        return [math.prod(len(f.labels(self.encoding)) for f in product) for product in self.products]

    @functools.cached_property
    def spans(self) -> list[range]:
        """The terms of each product."""
        return list(itertools.starmap(range, itertools.pairwise([0, *itertools.accumulate(self._widths)])))

    @property
    def n_terms(self) -> int:
        return sum(self._widths)

    @property
    def names(self) -> list[str]:
        """Of the products."""
        return [":".join(factor.name for factor in product) for product in self.products]

    @functools.cached_property
    def terms(self) -> list[str]:
        return [
            ":".join(reversed(labels))
            for product in self.products
            for labels in itertools.product(*(f.labels(self.encoding) for f in reversed(product)))
        ]

    @property
    def is_indicator(self) -> Array:
        are_indicators = [
            all(f.kind in ("category", "mark", "cut") for f in product) for product in self.products
        ]
        return np.repeat(np.array(are_indicators, bool), self._widths)

    @functools.cached_property
    def layout(self) -> TermLayout:
        numeric, coded, shares = [], [], np.zeros(self.n_terms)
        for product, span in zip(self.products, self.spans, strict=True):
            if not _is_coded(product):
                numeric += list(span)
                continue
            coded.append((span.start, len(span)))
            if len(product) == 1:
                category = self.encoding.categories[self.encoding.position_of[product[0].column]]
                assert category.shares is not None
                shares[span.start : span.stop] = category.shares[not product[0].in_full :]
        starts, widths = np.array(coded, np.int64).reshape(-1, 2).T.copy()
        return TermLayout(np.array(numeric, np.int64), starts, widths, shares)

    def apply(self, encoded: Matrix, first_row: int = 0, n_jobs: int | None = None) -> Matrix:
        """The checked design matrix of finite, encoded rows."""
        columns, n, layout = EncodedColumns(self.encoding, encoded, first_row), len(encoded), self.layout
        what = f"The formula's {len(layout.numeric):,} numeric terms for {n:,} rows"
        require_memory(16 * n * len(layout.numeric), what, "Cross numbers with fewer levels.")
        numbers, codes = np.empty((n, len(layout.numeric))), np.empty((n, len(layout.starts)), np.int32)
        crossed: list[Any] = []
        filled = 0
        for product, span in zip(self.products, self.spans, strict=True):
            if _is_coded(product):
                codes[:, len(crossed)] = self._codes(product, columns)
                crossed.append((product, span))
            else:
                with np.errstate(over="ignore", invalid="ignore"):
                    numbers[:, filled : filled + len(span)] = _multiplied(
                        [f.values(columns) for f in product]
                    )
                filled += len(span)
        matrix = Coded(numbers, codes, layout) if crossed else numbers
        check_finite(matrix, Place("X, in the formula's terms,", self.terms, first_row), n_jobs)
        return self._with_averaged_crossings(matrix, crossed, encoded) if crossed else matrix

    def _codes(self, product: Product, columns: EncodedColumns) -> Array:
        codes, stride = 0, 1
        is_absent: Any = False
        is_averaged: Any = False
        for factor in product:
            slots, dropped = columns.codes(factor.column), int(not factor.in_full)
            codes = codes + stride * (slots - dropped)
            is_absent, is_averaged = is_absent | (slots < dropped), is_averaged | (slots == AVERAGED)
            stride *= self.encoding.categories[self.encoding.position_of[factor.column]].width - dropped
        return np.where(is_averaged, AVERAGED, np.where(is_absent, NO_INDICATOR, codes))

    def _with_averaged_crossings(
        self, matrix: Any, crossed: list[tuple[Product, range]], encoded: Coded
    ) -> Matrix:
        """A new level crossed with a known one is no single code, so a block that has one becomes sparse."""
        from scipy.sparse import csr_array

        patches = []
        for c, (product, span) in enumerate(crossed):
            if len(product) > 1 and len(rows := np.flatnonzero(matrix.codes[:, c] == AVERAGED)):
                matrix.codes[rows, c] = NO_INDICATOR
                values = _multiplied(
                    [f.values(EncodedColumns(self.encoding, encoded[rows])) for f in product]
                )
                at, terms = np.nonzero(values)
                patches.append(csr_array((values[at, terms], (rows[at], span.start + terms)), matrix.shape))
        return sum(patches, matrix.tocsr()) if patches else matrix

    def slopes(self, encoded: Matrix, term: int) -> tuple[Array, Array]:
        """The terms that vary with this numeric term of the encoding, and their derivatives in it."""
        columns, origin = EncodedColumns(self.encoding, encoded), self.encoding.origins[term]
        name, element = self.encoding.labels[origin], term - self.encoding.starts[origin]
        positions, parts = [], []
        for product, span in zip(self.products, self.spans, strict=True):
            if varying := [factor for factor in product if factor.varies_with(name)]:
                by_factor = (
                    _multiplied(
                        [f.slopes(columns, name, element) if f is one else f.values(columns) for f in product]
                    )
                    for one in varying
                )
                positions += list(span)
                parts.append(functools.reduce(np.add, by_factor))
        return np.array(positions, np.int64), np.hstack([np.empty((len(encoded), 0)), *parts])

    def export(self) -> dict[str, Any]:
        products = [{"factors": [factor.export() for factor in product]} for product in self.products]
        return {"products": products, "has_sampled_knots": self.has_sampled_knots}

    @classmethod
    def restore(cls, state: State, encoding: Encoding) -> Self:
        products = [
            tuple(CodedFactor.restore(factor, encoding) for factor in product.groups("factors"))
            for product in state.groups("products")
        ]
        keeps_levels = all(c.shares is not None and not c.has_reference for c in encoding.categories.values())
        state.require(keeps_levels and all(products), "does not suit the encoding")
        formula = cls(encoding, products, state.value("has_sampled_knots", bool))
        state.require(formula.n_terms <= MAX_TERMS, "is too large")
        return formula


def _is_coded(product: Product) -> bool:
    return all(factor.kind == "category" for factor in product)
