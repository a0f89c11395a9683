"""The parts of a table as one: each part's columns found by name, and small parts joined into batches."""

import contextlib
import functools
import itertools
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from .batches import Piece, RawBatch, grouped, joined
from .binary import Parquet
from .formats import PARQUET_MAGIC, open_binary, open_source
from .header import Layout
from .overlap import overlapped
from .parts import Part
from .sources import TableFile, batch_height, listed, matches
from .text import MAGIC_BYTES, open_text

# Opening a small file costs more than reading it, so runs of them are read whole, on several threads.
SMALL_BYTES = 1 << 20
RUN_BYTES, RUN_PARTS = 8 << 20, 128
RUN_TEXT_CHARACTERS = 4 * RUN_BYTES  # compressed parts beyond this wait, and are read in batches


class Dataset:
    """The first part names the columns, and the keys of its folders follow them."""

    def __init__(
        self, parts: Sequence[Part], layout: Layout, incidental: Collection[str], threads: int
    ) -> None:
        """`incidental` keys are columns only for those who name them."""
        self._parts, self._layout, self._threads = parts, layout, threads
        self.first = open_source(parts[0].path, layout)
        self.path, self.has_names = self.first.path, self.first.has_names
        self._keys = _added_keys(self.first.names, parts[0])
        self.names = [*self.first.names, *self._keys]
        self.index_columns = self.first.index_columns()
        self.data_columns = [
            j
            for j, name in enumerate(self.names)
            if j not in self.index_columns and (j < len(self.first.names) or name not in incidental)
        ]
        self.n_rows = self.first.n_rows if len(parts) == 1 else None  # once it is known
        self.label = str(self.path) + (f" and {len(parts) - 1:,} more" if len(parts) > 1 else "")
        self._refuses_others = False
        self.with_levels: Sequence[int] = ()  # the columns that may come as dictionary arrays

    def close(self) -> None:
        self.first.close()

    def find(self, name: str) -> int:
        return self.first.find(name, self._keys)

    def refuse_other_columns(self) -> None:
        """For callers that take all the columns: if only later parts have one, the first lacks it."""
        self._refuses_others = True

    def batches(
        self, positions: Iterable[int], kept: Sequence[int] = (), width: int = 0
    ) -> Generator[RawBatch, None, None]:
        """At least one batch, even of a table without rows. `width` is the cells that a row will grow to."""
        chosen, first_row = sorted({*positions, *kept}) or [0], 0  # some column must count the rows
        height = batch_height(max(self.first.cell_cost * len(chosen), width))
        with contextlib.closing(self._pieces(chosen, height)) as pieces:
            for group in grouped(pieces, height):
                columns, origins = joined(group, widen=len(self._parts) > 1)
                by_position, restore = dict(zip(chosen, columns, strict=True)), group[0].restore
                copies = [
                    restore(by_position[j]) if restore and j < len(self.first.names) else by_position[j]
                    for j in kept
                ]
                yield RawBatch(first_row, by_position, copies, origins, restore is not None)
                first_row += len(columns[0])
        self.n_rows = first_row

    def _pieces(self, chosen: list[int], height: int) -> Generator[Piece, None, None]:
        read = functools.partial(self._read_run, chosen=chosen, height=height)
        runs = overlapped(read, _runs(self._parts), self._threads if len(self._parts) > 1 else 0)
        with contextlib.closing(runs):
            for part, pieces in itertools.chain.from_iterable(runs):
                yield from self._read_part(part, chosen, height) if pieces is None else pieces

    def _read_part(
        self, part: Part, chosen: list[int], height: int, source: TableFile | None = None
    ) -> Iterator[Piece]:
        with contextlib.ExitStack() as stack:
            if source is None and part is self._parts[0]:
                source = self.first
            elif source is None:
                source = stack.enter_context(contextlib.closing(open_source(part.path, self._layout)))
            selection, first_row = self._selection(source, part, chosen), 0
            if self.with_levels and part.size > SMALL_BYTES:
                source.expect_levels(
                    [j for k in self.with_levels for j in matches(source.names, self.names[k])]
                )
            for rows in source.read(selection.positions, height):
                yield Piece(part.path, first_row, selection.completed(rows), source.restore)
                first_row += len(rows)

    def _read_run(self, parts: list[Part], chosen: list[int], height: int) -> list[tuple[Part, Any]]:
        """Each part with its pieces, or with None if it is left to be read in its turn."""
        if len(parts) == 1:
            return [(parts[0], None)]
        batches: dict[Path, list[Any]] = {}
        alike: dict[Any, list[tuple[Part, str]]] = {}
        rows_left, characters_left = 2 * height, RUN_TEXT_CHARACTERS
        for part in parts:
            # A part at fault raises in its turn, so that the first fault is the one reported.
            with contextlib.suppress(ValueError):
                content = part.path.read_bytes()
                if content.startswith(PARQUET_MAGIC):
                    source = Parquet(part.path, content)
                    if (rows_left := rows_left - source.n_rows) >= 0:
                        batches[part.path] = list(self._read_part(part, chosen, height, source))
                elif open_binary(part.path, content[:MAGIC_BYTES]) is None and characters_left > 0:
                    with open_text(part.path, self._layout.encoding, newline="") as file:
                        text = file.read(characters_left).removeprefix("\ufeff")
                    if (characters_left := characters_left - len(text) - 1) > 0:
                        header = self._layout.header is not False and text[: text.find("\n")]
                        alike.setdefault((header, *part.keys), []).append((part, text))
        for group in alike.values():
            with contextlib.suppress(ValueError):
                batches |= self._read_alike(group, chosen, height)
        return [(part, batches.get(part.path)) for part in parts]

    def _read_alike(self, group: list[tuple[Part, str]], chosen: list[int], height: int) -> dict[Path, Any]:
        parts, texts = zip(*group, strict=True)
        source: Any = open_source(parts[0].path, self._layout)
        with contextlib.closing(source):
            selections = [self._selection(source, part, chosen) for part in parts]
            found = source.read_alike(texts, selections[0].positions, height)
        return {
            part.path: [Piece(part.path, 0, selection.completed(batch), source.restore)]
            for part, selection, batch in zip(parts, selections, found, strict=True)
        }

    def _selection(self, source: TableFile, part: Part, chosen: list[int]) -> "_PartColumns":
        keys = _added_keys(source.names, part)
        names, width = [*source.names, *keys], len(source.names)
        if names != self.names:
            if not (source.has_names and self.has_names) and len(names) != len(self.names):
                raise ValueError(
                    f"{part.path} has {len(names)} columns, but {self.path} has {len(self.names)}."
                )
            chosen = [source.find(self.names[j], keys) for j in chosen]
            if self._refuses_others:
                index = source.index_columns()
                own = (name for j, name in enumerate(names) if j not in index)
                if more := [name for name in own if not matches(self.names, name)]:
                    raise ValueError(f"{self.path} has no column {listed(more)}, though {part.path} has.")
        constants = {k: (names[j], part.keys[names[j]]) for k, j in enumerate(chosen) if j >= width}
        return _PartColumns([j for j in chosen if j < width] or [0], constants, len(chosen))


class _PartColumns(NamedTuple):
    """Where a part has the chosen columns: in its file, or in the names of its folders."""

    positions: list[int]  # never none, since the file must still give the number of rows
    constants: dict[int, tuple[str, str | None]]  # name and value, by their place among the chosen
    width: int

    def completed(self, batch: Any) -> Any:
        for place, (name, value) in self.constants.items():
            batch = batch.add_column(place, name, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
        return batch if batch.num_columns == self.width else batch.select(range(self.width))


def _added_keys(names: Sequence[str], part: Part) -> list[str]:
    """A file's own column has the last word over a folder's name."""
    return [key for key in part.keys if not _has_name(tuple(names), key)]


@functools.lru_cache(256)
def _has_name(names: tuple[str, ...], name: str) -> bool:
    return bool(matches(names, name))


def _runs(parts: Iterable[Part]) -> Iterator[list[Part]]:
    """Each large part alone, and the small ones between them in runs."""
    run: list[Part] = []
    for part in parts:
        is_large = max(part.size, run[0].size if run else 0) > SMALL_BYTES
        if run and (is_large or len(run) == RUN_PARTS or sum(other.size for other in run) > RUN_BYTES):
            yield run
            run = []
        run.append(part)
    yield run
