"""Stitches small Parquet files that have the same columns into one file, in memory.

pyarrow reads a row group in a third of the time that it takes to open and read a file of the same rows.
"""

import base64
import functools
import re
from typing import Any

import numpy as np
import pyarrow as pa

from fastclf.kernels._data.parquet_footer import (
    LIST,
    LONG_LIST,
    MAX_VARINT_BYTES,
    STRUCT,
    moved_row_groups,
    put_varint,
)

from .batches import as_batch
from .binary import Parquet
from .formats import PARQUET_MAGIC

LENGTH_BYTES = 4
END_BYTES = LENGTH_BYTES + len(PARQUET_MAGIC)  # a file ends with its footer's length, and the magic
# The types that Parquet lacks are in this note: its key, then the header, length and text of its value.
ARROW_NOTE = re.compile(rb"\x0cARROW:schema\x18[\x80-\xff]*[\0-\x7f]([^\0]*)")


class AlikeParquet:
    def __init__(self, first: Parquet, positions: list[int]) -> None:
        """`first` is the file that all must match. It must be the first to be added, too."""
        self._first, self._positions = first, positions
        self._head = self._notes = self._tail = b""  # the first footer, but for its rows and row groups
        self._pages: list[Any] = []
        self._row_groups: list[Any] = []
        self._n_bytes = self._n_row_groups = 0
        self.counts: list[int] = []  # of each file's rows

    def add(self, content: Any, max_rows: int) -> bool:
        """Whether the file was taken. It is not if it differs, is at fault or is too long."""
        view = memoryview(content).cast("B")
        start = len(view) - END_BYTES - int.from_bytes(view[-END_BYTES:][:LENGTH_BYTES], "little")
        if start < len(PARQUET_MAGIC) or view[-len(PARQUET_MAGIC) :] != PARQUET_MAGIC:
            return False
        footer = view[start:-END_BYTES].tobytes()
        n_rows, n_groups, groups, (rows_start, groups_stop, notes_stop) = moved_row_groups(
            np.frombuffer(footer, np.uint8), start, self._n_bytes
        )
        head, notes, tail = footer[:rows_start], footer[groups_stop:notes_stop], footer[notes_stop:]
        if not self.counts:
            self._head, self._notes, self._tail = head, notes, tail
        is_alike = head == self._head and tail == self._tail and self._has_same_types(notes)
        if not (is_alike and 0 <= n_rows <= max_rows):
            return False
        self._pages.append(view[:start])
        self._row_groups.append(groups)
        self._n_bytes, self._n_row_groups = self._n_bytes + start, self._n_row_groups + n_groups
        self.counts.append(n_rows)
        return True

    def _has_same_types(self, notes: bytes) -> bool:
        """Other notes do not bear on the rows. Those of pandas give the range of each file's index."""
        try:
            return notes == self._notes or _arrow_schemas(notes) == self._first_schemas
        except (ValueError, OSError, pa.ArrowException):
            return False

    @functools.cached_property
    def _first_schemas(self) -> list[Any]:
        return _arrow_schemas(self._notes)

    def joined(self) -> Any:
        """One record batch of the files' rows. A ValueError does not say which file is at fault."""
        # The number of rows, and then the next field: a long list of structs.
        headers = bytes([1 << 4 | LIST, LONG_LIST << 4 | STRUCT])
        sizes = _varint(2 * sum(self.counts)) + headers + _varint(self._n_row_groups)
        footer = b"".join([self._head, sizes, *self._row_groups, self._notes, self._tail])
        content = b"".join(
            [*self._pages, footer, len(footer).to_bytes(LENGTH_BYTES, "little"), PARQUET_MAGIC]
        )
        return as_batch(Parquet(self._first.path, content).read_whole(self._positions), widen=True)


def _varint(value: int) -> bytes:
    out = bytearray(MAX_VARINT_BYTES)
    return bytes(out[: put_varint(out, 0, value)])


def _arrow_schemas(notes: bytes) -> list[Any]:
    return [pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))) for text in ARROW_NOTE.findall(notes)]
