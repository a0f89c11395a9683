"""Which rows of an index a search may find, and what else a caller asks of it."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels._neighbors.scope import Scope
from fastclf.kernels._runtime.compile import Array


class Mask:
    """`allowed` is True for each row of one index that may be found. It never changes."""

    def __init__(self, allowed: Array) -> None:
        self.allowed = np.ascontiguousarray(allowed)
        self.count = int(np.count_nonzero(allowed))
        self.gathered: Any = None  # the index's copy of the allowed rows, if it has made one


class Request(NamedTuple):
    """Of a batch of queries, after which `upcoming` more are known to follow."""

    k: int
    scope: Scope = Scope()
    n_jobs: int | None = None
    upcoming: int = 0

    def of_queries(self, queries: Array | slice, upcoming: int) -> "Request":
        return Request(self.k, self.scope.of_queries(queries), self.n_jobs, upcoming)

    @property
    def kind(self) -> tuple[int, bool, int]:
        """Requests of one kind take about the same effort."""
        return self.k.bit_length(), self.scope.radius < math.inf, int(-math.log2(self.scope.share))


def scope_of(radius: float, mask: Mask | None, own: Array | None) -> Scope:
    scope = Scope(float(radius))
    if mask is not None and mask.count < len(mask.allowed):
        share = max(1, mask.count) / len(mask.allowed)
        scope = scope._replace(allowed=mask.allowed.view(np.uint8), share=share)
    return scope if own is None else scope._replace(own=np.ascontiguousarray(own, np.int64))


def among(scope: Scope, rows: Array) -> Scope:
    """The same scope, for a copy of these rising rows."""
    mask, own = Mask(scope.allowed[rows].view(bool)) if len(scope.allowed) else None, None
    if len(scope.own):
        places = np.searchsorted(rows, scope.own)
        own = np.where(rows.take(places, mode="clip") == scope.own, places, -1)
    return scope_of(scope.radius, mask, own)
