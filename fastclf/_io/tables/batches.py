"""Batches of a table's rows, joined from pieces of its files, that know where each row came from."""

import bisect
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from .sources import BATCH_CELLS

BATCH_BYTES = 8 * BATCH_CELLS
ENOUGH_SHARE = 0.25  # of a full batch: copying to fill it further costs more than one batch fewer saves


class Origin(NamedTuple):
    """Where a run of a batch's rows comes from. Rows count from 0."""

    start: int  # in the batch
    path: Path
    first_row: int  # in the file


class Piece(NamedTuple):
    """Some rows of one file, or of several that are alike."""

    origins: list[Origin]
    rows: Any  # a record batch
    restore: Callable[[Any], Any] | None  # that of its `TableFile`

    @property
    def n_bytes(self) -> int:
        """Small text files are slices of one table, so each counts its own range of the buffers."""
        return self.rows.get_total_buffer_size() if self.restore is None else self.rows.nbytes

    def is_like(self, other: "Piece") -> bool:
        return self.restore is other.restore and self.rows.schema.equals(other.rows.schema)


class RawBatch(NamedTuple):
    first_row: int  # in the whole table, from 0
    columns: dict[int, Any]  # Arrow arrays, by their position in the table
    kept: list[Any]  # those to copy to the output
    origins: list[Origin]
    is_text: bool  # whether it comes from CSV

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.columns.values())))

    def locate(self, row: int) -> tuple[Path, int]:
        """The file of one of the batch's rows, and the row's number there, from 1."""
        origin = self.origins[bisect.bisect_right(self.origins, row, key=lambda origin: origin.start) - 1]
        return origin.path, origin.first_row + row - origin.start + 1


def grouped(pieces: Iterable[Piece], height: int) -> Iterator[list[Piece]]:
    """Runs of pieces of the same types that together make a batch. An empty one counts only if all are."""
    group: list[Piece] = []
    first, n_rows, n_bytes, has_rows = None, 0, 0, False
    for piece in pieces:
        first = first or piece
        if len(piece.rows) == 0:
            continue
        if group and (n_rows + len(piece.rows) > height or not piece.is_like(group[0])):
            yield group
            group, n_rows, n_bytes = [], 0, 0
        group.append(piece)
        n_rows, n_bytes, has_rows = n_rows + len(piece.rows), n_bytes + piece.n_bytes, True
        if n_rows > ENOUGH_SHARE * height or n_bytes > ENOUGH_SHARE * BATCH_BYTES:
            yield group
            group, n_rows, n_bytes = [], 0, 0
    if group:
        yield group
    elif first and not has_rows:
        yield [first]


def joined(pieces: list[Piece], *, widen: bool) -> Piece:
    first = pieces[0]
    if len(pieces) == 1 and not widen:
        return first
    starts = itertools.accumulate((len(piece.rows) for piece in pieces[:-1]), initial=0)
    origins = [
        origin._replace(start=start + origin.start)
        for start, piece in zip(starts, pieces, strict=True)
        for origin in piece.origins
    ]
    table = pa.Table.from_batches(piece.rows for piece in pieces)
    try:
        return Piece(origins, as_batch(table, widen=widen), first.restore)
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"Cannot join the parts from {origins[0].path} to {origins[-1].path}. {error}"
        ) from error


def as_batch(table: Any, *, widen: bool) -> Any:
    """To `widen` a category's codes makes room for other parts' levels."""
    columns = [_widened(column) if widen else column for column in table.columns]
    # A table joins its chunks in one call. A column would first make a Python object of each.
    columns = pa.table(columns, table.column_names).combine_chunks().columns
    arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in columns]
    return pa.record_batch(arrays, table.column_names)


def _widened(column: Any) -> Any:
    kind = _with_wide_codes(column.type)
    if kind != column.type:
        with contextlib.suppress(pa.ArrowException):
            widened = column.cast(kind)
            widened.validate()  # pyarrow spoils a list of nulls that lies beside the category
            return widened
    return column


def _with_wide_codes(kind: Any) -> Any:
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    fields = [
        field.with_type(_with_wide_codes(field.type)) for field in map(kind.field, range(kind.num_fields))
    ]
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_map(kind):
        return pa.map_(*fields[0].type, keys_sorted=kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(*fields)
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(*fields, getattr(kind, "list_size", -1))
    return kind
