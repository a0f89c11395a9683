"""Checks of parameters, with one wording for all estimators and functions."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np


def _refuse(name: str, wanted: str, value: object) -> ValueError:
    return ValueError(f"The {name!r} parameter must be {wanted}. Got {value!r} instead.")


def check_integer(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    is_integer = type(value) is int or (isinstance(value, numbers.Integral) and not isinstance(value, bool))
    if not is_integer or value < low:
        raise _refuse(name, f"an integer of at least {low}", value)
    if value > high:
        raise _refuse(name, f"at most {high:,}", value)
    return int(value)


def check_number(name: str, value: Any, low: float, high: float = math.inf, *, ends: str = "[)") -> float:
    """`ends` says, in interval notation, which of the two limits are allowed themselves."""
    is_number = type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool))
    if not (
        is_number
        and (low <= value if ends[0] == "[" else low < value)
        and (value <= high if ends[1] == "]" else value < high)
    ):
        raise _refuse(name, f"a number in the range {ends[0]}{low:g}, {high:g}{ends[1]}", value)
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _refuse(name, "True or False", value)
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> Any:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise _refuse(name, "one of " + ", ".join(map(repr, choices)), value)
    return value


def check_threshold(threshold: Any, n_classes: int) -> float:
    """For a threshold that is not None."""
    if n_classes != 2:
        raise ValueError(f"threshold is for two classes, but there are {n_classes}. Leave it at None.")
    return check_number("threshold", threshold, 0, 1, ends="[]")


def check_list(name: str, values: Any) -> list[Any]:
    if np.ndim(values) != 1 or len(values) == 0:
        raise ValueError(
            f"The {name!r} parameter must be a list of at least one number. Got {values!r} instead."
        )
    return list(values)
