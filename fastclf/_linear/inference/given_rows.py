"""The rows that a statistic is asked about, read as the fit read its own."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.targets import require_aligned
from fastclf._data.design.complete_rows import complete_rows_after_fit, counted_among, take_alongside
from fastclf._data.model import Estimator
from fastclf.kernels._runtime.compile import Array


class GivenRows(NamedTuple):
    X: Any
    alongside: dict[str, Any]  # what came with a value for each row, by the argument's name
    positions: Array | None = None  # in the user's X, if any row was dropped
    n_dropped: int = 0

    @property
    def notes(self) -> list[str]:
        rows = "row" if self.n_dropped == 1 else "rows"
        return [f"Without {self.n_dropped:,} {rows} with a missing value."] if self.n_dropped else []


def given_rows(model: Any, X: Any, **alongside: Any) -> contextlib.AbstractContextManager[GivenRows]:
    """For a fitted model with missing="drop", the complete ones."""
    require_aligned(X, **alongside)
    drops = isinstance(model, Estimator) and getattr(model, "missing", None) == "drop" and X is not None
    return only_rows(X, alongside, complete_rows_after_fit(model, X, alongside.get("y")) if drops else None)


@contextlib.contextmanager
def only_rows(X: Any, alongside: dict[str, Any], is_kept: Array | None) -> Iterator[GivenRows]:
    """Within, a bad cell gets its row in the whole."""
    if is_kept is None or is_kept.all():
        yield GivenRows(X, alongside)
        return
    if not is_kept.any():
        raise ValueError("Every row has a missing value, so missing='drop' leaves none.")
    kept = {name: take_alongside(values, is_kept, name) for name, values in alongside.items()}
    positions = np.flatnonzero(is_kept)
    with counted_among(positions):
        yield GivenRows(take_alongside(X, is_kept, "X"), kept, positions, len(is_kept) - len(positions))
