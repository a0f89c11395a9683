"""Which columns `fit` takes, and what each holds."""

import argparse
import contextlib
from collections.abc import Collection
from typing import Any, NamedTuple

import pyarrow as pa

from .._tables.cells import GapMarks, Reading, is_text, plain
from .._tables.columns import Column, Columns
from .._tables.dataset import Dataset
from .._tables.levels import Identifiers, Words, labels_like
from .._tables.lists import Lists, list_width
from .._tables.numbers import (
    Weights,
    WholeNumbers,
    holds_numbered_classes,
    holds_numbers,
    without_missing_marks,
)
from .._tables.sources import listed
from . import report
from .inputs import gap_marks, spelling

TEXT_CURE = " If the column holds categories, pass it to --categorical; to leave it out, to --exclude."
EXCLUDE_CURE = " To leave it out, pass it to --exclude."
GAP_CURE = " Pass --set missing=impute to fill such gaps, or --set missing=drop to leave out their rows."
DROP_CURE = " Pass --on-error skip to leave out such rows."
ROLES = ("target", "weights", "id")  # the options that name a column which is no feature


class Choice(NamedTuple):
    columns: Columns  # the features, then one for each of `roles`
    roles: list[str]
    declared: dict[int, list[Any]]  # for each categorical feature, the levels that its file lists

    @property
    def n_features(self) -> int:
        return len(self.columns.chosen) - len(self.roles)

    def cells(self, table: Any, role: str) -> Any:
        """The column of a table that has this role, or None."""
        return table.column(self.n_features + self.roles.index(role)) if role in self.roles else None


def _features(dataset: Dataset, options: argparse.Namespace, roles: dict[str, int]) -> dict[int, str]:
    """Their names, by their positions."""
    features = {dataset.find(name): name for name in options.features}
    for role, position in roles.items():
        if position in features:
            raise ValueError(f"The {role}, {getattr(options, role)!r}, cannot also be one of the --features.")
    others = {*roles.values(), *map(dataset.find, options.exclude)}
    if not features:
        named = set(map(dataset.find, options.categorical))
        positions = sorted({*dataset.data_columns, *named})
        features = {dataset.find(dataset.names[j]): dataset.names[j] for j in positions if j not in others}
        dataset.refuse_other_columns()
        if index := [dataset.names[j] for j in dataset.index_columns if j not in others | named]:
            what = listed(index) if any(index) else "the column without a name"
            cure = " To predict from it, list it in --features." if any(index) else ""
            report(f"left out {what}, which a data frame's index was saved as.{cure}")
    features = {position: name for position, name in features.items() if position not in others}
    if not features:
        besides = f", besides {options.target!r}" if options.target else ""
        raise ValueError(f"{dataset.path} has no column to predict from{besides}.")
    return features


def _samples(dataset: Dataset, positions: Collection[int], marks: GapMarks) -> dict[int, Any]:
    """Of each column, the first batch that holds anything but gaps."""
    samples, undecided = {}, set(positions)
    with contextlib.closing(dataset.batches(positions)) as batches:
        for batch in batches:
            for position in list(undecided):
                samples[position] = batch.columns[position]
                cells = marks.removed(plain(samples[position]))
                if (
                    len(without_missing_marks(cells))
                    if is_text(cells.type)
                    else cells.null_count < len(cells)
                ):
                    undecided.remove(position)
            if not undecided:
                break
    return samples


def choose_columns(dataset: Dataset, options: argparse.Namespace, missing: str, *, classify: bool) -> Choice:
    """`missing` is the model's policy."""
    roles = {role: dataset.find(name) for role in ROLES if (name := getattr(options, role)) is not None}
    features, marks, numbers = _features(dataset, options, roles), gap_marks(options), spelling(options)
    stored = _samples(dataset, [*features, *roles.values()], marks)
    samples = {position: marks.removed(plain(column)) for position, column in stored.items()}
    dictionaries = {
        j: column.dictionary for j, column in stored.items() if pa.types.is_dictionary(column.type)
    }
    categorical = {*dictionaries, *map(dataset.find, options.categorical)}

    def feature(position: int, name: str) -> Column:
        sample, cure = samples[position], EXCLUDE_CURE
        reading: Reading = labels_like(sample)
        if position not in categorical:
            if width := list_width(sample):
                reading = Lists(width)
            elif holds_numbers(sample):
                reading, cure = numbers, TEXT_CURE if reading.takes(sample.type) else EXCLUDE_CURE
        return Column(name, position, reading, missing != "raise", GAP_CURE, cure)

    def other(role: str, position: int) -> Column:
        sample = samples[position]
        reading: Reading = numbers
        if role == "weights":
            reading = Weights(numbers)
        elif role == "id":
            reading = Identifiers(pa.types.is_integer(sample.type))
        elif classify:
            is_numbered = position not in categorical and holds_numbered_classes(sample, numbers)
            reading = WholeNumbers(numbers) if is_numbered else labels_like(sample)
        return Column(
            getattr(options, role), position, reading, role == "target" and missing == "drop", DROP_CURE
        )

    columns = [feature(*item) for item in features.items()]
    declared: dict[int, list[Any]] = {}
    for j, column in enumerate(columns):
        if column.position in categorical or isinstance(column.reading, Words):
            levels = dictionaries.get(column.position)
            is_readable = levels is not None and column.reading.takes(plain(levels).type)
            declared[j] = (
                column.reading.read(marks.removed(plain(levels))).drop_null().to_pylist()
                if is_readable
                else []
            )
    columns += [other(*item) for item in roles.items()]
    return Choice(Columns(dataset, columns, marks), list(roles), declared)
