"""Sends each batch of queries down the route that promises the least work.

A route is assumed to suit the data until a pilot batch shows otherwise. It is built only once the work that
it would have saved covers the cost of building it (the ski-rental rule), so a few queries never pay for an
index. Compiling its kernels counts likewise. The queries that a route leaves unanswered go on to the more
precise routes after it.

Threads may share a planner without a lock: a race can repeat a build or skew an estimate, and no more.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels._neighbors.heap import Best, empty_best
from fastclf.kernels._neighbors.scan.tile import TILE_QUERIES
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import thread_count

from .routes import Route

PILOT_TILES_PER_THREAD = 6  # enough to share each read of the rows, and little to lose on a poor route
MEMORY_QUERIES = 256  # an estimate follows about this many of the latest queries
TRUSTED_QUERIES = 8  # fewer observations than this are blended with the prior
GIVE_UP_FACTOR = 4  # on the usual effort, before a query counts as one that the route does not suit
RETRY_FACTOR = 2  # a second try needs the next route to cost this many times what the first try did


class _RouteStats(NamedTuple):
    """How a route has done at one size of k."""

    effort: float  # the mean, of all queries
    unanswered: float  # their share
    queries: int  # observed; 0 for a guess


class _RouteState:
    """A route, with what has been built and learned for it."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.built: Any = route.build(1) if route.build_cycles == 0 else None
        self.suits = True
        self.missed_savings = 0.0  # cycles that it would have saved, had it been built
        self.records: dict[tuple[int, bool], _RouteStats] = {}

    @property
    def debt(self) -> float:
        """The part of its building that missed savings have not yet covered."""
        return max(0.0, self.route.build_cycles - self.missed_savings) if self.built is None else 0.0


class Request(NamedTuple):
    k: int
    radius: float
    n_jobs: int | None

    @property
    def kind(self) -> tuple[int, bool]:
        return self.k.bit_length(), self.radius < math.inf

    @property
    def pilot(self) -> int:
        """The queries that test a new route."""
        return PILOT_TILES_PER_THREAD * TILE_QUERIES * thread_count(self.n_jobs)


class Planner:
    """The last of the routes must answer every query. `room` is the bytes for all their copies together."""

    def __init__(self, routes: list[Route], room: float) -> None:
        self._options, self._room = [_RouteState(route) for route in routes], room
        self._token = object()  # stands for the model, without keeping its rows alive

    def search(self, Q: Array, best: Best, request: Request, upcoming: int = 0, first: int = 0) -> None:
        """`upcoming` more queries are known to follow. Only the routes from `first` on are used."""
        done = 0
        while done < len(Q):
            left = len(Q) - done
            position, built, budget = self._choose(Q[done:], left + upcoming, request, first)
            option = self._options[position]
            count = left if self._is_known(option, request) or left < 3 * request.pilot else request.pilot
            queries, part = Q[done : done + count], Best(*(array[done : done + count] for array in best))
            efforts = option.route.search(built, queries, part, request.radius, budget, request.n_jobs)
            del built  # the next route may need its room
            unanswered = self._learn(option, request, efforts, count, budget)
            if len(unanswered):
                again = empty_best(len(unanswered), request.k)
                later = (left - count + upcoming) * (len(unanswered) - 1) // count
                self.search_after(option.route, budget, queries[unanswered], again, request, later)
                part.distances[unanswered], part.rows[unanswered] = again
            done += count

    def best_route(self, Q: Array, request: Request, queries: int) -> tuple[Route, Any, float]:
        """The route for so many queries like `Q`, tested by pilots; its structure and its budget."""
        while True:
            position, built, budget = self._choose(Q, queries, request, 0)
            if self._is_known(self._options[position], request):
                return self._options[position].route, built, budget
            del built  # as in `search`
            self.search(
                Q[: request.pilot], empty_best(min(len(Q), request.pilot), request.k), request, queries
            )

    def search_after(
        self, route: Route, budget: float, Q: Array, best: Best, request: Request, upcoming: int
    ) -> None:
        """For queries that the route has left unanswered at this budget."""
        position = [option.route for option in self._options].index(route)
        unanswered = self._retry(position, budget, Q, best, request, upcoming)
        again = empty_best(len(unanswered), request.k)
        self.search(Q[unanswered], again, request, upcoming * len(unanswered) // len(Q), position + 1)
        best.distances[unanswered], best.rows[unanswered] = again

    def _retry(
        self, position: int, budget: float, Q: Array, best: Best, request: Request, upcoming: int
    ) -> Array:
        """A budget assumes that a whole batch would share the next route's cost. A few may do better to stay.

        Returns the positions of the queries that are still unanswered.
        """
        route, built = self._options[position].route, self._options[position].built
        fallback = self._costs(len(Q) + upcoming, request, position)[0][1] / (len(Q) + upcoming)
        repeating = route.fixed_cycles(len(Q), request.k) / len(Q)
        if built is None or fallback < RETRY_FACTOR * (budget + repeating):
            return np.arange(len(Q))
        efforts = route.search(built, Q, best, request.radius, fallback, request.n_jobs)
        return np.flatnonzero(efforts == math.inf)

    def _is_known(self, option: _RouteState, request: Request) -> bool:
        return option is self._options[-1] or self._record(option, request).queries > 0

    def _record(self, option: _RouteState, request: Request) -> _RouteStats:
        return option.records.get(request.kind) or _RouteStats(option.route.prior_effort(request.k), 0.0, 0)

    def _costs(self, queries: int, request: Request, first: int) -> list[tuple[float, float]]:
        """For each route from `first` on: its cost for the queries, and that of the best route after it."""
        costs, fallback = [], math.inf
        for option in reversed(self._options[first:]):
            effort, unanswered, _ = self._record(option, request)
            cost = option.route.fixed_cycles(queries, request.k) + queries * effort
            cost = (cost + unanswered * fallback if unanswered else cost) if option.suits else math.inf
            costs.append((cost, fallback))
            fallback = min(fallback, cost + (option.route.build_cycles if option.built is None else 0.0))
        return costs[::-1]

    def _choose(self, Q: Array, queries: int, request: Request, first: int) -> tuple[int, Any, float]:
        """The position of a route, its structure, and the effort at which a query should leave it."""
        options = self._options[first:]
        while True:
            costs = self._costs(queries, request, first)
            totals = [cost + option.debt for option, (cost, _) in zip(options, costs, strict=True)]
            waits = [self._wait(option, request) for option in options]
            chosen = min(range(len(options)), key=lambda at: totals[at] + waits[at])
            option, (cost, fallback) = options[chosen], costs[chosen]
            if (built := option.built) is not None:
                break
            is_new = request.kind not in option.records and chosen < len(options) - 1
            if is_new and (effort := option.route.estimate_effort(Q, request.k, queries)) is not None:
                option.records[request.kind] = _RouteStats(effort, 0.0, 0)
            elif (built := self._build(option, request.n_jobs)) is not None:
                break
        for other, (other_cost, _) in zip(options, costs, strict=True):
            if other.built is None and other_cost < cost:
                other.missed_savings += (cost - other_cost) * len(Q) / queries
        for compiling in {other.route.compiling for other, wait in zip(options, waits, strict=True) if wait}:
            least = min(totals[at] for at, other in enumerate(options) if other.route.compiling is compiling)
            if compiling and least < totals[chosen]:
                compiling.defer(self._token, (totals[chosen] - least) * len(Q) / queries, request.n_jobs)
        budget = 2 * fallback / queries + GIVE_UP_FACTOR * option.route.prior_effort(request.k)
        return first + chosen, built, budget

    def _wait(self, option: _RouteState, request: Request) -> float:
        compiling = option.route.compiling
        return compiling.cycles(self._token, request.n_jobs) if compiling and option.built is None else 0.0

    def _build(self, option: _RouteState, n_jobs: int | None) -> Any:
        """Other copies are dropped first, as far as this one needs their room."""
        room = self._room - option.route.copy_bytes
        for other in self._options:
            if other.built is not None and other.route.copy_bytes > max(room, 0):
                other.built = None
            elif other.built is not None:
                room -= other.route.copy_bytes
        built = option.built = option.route.build(n_jobs)
        option.suits, option.missed_savings = built is not None, 0.0
        return built

    def _learn(
        self, option: _RouteState, request: Request, efforts: Array | float, count: int, budget: float
    ) -> Array:
        """Update the route's record, and return the positions of the queries that it left unanswered."""
        unanswered = np.empty(0, np.int64)
        if isinstance(efforts, np.ndarray):
            unanswered = np.flatnonzero(efforts == math.inf)
            efforts = float(np.minimum(efforts, 2 * budget).sum() - budget * len(unanswered)) / count
        old = self._record(option, request)
        past = min(old.queries, MEMORY_QUERIES) or max(0, TRUSTED_QUERIES - count)
        share = count / (count + past)
        option.records[request.kind] = _RouteStats(
            old.effort + share * (efforts - old.effort),
            old.unanswered + share * (len(unanswered) / count - old.unanswered),
            past + count,
        )
        return unanswered
