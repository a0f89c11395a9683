"""Opens the table that a command's options name, without the files that the command writes."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from fastclf._data.formula.expressions import Expression
from fastclf._io.model_file import MAGIC
from fastclf._io.tables.cell_reading import MissingMarks
from fastclf._io.tables.dataset import Dataset
from fastclf._io.tables.formats import first_bytes, open_source
from fastclf._io.tables.header import Layout
from fastclf._io.tables.model_columns import Column, ColumnReader
from fastclf._io.tables.numbers import Numbers
from fastclf._io.tables.parts import find_parts, shared_keys
from fastclf.kernels._runtime.threads import thread_count

MAX_THREADS = 16  # for reading, and for scoring: each holds some rows, and memory must stay bounded
RESULT_NAME = re.compile(r"prediction(_\d+)?|proba_.*|rank|neighbor|distance|file|row|column|value|reason")


def spelling(options: argparse.Namespace) -> Numbers:
    return Numbers(options.decimal or ("," if options.thousands == "." else "."), options.thousands)


def missing_marks(options: argparse.Namespace) -> MissingMarks:
    return MissingMarks(options.na, spelling(options))


def column_reader(
    dataset: Dataset,
    columns: Sequence[Column],
    options: argparse.Namespace,
    expressions: Sequence[Expression],
) -> ColumnReader:
    reader = ColumnReader(dataset, columns, missing_marks(options), expressions)
    if options.decimal is None and options.thousands is None:
        reader.refuse_ambiguous_marks()
    return reader


def open_data(
    options: argparse.Namespace, wanted: Sequence[str], with_level_na: Collection[str] = ()
) -> contextlib.closing[Dataset]:
    """The `wanted` names find the header of a CSV."""
    layout = Layout(
        options.delimiter,
        options.encoding,
        options.header,
        options.skip_rows,
        options.row_names,
        wanted,
        with_level_na,
    )
    written = [path for name in ("output", "rejects") if (path := getattr(options, name, None))]
    model = [] if options.command == "fit" else [options.model]
    _refuse_overwriting(written, model)
    own: list[tuple[os.stat_result, Path | None]] = [(path.stat(), path) for path in written if path.exists()]
    own += [(path.stat(), None) for path in model]
    with contextlib.suppress(OSError, ValueError, AttributeError):  # it may be closed, or no file
        own.append((os.fstat(sys.stdout.fileno()), None))

    def is_own(path: Path, status: os.stat_result) -> bool:
        for own_status, output in own:
            if os.path.samestat(status, own_status):
                if output is not None and (options.data == [path] or not _is_earlier_output(path, options)):
                    raise ValueError(f"The output, {output}, is also an input. Give it another name.")
                return True
        return False

    parts = find_parts(options.data, is_own)
    threads = min(MAX_THREADS, thread_count(options.jobs))
    return contextlib.closing(Dataset(parts, layout, shared_keys(options.data, parts), threads))


def _refuse_overwriting(written: list[Path], models: list[Path]) -> None:
    if len({os.path.realpath(path) for path in written}) < len(written):
        raise ValueError("-o and --rejects name the same file. Give each its own.")
    for path in written:
        if path.is_file() and any(map(path.samefile, models)):
            raise ValueError(f"The output, {path}, is also an input. Give it another name.")


def _is_earlier_output(path: Path, options: argparse.Namespace) -> bool:
    """Tells last night's scores in the input's folder from a part that a mistyped -o would destroy."""
    if first_bytes(path).startswith(MAGIC) or path.stat().st_size == 0:
        return True
    with (
        contextlib.suppress(ValueError),
        contextlib.closing(open_source(path, Layout(header=True))) as source,
    ):
        kept = getattr(options, "keep", ())
        results = [name for name in source.names if name not in kept]
        return bool(results) and all(map(RESULT_NAME.fullmatch, results))
    return False
