"""A design from stated facts and no data, for a model that was fitted elsewhere."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fastclf._core.coded import NO_INDICATOR
from fastclf._core.levels import ExactMatcher, as_level
from fastclf.kernels._runtime.compile import Array

from .categories import REFUSED, Category
from .design import Design
from .encoding import Encoding
from .options import DesignOptions
from .scaling import Scaling
from .training_table import ColumnChoice


class GivenNumber(NamedTuple):
    """Its term is the cell, or `fill` where that is missing. The design's scaling holds the rest."""

    fill: float | None = None  # None refuses missing values
    shift: float = 0.0
    scale: float = 1.0


class GivenCategory(NamedTuple):
    """As scikit-learn's OneHotEncoder has it. None or NaN among `levels` stands for the missing values.

    Its indicators are those of the frequent levels but the dropped one, and last one for all the infrequent.
    Text is a level only if it is the same in every character.
    """

    levels: Sequence[Any]
    dropped: int | None = None  # a position among `levels`
    infrequent: Collection[int] = ()  # likewise
    fill: Any = None  # what replaces a missing value before it is looked up
    unknown: Literal["raise", "zeros", "infrequent"] = "raise"  # "infrequent" is "zeros" if none is


def given_design(
    columns: Sequence[GivenNumber | GivenCategory | None], names: Sequence[str] | None, options: DesignOptions
) -> tuple[Design, list[Array]]:
    """The design of a table with these columns, of which it ignores those that are None.

    Also, for each column, the design's terms that stand for its number, or for its indicators in turn.
    """
    used = {position: column for position, column in enumerate(columns) if column is not None}
    fills: list[float] = []
    categories, own_terms, shifts, scales = {}, [], [], []
    for j, column in enumerate(used.values()):
        if isinstance(column, GivenCategory):
            categories[j], terms = _category(column)
            number = GivenNumber(fill=0.0)
        else:
            number, terms = column, [0]
        own_terms.append(len(fills) + np.array(terms, np.int64))
        fills += [np.nan if number.fill is None else float(number.fill)] * len(terms)
        shifts += [float(number.shift)] * len(terms)
        scales += [float(number.scale)] * len(terms)
    if not fills:
        raise ValueError("The model uses no column.")
    imputes = any(isinstance(column, GivenNumber) and column.fill is not None for column in used.values())
    imputes |= any(category.missing_code != REFUSED for category in categories.values())
    encoding = Encoding(
        len(used),
        None if names is None else [str(names[position]) for position in used],
        categories,
        fills=np.array(fills) if imputes else None,
        source=ColumnChoice(len(columns), list(used)) if len(used) < len(columns) else None,
    )
    is_scaled = any(shifts) or set(scales) != {1}
    design = Design(encoding, options, Scaling(np.array(shifts), np.array(scales)) if is_scaled else None)
    terms_at = dict(zip(used, own_terms, strict=True))
    return design, [terms_at.get(position, np.empty(0, np.int64)) for position in range(len(columns))]


def _category(given: GivenCategory) -> tuple[Category, list[int]]:
    """With the code of each of the given indicators."""
    values, infrequent = list(map(as_level, given.levels)), set(given.infrequent)
    if len(set(values)) < len(values):
        raise ValueError("A category has two levels that are one here, as None and NaN are.")
    frequent = [at for at in range(len(values)) if at not in infrequent]
    if given.dropped in infrequent and frequent:
        raise ValueError("The infrequent levels cannot be the dropped ones while others are frequent.")
    # A reference comes first, and missing values last. If they are the dropped level, they need no slot.
    named = sorted((at for at in frequent if values[at] is not None), key=lambda at: at != given.dropped)
    missing = [at for at in frequent if values[at] is None and at != given.dropped]
    slots = [[at] for at in named] + [sorted(infrequent)] * bool(infrequent) + [missing] * bool(missing)
    if not slots:
        raise ValueError("A category has no level but its missing values. Drop the column.")
    has_reference = given.dropped in slots[0]
    code_at = {at: slot - has_reference for slot, members in enumerate(slots) for at in members}
    code_of = {value: code_at.get(at, NO_INDICATOR) for at, value in enumerate(values)}

    pools_unknown = given.unknown == "infrequent" and bool(infrequent)
    unknown_code = REFUSED if given.unknown == "raise" else NO_INDICATOR
    unknown_code = code_at[min(infrequent)] if pools_unknown else unknown_code
    pooled = [] if pools_unknown else [values[at] for at in infrequent if values[at] is not None]
    category = Category(
        [values[at] for at in named],
        has_reference,
        bool(infrequent),
        bool(missing),
        ExactMatcher.hashed(pooled) if pooled else None,
        shares=np.zeros(len(slots)),
        missing_code=code_of.get(as_level(given.fill), unknown_code),
        unknown_code=unknown_code,
        is_exact=True,
    )
    indicators = [code_at[at] for at in frequent if at != given.dropped]
    if infrequent and given.dropped not in infrequent:
        indicators.append(code_at[min(infrequent)])
    return category, indicators
