"""The route that scans a low-precision copy of the rows."""

from typing import Any

from ..kernels._compile import Array
from ..kernels._metrics.narrow import for_kernels
from ..kernels._neighbors.heap import Best
from ..kernels._neighbors.scan import scan, scan_block
from ..kernels._neighbors.shortlist import Scan, ScanCosts
from ..kernels._neighbors.tile import TILE_QUERIES
from . import costs
from .codes import CodedRows, Coder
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
        self.format, self.scan_cycles = format, n * format.scan_cycles(columns)
        self.copy_bytes = n * columns * format.rows.dtype.itemsize
        coding = costs.coding(self.X, space.columns, format.words(columns))
        self.build_cycles = coding + n * costs.mapping(space.traits)

    def fixed_cycles(self, queries: int, k: int) -> float:
        seeds = (
            min(self.scan_cycles, costs.seeding(k, self.measure_cycles)) + min(k, 10) * self.measure_cycles
        )
        scans = TILE_QUERIES * -(-queries // TILE_QUERIES) * self.scan_cycles
        reading = self.copy_bytes / costs.READ_BYTES_PER_CYCLE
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

    def scan_costs(self, k: int, budget: float, share: float = 1.0) -> ScanCosts:
        """For a scan of this share of the rows."""
        seed_share = costs.seeding(k, self.measure_cycles) / (share * self.scan_cycles)
        return ScanCosts(self.screen_cycles, self.measure_cycles, float(budget), seed_share)

    def search(
        self, built: Any, Q: Array, best: Best, radius: float, budget: float, n_jobs: int | None
    ) -> Array:
        space, k = self.space, best.rows.shape[1]
        packed, bound, screen = built.encode(space.of_queries(Q, n_jobs), space.scales(Q, n_jobs), n_jobs)
        X, share = for_kernels(self.X), len(built.rows) / len(self.X)
        search = Scan(
            space.traits.metric, X, built.rows, Q, bound, screen, self.scan_costs(k, budget, share), best
        )
        cycles = share * self.scan_cycles + self.prior_effort(k)
        return scan(search, space.norm, built.panels, packed, radius, cycles=cycles, n_jobs=n_jobs)
