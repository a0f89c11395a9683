"""Migrations of neighbours models."""

from typing import Any

import numpy as np

from fastclf._core.state import State

Fields = dict[str, Any]


def fitted_of(header: State, version: int) -> Fields:
    """A model file's fitted state. Format 2 kept the ids beside it."""
    fitted = header.value("fitted", dict)
    return fitted | {"ids": header.fields.get("ids")} if version <= 2 else fitted


def upgraded(fitted: Fields, version: int, parameters: Fields) -> Fields:
    """Formats 1 and 2 numbered only the rows that they stored, and such a model goes on doing so."""
    if version > 2 or "metric" not in fitted:
        return fitted
    state = State(fitted)
    if state.has("sparse_rows"):
        n = state.group("sparse_rows").value("starts", np.ndarray).size - 1
    else:
        n = len(state.array("rows", (None, None), finite=False))
    return fitted | {"n_given": n}
