"""The good rows of a table, for `fit` and `evaluate`."""

import argparse
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from fastclf._core.arrays import CellError
from fastclf._io.tables.batches import RawBatch
from fastclf._io.tables.model_columns import BadCell, ColumnReader
from fastclf._io.tables.overlap import overlapped
from fastclf.kernels._runtime.compile import Array

from .outputs import Rejects, progress, report_bad_rows, report_empty_rows


class GoodRows(NamedTuple):
    table: Any  # an Arrow table, never empty
    numbers: Array  # in the whole table, from 0
    batch: RawBatch  # without its cells, which would take memory


@contextlib.contextmanager
def naming_files(runs: Sequence[GoodRows], first_row: int = 0) -> Iterator[None]:
    """For a model's work on these rows, which it counts from `first_row`: an error names a file's own row."""
    try:
        yield
    except CellError as error:
        position = error.row - first_row
        for table, numbers, batch in runs:
            if position < len(table):
                path, number = batch.locate(int(numbers[position]) - batch.first_row)
                where = f"{path}, row {number}, column {error.column!r}"
                raise ValueError(f"{where}: {error.problem.rstrip(',')}. {error.hint}") from None
            position -= len(table)
        raise


def cell_at_fault(error: CellError, row: int, batch: RawBatch, columns: ColumnReader) -> BadCell:
    """For a cell that only the model can tell is bad, as when its power overflows. `row` is in the batch."""
    reason = f"{error.problem}. {error.hint}"
    for number, column in enumerate(columns.chosen):
        if error.column in (column.name, number):
            value = batch.columns[column.position][row].as_py()
            return BadCell(
                row, columns.dataset.names[column.position], None if value is None else str(value), reason
            )
    return BadCell(row, str(error.column or ""), None, reason)


def good_rows(
    columns: ColumnReader,
    options: argparse.Namespace,
    action: str,
    rejects_file: BinaryIO | None = None,
    *,
    is_repeat: bool = False,
) -> Iterator[GoodRows]:
    dataset, rejects, n_rows, n_bad, n_empty = columns.dataset, Rejects(options), 0, 0, 0

    def check(batch: RawBatch) -> tuple[RawBatch, Any, Array, Any]:
        table = columns.read(batch)
        are_bad, rejected = columns.are_bad(batch, table), None
        is_left_out = batch.is_empty & are_bad.any(axis=0)
        are_bad &= ~is_left_out
        is_bad = np.any(are_bad, axis=0)
        if is_bad.any():
            if options.on_error == "stop":
                raise ValueError(columns.first_complaint(batch, table, are_bad))
            if rejects_file is not None:
                rejected = rejects.encode(batch, columns.bad_cells(batch, table, are_bad))
        is_bad |= is_left_out
        return batch._replace(columns={}), table.filter(~is_bad) if is_bad.any() else table, is_bad, rejected

    with (
        rejects.writing(rejects_file) as write,
        progress(action, dataset.n_rows, leave=not is_repeat) as advance,
    ):
        batches = columns.batches()
        for batch, table, is_bad, rejected in overlapped(check, batches, 1):
            if rejected is not None:
                write(rejected)
            if len(table):
                yield GoodRows(table, batch.first_row + np.flatnonzero(~is_bad), batch)
            n_rows, n_bad = n_rows + len(is_bad), n_bad + len(is_bad) - len(table)
            n_empty += int(np.count_nonzero(is_bad & batch.is_empty))
            advance(len(is_bad))
    if not is_repeat:
        report_empty_rows(n_empty, n_rows)
        report_bad_rows(n_bad - n_empty, n_rows, "were left out")
    if n_bad == n_rows:
        raise ValueError(f"{dataset.label} has no {'usable ' if n_rows else ''}rows.")
