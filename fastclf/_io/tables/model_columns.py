"""The columns of a table that a model takes, and what is wrong with their bad cells."""

import contextlib
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclf._core.arrays import MAX_MAGNITUDE
from fastclf._data.design.design import Design
from fastclf._data.design.encoding import Encoding
from fastclf._data.formula.expressions import Expression, columns_of, evaluate, spelled
from fastclf.kernels._runtime.compile import Array

from .batches import RawBatch
from .cell_reading import MISSING, MissingMarks, Reading, as_mask, is_list, is_text, plain
from .dataset import Dataset
from .levels import KnownLevels, Levels, as_texts
from .lists import Lists
from .numbers import NOT_A_NUMBER, Numbers, NumbersWithin
from .sources import Request, batch_height, listed, numbered_names

SHOWN_CHARACTERS = 60  # of a bad cell
POINT_OR_THOUSANDS = r"^\s*[-+\x{2212}]?[1-9]\d{0,2}\.\d{3}\s*$"
WITH_POINT = r"^\s*[-+\x{2212}]?(\d+\.\d*|\.\d+)([eE][-+]?\d+)?\s*$"
AMBIGUOUS = (
    "In a file with semicolons its point may mark decimals or thousands, and no cell of the column shows "
    "which. Pass --decimal '.' for the first, or --thousands '.' for the second."
)
UNITS_HINT = " If the row holds units or notes, pass --skip-rows 1."
IMPUTE_HINT = " To score rows with missing values, fit with --set missing=impute."


class Column(NamedTuple):
    name: str  # as the model knows it
    position: int
    reading: Reading
    takes_missing: bool = False
    missing_hint: str = ""
    text_hint: str = ""  # for what is not a number at all

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.reading, Numbers | NumbersWithin)


class BadCell(NamedTuple):
    row: int  # in its batch
    column: str
    value: str | None
    reason: str


class ColumnReader:
    """Chosen columns of a table, each with the way to read its cells."""

    def __init__(
        self,
        dataset: Dataset,
        columns: Sequence[Column],
        marks: MissingMarks,
        expressions: Sequence[Expression] = (),
    ) -> None:
        """Where one of a formula's `expressions` has no value, its first column has a bad cell."""
        self.dataset, self.chosen, self._marks = dataset, columns, marks
        numeric = {column.name for column in columns if column.is_numeric}
        self._expressions: dict[str, list[Expression]] = {}
        for expression in dict.fromkeys(expressions):
            if expression[0] != "column" and numeric.issuperset(columns_of(expression)):
                self._expressions.setdefault(next(columns_of(expression)), []).append(expression)
        self.positions = [column.position for column in columns]
        self.width = sum(getattr(column.reading, "width", 1) for column in columns)

    def batches(self, kept: Sequence[int] = (), more_cells: int = 0) -> Generator[RawBatch, None, None]:
        """`more_cells` is how many a row will gain."""
        numbers = {
            column.position: column.reading for column in self.chosen if type(column.reading) is Numbers
        }
        n_read = self.dataset.first.cell_cost * len({*self.positions, *kept})
        request = Request(
            self.positions,
            batch_height(max(n_read, self.width + more_cells)),
            frozenset(numbers),
            next((reading.decimal for reading in numbers.values()), "."),
            frozenset(column.position for column in self.chosen if isinstance(column.reading, KnownLevels)),
        )
        return self.dataset.batches(request, kept)

    def refuse_ambiguous_marks(self) -> None:
        """Where decimal commas are usual, 8.100 is a number only if its column shows what the point means."""
        if not self.dataset.first.may_have_decimal_commas:
            return
        undecided = {column.position for column in self.chosen if column.is_numeric}
        first: dict[int, str] = {}
        with contextlib.closing(self.dataset.as_stored(undecided)) as batches:
            while undecided and (batch := next(batches, None)):
                for j in sorted(undecided) if batch.is_text else ():
                    cells = self._marks.removed(batch.columns[j])
                    is_ambiguous = pc.match_substring_regex(cells, POINT_OR_THOUSANDS)
                    if pc.and_not(pc.match_substring_regex(cells, WITH_POINT), is_ambiguous).true_count:
                        undecided.remove(j)
                    elif is_ambiguous.true_count and j not in first:
                        row = int(as_mask(is_ambiguous).argmax())
                        first[j] = describe(
                            batch, BadCell(row, self.dataset.names[j], cells[row].as_py(), AMBIGUOUS)
                        )
        if ambiguous := undecided & first.keys():
            raise ValueError(first[min(ambiguous)])

    def _cells(self, batch: RawBatch, column: Column, stored: Any) -> Any:
        cells = plain(stored)
        if not (column.reading.takes(cells.type) or pa.types.is_null(cells.type)):
            raise ValueError(
                f"Column {self.dataset.names[column.position]!r} of {batch.origins[0].path} holds "
                f"{cells.type}, not {column.reading.holds}.{column.text_hint}"
            )
        return self._marks.removed(cells)

    def read(self, batch: RawBatch) -> Any:
        """An Arrow table, in which bad cells are only marked."""
        arrays = []
        for column in self.chosen:
            stored = batch.columns[column.position]
            if isinstance(stored, pa.DoubleArray | pa.FloatArray) and type(column.reading) is Numbers:
                values = stored
            elif isinstance(stored, pa.DictionaryArray) and len(stored.dictionary) < len(stored):
                distinct = column.reading.read(self._cells(batch, column, stored.dictionary))
                is_coded = isinstance(column.reading, KnownLevels) and is_text(distinct.type)
                values = (
                    pa.DictionaryArray.from_arrays(stored.indices, distinct, safe=False)
                    if is_coded and not distinct.null_count
                    else distinct.take(stored.indices)
                )
            else:
                values = column.reading.read(self._cells(batch, column, stored))
            arrays.append(self._marks.removed(values) if column.is_numeric else values)
        if not arrays:  # as for the formula "1"
            return pa.table({"": pa.nulls(batch.n_rows)}).select([])
        return pa.Table.from_arrays(arrays, [column.name for column in self.chosen])

    def missing(self, table: Any, j: int) -> Array:
        """Which cells of a column are missing values, in rows of the table that `read` gave."""
        return self.chosen[j].reading.missing(_whole(table.column(j)))

    def are_bad(self, batch: RawBatch, table: Any) -> Array:
        """(columns, rows), for the table that `read` gave."""
        are_bad = np.empty((len(self.chosen), len(table)), bool)
        for j, column in enumerate(self.chosen):
            are_bad[j] = self._faults(batch, table, j)
            if not column.takes_missing:
                are_bad[j] |= self.missing(table, j)
            for _, is_undefined in self._undefined(table, column):
                are_bad[j] |= is_undefined
        return are_bad

    def _undefined(self, table: Any, column: Column) -> Iterator[tuple[Expression, Array]]:
        """Each expression that starts with the column, and the rows of good numbers that give it no value."""
        for expression in self._expressions.get(column.name, ()):
            inputs = {name: table[name].to_numpy().astype(np.float64) for name in columns_of(expression)}
            are_good = np.all([abs(values) <= MAX_MAGNITUDE for values in inputs.values()], axis=0)
            with np.errstate(all="ignore"):
                is_defined = abs(evaluate(expression, inputs.__getitem__)) <= MAX_MAGNITUDE
            yield expression, are_good & ~is_defined

    def _faults(self, batch: RawBatch, table: Any, j: int) -> Array:
        column = self.chosen[j]
        cells = self._cells(batch, column, batch.columns[column.position])
        return column.reading.faults(cells, _whole(table.column(j)))

    def faulty_texts(self, batch: RawBatch, table: Any, j: int, count: int) -> list[str | None]:
        """The first cells of a column that could not be read, as the file has them."""
        rows = np.flatnonzero(self._faults(batch, table, j))[:count]
        return list(dict.fromkeys(_texts(plain(batch.columns[self.chosen[j].position]).take(rows))))

    def bad_cells(self, batch: RawBatch, table: Any, are_bad: Array) -> list[BadCell]:
        """Column by column."""
        found = []
        for j in np.flatnonzero(are_bad.any(axis=1)).tolist():
            column, rows = self.chosen[j], np.flatnonzero(are_bad[j])
            cells = plain(batch.columns[column.position]).take(rows)
            is_fault = self._faults(batch, table, j)[rows]
            undefined = {
                row: f"The formula's {spelled(expression)} has no finite value in this row."
                for expression, is_undefined in self._undefined(table, column)
                for row in np.flatnonzero(is_undefined).tolist()
            }
            is_from_csv = (
                batch.is_text and is_text(cells.type) and column.position < len(self.dataset.first.names)
            )
            complaints = iter(column.reading.complaints(cells.filter(is_fault)) if is_fault.any() else ())
            for row, text, is_faulty in zip(rows.tolist(), _texts(cells), is_fault.tolist(), strict=True):
                reason = next(complaints) if is_faulty else undefined.get(row, MISSING + column.missing_hint)
                reason += column.text_hint if reason == NOT_A_NUMBER else ""
                text = "NA" if text is None and is_from_csv else text
                found.append(BadCell(row, self.dataset.names[column.position], text, reason))
        return found

    def first_complaint(self, batch: RawBatch, table: Any, are_bad: Array) -> str:
        row = int(are_bad.any(axis=0).argmax())
        cell = self.bad_cells(batch, table, are_bad & (np.arange(len(table)) == row))[0]
        numeric = are_bad[[column.is_numeric for column in self.chosen], row]
        is_first = batch.is_text and batch.locate(row)[1] == 1
        is_units_row = is_first and numeric.size and numeric.all()
        return describe(batch, cell) + (UNITS_HINT if is_units_row else "")


def describe(batch: RawBatch, cell: BadCell) -> str:
    path, number = batch.locate(cell.row)
    shown = "nothing" if cell.value is None else repr(cell.value)
    if len(shown) > SHOWN_CHARACTERS:
        shown = shown[:SHOWN_CHARACTERS] + "..."
    return f"{path}, row {number}, column {cell.column!r}, holds {shown}. {cell.reason}"


def _whole(column: Any) -> Any:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _texts(cells: Any) -> list[str | None]:
    if is_list(cells.type):
        return [None if items is None else str(items) for items in cells.to_pylist()]
    return as_texts(cells)


def columns_with_level_na(encoding: Encoding) -> list[str]:
    """Those in which NA is a level, unless training had missing values besides."""
    return [
        encoding.labels[j]
        for j, category in encoding.categories.items()
        if category.knows("NA") and not category.has_missing
    ]


def model_expressions(design: Design) -> list[Expression]:
    products = design.formula.products if design.formula else []
    return [factor.expression for product in products for factor in product]


def model_columns(
    dataset: Dataset, encoding: Encoding, numbers: Numbers, others: Sequence[int], by: str | None = None
) -> list[Column]:
    """A fitted model's features: by name where it and the table have names, or else by position.

    `others` are the columns that have another use, which matching by position passes over if it must. The
    column of groups, `by`, comes last.
    """
    names = encoding.names or numbered_names(encoding.n_columns)
    are_all_there = set(names) <= set(dataset.names)
    if (
        not names
        or (encoding.names and (dataset.has_names or are_all_there))
        or (dataset.has_names and are_all_there)
    ):
        positions = [dataset.find(name) for name in names]
    else:
        positions = _by_position(dataset, encoding, others)
    columns = []
    for j, (name, position) in enumerate(zip(names, positions, strict=True)):
        reading: Reading = Lists(encoding.lists[j]) if j in encoding.lists else numbers
        takes_missing = encoding.accepts_missing(j)
        if category := encoding.categories.get(j):
            reading = KnownLevels(category)
        columns.append(Column(name, position, reading, takes_missing, IMPUTE_HINT))
    return columns if by is None else [*columns, Column(by, dataset.find(by), Levels())]


def _by_position(dataset: Dataset, encoding: Encoding, others: Sequence[int]) -> list[int]:
    dataset.refuse_other_columns()
    everything = dataset.data_columns
    for positions in ([j for j in everything if j not in others], everything):
        if len(positions) == encoding.n_columns:
            return positions
        if encoding.source is not None and len(positions) == encoding.source.n_columns:
            return [positions[j] for j in encoding.source.positions]
    raise ValueError(
        f"{dataset.path} has {len(everything)} columns ({listed([dataset.names[j] for j in everything])}), "
        f"but the model takes {encoding.n_columns}. They are matched by position, since the "
        f"{'model' if dataset.has_names else 'file'} has no names for them.{dataset.first.missing_name_hint}"
    )
