"""The one object that turns a table into a model's terms."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import check_finite
from fastclf._core.errors import warn
from fastclf._core.matrices import Matrix, dense
from fastclf._core.state import State
from fastclf._core.targets import as_weights
from fastclf._data.formula.parsing import names_in
from fastclf._data.input.frames import INDEX_NAME, Frame
from fastclf._data.input.tables import BLOCK_ELEMENTS
from fastclf.kernels._runtime.compile import Array

from .column_statistics import TableStatistics
from .encoding import Encoding
from .expansion import Expansion, check_size, count_terms
from .formula_terms import Formula, with_references
from .options import DesignOptions
from .records import RecordReader
from .rows import Rows
from .scaling import Scaling, column_moments
from .training_table import ColumnChoice, TrainingTable, require_dense_for_formula

MAX_SMALL_BLOCK_ROWS = 1 << 15
SAVED_INDEX = "X has a column that a data frame's index was saved as"


class WholeTerm(NamedTuple):
    """The terms that are judged together, such as all the levels of a category."""

    name: str
    positions: Array


def statistics_table(X: Any, options: DesignOptions, weights: Array | None = None) -> TableStatistics:
    """Of one batch of a table, for `Design.from_survey(Survey.merged(...))`."""
    return TableStatistics.of(TrainingTable.open(X, options, allow_empty=True), options, weights)


def _warn_of_saved_index(names: list[str], formula: str | None) -> None:
    for name in filter(INDEX_NAME.fullmatch, names):
        if name not in names_in(formula or ""):
            risk = "It is fitted like any other, and gives away the target of a sorted table"
            warn(UserWarning, f"{SAVED_INDEX}, {name!r}. {risk}. Drop it, or rename it to keep it.")


@dataclass(frozen=True, eq=False)
class Design:
    """`learn` or `from_statistics` finds the encoding. `complete`, or the `with_` methods, add the rest.

    A linear model is fitted to unscaled terms: there `scaling` sets only the units of a penalty.
    """

    encoding: Encoding
    options: DesignOptions = field(default_factory=DesignOptions)
    scaling: Scaling | None = None
    expansion: Expansion | None = None
    formula: Formula | None = None

    @classmethod
    def learn(cls, X: Any, options: DesignOptions, sample_weight: Any = None) -> tuple[Self, Rows]:
        training = TrainingTable.open(X, options)
        table = training.table
        counts_weights = (
            isinstance(table, Frame) or options.missing == "impute" or options.formula is not None
        )
        weights = as_weights(sample_weight, table.shape[0]) if counts_weights else None
        design = cls.from_statistics(TableStatistics.of(training, options, weights), options, table)
        rows = Rows(table, design.encoding, options.n_jobs)
        if design.formula is not None and design.formula.learned_factors:
            arguments = [design.formula.basis_arguments(rows.read(*span), span[0]) for span in rows.spans()]
            design = design.with_bases(np.concatenate(arguments), weights)
        return design, rows

    @classmethod
    def from_statistics(cls, statistics: TableStatistics, options: DesignOptions, table: Any = None) -> Self:
        """If its formula has splines or polynomials, `with_bases` must follow."""
        encoding, parsed = Encoding.from_statistics(statistics, options, table), statistics.formula
        _warn_of_saved_index(encoding.names or [], options.formula)
        if parsed is None:
            if encoding.n_terms == 0:
                raise ValueError("Every column of X is a category with only one level.")
            return cls(encoding, options)
        encoding = with_references(replace(encoding, source=statistics.choice), parsed)
        options = options._replace(intercept=options.intercept and parsed.intercept)
        formula = Formula.resolve(parsed, encoding, options.intercept)
        if not (formula.n_terms or options.intercept):
            raise ValueError(
                f"The formula {parsed.text!r} leaves no term and no intercept: nothing can be fitted."
            )
        return cls(encoding, options, formula=formula)

    def with_bases(self, arguments: Array, weights: Array | None, share: float = 1.0) -> Self:
        assert self.formula is not None
        if weights is not None and not self.options.weights_count_rows:
            weights = np.sign(weights)
        return replace(self, formula=self.formula.with_bases(arguments, weights, share))

    def complete(
        self, rows: Rows, weights: Array | None, *, penalised: bool, scale: bool = True
    ) -> tuple[Self, Matrix]:
        """The design of a linear model with its scaling and expansion; and its matrix, as `read` gives it.

        With `scale=False`, a solver that finds the columns' moments anyway saves a pass over X, and promises
        to call `with_moments`.
        """
        design, degree = self, self.options.degree
        if degree > 1:
            check_size(self.encoding, degree, len(rows))
        matrix = rows.read(check=True) if degree > 1 else self.read(rows)
        if self.options.standardize and self.n_terms and (scale or degree > 1):
            with np.errstate(over="ignore", invalid="ignore"):
                mean, deviation = column_moments(matrix, weights, self.n_jobs)
            if not np.isfinite(deviation).all():
                check_finite(matrix, rows.place(), self.n_jobs)
            design = self.with_moments(mean, deviation)
        if degree == 1:
            return design, matrix
        matrix = dense(matrix)
        used = matrix if weights is None or weights.all() else matrix[weights > 0]
        design = design.with_expansion(None if penalised else (used.min(axis=0), used.max(axis=0)))
        assert design.expansion is not None
        return design, design.expansion.apply(matrix, 0, self.n_jobs)

    def with_moments(self, mean: Array, deviation: Array) -> Self:
        """Standardized by these, which are of the terms before any expansion."""
        return replace(
            self, scaling=Scaling.from_moments(mean, deviation, (self.formula or self.encoding).is_indicator)
        )

    def with_expansion(self, limits: tuple[Array, Array] | None) -> Self:
        """In the basis on which a penalty acts; or, given each term's range, in a well-conditioned one."""
        encoding, degree, intercept = self.encoding, self.options.degree, self.has_intercept
        if limits is None:
            return replace(self, expansion=Expansion.of_monomials(encoding, degree, self.scaling, intercept))
        return replace(self, expansion=Expansion.well_conditioned(encoding, degree, *limits, intercept))

    def in_original_units(self) -> Self:
        """The design whose matrix the coefficients that the user sees multiply."""
        if self.expansion is None:
            return self
        return replace(
            self, expansion=Expansion.of_monomials(self.encoding, self.expansion.degree, None, False)
        )

    def chosen_from(self, choice: ColumnChoice) -> Self:
        """The same, for input that may also have the other columns of a wider table."""
        if self.formula is not None:
            raise ValueError("A formula names its columns itself. Compare formulas with select_model.")
        encoding = replace(self.encoding, source=choice)
        return replace(
            self, encoding=encoding, expansion=self.expansion and replace(self.expansion, encoding=encoding)
        )

    @property
    def n_jobs(self) -> int | None:
        return self.options.n_jobs

    @property
    def has_intercept(self) -> bool:
        return self.options.intercept

    @property
    def is_encoding_alone(self) -> bool:
        """Whether the terms are those of the encoding."""
        return self.expansion is None and self.formula is None

    @property
    def n_terms(self) -> int:
        """Known before `complete`, too."""
        if self.expansion is None and self.options.degree > 1:
            return count_terms(self.encoding, self.options.degree)
        return (self.formula or self.expansion or self.encoding).n_terms

    @property
    def terms(self) -> list[str]:
        return (self.formula or self.expansion or self.encoding).terms

    @functools.cached_property
    def whole_terms(self) -> list[WholeTerm]:
        if self.formula is not None:
            named = zip(self.formula.names, self.formula.spans, strict=True)
            return [WholeTerm(name, np.array(span)) for name, span in named if span]
        encoding = self.encoding
        labels, origins = encoding.labels, encoding.origins.tolist()
        names = [
            labels[j] if j in encoding.categories else term
            for j, term in zip(origins, encoding.terms, strict=True)
        ]
        groups: dict[str, list[int]] = {}
        for position, name in enumerate(self.expansion.products_of(names) if self.expansion else names):
            groups.setdefault(name, []).append(position)
        return [WholeTerm(name, np.array(positions)) for name, positions in groups.items()]

    @property
    def categories(self) -> dict[Any, list[Any]]:
        """The levels of each categorical column, by its name or else its position."""
        labels = self.encoding.names or self.encoding.positions
        return {labels[j]: list(category.labels) for j, category in self.encoding.categories.items()}

    @property
    def penalty_scale(self) -> Array:
        """A penalty acts on `penalty_scale * coef`, which are in standardized units if that was asked."""
        if self.expansion is None and self.scaling is not None:
            return self.scaling.scale
        return np.ones(self.n_terms)

    def original_units(self, theta: Array) -> Array:
        """From coefficients of the design matrix, the intercept first, to those that the user sees.

        It is a linear map of the last axis, so it serves directions and factors of a covariance too.
        """
        return theta if self.expansion is None else self.expansion.to_monomials(theta)

    def translated(self, theta: Array, other: "Design") -> Array:
        """`other`'s coefficients (outputs, 1 + terms) as this design's. It is a fold's design."""
        if self.encoding.is_plain and other.encoding.is_plain:
            return theta
        position_of = {term: position for position, term in enumerate(other.terms, 1)}
        padded = np.column_stack([theta, np.zeros(len(theta))])
        result = padded[:, [0, *(position_of.get(term, -1) for term in self.terms)]]
        for j, category in self.encoding.categories.items() if self.is_encoding_alone else ():
            theirs, start = other.encoding.categories[j], 1 + self.encoding.starts[j]
            effects = other.encoding.effects(j, theta[:, 1:])[category.codes_in(theirs)].T
            if category.has_reference:
                result[:, 0] += effects[:, 0] * self.has_intercept
                effects = effects[:, 1:] - effects[:, :1]
            result[:, start : start + category.width] = effects
        return result

    def rows(self, X: Any, model: str, argument: str = "X") -> Rows:
        """Later input, matched to the fitted columns. `model` and `argument` are for messages."""
        if self.formula is not None:
            require_dense_for_formula(X, argument)
        return Rows.matched(X, self.encoding, self.n_jobs, model, argument)

    @functools.cached_property
    def record_reader(self) -> RecordReader:
        return RecordReader(self.encoding)

    def read(self, rows: Rows, start: int = 0, stop: int | None = None) -> Matrix:
        """Rows of a linear model's design matrix, without the intercept's column.

        They may be the user's memory. Unless sparse they may hold unusable values: a pass that meets one
        that is not finite, or is above MAX_MAGNITUDE, calls `check_finite(matrix, rows.place(start))`.
        """
        encoded = rows.read(start, stop, check=rows.is_sparse or not self.is_encoding_alone)
        return self.transform(encoded, start)

    def transform(self, encoded: Matrix, first_row: int = 0) -> Matrix:
        """From encoded rows to those of the design matrix."""
        if self.formula is not None:
            return self.formula.apply(encoded, first_row, self.n_jobs)
        return (
            encoded
            if self.expansion is None
            else self.expansion.apply(dense(encoded), first_row, self.n_jobs)
        )

    def slopes(self, encoded: Matrix, term: int) -> tuple[Array, Array | None]:
        """The terms that vary with this numeric term of the encoding, and their derivatives in it.

        None stands for the derivative of a term that is used as it is.
        """
        if self.formula is not None:
            return self.formula.slopes(encoded, term)
        return (
            (np.array([term]), None)
            if self.expansion is None
            else self.expansion.slopes(dense(encoded), term)
        )

    @property
    def stored_width(self) -> int:
        """The numbers and codes that a row of the matrix holds, if it is not sparse."""
        if self.expansion is not None:
            return self.n_terms
        layout = (self.formula or self.encoding).layout
        return max(1, len(layout.numeric) + len(layout.starts))

    def blocks(self, rows: Rows, max_rows: int | None = None) -> Iterator[tuple[int, Matrix]]:
        """(first row, `read`) for each block."""
        if not self.is_encoding_alone:
            max_rows = min(max_rows or len(rows), BLOCK_ELEMENTS // self.stored_width)
        for start, stop in rows.spans(max_rows):
            yield start, self.read(rows, start, stop)

    def small_blocks(self, rows: Rows) -> Iterator[tuple[slice, Matrix]]:
        """Checked blocks, so small that a dense copy of one, or some vectors of its length, cost little."""
        for start, matrix in self.blocks(
            rows, min(MAX_SMALL_BLOCK_ROWS, BLOCK_ELEMENTS // (1 + self.n_terms)) or 1
        ):
            check_finite(matrix, rows.place(start), self.n_jobs)
            yield slice(start, start + matrix.shape[0]), matrix

    def export(self) -> dict[str, Any]:
        parts = {
            "encoding": self.encoding,
            "scaling": self.scaling,
            "expansion": self.expansion,
            "formula": self.formula,
        }
        exported = {name: None if part is None else part.export() for name, part in parts.items()}
        return exported | {"has_intercept": self.has_intercept}

    @classmethod
    def restore(cls, state: State) -> Self:
        """Of its options, only those that later input needs are as they were."""
        encoding = Encoding.restore(state.group("encoding"))
        design = cls(encoding, DesignOptions(intercept=state.value("has_intercept", bool)))
        if state.has("formula"):
            design = replace(design, formula=Formula.restore(state.group("formula"), encoding))
        state.require(design.formula or encoding.n_terms, "has no terms")
        if state.has("scaling"):
            design = replace(design, scaling=Scaling.restore(state.group("scaling"), design.n_terms))
        if state.has("expansion") and design.formula is None:
            design = replace(design, expansion=Expansion.restore(state.group("expansion"), encoding))
        return design


def design_of(model: Any) -> Design:
    """The design of a fitted estimator of fastclf's, with the estimator's present `n_jobs`."""
    model._require_fitted()
    design: Design = model._design
    if design.options.n_jobs != model.n_jobs:
        design = model._design = replace(design, options=design.options._replace(n_jobs=model.n_jobs))
    return design


def widen_input(model: Any, choice: ColumnChoice) -> None:
    """Let a model that was fitted on some columns of a table take the whole table too."""
    model._design = design_of(model).chosen_from(choice)
