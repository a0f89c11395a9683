"""CSV and TSV. Every cell is read as text, and DuckDB is told the whole layout.

Left to guess, DuckDB rounds numbers, takes rows that start with # for comments, and can choose a later
row as the header. Here the header is the row that holds the names that the caller is looking for.
"""

import contextlib
import csv
import gzip
import itertools
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .sources import Source, folded, listed, numbered_names

DELIMITERS = ",;\t|"
HEAD_LINES = 100  # the header is among these
MIXED_LINE_ENDS = "invalid state"  # in DuckDB's complaint
ENCODING_CURE = "Name its encoding, such as --encoding cp1252 for Windows, or utf-16 for 'Unicode text'."


class Layout(NamedTuple):
    """What the user said about the file; None where they said nothing."""

    delimiter: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int = 0


class _Record(NamedTuple):
    """One way to read a record near the top of the file."""

    delimiter: str
    line: int  # where it starts, from 0
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def _records(lines: list[str], delimiters: str) -> Iterator[_Record]:
    for delimiter in delimiters:
        with contextlib.suppress(csv.Error):  # as when the wrong delimiter leaves a quote open
            reader, line = csv.reader(lines, delimiter=delimiter), 0
            for cells in reader:
                yield _Record(delimiter, line, cells)
                line = reader.line_num


def _first_record(records: list[_Record], wanted: Sequence[str]) -> _Record:
    """The earliest that has the most of the `wanted` names, and is not much shorter than the rows."""
    names, widest = set(map(folded, wanted)), max(record.n_filled for record in records)

    def merit(record: _Record) -> tuple[int, ...]:
        n_names = len(names.intersection(map(folded, record.cells)))
        is_wide = 2 * record.n_filled > widest
        # In a row like 1,5;2,5 the commas give more cells, but are not the separator.
        is_split_otherwise = record.delimiter != "," and record.n_filled > 1
        return n_names, is_wide, -record.line, is_split_otherwise, record.n_filled

    return max(records, key=merit)


class Delimited(Source):
    """Blank rows are left out. Any other row must have as many cells as the header."""

    def __init__(
        self, path: Path, is_gzip: bool, layout: Layout, wanted: Sequence[str], cleanup: contextlib.ExitStack
    ) -> None:
        self.path, self._layout = path, layout
        self._utf8_path, self._is_gzip, self._cleanup = path, is_gzip, cleanup
        if layout.encoding is not None:
            self._read_from_copy(layout.encoding)
        with self._open("utf-8-sig") as file:
            lines = list(itertools.islice(file, HEAD_LINES))
        for number in (number for number, line in enumerate(lines, 1) if "\0" in line):
            raise ValueError(
                f"Line {number} of {path} has a NUL character, so the file is damaged or is not "
                f"{layout.encoding or 'UTF-8'} text. {ENCODING_CURE}"
            )
        records = [record for record in _records(lines, layout.delimiter or DELIMITERS) if record.n_filled]
        if not records:
            raise ValueError(f"{path} is empty, or its first {HEAD_LINES} lines are.")
        self.has_names = layout.header is not False
        if not self.has_names:  # nothing then tells a title from a row with empty cells
            top = min(record.line for record in records)
            records = [record for record in records if record.line == top]
        first = _first_record(records, wanted)
        self._delimiter, self._n_title_lines, self._n_cells = first.delimiter, first.line, len(first.cells)
        if any('"' in line for line in lines[: first.line]):  # DuckDB would skip on to a closing quote
            self._read_from_copy("utf-8", blank_lines=first.line)
        self._is_padded = any(cell != cell.strip() for cell in first.cells)
        self.names = self._header(first, wanted) if self.has_names else numbered_names(len(first.cells))
        if len(self.names) == 1:
            self.missing_name_cure = " If that is several columns, name their separator with --delimiter."

    @contextlib.contextmanager
    def _open(self, encoding: str) -> Iterator[IO[str]]:
        opener: Any = gzip.open if self._is_gzip else open
        try:
            with opener(self._utf8_path, "rt", encoding=encoding) as file:
                yield file
        except UnicodeError:
            expected = self._layout.encoding or "UTF-8"
            raise ValueError(f"{self.path} is not {expected} text. {ENCODING_CURE}") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"Cannot read {self.path}. {self._explain(str(error))}") from None

    def _read_from_copy(self, encoding: str, blank_lines: int = 0) -> None:
        """A copy in UTF-8, since DuckDB knows few encodings, with LF line ends and the top lines blank."""
        copy = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "copy")
        with self._open(encoding) as file, open(copy, "w", encoding="utf-8", newline="\n") as converted:
            converted.writelines("\n" for _ in itertools.islice(file, blank_lines))
            shutil.copyfileobj(file, converted)
        self._utf8_path, self._is_gzip = copy, False

    def _header(self, record: _Record, wanted: Sequence[str]) -> list[str]:
        names = [re.sub('^"(.*)"$', r"\1", cell.strip()) for cell in record.cells]
        while len(names) > 1 and not names[-1]:
            names.pop()
        is_named = not set(map(folded, wanted)).isdisjoint(map(folded, names))
        is_numeric = any(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", name) for name in names)
        if is_numeric and not is_named and self._layout.header is None:
            expected = f"a header with {listed(wanted)}" if wanted else "a header"
            raise ValueError(
                f"{self.path} starts with {listed(names)}, which does not look like {expected}. "
                "Pass --no-header if that is a row of data, or --header if it names the columns."
            )
        return names

    def _read(self, positions: list[int], height: int) -> Iterator[Sequence[Any]]:
        n_read = 0
        try:
            for columns in self._read_after(0, positions, height):
                yield columns
                n_read += len(columns[0])
        except ValueError as error:
            if MIXED_LINE_ENDS not in str(error.__context__) or self._utf8_path != self.path:
                raise
            self._read_from_copy("utf-8")
            yield from self._read_after(n_read, positions, height)

    def _read_after(self, n_read: int, positions: list[int], height: int) -> Iterator[Sequence[Any]]:
        # Spare columns catch a row that is too long, and NULL marks the cells that a short one lacks.
        cells = [f"c{j}" for j in range(self._n_cells + 1)]
        width, compression = len(self.names), "gzip" if self._is_gzip else "none"
        sql = f"""
            SELECT {", ".join(cells[j] for j in positions)},
                {cells[width - 1]} IS NULL, trim(concat({", ".join(cells[width:])})) != ''
            FROM read_csv(
                getvariable('path'), delim = getvariable('separator'), skip = {self._n_title_lines},
                columns = {dict.fromkeys(cells, "VARCHAR")}, compression = '{compression}',
                auto_detect = false, header = false, quote = '"', escape = '"', nullstr = chr(1),
                null_padding = true, parallel = false, hive_partitioning = false
            )
            WHERE CASE WHEN trim(c0, ' ' || chr(9)) = ''
                THEN trim(concat({", ".join(cells)}), ' ' || chr(9)) != '' ELSE true END
            OFFSET {self.has_names + self._layout.skip_rows + n_read}
        """
        for batch in self._query(sql, self._utf8_path, height, separator=self._delimiter):
            *columns, is_short, is_long = batch.columns
            if (row := pc.index(pc.or_(is_short, is_long), True).as_py()) >= 0:
                raise ValueError(self._misfit(f"Row {n_read + row + 1:,}", is_short[row].as_py()))
            n_read += len(batch)
            yield columns

    def _misfit(self, where: str, is_short: bool) -> str:
        comparison = "fewer" if is_short else "more"
        start = f"{where} of {self.path} has {comparison} cells than its {len(self.names)} columns."
        if is_short:
            return f"{start} Look there for a note, a quote that is not closed, or a file that was cut short."
        return (
            f"{start} Put quotes around cells that hold {self._delimiter!r}, or name the right separator "
            "with --delimiter."
        )

    def _explain(self, complaint: str) -> str:
        line = re.search(r"Error on Line: (\d+)", complaint)
        where = f"Line {int(line[1]):,}" if line else "A line"
        if "Invalid unicode" in complaint:
            return f"{where} is not UTF-8 text. {ENCODING_CURE}"
        if "Expected Number of Columns" in complaint:
            return self._misfit(where, is_short=False)
        if "unterminated quote" in complaint:
            return f'{where} has a quote that is not closed. A quote inside a quoted cell is written "".'
        return super()._explain(complaint)

    def _as_kept(self, column: Any) -> Any:
        """Text, or null where there is none. Where the header is padded, padding is not part of a cell."""
        column = pc.utf8_trim_whitespace(column) if self._is_padded else column
        return pc.if_else(pc.equal(column, ""), pa.scalar(None, column.type), column)
