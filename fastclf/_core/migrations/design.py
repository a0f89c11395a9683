"""Migrations of what every model remembers of its input."""

from typing import Any

import numpy as np

from fastclf._core.levels import hashed_levels
from fastclf._core.state import State

Fields = dict[str, Any]

AVERAGED, REFUSED = -2, -3  # as format 3 writes these codes


def upgraded(fitted: Fields, version: int, parameters: Fields) -> Fields:
    if version == 1:
        fitted = _from_version_1(fitted, parameters)
    return _from_version_2(fitted) if version <= 2 else fitted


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


def _from_version_2(fitted: Fields) -> Fields:
    encoding = State(fitted).group("encoding")
    policies = encoding.has("fills"), encoding.value("accepts_unknown", bool)
    categories = [
        _with_hashes(category, policies[1]) | _codes(category, *policies)
        for category in encoding.groups("categories")
    ]
    return fitted | {"encoding": encoding.fields | {"categories": categories}}


def _codes(category: State, imputes: bool, averages: bool) -> Fields:
    """Format 2 held the policies for missing values and new levels, from which their codes followed."""
    after_levels = len(category.value("levels", list)) - category.value("has_reference", bool)
    has_other, has_missing = bool(category.value("pooled", list)), category.value("has_missing", bool)
    return {
        "missing_code": after_levels + has_other if has_missing else AVERAGED if imputes else REFUSED,
        "unknown_code": (after_levels if has_other else AVERAGED) if averages else REFUSED,
        "is_exact": False,
    }


def _with_hashes(category: State, averages: bool) -> Fields:
    """Format 2 held the pooled and the absent levels as text."""
    levels, pooled, absent = (category.value(name, list) for name in ("levels", "pooled", "absent"))
    are_plain = all(isinstance(value, str | int | float) for value in (*levels, *pooled, *absent))
    category.require(are_plain, "has unusable levels")
    hashes = hashed_levels(pooled + absent, levels, all_of_them=not averages)
    kept = {name: value for name, value in category.fields.items() if name not in ("pooled", "absent")}
    return kept | {"has_other": bool(pooled), "hashes": hashes if len(hashes) else None, "variants": []}
