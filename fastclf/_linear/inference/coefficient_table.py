"""The table of coefficients that logistic regression and least squares share."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastclf._core.printing import Table, format_number
from fastclf.kernels._runtime.compile import Array

INTERCEPT = "intercept"  # as a term
SIGNIFICANCE = 0.05
NAMES_SHOWN = 12


def list_terms(terms: Any) -> str:
    rest = f" and {len(terms) - NAMES_SHOWN:,} more" if len(terms) > NAMES_SHOWN else ""
    return ", ".join(terms[:NAMES_SHOWN]) + rest


def format_statistic(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}" if abs(value) < 1e6 else f"{value:.3e}"


def format_p_value(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.1e}" if value >= 1e-300 else "<1e-300"


def format_count(value: float) -> str:
    """Weights count rows, so a count need not be whole."""
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.6g}"


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Summary:
    """Estimates and their uncertainty, intercept first. What cannot be estimated is NaN.

    With several equations, `coef`, `std_err`, `p_value` and `conf_int` have a leading axis for them.
    A subclass adds its statistic, as the field that `_statistic` names, and the text around the table.
    """

    terms: Array
    coef: Array
    std_err: Array
    p_value: Array
    conf_int: Array
    covariance: Array
    level: float
    n: float
    n_dropped: int  # the rows that missing="drop" left out
    log_likelihood: Any
    aic: Any
    bic: Any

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
        columns, notes = self._printed_columns(), self._notes()
        if np.isnan(self.std_err).all():
            for name in ("std_err", self._statistic, *titles):
                columns.pop(name, None)
        else:
            columns[""] = ["*" if p < SIGNIFICANCE else "" for p in columns["p_value"]]
            notes = [f"* p < {SIGNIFICANCE}", *notes]
        first_number = list(columns).index("coef")
        shown, shown_formats = {}, {}
        for position, (name, values) in enumerate(columns.items()):
            title = titles.get(name, name.replace("_", " "))
            shown[title] = values
            if position >= first_number and name:
                shown_formats[title] = formats.get(name, format_number)
        return Table(shown, formats=shown_formats, heading=self._heading(), notes=notes)

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()
