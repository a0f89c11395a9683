"""Where the planner sends the queries that pass a route's budget, among routes whose costs are set."""

import math

import numpy as np
import pytest

from fastclf._neighbors.search.distances import Distance
from fastclf._neighbors.search.masks import Request
from fastclf._neighbors.search.planner import Planner
from fastclf._neighbors.search.routes import Direct
from fastclf._neighbors.search.space import Space
from fastclf.kernels._neighbors.heap import NO_ROW, empty_best
from tests import naive
from tests.neighbors.tables import assert_same_bits, rows_and_queries

QUERIES, K = 1000, 3
NEXT_BUILD_CYCLES = 1e9  # and so a budget of about 2e6 for each query


class Loose(Direct):
    """A query's effort is its first value."""

    def fixed_cycles(self, queries, k):
        return queries

    def search(self, built, Q, best, scope, budget, n_jobs):
        super().search(built, Q, best, scope, budget, n_jobs)
        gives_up = Q[:, 0] > budget
        best.rows[gives_up] = NO_ROW
        return np.where(gives_up, math.inf, np.abs(Q[:, 0]))


class CostlyToBuild(Direct):
    build_cycles, n_searched = NEXT_BUILD_CYCLES, 0

    def search(self, built, Q, *rest):
        self.n_searched += len(Q)
        return super().search(built, Q, *rest)


@pytest.mark.parametrize(
    ("efforts", "n_passed_on"),
    [([1e7] * 4, 0), ([1e7, 1e12, 1e7, 1e12], 2), ([1e7] * 500, 500)],
    ids=["a few stay", "but not at any cost", "many repay the next route"],
)
def test_queries_over_budget(efforts, n_passed_on):
    X, Q = rows_and_queries("normal", 50, QUERIES, 4)
    Q[-len(efforts) :, 0] = efforts
    space, best = Space(Distance.parse("euclidean", 2).traits(4), X), empty_best(QUERIES, K)
    fallback = CostlyToBuild(space)
    Planner([Loose(space), fallback], math.inf).search(Q, best, Request(K, n_jobs=1))
    assert fallback.n_searched == n_passed_on
    assert_same_bits(best, naive.kneighbors(X, Q, K))
