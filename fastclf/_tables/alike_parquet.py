"""Reads small Parquet files that have the same columns into one record batch."""

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .batches import as_batch
from .binary import Parquet


class AlikeParquet:
    """Each file is decoded as it is added, while it is in the cache, and only its rows are held.

    pyarrow's bare reader spares the work that `ParquetFile` does for each column with the GIL held.
    """

    def __init__(self, first: Parquet, positions: list[int]) -> None:
        """`first` is the file that all must match. It must be the first to be added, too."""
        wanted = {first.names[j] for j in positions}
        fields = [j for j, name in enumerate(first.names) if name in wanted]
        self._stored_schema = pq.ParquetSchema(first.reader.metadata)
        self._leaves = [i for i, path in enumerate(first.reader.column_paths) if path[0] in wanted]
        self._schema = pa.schema([first.schema.field(j) for j in fields])
        self._order = [fields.index(j) for j in positions]
        self._tables: list[Any] = []
        self.counts: list[int] = []  # of each file's rows

    def add(self, content: Any, max_rows: int) -> bool:
        """Whether the file was taken. It is not if it differs, is at fault or is too long."""
        with contextlib.suppress(pa.ArrowException, OSError):
            reader = pq.ParquetReader()
            reader.open(content, pre_buffer=False, page_checksum_verification=True)
            metadata = reader.metadata
            # `metadata.schema` would make a cycle, which keeps the footer until the collector runs.
            if metadata.num_rows <= max_rows and pq.ParquetSchema(metadata).equals(self._stored_schema):
                table = reader.read_all(self._leaves, use_threads=False)
                is_alike = not self._tables or table.schema.equals(self._tables[0].schema)
                if is_alike and len(table) == metadata.num_rows:
                    self._tables.append(table)
                    self.counts.append(len(table))
                    return True
        return False

    def joined(self) -> Any:
        table = pa.concat_tables(self._tables)
        if not table.schema.equals(self._schema):  # the bare reader leaves UUIDs and JSON as they are stored
            table = table.cast(self._schema)
        return as_batch(table.select(self._order), widen=True)
