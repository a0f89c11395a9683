"""Which columns `fit` takes, and what each holds."""

import argparse
import contextlib
import itertools
from collections.abc import Collection
from typing import Any, NamedTuple

import pyarrow as pa

from fastclf._data.design.options import DesignOptions
from fastclf._data.formula.parsing import ParsedFormula, names_in, parse
from fastclf._io.tables.cell_reading import MissingMarks, Reading, is_text, plain
from fastclf._io.tables.dataset import Dataset
from fastclf._io.tables.levels import Identifiers, Levels
from fastclf._io.tables.lists import Lists, list_width
from fastclf._io.tables.model_columns import Column, ColumnReader
from fastclf._io.tables.numbers import (
    Weights,
    WholeNumbers,
    holds_booleans,
    holds_numbered_classes,
    holds_numbers,
    without_missing_marks,
)
from fastclf._io.tables.sources import listed, matches

from . import report
from .inputs import column_reader, missing_marks, spelling

TEXT_HINT = " If the column holds categories, pass it to --categorical; to leave it out, to --exclude."
EXCLUDE_HINT = " To leave it out, pass it to --exclude."
MISSING_HINT = (
    " Pass --set missing=impute to fill such missing values, or --set missing=drop to leave out their rows."
)
DROP_HINT = " Pass --on-error skip to leave out such rows."
ROLES = ("target", "weights", "id", "by")  # the options that name a column which is no feature


class Choice(NamedTuple):
    columns: ColumnReader  # the features, then one for each of `roles`
    roles: list[str]
    declared: dict[int, list[Any]]  # for each column of `Levels`, those that its file lists
    guessed: list[int]  # the features that are categories only because they hold text
    narrow_types: dict[int, type]  # bool or int, for features read as floats whose first rows are such
    offered: list[str]  # the features, and the other names that a formula may mention, as in ". - id"

    @property
    def n_features(self) -> int:
        return len(self.columns.chosen) - len(self.roles)

    def cells(self, table: Any, role: str) -> Any:
        """The column of a table that has this role, or None."""
        return table.column(self.n_features + self.roles.index(role)) if role in self.roles else None


def _all_others(dataset: Dataset, named: Collection[int], others: Collection[int]) -> dict[int, str]:
    """Every column that has no other use. An index counts only if it is `named`."""
    dataset.refuse_other_columns()
    if index := [dataset.names[j] for j in dataset.index_columns if j not in {*others, *named}]:
        what = listed(index) if any(index) else "the column without a name"
        hint = " To predict from it, list it in --features." if any(index) else ""
        report(f"left out {what}, which a data frame's index was saved as.{hint}")
    names = (dataset.names[j] for j in sorted({*dataset.data_columns, *named}) if j not in others)
    return {dataset.find(name): name for name in names}


def _offered(
    dataset: Dataset, options: argparse.Namespace, roles: dict[str, int], formula: str | None
) -> dict[int, str]:
    """The names of the columns to predict from, by their positions, as the options spell them."""
    features = {dataset.find(name): name for name in options.features}
    written = ["."] if formula is None else names_in(formula)
    mentioned = {dataset.find(name): name for name in written if name != "." and matches(dataset.names, name)}
    for role, position in roles.items():
        if position in features or position in mentioned:
            where = "one of the --features" if position in features else "in the formula"
            raise ValueError(f"The {role}, {getattr(options, role)!r}, cannot also be {where}.")
    others = {*roles.values(), *map(dataset.find, options.exclude)}
    if not features and "." in written:
        features = _all_others(dataset, {*map(dataset.find, options.categorical), *mentioned}, others)
    elif not features:
        names = enumerate(dataset.names)
        features = {j: name for j, name in names if j in mentioned or matches(dataset.names, name) == [j]}
    features = {j: mentioned.get(j, name) for j, name in features.items() if j not in others}
    if not features:
        besides = f", besides {options.target!r}" if options.target else ""
        raise ValueError(f"{dataset.path} has no column to predict from{besides}.")
    return features


def _samples(dataset: Dataset, positions: Collection[int], marks: MissingMarks) -> dict[int, Any]:
    """Of each column, the first batch that holds anything but missing values."""
    samples, undecided = {}, set(positions)
    with contextlib.closing(dataset.as_stored(positions)) as batches:
        for batch in batches:
            for position in list(undecided):
                samples[position] = batch.columns[position]
                cells = marks.removed(plain(samples[position]))
                n_missing = (
                    len(cells) - len(without_missing_marks(cells))
                    if is_text(cells.type)
                    else cells.null_count
                )
                if n_missing < len(cells):
                    undecided.remove(position)
            if not undecided:
                break
    return samples


class _Readings:
    """How to read each column, judged by its first rows."""

    def __init__(
        self,
        dataset: Dataset,
        options: argparse.Namespace,
        positions: Collection[int],
        formula: ParsedFormula | None,
    ) -> None:
        self._numbers, self._marks = spelling(options), missing_marks(options)
        stored = _samples(dataset, positions, self._marks)
        self._samples = {j: self._marks.removed(plain(column)) for j, column in stored.items()}
        self._dictionaries = {
            j: plain(column.dictionary) for j, column in stored.items() if pa.types.is_dictionary(column.type)
        }
        self.categorical = {*self._dictionaries, *map(dataset.find, options.categorical)}
        # The formula makes its own categories of these, so that numbers keep their order and spelling.
        self.in_formula = set(map(dataset.find, formula.references)) if formula else set()

    def feature(self, position: int) -> Reading:
        sample = self._samples[position]
        if position in self.categorical:
            return Levels()
        if position in self.in_formula:
            are_numerals = is_text(sample.type) and holds_numbered_classes(sample, self._numbers)
            return self._numbers if are_numerals else Levels()
        if width := list_width(sample):
            return Lists(width)
        return self._numbers if holds_numbers(sample) else Levels()

    def other(self, role: str, position: int, classify: bool) -> Reading:
        sample = self._samples[position]
        if role == "weights":
            return Weights(self._numbers)
        if role in ("id", "by"):
            return Identifiers(pa.types.is_integer(sample.type))
        if not classify:
            return self._numbers
        is_numbered = position not in self.categorical and holds_numbered_classes(sample, self._numbers)
        return WholeNumbers(self._numbers) if is_numbered else Levels()

    def text_hint(self, position: int) -> str:
        """For a feature's cell that is no number."""
        could_be_levels = Levels().takes(self._samples[position].type) and position not in self.categorical
        return TEXT_HINT if could_be_levels else EXCLUDE_HINT

    def declared_levels(self, column: Column) -> list[Any]:
        levels = self._dictionaries.get(column.position)
        if levels is None or not column.reading.takes(levels.type):
            return []
        return column.reading.read(self._marks.removed(levels)).drop_null().to_pylist()

    def narrow_type(self, column: Column) -> type | None:
        if column.is_numeric and column.position in self.in_formula:
            return int
        return bool if column.is_numeric and holds_booleans(self._samples[column.position]) else None


def choose_columns(
    dataset: Dataset, options: argparse.Namespace, design: DesignOptions, *, classify: bool
) -> Choice:
    roles = {role: dataset.find(name) for role in ROLES if (name := getattr(options, role)) is not None}
    for first, second in itertools.combinations(roles, 2):
        if roles[first] == roles[second]:
            raise ValueError(f"--{first} and --{second} cannot both be {getattr(options, first)!r}.")
    offered = _offered(dataset, options, roles, design.formula)
    formula = None if design.formula is None else parse(design.formula, list(offered.values()))
    used = set(offered.values()) if formula is None else formula.columns
    features = {j: name for j, name in offered.items() if name in used}
    readings = _Readings(dataset, options, [*features, *roles.values()], formula)

    columns = [
        Column(name, j, readings.feature(j), design.missing != "raise", MISSING_HINT, readings.text_hint(j))
        for j, name in features.items()
    ]
    narrow_types = {k: kind for k, column in enumerate(columns) if (kind := readings.narrow_type(column))}
    for role, j in roles.items():
        takes_missing = role in ("target", "by") and design.missing == "drop"
        columns.append(
            Column(getattr(options, role), j, readings.other(role, j, classify), takes_missing, DROP_HINT)
        )
    declared = {
        k: readings.declared_levels(column) if k < len(features) else []
        for k, column in enumerate(columns)
        if isinstance(column.reading, Levels)
    }
    guessed = [
        k
        for k, j in enumerate(features)
        if k in declared and j not in readings.categorical | readings.in_formula
    ]
    expressions = [factor.expression for term in formula.terms for factor in term] if formula else []
    return Choice(
        column_reader(dataset, columns, options, expressions),
        list(roles),
        declared,
        guessed,
        narrow_types,
        list(offered.values()),
    )
