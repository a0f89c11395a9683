"""Average marginal effects on each class's probability, with standard errors by the delta method.

Each is a mean over the rows. Its gradient in the coefficients is one too, so both add up block by block.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import Matrix, is_ready, is_sparse
from fastclf._core.coded import Coded, dense, transposed_product
from fastclf._core.memory import require_memory
from fastclf._data.design.encoding import Encoding
from fastclf._data.design.rows import Rows
from fastclf._data.input.cells import Kind
from fastclf._data.input.tables import BLOCK_ELEMENTS
from fastclf._linear.prediction import probabilities_of
from fastclf.kernels._linear.passes.row_sums import weighted_row_sum
from fastclf.kernels._runtime.compile import Array

from .estimates import Estimates, RowModel, wald
from .results import Equations, Result, flat, limits

NEGLIGIBLE = 1e-6  # of an effect's largest derivative; those in a separated term's own rows are near 1e-11


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class MarginalEffects(Result):
    """On the second class's probability. With more classes, the arrays have a row for each, the first too."""

    terms: Array
    effect: Array
    std_err: Array
    z: Array
    p_value: Array
    conf_int: Array
    level: float

    def _columns(self, rows: slice) -> dict[str, list[Any]]:
        terms = np.tile(self.terms, len(self._equations.labels))
        numbers = flat(term=terms, effect=self.effect, std_err=self.std_err, z=self.z, p_value=self.p_value)
        return self._equations.column(len(self.terms)) | numbers | limits(self.conf_int)


class _Variable(NamedTuple):
    """A number, whose effect is a derivative; or a column whose `settings` are set against the first."""

    names: list[str]  # of its effects
    term: int = -1  # of the encoding, for a number or a flag
    category: int = -1  # its position among the codes
    settings: range | None = None


def _variables(encoding: Encoding, booleans: set[int]) -> Iterator[_Variable]:
    terms, position_among_codes = encoding.terms, {j: c for c, j in enumerate(encoding.categories)}
    for j, label in enumerate(encoding.labels):
        if category := encoding.categories.get(j):
            codes = range(-category.has_reference, category.width)
            yield _Variable(
                [f"{label}[{level}]" for level in category.labels[1:]], -1, position_among_codes[j], codes
            )
            continue
        for term in range(encoding.starts[j], encoding.starts[j] + encoding.widths[j]):
            is_flag = j in booleans or encoding.is_mark[term]
            yield _Variable([terms[term]], term, settings=range(2) if is_flag else None)


def _set_to(encoded: Matrix, variable: _Variable, setting: int) -> Matrix:
    if variable.category >= 0:
        codes = encoded.codes.copy()
        codes[:, variable.category] = setting
        return replace(encoded, codes=codes)
    if isinstance(encoded, Coded):
        among_numbers = variable._replace(term=int(np.searchsorted(encoded.layout.numeric, variable.term)))
        return replace(encoded, numbers=_set_to(encoded.numbers, among_numbers, setting))
    changed = np.array(dense(encoded))
    changed[:, variable.term] = setting
    return changed


class _EffectSums(NamedTuple):
    """Over rows, for each modelled class: a value, and its gradient (classes - 1, 1 + terms)."""

    value: Array
    gradient: Array
    reach: Array  # (1 + terms,): not 0 in the terms that the variable acts through


class _ScoredRows:
    """Some rows of the design matrix, with their probabilities."""

    def __init__(self, model: RowModel, matrix: Matrix, weights: Array, offset: Array | None) -> None:
        self.model, self.matrix, self.weights = model, matrix, weights
        log_odds = model.log_odds(matrix) if offset is None else model.log_odds(matrix) + offset
        self.p = probabilities_of(log_odds if len(model.theta) == 1 else np.pad(log_odds, ((0, 0), (1, 0))))
        self.modelled = [1] if len(model.theta) == 1 else list(range(self.p.shape[1]))
        # How each modelled probability moves with each log odds: (rows, modelled, classes - 1).
        is_own = np.equal.outer(self.modelled, np.arange(1, self.p.shape[1]))
        rest = self.p[:, :1, None] if len(model.theta) == 1 else is_own - self.p[:, None, 1:]
        self.jacobian = (weights[:, None] * self.p[:, self.modelled])[:, :, None] * rest

    def _gradient(self, by_row: Array) -> Array:
        """The sum over rows of `by_row` (rows, a, b) times [1 | matrix]."""
        columns = by_row.reshape(len(by_row), -1)
        if is_ready(self.matrix) and columns.shape[1] == 1:
            products = weighted_row_sum(self.matrix, columns[:, 0], self.model.design.n_jobs)[:, None]
        else:
            products = transposed_product(self.matrix, columns)
        sums = np.vstack([columns.sum(axis=0), products])
        return sums.T.reshape(*by_row.shape[1:], -1)

    def probability(self) -> _EffectSums:
        reach = self._gradient(np.ones((len(self.p), 1, 1)))[0, 0]
        return _EffectSums(self.weights @ self.p[:, self.modelled], self._gradient(self.jacobian), reach)

    def _of_slopes(self, slopes: Array) -> tuple[Array, Array]:
        """The derivative's sum, and its gradient through the probabilities, given those of the log odds."""
        p, slopes = self.p, np.pad(slopes, ((0, 0), (1, 0)))
        gains = slopes - (p * slopes).sum(axis=1, keepdims=True)  # of each log probability
        own = self.weights[:, None] * p[:, self.modelled]
        by_row = self.jacobian * gains[:, self.modelled, None] - own[:, :, None] * (p * gains)[:, None, 1:]
        return (own * gains[:, self.modelled]).sum(axis=0), self._gradient(by_row)

    @cached_property
    def _of_unit_slope(self) -> tuple[Array, Array]:
        """`_of_slopes` for two classes and slopes of 1: p' = p (1 - p), and p'' = p' (1 - 2 p)."""
        bend = self.jacobian * (self.p[:, 0] - self.p[:, 1])[:, None, None]
        return self.jacobian[:, 0].sum(axis=0), self._gradient(bend)

    def derivative(self, terms: Array, slopes: Array | None) -> _EffectSums:
        """`slopes` (rows, terms) are those of the design's `terms`; None is one term with a slope of 1."""
        coef, reach = self.model.theta[:, 1 + terms], np.zeros(self.model.theta.shape[1])
        if slopes is None and len(coef) == 1:  # then all such derivatives are multiples of one
            direct, gradient = self._of_unit_slope
            value, gradient = coef[0, 0] * direct, coef[0, 0] * gradient
        else:
            slopes = np.ones((len(self.p), 1)) if slopes is None else slopes
            value, gradient = self._of_slopes(slopes @ coef.T)
            direct = np.tensordot(self.jacobian, slopes, (0, 0))
        gradient[..., 1 + terms] += direct
        reach[1 + terms] = 1
        return _EffectSums(value, gradient, reach)


def _block_sums(
    model: RowModel,
    variables: list[_Variable],
    encoded: Matrix,
    first_row: int,
    weights: Array,
    offset: Array | None,
) -> Iterator[_EffectSums]:
    design = model.design

    def block_of(rows: Matrix) -> _ScoredRows:
        return _ScoredRows(model, design.transform(rows, first_row), weights, offset)

    observed = block_of(encoded)
    for variable in variables:
        if variable.settings is None:
            yield observed.derivative(*design.slopes(encoded, variable.term))
            continue
        at_each = (
            block_of(_set_to(encoded, variable, setting)).probability() for setting in variable.settings
        )
        reference = next(at_each)
        for sums in at_each:
            yield _EffectSums(
                sums.value - reference.value,
                sums.gradient - reference.gradient,
                abs(sums.reach - reference.reach),
            )


def _booleans(rows: Rows) -> set[int]:
    """A model file of format 1 does not list them, so the rows' own types count too."""
    encoding = rows.encoding
    if not rows.is_frame:
        return set(encoding.booleans)
    numeric = set(range(encoding.n_columns)) - {*encoding.categories, *encoding.lists}
    return {*encoding.booleans, *(j for j in numeric if rows.table.column(j).kind() is Kind.BOOLEAN)}


def marginal_effects(
    model: RowModel,
    estimates: Estimates,
    classes: Array,
    rows: Rows,
    level: float,
    weights: Array,
    offset: Array | None,
) -> MarginalEffects:
    """`offset` is of the log odds against the first class."""
    encoding, shape = rows.encoding, model.theta.shape
    variables = list(_variables(encoding, _booleans(rows)))
    names = [name for variable in variables for name in variable.names]
    equations = Equations("class", classes.tolist()[len(classes) == 2 :], len(classes) > 2)
    count = len(equations.labels)
    require_memory(
        24 * len(names) * count * model.theta.size, f"{len(names):,} marginal effects", "Use fewer terms."
    )
    effect, gradient = np.zeros((len(names), count)), np.zeros((len(names), count, *shape))
    reach, shares = np.zeros((len(names), shape[1])), weights / weights.sum()
    width = count * shape[0] + (encoding.n_terms if is_sparse(rows.table) else model.design.stored_width)
    for start, stop in rows.spans(BLOCK_ELEMENTS // width):
        block = (
            rows.read(start, stop),
            start,
            shares[start:stop],
            None if offset is None else offset[start:stop],
        )
        for e, sums in enumerate(_block_sums(model, variables, *block)):
            effect[e] += sums.value
            gradient[e] += sums.gradient
            reach[e] += sums.reach

    acts_through = reach > 0
    has_no_meaning: Any = (acts_through & model.separated.any(axis=0)).any(axis=1)
    has_no_meaning |= ~(acts_through & ~estimates.collinear).any(axis=1)
    effect[has_no_meaning] = np.nan
    sizes = abs(gradient).reshape(len(names), count, model.theta.size)
    lacks_error = (sizes * model.separated.ravel()).max(axis=2) > NEGLIGIBLE * sizes.max(axis=2)
    gradient[..., 1:] -= gradient[..., :1] * model.centre
    gradient = gradient.reshape(sizes.shape)
    variance = np.maximum((gradient @ model.covariance * gradient).sum(axis=2), 0)
    std_err = np.where(lacks_error | has_no_meaning[:, None], np.nan, np.sqrt(variance))
    z, p_value, conf_int = wald(effect.T, std_err.T, level)
    figures = {"effect": effect.T, "std_err": std_err.T, "z": z, "p_value": p_value, "conf_int": conf_int}
    about = "each class" if equations.several else repr(equations.labels[0])
    notes = ["A number's effect is a derivative. A level's or a boolean's is the change from its reference."]
    return MarginalEffects(
        terms=np.array(names, object),
        **{name: equations.squeezed(values) for name, values in figures.items()},
        level=level,
        notes=[*notes, *estimates.remarks, *estimates.why_unknown(np.ones(shape[1], bool))],
        _heading=f"Average marginal effects on the probability of {about}, with {100 * level:g}% intervals",
        _equations=equations,
    )
