"""`by=`: a group for each row, given as labels or as the name of a column."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fastclf._core.arrays import Place
from fastclf._core.folds import WithLevels
from fastclf._core.levels import key_order, level_key, spellings_by_key

from .cells import Cells, Factorized
from .frames import Frame, are_records, as_narwhals, open_column
from .tables import open_table


def group_labels(values: Any, argument: str = "by") -> Factorized:
    """One value for each level that some row holds, sorted. Match later ones with a `LevelMatcher`."""
    cells = values if isinstance(values, Cells) else open_column(values, Place(argument, (argument,)))
    found, positions = cells.factorized
    is_used = np.zeros(len(found) + 1, bool)
    is_used[positions] = True
    used = np.flatnonzero(is_used[:-1])
    labels = [found[at] for at in used.tolist()]
    renumbered = np.full(len(found) + 1, -1, np.int32)
    if all(type(label) is int for label in labels):  # each is its own level, and needs no key
        order = sorted(range(len(labels)), key=labels.__getitem__)
        renumbered[used[order]] = np.arange(len(used))
        return Factorized([labels[at] for at in order], renumbered[positions])
    spellings = spellings_by_key(labels)
    number_of: dict[Any, int] = {key: number for number, key in enumerate(sorted(spellings, key=key_order))}
    renumbered[used] = [number_of.get(level_key(label), -1) for label in labels]
    return Factorized([spellings[key][0] for key in number_of], renumbered[positions])


def column_of(X: Any, name: str) -> Cells:
    """Of a frame or of records."""
    table = open_table(X, names=[name])
    if not isinstance(table, Frame) or name not in map(str, table.labels):
        raise ValueError(f"X has no column {name!r}. Pass a frame that has it, or an array of its values.")
    return table.named([name], "the model", "X").column(0)


def without_columns(X: Any, names: Collection[str]) -> Any:
    """A frame or records, in a container of the same kind."""
    if isinstance(X, Mapping):
        return {label: cells for label, cells in X.items() if str(label) not in names}
    if are_records(X):
        return [without_columns(record, names) for record in X]
    kept = [j for j, label in enumerate(open_table(X).labels) if str(label) not in names]
    if isinstance(X, WithLevels):
        levels = {new: X.levels[old] for new, old in enumerate(kept) if old in X.levels}
        return WithLevels(without_columns(X.frame, names), levels)
    return X.select(kept) if isinstance(X, Frame) else as_narwhals(X)[:, kept].to_native()
