"""Every route, on its own, returns the bits of the naive search or says that it has no answer."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastclf import NearestNeighbors, pairwise_distances
from fastclf._neighbors.search import costs, formats, projection
from fastclf._neighbors.search.distances import Distance
from fastclf._neighbors.search.filters import Filter
from fastclf._neighbors.search.masks import Mask, Request, scope_of
from fastclf._neighbors.search.planner import Planner
from fastclf._neighbors.search.routes import Bits, Direct, InPlace, KdTree
from fastclf._neighbors.search.space import Space
from fastclf.kernels._metrics.ratios import SET_METRICS
from fastclf.kernels._neighbors import split
from fastclf.kernels._neighbors.heap import empty_best
from fastclf.kernels._neighbors.scan import direct
from fastclf.kernels._neighbors.scope import Scope
from tests import naive
from tests.neighbors.search.scopes import naive_search
from tests.neighbors.tables import EXTREME_SCALES, KINDS, assert_same_bits, rows_and_queries

f2, f4, f8 = np.float16, np.float32, np.float64
EVERY_ROW = Scope()


def space_of(X, metric="euclidean", p=2, **options):
    distance = Distance.parse(metric, p, options)
    return Space(distance.traits(X.shape[1]), distance.prepare(X))


def check_answers(route, Q, expected, scope=EVERY_ROW, n_jobs=1):
    """Returns which of the queries the route answered."""
    best = empty_best(*expected[1].shape)
    efforts = route.search(route.build(1), Q, best, scope, math.inf, n_jobs)
    answered = np.broadcast_to(np.isfinite(efforts), len(Q))
    assert_same_bits([side[answered] for side in best], [side[answered] for side in expected])
    return answered


def scanning(format):
    return lambda space: Filter(space, format)


def projecting(format):
    def make(space):
        route = projection.Projection(space, math.inf)
        rows = space.sample(100).astype(f4)
        count = max(1, min(len(rows), space.columns // 2))
        directions = np.linalg.qr(np.nan_to_num(rows[:count].T.clip(-1e30, 1e30)).astype(f8))[0]
        route.adopt(projection.Plan(0, format, 0, np.pad(directions, [(0, 0), (0, -count % 32)]).astype(f4)))
        return route

    return make


# Each entry compiles kernels of its own, so routes, metrics and types are paired instead of crossed.
ROUTES = {
    "byte-pairs": (scanning(formats.BYTE_PAIRS), "euclidean", 2, f4),
    "byte-quads": (scanning(formats.BYTE_QUADS), "euclidean", 2, f4),
    "shorts": (scanning(formats.SHORTS), "euclidean", 2, f4),
    "floats": (scanning(formats.FLOATS), "euclidean", 2, f8),
    "bytes-double": (scanning(formats.formats_for(2, 1)[0]), "euclidean", 2, f8),
    "projection": (projecting(formats.SHORTS), "euclidean", 2, f4),
    "projection-quads": (projecting(formats.BYTE_QUADS), "euclidean", 2, f4),
    "manhattan-bytes": (scanning(formats.MANHATTAN_BYTES), "manhattan", 1, f8),
    "manhattan-floats": (scanning(formats.MANHATTAN_FLOATS), "manhattan", 1, f8),
    "cosine-shorts": (scanning(formats.SHORTS), "cosine", 2, f8),
    "cosine-projection": (projecting(formats.SHORTS), "cosine", 2, f8),
    "chebyshev-shorts": (scanning(formats.SHORTS), "chebyshev", 2, f8),
    "minkowski-shorts": (scanning(formats.SHORTS), "minkowski", None, f8),
    "half-bytes": (scanning(formats.BYTE_PAIRS), "sqeuclidean", 2, f2),
    "correlation-shorts": (scanning(formats.SHORTS), "correlation", 2, f8),
    "inner-product-shorts": (scanning(formats.SHORTS), "inner_product", 2, f8),
    "inner-product-projection": (projecting(formats.SHORTS), "inner_product", 2, f8),
    "weighted-shorts": (scanning(formats.SHORTS), "weighted", None, f8),
    "weighted-tree": (KdTree, "weighted", None, f8),
    "mahalanobis-tree": (KdTree, "mahalanobis", 2, f8),
    "correlation-tree": (KdTree, "correlation", 2, f8),
    "haversine-tree": (KdTree, "haversine", 2, f8),
    "in-place": (InPlace, "euclidean", 2, f4),
    "in-place-double": (InPlace, "sqeuclidean", 2, f8),
    "manhattan-in-place": (InPlace, "manhattan", 1, f4),
    "cosine-in-place": (InPlace, "cosine", 2, f4),
    "inner-product-in-place": (InPlace, "inner_product", 2, f4),
    "bits": (Bits, "sets", 2, f8),
    "hamming-direct": (Direct, "hamming", 2, f8),
    "tree": (KdTree, "euclidean", 2, f4),
    "tree-double": (KdTree, "euclidean", 2, f8),
    "manhattan-tree": (KdTree, "manhattan", 1, f8),
    "chebyshev-tree": (KdTree, "chebyshev", 2, f8),
    "minkowski-tree": (KdTree, "minkowski", None, f8),
    "direct": (Direct, "euclidean", 2, f8),
    "manhattan-direct": (Direct, "manhattan", 1, f8),
    "cosine-direct": (Direct, "cosine", 2, f8),
}
PLAIN_METRICS = ("euclidean", "manhattan", "cosine", "correlation", "inner_product")


@st.composite
def problems(draw, dtype):
    """Sizes lie on both sides of every vector width, tile and leaf."""
    n = draw(st.one_of(st.integers(1, 140), st.integers(500, 2500)))
    d = draw(st.sampled_from([1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 33, 67]))
    scale = draw(st.sampled_from([1.0] * 6 + EXTREME_SCALES.get(dtype, [1e-6])))
    kind, m, seed = draw(st.sampled_from(sorted(KINDS))), draw(st.integers(1, 19)), draw(st.integers(0, 999))
    X, Q = rows_and_queries(kind, n, m, d, seed, dtype, scale)
    Q[0] *= draw(st.sampled_from([1, 1, 0, -1 if dtype is f2 else -30]))
    return X, Q, min(n, draw(st.sampled_from([1, 2, 10, 24, 25, 150])))


@pytest.fixture
def eager(monkeypatch):
    """Small problems take the paths of large ones."""
    monkeypatch.setattr(costs, "MIN_STAGED_CYCLES", 0)
    monkeypatch.setattr(split, "TASK_CYCLES", 2000)
    monkeypatch.setattr(split, "MIN_PART_ROWS_PER_NEIGHBOR", 64)


def draw_metric(data, metric, p, X, Q):
    """The metric's name, power and options, and rows that it can take."""
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    if metric in ("minkowski", "weighted", "mahalanobis", "haversine"):  # their naive forms are slow
        X, Q = X[:300, :17].copy(), Q[:, :17].copy()
    d, options = X.shape[1], {}
    scales = 10.0 ** rng.integers(-4, 5, d) if data.draw(st.booleans()) else rng.uniform(1, 2, d)
    if metric == "minkowski":
        p = data.draw(st.sampled_from([1.5, 3, 40]))
    elif metric == "weighted":
        metric, p = "minkowski", data.draw(st.sampled_from([0.5, 1, 2, 3, 40]))
        options = {"w": scales * (rng.random(d) < 0.9)}
    elif metric == "mahalanobis":
        factor, skew = rng.normal(size=(2, d, d))
        options = {"VI": (factor @ factor.T + 1e-6 * np.eye(d) + skew - skew.T) * np.outer(scales, scales)}
    elif metric == "haversine":  # with poles, and longitudes of many turns
        X, Q = (np.column_stack([A[:, 0].clip(-np.pi / 2, np.pi / 2), A[:, -1]]) for A in (X, Q))
    elif metric == "sets":
        metric, repeats = data.draw(st.sampled_from(SET_METRICS)), data.draw(st.sampled_from([1, 1, 16]))
        X, Q = (
            np.tile(A[:700] > np.median(X), repeats) * (1.0 if metric == "hamming" else -2.5) for A in (X, Q)
        )
    return metric, p, options, X, Q


@pytest.mark.parametrize("name", ROUTES)
@given(data=st.data())
def test_a_route_never_discards_a_true_neighbor(name, eager, data):
    make_route, metric, p, dtype = ROUTES[name]
    X, Q, k = data.draw(problems(dtype))
    metric, p, options, X, Q = draw_metric(data, metric, p, X, Q)
    k = min(k, len(X))
    rng, table = np.random.default_rng(len(X)), naive.distances(Q, X, metric, p, **options)
    order, allowed = np.argsort(table, axis=1, kind="stable"), None
    if (hidden := data.draw(st.sampled_from([None, None, 0.1, 0.9, 0.995, "nearest"]))) is not None:
        is_near = np.isin(np.arange(len(X)), order[:, :40])
        allowed = ~is_near if hidden == "nearest" else rng.random(len(X)) > hidden
    own = order[:, 0] if data.draw(st.booleans()) else None
    radius = data.draw(st.sampled_from([math.inf, math.inf, float(table[-1, order[-1, k // 2]])]))
    radius = math.inf if radius == naive.UNDEFINED else radius

    route = make_route(space_of(X, metric, p, **options))
    Q = Distance.parse(metric, p, options).prepare(Q.astype(np.promote_types(dtype, f4)))
    scope = scope_of(radius, None if allowed is None else Mask(allowed), own)
    check_answers(route, Q, naive_search(table, k, radius, allowed, own), scope)


@pytest.mark.parametrize("name", [name for name in ROUTES if ROUTES[name][1] in PLAIN_METRICS])
def test_a_route_answers_ordinary_data_with_little_effort(name):
    make_route, metric, p, dtype = ROUTES[name]
    columns = 64 if "projection" in name else 20  # directions that are padded with zeros have a loose bound
    X, Q = rows_and_queries("low rank", 6000, 24, columns, dtype=dtype)
    route, best = make_route(space_of(X, metric, p)), empty_best(len(Q), 5)
    efforts = route.search(route.build(None), Q, best, EVERY_ROW, math.inf, None)
    assert np.max(efforts) < 10 * len(X)
    assert_same_bits(best, naive.kneighbors(X, Q, 5, metric))


@pytest.mark.parametrize("name", ["byte-quads", "shorts", "floats", "projection", "in-place", "tree"])
@pytest.mark.parametrize("k", [1, 10, 60])
def test_a_mask_of_each_query_s_nearest_rows_sends_none_to_another_route(name, k):
    make_route, _, _, dtype = ROUTES[name]
    X, Q = rows_and_queries("low rank", 6000, 24, 64, dtype=dtype)
    table = naive.distances(Q, X)
    allowed = ~np.isin(np.arange(len(X)), np.argsort(table)[:, :100])
    scope = scope_of(math.inf, Mask(allowed), None)
    assert check_answers(make_route(space_of(X)), Q, naive_search(table, k, allowed=allowed), scope).all()


@pytest.mark.parametrize("kind", KINDS)
def test_unanswered_queries_step_down_to_an_exact_answer(kind):
    X, Q = rows_and_queries(kind, 4000, 400, 9, dtype=f4)
    Q[::7] *= 1e4
    space, best = space_of(X), empty_best(len(Q), 3)
    ladder = [Filter(space, format) for format in (formats.BYTE_PAIRS, formats.SHORTS)]
    planner = Planner([*ladder, KdTree(space), Direct(space)], math.inf)
    table, allowed = naive.distances(Q, X), np.arange(len(X)) % 5 > 0
    own = table.argmin(axis=1)
    planner.search(Q, best, Request(3, scope_of(math.inf, Mask(allowed), own), upcoming=10**6))
    assert_same_bits(best, naive_search(table, 3, allowed=allowed, own=own))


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


@pytest.mark.parametrize("d", [3, 9])
@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_that_guesses_from_earlier_queries_stays_exact(kind, d):
    X, Q = rows_and_queries(kind, 1500, 520, d, dtype=f4)
    assert_same_bits(NearestNeighbors(algorithm="kd_tree").fit(X).kneighbors(Q), naive.kneighbors(X, Q, 5))


@pytest.mark.parametrize("length", [1e-22, 1.0, np.finfo(f4).max ** 0.5])
@pytest.mark.parametrize("d", [2, 9, 40])
@pytest.mark.parametrize("route", [KdTree, InPlace])
def test_rows_that_float32_sums_cannot_order_are_kept(route, d, length):
    """The nearest rows are equally far but for rounding, at which their sums also underflow or overflow."""
    for seed in range(20):
        rows = np.random.default_rng(seed).normal(size=(300, d))
        rows *= float(length) / np.linalg.norm(rows, axis=1, keepdims=True)
        rows[14:] *= 1.5
        X, Q = rows.astype(f4), np.zeros((1, d), f4)
        is_answered = check_answers(route(space_of(X)), Q, naive.kneighbors(X, Q, 3))
        assert is_answered.all() or (route is InPlace and length != 1)


@pytest.mark.parametrize("metric", ["cosine", "inner_product"])
@pytest.mark.parametrize("length", [1e-30, 1e-21, 1.0, 1e19, 1e30])
def test_so_are_those_that_float32_products_cannot(metric, length):
    for seed in range(20):
        rows = np.random.default_rng(seed).normal(size=(300, 40))
        rows[:, 0] = 0
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        rows[:, 0] = np.where(np.arange(300) % 20, np.linspace(0.4, 0, 300), 0.5)
        rotation = np.linalg.qr(rows[:40].T)[0]
        X, Q = (rows @ rotation * length).astype(f4), rotation[:1].astype(f4)
        is_answered = check_answers(InPlace(space_of(X, metric)), Q, naive.kneighbors(X, Q, 3, metric))
        assert is_answered.all() or length != 1


@pytest.mark.parametrize("kind", ["normal", "offset", "tenths"])
def test_queries_in_place_may_be_finer_than_the_rows(eager, kind):
    X, Q = rows_and_queries(kind, 3001, 150, 5, dtype=f4)
    Q = Q + np.random.default_rng(0).normal(size=Q.shape) * 1e-4
    assert check_answers(InPlace(space_of(X)), Q, naive.kneighbors(X, Q, 4), n_jobs=3).mean() > 0.9


def test_a_query_in_place_gives_up_on_rows_that_come_ever_nearer():
    X = np.arange(5000, dtype=f4)[:, None]
    Q = X[[0, -1]]
    assert check_answers(InPlace(space_of(X)), Q, naive.kneighbors(X, Q, 2)).tolist() == [True, False]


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
    route = KdTree(space_of(X))
    assert route.estimate_effort(Q + 1e4, 5, 1) == route.estimate_effort(Q, 5, 1) < len(X)


@pytest.mark.parametrize(("metric", "p"), [("l2", 2), ("l1", 2), ("infinity", 2), ("cosine", 2), ("p", 2.5)])
@given(problems(f8))
def test_pairwise_distances_have_the_naive_bits(metric, p, eager, problem):
    X, Q = problem[0][:150], problem[1]
    expected = naive.distances(Q, X, Distance.parse(metric, p).name, p)
    assert_array_equal(pairwise_distances(Q, X, metric, p=p), expected, strict=True)


@pytest.mark.parametrize(
    ("metric", "dtype"),
    [("euclidean", f4), ("chebyshev", f8), ("cosine", f4), ("correlation", f8), ("inner_product", f8)],
)
@given(data=st.data())
def test_quartets_have_the_naive_bits(metric, dtype, data, eager, monkeypatch):
    monkeypatch.setattr(costs, "direct_method", lambda *_: "quartets")
    X, Q, k = data.draw(problems(dtype))
    X, k = X[:600], min(k, 600)
    space, best = space_of(X, metric), empty_best(len(Q), k)
    prepared, table = Distance.parse(metric, 2).prepare(Q), np.empty((len(Q), len(X)))
    Direct(space).search((), prepared, best, EVERY_ROW, math.inf, 2)
    assert_same_bits(best, naive.kneighbors(X, Q, k, metric))
    direct.pairwise(space.traits.metric, prepared, space.X, table, method="quartets", cycles=1, n_jobs=1)
    assert_array_equal(table, naive.distances(Q, X, metric), strict=True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n", [9, 63, 64, 200])
def test_many_long_queries_among_few_rows(metric, n):
    X, Q = rows_and_queries("normal", n, 1501, 203, dtype=f4)
    found = NearestNeighbors(n_neighbors=2, metric=metric).fit(X).kneighbors(Q)
    assert_same_bits(found, naive.kneighbors(X, Q, 2, metric))
    assert_array_equal(pairwise_distances(Q, X, metric), naive.distances(Q, X, metric))
