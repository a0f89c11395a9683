"""Low-precision copies of rows, laid out for the tile.

A row x becomes z = clip((x - origin) * scale), and then its code: z rounded. Clipping never lengthens a
difference, so an outlier costs no error. Only the rounding does, and each row's is measured here.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._compile import Array, inlined, kernel, routine
from .._simd import (
    convert,
    element,
    fma,
    item_bytes,
    maximum,
    minimum,
    prefetch,
    put,
    rint,
    splat,
    store,
    total,
)
from .._threads import run_tasks
from .metrics import SUMS, chunk
from .tile import PANEL_BYTES, TILE_QUERIES

TASK_ELEMENTS = 1 << 16
PREFETCH_BYTES = 2048  # of rows that are soon to be read, so that several cache misses overlap
CACHE_LINE = 64


class Grid(NamedTuple):
    origin: Array  # (d,) float64
    scale: float
    low: float
    high: float
    normalizes: bool  # rows are first scaled to unit length


class Coding(NamedTuple):
    """The stored code is the low bits of `sign * z + offset`. The tile decides whether they have a sign."""

    dtype: Array  # empty: it carries the type of a code
    rounds: bool
    squares: bool  # lengths are Euclidean, not Manhattan
    sign: float
    offset: float
    other_offset: float  # that of the codes which these will be multiplied by


class Packed(NamedTuple):
    words: Array  # (panels, words in a row, rows in a panel); the last row is repeated to fill the last panel
    starts: Array  # each row's own share of a score, in the signed type of a word
    errors: Array  # the length of each row's rounding error; for floats, the length of z


@inlined
def row_at(position: int, stride: int, n: int) -> int:
    """`position * stride % n`, without a division. The estimated quotient is out by at most one."""
    row = position * stride - int(position * (stride / n)) * n
    return row + n * (row < 0) - n * (row >= n)


@routine
def encode_row(grid: Grid, coding: Coding, X: Array, row: int, codes: Array, at: int) -> tuple[float, int]:
    """Write the row's codes from `at` on, padded to a multiple of 8. Returns its error and its start."""
    d = X.shape[1]
    unit = 1.0
    errors = squares = sums = splat(0.0, SUMS)
    if grid.normalizes:
        lengths = splat(0.0, SUMS)
        for j in range(0, d, SUMS):
            x = chunk(X, row * d + j, d - j)
            lengths = fma(x, x, lengths)
        unit = 1 / math.sqrt(total(lengths)) if total(lengths) > 0 else 0.0
    for j in range(0, d, SUMS):
        z = fma(chunk(X, row * d + j, d - j), unit, -chunk(grid.origin, j, d - j)) * grid.scale
        z = error = minimum(maximum(z, grid.low), grid.high)
        if coding.rounds:
            z = rint(z)
            error = error - z
            squares, sums = fma(z, z, squares), sums + z
            code = convert(convert(fma(z, coding.sign, coding.offset), np.int32), codes.dtype)
        else:
            code = convert(z, codes.dtype)
        errors = fma(error, error, errors) if coding.squares else errors + abs(error)
        store(codes, at + j, code)
    if not coding.squares:
        return total(errors), 0
    return math.sqrt(total(errors)), (int(total(squares)) >> 1) - int(coding.other_offset * total(sums))


@kernel
def _pack_panels(
    task: int, panels: int, grid: Grid, coding: Coding, X: Array, stride: int, out: Packed
) -> None:
    n, d = X.shape
    count, words, width = out.words.shape
    codes = np.empty(-(-d // SUMS) * SUMS, coding.dtype.dtype)
    row_words, lead = codes.view(out.words.dtype), 1 + min(16, PREFETCH_BYTES // (d * item_bytes(X)))
    for panel in range(task * panels, min(count, (task + 1) * panels)):
        for lane in range(width):
            position = panel * width + lane
            row, ahead = row_at(min(position, n - 1), stride, n), row_at(position + lead, stride, n)
            for j in range(0, d, CACHE_LINE // item_bytes(X)):
                prefetch(X, ahead * d + j)
            error, start = encode_row(grid, coding, X, row, codes, 0)
            put(out.errors, position, error)
            put(out.starts, position, start)
            for word in range(words):
                put(out.words, (panel * words + word) * width + lane, element(row_words, word))


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def pack(grid: Grid, coding: Coding, word: Any, X: Array, stride: int | None, n_jobs: int | None) -> Packed:
    """Panels of rows in the order of `row_at`; or with no stride, queries in groups of TILE_QUERIES."""
    n, d = X.shape
    word_bytes = np.dtype(word).itemsize
    width = TILE_QUERIES if stride is None else PANEL_BYTES // word_bytes
    count = -(-n // width)
    words = aligned_empty((count, -(-d * coding.dtype.itemsize // word_bytes), width), word)
    starts = aligned_empty((count * width,), np.int32 if word == np.uint32 else word)
    packed = Packed(words, starts, np.empty(count * width))
    panels = max(1, TASK_ELEMENTS // (width * (d + SUMS)))
    args = (panels, grid, coding, X, stride or 1, packed)
    run_tasks(_pack_panels, -(-count // panels), args, work=n * (d + 30), n_jobs=n_jobs)
    return packed
