"""Search among dense training rows: the routes that suit a metric, under one planner."""

import functools
import math

import numpy as np

from fastclf._core.matrices import Matrix
from fastclf.kernels._data.copies import take_rows
from fastclf.kernels._metrics.narrow import for_kernels
from fastclf.kernels._neighbors.heap import NO_ROW, Best, empty_best
from fastclf.kernels._neighbors.scan import bitsets
from fastclf.kernels._neighbors.scan.direct import search_rows
from fastclf.kernels._neighbors.split import Split
from fastclf.kernels._runtime.compile import Array

from . import costs
from .distances import Distance
from .filters import Filter
from .formats import formats_for
from .graph import MIN_SCAN_CYCLES, block_count, search_graph
from .index import Index, as_dense
from .masks import Mask, Request, among, scope_of
from .merging import renumbered
from .planner import Planner, pilot_size
from .projection import FITTED_ROWS, MIN_COLUMNS, Projection
from .routes import Bits, Direct, InPlace, KdTree, Route
from .sample import scattered_rows
from .space import IMAGE_VALUES, Space

MAX_TREE_COLUMNS = 48  # with more, a tree is not even tried
MAX_FILTER_COLUMNS = 1 << 17  # the bounds on sums of float32 hold well beyond this
MIN_FILTER_ROWS = 64  # the widest panel: a scan needs a whole one to make its first guess
COPY_SHARE = 1.5  # of the rows' memory as floats, for all built routes together
BORROWED_SHARE = 0.55  # the same for rows that the model does not own, which may not fit in memory at all
MIN_BORROWED_ROOM = 256 << 20  # bytes, that nobody will miss
GRAPH_COPIES = 4  # of a filter's codes, that exist at once while they are put in another order
MAX_GATHERED_SHARE = 1 / 2  # of the rows, that a mask may allow and still have them copied


def room_for_copies(X: Array, is_borrowed: bool) -> float:
    """In bytes. There is always room for one for each value."""
    room = COPY_SHARE * X.size * max(4, X.itemsize)
    return (
        min(room, max(MIN_BORROWED_ROOM, BORROWED_SHARE * X.size * max(2, X.itemsize)))
        if is_borrowed
        else room
    )


def routes_for(space: Space, algorithm: str, room: float) -> list[Route]:
    """In the order in which they pass on the queries that they cannot answer."""
    traits, n, d = space.traits, len(space.X), space.columns
    if traits.has_tree and algorithm == "kd_tree":
        return [KdTree(space)]
    routes: list[Route] = []
    if traits.in_place is not None and space.X.itemsize >= 4:
        routes.append(InPlace(space))
    if traits.bits is not None and d <= bitsets.MAX_COLUMNS:
        routes.append(Bits(space))
    if traits.norm is not None and n >= MIN_FILTER_ROWS and d <= MAX_FILTER_COLUMNS:
        if traits.is_tight and d >= MIN_COLUMNS and n >= 2 * FITTED_ROWS:
            routes.append(Projection(space, room))
        routes += [Filter(space, format) for format in formats_for(traits.norm, d)]
    if traits.has_tree and algorithm != "brute" and d <= MAX_TREE_COLUMNS:
        routes.append(KdTree(space))
    return [*(route for route in routes if route.copy_bytes <= max(room, MIN_BORROWED_ROOM)), Direct(space)]


class DenseIndex(Index):
    """The rows are float32, float64 or of a narrow type. Borrowed ones belong to the caller or to a file."""

    def __init__(self, matrix: Array, distance: Distance, algorithm: str, is_borrowed: bool = False) -> None:
        distance.check_rows(matrix)
        super().__init__(distance.prepare(matrix), distance)
        self._traits, self._algorithm = distance.traits(self.n_columns), algorithm
        self._room = room_for_copies(matrix, is_borrowed)
        self.may_fail, self.is_borrowed = self._traits.may_fail, is_borrowed

    @functools.cached_property
    def _planner(self) -> Planner:
        return Planner(routes_for(Space(self._traits, self.matrix), self._algorithm, self._room), self._room)

    def conform(self, queries: Matrix) -> Array:
        """As floats, at least as wide as the rows, so that few kernels are compiled."""
        queries = as_dense(queries)
        self.distance.check_rows(queries)
        width = max(4, queries.itemsize, self.matrix.itemsize)
        return self.distance.prepare(queries.astype(f"f{width}", copy=False))

    def answer(self, Q: Matrix, best: Best, request: Request, mask: Mask | None = None) -> None:
        Q, (m, k), scope = self.conform(Q), best.rows.shape, request.scope
        is_prepared, queries = self._is_prepared(m, request), m + request.upcoming
        cycles = queries * costs.direct(self._traits, self.matrix, m, k, scope.share)
        if cycles < 2 * costs.CALL_CYCLES and self._algorithm != "kd_tree":  # planning would cost more
            search_rows(0, Split(m, 1, scope), self._traits.metric, for_kernels(self.matrix), Q, best)
        elif mask is not None and not is_prepared and self._repays_gathering(mask, queries, request):
            mask.gathered = mask.gathered or RowsCopy(self, np.flatnonzero(mask.allowed))
            mask.gathered.answer(Q, best, request)
        else:
            self._planner.search(Q, best, request, is_prepared)

    def _repays_gathering(self, mask: Mask, queries: int, request: Request) -> bool:
        """A copy of the allowed rows is taken to cost their share of what all the rows would."""
        share = request.scope.share
        if share > MAX_GATHERED_SHARE or 2 * share * self.matrix.nbytes > max(self._room, MIN_BORROWED_ROOM):
            return False
        if mask.gathered is not None:
            return True
        searching = share * self._planner.cycles(queries, Request(request.k), from_scratch=True)
        return costs.gathering(self.matrix, mask.count) + searching < self._planner.cycles(queries, request)

    def _prepare(self, Q: Matrix, request: Request, n_queries: int) -> None:
        """Queries of float64 have kernels of their own, among narrower rows."""
        Q = self.conform(Q)
        samples = [self.conform(Q[:1].astype(dtype)) for dtype in {Q.dtype, np.dtype(np.float64)}]
        self._planner.prepare(Q, request, n_queries, samples)

    def graph(
        self, k: int, n_jobs: int | None, mask: Mask | None = None, keeps_self: bool = True
    ) -> Best | None:
        X, n = self.matrix, self.n_rows
        if X.size < MIN_SCAN_CYCLES or not Space(self._traits, X).is_symmetric:
            return None
        request = Request(k, scope_of(math.inf, mask, None if keeps_self else np.arange(n)), n_jobs)
        if request.scope.share <= MAX_GATHERED_SHARE:
            return None
        pilot = scattered_rows(n, pilot_size(n_jobs))
        choice = self._planner.best_route(self.conform(X[pilot]), request.of_queries(pilot, 0), n)
        route = choice.option.route
        if not isinstance(route, Filter) or (blocks := block_count(route, k, n_jobs)) is None:
            return None
        if self.is_borrowed and GRAPH_COPIES * route.copy_bytes > max(self._room, MIN_BORROWED_ROOM):
            return None
        best = empty_best(n, k)
        unanswered = search_graph(route, choice.built, blocks, best, request.scope, choice.budget, n_jobs)
        height = max(1, IMAGE_VALUES // self.n_columns)
        for start in range(0, len(unanswered), height):
            rows = unanswered[start : start + height]
            again, rest = (
                empty_best(len(rows), k),
                request.of_queries(rows, len(unanswered[start + height :])),
            )
            self._planner.search_after(choice, self.conform(X[rows]), again, rest)
            best.distances[rows], best.rows[rows] = again
        return best


class RowsCopy:
    """Some rising rows of an index, with routes of their own. They are copied when first searched."""

    def __init__(self, whole: DenseIndex, rows: Array) -> None:
        self._matrix, self._distance, self._algorithm = whole.matrix, whole.distance, whole._algorithm
        self.rows = rows
        self._index: DenseIndex | None = None

    def answer(self, Q: Array, best: Best, request: Request) -> None:
        """As the whole index would, if it had no other rows."""
        k, scope = min(request.k, len(self.rows)), among(request.scope, self.rows)
        found = empty_best(len(Q), k)
        if self._index is None:
            matrix = take_rows(self._matrix, self.rows, request.n_jobs)
            self._index = DenseIndex(matrix, self._distance, self._algorithm)
        self._index.answer(Q, found, request._replace(k=k, scope=scope))
        best.distances[:, :k], best.rows[:, :k] = found.distances, renumbered(found.rows, self.rows)
        best.distances[:, k:], best.rows[:, k:] = scope.radius, NO_ROW
