"""The ways to answer a query, and what each is expected to cost. Costs are rough cycles of one core."""

import math
from typing import Any

import numpy as np

from ..kernels._compile import Array
from ..kernels._neighbors import tree_build
from ..kernels._neighbors.direct import direct_cycles, search_directly
from ..kernels._neighbors.heap import Best, empty_best
from ..kernels._neighbors.metrics import Metric
from ..kernels._neighbors.tree_search import search_tree
from .sample import dimension_exceeds, scattered_rows

CALL_CYCLES = 100_000  # of the Python around a search
TRIAL_ROWS = (512, 4096)  # the least and most rows of the tree that is built to judge a whole one
TRIAL_QUERIES = 24
SURE_TREE_COLUMNS = 4  # up to here, a tree needs no trial


class Route:
    """`build` returns a structure or None, if the data does not suit. It never changes afterwards."""

    build_cycles = 0.0
    copy_bytes = 0  # of the structure, beside a few words for each row

    def __init__(self, metric: Metric, X: Array) -> None:
        self.metric, self.X = metric, X

    def fixed_cycles(self, queries: int, k: int) -> float:
        """The part of a batch's cost that does not depend on the values in it."""
        return CALL_CYCLES

    def hoped_effort(self, k: int) -> float:
        """The rest of one query's cost, on data that suits the route."""
        return 0.0

    def foresee_effort(self, Q: Array, k: int) -> float | None:
        """A better guess than `hoped_effort`, if one can be had for much less than a build."""
        return None

    def build(self, n_jobs: int | None) -> Any:
        return ()

    def search(
        self, built: Any, Q: Array, best: Best, radius: float, budget: float, n_jobs: int | None
    ) -> Array | float:
        """Fill `best`, and return the mean effort, or each query's: infinite where it is unanswered.

        A query may give up once its effort passes `budget`.
        """
        raise NotImplementedError


class Direct(Route):
    def fixed_cycles(self, queries: int, k: int) -> float:
        read = self.X.nbytes / 5
        return max(read, queries * direct_cycles(self.metric, self.X, queries, k))

    def search(
        self, built: Any, Q: Array, best: Best, radius: float, budget: float, n_jobs: int | None
    ) -> float:
        search_directly(self.metric, self.X, Q, radius, best, n_jobs)
        return 0.0


class KdTree(Route):
    def __init__(self, metric: Metric, X: Array) -> None:
        super().__init__(metric, X)
        self.build_cycles = 5 * CALL_CYCLES + tree_build.build_cycles(*X.shape)
        self.copy_bytes = X.nbytes * 5 // 4
        self._last_effort = 0.0

    def fixed_cycles(self, queries: int, k: int) -> float:
        return CALL_CYCLES / 2 + queries * (600 + 80 * k * math.log2(2 + k / 4))

    def hoped_effort(self, k: int) -> float:
        return (200 + 6 * k) * (2 + self.X.shape[1])

    def foresee_effort(self, Q: Array, k: int) -> float | None:
        """Search a tree of a sample. The more of it a query visits, the faster effort grows with the rows."""
        n, d = self.X.shape
        # A large batch can afford a larger sample, in which small clusters fill leaves of their own.
        size = min(max(n // 16, min(len(Q) // 3, n // 2), TRIAL_ROWS[0]), TRIAL_ROWS[1])
        if d <= SURE_TREE_COLUMNS:
            return None
        if dimension_exceeds(max(SURE_TREE_COLUMNS, math.log2(n) / 2), self.X):
            return math.inf  # without compiling the tree's kernels
        if n < 2 * size:
            return None
        queries, sample = np.split(self.X[scattered_rows(n, TRIAL_QUERIES + size)], [TRIAL_QUERIES])
        if len(Q) >= TRIAL_QUERIES:  # the verdict lasts, so a few odd queries must not decide it
            queries = Q[scattered_rows(len(Q), TRIAL_QUERIES)]
        trial_k = min(k, size // 128)
        tree, best = tree_build.build_tree(sample, 1), empty_best(len(queries), trial_k)
        effort = search_tree(self.metric, sample, tree, queries, math.inf, best, cycles=1, n_jobs=1)
        visited = min(1.0, effort / (size * (6 + 0.8 * d)))
        return effort * (n / size) ** (0.1 + 0.8 * visited) * (k / trial_k) ** (0.6 * (1 - visited))

    def build(self, n_jobs: int | None) -> Any:
        return tree_build.build_tree(self.X, n_jobs)

    def search(
        self, built: Any, Q: Array, best: Best, radius: float, budget: float, n_jobs: int | None
    ) -> float:
        k = best.rows.shape[1]
        cycles = max(self._last_effort, self.hoped_effort(k)) + 100 * k
        effort = search_tree(self.metric, self.X, built, Q, radius, best, cycles=cycles, n_jobs=n_jobs)
        self._last_effort = effort
        return effort
