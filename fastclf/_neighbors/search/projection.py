"""The route for wide rows with structure: scan only their leading principal components.

A projection never lengthens a difference, so any directions give a valid bound. Good ones give a tight one.
More of them leave fewer candidates but take longer to scan, so a trial on a sample chooses how many.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels._neighbors.scan.pack import Quantizer
from fastclf.kernels._neighbors.scan.project import as_panels
from fastclf.kernels._neighbors.scan.shortlist import HIT_CYCLES
from fastclf.kernels._runtime.compile import Array

from . import costs
from .codes import ROUNDOFF, Coder, Projector
from .filters import Filter
from .formats import BYTE_QUADS, FLOATS, Format, formats_for
from .sample import MIN_SPREAD, SAMPLE_ROWS, Spread, far_distance
from .space import Space

MIN_COLUMNS = 128  # with fewer, a scan of bytes costs too little to repay a projection
FITTED_ROWS, HELD_OUT_ROWS = 2048, 96  # to find the directions, and to try them as queries
# A long search repays better directions. It is fitted on this share of the root of its number of pairs.
FITTED_SHARE, MAX_FITTED_VALUES = 1 / 10, 1 << 22
EVENNESS_ROWS = 48  # a thousand pairs, whose products give a mean square to within a few percent
MAX_SOLVED_COLUMNS = 512  # up to here all the components are found; beyond, an iteration finds the leading
FIRST_SUBSPACE, SUBSPACE_ITERATIONS = 192, 2
PRIOR_SHARE, MAX_SHARE = 1 / 2, 3 / 4  # of the columns, as components
MIN_UNEVENNESS = 1.5  # the columns over the dimensions that an even spread like the rows' would fill
MORE_DIRECTIONS_GAIN = 1 / 4  # the share of a search that a second, larger trial may save
COUNT_STEP = 32  # whole panels of directions on every processor
MIN_PLANNED_QUERIES = 4096  # the plan lasts, so a few first queries must not decide it
DEVIATIONS_IN_WIDTH = 7  # of the widest of many normal columns, in a sample


class Plan(NamedTuple):
    cycles: float  # for each query, with its share of the build
    format: Format
    false_positives: float  # the candidates for each row that is truly within reach
    directions: Array  # (columns, count)


def _orthonormal(columns: Array) -> Array:
    """By Cholesky's method, far quicker than Householder's. Columns that depend on others come out short."""
    exact = columns.astype(np.float64)
    gram = exact.T @ exact
    lower = np.linalg.cholesky(gram + np.eye(len(gram)) * (1e-13 * gram.trace() + 1e-100))
    return (exact @ np.linalg.inv(lower).T).astype(np.float32)


def _leading_directions(sample: Array, count: int) -> Array:
    """Columns that are nearly the leading components of centred rows, the largest first."""
    if sample.shape[1] <= MAX_SOLVED_COLUMNS:
        return np.linalg.eigh(sample.T @ sample)[1][:, : -count - 1 : -1].copy()
    scores = np.random.default_rng(0).standard_normal((len(sample), count), np.float32)
    for _ in range(SUBSPACE_ITERATIONS):
        scores = sample @ _orthonormal(sample.T @ scores)
    variances, rotation = np.linalg.eigh(scores.T @ scores)
    rotation = rotation[:, ::-1] / np.maximum(variances[::-1], 1e-20)  # so that the columns have like lengths
    return _orthonormal(sample.T @ scores @ rotation)


def _squared_distances(A: Array, B: Array) -> Array:
    squares = A @ (-2 * B.T)
    squares += np.einsum("ij,ij->i", A, A)[:, None]
    squares += np.einsum("ij,ij->i", B, B)
    return squares


def _false_positives(queries: Array, rows: Array, directions: Array) -> Iterator[tuple[Format, int, float]]:
    """For each format and count: the rows that a query's codes cannot tell from its nearest, on average."""
    reaches = np.sqrt(np.maximum(_squared_distances(queries, rows).min(axis=1, keepdims=True), 0))
    queries, rows = queries @ directions, rows @ directions
    squares = np.zeros((len(queries), len(rows)), np.float32)
    for count in range(COUNT_STEP, directions.shape[1] + 1, COUNT_STEP):
        added = slice(count - COUNT_STEP, count)
        squares = squares + _squared_distances(queries[:, added], rows[:, added])
        pairs = np.concatenate([squares.diagonal(shift) for shift in range(0, 500, 100)])
        width = max(DEVIATIONS_IN_WIDTH * math.sqrt(max(pairs.mean(), 0) / (2 * count)), MIN_SPREAD)
        spread = Spread(np.zeros(1), np.zeros(1), width, max(far_distance(pairs) / width, 0.5), False)
        for format in formats_for(2, count)[:2]:
            # Both rows' rounding errors, each of which is uniform within half a step in every column.
            slack = 2.15 * math.sqrt(count / 12) / format.grid(spread, False).scale * format.rows.rounds
            yield format, count, max(1.0, np.count_nonzero(squares <= (reaches + slack) ** 2) / len(queries))


class Projection(Filter):
    def __init__(self, space: Space, room: float) -> None:
        """Its copies of the rows may take `room` bytes."""
        self._room = room
        self._plan: Plan | None = None
        prior_count = COUNT_STEP * max(
            1, round(min(FIRST_SUBSPACE, PRIOR_SHARE * space.columns) / COUNT_STEP)
        )
        super().__init__(space, formats_for(2, prior_count)[0])
        self._use(self.format, prior_count)
        self.build_cycles += costs.finding_directions(FITTED_ROWS, space.columns, prior_count)

    def _use(self, format: Format, columns: int) -> None:
        super()._use(format, columns)
        n, d = len(self.X), self.space.columns
        self._project_cycles = costs.projecting(d, columns)
        self._has_screen = self.copy_bytes + n * d <= self._room
        self.screen_cycles = costs.screening(d) if self._has_screen else 0.0
        self.build_cycles += n * self._project_cycles
        if self._has_screen:
            self.copy_bytes += n * d
            self.build_cycles += 2 * n * d

    def fixed_cycles(self, queries: int, k: int) -> float:
        return super().fixed_cycles(queries, k) + max(queries, 100) * self._project_cycles

    def prior_effort(self, k: int) -> float:
        if self._plan is None:
            return 3 * super().prior_effort(k)
        return super().prior_effort(k) + self._false_positives_cycles(self._plan.false_positives, k)

    def _false_positives_cycles(self, false_positives: float, k: int) -> float:
        """A scan's early guesses reach about three times as many rows as it needs."""
        return min(len(self.X), false_positives * (2.5 * k + 7)) * (
            HIT_CYCLES + (self.screen_cycles or self.measure_cycles)
        )

    def _is_even(self) -> bool:
        """Whether the variance is spread evenly, which the products of a few rows already show."""
        sample = self.space.sample(EVENNESS_ROWS)
        sample -= np.median(sample, axis=0)
        sample /= np.maximum(np.abs(sample).sum(axis=1, keepdims=True), MIN_SPREAD)
        products = np.einsum("ik,jk->ij", sample, sample)
        across = np.square(products[np.triu_indices(len(sample), 1)]).mean()
        return across * self.space.columns < MIN_UNEVENNESS * products.diagonal().mean() ** 2

    def _sample(self, spread: Spread, count: int) -> tuple[Array, Array]:
        """Queries and rows, centred and in widths."""
        sample = self.space.sample(HELD_OUT_ROWS + count, slice(HELD_OUT_ROWS))
        sample -= spread.middle
        sample *= 1 / spread.width
        narrow = np.clip(sample, -1, 1, out=sample).astype(np.float32)
        narrow -= narrow.mean(axis=0)
        return narrow[:HELD_OUT_ROWS], narrow[-count:]

    def _best_plan(
        self, queries: Array, rows: Array, directions: Array, k: int, batch: int, total: float
    ) -> Plan:
        n, d = len(self.X), self.space.columns
        plans: list[Any] = []
        for format, count, false_positives in _false_positives(queries, rows, directions):
            if n * count * format.rows.dtype.itemsize <= self._room or not plans:
                building = n * costs.projecting(d, count) / total
                cycles = (
                    n * format.scan_cycles(count, batch)
                    + self._false_positives_cycles(false_positives, k)
                    + building
                )
                plans.append(Plan(cycles, format, false_positives, directions[:, :count]))
        return min(plans, key=lambda plan: plan.cycles)

    def _make_plan(self, k: int, batch: int, total: float) -> Plan:
        """For calls of `batch` queries each, and `total` in all."""
        n, d = len(self.X), self.space.columns
        spread, most = (
            Spread.of(self.space.sample(SAMPLE_ROWS)),
            int(MAX_SHARE * d) // COUNT_STEP * COUNT_STEP,
        )
        count = most if d <= MAX_SOLVED_COLUMNS else FIRST_SUBSPACE
        repaid = min(int(FITTED_SHARE * math.sqrt(n * min(total, n))), MAX_FITTED_VALUES // d)
        while True:
            tried = max(FITTED_ROWS, 10 * count)
            queries, rows = self._sample(spread, max(tried, repaid))
            directions = _leading_directions(rows, count)
            plan = self._best_plan(queries, rows[:tried], directions, k, batch, total)
            if plan.directions.shape[1] < count or count == most:
                return plan
            count = min(most, 2 * count)
            if MORE_DIRECTIONS_GAIN * plan.cycles * total < costs.finding_directions(10 * count, d, count):
                return plan

    def adopt(self, plan: Plan) -> None:
        self._use(plan.format, plan.directions.shape[1])
        self._plan = plan

    def estimate_effort(self, Q: Array, k: int, queries: int, is_lasting: bool = False) -> float | None:
        if self._plan is None:
            if self._is_even():
                return math.inf
            planned = max(queries, MIN_PLANNED_QUERIES)
            self.adopt(
                self._make_plan(k, queries, math.inf) if is_lasting else self._make_plan(k, planned, planned)
            )
        return self.prior_effort(k)

    def build(self, n_jobs: int | None) -> Any:
        return None if self._plan is None else super().build(n_jobs)  # without a plan, the variance is even

    def coder(self) -> Coder:
        """The directions are mixed at random, so that each has a like share of the variance for one grid."""
        assert self._plan is not None
        space, (_, format, _, leading) = self.space, self._plan
        count, normalizes = leading.shape[1], space.traits.normalizes
        sample = space.sample(SAMPLE_ROWS)
        spread = Spread.of(sample)
        grid = Quantizer(spread.median.copy(), 1 / spread.width, FLOATS.low, FLOATS.high, normalizes)
        directions = leading @ _orthonormal(np.random.default_rng(1).standard_normal((count, count)))
        exact = directions.astype(np.float64)
        norm = math.sqrt(np.abs(exact.T @ exact).sum(axis=1).max()) * (1 + 2 * ROUNDOFF)  # by Gershgorin
        error = 2 * (space.columns + 2) * ROUNDOFF * norm * math.sqrt(count)
        projected = np.clip((sample - grid.origin) * grid.scale, grid.low, grid.high) @ exact
        return Coder(
            format,
            format.grid(Spread.of(projected), False),
            Projector(grid, as_panels(directions), norm, error),
            BYTE_QUADS.grid(spread, normalizes) if self._has_screen else None,
        )
