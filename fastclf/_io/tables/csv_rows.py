"""Where the rows of CSV text end, so that blocks of them can be parsed side by side, and what spoils one.

A quote opens a cell only at its start, after any spaces. Elsewhere, as in `5" disk`, it is a character.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .header import MAX_ROW_BYTES

NEAR_BYTES = 1 << 12  # how far back from a block's last quote to look for one that surely ends a cell
SUBSTITUTE = b"\x1f"  # for a delimiter of several bytes, which pyarrow cannot take
QUOTED = rb'"(?:[^"]++|"")*+"'
OPEN_QUOTE = 'has a quote that is not closed. A quote inside a quoted cell is written "".'
TOO_FEW, TOO_MANY = "fewer", "more"


class RowError(Exception):
    """`row` counts from 0 in its block."""

    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


class RowSyntax:
    """The patterns of one delimiter. All text is UTF-8, as bytes."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter.encode()
        self.parsed_delimiter = self._delimiter if delimiter.isascii() else SUBSTITUTE
        mark, last = re.escape(self._delimiter), re.escape(self._delimiter[-1:])
        spaces = b"" if delimiter == " " else b" *+"
        bare = rb"[^%s\r\n]*+" % mark if delimiter.isascii() else rb"(?:(?!%s)[^\r\n])*+" % mark
        # Without its closing quote, a cell takes all the rest.
        quoted = rb'(?:(?<![^\r\n])|(?<=%s))%s"(?:[^"]++|"")*+"?' % (mark, spaces)
        self._quoted = re.compile(quoted)
        # Whether it closes a cell or is a character of a bare one, no cell is open after such a quote.
        self._closing = re.compile(rb'"(?<=[^%s\r\n "]")(?=[^"])' % last)
        self._row = re.compile(rb'[^"\r\n]++(?!")|(?:%s|[^\r\n])++' % quoted)
        self._cell = re.compile(
            rb'(?:%s(%s)%s|(?!%s")(%s))(%s|\Z)' % (spaces, QUOTED, spaces, spaces, bare, mark)
        )
        self._no_value = re.compile(rb'(?:[ \t]|%s|"[ \t]*")*+' % mark)
        # These two are for RE2, which scans a block without the GIL.
        code = f"\\x{self.parsed_delimiter[0]:02x}"
        cell = rf'(?:"(?:[^"]|"")*"|[^"{code}\r\n]*)'
        self._strict = rf"\A(?:{cell}[{code}\r\n])*{cell}\z"
        self._empty_row = rf'(?:\A|[\r\n])[ \t"{code}]+(?:\z|[\r\n])'

    def blocks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """The same text, cut only between rows."""
        waiting: list[bytes] = []
        n_waiting = n_searched = 0
        for chunk in chunks:
            waiting.append(chunk)
            n_waiting += len(chunk)
            if n_waiting < min(2 * n_searched, MAX_ROW_BYTES):  # so that a long row is searched few times
                continue
            text = b"".join(waiting)
            end = self._end_of_rows(text)
            if end:
                yield text[:end]
            elif len(text) > MAX_ROW_BYTES:
                raise RowError(0, f"is longer than {MAX_ROW_BYTES >> 20} MB, or {OPEN_QUOTE}")
            waiting, n_waiting, n_searched = [text[end:]], len(text) - end, len(text) - end
        yield b"".join(waiting)

    def _end_of_rows(self, text: bytes) -> int:
        """Just after the last line end that is in no quoted cell, or 0. The text starts a row."""
        stop = text.rfind(b'"') + 1
        closing = self._closing.search(text, max(0, stop - NEAR_BYTES), stop + 1)
        for start in (closing.end(), 0) if closing else (0,):
            end = len(text)
            for cell in reversed(list(self._quoted.finditer(text, start, stop))):
                is_closed = cell[0].count(b'"') % 2 == 0
                if is_closed and (found := _after_last_line_end(text, cell.end(), end)):
                    return found
                end = cell.start()
            if found := _after_last_line_end(text, start, end):
                return found
        return 0

    def without_first_rows(self, blocks: Iterable[bytes], count: int) -> Iterator[bytes]:
        """Rows without a value do not count."""
        for block in blocks:
            rows, start = self._row.finditer(block), 0
            while count and (row := next(rows, None)):
                count -= not self._no_value.fullmatch(row[0])
                start = row.end()
            if not count:
                yield block[start:]

    def is_strict(self, block: bytes) -> bool:
        """Whether quotes only wrap whole cells. pyarrow would let an open one swallow the rows after it."""
        return len(self._delimiter) == 1 and (b'"' not in block or _holds(block, self._strict))

    def may_hold_empty_row(self, block: bytes) -> bool:
        return _holds(block, self._empty_row)

    def tidied(self, block: bytes, n_columns: int, n_cells: int) -> tuple[bytes, list[bool]]:
        """The block as strict rows of `n_cells`, and which are empty. Raises for one that cannot be so.

        Spaces around quoted cells go, and so do blank lines. Cells past `n_columns` must be empty.
        """
        lines: list[bytes] = []
        are_empty = []
        for row in self._row.findall(block):
            is_empty = self._no_value.fullmatch(row) is not None
            if is_empty and not row.strip(b" \t") and (self._delimiter != b"\t" or b"\t" not in row):
                continue
            cells = [b'""'] * n_columns if is_empty else self._cells(row, len(lines))
            if len(cells) < n_columns:
                raise RowError(len(lines), TOO_FEW)
            if not all(map(self._no_value.fullmatch, cells[n_columns:])):
                raise RowError(len(lines), TOO_MANY)
            lines.append(self.parsed_delimiter.join(cells[:n_columns] + [b""] * (n_cells - n_columns)))
            are_empty.append(is_empty)
        return b"\n".join(lines), are_empty

    def _cells(self, row: bytes, number: int) -> list[bytes]:
        if b'"' not in row:
            return row.split(self._delimiter)
        cells, start = [], 0
        while cell := self._cell.match(row, start):
            cells.append(cell[1] or cell[2])
            if not cell[3]:
                return cells
            start = cell.end()
        raise RowError(number, OPEN_QUOTE)


def _after_last_line_end(text: bytes, start: int, stop: int) -> int:
    newline = text.rfind(b"\n", start, stop)
    return max(newline, text.rfind(b"\r", max(start, newline), stop)) + 1


def _holds(block: bytes, pattern: str) -> bool:
    offsets = pa.py_buffer(np.array([0, len(block)], np.int64))
    text = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(block)])
    return pc.match_substring_regex(text, pattern).true_count == 1
