"""Finds a spreadsheet's last row of totals, which a fit would take for an observation."""

import math

import pyarrow as pa
import pyarrow.compute as pc

from .reading import GoodRows

ROUNDING = 1e-3  # a sheet saves its cells as it shows them
# A total must stand out, since small numbers of either sign add up to one another by chance.
MIN_TIMES_THE_LARGEST = 2


class LastRow:
    """Compares the last row seen with the sums of those above it."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._largest: dict[str, float] = {}
        self._last: dict[str, float] = {}
        self._where = ""

    def add(self, rows: GoodRows) -> None:
        path, number = rows.batch.locate(int(rows.numbers[-1]) - rows.batch.first_row)
        self._where = f"{path}, row {number}"
        for name, column in zip(rows.table.column_names, rows.table.columns, strict=True):
            if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
                cells = pc.cast(column, pa.float64(), safe=False)
                above, earlier = cells[:-1], self._last.get(name, 0.0)
                self._sums[name] = self._sums.get(name, 0.0) + earlier + (pc.sum(above).as_py() or 0.0)
                largest = max(abs(earlier), pc.max(pc.abs(above)).as_py() or 0.0)
                self._largest[name] = max(self._largest.get(name, 0.0), largest)
                self._last[name] = cells[-1].as_py() or 0.0

    def refuse_totals(self) -> None:
        names = [
            name
            for name, last in self._last.items()
            if abs(last) > MIN_TIMES_THE_LARGEST * self._largest[name]
            and math.isclose(last, self._sums[name], rel_tol=ROUNDING)
        ]
        if names:
            raise ValueError(
                f"{self._where} looks like a row of totals: its {names[0]!r} is the sum of all above it. "
                "Remove it, or if it is an observation, move it up."
            )
