"""A low-precision copy of the rows, and the bound that makes a scan of it exact (docs/exactness.md).

Each step from a point to its code stretches a difference by at most some factor, and adds some error.
`Slack` carries those through the steps.
"""

from typing import NamedTuple, Self

import numpy as np

from fastclf.kernels._metrics.base import EPSILON
from fastclf.kernels._neighbors.scan.pack import Coding, Packed, Quantizer, empty_packed, pack
from fastclf.kernels._neighbors.scan.project import project
from fastclf.kernels._neighbors.scan.screen import (
    NO_SCREEN,
    ByteScreen,
    empty_screen_codes,
    fill_screen_codes,
)
from fastclf.kernels._neighbors.scan.shortlist import Bound
from fastclf.kernels._neighbors.scan.tile import PANEL_BYTES, TILE_QUERIES
from fastclf.kernels._runtime.compile import Array

from .formats import Format
from .space import Points, Space

ROUNDOFF = 2.0**-24  # of float32
BOUND_MARGIN = 1 + 2.0**-30  # covers the float64 rounding of a bound itself
FLOAT_FLOOR = 1e-15  # a slack whose square is far above float32's underflow


class Slack(NamedTuple):
    """Points r apart have codes within `stretch * r + as_query + as_row`, each taking its own term."""

    stretch: float
    as_query: Array | float
    as_row: Array | float

    def then(self, growth: float, as_query: Array | float, as_row: Array | float = 0.0) -> "Slack":
        growth *= BOUND_MARGIN
        return Slack(growth * self.stretch, growth * self.as_query + as_query, growth * self.as_row + as_row)

    def rounded(self, grid: Quantizer, errors: Array) -> "Slack":
        """To integer codes, with these rounding errors."""
        errors = errors * BOUND_MARGIN + 4 * EPSILON * len(grid.origin) * grid.high
        return self.then(grid.scale, errors, errors)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Of consecutive blocks of rows. Only the worst row's term is kept."""
        as_query = np.concatenate([part.as_query for part in parts])
        return cls(parts[0].stretch, as_query, max(float(np.max(part.as_row)) for part in parts))


class Projector(NamedTuple):
    grid: Quantizer
    directions: Array  # in panels
    norm: float  # no difference grows by more than this factor
    error: float  # of a projected row, relative to the row's length


class Coder(NamedTuple):
    """How points become codes: projected or not, then put on a grid; and perhaps as bytes for a screen."""

    format: Format
    grid: Quantizer
    projector: Projector | None = None
    screen_grid: Quantizer | None = None

    def encode(self, points: Points, coding: Coding, out: Packed, n_jobs: int | None) -> Slack:
        source, rows, slack = points.source, points.rows, Slack(1.0, points.errors, points.errors)
        if self.projector is not None:
            grid, directions, norm, error = self.projector
            source, lengths = project(grid, directions, source, rows, n_jobs)
            rows = np.arange(len(rows))
            slack = slack.then((norm + error) * grid.scale, 2 * error * lengths + FLOAT_FLOOR)
        return self.after_packing(slack, pack(self.grid, coding, source, rows, out, n_jobs))

    def after_packing(self, slack: Slack, errors: Array) -> Slack:
        if self.format.rows.rounds:
            return slack.rounded(self.grid, errors)
        return slack.then(self.grid.scale * (1 + 3 * ROUNDOFF), 3 * ROUNDOFF * errors + FLOAT_FLOOR)

    def encode_bytes(self, points: Points, out: Array, n_jobs: int | None) -> Slack:
        assert self.screen_grid is not None
        errors = fill_screen_codes(self.screen_grid, points.source, points.rows, out, n_jobs)
        return Slack(1.0, points.errors, points.errors).rounded(self.screen_grid, errors)

    def empty_rows(self, n: int) -> Packed:
        width = PANEL_BYTES // np.dtype(self.format.word).itemsize
        return empty_packed(self.format.rows, self.format.word, n, len(self.grid.origin), width)

    def empty_queries(self, m: int) -> Packed:
        return empty_packed(self.format.queries, self.format.word, m, len(self.grid.origin), TILE_QUERIES)


class CodedQueries(NamedTuple):
    packed: Packed
    bound: Bound
    screen: ByteScreen


class CodedRows(NamedTuple):
    """The rows of a space, ready to scan. Everything is indexed by position, and `rows` says whose it is."""

    coder: Coder
    rows: Array
    panels: Packed
    slack: Slack
    screen: Array
    screen_slack: Slack | None

    @classmethod
    def of(cls, coder: Coder, space: Space, rows: Array, n_jobs: int | None) -> Self:
        """Every prefix of `rows` should be a fair sample of them."""
        n, has_screen = len(rows), coder.screen_grid is not None
        panels = coder.empty_rows(n)
        screen = empty_screen_codes(n, space.columns) if has_screen else NO_SCREEN.rows
        slacks, screen_slacks = [], []
        for start, points in space.blocks(rows, n_jobs):
            stop = start + len(points.rows)
            slack = coder.encode(points, coder.format.rows, panels.part(start, stop), n_jobs)
            slacks.append(Slack.join([slack]))
            if has_screen:
                screen_slacks.append(Slack.join([coder.encode_bytes(points, screen[start:stop], n_jobs)]))
        screen_slack = Slack.join(screen_slacks) if has_screen else None
        return cls(coder, rows, panels, Slack.join(slacks), screen, screen_slack)

    def bound(self, scales: Array, as_query: Array | float) -> Bound:
        """What turns a distance from each query into a threshold on scores."""
        format, slacks = self.coder.format, np.asarray(as_query + self.slack.as_row)
        headroom = 0.0 if format.rows.rounds else 2 * (len(self.coder.grid.origin) + 4) * ROUNDOFF
        power, limit = 2 if format.rows.squares else 1, float(format.max_threshold)
        return Bound(scales, self.slack.stretch, slacks, power, float(format.factor), limit, headroom)

    def encode(self, queries: Points, scales: Array, n_jobs: int | None) -> CodedQueries:
        coder, m = self.coder, len(scales)
        packed = coder.empty_queries(m)
        bound = self.bound(scales, coder.encode(queries, coder.format.queries, packed, n_jobs).as_query)
        if self.screen_slack is None:
            return CodedQueries(packed, bound, NO_SCREEN)
        codes = empty_screen_codes(m, queries.source.shape[1])
        slacks = np.asarray(coder.encode_bytes(queries, codes, n_jobs).as_query + self.screen_slack.as_row)
        return CodedQueries(packed, bound, ByteScreen(self.screen, codes, self.screen_slack.stretch, slacks))
