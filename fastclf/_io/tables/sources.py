"""What the readers of all formats share: one file, whose columns are found by name."""

import contextlib
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from fastclf._data.input.frames import INDEX_NAME
from fastclf.kernels._runtime.compile import Array

BATCH_CELLS = 1 << 22  # 32 MB of float64: the few batches in hand stay small, and Python's share of each too
MIN_BATCH_ROWS, MAX_BATCH_ROWS = 64, 1 << 17
LISTED_NAMES = 12


def batch_height(cells_per_row: int) -> int:
    return max(MIN_BATCH_ROWS, min(MAX_BATCH_ROWS, BATCH_CELLS // max(1, cells_per_row)))


def folded(name: str) -> str:
    """A column's name without the differences that people do not see, or do not mean."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def listed(values: Sequence[Any]) -> str:
    return ", ".join(map(repr, values[:LISTED_NAMES])) + (", ..." if len(values) > LISTED_NAMES else "")


def numbered_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def matches(names: Sequence[str], name: str) -> list[int]:
    """Where `name` stands. Case and surrounding spaces count only where they tell two names apart."""
    found = [j for j, ours in enumerate(names) if ours == name]
    return found or [j for j, ours in enumerate(names) if folded(ours) == folded(name)]


class Request(NamedTuple):
    """What to read of a file. `numbers` and `levels` are among the `positions`, and may be ignored."""

    positions: list[int]
    height: int  # the most rows at a time
    numbers: frozenset[int] = frozenset()  # columns of text that may come as float64, where nothing is lost
    decimal: str = "."  # their decimal mark
    levels: frozenset[int] = frozenset()  # columns with few distinct values, which may come as dictionaries
    threads: int = 0  # besides the caller's


class Rows(NamedTuple):
    table: Any  # an Arrow table of the columns requested, whose names do not matter
    is_empty: Array | None = None  # which rows are lines of CSV with nothing but separators, if any is

    def slice(self, start: int, stop: int) -> "Rows":
        return Rows(self.table[start:stop], None if self.is_empty is None else self.is_empty[start:stop])

    def split(self, height: int) -> list["Rows"]:
        if len(self.table) <= height:
            return [self]
        return [self.slice(top, top + height) for top in range(0, len(self.table), height)]


class UnreadableError(ValueError):
    """A file is sound, but cannot be read without changing a value."""


class TableFile:
    """A file that can be read any number of times. Each format has a subclass."""

    path: Path
    names: list[str]
    has_names = True  # if not, `names` are x0, x1, ...
    n_rows: int | None = None  # if the file says
    may_have_decimal_commas = False  # if so, 8.100 may be eight thousand one hundred
    missing_name_hint = ""
    cell_cost = 1  # the memory of a cell as it is read, against that of a float64
    # Turns a column as it was read into the one to copy to an output. Only text files need to.
    restore: Callable[[Any], Any] | None = None

    def find(self, name: str, more_names: Sequence[str] = ()) -> int:
        """The position of a column. `more_names` follow the file's own."""
        names = [*self.names, *more_names]
        found = matches(names, name)
        if not found:
            raise ValueError(
                f"{self.path} has no column {name!r}. Its columns are {listed(names)}."
                + self.missing_name_hint
            )
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0]

    def index_columns(self) -> list[int]:
        """The positions of the row labels that a data frame library wrote."""
        return [j for j, name in enumerate(self.names) if INDEX_NAME.fullmatch(name)]

    def read(self, request: Request) -> Iterator[Rows]:
        """The rows in order. Even a file without any gives one table, for its types."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of an open file."""

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except UnreadableError:
            raise
        except (pa.ArrowException, OSError, EOFError, ValueError) as error:
            raise ValueError(f"Cannot read {self.path}. {self._explain(str(error))}") from error

    def _explain(self, complaint: str) -> str:
        return "It may be cut short or corrupt: " + complaint.strip().partition("\n")[0]
