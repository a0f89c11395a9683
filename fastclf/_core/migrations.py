"""Everything that reads the files and pickles of earlier formats. The rest of fastclf knows only the present.

A migration takes the plain tree of a fitted state, and returns that of the next format. It lies here, below
the estimators, because a pickle reaches them through `__setstate__` without passing through `load`.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .state import State

Fields = dict[str, Any]


def upgraded(fitted: Fields, version: int, parameters: Fields) -> State:
    """The fitted state of any format, with the fields that the present one requires."""
    for migrate in MIGRATIONS[version - 1 :]:
        fitted = migrate(fitted, parameters)
    return State(fitted)


def _from_version_1(fitted: Fields, parameters: Fields) -> Fields:
    encoding, none = State(fitted).group("encoding"), np.empty(0, np.int64)
    additions = {
        "has_reference": encoding.value("drop_first", bool),
        "pooled": [],
        "absent": [],
        "has_missing": False,
    }
    columns = {
        "categories": [category.fields | additions for category in encoding.groups("categories")],
        "accepts_unknown": False,
        "lists": [],
        "booleans": none,
        "marked": none,
    }
    has_intercept = bool(parameters.get("fit_intercept"))
    return fitted | {"encoding": encoding.fields | columns, "has_intercept": has_intercept, "n_dropped": 0}


MIGRATIONS: list[Callable[[Fields, Fields], Fields]] = [_from_version_1]


class Source(tuple[int, list[int]]):
    """The `source` in a pipeline that `select_features` returned, as formats 1 and 2 pickled it."""

    def __new__(cls, n_columns: int, positions: list[int]) -> Any:
        return n_columns, positions


def _answer_to_old_name() -> None:
    """Those pickles look for `Source` in a module that is gone."""
    sys.modules["fastclf._input"] = ModuleType("fastclf._input")
    sys.modules["fastclf._input.encoding"] = sys.modules[__name__]


_answer_to_old_name()
