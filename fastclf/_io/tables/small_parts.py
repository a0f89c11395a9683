"""Sorts a table's small files into groups that are alike, and can be parsed together."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .alike_parquet import AlikeParquet
from .binary import Parquet, open_for_arrow
from .formats import PARQUET_MAGIC, open_binary
from .header import Layout
from .parts import Part, PartColumns
from .text import MAGIC_BYTES, open_text

# Opening a small file costs more than reading it, so runs of them are read whole, on several threads.
SMALL_BYTES = 1 << 20
RUN_BYTES, RUN_PARTS = 8 << 20, 128
RUN_TEXT_CHARACTERS = 4 * RUN_BYTES  # compressed parts beyond this wait, and are read in batches

Select = Callable[[Parquet, Part], PartColumns]
TextGroup = list[tuple[Part, str]]


class ParquetGroup(NamedTuple):
    parts: list[Part]
    columns: PartColumns
    files: AlikeParquet


def runs_of(parts: Iterable[Part]) -> Iterator[list[Part]]:
    """Each large part alone, and the small ones between them in runs."""
    run: list[Part] = []
    for part in parts:
        is_large = max(part.size, run[0].size if run else 0) > SMALL_BYTES
        if run and (is_large or len(run) == RUN_PARTS or sum(other.size for other in run) > RUN_BYTES):
            yield run
            run = []
        run.append(part)
    yield run


class SmallGroups:
    """Parts of a group have the same columns and keys. One that is at fault, or too long, is in none.

    Those of a Parquet group also follow one another, and have at most `height` rows between them.
    """

    def __init__(self, run: list[Part], layout: Layout, height: int, select: Select) -> None:
        self.parquet: list[ParquetGroup] = []
        self.texts: dict[Any, TextGroup] = {}
        self._layout, self._height, self._select = layout, height, select
        self._rows_left, self._characters_left = 2 * height, RUN_TEXT_CHARACTERS
        for before, part in zip([None, *run], run, strict=False):
            with contextlib.suppress(ValueError, OSError):
                with open_for_arrow(part.path) as file:
                    content = file.read_buffer()
                start = content[:MAGIC_BYTES].to_pybytes()
                if start.startswith(PARQUET_MAGIC):
                    self._add_parquet(part, content, before)
                elif open_binary(part.path, start) is None and self._characters_left > 0:
                    self._add_text(part)

    def _add_parquet(self, part: Part, content: Any, before: Part | None) -> None:
        if self.parquet:
            last = self.parquet[-1]
            is_next = last.parts[-1] is before and list(part.keys) == list(before.keys)
            if is_next and self._joins(last, part, content):
                return
        first = Parquet(part.path, content)
        columns = self._select(first, part)
        group = ParquetGroup([], columns, AlikeParquet(first, columns.positions))
        if self._joins(group, part, content):
            self.parquet.append(group)

    def _joins(self, group: ParquetGroup, part: Part, content: Any) -> bool:
        if not group.files.add(content, min(self._rows_left, self._height - sum(group.files.counts))):
            return False
        group.parts.append(part)
        self._rows_left -= group.files.counts[-1]
        return True

    def _add_text(self, part: Part) -> None:
        with open_text(part.path, self._layout.encoding, newline="") as stream:
            text = stream.read(self._characters_left).removeprefix("\ufeff")
        self._characters_left -= len(text) + 1
        if self._characters_left > 0:
            header = self._layout.header is not False and text[: text.find("\n")]
            self.texts.setdefault((header, *part.keys), []).append((part, text))
