"""The penalty of a fit."""

import math
from typing import NamedTuple


class Penalty(NamedTuple):
    """((1 - l1_ratio) |w|² / 2 + l1_ratio |w|) / C, added to the sum of the rows' losses; or Firth's."""

    C: float = math.inf
    l1_ratio: float = 0.0
    firth: bool = False

    @property
    def shrinks(self) -> bool:
        return math.isfinite(self.C)

    @property
    def is_none(self) -> bool:
        return not (self.shrinks or self.firth)

    @property
    def is_ridge(self) -> bool:
        return self.shrinks and self.l1_ratio == 0

    @property
    def has_lasso(self) -> bool:
        return self.shrinks and self.l1_ratio > 0

    def __str__(self) -> str:
        if not self.shrinks:
            return "Firth's bias reduction" if self.firth else "maximum likelihood"
        kind = {0.0: "L2", 1.0: "L1"}.get(self.l1_ratio, f"elastic net with l1_ratio={self.l1_ratio:g}")
        return f"penalised ({kind}, C={self.C:g})"
