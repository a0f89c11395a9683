"""Every route, on its own, returns the bits of the naive search or says that it has no answer."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_array_equal

from fastclf import NearestNeighbors, pairwise_distances
from fastclf._search import filters, projection
from fastclf._search.distances import Distance
from fastclf._search.planner import Planner, Request
from fastclf._search.routes import Direct, KdTree
from fastclf._search.sample import scattering_stride
from fastclf.kernels._neighbors import direct, split
from fastclf.kernels._neighbors.heap import NO_ROW, empty_best
from fastclf.kernels._neighbors.pack import row_at
from tests import naive
from tests.neighbors.tables import EXTREME_SCALES, KINDS, assert_same_bits, rows_and_queries

kernel_row_at = njit(lambda position, stride, n: row_at(position, stride, n))
f4, f8 = np.float32, np.float64


def scanning(format):
    return lambda metric, X: filters.Filter(metric, X, format)


def projecting(format):
    return lambda metric, X: projection.Projection(metric, X, format)


# Each entry compiles kernels of its own, so routes, metrics and types are paired instead of crossed.
ROUTES = {
    "byte-pairs": (scanning(filters.BYTE_PAIRS), "euclidean", 2, f4),
    "byte-quads": (scanning(filters.BYTE_QUADS), "euclidean", 2, f4),
    "shorts": (scanning(filters.SHORTS), "euclidean", 2, f4),
    "floats": (scanning(filters.FLOATS), "euclidean", 2, f8),
    "bytes-double": (scanning(filters.formats_for(None, 1)[0]), "euclidean", 2, f8),
    "projection": (projecting(filters.SHORTS), "euclidean", 2, f4),
    "projection-quads": (projecting(filters.BYTE_QUADS), "euclidean", 2, f4),
    "manhattan-bytes": (scanning(filters.MANHATTAN_BYTES), "manhattan", 1, f8),
    "manhattan-floats": (scanning(filters.MANHATTAN_FLOATS), "manhattan", 1, f8),
    "cosine-shorts": (scanning(filters.SHORTS), "cosine", 2, f8),
    "cosine-projection": (projecting(filters.SHORTS), "cosine", 2, f8),
    "chebyshev-shorts": (scanning(filters.SHORTS), "chebyshev", 2, f8),
    "minkowski-shorts": (scanning(filters.SHORTS), "minkowski", None, f8),
    "tree": (KdTree, "euclidean", 2, f4),
    "tree-double": (KdTree, "euclidean", 2, f8),
    "manhattan-tree": (KdTree, "manhattan", 1, f8),
    "chebyshev-tree": (KdTree, "chebyshev", 2, f8),
    "minkowski-tree": (KdTree, "minkowski", None, f8),
    "direct": (Direct, "euclidean", 2, f8),
    "manhattan-direct": (Direct, "manhattan", 1, f8),
    "cosine-direct": (Direct, "cosine", 2, f8),
}


@st.composite
def problems(draw, dtype):
    """Sizes lie on both sides of every vector width, tile and leaf."""
    n = draw(st.one_of(st.integers(1, 140), st.integers(500, 2500)))
    d = draw(st.sampled_from([1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 33, 67]))
    scale = draw(st.sampled_from([1.0] * 6 + EXTREME_SCALES[dtype]))
    kind, m, seed = draw(st.sampled_from(sorted(KINDS))), draw(st.integers(1, 19)), draw(st.integers(0, 999))
    X, Q = rows_and_queries(kind, n, m, d, seed, dtype, scale)
    Q[0] *= draw(st.sampled_from([1, 1, 0, -30]))
    return X, Q, min(n, draw(st.sampled_from([1, 2, 10, 24, 25, 150])))


@pytest.fixture
def eager(monkeypatch):
    """Small problems take the paths of large ones."""
    monkeypatch.setattr(projection, "MIN_KEPT_VARIANCE", 0)
    monkeypatch.setattr(direct, "MIN_LEAF_WORK", 0)
    monkeypatch.setattr(split, "TASK_CYCLES", 2000)
    monkeypatch.setattr(split, "MIN_PART_ROWS_PER_NEIGHBOR", 64)


@pytest.mark.parametrize("name", ROUTES)
@given(data=st.data())
def test_a_route_never_discards_a_true_neighbor(name, eager, data):
    make_route, metric, p, dtype = ROUTES[name]
    p = p or data.draw(st.sampled_from([1.5, 3, 40]))
    X, Q, k = data.draw(problems(dtype))
    if metric == "minkowski":  # the naive `pow` is slow
        X, k = X[:300, :17].copy(), min(k, 300)
        Q = Q[:, :17].copy()
    distances, rows = naive.kneighbors(X, Q, k, metric, p)
    radius = data.draw(st.sampled_from([math.inf, math.inf, float(distances[-1, k // 2])]))
    rows[distances > radius] = NO_ROW

    distance = Distance.parse(metric, p)
    route, best = make_route(distance.metric(X.shape[1]), distance.prepare(X)), empty_best(len(Q), k)
    efforts = route.search(route.build(1), distance.prepare(Q), best, radius, math.inf, 1)
    answered = np.broadcast_to(np.isfinite(efforts), len(Q))
    expected = (np.minimum(distances, radius)[answered], rows[answered])
    assert_same_bits([side[answered] for side in best], expected)


@pytest.mark.parametrize(
    "name", [name for name in ROUTES if ROUTES[name][1] in ("euclidean", "manhattan", "cosine")]
)
def test_a_route_answers_ordinary_data_with_little_effort(name):
    make_route, metric, p, dtype = ROUTES[name]
    X, Q = rows_and_queries("low rank", 6000, 24, 20, dtype=dtype)
    route, best = make_route(Distance.parse(metric, p).metric(20), X), empty_best(len(Q), 5)
    efforts = route.search(route.build(None), Q, best, math.inf, math.inf, None)
    assert np.max(efforts) < 10 * len(X)
    assert_same_bits(best, naive.kneighbors(X, Q, 5, metric))


@pytest.mark.parametrize("kind", KINDS)
def test_unanswered_queries_step_down_to_an_exact_answer(kind):
    X, Q = rows_and_queries(kind, 4000, 400, 9, dtype=f4)
    Q[::7] *= 1e4
    metric, best = Distance("euclidean").metric(9), empty_best(len(Q), 3)
    ladder = [filters.Filter(metric, X, format) for format in (filters.BYTE_PAIRS, filters.SHORTS)]
    planner = Planner([*ladder, KdTree(metric, X), Direct(metric, X)])
    planner.search(Q, best, Request(3, math.inf, None), upcoming=10**6)
    assert_same_bits(best, naive.kneighbors(X, Q, 3))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@settings(max_examples=15)
@given(st.sampled_from(sorted(KINDS)), st.sampled_from([2, 5, 11]), st.sampled_from([1, 12, 60]))
def test_threads_batches_and_algorithms_change_no_bit(metric, kind, d, k):
    X, Q = rows_and_queries(kind, 3000, 600, d)
    expected = naive.kneighbors(X, Q, k, metric)
    for algorithm, n_jobs, batch in [
        ("auto", 1, 600),
        ("auto", 3, 7),
        ("brute", 2, 600),
        ("kd_tree", 2, 600),
    ]:
        model = NearestNeighbors(n_neighbors=k, metric=metric, algorithm=algorithm, n_jobs=n_jobs).fit(X)
        parts = [model.kneighbors(Q[start : start + batch]) for start in range(0, len(Q), batch)]
        assert_same_bits([np.vstack(side) for side in zip(*parts, strict=True)], expected)


@given(st.integers(1, 10**12), st.floats(0, 1))
def test_the_scattered_order_needs_no_division(n, share):
    stride, position = scattering_stride(n), int(share * n)
    assert kernel_row_at(position, stride, n) == position * stride % n


def test_few_queries_build_nothing_until_they_have_paid_for_it():
    X, Q = rows_and_queries("normal", 50_000, 400, 3, dtype=f4)
    model = NearestNeighbors().fit(X)
    options = model._index._planner._options
    model.kneighbors(Q[:1])
    assert [option.built for option in options[:-1]] == [None] * (len(options) - 1)
    for query in Q:
        model.kneighbors(query[None])
    assert any(option.built is not None for option in options if isinstance(option.route, KdTree))


def test_a_large_batch_sees_that_small_clusters_suit_the_tree():
    rng = np.random.default_rng(0)
    centres = 5 * rng.normal(size=(50, 32))[rng.integers(50, size=(2, 10_000))]
    X, Q = rng.normal(centres).astype(f4)
    model = NearestNeighbors().fit(X)
    model.kneighbors(Q)
    options = model._index._planner._options
    assert any(option.built is not None for option in options if isinstance(option.route, KdTree))


def test_one_far_query_does_not_rule_out_the_tree():
    X, Q = rows_and_queries("low rank", 50_000, 1, 8, dtype=f4)
    route = KdTree(Distance("euclidean").metric(8), X)
    assert route.foresee_effort(Q + 1e4, 5) == route.foresee_effort(Q, 5) < len(X)


@pytest.mark.parametrize(("metric", "p"), [("l2", 2), ("l1", 2), ("infinity", 2), ("cosine", 2), ("p", 2.5)])
@given(problems(f8))
def test_pairwise_distances_have_the_naive_bits(metric, p, eager, problem):
    X, Q = problem[0][:150], problem[1]
    expected = naive.distances(Q, X, Distance.parse(metric, p).name, p)
    assert_array_equal(pairwise_distances(Q, X, metric, p=p), expected, strict=True)
