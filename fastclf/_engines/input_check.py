"""`check_input`: the cells of a table that a model has no value for."""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.estimator import snapshot
from fastclf._core.printing import Table
from fastclf._data.design.design import design_of
from fastclf._data.design.input_faults import CellCounts, count_cells
from fastclf._data.input.tables import open_table
from fastclf.kernels._runtime.compile import Array

from .bad_rows import group_column
from .frames import engine_of
from .scoring import input_columns

MAX_EXAMPLES = 5


@dataclass(frozen=True, repr=False, eq=False)
class InputCheck:
    """For each of the `columns`: counts of `missing` and `unknown` cells, and `examples` of the latter."""

    columns: list[str]
    missing: Array
    unknown: Array
    examples: list[list[Any]]

    @property
    def any(self) -> bool:
        """Whether any count is above 0."""
        return bool(self.missing.any() or self.unknown.any())

    def __add__(self, other: "InputCheck") -> "InputCheck":
        examples = [
            [*ours, *(cell for cell in theirs if cell not in ours)][:MAX_EXAMPLES]
            for ours, theirs in zip(self.examples, other.examples, strict=True)
        ]
        return InputCheck(self.columns, self.missing + other.missing, self.unknown + other.unknown, examples)

    def to_dict(self) -> dict[str, list[Any]]:
        """A row for each of the model's columns, as any data frame's constructor takes them."""
        return {
            "column": list(self.columns),
            "missing": self.missing.tolist(),
            "unknown": self.unknown.tolist(),
            "examples": [list(map(str, cells)) for cells in self.examples],
        }

    def _table(self) -> Table:
        shown = np.flatnonzero(self.missing + self.unknown).tolist()
        columns = self.to_dict() | {"examples": [", ".join(map(repr, cells)) for cells in self.examples]}
        others = "No other column has" if shown else "No column has"
        notes = [f"{others} a missing or unknown cell."] if len(shown) < len(self.columns) else []
        return Table({name: [cells[j] for j in shown] for name, cells in columns.items()}, notes=notes)

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def _count_groups(model: Any, X: Any, by: str) -> CellCounts:
    groups, positions = open_table(X).named([by], type(model).__name__, "X").column(0).factorize()
    refused = positions[model._unscorable_groups(X)]
    is_missing = np.array([group is None for group in (*groups, None)])[refused]
    distinct, firsts = np.unique(refused[~is_missing], return_index=True)
    examples = [groups[position] for position in distinct[np.argsort(firsts)[:MAX_EXAMPLES]]]
    return CellCounts(int(is_missing.sum()), int((~is_missing).sum()), examples)


def counted(model: Any, X: Any, *, is_clean: bool = False) -> InputCheck:
    """Of one batch. `is_clean` says that the model scored all its rows, which may settle the counts."""
    design = design_of(model)
    encoding, columns = design.encoding, input_columns(model) or design.encoding.labels
    accepts_unknown = any(category.accepts_unknown for category in encoding.categories.values())
    if is_clean and encoding.fills is None and not accepts_unknown:
        counts = [CellCounts(0, 0, []) for _ in columns]
    else:
        counts = count_cells(design, X, type(model).__name__)
        if len(columns) > len(counts) and (by := group_column(model)) is not None:
            counts = [*counts, _count_groups(model, X, by)]
    missing, unknown = np.array([each[:2] for each in counts], np.int64).reshape(-1, 2).T
    return InputCheck(list(columns), missing, unknown, [list(each.examples) for each in counts])


def check_input(model: Any, X: Any) -> InputCheck:
    """Count the cells that a model has no value for, whether it would fill them in or refuse them.

    Parameters
    ----------
    model : fitted estimator
    X : array, records, or any frame that `with_predictions` takes
        A lazy frame is read now, in batches.

    Returns
    -------
    counts
        For each of the model's `columns`: how many cells are `missing`; how many are `unknown`, as a new
        level is, or text among numbers; and a few `examples` of the unknown ones. It prints as a table, and
        has `to_dict()`.

    Examples
    --------
    >>> import pandas as pd, fastclf
    >>> past = pd.DataFrame({"age": [30, 40, 50, 60], "town": ["Bern", "Oslo", "Bern", "Oslo"]})
    >>> model = fastclf.LogisticRegression(missing="impute", unknown="average").fit(past, [0, 0, 1, 1])
    >>> fastclf.check_input(model, pd.DataFrame({"age": [None, 35], "town": ["Graz", "Graz"]}))
    column  missing  unknown  examples
    ----------------------------------
    age           1        0
    town          0        2  'Graz'
    """
    model, engine = snapshot(model), engine_of(X)
    columns, count = input_columns(model), functools.partial(counted, model)
    parts = [count(X)] if engine is None else engine.over_batches(count, X, columns)
    return functools.reduce(operator.add, parts)
