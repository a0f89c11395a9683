"""The one plain description of a linear or logistic model, from which its SQL and its ONNX are written."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.coded import AVERAGED
from fastclf._core.estimator import snapshot
from fastclf._core.parameters import check_threshold
from fastclf._data.design.design import Design
from fastclf._data.design.expansion import Expansion
from fastclf._data.design.factors import CodedFactor
from fastclf._data.formula.bases import NaturalSpline
from fastclf._data.formula.expressions import Expression, columns_of, evaluate
from fastclf._linear.linear_model import LinearModel, refuse_offset
from fastclf.kernels._runtime.compile import Array

from .levels import Levels
from .nodes import Node, Number, apply, bounded, constant, lookup, weighted_sum


class Description(NamedTuple):
    """`predictions` has a node for each output. A classifier's gives a position in `classes`."""

    columns: list[str]
    has_names: bool
    predictions: list[Node]
    classes: Array | None
    probabilities: list[Node]


class Indicators(NamedTuple):
    """A category's terms, of which the cell's `slot` switches on one or none, or averages them all."""

    slot: Node
    shares: Array  # of its terms
    skipped: int  # how many of its first codes have no term

    def effects(self, coef: Array) -> Array:
        """From a coefficient for each term along the first axis, to what each slot adds."""
        nothing = np.zeros((-AVERAGED - 1 + self.skipped, *coef.shape[1:]))
        return np.concatenate([np.tensordot(self.shares, coef, 1)[None], nothing, coef])


# A block of terms is every product of one term from each of its factors, the first changing fastest.
Factor = Indicators | list[Node]
Block = Sequence[Factor]


def describe(model: Any, export: str) -> Description:
    """`export` names the caller, for messages."""
    model = snapshot(model)
    if not isinstance(model, LinearModel):
        raise TypeError(
            f"{export} takes one of fastclf's linear or logistic models, not {type(model).__name__}."
        )
    refuse_offset(model, export)
    design, coef, intercept, _ = model._predictor()
    _refuse_what_cannot_be_written(design, export)
    scores = _scores(_Terms(design).blocks(), coef, intercept)
    columns, has_names = design.encoding.labels, design.encoding.names is not None
    if not hasattr(model, "classes_"):
        return Description(columns, has_names, scores, None, [])
    classes = np.asarray(model.classes_)
    if getattr(model, "_is_multilabel", False):
        raise ValueError(f"{export} cannot export a classifier that gives several labels to a row.")
    if len(scores) == 1:
        scores = [weighted_sum(0, [0], scores), *scores]
    top = apply("max", *scores)
    odds = [apply("exp", apply("-", score, top)) for score in scores]  # at most 1, so none overflows
    total = weighted_sum(0, np.ones(len(odds)), odds)
    probabilities = [apply("/", each, total) for each in odds] if hasattr(model, "predict_proba") else []
    chosen = apply("argmax", top, *scores)
    if (threshold := getattr(model, "threshold", None)) is not None:
        chosen = apply(">", probabilities[1], check_threshold(threshold, len(classes)))
    return Description(columns, has_names, [chosen], classes, probabilities)


def _refuse_what_cannot_be_written(design: Design, export: str) -> None:
    encoding = design.encoding
    for j in encoding.lists:
        raise ValueError(
            f"{export} cannot read the lists in {encoding.labels[j]!r}. Fit on a column for each element."
        )
    for j, category in encoding.categories.items():
        if category.has_other and category.unknown_code != category.other_code:
            raise ValueError(
                f"{export} cannot tell the levels of {encoding.labels[j]!r} that were pooled from new ones, "
                "since the model does not keep their text. Fit with unknown='average', or in scikit-learn "
                "with handle_unknown='infrequent_if_exist', which pool new levels too."
            )


def _scores(blocks: Iterator[Block], coef: Array, intercept: Array) -> list[Node]:
    """The linear predictor of each output. A term that is multiplied by 0 stays, for it may refuse a row."""
    shared: list[Node] = []
    weights, own, start = [], [[] for _ in coef], 0  # type: ignore[var-annotated]
    for block in blocks:
        widths = [len(factor.shares) if isinstance(factor, Indicators) else len(factor) for factor in block]
        part = coef[:, start : start + math.prod(widths)].T.reshape(*widths, len(coef), order="F")
        start += math.prod(widths)
        slot, table, products = _by_slot(block, part)
        if slot is None:
            shared += products
            weights.append(table[0])
            continue
        for (p, product), (output, terms) in itertools.product(enumerate(products), enumerate(own)):
            effect = lookup(table[:, p, output], slot)
            terms.append(effect if product is None else apply("*", effect, product))
    by_output = np.concatenate([np.empty((0, len(coef))), *weights]).T
    return [
        weighted_sum(first, [*row, *np.ones(len(terms))], shared + terms)
        for first, row, terms in zip(intercept, by_output, own, strict=True)
    ]


def _by_slot(block: Block, coef: Array) -> tuple[Node | None, Array, list[Any]]:
    """One slot for all its categories, coefficients (slots, products, outputs), and its numbers' products."""
    categories = {axis: factor for axis, factor in enumerate(block) if isinstance(factor, Indicators)}
    for axis, category in categories.items():
        coef = np.moveaxis(category.effects(np.moveaxis(coef, axis, 0)), 0, axis)
    coef = np.moveaxis(coef, list(categories), range(len(categories)))
    sizes, slots = coef.shape[: len(categories)], [category.slot for category in categories.values()]
    if len(slots) > 1:
        slots = [weighted_sum(0, [math.prod(sizes[c + 1 :]) for c in range(len(sizes))], slots)]
    numbers = [factor for factor in block if not isinstance(factor, Indicators)]
    products = [_product(parts) if parts else None for parts in itertools.product(*numbers)]
    return next(iter(slots), None), coef.reshape(math.prod(sizes), len(products), coef.shape[-1]), products


def _product(factors: Sequence[Node]) -> Node:
    return bounded(functools.reduce(lambda a, b: apply("*", a, b), factors))


class _Terms:
    """A design's terms, in order."""

    def __init__(self, design: Design) -> None:
        self.design, self.encoding = design, design.encoding
        self.slots = {
            j: Node("slot", detail=Levels.of(category, j)) for j, category in self.encoding.categories.items()
        }
        self.number, self.value = functools.cache(self._number), functools.cache(self._value)

    def blocks(self) -> Iterator[Block]:
        formula, expansion = self.design.formula, self.design.expansion
        if formula is not None:
            coded = functools.cache(self._coded)
            return ([coded(factor) for factor in product] for product in formula.products)
        if expansion is not None:
            return iter([[self._expanded(expansion)]])
        return ([factor] for factor in self._encoded())

    def _number(self, j: int) -> Node:
        encoding = self.encoding
        fill = (
            float(encoding.fills[encoding.starts[j]])
            if encoding.fills is not None and encoding.accepts_missing(j)
            else None
        )
        return Node("number", detail=Number(j, fill, j in encoding.booleans))

    def _mark(self, j: int) -> Node:
        return Node("number", detail=self.number(j).detail._replace(fill=1.0, marks_missing=True))

    def _indicators(self, j: int, skipped: int = 0) -> Indicators:
        start, width = self.encoding.starts[j], self.encoding.widths[j]
        return Indicators(
            self.slots[j], self.encoding.layout.shares[start + skipped : start + width], skipped
        )

    def _encoded(self) -> Iterator[Factor]:
        for j in range(self.encoding.n_columns):
            yield self._indicators(j) if j in self.slots else [self.number(j)]
            if j in self.encoding.marked:
                yield [self._mark(j)]

    def _expanded(self, expansion: Expansion) -> list[Node]:
        """In the basis of the fit, whose sum does not cancel as that of raw monomials would."""
        encoded: list[Node] = []
        for factor in self._encoded():
            if isinstance(factor, Indicators):
                encoded += [
                    lookup(each, factor.slot) for each in factor.effects(np.eye(len(factor.shares))).T
                ]
            else:
                encoded += factor
        powers = []
        for node, centre, width in zip(encoded, expansion.centre, expansion.width, strict=True):
            series = [constant(1), u := apply("/", apply("-", node, centre), width)]
            for _ in range(1, expansion.degree):
                higher = apply("*", u, series[-1])
                series.append(
                    weighted_sum(0, [2, -1], [higher, series[-2]]) if expansion.chebyshev else higher
                )
            powers.append(series)
        return [
            _product([powers[j][monomial.count(j)] for j in dict.fromkeys(monomial)])
            for monomial in expansion._positions
            if monomial
        ]

    def _coded(self, factor: CodedFactor) -> Factor:
        j = self.encoding.position_of[factor.column]
        if factor.kind == "category":
            return self._indicators(j, int(not factor.in_full))
        if factor.kind == "mark":
            return [self._mark(j)]
        value = self.value(factor.expression)
        if factor.kind == "spline":
            return _spline_basis(factor.basis, value)
        if factor.kind == "poly":
            return factor.basis.series(value)
        if factor.kind == "cut":
            position, breaks = _interval(value, factor.basis.breaks), factor.basis.breaks
            return [lookup(each, position) for each in np.eye(len(breaks) + 1)[factor.n_dropped_bins :]]
        return [apply("-", 1, value), value] if factor.in_full else [value]

    def _value(self, expression: Expression) -> Node:
        operation, *operands = expression
        if operation == "column":
            return self.number(self.encoding.position_of[operands[0]])
        if not any(True for _ in columns_of(expression)):
            return constant(evaluate(expression, self.number))
        values = [self.value(operand) for operand in operands]
        if operation in ("I", "("):
            return values[0]
        return apply("log", apply("+", 1, *values)) if operation == "log1p" else apply(operation, *values)


def _interval(value: Node, edges: Array) -> Node:
    """How many of the edges lie below it."""
    return weighted_sum(0, np.ones(len(edges)), [apply(">", value, edge) for edge in edges])


def _spline_basis(spline: NaturalSpline, value: Node) -> list[Node]:
    """Each is a cubic between two knots, and a line beyond the outer ones."""
    knots = np.unique(spline.knots)
    piece, origins = _interval(value, knots), np.append(knots[0], knots)
    offset = apply("-", value, lookup(origins, piece))
    series = np.array([spline.curves(origins, nu=power) / math.factorial(power) for power in range(4)])
    series[2:, [0, -1]] = 0
    return [
        functools.reduce(
            lambda higher, table: apply("+", lookup(table, piece), apply("*", offset, higher)),
            tables[-2::-1],
            lookup(tables[-1], piece),
        )
        for tables in np.moveaxis(series, 2, 0)
    ]
