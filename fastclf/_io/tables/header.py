"""Finds a CSV file's separator and header among its first lines.

The header is the row that holds the names that the caller is looking for.
"""

import contextlib
import csv
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .sources import folded, listed, numbered_names

DELIMITERS = ",;\t|"
WHITESPACE = "whitespace"  # as a delimiter: any run of spaces and tabs
HEAD_LINES = 100  # the header is among these
MAX_ROW_BYTES = 30 << 20  # without a limit, an open quote would take the whole file into memory
QUOTED = r'"[^"]*(?:""[^"]*)*"'
ALIGNED_CELL = re.compile(rf"{QUOTED}(?!\S)|[^ \t\r\n]+")
BARE_WORD = re.compile(r"(?!(NA|NaN|Inf|TRUE|FALSE)$)[^\W\d]")  # which R would have put in quotes

csv.field_size_limit(MAX_ROW_BYTES)


class Layout(NamedTuple):
    """What is known about a text file before it is opened; None where the user said nothing."""

    delimiter: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    row_names: bool = False  # whether each row starts with a cell that the header lacks
    wanted: Sequence[str] = ()  # names that the header should hold
    with_level_na: Collection[str] = ()  # the columns in which a model knows NA as a level or class


class Header(NamedTuple):
    delimiter: str
    is_aligned: bool  # if so, the rest describes the lines that `tab_separated` makes
    n_title_lines: int
    n_cells: int  # with the empty ones that a separator at the end of the line makes
    names: list[str]
    is_padded: bool
    lacks_first_name: bool  # as above R's row names


class _Record(NamedTuple):
    """One way to read a record near the top of the file."""

    delimiter: str
    line: int  # where it starts, from 0
    cells: list[str]
    n_filled: int

    def count(self, names: set[str]) -> int:
        return len(names.intersection(map(folded, self.cells)))


def tab_separated(line: str) -> str:
    """A line whose cells are parted by runs of spaces."""
    return "\t".join(ALIGNED_CELL.findall(line)) + "\n"


def _records(lines: list[str], delimiters: str) -> Iterator[_Record]:
    for delimiter in delimiters:
        with contextlib.suppress(csv.Error):  # as when the wrong delimiter leaves a quote open
            reader, line = csv.reader(lines, delimiter=delimiter), 0
            for cells in reader:
                if n_filled := sum(bool(cell.strip()) for cell in cells):
                    yield _Record(delimiter, line, cells, n_filled)
                line = reader.line_num


def _first_record(path: Path, lines: list[str], delimiters: str, layout: Layout) -> _Record:
    """The earliest that has the most of the wanted names, and is not much shorter than the rows."""
    records = list(_records(lines, delimiters))
    if not records:
        raise ValueError(f"{path} is empty, or its first {HEAD_LINES} lines are.")
    if layout.header is False:  # nothing then tells a title from a row with empty cells
        top = min(record.line for record in records)
        records = [record for record in records if record.line == top]
    names, widest = set(map(folded, layout.wanted)), max(record.n_filled for record in records)

    def merit(record: _Record) -> tuple[int, ...]:
        has_corner = not record.cells[0] and record.n_filled == len(record.cells) - 1  # above an index
        is_wide = 2 * (record.n_filled + (layout.row_names or has_corner)) > widest
        # In a row like 1,5;2,5 the commas give more cells, but are not the separator.
        is_split_otherwise = record.delimiter != "," and record.n_filled > 1
        return record.count(names), is_wide, -record.line, is_split_otherwise, record.n_filled

    return max(records, key=merit)


def find_header(path: Path, lines: list[str], layout: Layout) -> Header:
    is_aligned, wanted = layout.delimiter == WHITESPACE, set(map(folded, layout.wanted))
    first = _first_record(path, lines, "\t" if is_aligned else layout.delimiter or DELIMITERS, layout)
    if is_aligned or (layout.delimiter is None and not first.count(wanted)):
        separated = list(map(tab_separated, lines))
        aligned = _first_record(path, separated, "\t", layout)
        # Only the names can tell aligned columns from one column of phrases.
        if is_aligned or (aligned.count(wanted) and lines[aligned.line].count(first.delimiter) == 0):
            first, lines, is_aligned = aligned, separated, True
    has_names = layout.header is not False
    names = _names(path, first, layout) if has_names else numbered_names(len(first.cells))
    unnamed = [""] if layout.row_names and has_names and names[0] else []
    is_padded = any(cell != cell.strip() for cell in first.cells)
    return Header(
        first.delimiter,
        is_aligned,
        first.line,
        len(unnamed) + len(first.cells),
        unnamed + names,
        is_padded,
        bool(unnamed),
    )


def _names(path: Path, record: _Record, layout: Layout) -> list[str]:
    names = [re.sub('^"(.*)"$', r"\1", cell.strip()) for cell in record.cells]
    while len(names) > 1 and not names[-1]:
        names.pop()
    is_named = not set(map(folded, layout.wanted)).isdisjoint(map(folded, names))
    is_numeric = any(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", name) for name in names)
    if is_numeric and not is_named and layout.header is None:
        expected = f"a header with {listed(layout.wanted)}" if layout.wanted else "a header"
        raise ValueError(
            f"{path} starts with {listed(names)}, which does not look like {expected}. "
            "Pass --no-header if that is a row of data, or --header if it names the columns."
        )
    return names


def quoted_columns(lines: list[str], header: Header, layout: Layout) -> list[bool]:
    """Which columns have all their words in quotes, needed or not, as R writes. A bare NA is then no word."""
    lines, delimiter = lines[header.n_title_lines :], header.delimiter
    text = delimiter * header.lacks_first_name + "".join(
        map(tab_separated, lines) if header.is_aligned else lines
    )
    if '"' not in text:
        return [False] * len(header.names)
    needless, needed = "\ud800", "\ud801"  # lone surrogates, which no decoded text holds
    special = re.compile(f'[{re.escape(delimiter)}"\n]')
    masked = re.sub(QUOTED, lambda cell: needed if special.search(cell[0][1:-1]) else needless, text)
    rows = [line.split(delimiter) for line in masked.split("\n")]
    rows = [row for row in rows if len(row) >= len(header.names)]
    known = set(map(folded, layout.with_level_na))
    return [
        folded(name) not in known
        and any(row[j] == needless for row in rows)
        and not any(BARE_WORD.match(row[j]) for row in rows[1:])
        for j, name in enumerate(header.names)
    ]
