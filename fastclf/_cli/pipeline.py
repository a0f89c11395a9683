"""What `predict` and `neighbors` share. One thread reads, others score and format, and one more writes."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastclf._core.arrays import CellError
from fastclf._data.design.design import design_of
from fastclf._engines.bad_rows import answer_rows, group_column
from fastclf._engines.input_check import MAX_EXAMPLES, InputCheck, counted
from fastclf._engines.scoring import input_columns
from fastclf._io.tables.batches import RawBatch
from fastclf._io.tables.cell_reading import WITHOUT_VIEWS, plain
from fastclf._io.tables.dataset import Dataset
from fastclf._io.tables.model_columns import (
    BadCell,
    ColumnReader,
    columns_with_level_na,
    describe,
    model_columns,
    model_expressions,
)
from fastclf._io.tables.overlap import overlapped
from fastclf._io.tables.writers import Output
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import thread_count

from . import report
from .inputs import MAX_THREADS, column_reader, open_data, spelling
from .outputs import Rejects, progress, replacing_together, report_bad_rows, report_empty_rows
from .reading import cell_at_fault


class ScoringTask(NamedTuple):
    """What to write for each row of the input."""

    answer: Callable[[Any], dict[str, Any]]  # from a table of features to Arrow arrays, by name
    fate: str  # of a bad row, for the message
    cells_per_row: int
    lines_per_row: int = 1  # a bad row has one, whatever this is


class _Scored(NamedTuple):
    content: Any  # as the output encoded it
    rejected: Any  # likewise, or None
    n_rows: int
    n_bad: int
    n_empty: int  # rows that have no line in the output
    check: InputCheck


class _Scorer(NamedTuple):
    """Turns a batch of the input into a batch of the output."""

    model: Any
    task: ScoringTask
    columns: ColumnReader
    output: Output
    rejects: Rejects
    options: argparse.Namespace

    def score(self, batch: RawBatch) -> _Scored:
        table, cells = self.columns.read(batch), []
        (is_bad, is_left_out), is_clean = np.zeros((2, len(table)), bool), True
        try:  # the model checks every cell anyway, so a clean batch is checked once
            answers = self.task.answer(table)
        except CellError:
            are_bad, is_clean = self.columns.are_bad(batch, table), False
            is_bad = np.any(are_bad, axis=0)
            if self.options.on_error == "stop":
                is_left_out = is_bad & batch.is_empty
                if (are_bad := are_bad & ~is_left_out).any():
                    raise ValueError(self.columns.first_complaint(batch, table, are_bad)) from None
            cells = self.columns.bad_cells(batch, table, are_bad) if self.rejects.is_wanted else []
            answers = self._answers_for_the_rest(batch, table, is_bad, cells)
        if clashes := answers.keys() & self.options.keep:
            raise ValueError(f"Cannot keep {min(clashes)!r}: the output has its own column of that name.")
        kept = batch.kept
        if is_left_out.any():
            kept, is_bad = [column.filter(~is_left_out) for column in kept], is_bad[~is_left_out]
        arrays = _lined_up(kept, list(answers.values()), is_bad, self.task.lines_per_row)
        content = self.output.encode(pa.record_batch(arrays, [*self.options.keep, *answers]))
        rejected = self.rejects.encode(batch, cells) if cells and self.rejects.is_wanted else None
        check = counted(
            self.model, table.filter(~is_left_out) if is_left_out.any() else table, is_clean=is_clean
        )
        for j in np.flatnonzero(check.unknown).tolist():
            if self.columns.chosen[j].is_numeric:  # the table holds only a mark in their place
                check.examples[j] = self.columns.faulty_texts(batch, table, j, MAX_EXAMPLES)
        return _Scored(content, rejected, len(table), int(is_bad.sum()), int(is_left_out.sum()), check)

    def _answers_for_the_rest(
        self, batch: RawBatch, table: Any, is_bad: Array, cells: list[BadCell]
    ) -> dict[str, Any]:
        """Adds to `is_bad` and `cells` what only the model can tell is bad."""

        def note(error: CellError, row: int) -> None:
            cells.append(cell_at_fault(error, row, batch, self.columns))
            if self.options.on_error == "stop":
                raise ValueError(describe(batch, cells[-1])) from None
            is_bad[row] = True

        if (by := group_column(self.model)) is not None and hasattr(self.model, "predict"):
            for row in np.flatnonzero(self.model._unscorable_groups(table) & ~is_bad).tolist():
                note(
                    CellError("The model cannot score this group", row, by, "Fit it with rows of the group."),
                    row,
                )
        parts = answer_rows(self.task.answer, table, np.flatnonzero(~is_bad), note)
        return {name: pa.concat_arrays([part[name] for part in parts]) for name in parts[0]}


def _lined_up(kept: list[Any], answers: list[Any], is_bad: Array, lines_per_row: int) -> list[Any]:
    """The output's columns. The `answers` have `lines_per_row` entries for each good row."""
    if lines_per_row > 1:
        rows = np.repeat(np.arange(len(is_bad)), np.where(is_bad, 1, lines_per_row))
        # Arrow cannot take from views.
        kept = [column.cast(WITHOUT_VIEWS.get(column.type, column.type)).take(rows) for column in kept]
        is_bad = is_bad[rows]
    if is_bad.any():
        places = pa.array(np.cumsum(~is_bad) - 1, mask=is_bad)
        answers = [column.take(places) for column in answers]
    return [*kept, *answers]


def _with_steady_types(
    batches: Iterator[RawBatch], dataset: Dataset, kept: Sequence[int]
) -> Iterator[RawBatch]:
    """A Parquet file has one type for each column, so that of the first part that has any must serve."""
    types = None
    for batch in batches:
        if types is None:
            types = [column.type for column in batch.kept]
            for k in (k for k, kind in enumerate(types) if pa.types.is_null(kind)):
                later = (other.columns[kept[k]].type for other in dataset.as_stored([kept[k]]))
                types[k] = next((kind for kind in later if not pa.types.is_null(kind)), types[k])
        names = (dataset.names[j] for j in kept)
        yield batch._replace(
            kept=[_converted(*parts, batch) for parts in zip(batch.kept, types, names, strict=True)]
        )


def _converted(column: Any, kind: Any, name: str, batch: RawBatch) -> Any:
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    with contextlib.suppress(pa.ArrowException):
        converted, original = column.cast(kind), plain(column)
        if plain(converted).cast(original.type).equals(original):
            return converted
    raise ValueError(
        f"Column {name!r} holds {column.type} in {batch.origins[0].path}, but {kind} in earlier parts, and "
        "one Parquet column cannot keep both unchanged. Write CSV, or give the parts one type."
    )


def score_table(options: argparse.Namespace, model: Any, task: ScoringTask) -> None:
    options.keep = list(dict.fromkeys(options.keep))
    output, rejects = Output(options.output, guard_formulas=options.guard_formulas), Rejects(options)
    if hasattr(model, "kneighbors"):  # a search fills the cores by itself, and only here can Ctrl-C end it
        model.n_jobs, threads = options.jobs, 0
    else:
        model.n_jobs, threads = 1, min(MAX_THREADS, thread_count(options.jobs))
    encoding = design_of(model).encoding

    with contextlib.ExitStack() as stack:
        wanted = [*(input_columns(model) or []), *options.keep]
        dataset = stack.enter_context(open_data(options, wanted, columns_with_level_na(encoding)))
        kept = [dataset.find(name) for name in options.keep]
        features = model_columns(dataset, encoding, spelling(options), kept, group_column(model))
        columns = column_reader(dataset, features, options, model_expressions(design_of(model)))
        more_cells = task.cells_per_row + task.lines_per_row * len(kept)
        batches: Iterator[RawBatch] = columns.batches(kept, more_cells)
        if output.is_parquet:
            batches = _with_steady_types(batches, dataset, kept)

        file, rejects_file = stack.enter_context(replacing_together(options.output, options.rejects))
        write = stack.enter_context(output.writing(file or sys.stdout.buffer))
        write_rejects = stack.enter_context(rejects.writing(rejects_file))

        def written(scored: _Scored) -> _Scored:
            write(scored.content)
            if scored.rejected is not None:
                write_rejects(scored.rejected)
            return scored

        scored = overlapped(_Scorer(model, task, columns, output, rejects, options).score, batches, threads)
        done = overlapped(written, stack.enter_context(contextlib.closing(scored)), min(threads, 1))
        shares_screen = options.output is None and sys.stdout.isatty()
        n_rows = n_bad = n_empty = 0
        check = None
        with contextlib.closing(done), progress("Scoring", dataset.n_rows, show=not shares_screen) as advance:
            for part in done:
                n_rows, n_bad, n_empty = n_rows + part.n_rows, n_bad + part.n_bad, n_empty + part.n_empty
                check = part.check if check is None else check + part.check
                advance(part.n_rows)
    report_empty_rows(n_empty, n_rows)
    report_bad_rows(n_bad, n_rows, task.fate)
    if check is not None and check.any:
        report(f"of {n_rows:,} rows, these cells were missing or unknown to the model:\n{check!r}")
