"""Migrations of what every model remembers of its input."""

from typing import Any

import numpy as np

from fastclf._core.state import State

Fields = dict[str, Any]


def upgraded(fitted: Fields, version: int, parameters: Fields) -> Fields:
    return _from_version_1(fitted, parameters) if version == 1 else fitted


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
