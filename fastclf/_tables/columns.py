"""Opens a file, chooses its columns for a model, and says where a bad cell is."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._design.encoding import Encoding
from ..kernels._compile import Array
from .cells import NOT_A_NUMBER, Levels, Numbers, Reading, WholeNumbers, is_numeric, is_text, unusable
from .delimited import Delimited, Layout
from .sources import Batch, Npy, Parquet, Source, listed, numbered_names

SHOWN_CHARACTERS = 60  # of a bad cell


@contextlib.contextmanager
def open_source(path: Path, layout: Layout, wanted: Sequence[str]) -> Iterator[Source]:
    """A file, in the format that its first bytes show. The `wanted` names find the header of a CSV."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file. Folders and pipes cannot be read.")
    with open(path, "rb") as file:
        start = file.read(6)
    with contextlib.ExitStack() as cleanup:
        if start.startswith(b"PAR1"):
            yield Parquet(path)
        elif start == b"\x93NUMPY":
            yield Npy(path)
        elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise ValueError(f"{path} is a workbook or an archive. Save its table as CSV, Parquet or .npy.")
        elif path.suffix.lower() in (".parquet", ".npy"):
            raise ValueError(f"Cannot read {path}. It does not start as a {path.suffix} file does.")
        else:
            yield Delimited(path, start.startswith(b"\x1f\x8b"), layout, wanted, cleanup)


class Column(NamedTuple):
    name: str  # as the model knows it
    position: int
    reading: Reading

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.reading, Numbers | WholeNumbers)


class Columns:
    """Chosen columns of a source, each with the way to read its cells."""

    def __init__(self, source: Source, columns: Sequence[Column], *, text_cure: str = "") -> None:
        """`text_cure` is added to the complaint about text among numbers."""
        self.source, self.chosen, self._text_cure = source, columns, text_cure
        self.positions = [column.position for column in columns]

    def read(self, batch: Batch) -> Any:
        """An Arrow table, in which bad cells are only marked."""
        arrays = []
        for column in self.chosen:
            cells = batch.columns[column.position]
            if column.is_numeric and not (is_numeric(cells) or is_text(cells)):
                raise ValueError(
                    f"Column {self.source.names[column.position]!r} of {self.source.path} holds "
                    f"{cells.type}, not numbers.{self._text_cure}"
                )
            arrays.append(column.reading.read(cells))
        return pa.Table.from_arrays(arrays, [column.name for column in self.chosen])

    def bad_rows(self, batch: Batch, table: Any, *, stop: bool) -> Array:
        """Which rows of `read(batch)` have a bad cell. With `stop`, the first one raises."""
        marks = np.array([unusable(column.combine_chunks()) for column in table.columns])
        is_bad = np.asarray(marks.any(axis=0))
        if stop and is_bad.any():
            row = int(is_bad.argmax())
            raise ValueError(self._complaint(batch, row, marks[:, row]))
        return is_bad

    def _complaint(self, batch: Batch, row: int, marks: Array) -> str:
        """`marks` says which of the row's cells are bad."""
        column, number = self.chosen[int(marks.argmax())], batch.first_row + row + 1
        cell = batch.columns[column.position][row].as_py()
        shown = "nothing" if cell is None else repr(cell)
        if len(shown) > SHOWN_CHARACTERS:
            shown = shown[:SHOWN_CHARACTERS] + "..."
        complaint = column.reading.complaint(cell)
        numeric = marks[[chosen.is_numeric for chosen in self.chosen]]
        if complaint == NOT_A_NUMBER:
            complaint += self._text_cure
        if number == 1 and isinstance(self.source, Delimited) and numeric.size and numeric.all():
            complaint += " If the row holds units or notes, pass --skip-rows 1."
        return (
            f"{self.source.path}, row {number}, column {self.source.names[column.position]!r}, "
            f"holds {shown}. {complaint}"
        )


def model_columns(
    source: Source, encoding: Encoding, numbers: Numbers, others: Sequence[int]
) -> list[Column]:
    """A fitted model's features: by name where it and the file have names, or else by position.

    `others` are the columns that have another use, which matching by position passes over if it must.
    """
    names = encoding.names or numbered_names(encoding.n_columns)
    are_all_there = set(names) <= set(source.names)
    if (encoding.names and (source.has_names or are_all_there)) or (source.has_names and are_all_there):
        positions = [source.find(name) for name in names]
    else:
        positions = _by_position(source, encoding, others)
    return [
        Column(name, position, Levels(encoding.categories[j].levels) if j in encoding.categories else numbers)
        for j, (name, position) in enumerate(zip(names, positions, strict=True))
    ]


def _by_position(source: Source, encoding: Encoding, others: Sequence[int]) -> list[int]:
    everything = list(range(len(source.names)))
    for positions in ([j for j in everything if j not in others], everything):
        if len(positions) == encoding.n_columns:
            return positions
        if encoding.source is not None and len(positions) == encoding.source.n_columns:
            return [positions[j] for j in encoding.source.positions]
    raise ValueError(
        f"{source.path} has {len(everything)} columns ({listed(source.names)}), but the model takes "
        f"{encoding.n_columns}. They are matched by position, since the "
        f"{'model' if source.has_names else 'file'} has no names for them."
    )
