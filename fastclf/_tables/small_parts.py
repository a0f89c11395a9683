"""Sorts a table's small files into groups that are alike, and can be parsed together."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from .binary import Parquet
from .formats import PARQUET_MAGIC, open_binary
from .header import Layout
from .parts import Part
from .text import MAGIC_BYTES, open_text

# Opening a small file costs more than reading it, so runs of them are read whole, on several threads.
SMALL_BYTES = 1 << 20
RUN_BYTES, RUN_PARTS = 8 << 20, 128
RUN_TEXT_CHARACTERS = 4 * RUN_BYTES  # compressed parts beyond this wait, and are read in batches

ParquetGroup = list[tuple[Part, Parquet]]
TextGroup = list[tuple[Part, str]]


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


def small_groups(run: list[Part], layout: Layout, height: int) -> tuple[list[ParquetGroup], list[TextGroup]]:
    """Parts of a group have the same columns and keys. One that is at fault, or too long, is in none.

    Those of a Parquet group also follow one another, and have at most `height` rows between them.
    """
    parquet: list[ParquetGroup] = []
    texts: dict[Any, TextGroup] = {}
    rows_left, characters_left = 2 * height, RUN_TEXT_CHARACTERS
    for before, part in zip([None, *run], run, strict=False):
        with contextlib.suppress(ValueError):
            content = part.path.read_bytes()
            if content.startswith(PARQUET_MAGIC):
                file = Parquet(part.path, content)
                if file.n_rows <= min(height, rows_left):
                    rows_left -= file.n_rows
                    if not (parquet and _can_join(parquet[-1], before, part, file, height)):
                        parquet.append([])
                    parquet[-1].append((part, file))
            elif open_binary(part.path, content[:MAGIC_BYTES]) is None and characters_left > 0:
                with open_text(part.path, layout.encoding, newline="") as stream:
                    text = stream.read(characters_left).removeprefix("\ufeff")
                if (characters_left := characters_left - len(text) - 1) > 0:
                    header = layout.header is not False and text[: text.find("\n")]
                    texts.setdefault((header, *part.keys), []).append((part, text))
    return parquet, list(texts.values())


def _can_join(group: ParquetGroup, before: Part | None, part: Part, file: Parquet, height: int) -> bool:
    last_part, last_file = group[-1]
    n_rows = file.n_rows + sum(other.n_rows for _, other in group)
    is_next = last_part is before and n_rows <= height
    return is_next and list(part.keys) == list(last_part.keys) and file.is_like(last_file)
