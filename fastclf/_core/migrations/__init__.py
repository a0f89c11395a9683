"""Everything that reads the files and pickles of earlier formats. The rest of fastclf knows only the present.

A migration takes the plain tree of a fitted state, and returns that of the present format. It lies below
the estimators, because a pickle reaches them through `__setstate__` without passing through `load`.
"""

import sys
from types import ModuleType
from typing import Any

from fastclf._core.state import State

from . import design, linear, neighbors

Fields = dict[str, Any]


def upgraded(fitted: Fields, version: int, parameters: Fields) -> State:
    """The fitted state of any format, with the fields that the present one requires."""
    for part in (design, linear, neighbors):
        fitted = part.upgraded(fitted, version, parameters)
    return State(fitted)


class Source(tuple[int, list[int]]):
    """The `source` in a pipeline that `select_features` returned, as formats 1 and 2 pickled it."""

    def __new__(cls, n_columns: int, positions: list[int]) -> Any:
        return n_columns, positions


def _answer_to_old_name() -> None:
    """Those pickles look for `Source` in a module that is gone."""
    sys.modules["fastclf._input"] = ModuleType("fastclf._input")
    sys.modules["fastclf._input.encoding"] = sys.modules[__name__]


_answer_to_old_name()
