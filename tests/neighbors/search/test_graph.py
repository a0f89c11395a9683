"""All rows against themselves, with each pair scanned once, give the bits of the search row by row."""

import math

import numpy as np
import pytest

import fastclf
from fastclf._neighbors.search import dense_index, formats, graph
from fastclf._neighbors.search.dense_index import DenseIndex
from fastclf._neighbors.search.distances import Distance
from fastclf._neighbors.search.filters import Filter
from fastclf._neighbors.search.masks import Mask, scope_of
from fastclf._neighbors.search.routes import Direct
from fastclf._neighbors.search.space import Space
from fastclf.kernels._neighbors.heap import empty_best
from tests import naive
from tests.neighbors.tables import KINDS, assert_same_bits, rows_and_queries

QUICKEST = formats.formats_for(2, 1)[0]


def plain_scan(X, k, mask=None, own=None):
    best = empty_best(len(X), k)
    Direct(Space(Distance.parse("euclidean").traits(X.shape[1]), X)).search(
        (), X, best, scope_of(math.inf, mask, own), 0, None
    )
    return best


@pytest.mark.parametrize(
    ("format", "k"), [(formats.BYTE_PAIRS, 4), (formats.SHORTS, 26)], ids=["bytes", "shorts"]
)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_masked", [False, True])
def test_joining_blocks_never_discards_a_true_neighbor(kind, format, k, is_masked):
    X = rows_and_queries(kind, 2777, 1, 13, dtype=np.float32)[0]
    route, best = Filter(Space(Distance.parse("euclidean").traits(13), X), format), empty_best(len(X), k)
    hidden = (Mask(np.arange(len(X)) % 3 > 0), np.arange(len(X))) if is_masked else (None, None)
    unanswered = graph.search_graph(route, route.build(1), 4, best, scope_of(math.inf, *hidden), 1e5, 2)
    answered = np.setdiff1d(np.arange(len(X)), unanswered)
    assert_same_bits(
        [side[answered] for side in best], [side[answered] for side in plain_scan(X, k, *hidden)]
    )
    if kind in ("normal", "uniform", "pixels"):
        assert len(unanswered) < 10


@pytest.mark.skipif(not QUICKEST.rows.rounds, reason="this processor scans floats")
def test_every_way_to_ask_for_the_graph_takes_it(monkeypatch):
    rng, taken = np.random.default_rng(0), []
    X = (rng.normal(size=(5500, 20)) @ rng.normal(size=(20, 200)) + rng.normal(size=(5500, 200))).astype("f4")
    X[::500] *= 40  # too far for the codes, so they are answered afterwards
    X[1::500] = X[2::500]
    monkeypatch.setattr(graph, "MIN_SCAN_CYCLES", 0)
    monkeypatch.setattr(
        dense_index, "search_graph", lambda *args: taken.append(1) or graph.search_graph(*args)
    )
    distances, rows = plain_scan(X, 6)
    assert_same_bits((distances[:9], rows[:9]), naive.kneighbors(X, X[:9], 6))

    model = fastclf.NearestNeighbors(n_jobs=2).fit(X)
    assert_same_bits(model.kneighbors(X.astype(np.float64), 6), (distances, rows))
    is_other = rows != np.arange(len(X))[:, None]
    assert_same_bits(model.kneighbors(), [side[is_other].reshape(-1, 5) for side in (distances, rows)])
    assert np.array_equal(fastclf.KNeighborsTransformer(n_jobs=1).fit_transform(X).indices, rows.ravel())
    assert len(taken) == 3

    monkeypatch.setattr(DenseIndex, "graph", None)
    X[-1, -1] += 1
    assert model.kneighbors(X)[0][-1, 0] == pytest.approx(1, rel=1e-5)
