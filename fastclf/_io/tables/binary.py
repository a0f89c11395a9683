"""Arrow IPC (Feather) and .npy, and what Parquet shares with the first."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .sources import Request, Rows, TableFile, numbered_names

STREAM_END = b"\xff\xff\xff\xff\0\0\0\0"  # without it, a stream cut between two batches would read as whole


def open_for_arrow(path: Path) -> Any:
    """pyarrow would expand a first ~, and refuse a name that is not UTF-8."""
    return pa.OSFile(os.fsencode(os.path.join(os.curdir, path)))


class ArrowFile(TableFile):
    """A file that pyarrow reads, with a schema."""

    schema: Any

    def index_columns(self) -> list[int]:
        declared = (self.schema.pandas_metadata or {}).get("index_columns", [])
        by_name = super().index_columns()
        return [j for j, name in enumerate(self.names) if j in by_name or name in declared]

    def read(self, request: Request) -> Iterator[Rows]:
        with self._explaining_errors():
            has_rows = False
            for batch in self._batches(request):
                has_rows = True
                yield Rows(pa.Table.from_batches([batch]))
            if not has_rows:
                fields = [self.schema.field(j) for j in request.positions]
                yield Rows(pa.table([pa.nulls(0, field.type) for field in fields], pa.schema(fields)))

    def _batches(self, request: Request) -> Iterator[Any]:
        raise NotImplementedError


class Feather(ArrowFile):
    """Arrow IPC, as a file or as a stream. A batch that was compressed whole is held whole."""

    def __init__(self, path: Path, *, is_stream: bool) -> None:
        self.path, self._is_stream = path, is_stream
        with self._explaining_errors():
            self.schema = self._open().schema
            with open_for_arrow(path) as file:
                if is_stream and file.read_at(len(STREAM_END), file.size() - len(STREAM_END)) != STREAM_END:
                    raise EOFError("the stream lacks the marker that its writer adds on closing it.")
        self.names = self.schema.names

    def _open(self, **options: Any) -> Any:
        opener = pa.ipc.open_stream if self._is_stream else pa.ipc.open_file
        return opener(open_for_arrow(self.path), options=pa.ipc.IpcReadOptions(**options))

    def _batches(self, request: Request) -> Iterator[Any]:
        positions, height = request.positions, request.height
        included = sorted(set(positions))
        reader = self._open(included_fields=included)
        for batch in reader if self._is_stream else map(reader.get_batch, range(reader.num_record_batches)):
            if len(batch) == 0:  # it may lack its categories' levels
                continue
            batch.validate(full=True)  # the format has no checksum, and its reader trusts the offsets
            batch = batch.select([included.index(j) for j in positions])
            yield from (batch[top : top + height] for top in range(0, len(batch), height))


class Npy(TableFile):
    """A matrix, a vector, which is one column, or a vector of records, whose fields are the columns."""

    def __init__(self, path: Path) -> None:
        self.path = path
        array = self._mapped()
        fields = array.dtype.names
        if array.ndim not in ((1,) if fields else (1, 2)):
            raise ValueError(f"{path} holds an array of shape {array.shape}, not rows and columns.")
        self.has_names, self.n_rows = fields is not None, len(array)
        self.names = list(fields or numbered_names(array.shape[1] if array.ndim == 2 else 1))

    def _mapped(self) -> Any:
        with self._explaining_errors():
            return np.load(self.path, mmap_mode="r", allow_pickle=False)

    def _explain(self, complaint: str) -> str:
        if "Python objects" in complaint:
            return "It holds pickled Python objects. Save an array of numbers instead."
        return super()._explain(complaint)

    def read(self, request: Request) -> Iterator[Rows]:
        positions, height = request.positions, request.height
        for top in range(0, self.n_rows or 1, height):
            rows = self._mapped()[top : top + height]  # mapped anew, so that earlier pages are let go
            if self.has_names:
                columns = [rows[self.names[j]] for j in positions]
            else:
                columns = [rows.reshape(len(rows), len(self.names))[:, j] for j in positions]
            if any(column.ndim > 1 or column.dtype.kind == "c" for column in columns):
                raise ValueError(f"{self.path} holds {rows.dtype}, not real numbers or text.")
            arrays = [pa.array(np.array(column, column.dtype.newbyteorder("="))) for column in columns]
            yield Rows(pa.Table.from_arrays(arrays, [self.names[j] for j in positions]))
