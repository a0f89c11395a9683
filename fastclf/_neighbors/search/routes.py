"""The ways to answer a query, and what each is expected to cost."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels._metrics.base import Metric
from fastclf.kernels._metrics.narrow import for_kernels
from fastclf.kernels._neighbors.heap import Best, empty_best
from fastclf.kernels._neighbors.leaf import Recheck
from fastclf.kernels._neighbors.scan import bitsets
from fastclf.kernels._neighbors.scan.direct import search_directly
from fastclf.kernels._neighbors.scan.in_place import scan_in_place, search_in_place, usual_hits
from fastclf.kernels._neighbors.scan.shortlist import HIT_CYCLES
from fastclf.kernels._neighbors.scope import Scope
from fastclf.kernels._neighbors.tree.build import Tree, build_tree
from fastclf.kernels._neighbors.tree.search import MIN_SORTED_QUERIES, search_block, search_tree
from fastclf.kernels._runtime.compile import Array

from . import costs
from .compiling import CompileCost
from .sample import SAMPLE_ROWS, dimension_exceeds, scattered_rows
from .space import Space

TRIAL_ROWS = (512, 4096)  # the least and most rows of the tree that is built to judge a whole one
TRIAL_QUERIES = 24  # their mean effort need only be right to within a factor of two
DIMENSION_ROWS = 2048  # the most from which the rows' intrinsic dimension is judged
SURE_BUILD_CYCLES = 0.03  # for each pair: a tenth of the quickest scan, so a pilot can be the trial
SURE_TREE_COLUMNS = 4  # up to here, a tree needs no trial


class Route:
    """`build` returns a structure or None, if the data does not suit. It never changes afterwards."""

    build_cycles = 0.0
    copy_bytes = 0  # of the structure, beside a few words for each row
    compiling: CompileCost | None = None  # None for the route that needs the least compiled

    def __init__(self, space: Space) -> None:
        self.space, self.X = space, space.X

    def fixed_cycles(self, queries: int, k: int) -> float:
        """The part of a batch's cost that does not depend on the values in it."""
        return costs.CALL_CYCLES

    def masked_cycles(self, queries: int, k: int, share: float) -> float:
        """`fixed_cycles`, under a mask that allows this share of the rows."""
        return self.fixed_cycles(queries, k) + queries * costs.hidden_hits(len(self.X), k, share)

    def prior_effort(self, k: int) -> float:
        """The rest of one query's cost, on data that suits the route."""
        return 0.0

    def estimate_effort(self, Q: Array, k: int, queries: int, is_lasting: bool = False) -> float | None:
        """A better guess than `prior_effort`, if one can be had for much less than a build.

        `Q` is the first of so many `queries`. If the plan `is_lasting`, such batches will come without end.
        """
        return None

    def compile_cycles(self, model: object, n_jobs: int | None) -> float:
        return self.compiling.cycles(model, n_jobs) if self.compiling else 0.0

    def build(self, n_jobs: int | None) -> Any:
        return ()

    def search(
        self, built: Any, Q: Array, best: Best, scope: Scope, budget: float, n_jobs: int | None
    ) -> Array | float:
        """Fill `best`, and return the mean effort, or each query's: infinite where it is unanswered.

        A query may give up once its effort passes `budget`.
        """
        raise NotImplementedError

    def rehearse(self, built: Any, query: Array, n_jobs: int | None) -> None:
        """Compile all that `search` needs, for any number of queries of this one's type."""
        self.search(built, query, empty_best(1, 1), Scope(), math.inf, n_jobs)


class Direct(Route):
    def fixed_cycles(self, queries: int, k: int) -> float:
        reading = self.X.nbytes / costs.READ_BYTES_PER_CYCLE
        return max(reading, queries * costs.direct(self.space.traits, self.X, queries, k))

    def masked_cycles(self, queries: int, k: int, share: float) -> float:
        reading = share * self.X.nbytes / costs.READ_BYTES_PER_CYCLE
        return max(reading, queries * costs.direct(self.space.traits, self.X, queries, k, share))

    def search(
        self, built: Any, Q: Array, best: Best, scope: Scope, budget: float, n_jobs: int | None
    ) -> float:
        traits, X, (m, k) = self.space.traits, self.X, best.rows.shape
        method = costs.direct_method(traits, m, len(X), scope.share)
        cycles = costs.direct(traits, X, m, k, scope.share)
        search_directly(traits.metric, X, Q, scope, best, method=method, cycles=cycles, n_jobs=n_jobs)
        return 0.0

    def rehearse(self, built: Any, query: Array, n_jobs: int | None) -> None:
        traits = self.space.traits
        for method in {"pairs", costs.direct_method(traits, sys.maxsize, len(self.X))}:
            args = (traits.metric, self.X[:1], query, Scope(), empty_best(1, 1))
            search_directly(*args, method=method, cycles=1, n_jobs=n_jobs)


class InPlace(Route):
    """For too few queries to repay a copy of the rows."""

    build_cycles = 1.0  # nothing is built, but until it counts as built its compiling is a cost
    compiling = CompileCost(scan_in_place)

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self._hit_cycles = 2 * HIT_CYCLES + space.traits.cycles

    def fixed_cycles(self, queries: int, k: int) -> float:
        reading = self.X.nbytes / costs.READ_BYTES_PER_CYCLE
        scans = queries * costs.in_place(self.space.traits, self.X, queries)
        return costs.CALL_CYCLES + max(reading, scans) + queries * costs.keeping(len(self.X), k)

    def prior_effort(self, k: int) -> float:
        return usual_hits(len(self.X), k) * self._hit_cycles

    def search(
        self, built: Any, Q: Array, best: Best, scope: Scope, budget: float, n_jobs: int | None
    ) -> Array:
        traits, X, (m, k) = self.space.traits, self.X, best.rows.shape
        norm = self.space.norm if traits.in_place == "terms" else None
        cycles = self.fixed_cycles(m, k) / m + self.prior_effort(k)
        hits = search_in_place(traits.metric, norm, X, Q, scope, best, cycles=cycles, n_jobs=n_jobs)
        return hits * self._hit_cycles


class Bits(Route):
    """For the metrics of sets, and for any other that equals one of them between rows of 0 and 1."""

    compiling = CompileCost(bitsets.search_block)

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self.build_cycles, self.copy_bytes = costs.bit_packing(self.X), 1 + self.X.size // 8
        self._needs_binary = space.traits.bits is not space.traits.metric

    def fixed_cycles(self, queries: int, k: int) -> float:
        return costs.CALL_CYCLES + queries * costs.bit_scan(self.X, k)

    def build(self, n_jobs: int | None) -> Any:
        packed = bitsets.pack_bits(self.X, bitsets.PANEL_SETS, n_jobs)
        return None if self._needs_binary and not packed.is_binary.all() else packed

    def search(
        self, built: Any, Q: Array, best: Best, scope: Scope, budget: float, n_jobs: int | None
    ) -> Array:
        metric, queries = self.space.traits.bits, bitsets.pack_bits(Q, 1, n_jobs)
        assert metric is not None
        cycles = costs.bit_scan(self.X, best.rows.shape[1])
        bitsets.search_bitsets(metric, built, queries, scope, best, cycles=cycles, n_jobs=n_jobs)
        return np.where(self._needs_binary & ~queries.is_binary, math.inf, 0.0)


class _BuiltTree(NamedTuple):
    tree: Tree
    worst_error: float  # of its points


class KdTree(Route):
    compiling = CompileCost(search_block)

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        n, traits = len(self.X), space.traits
        self.build_cycles = costs.tree_build(n, space.columns) + n * costs.mapping(traits)
        self.copy_bytes = n * space.columns * (8 if traits.mapping else max(4, self.X.itemsize)) * 5 // 4
        self._norm: Metric = traits.metric if traits.has_leaf_kernel else space.norm
        self._last_effort = 0.0

    def fixed_cycles(self, queries: int, k: int) -> float:
        rechecks = 0 if self.space.traits.has_leaf_kernel else (2 * k + 4) * self.space.traits.cycles
        return costs.CALL_CYCLES / 2 + queries * (costs.tree_query(k) + rechecks)

    def prior_effort(self, k: int) -> float:
        return costs.prior_tree_effort(self.space.columns, k)

    def estimate_effort(self, Q: Array, k: int, queries: int, is_lasting: bool = False) -> float | None:
        """Search a tree of a sample. The more of it a query visits, the faster effort grows with the rows."""
        space, n, d = self.space, len(self.X), self.space.columns
        # A large batch can afford a larger sample, in which small clusters fill leaves of their own.
        size = min(max(n // 16, min(queries // 3, n // 2), TRIAL_ROWS[0]), TRIAL_ROWS[1])
        if d <= SURE_TREE_COLUMNS or n < SAMPLE_ROWS:
            return None
        sample = space.sample(min(DIMENSION_ROWS, max(SAMPLE_ROWS, n // 16)))
        if dimension_exceeds(max(SURE_TREE_COLUMNS, math.log2(n) / 2), sample):
            return math.inf  # without compiling the tree's kernels
        if n < 2 * size or self.build_cycles < SURE_BUILD_CYCLES * n * queries:
            return None
        own, rows = np.split(scattered_rows(n, TRIAL_QUERIES + size), [TRIAL_QUERIES])
        # The verdict lasts, so a few odd queries must not decide it.
        trial = Q[scattered_rows(len(Q), TRIAL_QUERIES)] if len(Q) >= TRIAL_QUERIES else _floats(self.X[own])
        small, trial_k = KdTree(Space(space.traits, self.X[rows])), min(k, size // 128)
        effort = small.search(small.build(1), trial, empty_best(len(trial), trial_k), Scope(), math.inf, 1)
        visited = min(1.0, effort / (size * costs.tree_visit(d)))
        # Rough exponents: near log(n) where little is visited, and near n and free of k where all is.
        return effort * (n / size) ** (0.1 + 0.8 * visited) * (k / trial_k) ** (0.6 * (1 - visited))

    def build(self, n_jobs: int | None) -> Any:
        if self.space.traits.mapping is None:
            return _BuiltTree(build_tree(_floats(self.X), n_jobs), 0.0)
        images, _, errors = self.space.of_rows(np.arange(len(self.X)), n_jobs)
        return _BuiltTree(build_tree(images, n_jobs), float(np.max(errors)))

    def search(
        self, built: Any, Q: Array, best: Best, scope: Scope, budget: float, n_jobs: int | None
    ) -> float:
        space, k, points, recheck = self.space, best.rows.shape[1], Q, None
        if not space.traits.has_leaf_kernel:
            points, _, errors = space.of_queries(Q, n_jobs)
            slacks = np.full(len(Q), built.worst_error) + errors
            recheck = Recheck(space.traits.metric, for_kernels(self.X), Q, space.scales(Q, n_jobs), slacks)
        cycles = max(self._last_effort, self.prior_effort(k)) + 100 * k
        effort = search_tree(
            self._norm, recheck, built.tree, points, scope, best, cycles=cycles, n_jobs=n_jobs
        )
        self._last_effort = effort
        return effort

    def rehearse(self, built: Any, query: Array, n_jobs: int | None) -> None:
        Q = query.repeat(MIN_SORTED_QUERIES, axis=0)
        for scope in (Scope(), Scope(radius=0.0)):
            self.search(built, Q, empty_best(len(Q), 1), scope, math.inf, n_jobs)


def _floats(X: Array) -> Array:
    return X.astype(np.promote_types(X.dtype, np.float32), copy=False)
