"""Batches of a table's rows, joined from pieces of its files, that know where each row came from."""

import bisect
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastclf.kernels._runtime.compile import Array

from .cell_reading import WITHOUT_VIEWS
from .sources import BATCH_CELLS, Rows

BATCH_BYTES = 8 * BATCH_CELLS
ENOUGH_SHARE = 0.25  # of a full batch: copying to fill it further costs more than one batch fewer saves


class Origin(NamedTuple):
    """Where a run of a batch's rows comes from. Rows count from 0."""

    start: int  # in the batch
    path: Path
    first_row: int  # in the file


class Piece(NamedTuple):
    """Some rows of one file."""

    path: Path
    first_row: int  # in the file
    rows: Rows
    restore: Callable[[Any], Any] | None  # that of its `TableFile`

    def is_like(self, other: "Piece") -> bool:
        return self.restore is other.restore and self.rows.table.schema.equals(other.rows.table.schema)


class RawBatch(NamedTuple):
    first_row: int  # in the whole table, from 0
    columns: dict[int, Any]  # Arrow arrays, by their position in the table
    kept: list[Any]  # those to copy to the output
    origins: list[Origin]
    is_text: bool  # whether it comes from CSV
    is_empty: Array  # for each row, whether it is a line of CSV with nothing but separators

    @property
    def n_rows(self) -> int:
        return len(self.is_empty)

    def locate(self, row: int) -> tuple[Path, int]:
        """The file of one of the batch's rows, and the row's number there, from 1."""
        origin = self.origins[bisect.bisect_right(self.origins, row, key=lambda origin: origin.start) - 1]
        return origin.path, origin.first_row + row - origin.start + 1


def grouped(pieces: Iterable[Piece], height: int) -> Iterator[list[Piece]]:
    """Runs of pieces of the same types that together make a batch. An empty one counts only if all are."""
    group: list[Piece] = []
    first, n_rows, n_bytes, has_rows = None, 0, 0, False
    for piece in pieces:
        first, table = first or piece, piece.rows.table
        if len(table) == 0:
            continue
        if group and (n_rows + len(table) > height or not piece.is_like(group[0])):
            yield group
            group, n_rows, n_bytes = [], 0, 0
        group.append(piece)
        n_rows, n_bytes, has_rows = n_rows + len(table), n_bytes + table.get_total_buffer_size(), True
        if n_rows > ENOUGH_SHARE * height or n_bytes > ENOUGH_SHARE * BATCH_BYTES:
            yield group
            group, n_rows, n_bytes = [], 0, 0
    if group:
        yield group
    elif first and not has_rows:
        yield [first]


def joined(pieces: list[Piece], *, widen: bool) -> tuple[list[Any], list[Origin], Array]:
    """An array for each column, the rows' origins, and which rows are empty.

    To `widen` a category's codes makes room for other parts' levels.
    """
    starts = list(itertools.accumulate((len(piece.rows.table) for piece in pieces), initial=0))
    origins, is_empty = [], np.zeros(starts[-1], bool)
    for (start, stop), piece in zip(itertools.pairwise(starts), pieces, strict=True):
        origins.append(Origin(start, piece.path, piece.first_row))
        if piece.rows.is_empty is not None:
            is_empty[start:stop] = piece.rows.is_empty
    table = pa.concat_tables([piece.rows.table for piece in pieces])
    if any(kind.num_fields or pa.types.is_dictionary(kind) for kind in table.schema.types):
        table = pa.Table.from_arrays(
            [_joinable(column, widen) for column in table.columns], table.column_names
        )
    try:
        # A table joins its chunks in one call. A column would first make a Python object of each.
        columns = table.combine_chunks().columns
        arrays = [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in columns
        ]
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"Cannot join the parts from {pieces[0].path} to {pieces[-1].path}. {error}"
        ) from error
    return arrays, origins, is_empty


def _joinable(column: Any, widen: bool) -> Any:
    kind = _joinable_type(column.type, widen)
    if kind != column.type:
        with contextlib.suppress(pa.ArrowException):
            converted = column.cast(kind)
            converted.validate()  # pyarrow spoils a list of nulls that lies beside the category
            return converted
    return column


def _joinable_type(kind: Any, widen: bool) -> Any:
    """pyarrow can neither join categories whose levels are views, as Polars writes them, nor store them."""
    if pa.types.is_dictionary(kind):
        levels = WITHOUT_VIEWS.get(kind.value_type, kind.value_type)
        return pa.dictionary(pa.int32() if widen else kind.index_type, levels, kind.ordered)
    fields = [
        field.with_type(_joinable_type(field.type, widen))
        for field in map(kind.field, range(kind.num_fields))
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
