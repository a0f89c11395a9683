"""Starts to fetch rows that are read in no order, which the processor cannot foresee."""

from .compile import Array, inlined
from .simd import CACHE_LINE, element, item_bytes, prefetch

PREFETCH_BYTES = 2048  # of rows that are soon to be read, so that several cache misses overlap


@inlined
def prefetch_row(X: Array, row: int) -> None:
    line = CACHE_LINE // item_bytes(X)
    for at in range(row * X.shape[1], (row + 1) * X.shape[1] + line - 1, line):
        prefetch(X, at)


@inlined
def prefetch_ahead(X: Array, rows: Array, position: int) -> None:
    """For a loop that reads `X[rows[position]]` at rising positions."""
    lead = 1 + min(16, PREFETCH_BYTES // (X.shape[1] * item_bytes(X)))
    prefetch_row(X, element(rows, min(position + lead, len(rows) - 1)))
