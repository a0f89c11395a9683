"""`bounds`, `positive` and `penalty_factor`: options that are given by column or term, as arrays by term."""

import difflib
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastclf._core.parameters import check_flag, check_number
from fastclf._data.design.design import Design
from fastclf.kernels._runtime.compile import Array

from .linear_model import columns_of_terms

MAX_BOUNDED_TERMS = 5000  # a fit within bounds holds a dense Hessian
TERM_PARAMETERS = ("bounds", "positive", "penalty_factor")


def _by_term(design: Design, option: str, given: Any, strict: bool) -> list[tuple[str, list[int], Any]]:
    """Each key, its terms and its value. A key that names few terms comes later, so that it prevails.

    Unless `strict`, an unknown name is passed over, as it must be where a fold lacks a level.
    """
    if not isinstance(given, Mapping):
        raise TypeError(f"{option} is a dict from columns or terms to their values. Got {given!r} instead.")
    named: dict[str, list[int]] = {}
    for term, columns in enumerate(columns_of_terms(design)):
        if len(columns) == 1:  # so a column stands for its levels or its spline, and not for its interactions
            named.setdefault(design.encoding.labels[min(columns)], []).append(term)
    named |= {term.name: term.positions.tolist() for term in design.whole_terms}
    named |= {term: [position] for position, term in enumerate(design.terms)}
    found = []
    for key, value in given.items():
        name = f"x{key}" if design.encoding.names is None and isinstance(key, numbers.Integral) else key
        if name in named:
            found.append((name, named[name], value))
        elif strict:
            close = difflib.get_close_matches(str(name), named, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The first terms are {design.terms[:8]}."
            raise ValueError(f"{option} names {key!r}, which is no column or term of the model. {hint}")
    return sorted(found, key=lambda entry: -len(entry[1]))


def penalty_factors_of(model: Any, design: Design, *, strict: bool = True) -> Array | None:
    """(terms,), or None if all are 1."""
    if (given := getattr(model, "penalty_factor", None)) is None:
        return None
    factors = np.ones(design.n_terms)
    for name, terms, value in _by_term(design, "penalty_factor", given, strict):
        factors[terms] = check_number(f"penalty_factor of {name}", value, 0, 1e100)
    return None if (factors == 1).all() else factors


def _limits(name: str, pair: Any) -> tuple[float, float]:
    if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
        raise ValueError(f"bounds gives {name!r} {pair!r}, but it must be a pair such as (0, None).")
    low = -math.inf if pair[0] is None else check_number(f"lower bound of {name}", pair[0], -math.inf)
    high = (
        math.inf if pair[1] is None else check_number(f"upper bound of {name}", pair[1], -math.inf, ends="(]")
    )
    if low > high:
        raise ValueError(f"bounds gives {name!r} a lower bound of {low:g}, above its upper one of {high:g}.")
    return low, high


def bounds_of(model: Any, design: Design, *, strict: bool = True) -> Array | None:
    """(2, terms): the least and the greatest coefficients, or None if there is no limit."""
    given, positive = (
        getattr(model, "bounds", None),
        check_flag("positive", getattr(model, "positive", False)),
    )
    if given is None and not positive:
        return None
    option = "positive=True" if given is None else "bounds"
    if design.options.degree > 1:
        raise ValueError(f"{option} cannot be combined with degree above 1. Write the terms in a formula.")
    bounds = np.repeat([[0.0 if positive else -np.inf], [np.inf]], design.n_terms, axis=1)
    for name, terms, pair in [] if given is None else _by_term(design, "bounds", given, strict):
        bounds[0, terms], bounds[1, terms] = _limits(name, pair)
    if not np.isfinite(bounds).any():
        return None
    if design.n_terms > MAX_BOUNDED_TERMS:
        raise ValueError(
            f"{option} is for at most {MAX_BOUNDED_TERMS:,} terms, but there are {design.n_terms:,}."
        )
    return bounds
