"""Figures for each row: its probability's limits, its influence and residuals, and each term's part."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastclf._core.coded import Coded, level_effects
from fastclf._core.matrices import Matrix, dense
from fastclf._core.memory import require_memory
from fastclf._data.design.design import Design
from fastclf._data.design.rows import Rows
from fastclf.kernels._runtime.compile import Array

from .estimates import RowModel, critical_value, deviations, is_shifted
from .results import Equations, Result, flat


def probability_intervals(
    model: RowModel, rows: Rows, level: float, offset: Array | None
) -> tuple[Array, int]:
    """Also counts the rows that get none because the penalty moved their estimate too far."""
    from scipy.special import expit

    intervals, sides, n_shifted = np.empty((len(rows), 2)), critical_value(level) * np.array([-1, 1]), 0
    for block, matrix in model.design.small_blocks(rows):
        log_odds = model.scores(matrix) + (0 if offset is None else offset[block])
        std_err = deviations(model.row_variances(matrix))
        if model.shift.any():
            withheld = is_shifted(matrix @ model.shift[0, 1:] + model.shift[0, 0], std_err)
            std_err[withheld], n_shifted = np.nan, n_shifted + int(withheld.sum())
        intervals[block] = expit(log_odds + std_err[:, None] * sides)
    return intervals, n_shifted


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Diagnostics(Result):
    """An entry for each of `rows`, which are positions in X. The second class's residuals are positive."""

    rows: Array
    leverage: Array
    cooks_distance: Array
    deviance_residual: Array
    pearson_residual: Array

    _is_by_row: ClassVar[bool] = True

    def _columns(self, rows: slice) -> dict[str, list[Any]]:
        names = ("leverage", "cooks_distance", "deviance_residual", "pearson_residual")
        numbers = flat(row=self.rows[rows], **{name: getattr(self, name)[rows] for name in names})
        return numbers | self._equations.column(len(numbers["row"]))


def diagnostics(
    model: RowModel, rows: Rows, shares: Array, weights: Array, offset: Array | None, n_parameters: float
) -> dict[str, Array]:
    """The fields of `Diagnostics`, from each row's share of successes.

    The model's covariance must be the inverse of its Hessian.
    """
    from scipy.special import entr, expit

    leverage, cooks, deviance, pearson = np.empty((4, len(rows)))
    for block, matrix in model.design.small_blocks(rows):
        y, weight = shares[block], weights[block]
        score = (model.scores(matrix) + (0 if offset is None else offset[block]))[:, 0]
        leverage[block] = weight * expit(score) * expit(-score) * np.maximum(model.row_variances(matrix), 0)
        excess = y * np.logaddexp(0, -score) + (1 - y) * np.logaddexp(0, score) - entr(y) - entr(1 - y)
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            residual = np.exp(np.log(y) - score / 2) - np.exp(np.log1p(-y) + score / 2)
            pearson[block] = np.sqrt(weight) * residual
            cooks[block] = np.square(pearson[block] / (1 - leverage[block])) * leverage[block] / n_parameters
        deviance[block] = np.copysign(np.sqrt(2 * weight * np.maximum(excess, 0)), residual)
    return {
        "leverage": leverage,
        "cooks_distance": cooks,
        "deviance_residual": deviance,
        "pearson_residual": pearson,
    }


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Contributions(Result):
    """`values` is (rows, terms). With several classes or outputs it has a last axis for them, as `base` has.

    So `base + values.sum(axis=1)` is always the model's score.
    """

    terms: Array
    base: Any
    values: Array

    _is_by_row: ClassVar[bool] = True

    def _columns(self, rows: slice) -> dict[str, list[Any]]:
        numbers, count = np.array(range(len(self.values))[rows], np.int64), len(self._equations.labels)
        values = self.values[rows].reshape(len(numbers), len(self.terms), count)
        columns = flat(row=np.tile(numbers, count)) | self._equations.column(len(numbers))
        columns |= flat(base=np.repeat(self.base, len(numbers)))
        for t, term in enumerate(self.terms):
            name = term
            while name in columns:  # a column of X may be called "row"
                name += "_"
            columns[name] = values[:, t].T.ravel().tolist()
        return columns


def _parts(matrix: Matrix, coef: Array, means: Array, owners: Array, out: Array) -> None:
    """Fill `out` (rows, whole terms, outputs). `owners` gives each term's whole term."""
    from scipy.sparse import csr_array

    if isinstance(matrix, Coded):
        numeric, starts, widths, _ = matrix.layout
        _parts(matrix.numbers, coef[:, numeric], means[numeric], owners[numeric], out)
        for c in np.flatnonzero(widths).tolist():
            terms = slice(starts[c], starts[c] + widths[c])
            effects = level_effects(matrix.layout, c, coef) - coef[:, terms] @ means[terms]
            out[:, owners[starts[c]]] = effects[matrix.codes[:, c]]
        return
    centred = dense(matrix) - means
    for k, row in enumerate(coef):
        out[:, :, k] = centred @ csr_array((row, (np.arange(len(row)), owners)), (len(row), out.shape[1]))


def contributions(
    design: Design, coef: Array, means: Array, intercept: Array, rows: Rows, equations: Equations
) -> Contributions:
    """`design`, `coef` (outputs, terms) and the terms' `means` are in the original units."""
    whole = design.whole_terms
    shape = (len(rows), len(whole), len(coef))
    require_memory(
        8 * int(np.prod(shape)), f"{len(whole):,} parts of {len(rows):,} rows", "Take X in batches."
    )
    owners, values = np.zeros(len(means), np.int64), np.empty(shape)
    for t, term in enumerate(whole):
        owners[term.positions] = t
    for block, matrix in design.small_blocks(rows):
        _parts(matrix, coef, means, owners, values[block])
    about = {"class": f"the log odds of {equations.labels[0]!r}", "output": "the prediction"}[equations.title]
    if equations.several:
        about = f"the score of each {equations.title}"
    return Contributions(
        terms=np.array([term.name for term in whole], object),
        base=equations.squeezed(intercept + coef @ means),
        values=values if equations.several else values[:, :, 0],
        _heading=f"Each term's part of {about}, from its training mean",
        _equations=equations,
    )
