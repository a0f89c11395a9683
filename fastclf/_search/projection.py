"""The route for wide rows with structure: scan only their leading principal components.

A projection never lengthens a difference, so any directions give a valid bound. Good ones give a tight one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..kernels._compile import Array
from ..kernels._neighbors.hits import Panels
from ..kernels._neighbors.metrics import Metric
from ..kernels._neighbors.pack import Grid, Packed
from ..kernels._neighbors.project import WIDTH, as_panels, project
from ..kernels._neighbors.screen import Screen, byte_codes
from ..kernels._neighbors.shortlist import Bound
from ..kernels._simd import FLOAT32_LANES
from .filters import (
    BYTE_QUADS,
    FLOAT_FLOOR,
    FLOATS,
    MARGIN,
    ROUNDOFF,
    Coded,
    Filter,
    Format,
    rounding_slacks,
    unit_error,
)
from .sample import MIN_SPREAD, Spread, sample_rows

MIN_COLUMNS = 128
MAX_COMPONENTS, COLUMNS_PER_COMPONENT = 128, 6  # for 16-bit codes; more pay when they are cheaper to scan
FITTED_ROWS, HELD_OUT_ROWS = 2048, 128
TRIAL_ROWS = 48
POWER_STEPS = 2
MIN_KEPT_VARIANCE = 0.7  # with less, the bound rules out too few rows


class Bytes(NamedTuple):
    """All the columns of the rows, for a `Screen`."""

    grid: Grid
    codes: Array
    worst_error: float

    @classmethod
    def of(cls, grid: Grid, X: Array, n_jobs: int | None) -> "Bytes":
        codes, errors = byte_codes(grid, X, n_jobs)
        return cls(grid, codes, float(errors.max()))

    def screen(self, Q: Array, n_jobs: int | None) -> Screen:
        codes, errors = byte_codes(self.grid, Q, n_jobs)
        slacks = rounding_slacks(self.grid, errors + self.worst_error)
        return Screen(self.codes, codes, self.grid.scale * MARGIN, slacks)


class Projected(NamedTuple):
    grid: Grid
    directions: Array  # in panels
    norm: float  # no difference grows by more than this factor
    error: float  # of a projected row, relative to the row's length
    coded: Coded
    bytes: Bytes

    @property
    def panels(self) -> Panels:
        return self.coded.panels

    def encode(self, Q: Array, n_jobs: int | None) -> tuple[Packed, Bound, Screen]:
        projected, lengths = project(self.grid, self.directions, Q, n_jobs)
        packed, inner, _ = self.coded.encode(projected, n_jobs)
        growth = (self.norm + self.error) * self.grid.scale
        slacks = 2 * self.error * lengths + FLOAT_FLOOR + growth * unit_error(self.grid)
        stretch = inner.stretch * MARGIN
        slacks = stretch * slacks + inner.slacks[: len(Q)]
        return packed, inner._replace(stretch=stretch * growth, slacks=slacks), self.bytes.screen(Q, n_jobs)


def _orthonormal(columns: Array) -> Array:
    """By Cholesky's method, far quicker than Householder's. Columns that depend on others come out short."""
    exact = columns.astype(np.float64)
    gram = exact.T @ exact
    lower = np.linalg.cholesky(gram + np.eye(len(gram)) * (1e-13 * gram.trace() + 1e-100))
    return (exact @ np.linalg.inv(lower).T).astype(np.float32)


def _leading_directions(sample: Array, count: int) -> Array:
    """Columns that nearly span the leading components, by subspace iteration.

    They are mixed at random, so that each has a like share of the variance and one grid suits them all.
    """
    scores = np.random.default_rng(0).standard_normal((len(sample), count), np.float32)
    mixture = _orthonormal(np.random.default_rng(1).standard_normal((count, count)))
    for _ in range(POWER_STEPS):
        scores = sample @ _orthonormal(sample.T @ scores)
    return _orthonormal(sample.T @ scores) @ mixture


class Projection(Filter):
    def __init__(self, metric: Metric, X: Array, format: Format, wider: "Projection | None" = None) -> None:
        """If `wider`, which has more components, keeps too little variance, this one is not tried."""
        self._wider, self._keeps_too_little = wider, False
        n, d = X.shape
        count = min(MAX_COMPONENTS, d / COLUMNS_PER_COMPONENT) * (1.5 if format is BYTE_QUADS else 1)
        self._count = WIDTH * max(1, round(count / WIDTH))
        super().__init__(metric, X, format, self._count)
        self._project_cycles = d * (2 + self._count / (1.5 * FLOAT32_LANES))
        self.copy_bytes += n * d
        self._screen_cycles = 100 + d / 2
        self.build_cycles += 2 * n * d + (n + (2 + 2 * POWER_STEPS) * FITTED_ROWS) * self._project_cycles

    def fixed_cycles(self, queries: int, k: int) -> float:
        return super().fixed_cycles(queries, k) + max(queries, 100) * self._project_cycles

    def hoped_effort(self, k: int) -> float:
        return 3 * super().hoped_effort(k)

    def foresee_effort(self, Q: Array, k: int) -> float | None:
        """Hopeless if the variance is spread evenly, which the products of a few rows already show."""
        sample = sample_rows(self.X, TRIAL_ROWS, self.normalizes)
        sample -= np.median(sample, axis=0)
        sample /= np.maximum(np.abs(sample).sum(axis=1, keepdims=True), MIN_SPREAD)
        products = np.einsum("ik,jk->ij", sample, sample)
        across = np.square(products[np.triu_indices(len(sample), 1)]).mean()
        is_even = across * self._count < (MIN_KEPT_VARIANCE * products.diagonal().mean()) ** 2
        return math.inf if is_even else None

    def build(self, n_jobs: int | None) -> Any:
        if self._wider and self._wider._keeps_too_little:
            return None
        spread = Spread.of(self.X, self.normalizes)
        grid = Grid(spread.median.copy(), 1 / spread.width, FLOATS.low, FLOATS.high, self.normalizes)
        sample = sample_rows(self.X, FITTED_ROWS + HELD_OUT_ROWS, self.normalizes)
        sample -= spread.middle
        np.clip(sample, -spread.width, spread.width, out=sample)
        sample = ((sample - sample.mean(axis=0)) * grid.scale).astype(np.float32)
        held_out, fitted = sample[:HELD_OUT_ROWS], sample[-FITTED_ROWS:]
        directions = _leading_directions(fitted, self._count)
        if np.square(held_out @ directions).sum() < MIN_KEPT_VARIANCE * np.square(held_out).sum():
            self._keeps_too_little = True
            return None
        exact = directions.astype(np.float64)
        norm = math.sqrt(np.abs(exact.T @ exact).sum(axis=1).max()) * (1 + 2 * ROUNDOFF)  # by Gershgorin
        error = 2 * (self.X.shape[1] + 2) * ROUNDOFF * norm * math.sqrt(self._count)
        panels = as_panels(directions)
        coded = Coded.of(self.format, project(grid, panels, self.X, n_jobs)[0], False, n_jobs)
        whole_rows = Bytes.of(BYTE_QUADS.grid(spread, self.normalizes), self.X, n_jobs)
        return Projected(grid, panels, norm, error, coded, whole_rows)
