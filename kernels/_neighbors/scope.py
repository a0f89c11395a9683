"""Which rows a search may find. Every kernel asks `admits` before it keeps a row, and none copies rows."""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.compile import Array, inlined
from .._runtime.simd import element


class Scope(NamedTuple):
    radius: float = math.inf
    allowed: Array = np.empty(0, np.uint8)  # 1 for each row that may be found; or empty, if all may
    own: Array = np.empty(0, np.int64)  # for each query, a row that it never finds; or empty
    share: float = 1.0  # of the rows that are allowed, above 0. It affects only speed

    def of_queries(self, queries: Array | slice) -> "Scope":
        return self._replace(own=self.own[queries]) if len(self.own) else self


@inlined
def allows(scope: Scope, row: int) -> bool:
    return len(scope.allowed) == 0 or element(scope.allowed, row) != 0


@inlined
def admits(scope: Scope, query: int, row: int) -> bool:
    """The radius is not tested here: a heap starts from it."""
    return allows(scope, row) & (len(scope.own) == 0 or element(scope.own, query) != row)
