"""What a model remembers of its input's columns, and the reader that applies it to later input."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from .._memory import require_memory
from .._state import State
from ..kernels._compile import Array
from .arrays import Matrix, Place, as_array, as_csr, as_floats, check_finite, check_shape, is_ready, is_sparse

BLOCK_ELEMENTS = 1 << 21  # of a converted block: 16 MB of float64
LONG_COLUMN = 1 << 14  # rows, for which the Python around a column costs little beside its values


class WithLevels(NamedTuple):
    """A frame to fit on, with levels learned from a larger table, so that all its parts encode alike."""

    frame: Any
    levels: dict[int, list[Any]]


class Source(NamedTuple):
    """The wider table from which feature selection chose a model's columns."""

    n_columns: int
    positions: list[int]

    def export(self) -> dict[str, Any]:
        return {"n_columns": self.n_columns, "positions": np.array(self.positions, np.int64)}

    @classmethod
    def restore(cls, state: State, n_chosen: int) -> Self:
        n_columns = state.integer("n_columns", n_chosen)
        positions = state.indices("positions", (n_chosen,), n_columns)
        state.require((np.diff(positions) > 0).all(), "has positions out of order")
        return cls(n_columns, positions.tolist())


def open_table(X: Any, argument: str) -> tuple[Any, bool]:
    """`X` as an ndarray, a CSR array or a narwhals frame, and whether it is the last."""
    if type(X) is np.ndarray:
        return X, False
    if is_sparse(X):
        check_shape(X.shape, argument, allow_empty=True)
        return as_csr(X, argument), False
    if not isinstance(X, np.ndarray | list | tuple):
        from .frames import as_frame  # narwhals loads only for those who pass frames

        frame = as_frame(X.frame if isinstance(X, WithLevels) else X)
        if frame is not None:
            return frame, True
    if isinstance(X, WithLevels):
        return open_table(X.frame, argument)
    return as_array(X, argument), False


@dataclass(frozen=True)
class Encoding:
    """The columns that a model was fitted on. Encoded columns are called terms."""

    n_columns: int
    names: list[str] | None = None
    levels: dict[int, list[Any]] = field(default_factory=dict)  # by the position of each categorical column
    drop_first: bool = False
    source: Source | None = None

    @classmethod
    def learn(cls, X: Any, *, drop_first: bool = False, argument: str = "X") -> tuple[Self, "Rows"]:
        table, is_frame = open_table(X, argument)
        check_shape(table.shape, argument, allow_empty=False)
        encoding = cls(table.shape[1], drop_first=drop_first)
        if is_frame:
            from .frames import column_names, learn_levels

            levels = X.levels if isinstance(X, WithLevels) else learn_levels(table)
            encoding = cls(table.shape[1], column_names(table), dict(levels), drop_first)  # type: ignore[arg-type]
            if encoding.n_terms == 0:
                raise ValueError(f"Every column of {argument} is a category with only one level.")
        return encoding, Rows(table, is_frame, encoding, argument)

    def rows(self, X: Any, model: str, argument: str = "X") -> "Rows":
        """Later input, matched to the fitted columns by name where both have names, else by position."""
        table, is_frame = open_table(X, argument)
        if is_frame:
            from .frames import named_columns, refuse_shuffled_positions

            if self.names is None:
                refuse_shuffled_positions(table, model, argument)
            else:
                table = named_columns(table, self.names, model, argument)
        check_shape(table.shape, argument, allow_empty=True)
        if self.source is not None and table.shape[1] == self.source.n_columns:
            table = table[:, self.source.positions]
        if table.shape[1] != self.n_columns:
            raise ValueError(
                f"{argument} has {table.shape[1]} features, but {model} is expecting {self.n_columns} "
                "features as input."
            )
        if self.levels and not is_frame:
            raise TypeError(
                f"{model} was fitted on a frame with categories, so {argument} must be a frame too."
            )
        return Rows(table, is_frame, self, argument)

    @property
    def _positions(self) -> Sequence[int]:
        """Where each column stands in the user's table."""
        return range(self.n_columns) if self.source is None else self.source.positions

    @functools.cached_property
    def origins(self) -> Array:
        """For each term, the position of the column that it comes from."""
        widths = np.ones(self.n_columns, np.int64)
        for position, levels in self.levels.items():
            widths[position] = len(levels) - self.drop_first
        return np.repeat(np.arange(self.n_columns), widths)

    @functools.cached_property
    def n_terms(self) -> int:
        return self.n_columns + sum(len(levels) - self.drop_first - 1 for levels in self.levels.values())

    @property
    def is_indicator(self) -> Array:
        return np.isin(self.origins, list(self.levels))

    @property
    def terms(self) -> list[str]:
        terms = []
        for position, name in enumerate(self.names or [f"x{j}" for j in self._positions]):
            if position in self.levels:
                terms += [f"{name}[{level}]" for level in self.levels[position][self.drop_first :]]
            else:
                terms.append(name)
        return terms

    @functools.cached_property
    def term_columns(self) -> list[Any] | None:
        """For each term, the column to name in an error; None where that is simply its position."""
        if self.names is None and not self.levels and self.source is None:
            return None
        return [(self.names or self._positions)[position] for position in self.origins]

    def export(self) -> dict[str, Any]:
        categories = [{"column": position, "levels": levels} for position, levels in self.levels.items()]
        return {
            "n_columns": self.n_columns,
            "names": self.names,
            "categories": categories,
            "drop_first": self.drop_first,
            "source": None if self.source is None else self.source.export(),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        n_columns = state.integer("n_columns", 1)
        names = state.strings("names", n_columns) if state.has("names") else None
        state.require(names is None or len(set(names)) == n_columns, "repeats a column name")
        levels = {}
        for category in state.groups("categories"):
            position, values = category.integer("column"), category.value("levels", list)
            category.require(position < n_columns, "names a column that is not there")
            are_plain = all(isinstance(value, str | int | float) for value in values)
            category.require(are_plain and 0 < len(values) == len(set(values)), "has unusable levels")
            levels[position] = values
        source = Source.restore(state.group("source"), n_columns) if state.has("source") else None
        return cls(n_columns, names, levels, state.value("drop_first", bool), source)


class Rows:
    """Input of the right shape, converted on demand so that it need never be copied whole."""

    __slots__ = ("_argument", "_encoding", "_is_frame", "_table")

    def __init__(self, table: Any, is_frame: bool, encoding: Encoding, argument: str) -> None:
        self._table, self._is_frame, self._encoding, self._argument = table, is_frame, encoding, argument

    def __len__(self) -> int:
        return self._table.shape[0]

    @property
    def is_sparse(self) -> bool:
        return not self._is_frame and type(self._table) is not np.ndarray

    @property
    def needs_copy(self) -> bool:
        """Whether `read` makes new memory, and does not return the user's own."""
        return not (is_ready(self._table) or self.is_sparse)

    @property
    def has_long_columns(self) -> bool:
        """Whether the encoded columns lie one by one in the input, and are worth reading that way."""
        if len(self) < LONG_COLUMN or self.is_sparse or self._encoding.levels:
            return False
        return self._is_frame or (self._table.ndim == 2 and self.needs_copy and is_ready(self._table.T))

    def place(self, start: int = 0) -> Place:
        """For `check_finite`, on a block that starts at this row."""
        return Place(self._argument, self._encoding.term_columns, start)

    def read(
        self, start: int = 0, stop: int | None = None, *, check: bool = True, n_jobs: int | None = None
    ) -> Matrix:
        """Encoded rows, which may be the user's memory: never write to them.

        With `check=False` the caller's own pass must notice unusable values, and then call `check_finite`.
        """
        stop = len(self) if stop is None else min(stop, len(self))
        if self._is_frame:
            matrix = self._read_frame(start, stop)
        else:
            matrix = self._table if stop - start == len(self) else self._table[start:stop]
            if self.needs_copy:
                matrix = as_floats(matrix, self.place(start))
        if check:
            check_finite(matrix, self.place(start), n_jobs)
        return matrix

    def read_own(self, n_jobs: int | None) -> Matrix:
        """All the encoded rows, checked, in memory that the user does not share."""
        if self.needs_copy or self.is_sparse:
            matrix = self.read(n_jobs=n_jobs)
            return matrix.copy() if self.is_sparse else matrix
        copy = np.empty(self._table.shape, self._table.dtype)
        check_finite(self._table, self.place(), n_jobs, copy)
        return copy

    def spans(self, max_rows: int | None = None) -> Iterator[tuple[int, int]]:
        """(start, stop) of blocks to `read`: as large as `max_rows` and the cost of a copy allow."""
        n = len(self)
        height = max(1, n if max_rows is None else max_rows)
        if self.needs_copy:
            height = min(height, max(1, BLOCK_ELEMENTS // self._encoding.n_terms))
        return ((start, min(n, start + height)) for start in range(0, n, height))

    def column_blocks(self) -> Iterator[tuple[int, list[Array]]]:
        """(first row, unchecked float columns) for blocks of input that `has_long_columns`."""
        if not self._is_frame:
            yield 0, list(self._table.T)
            return
        from .frames import frame_float_type, numeric_columns

        columns, dtype = numeric_columns(self._table), frame_float_type(self._table)
        copied = sum(column.dtype != dtype or not is_ready(column) for column in columns)
        height = max(LONG_COLUMN, BLOCK_ELEMENTS // copied) if copied else len(self)
        for top in range(0, len(self), height):
            yield top, [np.require(column[top : top + height], dtype, ["C", "A"]) for column in columns]

    def _read_frame(self, start: int, stop: int) -> Array:
        from .frames import encode, frame_float_type

        encoding = self._encoding
        shape = (stop - start, encoding.n_terms)
        require_memory(
            8 * shape[0] * shape[1], f"Encoding {shape[0]:,} rows as {shape[1]:,} columns", "Use fewer."
        )
        matrix: Array = np.empty(shape, frame_float_type(self._table))
        height = max(LONG_COLUMN, BLOCK_ELEMENTS // shape[1])
        for top in range(start, stop, height):
            bottom = min(stop, top + height)
            part = self._table if bottom - top == len(self) else self._table[top:bottom, :]
            encode(part, encoding.levels, encoding.drop_first, top, matrix[top - start : bottom - start])
        return matrix
