"""The formats whose columns have types: Parquet, Arrow IPC (Feather) and .npy."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .cell_reading import is_text
from .sources import TableFile, batch_height, numbered_names

STREAM_END = b"\xff\xff\xff\xff\0\0\0\0"  # without it, a stream cut between two batches would read as whole
# Without a buffer, pyarrow reads a row group's whole column at once. A small one holds a page's header,
# and lets the page itself be read without a second copy.
PARQUET_BUFFER_BYTES = 1 << 14


def open_for_arrow(path: Path) -> Any:
    """pyarrow would expand a first ~, and refuse a name that is not UTF-8."""
    return pa.OSFile(os.fsencode(os.path.join(os.curdir, path)))


class _ArrowSource(TableFile):
    schema: Any

    @functools.cached_property
    def categorical(self) -> list[int]:  # type: ignore[override]
        return [j for j, kind in enumerate(self.schema.types) if pa.types.is_dictionary(kind)]

    def index_columns(self) -> list[int]:
        declared = (self.schema.pandas_metadata or {}).get("index_columns", [])
        by_name = super().index_columns()
        return [j for j, name in enumerate(self.names) if j in by_name or name in declared]

    def read(self, positions: list[int], height: int) -> Iterator[Any]:
        with self._explaining_errors():
            is_empty = True
            for batch in self._batches(positions, height):
                is_empty = False
                yield batch
            if is_empty:
                yield pa.RecordBatch.from_pylist([], self.schema).select(positions)

    def _batches(self, positions: list[int], height: int) -> Iterator[Any]:
        raise NotImplementedError


class Parquet(_ArrowSource):
    n_rows: int

    def __init__(self, path: Path, content: Any = None) -> None:
        """`content` is the whole file, if it has been read already."""
        self.path = path
        with self._explaining_errors():
            self._input = open_for_arrow(path) if content is None else pa.BufferReader(content)
            self._file = self._open()
            self.schema, self.n_rows = self._file.schema_arrow, self._file.metadata.num_rows
        self.names = self.schema.names

    def _open(self, **options: Any) -> Any:
        is_in_memory = isinstance(self._input, pa.BufferReader)
        options |= {"pre_buffer": False, "buffer_size": 0 if is_in_memory else PARQUET_BUFFER_BYTES}
        return pq.ParquetFile(self._input, page_checksum_verification=True, **options)

    def close(self) -> None:
        self._input.close()

    def expect_levels(self, positions: Sequence[int]) -> None:
        """Parquet stores such text as codes, which then need not be spelled out and looked up again."""
        names = [self.names[j] for j in positions if is_text(self.schema.types[j])]
        if names:
            self._file = self._open(metadata=self._file.metadata, read_dictionary=names)

    def _batches(self, positions: list[int], height: int) -> Iterator[Any]:
        if self.n_rows:
            height = min(height, batch_height(self._values_per_row([self.names[j] for j in positions])))
        names, n_read = self._names_to_ask_for(positions), 0
        for batch in self._file.iter_batches(height, columns=names):
            n_read += len(batch)
            yield batch.select(names or positions)
        self._check_count(n_read)

    def read_whole(self, positions: list[int]) -> Any:
        """A table, read on this thread alone."""
        with self._explaining_errors():
            names = self._names_to_ask_for(positions)
            table = self._file.read(names, use_threads=False)
            self._check_count(len(table))
        return table.select(names or positions)

    def _check_count(self, n_read: int) -> None:
        if n_read != self.n_rows:
            raise ValueError(f"it has {n_read:,} rows, but declares {self.n_rows:,}")

    def _names_to_ask_for(self, positions: list[int]) -> list[str] | None:
        """None stands for all the columns: pyarrow chooses by name, so it cannot tell namesakes apart."""
        can_choose = len(positions) < len(self.names) == len(set(self.names))
        return [self.names[j] for j in positions] if can_choose else None

    def _values_per_row(self, names: list[str]) -> int:
        """Counting each item of a list, as the first row group has them."""
        group, wanted = self._file.metadata.row_group(0), set(names)
        leaves = map(group.column, range(group.num_columns))
        values = sum(leaf.num_values for leaf in leaves if leaf.path_in_schema.partition(".")[0] in wanted)
        return values // max(1, group.num_rows)


class Feather(_ArrowSource):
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

    def _batches(self, positions: list[int], height: int) -> Iterator[Any]:
        included = sorted(set(positions))
        reader = self._open(included_fields=included)
        for batch in reader if self._is_stream else map(reader.get_batch, range(reader.num_record_batches)):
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

    def read(self, positions: list[int], height: int) -> Iterator[Any]:
        for top in range(0, self.n_rows or 1, height):
            rows = self._mapped()[top : top + height]  # mapped anew, so that earlier pages are let go
            if self.has_names:
                columns = [rows[self.names[j]] for j in positions]
            else:
                columns = [rows.reshape(len(rows), len(self.names))[:, j] for j in positions]
            if any(column.ndim > 1 or column.dtype.kind == "c" for column in columns):
                raise ValueError(f"{self.path} holds {rows.dtype}, not real numbers or text.")
            arrays = [pa.array(np.array(column, column.dtype.newbyteorder("="))) for column in columns]
            yield pa.record_batch(arrays, [self.names[j] for j in positions])
