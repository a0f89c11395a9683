"""Tables on disk, read as batches of Arrow columns: what all formats share, and Parquet and .npy."""

import contextlib
import glob
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..kernels._threads import thread_count

BATCH_CELLS = 1 << 21  # 16 MB of float64: the few batches in hand stay small, and Python's share of each too
MIN_BATCH_ROWS, MAX_BATCH_ROWS = 64, 1 << 16
MAX_STAGE_THREADS = 4  # each thread holds a batch, so memory must not follow the number of cores
KEPT_BUFFER_BYTES = 1 << 20  # without a buffer, pyarrow reads a row group's whole column at once
LISTED_NAMES = 12


class Batch(NamedTuple):
    first_row: int  # counted from 0
    columns: dict[int, Any]  # Arrow arrays, by their position in the file
    kept: list[Any]  # those to copy to the output


def stage_threads(n_jobs: int | None) -> int:
    """For reading, and for scoring what was read. The two take about as long, so each has half the cores."""
    return max(1, min(MAX_STAGE_THREADS, thread_count(n_jobs) // 2))


def folded(name: str) -> str:
    """A column's name without the differences that people do not see, or do not mean."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def listed(values: Sequence[Any]) -> str:
    return ", ".join(map(repr, values[:LISTED_NAMES])) + (", ..." if len(values) > LISTED_NAMES else "")


def numbered_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


class Source:
    """A table that can be read any number of times."""

    path: Path
    names: list[str]
    has_names = True  # if not, `names` are x0, x1, ...
    n_rows: int | None = None  # once it is known
    categorical: Sequence[int] = ()  # the positions of the columns that the file says are categories
    missing_name_cure = ""

    def find(self, name: str) -> int:
        """The position of a column. Case and surrounding spaces count only where they tell two apart."""
        found = [j for j, ours in enumerate(self.names) if ours == name]
        found = found or [j for j, ours in enumerate(self.names) if folded(ours) == folded(name)]
        if not found:
            raise ValueError(
                f"{self.path} has no column {name!r}. Its columns are {listed(self.names)}."
                + self.missing_name_cure
            )
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0]

    def listed_levels(self, position: int) -> Any:
        """A category's levels in the file's own order, as an Arrow array. It may leave some out."""
        return pa.array([], pa.string())

    def batches(
        self, positions: Sequence[int], kept: Sequence[int] = (), n_outputs: int = 0
    ) -> Iterator[Batch]:
        """At least one batch, even of a table without rows. Their size leaves room for the outputs."""
        positions, first_row = sorted({*positions, *kept}), 0
        height = max(MIN_BATCH_ROWS, min(MAX_BATCH_ROWS, BATCH_CELLS // (len(positions) + n_outputs)))
        for arrays in self._read(positions, height):
            columns = dict(zip(positions, arrays, strict=True))
            yield Batch(first_row, columns, [self._as_kept(columns[position]) for position in kept])
            first_row += len(arrays[0])

    def _as_kept(self, column: Any) -> Any:
        return column

    def _read(self, positions: list[int], height: int) -> Iterator[Sequence[Any]]:
        raise NotImplementedError

    def _query(self, sql: str, path: Path, height: int, **values: Any) -> Iterator[Any]:
        """The record batches of a query, in which the variables are `path` and `values`."""
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
            "threads": stage_threads(None),
        }
        with duckdb.connect(config=settings) as connection:
            # Prefetching holds whole row groups, whose size is the choice of the file's author.
            connection.execute("SET disable_parquet_prefetching = true; SET enable_progress_bar = false")
            # To DuckDB a path is a pattern, and a relative one may be an address.
            for name, value in {"path": glob.escape(str(path.absolute())), **values}.items():
                connection.execute(f"SET VARIABLE {name} = ?", [value])
            with self._explaining_errors():
                reader = connection.sql(sql).to_arrow_reader(height)
                yield next(reader, pa.RecordBatch.from_pylist([], reader.schema))
                yield from reader

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError, EOFError, ValueError) as error:
            raise ValueError(f"Cannot read {self.path}. {self._explain(str(error))}") from None

    def _explain(self, complaint: str) -> str:
        return "It may be cut short or corrupt: " + complaint.strip().partition("\n")[0]


class Parquet(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explaining_errors(), self._open() as file:
            self._schema, self.n_rows = file.schema_arrow, file.metadata.num_rows
        self.names = self._schema.names
        self.categorical = [j for j, kind in enumerate(self._schema.types) if pa.types.is_dictionary(kind)]

    def _open(self) -> Any:
        return pq.ParquetFile(self.path.absolute(), pre_buffer=False, buffer_size=KEPT_BUFFER_BYTES)

    def listed_levels(self, position: int) -> Any:
        if position not in self.categorical:
            return super().listed_levels(position)
        with self._explaining_errors(), self._open() as file:
            return next(file.iter_batches(1, columns=[self.names[position]])).column(0).dictionary

    def _read(self, positions: list[int], height: int) -> Iterator[Sequence[Any]]:
        selection = ", ".join(f"#{position + 1}" for position in positions)
        sql = f"SELECT {selection} FROM read_parquet(getvariable('path'), hive_partitioning = false)"
        return (batch.columns for batch in self._query(sql, self.path, height))

    def batches(
        self, positions: Sequence[int], kept: Sequence[int] = (), n_outputs: int = 0
    ) -> Iterator[Batch]:
        """Kept columns bypass DuckDB, which would change time zones, durations, long decimals and more."""
        names = [self.names[position] for position in kept]
        with self._open() as file:
            parts = file.iter_batches(MAX_BATCH_ROWS, columns=names, use_threads=False)
            waiting = pa.Table.from_batches([], pa.schema(map(self._schema.field, kept)))
            for batch in super().batches(positions, (), n_outputs + len(kept)):
                n_rows = len(batch.columns[positions[0]])
                with self._explaining_errors():
                    while kept and len(waiting) < n_rows:
                        waiting = pa.concat_tables([waiting, pa.table(next(parts).select(names))])
                yield batch._replace(kept=[column[:n_rows].combine_chunks() for column in waiting.columns])
                waiting = waiting[n_rows:]


class Npy(Source):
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

    def _read(self, positions: list[int], height: int) -> Iterator[Sequence[Any]]:
        for top in range(0, self.n_rows or 1, height):
            rows = self._mapped()[top : top + height]  # mapped anew, so that earlier pages are let go
            if self.has_names:
                columns = [rows[self.names[j]] for j in positions]
            else:
                columns = [rows.reshape(len(rows), len(self.names))[:, j] for j in positions]
            if rows.dtype.kind == "c" or any(column.ndim > 1 for column in columns):
                raise ValueError(f"{self.path} holds {rows.dtype}, not real numbers or text.")
            yield [pa.array(np.array(column, column.dtype.newbyteorder("="))) for column in columns]
