"""Everything that reads the files and pickles of earlier formats. The rest of fastclf knows only the present.

A migration takes the plain tree of a fitted state, and returns that of the next format. It lies below the
estimators, because a pickle reaches them through `__setstate__` without passing through `load`.
"""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from .levels import hashed_levels
from .state import State

Fields = dict[str, Any]

AVERAGED, REFUSED = -2, -3  # as format 3 writes these codes


def upgraded(fitted: Fields, version: int, parameters: Fields) -> State:
    """The fitted state of any format, with the fields that the present one requires."""
    if version == 1:
        fitted = _from_version_1(fitted, parameters)
    return State(_from_version_2(fitted) if version <= 2 else fitted)


def fitted_of(header: State, version: int) -> Fields:
    """A model file's fitted state. Format 2 kept the ids beside it."""
    fitted = header.value("fitted", dict)
    return fitted | {"ids": header.fields.get("ids")} if version <= 2 else fitted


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
    fitted = fitted | {"encoding": encoding.fields | {"categories": categories}}
    for mark, additions in (
        ("inference", _logistic_figures),
        ("rss", _least_squares_figures),
        ("metric", _row_count),
    ):
        if mark in fitted:
            return fitted | additions(State(fitted))
    return fitted


def _row_count(state: State) -> Fields:
    """A neighbours model numbered only the rows that it stored, and goes on doing so."""
    if state.has("sparse_rows"):
        return {"n_given": state.group("sparse_rows").value("starts", np.ndarray).size - 1}
    return {"n_given": len(state.array("rows", (None, None), finite=False))}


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


def _plain_record(equations: int, size: int, n: float) -> Fields:
    """Formats 1 and 2 did not say whether a fit had weights or an offset."""
    return {
        "n": n,
        "weights": "unknown",
        "has_offset": None,
        "covariance": "hessian",
        "n_clusters": np.empty(0, np.int64),
        "penalty": {"C": None, "l1_ratio": 0.0, "firth": False},
        "has_bounds": False,
        "converged": True,
        "aliased": np.zeros(size, bool),
        "at_limit": np.zeros(size, bool),
        "separated": np.zeros((equations, size), bool),
        "n_one_outcome": 0,
    }


def _least_squares_figures(state: State) -> Fields:
    size, n = state.value("theta", np.ndarray).shape[-1:], state.value("n", float)
    state.require(size, "has no coefficients")
    record = _plain_record(1, size[0], n)
    if state.has("lower"):
        record["aliased"][1:] = state.array("lower", size * 2, np.float64).diagonal()[1:] == 0
    kept = {
        name: state.fields.get(name) for name in ("rss", "explained", "centre", "lower", "singular", "means")
    }
    return {"record": record, "figures": kept | {"mass": n}}


def _logistic_figures(state: State) -> Fields:
    """They held the covariance in the original units, and also centred where those lose digits."""
    classes, size = len(state.array("classes", (None,))), state.array("theta", (None, None)).shape[1]
    record = _plain_record(max(1, classes - 1), size, 1.0)
    if not state.has("inference"):
        return {"record": record, "uncertainty": None}
    old = state.group("inference")
    kind, has_fractions = old.value("covariance_kind", str), old.fields.get("has_fractional_weights")
    is_sampled = old.fields.get("has_sampling_weights")
    record |= {name: old.fields.get(name) for name in ("n", "penalty", "converged", "separated")} | {
        "aliased": old.fields.get("collinear"),
        "weights": "fractional" if has_fractions else "unknown",
        "class_factors": np.full(classes, np.nan) if old.value("is_class_weighted", bool) else None,
        "covariance": "sampling" if is_sampled else "hessian" if kind == "cluster" else kind,
        "n_clusters": np.array([old.integer("n_clusters")] * (kind == "cluster"), np.int64),
    }

    def matrix(name: str) -> Fields | None:
        return (
            {"matrix": np.nan_to_num(old.array(name, (None, None), finite=False))} if old.has(name) else None
        )

    centre = old.array("centre", (size - 1,), np.float64) if old.has("centre") else np.zeros(size - 1)
    is_in_basis = old.has("centre") or not state.has("expansion")
    figures = {name: old.fields.get(name) for name in ("loss", "null_loss", "n_parameters", "means")} | {
        "coordinates": np.array([centre, np.ones(size - 1)]) if is_in_basis else None,
        "covariance": matrix("centred" if old.has("centre") else "covariance"),
        "inverse_hessian": matrix("inverse_hessian"),
    }
    return {"record": record, "uncertainty": figures}


class Source(tuple[int, list[int]]):
    """The `source` in a pipeline that `select_features` returned, as formats 1 and 2 pickled it."""

    def __new__(cls, n_columns: int, positions: list[int]) -> Any:
        return n_columns, positions


def _answer_to_old_name() -> None:
    """Those pickles look for `Source` in a module that is gone."""
    sys.modules["fastclf._input"] = ModuleType("fastclf._input")
    sys.modules["fastclf._input.encoding"] = sys.modules[__name__]


_answer_to_old_name()
