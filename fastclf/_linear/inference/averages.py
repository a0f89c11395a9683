"""The one pass that averages predictions, or their derivatives, over rows; and the delta method for them.

An average's gradient in the coefficients is an average too, so both add up block by block.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import is_ready, is_sparse
from fastclf._core.matrices import (
    Matrix,
    dense_if_sparse,
    numeric_part,
    transposed_product,
    with_numeric_part,
)
from fastclf._core.memory import require_memory
from fastclf._data.design.encoding import Encoding
from fastclf._data.design.rows import Rows
from fastclf._data.input.tables import BLOCK_ELEMENTS
from fastclf._linear.prediction import probabilities_of
from fastclf.kernels._linear.passes.row_sums import weighted_row_sum
from fastclf.kernels._runtime.compile import Array

from .coefficient_table import list_terms
from .estimable import rows_not_estimable, sums_not_estimable
from .estimates import NOT_ESTIMABLE, SHIFTED, Estimates, RowModel, deviations, is_shifted
from .results import Equations

NEGLIGIBLE = 1e-6  # of an average's largest derivative; those in a separated term's own rows are near 1e-11
_ONE_SLOPE = np.ones((1, 1))


class Setting(NamedTuple):
    """Values for some columns of every row."""

    numbers: dict[int, float]  # by the term of the encoding
    codes: dict[int, int]  # by the category's position among the codes

    def __or__(self, other: "Setting") -> "Setting":
        return Setting(self.numbers | other.numbers, self.codes | other.codes)

    @classmethod
    def of_number(cls, encoding: Encoding, j: int, values: Any, *, is_missing: bool = False) -> "Setting":
        """A numeric column's terms, and the one that marks its missing values."""
        terms = [*np.ravel(values).tolist(), *([float(is_missing)] if j in encoding.marked else [])]
        return cls(dict(enumerate(terms, int(encoding.starts[j]))), {})

    def applied(self, encoded: Matrix) -> Matrix:
        if self.codes:
            codes = encoded.codes.copy()
            codes[:, list(self.codes)] = list(self.codes.values())
            encoded = replace(encoded, codes=codes)
        if not self.numbers:
            return encoded
        encoded = dense_if_sparse(encoded)
        numbers, terms = numeric_part(encoded)
        numbers = np.array(numbers, np.float64)
        numbers[:, np.searchsorted(terms, list(self.numbers))] = list(self.numbers.values())
        return with_numeric_part(encoded, numbers)


class Sums(NamedTuple):
    """Over rows, for each class or output: a value, and its gradient (equations, 1 + terms).

    The sums of several averages have a leading axis for them.
    """

    value: Array
    gradient: Array
    terms_used: Array  # (1 + terms,): not 0 in the terms that a change acts through
    n_not_estimable: Any

    def minus(self, other: "Sums") -> "Sums":
        return Sums(
            self.value - other.value,
            self.gradient - other.gradient,
            np.where(np.isclose(self.terms_used, other.terms_used, rtol=1e-9, atol=0), 0.0, 1.0),
            self.n_not_estimable + other.n_not_estimable,
        )


class ScoredRows:
    """Some rows of the design matrix, with their predictions."""

    def __init__(
        self, model: RowModel, matrix: Matrix, weights: Array, offset: Array | None, is_logistic: bool
    ) -> None:
        self.model, self.matrix, self.weights = model, matrix, weights
        scores = model.scores(matrix) if offset is None else model.scores(matrix) + offset
        count = len(model.theta)
        # `jacobian` (rows, modelled, equations) is how each weighted prediction moves with each score.
        if not is_logistic:
            self.p, self.modelled = scores, list(range(count))
            self.jacobian = weights[:, None, None] * np.eye(count)
            return
        self.p = probabilities_of(scores if count == 1 else np.pad(scores, ((0, 0), (1, 0))))
        self.modelled = [1] if count == 1 else list(range(count + 1))
        is_own = np.equal.outer(self.modelled, np.arange(1, count + 1))
        rest = self.p[:, :1, None] if count == 1 else is_own - self.p[:, None, 1:]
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

    @cached_property
    def _n_not_estimable(self) -> Any:
        return np.count_nonzero(self.weights[rows_not_estimable(self.model.null_direction, self.matrix)])

    def prediction(self) -> Sums:
        totals = self._gradient(self.weights[:, None, None])[0, 0]
        value = self.weights @ self.p[:, self.modelled]
        return Sums(value, self._gradient(self.jacobian), totals, self._n_not_estimable)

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

    def derivative(self, terms: Array, slopes: Array | None) -> Sums:
        """Of a logistic model. `slopes` (rows, terms) are those of the design's `terms`; None is one of 1."""
        model, used, columns = self.model, np.zeros(self.model.theta.shape[1]), 1 + terms
        coef = model.theta.take(columns, axis=1)
        if slopes is None and len(coef) == 1:  # then all such derivatives are multiples of one
            direct, gradient = self._of_unit_slope
            value, gradient, slopes = coef[0, 0] * direct, coef[0, 0] * gradient, _ONE_SLOPE
        else:
            slopes = np.ones((len(self.p), 1)) if slopes is None else slopes
            value, gradient = self._of_slopes(slopes @ coef.T)
            direct, slopes = np.tensordot(self.jacobian, slopes, (0, 0)), slopes[self.weights > 0]
        gradient[..., columns] += direct
        used[columns], count = slopes.any(axis=0), self._n_not_estimable
        if model.null_direction is not None:
            count += np.count_nonzero(sums_not_estimable(model.null_direction, columns, slopes))
        return Sums(value, gradient, used, count)


class EncodedBlock(NamedTuple):
    """Some of the rows to average over, before the formula or the expansion."""

    span: slice
    encoded: Matrix
    averager: "Averager"

    def matrix(self, setting: Setting | None) -> Matrix:
        encoded = self.encoded if setting is None else setting.applied(self.encoded)
        return self.averager.model.design.transform(encoded, self.span.start)

    def scored(self, setting: Setting | None = None) -> ScoredRows:
        return self.scored_among(self.matrix(setting), None, self.averager.shares)

    def scored_among(self, matrix: Matrix, rows: Array | None, shares: Array) -> ScoredRows:
        """`rows` are positions in the block, and `shares` has an entry for each row of all the blocks."""
        model, *_, offset, is_logistic = self.averager
        chosen = self.span if rows is None else self.span.start + rows
        matrix = matrix if rows is None else matrix[rows]
        return ScoredRows(
            model, matrix, shares[chosen], None if offset is None else offset[chosen], is_logistic
        )


class Averaged(NamedTuple):
    """Arrays are (classes or outputs, averages)."""

    estimate: Array
    std_err: Array
    withheld: Array  # where the penalty leaves no test or interval
    notes: list[str]


class Averager(NamedTuple):
    """`shares` are the rows' weights, of sum 1. `offset` is of the log odds against the first class."""

    model: RowModel
    estimates: Estimates
    rows: Rows
    shares: Array
    offset: Array | None
    is_logistic: bool

    def equations(self, classes: Array | None) -> Equations:
        """The second of two classes, or all of more, or the outputs."""
        if classes is None:
            return self.estimates.equations
        return Equations("class", classes.tolist()[len(classes) == 2 :], len(classes) > 2)

    def sums(self, count: int, of_block: Callable[[EncodedBlock], Iterable[tuple[int, Sums]]]) -> Sums:
        """`of_block` gives a block's part of any of `count` averages, with the position of each."""
        rows, (equations, size) = self.rows, self.model.theta.shape
        modelled = equations + (self.is_logistic and equations > 1)
        require_memory(24 * count * modelled * equations * size, f"{count:,} averages", "Ask for fewer.")
        shapes = (modelled,), (modelled, equations, size), (size,), ()
        totals = Sums(*(np.zeros((count, *shape)) for shape in shapes))
        stored = rows.encoding.n_terms if is_sparse(rows.table) else self.model.design.stored_width
        for start, stop in rows.spans(2 * BLOCK_ELEMENTS // (modelled * equations + stored)):
            for position, sums in of_block(EncodedBlock(slice(start, stop), rows.read(start, stop), self)):
                for total, part in zip(totals, sums, strict=True):
                    total[position] += part
        return totals

    def delta_method(self, sums: Sums, names: list[str], *, are_changes: bool) -> Averaged:
        """A change through a separated term has no estimate, and through a term at its limit no error."""
        model, notes, acts_through = self.model, [], (sums.terms_used > 0) & are_changes
        has_no_meaning = (acts_through & model.separated.any(axis=0)).any(axis=1)
        is_held = (acts_through & self.estimates.record.at_limit).any(axis=1, keepdims=True)
        if (not_estimable := sums.n_not_estimable > 0).any():
            listed = list_terms(np.array(names, object)[not_estimable])
            notes.append(f"No figure for {listed}: {NOT_ESTIMABLE}.")
        has_no_meaning = (not_estimable | has_no_meaning)[:, None]
        gradient = sums.gradient.copy()
        sizes = abs(gradient).reshape(*sums.value.shape, model.theta.size)
        lacks_error = (sizes * model.separated.ravel()).max(axis=2) > NEGLIGIBLE * sizes.max(axis=2)
        shift = (gradient * model.shift).sum(axis=(2, 3))
        gradient[..., 1:] -= gradient[..., :1] * model.centre
        by_fit = gradient.reshape(sums.value.size, len(model.covariances), -1).swapaxes(0, 1)
        variance = np.sum(
            [each.variances(part) for each, part in zip(model.covariances, by_fit, strict=True)], 0
        )
        std_err = np.where(
            lacks_error | has_no_meaning | is_held, np.nan, deviations(variance.reshape(shift.shape))
        )
        if (withheld := is_shifted(shift, std_err)).any():
            notes.append(SHIFTED.format(list_terms(np.array(names, object)[withheld.any(axis=1)])))
        every_term = np.ones(model.theta.shape[1], bool)
        notes = [*self.estimates.remarks, *notes, *self.estimates.why_unknown(every_term)]
        return Averaged(np.where(has_no_meaning, np.nan, sums.value).T, std_err.T, withheld.T, notes)
