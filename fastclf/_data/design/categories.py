"""The levels of a categorical column, and the code that each cell gets."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastclf._core.coded import AVERAGED
from fastclf._core.state import State
from fastclf._data.input.cells import Cells
from fastclf.kernels._runtime.compile import Array

REFUSED = -3  # beside the codes of `Coded`: a cell that raises
LEVELS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Category:
    """Its slots are the `levels`, then [other] if any are `pooled`, then [missing] if training had gaps.

    Each slot has an indicator, except the first if that is the reference.
    """

    levels: list[Any]
    has_reference: bool
    pooled: list[Any] = field(default_factory=list)
    absent: list[Any] = field(default_factory=list)  # declared, but in no training row
    has_missing: bool = False
    shares: Array | None = None  # of the training rows, in each slot. Format 1 has none
    accepts_gaps: bool = False
    accepts_unknown: bool = False
    declared: list[Any] = field(default_factory=list)  # all three kinds of level, in order; not saved

    @functools.cached_property
    def labels(self) -> list[Any]:
        """Of the slots. If a real level is called "other" or "missing", the added slot takes brackets."""
        labels, taken = list(self.levels), set(map(str, self.levels))
        for label, is_used in (("other", self.pooled), ("missing", self.has_missing)):
            while label in taken:
                label = f"({label})"
            labels += [label] if is_used else []
        return labels

    @property
    def width(self) -> int:
        return len(self.levels) + bool(self.pooled) + self.has_missing - self.has_reference

    @property
    def _other_code(self) -> int:
        return len(self.levels) - self.has_reference if self.pooled else AVERAGED

    @property
    def unknown_code(self) -> int:
        return self._other_code if self.accepts_unknown else REFUSED

    @functools.cached_property
    def code_of(self) -> dict[Any, int]:
        """Of each known level, and of None, which is a gap."""
        codes = {level: slot - self.has_reference for slot, level in enumerate(self.levels)}
        gap = self.width - 1 if self.has_missing else AVERAGED if self.accepts_gaps else REFUSED
        return codes | dict.fromkeys([*self.pooled, *self.absent], self._other_code) | {None: gap}

    def lookup(self, values: list[Any]) -> Array:
        """The code of each value, and last that of a gap, so that `Factorized.positions` can index it."""
        code_of, unknown = self.code_of, self.unknown_code
        return np.array([code_of.get(value, unknown) for value in (*values, None)], np.int32)

    def codes(self, cells: Cells) -> Array:
        values, positions = cells.factorized
        lookup = self.lookup(values)
        codes = lookup.take(positions)
        if codes.min(initial=0) > REFUSED:
            return codes
        row = int(codes.argmin())
        value = [*values, None][positions[row]]
        if value is None:
            raise cells.place.gap_error([row], "a missing value")
        cure = (
            f"The model was fitted on {self.listed()}. To accept new levels, fit it with unknown='average'."
        )
        raise cells.place.error([row], f"the unknown category {value!r}", cure)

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
        saved = ("levels", "has_reference", "pooled", "absent", "has_missing", "shares")
        return {name: getattr(self, name) for name in saved}

    @classmethod
    def restore(cls, state: State, accepts_gaps: bool, accepts_unknown: bool) -> Self:
        levels, pooled, absent = (state.value(name, list) for name in ("levels", "pooled", "absent"))
        known, has_missing = [*levels, *pooled, *absent], state.value("has_missing", bool)
        slots = len(levels) + bool(pooled) + has_missing
        are_plain = all(isinstance(value, str | int | float) for value in known)
        state.require(are_plain and slots and len(known) == len(set(known)), "has unusable levels")
        has_shares = state.has("shares") or absent or accepts_gaps or accepts_unknown
        shares = state.array("shares", (slots,), np.float64) if has_shares else None
        has_reference = state.value("has_reference", bool)
        return cls(levels, has_reference, pooled, absent, has_missing, shares, accepts_gaps, accepts_unknown)
