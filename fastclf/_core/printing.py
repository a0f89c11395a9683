"""A table of results that prints in a terminal, renders in a notebook and converts to a data frame."""

import html
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np


def format_number(value: float) -> str:
    """Four decimals where they show the value well, else four digits."""
    if math.isnan(value):
        return "-"
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.3e}"


def format_cell(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)


def first_rows_note(shown: int, total: int) -> str:
    return f"These are the first {shown:,} of {total:,} rows. to_dict() has them all."


class Table:
    """Named columns of equal length, with lines of text above and below.

    The first column, and any other that holds only text, is set to the left; the rest to the right. With
    `max_rows`, a longer table prints only that many, and says how to get the rest.
    """

    def __init__(
        self,
        columns: Mapping[str, Any],
        *,
        formats: Mapping[str, Callable[[Any], str]] | None = None,
        heading: Sequence[str] = (),
        notes: Sequence[str] = (),
        max_rows: int | None = None,
    ) -> None:
        self._columns = {name: list(values) for name, values in columns.items()}
        self._cells = [
            [name, *map((formats or {}).get(name, format_cell), values[:max_rows])]
            for name, values in self._columns.items()
        ]
        self._heading, self._notes = list(heading), list(notes)
        if max_rows is not None and len(self) > max_rows:
            self._notes.insert(0, first_rows_note(max_rows, len(self)))

    def __getitem__(self, name: str) -> list[Any]:
        return self._columns[name]

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def to_dict(self) -> dict[str, list[Any]]:
        """The columns, unrounded, as any data frame's constructor takes them."""
        return {name: list(values) for name, values in self._columns.items()}

    def _is_left(self) -> list[bool]:
        return [i == 0 or all(isinstance(v, str) for v in c) for i, c in enumerate(self._columns.values())]

    def __repr__(self) -> str:
        widths = [max(map(len, cells)) for cells in self._cells]
        padded = [
            [cell.ljust(width) if left else cell.rjust(width) for cell in cells]
            for cells, width, left in zip(self._cells, widths, self._is_left(), strict=True)
        ]
        header, *rows = ("  ".join(row) for row in zip(*padded, strict=True))
        rule = "-" * len(header)
        above = [*self._heading, ""] if self._heading else []
        below = [rule, *self._notes] if self._notes else []
        return "\n".join(line.rstrip() for line in [*above, header, rule, *rows, *below])

    def _repr_html_(self) -> str:
        sides = ["left" if left else "right" for left in self._is_left()]

        def row(tag: str, cells: Sequence[str]) -> str:
            pairs = zip(sides, map(html.escape, cells), strict=True)
            return "<tr>" + "".join(f'<{tag} style="text-align:{s}">{c}</{tag}>' for s, c in pairs) + "</tr>"

        def paragraph(lines: Sequence[str]) -> str:
            return "<p>" + "<br>".join(map(html.escape, lines)) + "</p>" if lines else ""

        header, *rows = zip(*self._cells, strict=True)
        body = "".join(row("td", cells) for cells in rows)
        table = f"<table><thead>{row('th', header)}</thead><tbody>{body}</tbody></table>"
        return f"<div>{paragraph(self._heading)}{table}{paragraph(self._notes)}</div>"
