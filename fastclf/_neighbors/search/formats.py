"""The low-precision forms in which rows can be scanned."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels._neighbors.scan.amx import BAND, may_use_amx
from fastclf.kernels._neighbors.scan.pack import Coding, Quantizer
from fastclf.kernels._neighbors.scan.steps import (
    HAS_BYTE_DOT,
    HAS_PAIR_STEPS,
    HAS_QUAD_GAPS,
    HAS_SIGNED_QUADS,
)
from fastclf.kernels._neighbors.scan.tile import TILE_QUERIES
from fastclf.kernels._runtime.simd import REGISTER_BYTES

from . import costs
from .sample import Spread

MAX_PAIRED_COLUMNS = 400  # with more, scores fit 16 bits only on too coarse a grid


class Format(NamedTuple):
    """How rows and queries are coded, and what a word can hold."""

    word: Any
    rows: Coding
    queries: Coding
    low: float
    high: float
    factor: float  # a score is this times the code distance, squared if the coding `squares`
    max_threshold: float
    used: float = 1.0  # the share of the codes that the sample covers; the rest is for the tails
    pace: float = 1.0  # the time of a step of the tile, over the usual one

    def words(self, columns: int) -> float:
        return columns * self.rows.dtype.itemsize / np.dtype(self.word).itemsize

    def _by_tiles(self, columns: int, queries: int) -> float:
        cycles = costs.scanning(self.words(columns), np.dtype(self.word).itemsize, self.pace)
        return cycles * TILE_QUERIES * -(-queries // TILE_QUERIES)

    def _by_bands(self, columns: int, queries: int) -> float:
        return costs.scanning_by_amx(self.words(columns)) * BAND * -(-queries // BAND)

    def uses_amx(self, columns: int, queries: int) -> bool:
        is_quicker = self._by_bands(columns, queries) < self._by_tiles(columns, queries)
        return self is BYTE_QUADS and is_quicker and may_use_amx()

    def scan_cycles(self, columns: int, queries: int) -> float:
        """For one row against each query of a batch."""
        cost = self._by_bands if self.uses_amx(columns, queries) else self._by_tiles
        return cost(columns, queries) / queries

    def grid(self, spread: Spread, normalizes: bool) -> Quantizer:
        if self.rows.rounds:
            longest = math.sqrt(self.max_threshold / self.factor) if self.rows.squares else math.inf
            origin, scale = spread.grid(self.used * (self.high - self.low), self.used * longest)
        else:
            origin, scale = spread.median.copy(), 1 / spread.width
        return Quantizer(origin, scale, float(self.low), float(self.high), normalizes)


def _coding(dtype: Any, squares: bool, sign: float = 1, offset: float = 0, other: float = 0) -> Coding:
    return Coding(np.empty(0, dtype), dtype != np.float32, squares, float(sign), float(offset), float(other))


_QUAD_OFFSET = -1 if HAS_SIGNED_QUADS else 127  # brings minus a code into the range of the query's byte
_QUAD_CODINGS = _coding(np.int8, True, other=_QUAD_OFFSET), _coding(np.int8, True, -1, _QUAD_OFFSET)
_QUAD_PACE = 0.5 if REGISTER_BYTES == 64 else 0.75
BYTE_QUADS = Format(np.uint32, *_QUAD_CODINGS, -128, 127, 0.5, 2**31 - 2, pace=_QUAD_PACE)
# Two products of 180 x 90 are the most that the instruction adds without saturating.
BYTE_PAIRS = Format(
    np.int16, _coding(np.int8, True, other=90), _coding(np.int8, True, -1, 90), -90, 90, 0.5, 2**15 - 2
)
SHORTS = Format(
    np.int32, _coding(np.int16, True), _coding(np.int16, True, -1), -32767, 32767, 0.5, 2**31 - 2, 0.3
)
FLOATS = Format(np.float32, _coding(np.float32, True), _coding(np.float32, True), -1e15, 1e15, 1, 1e37)
MANHATTAN_BYTES = Format(
    np.int64, _coding(np.int8, False, 1, 128), _coding(np.int8, False, 1, 128), -128, 127, 1, 2**52
)
if HAS_QUAD_GAPS:  # in two instructions, or three
    MANHATTAN_BYTES = MANHATTAN_BYTES._replace(word=np.uint32, max_threshold=2**31 - 2, pace=1.4)
MANHATTAN_FLOATS = FLOATS._replace(
    rows=_coding(np.float32, False), queries=_coding(np.float32, False), pace=1.4
)


def formats_for(norm: int, columns: int) -> list[Format]:
    """For the Manhattan norm (1) or the Euclidean (2), from the quickest to the most precise."""
    # The portable form of an integer step takes more instructions than float32 does.
    if norm == 1:
        return [MANHATTAN_BYTES, MANHATTAN_FLOATS] if HAS_PAIR_STEPS or HAS_QUAD_GAPS else [MANHATTAN_FLOATS]
    if not HAS_PAIR_STEPS:
        return [BYTE_QUADS, FLOATS] if HAS_BYTE_DOT else [FLOATS]
    if HAS_BYTE_DOT:
        return [BYTE_QUADS, SHORTS, FLOATS]
    return [BYTE_PAIRS, SHORTS, FLOATS] if columns <= MAX_PAIRED_COLUMNS else [SHORTS, FLOATS]
