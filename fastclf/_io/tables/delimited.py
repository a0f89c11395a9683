"""CSV and TSV. Every cell is read as text, since a parser's guesses round numbers.

DuckDB is told the layout, and reads whatever follows the lines that are `regular`.
"""

import contextlib
import functools
import glob
import gzip
import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from .cell_reading import gaps_where
from .header import HEAD_LINES, MAX_ROW_BYTES, WHITESPACE, Layout, find_header, tab_separated
from .regular import BLANKS, IrregularText, regular_batches
from .sources import TableFile
from .text import ENCODING_CURE, decompressor, open_text

MIXED_LINE_ENDS = "invalid state"  # in DuckDB's complaint
BLOCK_CHARACTERS = 1 << 20
BOUNDARY = "\x1e"  # fills the row that stands between two joined files
NO_CELL = "\x01"  # as the text of a null: no cell has it
FLAGS = ["is_short", "is_long", "is_blank"]


@functools.cache
def _database() -> Any:
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "enable_external_file_cache": False,
        "temp_directory": "",
        "threads": 1,  # rows of any length are only told apart by a reader that starts at the top
    }
    return duckdb.connect(config=settings)


def _restore(column: Any) -> Any:
    """The text that the file has, or null where it has none."""
    column = column.fill_null("NA")
    return gaps_where(pc.equal(column, ""), column)


def _restore_padded(column: Any) -> Any:
    """Where the header is padded, padding is not part of a cell."""
    return _restore(pc.utf8_trim_whitespace(column))


class Delimited(TableFile):
    """Blank rows are left out. Any other row must have as many cells as the header.

    An empty cell is "", and null stands for R's bare NA.
    """

    cell_cost = 4

    def __init__(self, path: Path, start: bytes, layout: Layout) -> None:
        """`start` is the file's first bytes."""
        self.path, self._layout, self._cleanup = path, layout, contextlib.ExitStack()
        with open_text(path, layout.encoding) as file:
            lines = list(itertools.islice(file, HEAD_LINES))
        for number, line in enumerate(lines, 1):
            if "\0" in line:
                raise ValueError(
                    f"Line {number} of {path} has a NUL character, so the file is damaged or is not "
                    f"{layout.encoding or 'UTF-8'} text. {ENCODING_CURE}"
                )
        lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
        self.header = find_header(path, lines, layout)
        self.names, self.has_names = self.header.names, layout.header is not False
        self.restore = _restore_padded if self.header.is_padded else _restore
        if len(self.names) == 1:
            self.missing_name_cure = (
                " If that is several columns, name their separator with --delimiter, which is "
                f"'{WHITESPACE}' for columns aligned with spaces."
            )
        decompress = decompressor(start)
        self._is_gzip = decompress is gzip.open
        self._needs_copy = (
            layout.encoding is not None
            or (decompress is not None and not self._is_gzip)
            or self.header.is_aligned
            # DuckDB would skip on to a closing quote.
            or any('"' in line for line in lines[: self.header.n_title_lines])
        )

    def close(self) -> None:
        self._cleanup.close()

    def _temporary(self, texts: Iterable[str]) -> Path:
        path = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "rows")
        with open(path, "w", encoding="utf-8", newline="") as file:
            file.writelines(texts)
        return path

    @functools.cached_property
    def _readable(self) -> Path:
        """The file, or a copy that DuckDB can read: UTF-8 with LF line ends, and blank lines for titles."""
        if not (self._needs_copy or self._is_gzip):
            return self.path
        with open_text(self.path, self._layout.encoding) as file:
            blocks = iter(functools.partial(file.read, BLOCK_CHARACTERS), "")
            if not self._needs_copy:
                for _ in blocks:  # to the checksum at the end, which DuckDB ignores
                    pass
                return self.path
            titles = ["\n" for _ in itertools.islice(file, self.header.n_title_lines)]
            rest = map(tab_separated, file) if self.header.is_aligned else blocks
            return self._temporary(itertools.chain(titles, rest))

    def read(self, positions: list[int], height: int) -> Iterator[Any]:
        n_top, n_read = self.has_names + self._layout.skip_rows, 0
        with (
            contextlib.suppress(IrregularText),
            (gzip.open if self._is_gzip and not self._needs_copy else open)(self._readable, "rb") as file,
        ):
            for batch in regular_batches(file, self.header, positions, height, n_top):
                yield batch
                n_read += len(batch)
            return
        try:
            for batch in self._rows(self._readable, positions, height, n_top + n_read):
                yield batch
                n_read += len(batch)
        except ValueError as error:
            if MIXED_LINE_ENDS not in str(error.__cause__) or self._needs_copy:
                raise
            self._needs_copy = True
            del self._readable
            yield from self._rows(self._readable, positions, height, n_top + n_read)

    def read_alike(self, texts: Sequence[str], positions: list[int], height: int) -> list[Any]:
        """A record batch for each of some small files that start with this one's first line, from one query.

        A query costs as much as some hundreds of rows. A ValueError means only that the files must be read
        one by one, which also finds the one at fault.
        """
        if self.header.n_title_lines:
            raise ValueError("Each file's header must be found below its own title.")
        if self.header.is_aligned:
            texts = ["".join(map(tab_separated, text.split("\n"))) for text in texts]
        line_end = "\r\n" if texts[0].partition("\n")[0].endswith("\r") else "\n"
        boundary = self.header.delimiter.join([BOUNDARY] * len(self.names)) + line_end
        pieces = ((boundary, text, "" if text.endswith("\n") else line_end) for text in texts)
        joined = self._temporary(itertools.chain.from_iterable(pieces))
        (table,) = (
            pa.Table.from_batches(self._rows(joined, positions, height, 0)).combine_chunks().to_batches()
        )
        starts = pc.indices_nonzero(pc.equal(table.column(0), BOUNDARY)).to_pylist()
        n_top = 1 + self.has_names + self._layout.skip_rows
        spans = list(itertools.pairwise([*starts, len(table)]))
        if len(spans) != len(texts) or any(stop - start <= self.has_names for start, stop in spans):
            raise ValueError("A file is empty, or has a quote that runs on into the next.")
        return [table[min(start + n_top, stop) : stop] for start, stop in spans]

    def _rows(self, path: Path, positions: list[int], height: int, n_skipped: int) -> Iterator[Any]:
        """The rows after the first `n_skipped`, each checked for its number of cells."""
        is_gap = self.header.bare_na_is_gap
        with_gaps = any(is_gap[j] for j in positions)
        cells = [f"coalesce(c{j}, 'NA')" if with_gaps and not is_gap[j] else f"c{j}" for j in positions]
        # Where NA is read as null, it looks like a cell that the row lacks. A second query then tells which.
        sure_flags, n_before = enumerate(self._query(path, [], height, NO_CELL)), 0
        for number, batch in enumerate(self._query(path, cells, height, "NA" if with_gaps else NO_CELL)):
            rows, flags = batch.select(range(len(cells))), batch.select(FLAGS)
            if with_gaps and any(flag.true_count for flag in flags.columns):
                flags = next(sure for its_number, sure in sure_flags if its_number == number)
            if flags["is_blank"].true_count:
                is_filled = pc.invert(flags["is_blank"])
                rows, flags = rows.filter(is_filled), flags.filter(is_filled)
            top = min(len(rows), max(0, n_skipped - n_before))
            self._check_lengths(flags[top:], n_before + top)
            n_before += len(rows)
            yield rows[top:]

    def _check_lengths(self, flags: Any, n_before: int) -> None:
        row = pc.index(pc.or_(flags["is_short"], flags["is_long"]), True).as_py()
        if row >= 0:
            number = n_before + row + 1 - self.has_names - self._layout.skip_rows
            raise ValueError(self._misfit(f"Row {number:,}", flags["is_short"][row].as_py()))

    def _query(self, path: Path, selected: list[str], height: int, null: str) -> Iterator[Any]:
        """Batches of `height` rows but for the last: the `selected` expressions, then the `FLAGS`."""
        # A spare column catches a row that is too long, and NULL marks the cells that a short one lacks.
        cells, width = [f"c{j}" for j in range(self.header.n_cells + 1)], len(self.names)
        flags = f"""
            {cells[width - 1]} IS NULL AS is_short,
            trim(concat({", ".join(cells[width:])})) != '' AS is_long,
            CASE WHEN trim(c0, '{BLANKS}') = ''
                THEN trim(concat({", ".join(cells)}), '{BLANKS}') = '' ELSE false END AS is_blank
        """
        compression = "gzip" if self._is_gzip and path == self.path else "none"
        sql = f"""
            SELECT {", ".join([*selected, flags])}
            FROM read_csv(
                getvariable('path'), delim = getvariable('separator'), skip = {self.header.n_title_lines},
                columns = {dict.fromkeys(cells, "VARCHAR")}, compression = '{compression}',
                auto_detect = false, header = false, quote = '"', escape = '"', nullstr = '{null}',
                allow_quoted_nulls = false, null_padding = true, parallel = false, hive_partitioning = false,
                max_line_size = {MAX_ROW_BYTES}, buffer_size = {MAX_ROW_BYTES}
            )
        """
        with _database().cursor() as connection:
            connection.execute("SET enable_progress_bar = false")
            # To DuckDB a path is a pattern, and a relative one may be an address.
            connection.execute("SET VARIABLE path = ?", [glob.escape(str(path.absolute()))])
            connection.execute("SET VARIABLE separator = ?", [self.header.delimiter])
            with self._explaining_errors(duckdb.Error):
                reader = connection.sql(sql).to_arrow_reader(height)
                yield next(reader, None) or pa.RecordBatch.from_pylist([], reader.schema)
                yield from reader

    def _misfit(self, where: str, is_short: bool) -> str:
        comparison = "fewer" if is_short else "more"
        start = f"{where} of {self.path} has {comparison} cells than its {len(self.names)} columns."
        if is_short and self.header.is_aligned:
            return f"{start} Columns aligned with spaces cannot have an empty cell; write NA in it."
        if is_short:
            cure = "Look there for a note, a quote that is not closed, or a file that was cut short."
        else:
            separator = "a space" if self.header.is_aligned else repr(self.header.delimiter)
            cure = f"Put quotes around cells that hold {separator}, or name the separator with --delimiter."
        if self.header.delimiter == " ":
            cure += f" If runs of spaces align the columns, pass --delimiter {WHITESPACE}."
        if where == "Row 1" and not is_short and not self._layout.row_names:
            cure += " If rows start with a name that the header lacks, as R writes, pass --row-names."
        return f"{start} {cure}"

    def _explain(self, complaint: str) -> str:
        line = re.search(r"Error on Line: (\d+)", complaint)
        where = f"Line {int(line[1]):,}" if line else "A line"
        if "Invalid unicode" in complaint:
            return f"{where} is not UTF-8 text. {ENCODING_CURE}"
        if "Expected Number of Columns" in complaint:
            return self._misfit(where, is_short=False)
        if "Maximum line size" in complaint:
            return f"{where} is longer than {MAX_ROW_BYTES >> 20} MB, or has a quote that is not closed."
        if "unterminated quote" in complaint:
            return f'{where} has a quote that is not closed. A quote inside a quoted cell is written "".'
        return super()._explain(complaint)
