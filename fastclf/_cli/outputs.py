"""What a run leaves behind: files that are whole or absent, the rejects, and what it says on the way."""

import argparse
import contextlib
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from fastclf._io.atomic import replacing
from fastclf._io.tables.batches import RawBatch
from fastclf._io.tables.model_columns import BadCell
from fastclf._io.tables.writers import Output

from . import report
from .signals import stop_if_signalled

SYNC_SECONDS = 0.2
REJECTS = pa.schema(
    {
        "file": pa.string(),
        "row": pa.int64(),
        "column": pa.string(),
        "value": pa.string(),
        "reason": pa.string(),
    }
)


@contextlib.contextmanager
def replacing_together(*paths: Path | None) -> Iterator[list[BinaryIO | None]]:
    """A file for each path. None takes its name until all are written, or after a signal."""
    with contextlib.ExitStack() as stack:
        files = [None if path is None else stack.enter_context(replacing(path)) for path in paths]
        with _syncing_ahead([file for file in files if file is not None]):
            yield files
        stop_if_signalled()


@contextlib.contextmanager
def _syncing_ahead(files: list[BinaryIO]) -> Iterator[None]:
    """Has the disk store what is written as the run goes on, so that little is left to wait for."""
    on_disk = [file.fileno() for file in files if stat.S_ISREG(os.fstat(file.fileno()).st_mode)]
    is_done = threading.Event()

    def sync() -> None:
        while not is_done.wait(SYNC_SECONDS):
            for descriptor in on_disk:
                os.fsync(descriptor)

    with ThreadPoolExecutor(1, thread_name_prefix="fastclf-sync") as pool:
        syncing = pool.submit(sync)
        try:
            yield
        finally:
            is_done.set()
        syncing.result()  # a failed write is reported to the first fsync alone
    for file in files:
        file.flush()


class Rejects:
    """The table that `--rejects` names, of which each row is a bad cell."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.is_wanted = options.rejects is not None
        self._output = Output(options.rejects, guard_formulas=options.guard_formulas)

    def encode(self, batch: RawBatch, cells: Sequence[BadCell]) -> Any:
        """On any thread."""
        rows = []
        for cell in sorted(cells, key=lambda cell: cell.row):
            path, number = batch.locate(cell.row)
            name = str(path).encode(errors="backslashreplace").decode()
            rows.append(dict(zip(REJECTS.names, (name, number, *cell[1:]), strict=True)))
        return self._output.encode(pa.RecordBatch.from_pylist(rows, REJECTS))

    @contextlib.contextmanager
    def writing(self, file: BinaryIO | None) -> Iterator[Callable[[Any], object]]:
        if file is None:
            yield lambda _: None
            return
        with self._output.writing(file) as write:
            write(self._output.encode(pa.RecordBatch.from_pylist([], REJECTS)))
            yield write


@contextlib.contextmanager
def progress(
    action: str, n_rows: int | None, *, show: bool = True, leave: bool = True
) -> Iterator[Callable[[int], None]]:
    """A function to call with each batch's rows. It moves a bar on standard error, if that is a terminal."""
    with contextlib.ExitStack() as stack:
        bar = None
        if show and sys.stderr.isatty():
            from tqdm import tqdm

            look = {"unit": " rows", "unit_scale": True, "dynamic_ncols": True}
            bar = stack.enter_context(tqdm(desc=action, total=n_rows, leave=leave, **look))

        def advance(count: int) -> None:
            stop_if_signalled()
            if bar is not None:
                bar.update(count)

        yield advance


def report_empty_rows(n_empty: int, n_rows: int) -> None:
    if n_empty:
        report(f"{n_empty:,} of {n_rows:,} rows had nothing but separators and were left out.")


def report_bad_rows(n_bad: int, n_rows: int, fate: str) -> None:
    if n_bad:
        report(f"{n_bad:,} of {n_rows:,} rows had a bad cell and {fate}.")
