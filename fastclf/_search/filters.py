"""The routes that scan a low-precision copy of the rows. docs/exactness.md derives their bounds."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..kernels._compile import Array
from ..kernels._neighbors.direct import measure_cycles
from ..kernels._neighbors.heap import Best
from ..kernels._neighbors.hits import Panels
from ..kernels._neighbors.metrics import EPSILON, Cosine, Manhattan, Metric
from ..kernels._neighbors.pack import Coding, Grid, Packed, pack
from ..kernels._neighbors.scan import scan
from ..kernels._neighbors.screen import NO_SCREEN, Screen
from ..kernels._neighbors.shortlist import HIT_CYCLES, Bound, Costs, Scan
from ..kernels._neighbors.tile import HAS_BYTE_DOT, HAS_INTEGER_STEPS, TILE_QUERIES
from ..kernels._simd import REGISTER_BYTES
from .routes import CALL_CYCLES, Route
from .sample import Spread, scattering_stride

ROUNDOFF = 2.0**-24  # of float32
MARGIN = 1 + 2.0**-30  # covers the float64 rounding of a bound itself
FLOAT_FLOOR = 1e-15  # a slack whose square is far above float32's underflow
STEP_CYCLES = 1.15 if REGISTER_BYTES == 64 else 0.6  # for one register of words against one query
MAX_PAIRED_COLUMNS = 400  # with more, scores fit 16 bits only on too coarse a grid
SEED_ROWS = 6
CACHED_BYTES = 2 << 20  # rows beyond this are mostly fetched from memory to be measured


class Format(NamedTuple):
    """How rows and queries are coded, and what a word can hold."""

    word: Any
    rows: Coding
    queries: Coding
    low: float
    high: float
    factor: float  # a score is this times the code distance, squared if the coding `squares`
    max_ceiling: float
    used: float = 1.0  # the share of the codes that the sample covers; the rest is for the tails

    def grid(self, spread: Spread, normalizes: bool) -> Grid:
        if self.rows.rounds:
            longest = math.sqrt(self.max_ceiling / self.factor) if self.rows.squares else math.inf
            origin, scale = spread.grid(self.used * (self.high - self.low), self.used * longest)
        else:
            origin, scale = spread.median.copy(), 1 / spread.width
        return Grid(origin, scale, float(self.low), float(self.high), normalizes)


def _coding(dtype: Any, squares: bool, sign: float = 1, offset: float = 0, other: float = 0) -> Coding:
    return Coding(np.empty(0, dtype), dtype != np.float32, squares, float(sign), float(offset), float(other))


BYTE_QUADS = Format(
    np.uint32, _coding(np.int8, True, other=127), _coding(np.int8, True, -1, 127), -128, 127, 0.5, 2**31 - 2
)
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
MANHATTAN_FLOATS = FLOATS._replace(rows=_coding(np.float32, False), queries=_coding(np.float32, False))
# The 16-bit scores of BYTE_PAIRS would put a projection on too coarse a grid.
PROJECTED_FORMATS = [BYTE_QUADS, SHORTS] if HAS_BYTE_DOT else [SHORTS if HAS_INTEGER_STEPS else FLOATS]


class Coded(NamedTuple):
    """Rows in one format, ready to scan."""

    format: Format
    grid: Grid
    panels: Panels
    worst_error: float

    @classmethod
    def of(cls, format: Format, X: Array, normalizes: bool, n_jobs: int | None) -> "Coded":
        grid, stride = format.grid(Spread.of(X, normalizes), normalizes), scattering_stride(len(X))
        packed = pack(grid, format.rows, format.word, X, stride, n_jobs)
        return cls(format, grid, Panels(packed.words, packed.starts, stride), float(packed.errors.max()))

    def encode(self, Q: Array, n_jobs: int | None) -> tuple[Packed, Bound, Screen]:
        """The queries' codes, and the bound that turns a distance from each into a ceiling on scores."""
        format, grid, d = self.format, self.grid, Q.shape[1]
        packed = pack(grid, format.queries, format.word, Q, None, n_jobs)
        if format.rows.rounds:
            stretch, headroom = grid.scale * MARGIN, 0.0
            slacks = rounding_slacks(grid, packed.errors + self.worst_error)
        else:
            stretch, headroom = grid.scale * (1 + 3 * ROUNDOFF), 2 * (d + 4) * ROUNDOFF
            slacks = 3 * ROUNDOFF * packed.errors + FLOAT_FLOOR + grid.scale * unit_error(grid)
        power, limit = 1 + format.rows.squares, float(format.max_ceiling)
        return packed, Bound(stretch, slacks, power, float(format.factor), limit, headroom), NO_SCREEN


def unit_error(grid: Grid) -> float:
    """Bounds the rounding in scaling a query and a row to unit length, if the grid does that."""
    return 2 * (len(grid.origin) + 8) * EPSILON * grid.normalizes


def rounding_slacks(grid: Grid, errors: Array) -> Array:
    """For integer codes, from the sum of each query's rounding error and the worst row's."""
    return errors * MARGIN + 8 * EPSILON * len(grid.origin) * grid.high + grid.scale * unit_error(grid)


class Filter(Route):
    _screen_cycles = 0.0

    def __init__(self, metric: Metric, X: Array, format: Format, columns: int | None = None) -> None:
        """`columns` is the length of a coded row, if not that of a row of X."""
        super().__init__(metric, X)
        n, d = X.shape
        row_bytes = (columns or d) * format.rows.dtype.itemsize
        word_bytes = np.dtype(format.word).itemsize
        self.format, self.normalizes = format, isinstance(metric, Cosine)
        self.copy_bytes = n * row_bytes
        self.build_cycles = 10 * CALL_CYCLES + 8000 * d + n * (70 + 1.5 * d + row_bytes / word_bytes)
        pace = 1.4 if format is MANHATTAN_FLOATS else 0.75 if format is BYTE_QUADS else 1
        steps = math.ceil(row_bytes / word_bytes) * pace + 1.2
        self._scan_cycles = n * steps * STEP_CYCLES * word_bytes / REGISTER_BYTES
        fetch = (40 + d * X.itemsize / 6) if X.nbytes > CACHED_BYTES else 0
        self._measure_cycles = 40 + measure_cycles(metric, d) + fetch

    def _seed_cycles(self, k: int) -> float:
        """To spend on a first guess: about what the hits and measurements that it saves would cost."""
        return SEED_ROWS * (1 + k / 20) * (self._measure_cycles + 3 * HIT_CYCLES)

    def fixed_cycles(self, queries: int, k: int) -> float:
        d = self.X.shape[1]
        seeds = min(self._scan_cycles, self._seed_cycles(k)) + min(k, 10) * self._measure_cycles
        scans = max(self.copy_bytes / 5, TILE_QUERIES * -(-queries // TILE_QUERIES) * self._scan_cycles)
        return CALL_CYCLES + scans + queries * (seeds + 1000 + 2 * d + 20 * k * math.log2(2 + k))

    def hoped_effort(self, k: int) -> float:
        measured = 1.5 * k + 3 * math.log(2 + len(self.X) / 64)
        return measured * (self._measure_cycles + 2.5 * HIT_CYCLES)

    def build(self, n_jobs: int | None) -> Any:
        return Coded.of(self.format, self.X, self.normalizes, n_jobs)

    def search(
        self, built: Any, Q: Array, best: Best, radius: float, budget: float, n_jobs: int | None
    ) -> Array:
        packed, bound, screen = built.encode(Q, n_jobs)
        k = best.rows.shape[1]
        seed_share = self._seed_cycles(k) / self._scan_cycles
        costs = Costs(self._screen_cycles, self._measure_cycles, float(budget), seed_share)
        search = Scan(self.metric, self.X, Q, bound, screen, costs, best)
        cycles = self._scan_cycles + self.hoped_effort(k)
        return scan(search, built.panels, packed, radius, cycles=cycles, n_jobs=n_jobs)


def formats_for(metric: Metric, columns: int) -> list[Format]:
    """From the quickest to the most precise."""
    if not HAS_INTEGER_STEPS:  # their portable forms take more instructions than float32
        return [MANHATTAN_FLOATS if isinstance(metric, Manhattan) else FLOATS]
    if isinstance(metric, Manhattan):
        return [MANHATTAN_BYTES, MANHATTAN_FLOATS]
    if HAS_BYTE_DOT:
        return [BYTE_QUADS, SHORTS, FLOATS]
    return [BYTE_PAIRS, SHORTS, FLOATS] if columns <= MAX_PAIRED_COLUMNS else [SHORTS, FLOATS]
