"""Figures for each row: its probability's limits, its influence and residuals, and each term's part."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastclf._core.arrays import Matrix
from fastclf._core.coded import Coded, level_effects
from fastclf._core.memory import require_memory
from fastclf._data.design.design import Design
from fastclf._data.design.rows import Rows
from fastclf.kernels._runtime.compile import Array

from .estimates import RowModel, critical_value
from .results import Equations, Result, flat


def probability_intervals(model: RowModel, rows: Rows, level: float, offset: Array | None) -> Array:
    from scipy.special import expit

    intervals, sides = np.empty((len(rows), 2)), critical_value(level) * np.array([-1, 1])
    for block, matrix in model.design.small_blocks(rows):
        log_odds = model.log_odds(matrix) + (0 if offset is None else offset[block])
        intervals[block] = expit(log_odds + np.sqrt(model.row_variances(matrix))[:, None] * sides)
    return intervals


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Diagnostics(Result):
    """Each has an entry for each row. A residual is positive for a row of the second class."""

    leverage: Array
    cooks_distance: Array
    deviance_residual: Array
    pearson_residual: Array

    _is_by_row: ClassVar[bool] = True

    def _columns(self, rows: slice) -> dict[str, list[Any]]:
        names = ("leverage", "cooks_distance", "deviance_residual", "pearson_residual")
        numbers = {"row": list(range(len(self.leverage))[rows])} | flat(
            **{n: getattr(self, n)[rows] for n in names}
        )
        return numbers | self._equations.column(len(numbers["row"]))


def diagnostics(
    model: RowModel, rows: Rows, is_second: Array, weights: Array, offset: Array | None, n_parameters: float
) -> dict[str, Array]:
    """The fields of `Diagnostics`. The model's covariance must be the inverse of its Hessian."""
    from scipy.special import expit

    leverage, cooks, deviance, pearson = np.empty((4, len(rows)))
    for block, matrix in model.design.small_blocks(rows):
        sign, weight = np.where(is_second[block], 1.0, -1.0), weights[block]
        margin = sign * (model.log_odds(matrix) + (0 if offset is None else offset[block]))[:, 0]
        leverage[block] = weight * expit(margin) * expit(-margin) * model.row_variances(matrix)
        deviance[block] = sign * np.sqrt(2 * weight * np.logaddexp(0, -margin))
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            pearson[block] = sign * np.sqrt(weight) * np.exp(-margin / 2)
            cooks[block] = np.square(pearson[block] / (1 - leverage[block])) * leverage[block] / n_parameters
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
    centred = (matrix if isinstance(matrix, np.ndarray) else matrix.toarray()) - means
    for k, row in enumerate(coef):
        out[:, :, k] = centred @ csr_array((row, (np.arange(len(row)), owners)), (len(row), out.shape[1]))


def contributions(
    design: Design, theta: Array, means: Array, rows: Rows, equations: Equations
) -> Contributions:
    """`theta` is (outputs, 1 + terms) in the original units; `means` are of the design's own matrix."""
    whole, coef = design.whole_terms, theta[:, 1:]
    shape = (len(rows), len(whole), len(theta))
    require_memory(
        8 * int(np.prod(shape)), f"{len(whole):,} parts of {len(rows):,} rows", "Take X in batches."
    )
    if design.expansion is not None:
        require_memory(24 * len(means) ** 2, f"The means of {len(means):,} products", "Lower the degree.")
        means = np.linalg.solve(design.original_units(np.eye(1 + len(means))), np.append(1, means))[1:]
    owners, values = np.zeros(len(means), np.int64), np.empty(shape)
    for t, term in enumerate(whole):
        owners[term.positions] = t
    for block, matrix in design.in_original_units().small_blocks(rows):
        _parts(matrix, coef, means, owners, values[block])
    about = {"class": f"the log odds of {equations.labels[0]!r}", "output": "the prediction"}[equations.title]
    if equations.several:
        about = f"the score of each {equations.title}"
    return Contributions(
        terms=np.array([term.name for term in whole], object),
        base=equations.squeezed(theta[:, 0] + coef @ means),
        values=values if equations.several else values[:, :, 0],
        _heading=f"Each term's part of {about}, from its training mean",
        _equations=equations,
    )
