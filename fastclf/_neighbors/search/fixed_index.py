"""An index that compiled code can hold: the one route that the planner would build for single queries."""

import numpy as np

from fastclf.kernels._backend.index import Codes, Index, Parts, hold
from fastclf.kernels._neighbors.tree.build import Tree
from fastclf.kernels._runtime.compile import Array

from .codes import CodedRows, Slack
from .dense_index import room_for_copies, routes_for
from .distances import Distance
from .filters import Filter
from .masks import Request
from .planner import Planner, pilot_size
from .routes import Direct, KdTree
from .sample import scattered_rows
from .space import Space

PLANNED_NEIGHBORS = 10


def fixed_index(X: Array, metric: str) -> Index:
    distance, room = Distance.parse(metric), room_for_copies(X, is_borrowed=False)
    space = Space(distance.traits(X.shape[1]), distance.prepare(X))
    routes = [route for route in routes_for(space, "auto", room) if type(route) in (Filter, KdTree, Direct)]
    pilot, k = space.X[scattered_rows(len(X), pilot_size(None))], min(len(X), PLANNED_NEIGHBORS)
    option, built, budget, _ = Planner(routes, room).best_route(pilot, Request(k), 1, is_free=True)
    if isinstance(option.route, Filter):
        route: Tree | Codes | None = _codes(option.route, built, budget)
    else:
        route = built.tree if isinstance(option.route, KdTree) else None
    parts = Parts(route, space.traits.metric, space.X)
    index = hold(parts)
    index.parts, index.recipe = parts, (fixed_index, (space.X, metric))
    return index


def _codes(route: Filter, built: CodedRows, budget: float) -> Codes:
    coder, error = built.coder, route.space.of_queries(route.X[:1], 1).errors
    as_query = coder.after_packing(Slack(1.0, error, error), np.array([0.0, 1.0])).as_query
    least, larger = built.bound(np.empty(0), as_query).slacks
    bound, costs = built.bound(np.empty(0), np.empty(0)), route.scan_costs(1, PLANNED_NEIGHBORS, budget)
    coded = (coder.grid, coder.format.queries, route.space.norm, built.rows, built.panels)
    return Codes(*coded, bound, float(larger - least), float(least), costs)
