"""What the readers of all formats share: one file, whose columns are found by name."""

import contextlib
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from fastclf._data.input.frames import INDEX_NAME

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


class TableFile:
    """A file that can be read any number of times."""

    path: Path
    names: list[str]
    has_names = True  # if not, `names` are x0, x1, ...
    n_rows: int | None = None  # if the file says
    categorical: Collection[int] = ()  # the positions of the columns that the file says are categories
    missing_name_cure = ""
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
                + self.missing_name_cure
            )
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0]

    def index_columns(self) -> list[int]:
        """The positions of the row labels that a data frame library wrote."""
        return [j for j, name in enumerate(self.names) if INDEX_NAME.fullmatch(name)]

    def expect_levels(self, positions: Sequence[int]) -> None:
        """A hint that these columns have few distinct values, and may be read as dictionary arrays."""

    def read(self, positions: list[int], height: int) -> Iterator[Any]:
        """Record batches of these columns, of at most `height` rows. Even an empty table gives one."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of open files and temporary copies."""

    @contextlib.contextmanager
    def _explaining_errors(self, *more: type[Exception]) -> Iterator[None]:
        kinds = (pa.ArrowException, OSError, EOFError, ValueError, *more)
        try:
            yield
        except kinds as error:
            raise ValueError(f"Cannot read {self.path}. {self._explain(str(error))}") from error

    def _explain(self, complaint: str) -> str:
        return "It may be cut short or corrupt: " + complaint.strip().partition("\n")[0]
