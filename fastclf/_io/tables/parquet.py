"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fastclf.kernels._runtime.compile import Array

from .binary import ArrowFile, open_for_arrow
from .cell_reading import is_text
from .sources import Request, UnreadableError, batch_height, listed

# Without a buffer, pyarrow reads a row group's whole column at once. A small one holds a page's header,
# and lets the page itself be read without a second copy.
BUFFER_BYTES = 1 << 14
WHOLE_BYTES = 1 << 20  # a smaller file is fetched in one call, not in one for each column


class Parquet(ArrowFile):
    n_rows: int

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explaining_errors():
            self._input = open_for_arrow(path)
            self._is_small = self._input.size() <= WHOLE_BYTES
            if self._is_small:
                with self._input as file:
                    self._input = pa.BufferReader(file.read_buffer())
            self._file = self._open()
            self.schema, self.n_rows = self._file.schema_arrow, self._file.metadata.num_rows
        self.names, self._types = self.schema.names, self.schema.types

    def _open(self, **options: Any) -> Any:
        options |= {"pre_buffer": False, "buffer_size": 0 if self._is_small else BUFFER_BYTES}
        return pq.ParquetFile(self._input, page_checksum_verification=True, **options)

    def close(self) -> None:
        self._input.close()

    def _batches(self, request: Request) -> Iterator[Any]:
        names, height, options = [self.names[j] for j in request.positions], request.height, {}
        if not self._is_small or self.n_rows > height // 8:
            # Parquet stores such text as codes, which then need not be spelled out and looked up again.
            if coded := [self.names[j] for j in request.levels if is_text(self._types[j])]:
                options["read_dictionary"] = coded
            height = min(height, batch_height(self._values_per_row(names)))
        if any(_holds_nanoseconds(self._types[j]) for j in request.positions):
            options["coerce_int96_timestamp_unit"] = self._int96_unit(names, height)
        file = self._open(metadata=self._file.metadata, **options) if options else self._file
        # pyarrow chooses columns by name, so it cannot tell namesakes apart.
        can_choose = len(names) < len(self.names) == len(set(self.names))
        n_read = 0
        for batch in file.iter_batches(
            height, columns=names if can_choose else None, use_threads=request.threads > 1
        ):
            n_read += len(batch)
            yield batch.select(names if can_choose else request.positions)
        if n_read != self.n_rows:
            raise ValueError(f"it has {n_read:,} rows, but declares {self.n_rows:,}")

    def _values_per_row(self, names: list[str]) -> int:
        """Counting each item of a list, as the first row group has them."""
        if not self.n_rows:
            return 1
        group, wanted = self._file.metadata.row_group(0), set(names)
        leaves = map(group.column, range(group.num_columns))
        values = sum(leaf.num_values for leaf in leaves if leaf.path_in_schema.partition(".")[0] in wanted)
        return values // max(1, group.num_rows)

    def _int96_unit(self, names: list[str], height: int) -> Any:
        """The unit that holds these columns' INT96 times, as Spark and Hive write them, unchanged.

        In 64 bits, nanoseconds reach only from 1677 to 2262, and pyarrow lets them wrap around.
        """
        paths = [leaf.path for leaf in self._file.schema if leaf.physical_type == "INT96"]
        paths = [path for path in paths if any(f"{path}.".startswith(f"{name}.") for name in names)]
        has_nanoseconds = is_far = False
        for path in paths:
            readers = (self._open(coerce_int96_timestamp_unit=unit) for unit in ("ns", "us"))
            for pair in zip(*(file.iter_batches(height, columns=[path]) for file in readers), strict=True):
                nano, micro = (_times(batch.column(0)) for batch in pair)
                has_nanoseconds |= bool((nano != 1000 * micro).any())  # both sides wrap alike
                is_far |= bool((nano // 1000 != micro).any())
        if has_nanoseconds and is_far:
            raise UnreadableError(
                f"{self.path} has times with nanoseconds, and times outside the years 1677 to 2262, in "
                f"{listed(paths)}. No one type holds both: leave the column out, or store it as text."
            )
        return "ns" if has_nanoseconds else "us"


def _holds_nanoseconds(kind: Any) -> bool:
    if isinstance(kind, pa.TimestampType):
        return kind.unit == "ns"
    return kind.num_fields > 0 and any(_holds_nanoseconds(kind.field(k).type) for k in range(kind.num_fields))


def _times(column: Any) -> Array:
    """As integers, of a column that has one leaf."""
    while not pa.types.is_timestamp(column.type):
        column = column.flatten()[0] if pa.types.is_struct(column.type) else column.values
    return column.drop_null().cast(pa.int64()).to_numpy()
