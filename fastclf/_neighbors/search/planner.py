"""Sends each batch of queries down the route that promises the least work.

A route is assumed to suit the data until a pilot batch shows otherwise. Its building is amortised, and so is
the compiling of its kernels. The queries that a route leaves unanswered go on to the more precise
routes after it.

Threads share a planner. One that finds a route being built, or the compiler busy when it needs it, goes
without that route, unless its batch is so large that waiting is quicker. A race can only skew an estimate.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels._neighbors.heap import Best, empty_best
from fastclf.kernels._neighbors.scan.tile import TILE_QUERIES
from fastclf.kernels._runtime.compile import Array, CompilerBusyError, waiting_for_compiler
from fastclf.kernels._runtime.threads import thread_count

from .amortised import AmortisedBuild, repays_waiting
from .masks import Request
from .routes import Route

PILOT_TILES_PER_THREAD = 6  # enough to share each read of the rows, and little to lose on a poor route
MEMORY_QUERIES = 256  # an estimate follows about this many of the latest queries
TRUSTED_QUERIES = 8  # fewer observations than this are blended with the prior
GIVE_UP_FACTOR = 4  # on the usual effort, before a query counts as one that the route does not suit
RETRY_FACTOR = 2  # a second try needs the next route to cost this many times what the first try did


class _RouteStats(NamedTuple):
    """How a route has done at one kind of request."""

    effort: float  # the mean, of all queries
    unanswered: float  # their share
    queries: int  # observed; 0 for a guess


class _RouteState(AmortisedBuild):
    """A route, with what has been built and learned for it."""

    def __init__(self, route: Route) -> None:
        super().__init__()
        self.route = route
        self.built = route.build(1) if route.build_cycles == 0 else None
        self.suits = True
        self.is_rehearsed = False  # whether all its kernels are compiled. It is then never dropped
        self.records: dict[tuple[int, bool, int], _RouteStats] = {}


class Choice(NamedTuple):
    option: _RouteState
    built: Any
    budget: float  # the effort at which a query should leave the route
    saving: float  # over the best of the other routes that are built


Options = list[_RouteState]  # in the order in which they pass queries on. The last answers every query


def pilot_size(n_jobs: int | None) -> int:
    """The queries that test a new route."""
    return PILOT_TILES_PER_THREAD * TILE_QUERIES * thread_count(n_jobs)


class Planner:
    """The last of the routes must answer every query. `room` is the bytes for all their copies together."""

    def __init__(self, routes: list[Route], room: float) -> None:
        self._options, self._room = [_RouteState(route) for route in routes], room
        self._token = object()  # stands for the model, without keeping its rows alive

    def search(self, Q: Array, best: Best, request: Request, is_prepared: bool = False) -> None:
        """A call that `is_prepared` keeps to the routes that `prepare` has rehearsed."""
        options = [option for option in self._options if option.is_rehearsed or not is_prepared]
        self._search(options, Q, best, request)

    def _search(self, options: Options, Q: Array, best: Best, request: Request) -> None:
        done = 0
        while done < len(Q):
            left = len(Q) - done
            option, built, budget, saving = self._choose(options, Q[done:], left + request.upcoming, request)
            is_trusted = self._is_known(option, request) or left < 3 * pilot_size(request.n_jobs)
            count = left if is_trusted else pilot_size(request.n_jobs)
            batch = slice(done, done + count)
            queries, part = Q[batch], Best(best.distances[batch], best.rows[batch])
            scope = request.scope.of_queries(batch)
            try:
                with waiting_for_compiler(option is options[-1] or repays_waiting(saving)):
                    efforts = option.route.search(built, queries, part, scope, budget, request.n_jobs)
            except CompilerBusyError:
                options = [other for other in options if other is not option]
                continue
            del built  # the next route may need its room
            unanswered = self._learn(option, request, efforts, count, budget)
            if len(unanswered):
                again = empty_best(len(unanswered), request.k)
                later = (left - count + request.upcoming) * (len(unanswered) - 1) // count
                rest = request.of_queries(done + unanswered, later)
                self._search_after(options[options.index(option) :], budget, queries[unanswered], again, rest)
                part.distances[unanswered], part.rows[unanswered] = again
            done += count

    def best_route(self, Q: Array, request: Request, queries: int, *, is_free: bool = False) -> Choice:
        """The route for a batch of so many queries like `Q`, tested on those.

        If it `is_free`, building and compiling count for nothing, and it waits for other threads.
        """
        while True:
            choice = self._choose(self._options, Q, queries, request, is_free)
            if self._is_known(choice.option, request):
                return choice
            (option, built, budget, _), count = choice, min(len(Q), pilot_size(request.n_jobs))
            best, scope = empty_best(count, request.k), request.scope.of_queries(slice(count))
            efforts = option.route.search(built, Q[:count], best, scope, budget, request.n_jobs)
            self._learn(option, request, efforts, count, budget)
            del choice, built  # as in `_search`

    def prepare(self, Q: Array, request: Request, queries: int, samples: list[Array]) -> None:
        """Build the best route for batches of so many queries like `Q`, and keep it.

        That one, and those that need no copy of the rows, are compiled for each sample's type of query.
        """
        chosen = self.best_route(Q, request, queries, is_free=True)
        chosen.option.built = chosen.built  # another thread may have dropped it
        for option in self._options:
            if option is chosen.option or option.route.copy_bytes == 0:
                built = option.build(functools.partial(option.route.build, request.n_jobs), waits=True)
                for sample in samples if built is not None else ():
                    option.route.rehearse(built, sample, request.n_jobs)
                option.is_rehearsed = built is not None

    def search_after(self, choice: Choice, Q: Array, best: Best, request: Request) -> None:
        """For queries that the chosen route has left unanswered."""
        options = self._options[self._options.index(choice.option) :]
        self._search_after(options, choice.budget, Q, best, request)

    def _search_after(self, options: Options, budget: float, Q: Array, best: Best, request: Request) -> None:
        """For queries that the first of the options has left unanswered at this budget."""
        unanswered = self._retry(options, budget, Q, best, request)
        again = empty_best(len(unanswered), request.k)
        rest = request.of_queries(unanswered, request.upcoming * len(unanswered) // len(Q))
        self._search(options[1:], Q[unanswered], again, rest)
        best.distances[unanswered], best.rows[unanswered] = again

    def _retry(self, options: Options, budget: float, Q: Array, best: Best, request: Request) -> Array:
        """A budget assumes that a whole batch would share the next route's cost. A few may do better to stay.

        Returns the positions of the queries that are still unanswered.
        """
        route, built, queries = options[0].route, options[0].built, len(Q) + request.upcoming
        fallback = self._costs(options, queries, request)[0][1] / queries
        repeating = route.fixed_cycles(len(Q), request.k) / len(Q)
        if built is None or fallback < RETRY_FACTOR * (budget + repeating):
            return np.arange(len(Q))
        efforts = route.search(built, Q, best, request.scope, fallback, request.n_jobs)
        return np.flatnonzero(efforts == math.inf)

    def cycles(self, queries: int, request: Request, *, from_scratch: bool = False) -> float:
        """What the best route would cost, with what is still to be built for it, or with all of that."""
        costs = self._costs(self._options, queries, request)
        return min(
            cost
            + (option.route.build_cycles if from_scratch else option.unpaid_cycles(option.route.build_cycles))
            for option, (cost, _) in zip(self._options, costs, strict=True)
        )

    def _is_known(self, option: _RouteState, request: Request) -> bool:
        return option is self._options[-1] or self._record(option, request).queries > 0

    def _record(self, option: _RouteState, request: Request) -> _RouteStats:
        return option.records.get(request.kind) or _RouteStats(option.route.prior_effort(request.k), 0.0, 0)

    def _costs(self, options: Options, queries: int, request: Request) -> list[tuple[float, float]]:
        """For each option: its cost for the queries, and that of the best one after it."""
        costs, fallback, k, share = [], math.inf, request.k, request.scope.share
        for option in reversed(options):
            route, (effort, unanswered, _) = option.route, self._record(option, request)
            cost = route.fixed_cycles(queries, k) if share == 1 else route.masked_cycles(queries, k, share)
            cost += queries * effort + (unanswered * fallback if unanswered else 0.0)
            costs.append((cost if option.suits else math.inf, fallback))
            fallback = min(fallback, costs[-1][0] + (route.build_cycles if option.built is None else 0.0))
        return costs[::-1]

    def _choose(
        self, options: Options, Q: Array, queries: int, request: Request, is_free: bool = False
    ) -> Choice:
        """For a batch of so many queries, of which `Q` is the first."""
        while True:
            costs = self._costs(options, queries, request)
            totals, waits = [cost for cost, _ in costs], [0.0] * len(options)
            for at, option in enumerate(options):
                if option.built is None and not is_free:
                    totals[at] += option.unpaid_cycles(option.route.build_cycles)
                    waits[at] = option.route.compile_cycles(self._token, request.n_jobs)
            chosen = min(range(len(options)), key=lambda at: totals[at] + waits[at])
            option, (cost, fallback) = options[chosen], costs[chosen]
            ready = [at for at, other in enumerate(options) if at != chosen and other.built is not None]
            saving = min((totals[at] for at in ready), default=math.inf) - cost
            if (built := option.built) is not None:
                break
            is_last = option is options[-1]
            may_wait = is_free or is_last or repays_waiting(saving, option.route.build_cycles)
            with option.claimed(may_wait) as is_ours:
                if not is_ours:
                    options = [other for other in options if other is not option]
                    continue
                if not is_last and self._estimate(option, Q, queries, request, is_free):
                    continue
                if (built := self._build(option, request.n_jobs)) is not None:
                    break
        for other, (other_cost, _) in zip(options, costs, strict=True):
            if other.built is None and other_cost < cost:
                other.missed_savings += (cost - other_cost) * len(Q) / queries
        for compiling in {other.route.compiling for other, wait in zip(options, waits, strict=True) if wait}:
            least = min(totals[at] for at, other in enumerate(options) if other.route.compiling is compiling)
            if compiling and least < totals[chosen]:
                compiling.defer(self._token, (totals[chosen] - least) * len(Q) / queries, request.n_jobs)
        budget = 2 * fallback / queries + GIVE_UP_FACTOR * option.route.prior_effort(request.k)
        return Choice(option, built, budget, saving)

    def _estimate(self, option: _RouteState, Q: Array, queries: int, request: Request, is_free: bool) -> bool:
        """Whether the route had a better guess to give, in which case the choice is made again."""
        if request.kind in option.records:
            return False
        effort = option.route.estimate_effort(Q, request.k, queries, is_free)
        if effort is not None:
            option.records[request.kind] = _RouteStats(effort, 0.0, 0)
        return effort is not None

    def _build(self, option: _RouteState, n_jobs: int | None) -> Any:
        """Other copies are dropped first, as far as this one needs their room."""
        if (built := option.built) is not None:  # by another thread, just now
            return built
        room = self._room - option.route.copy_bytes
        for other in self._options:
            if other.built is not None and other.route.copy_bytes > max(room, 0) and not other.is_rehearsed:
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
