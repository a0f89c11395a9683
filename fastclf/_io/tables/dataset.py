"""The parts of a table as one: each part's columns found by name, and small parts joined into batches."""

import contextlib
import functools
import itertools
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence

from .batches import Piece, RawBatch, grouped, joined
from .formats import open_source
from .header import Layout
from .overlap import overlapped
from .parts import Part, PartColumns
from .sources import Request, Rows, TableFile, batch_height, listed, matches

SMALL_BYTES = 8 << 20  # on disk: a part that has too few blocks or rows to share among the threads
RUN_BYTES = 2 << 20  # on disk: tiny parts are handed to a thread together
AHEAD_BYTES = 8 << 20  # in memory, for each thread: what a run unpacks to beyond this waits for its turn
SMALL_PART_SHARE = 8  # each thread reads this fraction of a batch at a time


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

    def close(self) -> None:
        self.first.close()

    def find(self, name: str) -> int:
        return self.first.find(name, self._keys)

    def refuse_other_columns(self) -> None:
        """For callers that take all the columns: if only later parts have one, the first lacks it."""
        self._refuses_others = True

    def batches(self, request: Request, kept: Sequence[int] = ()) -> Generator[RawBatch, None, None]:
        """At least one batch, even of a table without rows. `kept` columns come as the file has them."""
        chosen, first_row = sorted({*request.positions, *kept}) or [0], 0  # some column must count the rows
        request = request._replace(
            positions=chosen,
            numbers=request.numbers.difference(kept),
            levels=request.levels.difference(kept),
            threads=self._threads,
        )
        with contextlib.closing(self._pieces(request)) as pieces:
            for group in grouped(pieces, request.height):
                arrays, origins, is_empty = joined(group, widen=len(self._parts) > 1)
                by_position, restore = dict(zip(chosen, arrays, strict=True)), group[0].restore
                copies = [
                    restore(by_position[j]) if restore and j < len(self.first.names) else by_position[j]
                    for j in kept
                ]
                yield RawBatch(first_row, by_position, copies, origins, restore is not None, is_empty)
                first_row += len(is_empty)
        self.n_rows = first_row

    def as_stored(self, positions: Collection[int]) -> Generator[RawBatch, None, None]:
        """Batches of these columns, of which CSV gives the text."""
        return self.batches(Request(list(positions), batch_height(self.first.cell_cost * len(positions))))

    def _pieces(self, request: Request) -> Generator[Piece, None, None]:
        """A large part is shared among the threads. Small ones are read ahead, each on one thread."""
        alone = request._replace(threads=0, height=max(1, request.height // SMALL_PART_SHARE))

        def begin(run: list[Part]) -> Iterator[Piece]:
            if len(self._parts) == 1 or run[0].size > SMALL_BYTES:
                return self._read_part(run[0], request)
            return _read_ahead(piece for part in run for piece in self._read_part(part, alone))

        threads = self._threads if len(self._parts) > 1 else 0
        with contextlib.closing(overlapped(begin, _runs(self._parts), threads)) as runs:
            for run in runs:
                yield from run

    def _read_part(self, part: Part, request: Request) -> Iterator[Piece]:
        with contextlib.closing(open_source(part.path, self._layout, self.first)) as source:
            selection, first_row = self._selection(source, part, request.positions), 0
            if source.names != self.first.names or selection.keys:
                in_file = [j for k, j in enumerate(request.positions) if k not in selection.keys]
                moved = dict(zip(in_file, selection.positions, strict=False))
                request = request._replace(
                    positions=selection.positions,
                    numbers=frozenset(moved[j] for j in request.numbers if j in moved),
                    levels=frozenset(moved[j] for j in request.levels if j in moved),
                )
            for table, is_empty in source.read(request):
                yield Piece(
                    part.path, first_row, Rows(selection.completed(table, part), is_empty), source.restore
                )
                first_row += len(table)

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


def _runs(parts: Iterable[Part]) -> Iterator[list[Part]]:
    run: list[Part] = []
    n_bytes = 0
    for part in parts:
        if run and n_bytes + part.size > RUN_BYTES:
            yield run
            run, n_bytes = [], 0
        run.append(part)
        n_bytes += part.size
    yield run


def _read_ahead(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """The same pieces, of which the first have been read already."""
    ahead, n_bytes = [], 0
    while n_bytes < AHEAD_BYTES and (piece := next(pieces, None)):
        ahead.append(piece)
        n_bytes += piece.rows.table.get_total_buffer_size()
    return itertools.chain(ahead, pieces)


def _added_keys(names: Sequence[str], part: Part) -> list[str]:
    """A file's own column has the last word over a folder's name."""
    return [key for key in part.keys if not _has_name(tuple(names), key)]


@functools.lru_cache(256)
def _has_name(names: tuple[str, ...], name: str) -> bool:
    return bool(matches(names, name))
