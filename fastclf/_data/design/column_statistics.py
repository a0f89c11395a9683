"""What a design must know of a table: counts and sums, which add up over the table's batches."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE, CellError, Place, as_floats, check_finite
from fastclf._core.levels import hashed_levels, key_order, spellings_by_key
from fastclf._data.formula.parsing import ParsedFormula
from fastclf._data.input.cells import Cells, Kind
from fastclf._data.input.frames import Frame
from fastclf._data.input.tables import BLOCK_ELEMENTS
from fastclf.kernels._data.members import counts_of
from fastclf.kernels._runtime.compile import Array

from .categories import Category
from .options import DesignOptions
from .training_table import ColumnChoice, TrainingTable

MAX_IDENTIFIER_LEVELS = 1000  # text with more levels than this, and than half its rows, is an identifier
MAX_LEVELS_WITH_DIGITS = 20  # "1st" and "18-25" are levels; more values than this, like "73 kg", are numbers
STARTS_WITH_NUMBER = r"^\W*\d"


class Totals(NamedTuple):
    """Of some numeric columns, over the cells that are not missing."""

    sums: Array
    masses: Array
    has_missing: Array

    @property
    def means(self) -> Array:
        """0 for a column of nothing but missing values."""
        return np.divide(self.sums, self.masses, out=np.zeros(len(self.sums)), where=self.masses > 0)

    def plus(self, other: "Totals") -> "Totals":
        return Totals(
            self.sums + other.sums, self.masses + other.masses, self.has_missing | other.has_missing
        )


def _dense_totals(values: Array, weights: Array | None, place: Place) -> Totals:
    d = values.shape[1]
    totals, height = Totals(np.zeros(d), np.zeros(d), np.zeros(d, bool)), max(1, BLOCK_ELEMENTS // max(1, d))
    for top in range(0, len(values), height):
        here = place._replace(first_row=place.first_row + top)
        block = as_floats(values[top : top + height], here, np.float64)
        is_missing = np.isnan(block)
        filled = np.where(is_missing, 0.0, block) if is_missing.any() else block
        if not max(filled.max(initial=0), -filled.min(initial=0)) <= MAX_MAGNITUDE:
            check_finite(filled, here)
        if weights is None:
            sums, masses = filled.sum(axis=0), len(block) - np.count_nonzero(is_missing, axis=0)
        else:
            sums, masses = (
                np.einsum("i,ij", weights[top : top + height], part) for part in (filled, ~is_missing)
            )
        totals = totals.plus(Totals(sums, masses, np.asarray(is_missing.any(axis=0))))
    return totals


def _sparse_totals(matrix: Any, weights: Array | None) -> Totals:
    (n, d), is_missing = matrix.shape, np.isnan(matrix.data)
    weights = np.ones(n) if weights is None else weights
    by_entry = np.repeat(weights, np.diff(matrix.indptr))
    sums = np.bincount(matrix.indices[~is_missing], (by_entry * matrix.data)[~is_missing], d)
    lost, missing = (
        np.bincount(matrix.indices[is_missing], part, d) for part in (by_entry[is_missing], None)
    )
    return Totals(np.nan_to_num(sums, posinf=0, neginf=0), weights.sum() - lost, missing > 0)


@dataclass
class ColumnStatistics:
    """`rows` and `weights` count a category's levels. Missing values, in an empty column too, are None."""

    kind: Kind
    rows: Counter[Any] = field(default_factory=Counter)
    weights: dict[Any, float] = field(default_factory=dict)
    declared: dict[Any, None] = field(default_factory=dict)  # an ordered set
    width: int = 1
    totals: Totals | None = None

    @property
    def is_category(self) -> bool:
        return self.kind in (Kind.TEXT, Kind.CATEGORICAL)

    def add(self, other: "ColumnStatistics", label: Any) -> None:
        if self.kind is Kind.EMPTY:
            self.kind, self.width, self.totals = other.kind, other.width, other.totals
        elif other.kind is not Kind.EMPTY:
            if (self.is_category, self.width) != (other.is_category, other.width):
                first, second = (
                    f"lists of {c.width}" if c.kind is Kind.LIST else c.kind.value for c in (self, other)
                )
                raise ValueError(f"Column {label!r} holds {first} in some rows and {second} in others.")
            self.totals = self.totals and other.totals and self.totals.plus(other.totals)
        self.rows.update(other.rows)
        for level, weight in other.weights.items():
            self.weights[level] = self.weights.get(level, 0.0) + weight
        self.declared |= other.declared

    @property
    def has_missing(self) -> bool:
        return None in self.rows or (self.totals is not None and bool(self.totals.has_missing.any()))


def _column_statistics(
    cells: Cells, weights: Array | None, options: DesignOptions, declared: list[Any] | None, as_category: bool
) -> ColumnStatistics:
    imputes = options.missing == "impute"
    statistics = ColumnStatistics(Kind.CATEGORICAL if as_category or declared is not None else cells.kind())
    if statistics.kind is Kind.LIST:
        lists = cells.lists()
        statistics.width = lists.shape[1]
        statistics.totals = (
            _dense_totals(lists, weights, cells.place.repeated(statistics.width)) if imputes else None
        )
        statistics.kind = Kind.LIST if statistics.width else Kind.EMPTY
    if statistics.kind is Kind.EMPTY:
        mass = len(cells) if weights is None else float(weights.sum())
        return ColumnStatistics(Kind.EMPTY, Counter({None: len(cells)}), {None: mass})
    if statistics.is_category:
        values, positions = cells.factorize(options.n_jobs)
        if as_category:  # a missing value turns a column of whole codes into floats
            values = [
                int(value) if type(value) is float and value.is_integer() else value for value in values
            ]
        rows = counts_of(positions, len(values) + 1, options.n_jobs, lowest=-1)
        masses = (
            rows if weights is None else np.bincount(np.add(positions, 1, dtype=np.intp), weights, len(rows))
        )
        for value, count, mass in zip([None, *values], rows.tolist(), masses.tolist(), strict=True):
            if count:
                statistics.rows[value] += count
                statistics.weights[value] = statistics.weights.get(value, 0.0) + mass
        statistics.declared = dict.fromkeys(declared or cells.declared() or ())
    elif imputes and statistics.kind is not Kind.LIST:
        statistics.totals = _dense_totals(cells.numbers()[:, None], weights, cells.place)
    return statistics


@dataclass
class TableStatistics:
    """A frame has them for each column, and an array one `totals` for all. Totals are only to impute."""

    n_rows: int
    n_columns: int
    names: list[str] | None = None
    columns: list[ColumnStatistics] | None = None
    totals: Totals | None = None
    is_boolean: bool = False  # of an array
    formula: ParsedFormula | None = None
    choice: ColumnChoice | None = None

    @classmethod
    def of(cls, training: TrainingTable, options: DesignOptions, weights: Array | None) -> "TableStatistics":
        table, formula, choice, as_categories, is_named = training
        statistics, imputes = cls(*table.shape), options.missing == "impute"
        statistics.formula, statistics.choice = formula, choice
        if isinstance(table, Frame):
            statistics.names = table.names() if is_named else None
            statistics.columns = [
                _column_statistics(
                    table.column(j), weights, options, table.declared.get(j), j in as_categories
                )
                for j in range(statistics.n_columns)
            ]
        elif isinstance(table, np.ndarray):
            statistics.is_boolean = table.dtype.kind == "b"
            statistics.totals = _dense_totals(table, weights, Place()) if imputes else None
        elif imputes:
            statistics.totals = _sparse_totals(table, weights)
        return statistics

    @classmethod
    def merged(cls, parts: Iterable["TableStatistics"]) -> "TableStatistics":
        """Of batches with the same columns. The first that has rows is changed."""
        with_rows = (statistics for statistics in parts if statistics.n_rows)
        whole = next(with_rows, None)
        if whole is None:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        for part in with_rows:
            if (part.n_columns, part.names) != (whole.n_columns, whole.names):
                raise ValueError("The parts of X do not have the same columns.")
            whole.n_rows += part.n_rows
            whole.totals = whole.totals and part.totals and whole.totals.plus(part.totals)
            for j, (column, more) in enumerate(zip(whole.columns or (), part.columns or (), strict=True)):
                column.add(more, whole.label(j))
        return whole

    def label(self, position: int) -> str | int:
        return position if self.names is None else self.names[position]

    def category(self, position: int, options: DesignOptions, has_reference: bool, table: Any) -> Category:
        """`table` lets an error name a row, and may be None."""
        assert self.columns is not None
        column, label = self.columns[position], self.label(position)
        held = [level for level in column.rows if level is not None]
        if column.kind is Kind.TEXT:
            _refuse_numbers_as_text(column, held, label, None if table is None else table.column(position))
        spellings, declared = spellings_by_key(held), spellings_by_key(column.declared)
        undeclared = sorted((key for key in spellings if key not in declared), key=key_order)
        ordered = [spellings[key] for key in (*declared, *undeclared) if key in spellings]
        counts = column.weights if options.weights_count_rows else column.rows
        least = options.min_level_count if options.min_level_count > 1 else 0
        slots, pooled = [], []
        for level in ordered:
            if sum(map(counts.__getitem__, level)) >= least:
                slots.append(level)
            else:
                pooled += level
        levels, variants = [level[0] for level in slots], [value for level in slots for value in level[1:]]
        if column.kind is Kind.TEXT and len(levels) > max(MAX_IDENTIFIER_LEVELS, self.n_rows / 2):
            raise ValueError(
                f"Column {label!r} of X has {len(levels):,} distinct values in {self.n_rows:,} rows, as an "
                "identifier has. Drop it, pool its rare values with min_level_count=, or give it a "
                "categorical type to keep them all."
            )
        imputes = options.missing == "impute"
        if not held and not imputes:
            raise Place("X", [label]).missing_error([0], "a missing value")
        has_missing = imputes and None in column.rows
        slots += [pooled] * bool(pooled) + [[None]] * has_missing
        masses = np.array([sum(map(column.weights.__getitem__, slot)) for slot in slots], np.float64)
        absent = [level[0] for key, level in declared.items() if key not in spellings]
        averages = options.unknown == "average"
        hashes = hashed_levels(pooled + absent, levels, all_of_them=not averages)
        return Category(
            levels,
            has_reference,
            bool(pooled),
            has_missing,
            hashes if len(hashes) else None,
            variants,
            shares=masses / (masses.sum() or 1),
            declared=[level[0] for level in ordered] + absent,
        ).with_policies(imputes, averages)


def _is_number(text: str) -> bool:
    for spelling in (text, text.replace(",", ".")):
        with contextlib.suppress(ValueError):
            return math.isfinite(float(spelling))
    return False


def _refuse_numbers_as_text(
    column: ColumnStatistics, texts: list[str], label: Any, cells: Cells | None
) -> None:
    """One stray cell must not turn a numeric column into a category for each value."""
    with_digits = list(filter(re.compile(STARTS_WITH_NUMBER).match, texts))
    words = set(texts) - {text for text in with_digits if _is_number(text)}
    are_quantities = len(texts) > MAX_LEVELS_WITH_DIGITS and 2 * len(with_digits) > len(texts)
    word_rows = sum(column.rows[word] for word in words)
    are_most_words = 2 * len(words) >= len(texts) and 2 * word_rows >= column.rows.total() - column.rows[None]
    if are_most_words and not are_quantities:
        return
    strays = words or set(texts)
    hint = "Convert the column to numbers, or to a categorical type if its values are codes."
    if cells is None:
        raise ValueError(f"Input X holds numbers as text, with {min(strays)!r} in column {label!r}. {hint}")
    values, positions = cells.factorize()
    row = int(np.array([value in strays for value in (*values, None)])[positions].argmax())
    raise CellError(f"Input X holds numbers as text, with {values[positions[row]]!r}", row, label, hint)
