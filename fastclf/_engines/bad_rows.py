"""The rows of a batch that a model refuses, and the answers for the rest."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastclf._core.arrays import CellError
from fastclf._data.design import input_faults
from fastclf._data.design.design import design_of
from fastclf._data.design.input_faults import BadRows, Fault
from fastclf._data.input.tables import take_rows
from fastclf.kernels._runtime.compile import Array

Answer = TypeVar("Answer")


def group_column(model: Any) -> str | None:
    """The column that names each row's group, for a model that was fitted with `by=`."""
    return getattr(model, "_by_column", None)


def refused_rows(model: Any, X: Any) -> BadRows:
    """Those that have a cell which the model's design refuses, or a group that it cannot score."""
    codes, faults = input_faults.bad_rows(design_of(model), X, type(model).__name__)
    if (by := group_column(model)) is None:
        return BadRows(codes, faults)
    fault = Fault(by, f"Column {by!r} holds no group that the model can score.")
    return BadRows(np.where(model._unscorable_groups(X), np.int32(len(faults)), codes), [*faults, fault])


def answer_good_rows(
    answer: Callable[[Any], Answer], X: Any, find_bad: Callable[[Any], BadRows]
) -> tuple[list[Answer], BadRows | None]:
    """`answer` for runs of the good rows, in order and at least one; and the bad rows, if there are any.

    The model checks every cell anyway, so a clean batch is checked once.
    """
    try:
        return [answer(X)], None
    except CellError:
        found = find_bad(X)
    codes, faults = found.codes.copy(), list(found.faults)

    def note(error: CellError, row: int) -> None:
        codes[row] = len(faults)
        faults.append(_fault(error))

    return answer_rows(answer, X, np.flatnonzero(codes < 0), note), BadRows(codes, faults)


def answer_rows(
    answer: Callable[[Any], Answer], X: Any, rows: Array, note: Callable[[CellError, int], None]
) -> list[Answer]:
    """`answer` for runs of these rows, without those that it refuses, each of which goes to `note`.

    Some rows only the model can tell are bad, as when a power overflows, and it names one at a time. Halving
    the rest each time keeps many of them from costing a pass each.
    """
    answers, waiting = [], [rows]
    while waiting:
        rows = waiting.pop()
        try:
            answers.append(answer(take_rows(X, rows)))
        except CellError as error:
            note(error, int(rows[error.row]))
            waiting += reversed(np.array_split(np.delete(rows, error.row), 2 if len(rows) > 2 else 1))
    return answers


def _fault(error: CellError) -> Fault:
    where = "" if error.column is None else f" in column {error.column!r}"
    return Fault(error.column, f"{error.problem.rstrip(',')}{where}.")
