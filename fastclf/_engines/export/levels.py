"""A category's rule for recognising a cell, as tables that another engine can follow.

Each entry is a spelling that was put to the model itself, so a table never disagrees with it.
"""

import math
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.coded import AVERAGED
from fastclf._core.levels import ANY_NUMBER, level_key, loose_key
from fastclf._data.design.categories import REFUSED, Category

# The model ignores this character, but no level that holds it is an exact match.
ZERO_WIDTH_SPACE = "\u200b"
SPACES = "\t\n\r\u00a0\u2007\u2009\u202f\u3000"  # besides the plain one
LARGEST_EXACT_INTEGER = 2**53


class Levels(NamedTuple):
    """A cell's slot is its code less AVERAGED, so that slots start at 0. None is a refusal.

    A cell is looked for in `exact`; then, whatever its case and spaces, in `loose`; then by its value in
    `numbers`. Blank text is in `loose`.
    """

    column: int
    exact: dict[str, int]
    loose: dict[str, int | None]
    numbers: dict[float, int]
    missing: int | None
    unknown: int | None
    is_numeric: bool  # whether it was fitted on numbers or booleans, and not on text
    is_exact: bool  # whether text must match in every character, and so is looked for only in `exact`

    @classmethod
    def of(cls, category: Category, column: int) -> Self:
        def slot(value: Any) -> Any:
            code = category.code(value)
            return None if code == REFUSED else code - AVERAGED

        exact: dict[str, int] = {}
        numbers: dict[float, int] = {}
        loose = {"": slot("")}
        for level in (*category.levels, *category.variants):
            own = slot(level)
            if category.is_exact and isinstance(level, str):
                exact[level] = own
                continue
            for text in _spellings(level):
                if slot(text) == own:
                    exact[text.strip()] = own
                if slot(text + ZERO_WIDTH_SPACE) == own:
                    loose[" ".join(text.split())] = own
            for number in _numbers(level):  # an engine writes a float32 in its own few digits
                if slot(number) == own or (number not in category.levels and _as_float32(number) == level):
                    numbers[number] = own
        is_numeric = all(not isinstance(level, str) and _numbers(level) for level in category.levels)
        return cls(
            column, exact, loose, numbers, slot(None), slot("\0 no such level"), is_numeric, category.is_exact
        )


def _spellings(level: Any) -> Iterator[str]:
    """As engines write it: dates with or without a time, booleans as words or digits, split accents."""
    key = level_key(level) or ""
    for text in dict.fromkeys((str(level), key, key.removesuffix(" 00:00:00"))):
        yield from (text, unicodedata.normalize("NFD", text))
    yield from {"1": ["true"], "0": ["false"], "true": ["1"], "false": ["0"]}.get(key, [])
    if key.endswith("Z") and key[:1].isdigit():
        yield from (f"{key[:-1]}+00", f"{key[:-1]}+00:00")


def _as_float32(number: float) -> float:
    return float(np.float32(number))


def _numbers(level: Any) -> list[float]:
    key = level_key(level) or ""
    found = [float(text) for text in (key, loose_key(key)) if ANY_NUMBER.fullmatch(text)]
    return [number for number in found if math.isfinite(number) and abs(number) < LARGEST_EXACT_INTEGER]
