"""CSV and TSV. The text is cut into blocks of whole rows, and pyarrow parses each on a thread of its own.

The parser guesses no type, since a guess can round a number: a column is text unless the caller asks for
numbers. A block is examined only after the parser has failed on it. Then its rows are tidied, which finds
the one at fault, or its numbers are left as text, for `numbers.Numbers` to read or to explain.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastclf._core.arrays import MAX_EXACT_INTEGER
from fastclf.kernels._runtime.compile import Array

from .cell_reading import null_where
from .csv_rows import TOO_FEW, TOO_MANY, RowError, RowSyntax
from .header import HEAD_LINES, WHITESPACE, Header, Layout, find_header, quoted_columns, tab_separated
from .numbers import COMMONEST_MISSING_MARKS
from .overlap import overlapped
from .sources import Request, Rows, TableFile
from .text import ENCODING_HINT, open_bytes, open_text

BLOCK_BYTES = 1 << 20  # the block and its parsed cells stay in a core's own cache
BOM = "\ufeff".encode()

_syntax_of = functools.cache(RowSyntax)


def _restore(column: Any) -> Any:
    """The text that the file has, or null where it has none."""
    column = column.fill_null("NA") if column.null_count else column
    return null_where(pc.invert(pc.binary_length(column).cast(pa.bool_())), column)


def _restore_padded(column: Any) -> Any:
    """Where the header is padded, padding is not part of a cell."""
    return _restore(pc.utf8_trim_whitespace(column))


class Delimited(TableFile):
    """Every row must have as many cells as the header. Blank lines, and empty rows at the end, are no rows.

    In a column of text an empty cell is "", and null stands for R's bare NA.
    """

    cell_cost = 2

    def __init__(self, path: Path, layout: Layout, like: TableFile | None = None) -> None:
        """The header of `like`, another part of the table, serves if this one starts as it does."""
        self.path, self._layout = path, layout
        self._first_line: str = "".join(self._head(1))
        self.header: Header = (
            like.header
            if isinstance(like, Delimited) and like._starts_as(self._first_line)
            else find_header(path, self._head(HEAD_LINES), layout)
        )
        self.names, self.has_names = self.header.names, layout.header is not False
        self.restore = _restore_padded if self.header.is_padded else _restore
        self.may_have_decimal_commas = self.header.delimiter == ";"
        self._syntax = _syntax_of(self.header.delimiter)
        if len(self.names) == 1:
            self.missing_name_hint = (
                " If that is several columns, name their separator with --delimiter, which is "
                f"'{WHITESPACE}' for columns aligned with spaces."
            )

    def _head(self, n_lines: int) -> list[str]:
        with open_text(self.path, self._layout.encoding) as file:
            lines = list(itertools.islice(file, n_lines))
        for number, line in enumerate(lines, 1):
            if "\0" in line:
                raise ValueError(
                    f"Line {number} of {self.path} has a NUL character, so the file is damaged or is not "
                    f"{self._layout.encoding or 'UTF-8'} text. {ENCODING_HINT}"
                )
        return [line.removeprefix("\ufeff") for line in lines[:1]] + lines[1:]

    def _starts_as(self, line: str) -> bool:
        if self.header.n_title_lines:
            return False
        if self.has_names:
            return line == self._first_line and line.count('"') % 2 == 0
        return line.count(self.header.delimiter) == self.header.n_cells - 1 > 0 and '"' not in line

    @functools.cached_property
    def _bare_na_is_missing(self) -> list[bool]:
        return quoted_columns(self._head(HEAD_LINES), self.header, self._layout)

    def _chunks(self) -> Iterator[bytes]:
        """The text below the title, as UTF-8."""
        if not (self._layout.encoding or self.header.is_aligned or self.header.n_title_lines):
            with open_bytes(self.path) as file:
                yield file.read(BLOCK_BYTES).removeprefix(BOM)
                yield from iter(functools.partial(file.read, BLOCK_BYTES), b"")
            return
        with open_text(self.path, self._layout.encoding, newline="") as text:
            lines = [text.readline().removeprefix("\ufeff"), *itertools.islice(text, HEAD_LINES)]
            del lines[: self.header.n_title_lines]
            while lines:
                yield "".join(map(tab_separated, lines) if self.header.is_aligned else lines).encode()
                lines = text.readlines(BLOCK_BYTES)

    def read(self, request: Request) -> Iterator[Rows]:
        parser = _BlockParser(self, request)
        n_top, n_read = self.has_names + self._layout.skip_rows, 0
        blocks = self._syntax.without_first_rows(self._syntax.blocks(self._chunks()), n_top)

        def counted(parsed: Iterable[Rows]) -> Iterator[Rows]:
            nonlocal n_read
            for rows in parsed:
                n_read += len(rows.table)
                yield rows

        try:
            with contextlib.closing(overlapped(parser.parse, blocks, request.threads)) as parsed:
                for rows in _without_last_empty_rows(counted(parsed), request.height):
                    yield from rows.split(request.height)
        except RowError as error:
            raise ValueError(self._describe(n_read + error.row + 1, error.problem)) from None

    def _describe(self, row: int, problem: str) -> str:
        if problem not in (TOO_FEW, TOO_MANY):
            return f"Row {row:,} of {self.path} {problem}"
        start = f"Row {row:,} of {self.path} has {problem} cells than its {len(self.names)} columns."
        if problem == TOO_FEW and self.header.is_aligned:
            return f"{start} Columns aligned with spaces cannot have an empty cell; write NA in it."
        if problem == TOO_FEW:
            hint = "Look there for a note, a quote that is not closed, or a file that was cut short."
        else:
            separator = "a space" if self.header.is_aligned else repr(self.header.delimiter)
            hint = f"Put quotes around cells that hold {separator}, or name the separator with --delimiter."
        if self.header.delimiter == " ":
            hint += f" If runs of spaces align the columns, pass --delimiter {WHITESPACE}."
        if row == 1 and problem == TOO_MANY and not self._layout.row_names:
            hint += " If rows start with a name that the header lacks, as R writes, pass --row-names."
        return f"{start} {hint}"


def _without_last_empty_rows(parsed: Iterable[Rows], height: int) -> Iterator[Rows]:
    """Empty rows wait, as a count, until a row with a value follows. A spreadsheet may end in a million."""
    n_waiting, empty_row = 0, None
    for rows in parsed:
        n_filled = len(rows.table)
        if rows.is_empty is not None:
            n_filled = len(np.trim_zeros(~rows.is_empty, "b"))
        while n_filled and n_waiting and empty_row is not None:
            count = min(n_waiting, height)
            yield Rows(empty_row.take(np.zeros(count, np.int64)), np.ones(count, bool))
            n_waiting -= count
        if n_filled < len(rows.table):
            n_waiting, empty_row = n_waiting + len(rows.table) - n_filled, rows.table[-1:]
            rows = rows.slice(0, n_filled)
        yield rows


@functools.lru_cache(16)
def _conversion(chosen: tuple[int, ...], numbers: frozenset[int], decimal: str) -> Any:
    types = {str(j): pa.float64() if j in numbers else pa.string() for j in chosen}
    return pyarrow.csv.ConvertOptions(
        column_types=types,
        include_columns=list(types),
        null_values=COMMONEST_MISSING_MARKS,
        decimal_point=decimal,
    )


class _BlockParser:
    """`parse` may run on any thread."""

    def __init__(self, file: Delimited, request: Request) -> None:
        self._file, self._request, self._syntax = file, request, file._syntax
        self._n_columns, self._n_cells = len(file.names), file.header.n_cells
        self._cell_names = list(map(str, range(self._n_cells)))
        # A separator at the end of the header makes cells without a name, which must stay empty.
        self._chosen = (*request.positions, *range(self._n_columns, self._n_cells))

    def parse(self, block: bytes) -> Rows:
        width = len(self._request.positions)
        if self._syntax.is_strict(block):
            with contextlib.suppress(pa.ArrowInvalid):
                table = self._table(block)
                has_extra_cells = any(_longest(column) for column in table.columns[width:])
                may_be_empty = all(map(_has_blank_cell, table.itercolumns()))
                if not (has_extra_cells or (may_be_empty and self._syntax.may_hold_empty_row(block))):
                    return Rows(table.select(range(width)) if len(self._chosen) > width else table)
        block, are_empty = self._syntax.tidied(block, self._n_columns, self._n_cells)
        try:
            table = self._table(block).select(range(width))
        except pa.ArrowInvalid as error:
            problem = (
                f"is not UTF-8 text. {ENCODING_HINT}" if "UTF8" in str(error) else f"is corrupt: {error}"
            )
            raise ValueError(f"{self._file.path} {problem}") from None
        return Rows(table, np.array(are_empty) if any(are_empty) else None)

    def _table(self, block: bytes) -> Any:
        numbers, decimal = self._request.numbers, self._request.decimal
        try:
            table = self._parsed(block, _conversion(self._chosen, numbers, decimal))
            places = [k for k, j in enumerate(self._chosen) if j in numbers]
            numbers -= {self._chosen[k] for k in _too_large(table, places)}
        except pa.ArrowInvalid:
            if not numbers:
                raise
            numbers = frozenset()
        if numbers != self._request.numbers:
            table = self._parsed(block, _conversion(self._chosen, numbers, decimal))
        return self._with_bare_na_as_null(
            block, table, [j for j in self._request.positions if j not in numbers]
        )

    def _with_bare_na_as_null(self, block: bytes, table: Any, texts: Sequence[int]) -> Any:
        """The parser's rule for nulls holds for all the columns, so those that R wrote are read again."""
        if not texts or b"N" not in block or b"NA" not in block:
            return table
        if names := [str(j) for j in texts if self._file._bare_na_is_missing[j]]:
            conversion = pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=names,
                null_values=["NA"],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            )
            for name, column in zip(names, self._parsed(block, conversion).columns, strict=True):
                table = table.set_column(table.schema.get_field_index(name), name, column)
        return table

    def _parsed(self, block: bytes, conversion: Any) -> Any:
        if not block or block.startswith(BOM):  # pyarrow refuses no text, and drops a mark that starts it
            block = b"\n" + block
        return pyarrow.csv.read_csv(
            pa.py_buffer(block),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=self._cell_names
            ),
            pyarrow.csv.ParseOptions(delimiter=self._syntax.parsed_delimiter.decode()),
            conversion,
        )


def _too_large(table: Any, places: list[int]) -> Array:
    """Those of these columns of floats that may have rounded an integer, as only their text can tell."""
    found = np.zeros(len(places), bool)
    for batch in table.select(places).to_batches() if places and len(table) else ():
        values = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        found |= np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values)) >= MAX_EXACT_INTEGER
    return np.array(places, int)[found]


def _longest(texts: Any) -> int:
    return pc.max(pc.binary_length(texts)).as_py() or 0


def _has_blank_cell(column: Any) -> bool:
    if column.type != pa.string():
        return column.null_count > 0
    return pc.min(pc.binary_length(pc.ascii_trim_whitespace(column))).as_py() == 0
