"""The route that scans a low-precision copy of the rows."""

from typing import Any

from fastclf.kernels._metrics.narrow import for_kernels
from fastclf.kernels._neighbors.heap import Best
from fastclf.kernels._neighbors.scan.filtered import scan, scan_block
from fastclf.kernels._neighbors.scan.pack import Packed
from fastclf.kernels._neighbors.scan.shortlist import Scan, ScanCosts
from fastclf.kernels._neighbors.scope import Scope
from fastclf.kernels._runtime.compile import Array

from . import costs
from .codes import CodedQueries, CodedRows, Coder
from .compiling import CompileCost
from .formats import Format
from .routes import Route
from .sample import SAMPLE_ROWS, Spread, scattered_rows
from .space import Space


class Filter(Route):
    compiling = CompileCost(scan_block)
    screen_cycles = 0.0

    def __init__(self, space: Space, format: Format) -> None:
        super().__init__(space)
        self.measure_cycles = costs.measuring(space.traits, space.X)
        self._use(format, space.columns)

    def _use(self, format: Format, columns: int) -> None:
        """Set the costs, for coded rows of this length."""
        n, space = len(self.X), self.space
        self.format, self._columns = format, columns
        self.copy_bytes = self._scanned_bytes = n * columns * format.rows.dtype.itemsize
        coding = costs.coding(self.X, space.columns, format.words(columns))
        self.build_cycles = coding + n * costs.mapping(space.traits)

    def scan_cycles(self, queries: int) -> float:
        """For each query of a batch."""
        return len(self.X) * self.format.scan_cycles(self._columns, queries)

    def fixed_cycles(self, queries: int, k: int) -> float:
        scanning = self.scan_cycles(queries)
        seeds = min(scanning, costs.seeding(k, self.measure_cycles)) + min(k, 10) * self.measure_cycles
        scans = queries * scanning
        reading = self._scanned_bytes / costs.READ_BYTES_PER_CYCLE
        return (
            costs.CALL_CYCLES + max(reading, scans) + queries * (seeds + costs.scan_query(self.X.shape[1], k))
        )

    def prior_effort(self, k: int) -> float:
        return costs.prior_candidates(len(self.X), k, self.measure_cycles)

    def coder(self) -> Coder:
        spread = Spread.of(self.space.sample(SAMPLE_ROWS))
        return Coder(self.format, self.format.grid(spread, self.space.traits.normalizes))

    def build(self, n_jobs: int | None) -> Any:
        return CodedRows.of(self.coder(), self.space, scattered_rows(len(self.X), len(self.X)), n_jobs)

    def scan_costs(self, queries: int, k: int, budget: float, share: float = 1.0) -> ScanCosts:
        """For a scan of this share of the rows."""
        seed_share = costs.seeding(k, self.measure_cycles) / (share * self.scan_cycles(queries))
        uses_amx = self.format.uses_amx(self._columns, queries)
        return ScanCosts(self.screen_cycles, self.measure_cycles, float(budget), seed_share, uses_amx)

    def search(
        self, built: Any, Q: Array, best: Best, scope: Scope, budget: float, n_jobs: int | None
    ) -> Array:
        coded = built.encode(self.space.of_queries(Q, n_jobs), self.space.scales(Q, n_jobs), n_jobs)
        return self.scan(built.rows, built.panels, Q, coded, best, scope, budget, n_jobs)

    def scan(
        self,
        rows: Array,
        panels: Packed,
        Q: Array,
        coded: CodedQueries,
        best: Best,
        scope: Scope,
        budget: float,
        n_jobs: int | None,
    ) -> Array:
        """Like `search`, for queries that have their codes, among these rows."""
        (packed, bound, screen), space, k = coded, self.space, best.rows.shape[1]
        X, share = for_kernels(self.X), len(rows) / len(self.X)
        scan_costs = self.scan_costs(len(Q), k, budget, share)
        search = Scan(space.traits.metric, X, rows, Q, bound, screen, scan_costs, best)
        cycles = share * self.scan_cycles(len(Q)) + self.prior_effort(k)
        return scan(search, space.norm, panels, packed, scope, cycles=cycles, n_jobs=n_jobs)
