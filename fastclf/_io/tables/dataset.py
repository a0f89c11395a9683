"""The parts of a table as one: each part's columns found by name, and small parts joined into batches."""

import contextlib
import functools
import itertools
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from .batches import Origin, Piece, RawBatch, grouped, joined
from .formats import open_source
from .header import Layout
from .overlap import overlapped
from .parts import Part, PartColumns
from .small_parts import SMALL_BYTES, ParquetGroup, SmallGroups, TextGroup, runs_of
from .sources import TableFile, batch_height, listed, matches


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
                origins, rows, restore = joined(group, widen=len(self._parts) > 1)
                by_position = dict(zip(chosen, rows.columns, strict=True))
                copies = [
                    restore(by_position[j]) if restore and j < len(self.first.names) else by_position[j]
                    for j in kept
                ]
                yield RawBatch(first_row, by_position, copies, origins, restore is not None)
                first_row += len(rows)
        self.n_rows = first_row

    def _pieces(self, chosen: list[int], height: int) -> Generator[Piece, None, None]:
        read = functools.partial(self._read_run, chosen=chosen, height=height)
        runs = overlapped(read, runs_of(self._parts), self._threads if len(self._parts) > 1 else 0)
        with contextlib.closing(runs):
            for item in itertools.chain.from_iterable(runs):
                yield from self._read_part(item, chosen, height) if isinstance(item, Part) else [item]

    def _read_part(self, part: Part, chosen: list[int], height: int) -> Iterator[Piece]:
        with contextlib.ExitStack() as stack:
            source = self.first
            if part is not self._parts[0]:
                source = stack.enter_context(contextlib.closing(open_source(part.path, self._layout)))
            selection, first_row = self._selection(source, part, chosen), 0
            if self.with_levels and part.size > SMALL_BYTES:
                source.expect_levels(
                    [j for k in self.with_levels for j in matches(source.names, self.names[k])]
                )
            for rows in source.read(selection.positions, height):
                rows = selection.completed(rows, [part], [len(rows)])
                yield Piece([Origin(0, part.path, first_row)], rows, source.restore)
                first_row += len(rows)

    def _read_run(self, parts: list[Part], chosen: list[int], height: int) -> list[Piece | Part]:
        """The rows in order, with a `Part` in the place of each that is left to be read in its turn.

        A part at fault is left too, so that the first fault is the one reported.
        """
        if len(parts) == 1:
            return [parts[0]]
        groups = SmallGroups(parts, self._layout, height, functools.partial(self._selection, chosen=chosen))
        pieces: dict[Path, list[Piece]] = {}
        for files in groups.parquet:
            with contextlib.suppress(ValueError, pa.ArrowException):
                pieces |= self._read_parquet(files)
        for texts in groups.texts.values():
            with contextlib.suppress(ValueError):
                pieces |= self._read_texts(texts, chosen, height)
        return [item for part in parts for item in pieces.get(part.path, [part])]

    def _read_parquet(self, group: ParquetGroup) -> dict[Path, list[Piece]]:
        """The parts follow one another, so the first can stand for the rows of all."""
        parts, counts = group.parts, group.files.counts
        rows = group.columns.completed(group.files.joined(), parts, counts)
        starts = itertools.accumulate(counts[:-1], initial=0)
        origins = [Origin(start, part.path, 0) for start, part in zip(starts, parts, strict=True)]
        return {part.path: [] for part in parts[1:]} | {parts[0].path: [Piece(origins, rows, None)]}

    def _read_texts(self, group: TextGroup, chosen: list[int], height: int) -> dict[Path, list[Piece]]:
        parts, texts = zip(*group, strict=True)
        source: Any = open_source(parts[0].path, self._layout)
        with contextlib.closing(source):
            selection = self._selection(source, parts[0], chosen)
            found = source.read_alike(texts, selection.positions, height)
        return {
            part.path: [
                Piece(
                    [Origin(0, part.path, 0)], selection.completed(rows, [part], [len(rows)]), source.restore
                )
            ]
            for part, rows in zip(parts, found, strict=True)
        }

    def _selection(self, source: TableFile, part: Part, chosen: list[int]) -> PartColumns:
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
        keys_by_place = {k: names[j] for k, j in enumerate(chosen) if j >= width}
        return PartColumns([j for j in chosen if j < width] or [0], keys_by_place, len(chosen))


def _added_keys(names: Sequence[str], part: Part) -> list[str]:
    """A file's own column has the last word over a folder's name."""
    return [key for key in part.keys if not _has_name(tuple(names), key)]


@functools.lru_cache(256)
def _has_name(names: tuple[str, ...], name: str) -> bool:
    return bool(matches(names, name))
