"""Low-precision copies of rows (scalar quantization), laid out for the tile.

A row x becomes z = clip((x - origin) * scale), and then its code: z rounded. Clipping never lengthens a
difference, so an outlier costs no error. Only the rounding does, and each row's is measured here.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._metrics.base import SUMS, chunk
from ..._metrics.narrow import for_kernels
from ..._runtime.compile import Array, kernel, routine
from ..._runtime.prefetch import prefetch_ahead
from ..._runtime.simd import (
    aligned_empty,
    convert,
    element,
    fma,
    maximum,
    minimum,
    put,
    rint,
    splat,
    store,
    total,
)
from ..._runtime.threads import run_tasks

TASK_ELEMENTS = 1 << 16


class Quantizer(NamedTuple):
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

    def part(self, start: int, stop: int) -> "Packed":
        """The panels of these positions. `start` is the first of a panel."""
        width = self.words.shape[2]
        first, last = start // width, -(-stop // width)
        return Packed(self.words[first:last], self.starts[start : last * width])


@routine
def encode_row(
    grid: Quantizer, coding: Coding, X: Array, row: int, codes: Array, at: int
) -> tuple[float, int]:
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
def pack_panels(
    task: int, panels: int, grid: Quantizer, coding: Coding, X: Array, rows: Array, out: Packed, errors: Array
) -> None:
    count, words, width = out.words.shape
    codes = np.empty(-(-X.shape[1] // SUMS) * SUMS, coding.dtype.dtype)
    row_words = codes.view(out.words.dtype)
    for panel in range(task * panels, min(count, (task + 1) * panels)):
        for lane in range(width):
            position = min(panel * width + lane, len(rows) - 1)
            prefetch_ahead(X, rows, position)
            error, start = encode_row(grid, coding, X, element(rows, position), codes, 0)
            put(errors, position, error)
            put(out.starts, panel * width + lane, start)
            for word in range(words):
                put(out.words, (panel * words + word) * width + lane, element(row_words, word))


def empty_packed(coding: Coding, word: Any, n: int, d: int, width: int) -> Packed:
    """Room for n rows of d codes, in panels of `width` rows."""
    count = -(-n // width)
    words = aligned_empty((count, -(-d * coding.dtype.itemsize // np.dtype(word).itemsize), width), word)
    return Packed(words, aligned_empty((count * width,), np.int32 if word == np.uint32 else word))


def pack(grid: Quantizer, coding: Coding, X: Array, rows: Array, out: Packed, n_jobs: int | None) -> Array:
    """Code `X[rows]` into `out`. Returns the length of each rounding error; for floats, the length of z."""
    count, _, width = out.words.shape
    panels, errors = max(1, TASK_ELEMENTS // (width * (X.shape[1] + SUMS))), np.empty(len(rows))
    args = (panels, grid, coding, for_kernels(X), rows, out, errors)
    run_tasks(pack_panels, -(-count // panels), args, work=len(rows) * (X.shape[1] + 30), n_jobs=n_jobs)
    return errors


def for_broadcast(queries: Packed) -> Packed:
    """With each 16-bit word doubled: to broadcast 32 bits is a plain load, and 16 bits is not."""
    if queries.words.dtype != np.int16:
        return queries
    return queries._replace(words=queries.words.view(np.uint16) * np.uint32(0x10001))
