"""Migrations of linear and logistic models."""

from typing import Any

import numpy as np

from fastclf._core.state import State

Fields = dict[str, Any]


def upgraded(fitted: Fields, version: int, parameters: Fields) -> Fields:
    if version <= 2 and "inference" in fitted:
        return fitted | _logistic_figures(State(fitted))
    if version <= 2 and "rss" in fitted:
        return fitted | _least_squares_figures(State(fitted))
    return fitted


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
