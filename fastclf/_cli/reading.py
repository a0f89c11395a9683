"""What the commands that read a table share: its options, the progress bar and the count of bad rows."""

import argparse
import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .._tables.cells import Numbers
from .._tables.columns import Columns, open_source
from .._tables.delimited import Layout
from .._tables.sources import Source


def open_data(
    options: argparse.Namespace, wanted: Sequence[str]
) -> contextlib.AbstractContextManager[Source]:
    layout = Layout(options.delimiter, options.encoding, options.header, options.skip_rows)
    return open_source(options.data, layout, wanted)


def spelling(options: argparse.Namespace) -> Numbers:
    return Numbers(options.decimal, options.thousands)


def refuse_overwriting(output: Path | None, *inputs: Path) -> None:
    if output is not None and output.is_file() and any(map(output.samefile, inputs)):
        raise ValueError(f"The output, {output}, is also an input. Give it another name.")


def progress(action: str, n_rows: int | None, *, show: bool = True, leave: bool = True) -> Any:
    """A bar on standard error, if that is a terminal."""
    hide = not (show and sys.stderr.isatty())
    return tqdm(
        desc=action,
        total=n_rows,
        unit=" rows",
        unit_scale=True,
        dynamic_ncols=True,
        disable=hide,
        leave=leave,
    )


def report_bad_rows(n_bad: int, n_rows: int, fate: str) -> None:
    if n_bad:
        print(f"fastclf: {n_bad:,} of {n_rows:,} rows had a bad cell and {fate}.", file=sys.stderr)


def good_tables(
    columns: Columns, options: argparse.Namespace, action: str, *, is_repeat: bool = False
) -> Iterator[Any]:
    """The rows that have no bad cell, as Arrow tables, none of them empty."""
    source, n_rows, n_bad = columns.source, 0, 0
    with progress(action, source.n_rows, leave=not is_repeat) as bar:
        for batch in source.batches(columns.positions):
            table = columns.read(batch)
            is_bad = columns.bad_rows(batch, table, stop=options.on_error == "stop")
            if not is_bad.all():
                yield table.filter(~is_bad) if is_bad.any() else table
            n_rows, n_bad = n_rows + len(table), n_bad + int(is_bad.sum())
            bar.update(len(table))
    source.n_rows = n_rows
    if not is_repeat:
        report_bad_rows(n_bad, n_rows, "were left out")
    if n_bad == n_rows:
        raise ValueError(f"{source.path} has no {'usable ' if n_rows else ''}rows.")
