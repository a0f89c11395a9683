"""`by=`: a group for each row, from an array of labels or from a column of X."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import CellError, Place
from fastclf._core.levels import key_order, level_key, spellings_by_key
from fastclf._core.targets import encode_labels
from fastclf.kernels._data.members import counts_of, look_up
from fastclf.kernels._runtime.compile import Array

from .cells import Cells, Factorized
from .frames import Frame, open_column
from .tables import open_table

NO_GROUP = -1
FEW_ROWS = 16  # are quicker to list one by one than to sort


def _factorized(cells: Cells, n_jobs: int | None) -> Factorized:
    array = cells.array
    if type(array) is not np.ndarray or array.dtype.kind not in "iu":
        return cells.factorize(n_jobs)
    if len(array) <= FEW_ROWS:
        return Factorized(array.tolist(), np.arange(len(array)))
    distinct, positions = encode_labels(array, n_jobs)  # which counts small numbers, and does not sort them
    return Factorized(distinct.tolist(), positions)


class Groups(NamedTuple):
    """Row i is in the group `labels[codes[i]]`, or its label is missing. A label may be unused.

    Labels are one group if they have one `level_key`. Case is never forgiven, as it is in a category: two
    customers' identifiers may differ in nothing else.
    """

    labels: list[Any]
    keys: list[str]
    codes: Array  # int32

    @classmethod
    def of(cls, cells: Cells, n_jobs: int | None = 1) -> Self:
        values, positions = _factorized(cells, n_jobs)
        keys: list[Any] = list(map(level_key, values))
        if None not in keys and len(set(keys)) == len(keys):
            return cls(values, keys, positions.astype(np.int32, copy=False))
        spellings = spellings_by_key(values)
        code_of = {key: code for code, key in enumerate(spellings)}
        codes = np.array([*(code_of.get(key, NO_GROUP) for key in keys), NO_GROUP], np.int32)
        return cls([each[0] for each in spellings.values()], list(spellings), codes[positions])

    def take(self, rows: Array | slice) -> Self:
        return self._replace(codes=self.codes[rows])

    def sorted(self, n_jobs: int | None) -> Self:
        """Without the labels that no row has. No label is missing."""
        used = np.flatnonzero(counts_of(self.codes, len(self.labels), n_jobs)).tolist()
        are_whole = all(type(label) is int for label in self.labels)
        used.sort(key=self.labels.__getitem__ if are_whole else lambda code: key_order(self.keys[code]))
        if used == list(range(len(self.labels))):
            return self
        renumbered = np.zeros(len(self.labels), np.int32)
        renumbered[used] = range(len(used))
        codes = look_up(renumbered, self.codes, n_jobs)
        return type(self)([self.labels[c] for c in used], [self.keys[c] for c in used], codes)

    def require_labels(self, by: Any) -> None:
        if self.codes.min(initial=0) == NO_GROUP:
            row, column = int(self.codes.argmin()), by if isinstance(by, str) else None
            raise CellError("The group that by= gives is missing", row, column, "Give every row a group.")


def split_groups(X: Any, by: Any, n_jobs: int | None, encoding: Any = None) -> tuple[Any, Groups]:
    """X as a table of features, and its rows' groups. A fitted model gives its `encoding`."""
    is_name = isinstance(by, str)
    names = None if encoding is None else encoding.names
    lists = [] if encoding is None else [encoding.labels[j] for j in encoding.lists]
    table = X
    if not isinstance(X, np.ndarray):  # a masked array keeps its mask
        table = open_table(X, names=[*names, by] if names and is_name else names, lists=lists)
    if not is_name:
        if np.isscalar(by):
            raise ValueError(f"by= takes a column's name or a label for each row, not {by!r}. Pass a list.")
        groups = Groups.of(open_column(by, Place("by", ("by",))), n_jobs)
        if len(table.shape) == 2 and len(groups.codes) != table.shape[0]:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: X has {table.shape[0]} rows "
                f"and by has {len(groups.codes)}."
            )
        return table, groups
    labels = list(map(str, table.labels)) if isinstance(table, Frame) else []
    if by not in labels:
        raise ValueError(
            f"X lacks the column {by!r}, which holds the groups. Add it, or pass by= a list with a label "
            "for each row."
        )
    table.refuse_repeats("X", [by])
    groups = Groups.of(table.column(labels.index(by)), n_jobs)
    return table if names else table.select([j for j, label in enumerate(labels) if label != by]), groups
