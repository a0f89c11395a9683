"""Results that print as a table, render in a notebook, and give columns for any data frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastclf._core.printing import Table, format_number
from fastclf.kernels._runtime.compile import Array

from .coefficient_table import format_p_value, format_statistic

MAX_ROWS_SHOWN = 10  # of a result that has a line for each row of X
FORMATS = {
    "p_value": format_p_value,
    "z": format_statistic,
    "t": format_statistic,
    "statistic": format_statistic,
}


class Equations(NamedTuple):
    """What a result is about: a class, or an output. With `several`, its arrays have an axis for them."""

    title: str
    labels: list[Any]
    several: bool

    def squeezed(self, values: Array) -> Any:
        return values if self.several else values[0]

    def column(self, rows_each: int) -> dict[str, list[Any]]:
        is_named = self.several or self.title == "class"
        return {self.title: [label for label in self.labels for _ in range(rows_each)]} if is_named else {}


def flat(**arrays: Any) -> dict[str, list[Any]]:
    return {name: np.ravel(values).tolist() for name, values in arrays.items()}


def limits(conf_int: Array) -> dict[str, list[Any]]:
    return flat(conf_low=conf_int[..., 0], conf_high=conf_int[..., 1])


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Result:
    """A figure that has no meaning is NaN, and one of the `notes` says why."""

    notes: Sequence[str] = ()
    _heading: str
    _equations: Equations

    _is_by_row: ClassVar[bool] = False

    def _columns(self, rows: slice) -> dict[str, list[Any]]:
        """`rows` matters only to a result that `_is_by_row`."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, list[Any]]:
        """Columns, unrounded, as any data frame's constructor takes them."""
        return self._columns(slice(None))

    def _table(self) -> Table:
        columns, notes = self._columns(slice(MAX_ROWS_SHOWN)), list(self.notes)
        if not self._equations.several:  # the heading names it
            columns.pop(self._equations.title, None)
        if self._is_by_row and len(self._columns(slice(MAX_ROWS_SHOWN, MAX_ROWS_SHOWN + 1))["row"]):
            notes.insert(0, f"These are the first {MAX_ROWS_SHOWN} rows. to_dict() has them all.")
        numeric = [name for name, values in columns.items() if values and isinstance(values[0], float)]
        formats = {
            name: FORMATS.get(name, format_number) for name in numeric if name != self._equations.title
        }
        return Table(columns, formats=formats, heading=[self._heading], notes=notes)

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()
