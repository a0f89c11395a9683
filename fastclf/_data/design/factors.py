"""What a formula's term multiplies together: numbers, splines, booleans and categories."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE, CellError
from fastclf._core.coded import AVERAGED
from fastclf._core.matrices import Matrix, numeric_part
from fastclf._core.state import State
from fastclf._data.formula.bases import BASES
from fastclf._data.formula.expressions import Expression, columns_of, evaluate, is_valid, slope, spelled
from fastclf.kernels._runtime.compile import Array

from .encoding import Encoding

WITH_LEVELS = ("category", "boolean", "cut")


class EncodedColumns(NamedTuple):
    """A block of encoded rows, by the names of their columns."""

    encoding: Encoding
    matrix: Matrix
    first_row: int = 0

    def numbers(self, name: str, first: int = 0, count: int = 1) -> Array:
        """(rows, count): of a numeric column's terms, these."""
        numbers, terms = numeric_part(self.matrix)
        start = terms.searchsorted(self.encoding.starts[self.encoding.position_of[name]] + first)
        return numbers[:, start : start + count].astype(np.float64, copy=False)

    def number(self, name: str) -> Array:
        return self.numbers(name)[:, 0]

    def codes(self, name: str) -> Array:
        return self.matrix.codes[:, list(self.encoding.categories).index(self.encoding.position_of[name])]


@dataclass(frozen=True, eq=False)
class CodedFactor:
    """`kind` is "number", "spline", "poly", "list", "mark" (of missing values), or one of WITH_LEVELS.

    Those drop their first level unless they are `in_full`.
    """

    kind: str
    expression: Expression
    in_full: bool = False
    basis: Any = None  # for a spline, poly or cut

    @property
    def column(self) -> str:
        """The first that it uses. Only an expression has more."""
        return next(columns_of(self.expression))

    @property
    def name(self) -> str:
        if self.basis is not None:
            return f"{self.kind}({spelled(self.expression)}, {self.basis.arguments})"
        return spelled(self.expression) + ("[missing]" if self.kind == "mark" else "")

    @property
    def n_dropped_bins(self) -> int:
        return int(self.kind == "cut" and not self.in_full)

    def labels(self, encoding: Encoding) -> list[str]:
        position = encoding.position_of[self.column]
        parts: Any
        if self.kind == "category":
            parts = encoding.categories[position].labels[not self.in_full :]
        elif self.kind == "list":
            parts = range(encoding.lists[position])
        elif self.basis is not None:
            parts = self.basis.labels[self.n_dropped_bins :]
        elif self.kind == "boolean" and self.in_full:
            parts = (False, True)
        else:
            return [self.name]
        return [f"{self.name}[{part}]" for part in parts]

    def evaluated(self, columns: EncodedColumns) -> Array:
        """The expression's value in each row, which may not be finite."""
        with np.errstate(all="ignore"):
            return evaluate(self.expression, columns.number)

    def argument(self, columns: EncodedColumns) -> Array:
        """The same, checked."""
        values = self.evaluated(columns)
        if not (is_usable := abs(values) <= MAX_MAGNITUDE).all():
            row = int(is_usable.argmin())
            cell = columns.number(self.column)[row]
            found = f"{cell:g}, for which {spelled(self.expression)} is {values[row]:g},"
            hint = "Change the formula, or drop the row."
            raise CellError(f"Input X contains {found}", columns.first_row + row, self.column, hint)
        return values

    def values(self, columns: EncodedColumns) -> Array:
        """(rows, labels)"""
        encoding, name = columns.encoding, self.column
        position = encoding.position_of[name]
        if self.kind == "category":
            category, codes = encoding.categories[position], columns.codes(name)[:, None]
            first = int(not self.in_full)
            assert category.shares is not None
            return np.where(
                codes == AVERAGED, category.shares[first:], codes == np.arange(first, category.width)
            )
        if self.kind == "list":
            return columns.numbers(name, 0, encoding.lists[position])
        if self.kind == "mark":
            return columns.numbers(name, encoding.lists.get(position, 1))
        values = self.argument(columns)
        if self.basis is not None:
            return self.basis.values(values)[:, self.n_dropped_bins :]
        return np.column_stack([1 - values, values]) if self.in_full else values[:, None]

    def varies_with(self, name: str) -> bool:
        return self.kind in ("number", "spline", "poly", "list") and name in columns_of(self.expression)

    def slopes(self, columns: EncodedColumns, name: str, element: int) -> Array:
        """The derivative of `values` in a column that it `varies_with`, or in this element of its lists."""
        if self.kind == "list":
            width = columns.encoding.lists[columns.encoding.position_of[name]]
            return np.broadcast_to(1.0 * (np.arange(width) == element), (len(columns.matrix), width))
        with np.errstate(all="ignore"):
            inner = np.broadcast_to(slope(self.expression, columns.number, name), len(columns.matrix))[
                :, None
            ]
        return inner if self.basis is None else inner * self.basis.slopes(self.argument(columns))

    def export(self) -> dict[str, Any]:
        basis = {} if self.basis is None else asdict(self.basis)
        return {"kind": self.kind, "expression": self.expression, "in_full": self.in_full, **basis}

    @classmethod
    def restore(cls, state: State, encoding: Encoding) -> Self:
        kind, expression = state.value("kind", str), state.value("expression", tuple)
        state.require(is_valid(expression), "has an expression that is not one")
        positions = [encoding.position_of.get(name) for name in columns_of(expression)]
        allowed = {"category": {*encoding.categories}, "list": {*encoding.lists}, "mark": {*encoding.marked}}
        if kind in allowed:
            fits = expression[0] == "column" and positions[0] in allowed[kind]
        else:
            are_numbers = positions and not {*positions} & {None, *encoding.categories, *encoding.lists}
            fits = kind in ("number", "boolean", *BASES) and are_numbers
        in_full = state.value("in_full", bool)
        state.require(fits and (kind in WITH_LEVELS or not in_full), "does not suit its columns")
        return cls(kind, expression, in_full, BASES[kind].restore(state) if kind in BASES else None)
