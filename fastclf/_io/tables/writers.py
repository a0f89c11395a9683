"""Writes record batches as CSV or Parquet."""

import contextlib
import functools
import gzip
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .cell_reading import is_numeric, plain

PARQUET_SUFFIXES = (".parquet", ".pq")
DELIMITERS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
ROW_GROUP_BYTES = 4 << 20  # the footer, which grows in memory until the end, has a record for each group

FORMULA = r"^(\s*[-+=@]|[\t\r])"
# A signed number, or signs alone, such as the labels + and +/-, can call nothing.
HARMLESS = r"^\s*([-+]?[\d.,]+([eE][-+]?\d+)?%?|[-+=@/]*)\s*$"


class Output:
    """`encode` may run on any thread. Its results go, in order, to the function that `writing` gives."""

    def __init__(self, path: Path | None, *, guard_formulas: bool) -> None:
        """No path is standard output."""
        self.path, self._guard_formulas = path, guard_formulas
        name = "" if path is None else path.name.lower()
        self._is_gzip, self.is_parquet = name.endswith(".gz"), name.endswith(PARQUET_SUFFIXES)
        suffix = Path(name.removesuffix(".gz")).suffix
        if not self.is_parquet and suffix not in DELIMITERS:
            raise ValueError(f"Cannot write {path}: its name must end in .csv, .tsv, .csv.gz or .parquet.")
        self._delimiter = DELIMITERS.get(suffix, ",")

    def encode(self, batch: Any) -> Any:
        return batch if self.is_parquet else (batch.schema.names, self._lines(batch))

    @contextlib.contextmanager
    def writing(self, file: Any) -> Iterator[Callable[[Any], object]]:
        with contextlib.ExitStack() as stack:
            if self._is_gzip:
                file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0))
            yield stack.enter_context(_parquet_writer(file)) if self.is_parquet else self._csv_writer(file)

    def _csv_writer(self, file: Any) -> Callable[[Any], None]:
        has_header = False

        def write(content: tuple[list[str], Any]) -> None:
            nonlocal has_header
            names, lines = content
            if not has_header:
                file.write(self._lines(pa.record_batch([[name] for name in names], names)))
                has_header = True
            file.write(lines)

        return write

    def _lines(self, batch: Any) -> Any:
        cells = [
            self._cells(name, column) for name, column in zip(batch.schema.names, batch.columns, strict=True)
        ]
        lines = pc.binary_join_element_wise(*cells, self._delimiter, null_handling="replace")
        # A lone empty cell is quoted, since readers skip a blank line.
        lines = pc.binary_join_element_wise(pc.if_else(pc.equal(lines, ""), '""', lines), "", "\n")
        return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()

    def _cells(self, name: str, column: Any) -> Any:
        try:
            column = plain(column)
            text = column.cast(pa.string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise ValueError(
                f"Column {name!r} holds {column.type}, which CSV cannot. Write Parquet."
            ) from None
        if is_numeric(column.type):
            return text
        matches = functools.partial(pc.match_substring_regex, text)
        if self._guard_formulas and (is_formula := matches(FORMULA)).true_count:
            is_formula = pc.and_not(is_formula, matches(HARMLESS))
            text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
        # A spreadsheet may split at any of these, whichever one the file uses.
        if (needs_quotes := matches(r'[,;"\t\r\n]')).true_count:
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
            text = pc.if_else(needs_quotes, quoted, text)
        return text


@contextlib.contextmanager
def _parquet_writer(file: Any) -> Iterator[Callable[[Any], None]]:
    """A function that writes a record batch. It must be called at least once."""
    writer, waiting, n_bytes = None, [], 0

    def write_row_group() -> None:
        if writer is not None and waiting:
            writer.write_table(pa.Table.from_batches(waiting))
            waiting.clear()

    def write(batch: Any) -> None:
        nonlocal writer, n_bytes
        if writer is None:
            writer = stack.enter_context(pq.ParquetWriter(file, batch.schema, **_encodings(batch.schema)))
        if len(batch):
            waiting.append(batch)
        if (n_bytes := n_bytes + batch.nbytes) >= ROW_GROUP_BYTES:
            write_row_group()
            n_bytes = 0

    with contextlib.ExitStack() as stack:
        yield write
        write_row_group()


def _encodings(schema: Any) -> dict[str, Any]:
    """Scores neither repeat nor compress, and trying costs more than computing them did. Ids gain little."""
    others = [field.name for field in schema if not pa.types.is_floating(field.type)]
    compressed = [field.name for field in schema if not is_numeric(field.type)]
    return {
        "use_dictionary": [name for name in others if name.startswith(("prediction", "rank"))],
        "compression": dict.fromkeys(compressed, "snappy") or "none",
        "write_statistics": others,
    }
