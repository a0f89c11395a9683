"""The route for wide rows with structure: scan only their leading principal components.

A projection never lengthens a difference, so any directions give a valid bound. Good ones give a tight one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..kernels._compile import Array
from ..kernels._neighbors.metrics import Metric
from ..kernels._neighbors.pack import Grid, Packed
from ..kernels._neighbors.project import WIDTH, as_panels, project
from ..kernels._neighbors.scan import Panels
from ..kernels._neighbors.shortlist import Bound
from ..kernels._simd import FLOAT32_LANES
from .filters import FLOAT_FLOOR, FLOATS, MARGIN, ROUNDOFF, Coded, Filter, Format, unit_error
from .sample import MIN_SPREAD, Spread, sample_rows

MIN_COLUMNS = 128
FITTED_ROWS, HELD_OUT_ROWS = 2048, 128
TRIAL_ROWS = 48
POWER_STEPS = 2
MIN_KEPT_VARIANCE = 0.7  # with less, the bound rules out too few rows


class Projected(NamedTuple):
    grid: Grid
    directions: Array  # in panels
    norm: float  # no difference grows by more than this factor
    error: float  # of a projected row, relative to the row's length
    coded: Coded

    @property
    def panels(self) -> Panels:
        return self.coded.panels

    def encode(self, Q: Array, n_jobs: int | None) -> tuple[Packed, Bound]:
        projected, lengths = project(self.grid, self.directions, Q, n_jobs)
        packed, inner = self.coded.encode(projected, n_jobs)
        slacks = 2 * self.error * lengths + FLOAT_FLOOR
        growth = (self.norm + self.error) * self.grid.scale
        if self.grid.normalizes:
            slacks += growth * unit_error(Q.shape[1])
        stretch = inner.stretch * MARGIN
        slacks = stretch * slacks + inner.slacks[: len(Q)]
        return packed, inner._replace(stretch=stretch * growth, slacks=slacks)


def _leading_directions(sample: Array, count: int) -> Array:
    """Orthonormal columns that nearly span the leading components, by subspace iteration."""
    scores = np.random.default_rng(0).standard_normal((len(sample), count), np.float32)
    for _ in range(POWER_STEPS):
        scores = sample @ np.linalg.qr(sample.T @ scores)[0]
    return np.linalg.qr(sample.T @ scores)[0]


class Projection(Filter):
    def __init__(self, metric: Metric, X: Array, format: Format) -> None:
        n, d = X.shape
        self._count = WIDTH * max(1, round(min(128, d / 6) / WIDTH))
        super().__init__(metric, X, format, self._count)
        self._project_cycles = d * (2 + self._count / (1.5 * FLOAT32_LANES))
        self.build_cycles += (n + (6 + 2 * POWER_STEPS) * FITTED_ROWS) * self._project_cycles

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
        spread = Spread.of(self.X, self.normalizes)
        grid = Grid(spread.median.copy(), 1 / spread.width, FLOATS.low, FLOATS.high, self.normalizes)
        sample = sample_rows(self.X, FITTED_ROWS + HELD_OUT_ROWS, self.normalizes)
        sample -= spread.middle
        np.clip(sample, -spread.width, spread.width, out=sample)
        sample = ((sample - sample.mean(axis=0)) * grid.scale).astype(np.float32)
        held_out, fitted = sample[:HELD_OUT_ROWS], sample[-FITTED_ROWS:]
        directions = _leading_directions(fitted, self._count)
        if np.square(held_out @ directions).sum() < MIN_KEPT_VARIANCE * np.square(held_out).sum():
            return None
        exact = directions.astype(np.float64)
        norm = math.sqrt(np.abs(exact.T @ exact).sum(axis=1).max()) * (1 + 2 * ROUNDOFF)  # by Gershgorin
        error = 2 * (self.X.shape[1] + 2) * ROUNDOFF * norm * math.sqrt(self._count)
        panels = as_panels(directions)
        coded = Coded.of(self.format, project(grid, panels, self.X, n_jobs)[0], False, n_jobs)
        return Projected(grid, panels, norm, error, coded)
