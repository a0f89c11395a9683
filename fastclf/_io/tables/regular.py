"""Reads CSV in which each line is a whole row, as programs mostly write it, at twice DuckDB's speed.

pyarrow lets a stray quote pass, so it is told of none, and only splits the lines. Whatever might then be
misread, or is an error, is left to `Delimited`, which has the messages.
"""

import codecs
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .batches import as_batch
from .cell_reading import gaps_where
from .header import Header

BLOCK_BYTES = 8 << 20  # about a batch of numbers. No line passes twice this, so none passes MAX_ROW_BYTES
BLANKS = " \t"


class IrregularText(Exception):
    """The rows that were given stand, and the rest need a full parser."""


def regular_batches(
    file: Any, header: Header, positions: list[int], height: int, n_skipped: int
) -> Iterator[Any]:
    """The rows of a binary stream of UTF-8 after the first `n_skipped`, as `Delimited` would give them."""
    if header.n_title_lines or header.n_cells != len(header.names):
        raise IrregularText
    is_first, has_rows = True, False
    while block := file.read(BLOCK_BYTES):
        end = file.readline(BLOCK_BYTES)
        loses_mark = block.startswith(codecs.BOM_UTF8) and not is_first  # pyarrow drops one at any start
        if len(end) == BLOCK_BYTES or loses_mark:
            raise IrregularText
        rows, is_first = _rows(block + end, header), False
        rows, n_skipped = rows[n_skipped:].select(positions), max(0, n_skipped - len(rows))
        for top in range(0, len(rows), height):
            has_rows = True
            yield rows[top : top + height]
    if not has_rows:
        raise IrregularText


def _rows(lines: bytes, header: Header) -> Any:
    names = [f"c{j}" for j in range(header.n_cells)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(lines),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(lines) + 1, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter, quote_char=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except ValueError:
        raise IrregularText from None
    columns = as_batch(table, widen=False).columns
    for j, column in enumerate(columns):
        if header.bare_na_is_gap[j]:
            columns[j] = gaps_where(pc.equal(column, "NA"), column)
    if b'"' in lines:
        columns = list(map(_unquoted, columns))
    rows = pa.record_batch(columns, names)
    if _is_blank(columns[0]).true_count:
        rows = rows.filter(pc.invert(_is_blank(pc.binary_join_element_wise(*columns, "")).fill_null(False)))
    return rows


def _is_blank(cells: Any) -> Any:
    return pc.equal(pc.utf8_trim(cells, BLANKS), "")


def _unquoted(cells: Any) -> Any:
    """Quotes may stand only at both ends of a cell: any other belongs to one that was split, or is stray."""
    n_quotes = cells.buffers()[2].to_pybytes().count(b'"')
    if n_quotes == 0:
        return cells
    is_wrapped = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
    is_wrapped = pc.and_(is_wrapped, pc.greater(pc.binary_length(cells), 1))
    if n_quotes != 2 * is_wrapped.true_count:
        raise IrregularText
    return pc.utf8_trim(cells, '"')
