"""What is missing, unknown or unusable in later input, found without raising."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE, CellError, Place, exact_numbers, is_ready
from fastclf._data.formula.expressions import spelled
from fastclf._data.input.cells import Cells, NumpyCells
from fastclf.kernels._data.column_checks import all_within
from fastclf.kernels._runtime.compile import Array

from .categories import REFUSED, Category
from .design import Design
from .factors import EncodedColumns
from .rows import Rows

MAX_EXAMPLES = 5
GOOD = -1


class CellCounts(NamedTuple):
    """Of one column. `unknown` counts new levels, or cells that are no usable number, such as `examples`."""

    missing: int
    unknown: int
    examples: list[Any]


class Fault(NamedTuple):
    column: str | int | None
    reason: str


class BadRows(NamedTuple):
    """`codes` has, for each row, the position of its first fault among `faults`, or GOOD."""

    codes: Array
    faults: list[Fault]


class _Flawed(NamedTuple):
    """Cells of one column: that of `rows[i]` holds `values[which[i]]`. A missing value is None."""

    rows: Array
    which: Array
    values: list[Any]
    is_refused: bool
    described: Callable[[Any], str]


def count_cells(design: Design, X: Any, model: str) -> list[CellCounts]:
    """For each of the model's columns, whether or not the model accepts such cells."""
    counts = [CellCounts(0, 0, [])] * design.encoding.n_columns
    for j, flawed in _flawed_cells(design.rows(X, model)):
        missing, unknown, examples = counts[j]
        if flawed.values[0] is None:
            counts[j] = CellCounts(missing + len(flawed.rows), unknown, examples)
            continue
        used, first_rows = np.unique(flawed.which, return_index=True)
        more = [flawed.values[at] for at in used[np.argsort(first_rows)[:MAX_EXAMPLES]]]
        counts[j] = CellCounts(missing, unknown + len(flawed.rows), (examples + more)[:MAX_EXAMPLES])
    return counts


def bad_rows(design: Design, X: Any, model: str) -> BadRows:
    """The rows that predicting would refuse for a cell, or for a formula's function of cells.

    A product of terms that overflows is not foreseen, nor is a number that does once it is scaled.
    """
    rows, encoding = design.rows(X, model), design.encoding
    bad, labels = BadRows(np.full(len(rows), GOOD, np.int32), []), encoding.names or encoding.positions
    for j, flawed in _flawed_cells(rows):
        if flawed.is_refused:
            _record(bad, labels[j], flawed)
    for j, flawed in _undefined(design, rows, np.flatnonzero(bad.codes == GOOD)):
        _record(bad, labels[j], flawed)
    return bad


def _record(bad: BadRows, column: str | int, flawed: _Flawed) -> None:
    is_first = bad.codes[flawed.rows] == GOOD
    used, which = np.unique(flawed.which[is_first], return_inverse=True)
    bad.codes[flawed.rows[is_first]] = len(bad.faults) + which
    for at in used.tolist():
        bad.faults.append(Fault(column, f"Column {column!r} holds {flawed.described(flawed.values[at])}."))


def _flawed_cells(rows: Rows) -> Iterator[tuple[int, _Flawed]]:
    """With the position of their column, from the first to the last."""
    table, encoding = rows.table, rows.encoding
    if rows.is_sparse:
        entries = np.flatnonzero(~(abs(table.data) <= MAX_MAGNITUDE))
        entries = entries[np.argsort(table.indices[entries], kind="stable")]
        columns, starts = np.unique(table.indices[entries], return_index=True)
        for j, own in zip(columns.tolist(), np.split(entries, starts)[1:], strict=True):
            at = np.searchsorted(table.indptr, own, side="right") - 1
            found = _among_floats(table.data[own], at, encoding.accepts_missing(j))
            yield from ((j, flawed) for flawed in found)
        return
    if is_ready(table) and all_within(table, MAX_MAGNITUDE, rows.n_jobs):
        return
    for j in range(encoding.n_columns):
        cells = table.column(j) if rows.is_frame else NumpyCells(table[:, j], Place("X", [j]))
        if j in encoding.categories:
            found = _among_levels(cells, encoding.categories[j], rows.n_jobs)
        elif j in encoding.lists:
            found = _among_lists(cells, encoding.lists[j], encoding.accepts_missing(j))
        else:
            found = _among_numbers(cells, encoding.accepts_missing(j))
        yield from ((j, flawed) for flawed in found)


def _missing(rows: Array, is_accepted: bool) -> Iterator[_Flawed]:
    if len(rows):
        yield _Flawed(rows, np.zeros(len(rows), int), [None], not is_accepted, lambda _: "a missing value")


def _among_levels(cells: Cells, category: Category, n_jobs: int | None) -> Iterator[_Flawed]:
    values, positions = cells.factorize(n_jobs)
    is_known = np.array([*map(category.knows, values), False])
    if is_known[:-1].all() and positions.min(initial=0) >= 0:
        return
    is_missing = np.array([*map(category.is_missing, values), True])
    rows = np.flatnonzero(~is_known[positions])
    yield from _missing(rows[is_missing[positions[rows]]], category.missing_code != REFUSED)
    if len(rows := rows[~is_missing[positions[rows]]]):
        used, which = np.unique(positions[rows], return_inverse=True)
        unknown = [values[at] for at in used.tolist()]
        yield _Flawed(rows, which, unknown, not category.accepts_unknown, "the unknown category {!r}".format)


def _among_floats(values: Array, rows: Array, imputes: bool) -> Iterator[_Flawed]:
    """`values` are the unusable ones of these rows."""
    is_missing = np.isnan(values)
    yield from _missing(rows[is_missing], imputes)
    if not is_missing.all():
        distinct, which = np.unique(values[~is_missing], return_inverse=True)
        yield _Flawed(rows[~is_missing], which, distinct.tolist(), True, _too_large)


def _too_large(value: float) -> str:
    return "infinity" if np.isinf(value) else f"{value:.3g}, which is too large to square"


def _no_number(value: Any) -> str:
    if isinstance(value, int):
        return f"the integer {value}, which float64 cannot hold exactly"
    return f"{value!r}, which is not a number"


def _among_numbers(cells: Cells, imputes: bool) -> Iterator[_Flawed]:
    try:
        numbers = cells.numbers()
    except (CellError, TypeError):
        cells.kind()  # raises if the column's type is at fault
        values, positions = cells.distinct()
        converted, is_refused = np.full(len(values) + 1, np.nan), np.zeros(len(values) + 1, bool)
        for at, value in enumerate(values):
            try:
                converted[at] = exact_numbers(np.fromiter([value], object), cells.place)[0]
            except (CellError, TypeError):
                converted[at], is_refused[at] = 0, True
        numbers, rows = converted[positions], np.flatnonzero(is_refused[positions])
        used, which = np.unique(positions[rows], return_inverse=True)
        if len(rows):
            yield _Flawed(rows, which, [values[at] for at in used.tolist()], True, _no_number)
    if numbers.dtype.kind == "f" and not (is_ready(numbers) and all_within(numbers, MAX_MAGNITUDE, 1)):
        rows = np.flatnonzero(~(np.abs(numbers, dtype=np.float64) <= MAX_MAGNITUDE))
        yield from _among_floats(numbers[rows], rows, imputes)


def _among_lists(cells: Cells, width: int, imputes: bool) -> Iterator[_Flawed]:
    lengths = cells.flattened()[0]
    is_odd = (lengths >= 0) & (lengths != width)
    rows = np.flatnonzero(~is_odd)
    if is_odd.any():
        distinct, which = np.unique(lengths[is_odd], return_inverse=True)
        found = [f"a list of {length} values" for length in distinct]
        yield _Flawed(np.flatnonzero(is_odd), which, found, True, f"{{}}, where {width} are expected".format)
        cells = cells.take(rows)
    sizes = np.abs(cells.lists(width), dtype=np.float64)
    largest = np.fmax.reduce(sizes, axis=1)
    worst = np.where(largest > MAX_MAGNITUDE, largest, sizes.max(axis=1))
    is_unusable = ~(worst <= MAX_MAGNITUDE)
    yield from _among_floats(worst[is_unusable], rows[is_unusable], imputes)


def _undefined(design: Design, rows: Rows, good: Array) -> Iterator[tuple[int, _Flawed]]:
    """The `good` rows in which an expression of the formula has no value, under its first column."""
    products = design.formula.products if design.formula else []
    factors = {f.expression: f for product in products for f in product if f.expression[0] != "column"}
    if not factors:
        return
    rows = rows if len(good) == len(rows) else rows.take(good)
    for start, stop in rows.spans():
        columns = EncodedColumns(design.encoding, rows.read(start, stop))
        for expression, factor in factors.items():
            if len(at := np.flatnonzero(~(abs(factor.evaluated(columns)) <= MAX_MAGNITUDE))):
                reason = f"a number for which the formula's {spelled(expression)} has no finite value"
                flawed = _Flawed(good[start + at], np.zeros(len(at), int), [reason], True, str)
                yield design.encoding.position_of[factor.column], flawed
