"""The table of coefficients that logistic regression and least squares share."""

import functools
import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastclf._core.printing import Table, format_number
from fastclf._data.design.design import Design
from fastclf.kernels._runtime.compile import Array

INTERCEPT = "intercept"  # as a term
SIGNIFICANCE = 0.05
NAMES_SHOWN = 12
MAX_LEVELS_PRINTED, FOLDED_LEVELS_PRINTED = 50, 3  # a category with more terms prints only its first few
LINE_WIDTH = 100  # of the notes


def list_terms(terms: Any) -> str:
    rest = f" and {len(terms) - NAMES_SHOWN:,} more" if len(terms) > NAMES_SHOWN else ""
    return ", ".join(terms[:NAMES_SHOWN]) + rest


def format_statistic(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}" if abs(value) < 1e6 else f"{value:.3e}"


def format_p_value(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.1e}" if value >= 1e-300 else "<1e-300"


def format_odds_ratio(value: float) -> str:
    """Near 1, with four digits of its distance from 1."""
    if not 0 < abs(value - 1) < 0.01:
        return format_number(value)
    return f"{value:.{min(15, 3 - math.floor(math.log10(abs(value - 1))))}f}"


def long_categories(design: Design) -> list[range]:
    """The terms of each category that is too long to print, as positions in a summary."""
    if not design.encoding.categories or design.expansion is not None:
        return []
    layout = (design.formula or design.encoding).layout
    spans = zip((layout.starts + design.has_intercept).tolist(), layout.widths.tolist(), strict=True)
    return [range(start, start + width) for start, width in spans if width > MAX_LEVELS_PRINTED]


def format_count(value: float) -> str:
    """Weights count rows, so a count need not be whole."""
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.6g}"


def _unless_folded(formatter: Callable[[float], str], value: float | None) -> str:
    return "" if value is None else formatter(value)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Summary:
    """Estimates and their uncertainty, intercept first. What cannot be estimated is NaN.

    With several equations, `coef`, `std_err`, `p_value` and `conf_int` have a leading axis for them.
    A subclass adds its statistic, as the field that `_statistic` names, `covariance`, and the text
    around the table.
    """

    terms: Array
    coef: Array
    std_err: Array
    p_value: Array
    conf_int: Array
    level: float
    n: float
    n_dropped: int  # the rows that missing="drop" left out
    log_likelihood: Any
    aic: Any
    bic: Any
    _folded: list[range]  # see `long_categories`

    _statistic: ClassVar[str]

    def _heading(self) -> list[str]:
        raise NotImplementedError

    def _notes(self) -> list[str]:
        raise NotImplementedError

    def _equations(self) -> tuple[str, list[Any]]:
        """For several rows of `coef`: the title of a column that tells them apart, and their labels."""
        return "output", list(range(len(self.coef)))

    def to_dict(self) -> dict[str, list[Any]]:
        """Columns with one entry for each coefficient, as any data frame's constructor takes them."""
        columns = {"term": list(map(str, self.terms))}
        if self.coef.ndim == 2:
            title, labels = self._equations()
            repeated = [label for label in labels for _ in self.terms]
            columns = {title: repeated, "term": columns["term"] * len(labels)}
        numbers = {name: getattr(self, name) for name in ("coef", "std_err", self._statistic, "p_value")}
        numbers |= {"conf_low": self.conf_int[..., 0], "conf_high": self.conf_int[..., 1]}
        return columns | {name: np.ravel(values).tolist() for name, values in numbers.items()}

    def _printed_columns(self) -> dict[str, list[Any]]:
        return self.to_dict()

    def _fold(self, columns: dict[str, list[Any]]) -> tuple[dict[str, list[Any]], list[str]]:
        """Each long category's later levels give way to one line, of None, that counts them."""
        if not self._folded:
            return columns, []
        is_shown, counts = np.ones(len(self.terms), bool), {}
        for span in self._folded:
            rest = span[FOLDED_LEVELS_PRINTED:]
            is_shown[rest.start + 1 : rest.stop], counts[rest.start] = False, len(rest)
        rows = np.flatnonzero(np.tile(is_shown, self.coef.size // len(self.terms))).tolist()
        hidden = [counts.get(row % len(self.terms)) for row in rows]

        def cell(name: str, row: int, count: int | None) -> Any:
            if count is None or name == self._equations()[0]:
                return columns[name][row]
            return f"... {count:,} more levels" if name == "term" else None

        folded = {name: [cell(name, *each) for each in zip(rows, hidden, strict=True)] for name in columns}
        return folded, ["to_dict() has every level."]

    def _table(self) -> Table:
        tail = 50 * (1 - self.level)
        titles = {
            "p_value": f"P>|{self._statistic}|",
            "conf_low": f"[{tail:g}%",
            "conf_high": f"{100 - tail:g}%]",
            "odds_ratio_low": f"OR [{tail:g}%",
            "odds_ratio_high": f"OR {100 - tail:g}%]",
        }
        formats = {self._statistic: format_statistic, "p_value": format_p_value}
        formats |= dict.fromkeys(("odds_ratio", "odds_ratio_low", "odds_ratio_high"), format_odds_ratio)
        columns, notes = self._fold(self._printed_columns())
        notes += [line for note in self._notes() for line in textwrap.wrap(note, LINE_WIDTH)]
        if np.isnan(self.std_err).all():
            for name in ("std_err", self._statistic, *titles):
                columns.pop(name, None)
        else:
            columns[""] = ["*" if p is not None and p < SIGNIFICANCE else "" for p in columns["p_value"]]
            notes = [f"* p < {SIGNIFICANCE}", *notes]
        first_number = list(columns).index("coef")
        shown, shown_formats = {}, {}
        for position, (name, values) in enumerate(columns.items()):
            title = titles.get(name, name.replace("_", " "))
            shown[title] = values
            if position >= first_number and name:
                shown_formats[title] = functools.partial(_unless_folded, formats.get(name, format_number))
        return Table(shown, formats=shown_formats, heading=self._heading(), notes=notes)

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()
