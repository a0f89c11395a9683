"""The levels of a categorical column, and the code that each cell gets."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastclf._core.coded import AVERAGED
from fastclf._core.levels import ExactMatcher, LevelMatcher, level_key
from fastclf._core.state import State
from fastclf._data.input.cells import Cells
from fastclf.kernels._data.members import look_up
from fastclf.kernels._runtime.compile import Array

REFUSED = -3  # beside the codes of `Coded`: a cell that raises
LEVELS_SHOWN = 10

# What a model file holds.
_FLAGS = ("has_reference", "has_other", "has_missing", "is_exact")
_CODES = ("missing_code", "unknown_code")
_OTHER_FIELDS = ("levels", "hashes", "variants", "shares")


@dataclass(frozen=True, eq=False)
class Category:
    """Its slots are the `levels`, then [other] if rare ones were pooled, then [missing] if any cell was.

    Each slot has an indicator, except the first if that is the reference. A pooled level may be personal
    data, so it is never held as text. Nor is one that a categorical type declared, but no row held.
    """

    levels: list[Any]
    has_reference: bool
    has_other: bool = False
    has_missing: bool = False
    hashes: Array | None = None  # of the pooled and the absent levels, from `hashed_levels`
    variants: list[Any] = field(default_factory=list)  # other spellings of `levels` that training held
    shares: Array | None = None  # of the training rows, in each slot
    missing_code: int = REFUSED
    unknown_code: int = REFUSED
    is_exact: bool = False  # whether text must match a level in every character
    declared: list[Any] = field(default_factory=list)  # kept, pooled and absent levels, in order; not saved

    @functools.cached_property
    def labels(self) -> list[Any]:
        """Of the slots. If a real level is called "other" or "missing", the added slot takes brackets."""
        labels, taken = list(self.levels), set(map(str, self.levels))
        for label, is_used in (("other", self.has_other), ("missing", self.has_missing)):
            while label in taken:
                label = f"({label})"
            labels += [label] if is_used else []
        return labels

    @property
    def width(self) -> int:
        return len(self.levels) + self.has_other + self.has_missing - self.has_reference

    @property
    def other_code(self) -> int:
        """Of a pooled or an absent level."""
        return len(self.levels) - self.has_reference if self.has_other else AVERAGED

    @property
    def accepts_unknown(self) -> bool:
        return self.unknown_code != REFUSED

    def with_policies(self, imputes: bool, averages: bool) -> Self:
        """With the codes that `missing="impute"` and `unknown="average"` ask for."""
        missing_code = self.width - 1 if self.has_missing else AVERAGED if imputes else REFUSED
        return replace(self, missing_code=missing_code, unknown_code=self.other_code if averages else REFUSED)

    @functools.cached_property
    def matcher(self) -> LevelMatcher | ExactMatcher:
        return (ExactMatcher if self.is_exact else LevelMatcher)(self.levels, self.hashes)

    @functools.cached_property
    def code_of(self) -> dict[Any, int]:
        """Of the spellings that training held of each level, and of None. `code` knows all the others."""
        codes = {level: slot - self.has_reference for slot, level in enumerate(self.levels)}
        return codes | {value: self._matched_code(value) for value in (*self.variants, None)}

    def knows(self, value: Any) -> bool:
        return value is not None and self.matcher.find(value) is not None

    def is_missing(self, value: Any) -> bool:
        """Blank text is, as in a CSV file, unless training held it as a level."""
        return value is None or not (self.is_exact or level_key(value) or self.knows(value))

    def _matched_code(self, value: Any) -> int:
        slot = None if value is None else self.matcher.find(value)
        if slot is None:
            return self.missing_code if self.is_missing(value) else self.unknown_code
        return slot - self.has_reference if slot < len(self.levels) else self.other_code

    def code(self, value: Any) -> int:
        code = self.code_of.get(value)
        return self._matched_code(value) if code is None else code

    def lookup(self, values: list[Any]) -> Array:
        """The code of each value, and last that of a missing one, so that positions of -1 can index it."""
        codes = list(map(self.code_of.get, values := [*values, None]))
        return np.array(list(map(self.code, values)) if None in codes else codes, np.int32)

    def codes(self, cells: Cells, n_jobs: int | None = None) -> Array:
        values, positions = cells.factorize(n_jobs)
        codes = look_up(self.lookup(values), positions, n_jobs)
        if codes.min(initial=0) > REFUSED:
            return codes
        row = int(codes.argmin())
        value = [*values, None][positions[row]]
        if self.is_missing(value):
            raise cells.place.missing_error([row], "a missing value")
        hint = (
            f"The model was fitted on {self.listed()}. Correct the cell. If it is truly a new level, fit "
            "with unknown='average'."
        )
        raise cells.place.error([row], f"the unknown category {value!r}", hint)

    def codes_in(self, other: "Category") -> Array:
        """For each slot, the code that its cells get in `other`, which was learned from some of the rows."""
        added = [other.other_code] * self.has_other + [other.missing_code] * self.has_missing
        return np.maximum(np.array([*map(other.code, self.levels), *added], np.int32), AVERAGED)

    def listed(self) -> str:
        """Its first levels, for a message."""
        shown = ", ".join(map(repr, self.levels[:LEVELS_SHOWN]))
        return f"{shown}, ..." if len(self.levels) > LEVELS_SHOWN else shown

    def starting_with(self, slot: int) -> Self:
        assert self.shares is not None
        order = [slot, *range(slot), *range(slot + 1, len(self.shares))]
        return replace(
            self, levels=[self.levels[at] for at in order[: len(self.levels)]], shares=self.shares[order]
        )

    def export(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_FLAGS, *_CODES, *_OTHER_FIELDS)}

    @classmethod
    def restore(cls, state: State) -> Self:
        levels, variants = state.value("levels", list), state.value("variants", list)
        flags = {name: state.value(name, bool) for name in _FLAGS}
        codes: dict[str, Any] = {name: state.integer(name, REFUSED) for name in _CODES}
        slots, spellings = len(levels) + flags["has_other"] + flags["has_missing"], [*levels, *variants]
        are_plain = all(isinstance(value, str | int | float) for value in spellings)
        state.require(are_plain and slots and len(spellings) == len(set(spellings)), "has unusable levels")
        state.require(max(codes.values()) < slots - flags["has_reference"], "has a code of no level")
        hashes = state.array("hashes", (None,), np.uint64) if state.has("hashes") else None
        has_shares = state.has("shares") or hashes is not None or AVERAGED in codes.values()
        shares = state.array("shares", (slots,), np.float64) if has_shares else None
        return cls(levels, hashes=hashes, variants=variants, shares=shares, **flags, **codes)
