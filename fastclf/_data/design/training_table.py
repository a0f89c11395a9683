"""The columns of the input that a fit uses: all of them, or those that its formula names."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import check_shape, is_sparse
from fastclf._core.state import State
from fastclf._data.formula.parsing import ParsedFormula, parse
from fastclf._data.input.cells import Kind
from fastclf._data.input.frames import Frame
from fastclf._data.input.tables import open_table

from .options import DesignOptions


def require_dense_for_formula(table: Any, argument: str) -> None:
    if is_sparse(table):
        raise TypeError(f"A formula needs a frame or a dense array, but {argument} is sparse.")


class ColumnChoice(NamedTuple):
    """The wider table from which feature selection or a formula chose a model's columns."""

    n_columns: int
    positions: list[int]

    def export(self) -> dict[str, Any]:
        return {"n_columns": self.n_columns, "positions": np.array(self.positions, np.int64)}

    @classmethod
    def restore(cls, state: State, n_chosen: int) -> Self:
        n_columns = state.integer("n_columns", n_chosen)
        positions = state.indices("positions", (n_chosen,), n_columns)
        state.require((np.diff(positions) > 0).all(), "has positions out of order")
        return cls(n_columns, positions.tolist())


def select_columns(table: Any, positions: list[int]) -> Any:
    return table.select(positions) if isinstance(table, Frame) else table[:, positions]


class TrainingTable(NamedTuple):
    table: Any
    formula: ParsedFormula | None
    choice: ColumnChoice | None
    as_categories: Collection[int]  # the positions of the columns in C()
    is_named: bool

    @classmethod
    def open(cls, X: Any, options: DesignOptions, *, allow_empty: bool = False) -> Self:
        table = open_table(X, allow_missing=options.missing != "raise")
        check_shape(table.shape, "X", allow_empty=allow_empty)
        names = table.names() if isinstance(table, Frame) else None
        if names is not None:
            table.refuse_repeats("X")
        if options.formula is None:
            return cls(table, None, None, (), names is not None)
        require_dense_for_formula(table, "X")
        labels = names or [f"x{j}" for j in range(table.shape[1])]
        formula = parse(options.formula, labels)
        used = formula.columns
        positions = [j for j, label in enumerate(labels) if label in used]
        table = select_columns(table, positions)
        as_categories = {
            new: labels[old] for new, old in enumerate(positions) if labels[old] in formula.references
        }
        for position, name in as_categories.items():
            if not isinstance(table, Frame):
                raise formula.error(name, "C() needs X to be a data frame.")
            if name in formula.bare and table.column(position).kind() is Kind.NUMBER:
                raise formula.error(
                    name, f"{name!r} is used both as a number and in C(). Give X a copy of it."
                )
        return cls(table, formula, ColumnChoice(len(labels), positions), as_categories, names is not None)
