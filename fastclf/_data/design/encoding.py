"""What a model remembers of its input's columns. Encoded columns are called terms."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from fastclf._core.coded import TermLayout, level_effects
from fastclf._core.state import State
from fastclf._data.input.cells import Kind
from fastclf.kernels._runtime.compile import Array

from .categories import REFUSED, Category
from .column_statistics import TableStatistics
from .options import DesignOptions
from .training_table import ColumnChoice

MAX_LIST_WIDTH = 1 << 24  # keeps a damaged file from asking for all the memory


@dataclass(frozen=True, eq=False)
class Encoding:
    """A column is one number unless it is among `categories` or `lists`. Columns go by their positions.

    Each column's terms stand in its place: its numbers or indicators, then any mark of missing values.
    """

    n_columns: int
    names: list[str] | None = None
    categories: dict[int, Category] = field(default_factory=dict)
    lists: dict[int, int] = field(default_factory=dict)  # their widths
    booleans: Sequence[int] = ()
    marked: frozenset[int] = frozenset()  # the columns that have a term which marks their missing values
    fills: Array | None = None  # for each term, what replaces a missing value. NaN refuses it, and None all
    source: ColumnChoice | None = None

    @classmethod
    def from_statistics(cls, statistics: TableStatistics, options: DesignOptions, table: Any = None) -> Self:
        """`table` lets an error name a row."""
        imputes, columns = options.missing == "impute", statistics.columns
        if columns is None:
            booleans = range(statistics.n_columns if statistics.is_boolean else 0)
            if statistics.totals is None:
                return cls(statistics.n_columns, booleans=booleans)
            missing = np.flatnonzero(statistics.totals.has_missing & options.is_linear)
            fills = np.insert(statistics.totals.means, missing + 1, 0.0)
            return cls(
                statistics.n_columns, booleans=booleans, marked=frozenset(missing.tolist()), fills=fills
            )

        categories: dict[int, Category] = {}
        marked, parts = set(), []
        for j, column in enumerate(columns):
            if column.is_category:
                # Without an intercept, the first category takes its part. A formula codes its own.
                has_reference = (
                    options.is_linear and not options.formula and (options.intercept or categories)
                )
                categories[j] = statistics.category(j, options, bool(has_reference), table)
                parts.append(np.zeros(categories[j].width))
            elif imputes:
                parts.append(np.zeros(1) if column.totals is None else column.totals.means)
                if options.is_linear and column.has_missing:
                    marked.add(j)
                    parts.append(np.zeros(1))
        lists = {j: column.width for j, column in enumerate(columns) if column.kind is Kind.LIST}
        flags = [j for j, column in enumerate(columns) if column.kind is Kind.BOOLEAN]
        all_fills = np.concatenate(parts) if imputes else None
        return cls(
            statistics.n_columns, statistics.names, categories, lists, flags, frozenset(marked), all_fills
        )

    @property
    def is_plain(self) -> bool:
        """Whether each column is simply one term."""
        return not (self.categories or self.lists or self.marked)

    def accepts_missing(self, position: int) -> bool:
        """Whether this column may have missing values."""
        if position in self.categories:
            return self.categories[position].missing_code != REFUSED
        return self.fills is not None and not np.isnan(self.fills[self.starts[position]])

    @property
    def positions(self) -> Sequence[int]:
        """Where each column stands in the user's table."""
        return range(self.n_columns) if self.source is None else self.source.positions

    @property
    def labels(self) -> list[str]:
        """Of the columns, as terms and formulas spell them."""
        return self.names or [f"x{j}" for j in self.positions]

    @functools.cached_property
    def position_of(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.labels)}

    @functools.cached_property
    def widths(self) -> Array:
        """The number of each column's terms."""
        widths = np.ones(self.n_columns, np.int64)
        for position, category in self.categories.items():
            widths[position] = category.width
        for position, width in self.lists.items():
            widths[position] = width
        widths[list(self.marked)] += 1
        return widths

    @functools.cached_property
    def starts(self) -> Array:
        """Each column's first term."""
        return np.cumsum(self.widths) - self.widths

    @functools.cached_property
    def origins(self) -> Array:
        """For each term, the position of the column that it comes from."""
        return np.repeat(np.arange(self.n_columns), self.widths)

    @functools.cached_property
    def n_terms(self) -> int:
        return self.n_columns if self.is_plain else int(self.widths.sum())

    @functools.cached_property
    def is_mark(self) -> Array:
        """For each term, whether it marks the missing values of a numeric column."""
        is_mark, marked = np.zeros(self.n_terms, bool), list(self.marked)
        is_mark[self.starts[marked] + self.widths[marked] - 1] = True
        return is_mark

    @functools.cached_property
    def is_indicator(self) -> Array:
        return np.isin(self.origins, list(self.categories)) | self.is_mark

    @functools.cached_property
    def layout(self) -> TermLayout:
        shares, columns = np.zeros(self.n_terms), list(self.categories)
        for position, category in self.categories.items():
            if category.shares is not None:
                start = self.starts[position]
                shares[start : start + category.width] = category.shares[category.has_reference :]
        numeric = np.flatnonzero(~self.is_indicator | self.is_mark)
        return TermLayout(numeric, self.starts[columns], self.widths[columns], shares)

    def effects(self, position: int, coef: Array) -> Array:
        """What each code of this category adds to the scores, as `level_effects` gives it."""
        return level_effects(self.layout, list(self.categories).index(position), coef)

    @property
    def terms(self) -> list[str]:
        if self.is_plain:
            return list(self.labels)
        terms = []
        for position, name in enumerate(self.labels):
            if category := self.categories.get(position):
                terms += [f"{name}[{level}]" for level in category.labels[category.has_reference :]]
            elif position in self.lists:
                terms += [f"{name}[{k}]" for k in range(self.lists[position])]
            else:
                terms.append(name)
            if position in self.marked:
                terms.append(f"{name}[missing]")
        return terms

    @functools.cached_property
    def term_columns(self) -> list[Any] | None:
        """For each term, the column to name in an error; None where that is simply its position."""
        if self.names is None and self.is_plain and self.source is None:
            return None
        return [(self.names or self.positions)[position] for position in self.origins.tolist()]

    def export(self) -> dict[str, Any]:
        return {
            "n_columns": self.n_columns,
            "names": self.names,
            "categories": [{"column": j, **category.export()} for j, category in self.categories.items()],
            "lists": [{"column": j, "width": width} for j, width in self.lists.items()],
            "booleans": np.array(self.booleans, np.int64),
            "marked": np.array(sorted(self.marked), np.int64),
            "fills": self.fills,
            "source": None if self.source is None else self.source.export(),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        n_columns = state.integer("n_columns")
        names = state.strings("names", n_columns) if state.has("names") else None
        state.require(names is None or len(set(names)) == n_columns, "repeats a column name")

        def by_column(name: str) -> dict[int, State]:
            groups = {group.integer("column"): group for group in state.groups(name)}
            state.require(
                max(groups, default=-1) < n_columns, f"names a column that is not there in {name!r}"
            )
            return dict(sorted(groups.items()))

        categories = {j: Category.restore(group) for j, group in by_column("categories").items()}
        lists = {j: group.integer("width", 1) for j, group in by_column("lists").items()}
        booleans, marked = (
            state.indices(name, (None,), n_columns).tolist() for name in ("booleans", "marked")
        )
        is_consistent = not categories.keys() & {*lists, *marked} and (state.has("fills") or not marked)
        state.require(is_consistent and sum(lists.values()) <= MAX_LIST_WIDTH, "has columns of no known kind")
        source = ColumnChoice.restore(state.group("source"), n_columns) if state.has("source") else None
        parts = (n_columns, names, categories, lists, booleans, frozenset(marked))
        shape = (cls(*parts).n_terms,)
        fills = state.array("fills", shape, np.float64, finite=False) if state.has("fills") else None
        state.require(fills is None or not np.isinf(fills).any(), "has infinity in 'fills'")
        return cls(*parts, fills, source)
