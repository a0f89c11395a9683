import gc
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as theirs

from fastclf import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    NotFittedError,
    pairwise_distances,
)
from fastclf._neighbors import queries as search
from tests import naive
from tests.neighbors.tables import KINDS, assert_same_bits, rows_and_queries
from tests.reference import cases, table

METRICS = [("euclidean", 2), ("manhattan", 1), ("chebyshev", 2), ("cosine", 2), ("minkowski", 3)]
kinds, seeds = st.sampled_from(sorted(KINDS)), st.integers(0, 2**32)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(search, "MAX_BLOCK_QUERIES", 7)


@given(kinds, seeds, st.sampled_from(["uniform", "distance"]), st.sampled_from(["lowest", "nearest"]))
def test_votes_equal_the_naive_ones(kind, seed, weights, tie_break):
    X, Q = rows_and_queries(kind, 60, 20, 3, seed)
    rng = np.random.default_rng(seed)
    y, targets, k = rng.choice(list("dcba"), len(X)), rng.normal(size=len(X)), 1 + seed % 9
    distances, rows = naive.kneighbors(X, Q, k)
    w, classes = naive.vote_weights(distances, weights), np.unique(y)
    model = KNeighborsClassifier(k, weights=weights, tie_break=tie_break).fit(X, y)
    assert_array_equal(model.predict(Q), naive.winners(y[rows], w, classes, tie_break))
    assert_allclose(model.predict_proba(Q), naive.tallies(y[rows], w, classes) / w.sum(1)[:, None], 1e-14)
    means = KNeighborsRegressor(k, weights=weights).fit(X, targets).predict(Q)
    assert_allclose(means, np.average(targets[rows], axis=1, weights=w), atol=1e-14)


@pytest.mark.parametrize("case", cases("knn"))
def test_predictions_agree_with_r(case):
    frame = table(case["file"])
    train = frame[frame[case["split"]] == 1] if case["split"] else frame
    queries = None if case["leave_one_out"] else frame[frame[case["split"]] != 1]
    model = KNeighborsClassifier(case["k"], standardize=case["standardize"])
    model.fit(train[case["features"]], train[case["target"]])
    tie_free = np.array(case["tie_free"]) == 1
    assert_array_equal(model.predict(queries)[tie_free], np.array(case["pred"])[tie_free])
    assert_allclose(model.predict_proba(queries).max(1)[tie_free], np.array(case["vote_share"])[tie_free])


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
def test_several_outputs_agree_with_scikit_learn(weights, small_blocks):
    X, Q = rows_and_queries("normal", 80, 30, 4)
    y = np.column_stack([X[:, 0] > 0, np.digitize(X[:, 1], [-1, 0, 1])])
    ours = KNeighborsClassifier(weights=weights).fit(X, y)
    other = theirs.KNeighborsClassifier(weights=weights).fit(X, y)
    assert_array_equal(ours.predict(Q), other.predict(Q))
    for a, b in zip(ours.predict_proba(Q), other.predict_proba(Q), strict=True):
        assert_allclose(a, b)
    for targets in (X[:, :2], X[:, :1]):
        expected = theirs.KNeighborsRegressor(weights=weights).fit(X, targets).predict(Q)
        found = KNeighborsRegressor(weights=weights).fit(X, targets).predict(Q)
        assert_allclose(found, expected, strict=True)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda d: 0 * d, "row 0 has no vote"),
        (lambda d: -d, "negative"),
        (lambda d: d * np.nan, "NaN"),
        (lambda d: d[:, 0], "shape"),
    ],
)
def test_unusable_weights_raise(weights, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressor(2, weights=weights).fit([[0], [1], [2]], [0, 1, 2]).predict([[0.5]])


def test_weights_of_any_size_give_finite_votes():
    X, y = [[0.0], [1e-320], [3e-320]], [0.0, 1e150, 1e150]
    by_distance = KNeighborsRegressor(2, weights="distance", metric="manhattan").fit(X, y)
    assert_allclose(by_distance.predict([[2e-320]]), [1e150])
    assert_allclose(KNeighborsRegressor(2, weights=lambda d: d + 1e308).fit(X, y).predict([[0]]), [5e149])
    infinite = KNeighborsRegressor(3, weights=lambda d: np.where(d == 0, np.inf, 1), p=1).fit(X, y)
    assert infinite.predict([[0]]) == [0]


@pytest.mark.parametrize("own_rows", [False, True])
@given(kinds, seeds, st.floats(0, 1))
def test_radius_neighbors_equal_the_naive_ones(own_rows, kind, seed, share):
    X, Q = rows_and_queries(kind, 260, 140, 1 + seed % 9, seed)
    Q = None if own_rows else Q
    radius = np.quantile(naive.distances(X[:9], X), share**3, method="lower")
    found = NearestNeighbors(radius=radius).fit(X).radius_neighbors(Q)
    for ours, expected in zip(found, naive.radius_neighbors(X, Q, radius), strict=True):
        assert [row.tolist() for row in ours] == [row.tolist() for row in expected]


def test_each_query_may_have_its_own_radius():
    model = NearestNeighbors().fit([[0], [1], [2]])
    found = model.radius_neighbors([[0], [0], [9]], [0, 1.5, 1], return_distance=False)
    assert [row.tolist() for row in found] == [[0], [0, 1], []]
    assert model.radius_neighbors([[0]], np.inf)[1][0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graphs_agree_with_scikit_learn(mode, method):
    X, Q = rows_and_queries("normal", 50, 20, 3)
    for queries in (Q, None):
        ours, other = (
            getattr(kind().fit(X), method)(queries, mode=mode)
            for kind in (NearestNeighbors, theirs.NearestNeighbors)
        )
        assert ours.nnz == other.nnz
        assert_allclose(ours.toarray(), other.toarray())


@pytest.mark.parametrize("kind", [KNeighborsRegressor, theirs.KNeighborsRegressor])
def test_the_transformers_graph_serves_as_precomputed(kind):
    X, Q = rows_and_queries("normal", 50, 20, 3)
    transformer = KNeighborsTransformer(n_neighbors=4)
    model = kind(4, metric="precomputed").fit(transformer.fit_transform(X), X[:, 0])
    assert_allclose(
        model.predict(transformer.transform(Q)), KNeighborsRegressor(4).fit(X, X[:, 0]).predict(Q)
    )
    with pytest.raises(ValueError, match="9 neighbors per samples are required"):
        model.kneighbors(transformer.transform(Q), 9)


def test_precomputed_distances_give_the_same_neighbors(small_blocks):
    X, Q = rows_and_queries("binary", 50, 20, 5)
    model = NearestNeighbors(metric="precomputed").fit(pairwise_distances(X))
    assert_same_bits(model.kneighbors(pairwise_distances(Q, X)), naive.kneighbors(X, Q, 5))
    assert_same_bits(model.kneighbors(), naive.kneighbors(X, None, 5))


@pytest.mark.parametrize(("metric", "p"), METRICS)
@given(kinds, seeds)
def test_sparse_rows_give_the_bits_of_dense_ones(metric, p, kind, seed):
    X, Q = rows_and_queries(kind, 40, 9, 1 + seed % 40, seed)
    for rows in (X, Q):
        rows *= np.random.default_rng(seed).random(rows.shape) < 0.3
    expected = naive.kneighbors(X, Q, 6, metric, p)
    for store, ask in [
        (sparse.csr_array, sparse.coo_matrix),
        (sparse.csc_matrix, np.array),
        (np.array, sparse.csr_array),
    ]:
        model = NearestNeighbors(n_neighbors=6, metric=metric, p=p).fit(store(X))
        assert_same_bits(model.kneighbors(ask(Q)), expected)
    assert_array_equal(
        pairwise_distances(sparse.csr_array(Q), X, metric, p=p), naive.distances(Q, X, metric, p)
    )


def test_sparse_rows_stay_sparse():
    X = sparse.csr_array((np.arange(1.0, 2001), (np.arange(2000), np.arange(2000) * 500)), (2000, 10**6))
    model = NearestNeighbors(n_neighbors=2).fit(X)
    assert model.kneighbors(return_distance=False)[:3].tolist() == [[1, 2], [0, 2], [0, 1]]
    assert model.radius_neighbors_graph(X, 2.3).nnz == 2002


def test_standardize_is_scaling_first():
    X, Q = rows_and_queries("mixed scales", 90, 30, 5)
    model = NearestNeighbors(standardize=True).fit(X)
    assert_allclose([model.mean_, model.scale_], [X.mean(axis=0), X.std(axis=0)], rtol=1e-12)
    expected = naive.kneighbors((X - model.mean_) / model.scale_, (Q - model.mean_) / model.scale_, 5)
    assert_same_bits(model.kneighbors(Q), expected)
    assert_same_bits(model.kneighbors(sparse.csr_array(Q)), expected)
    from_sparse = NearestNeighbors(standardize=True).fit(sparse.csr_array(X))
    assert_array_equal(from_sparse.kneighbors(Q)[1], expected[1])


def test_frames_are_matched_by_name_and_encoded():
    frame = pd.DataFrame({"size": [0.0, 0.1, 5.0], "colour": ["red", "blue", "red"]})
    model = KNeighborsClassifier(1).fit(frame, ["a", "b", "c"])
    assert model.predict(pd.DataFrame({"id": [7], "colour": ["blue"], "size": [0]})).tolist() == ["b"]
    assert_allclose(pairwise_distances(frame)[0], [0, np.sqrt(2.01), 5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"n_neighbors": 2.5}, "n_neighbors"),
        ({"metric": "nearest"}, "'metric' parameter must be one of"),
        ({"p": 0}, "'p' parameter"),
        ({"metric_params": {"w": [-1]}}, "not negative"),
        ({"metric": "manhattan", "metric_params": {"w": [1]}}, "does not take"),
        ({"algorithm": "fast"}, "algorithm"),
        ({"weights": "inverse"}, "weights"),
        ({"tie_break": "random"}, "tie_break"),
        ({"metric": "precomputed"}, "must be square"),
    ],
)
def test_a_failed_fit_names_the_cause_and_loses_nothing(options, message):
    model = KNeighborsClassifier(1).fit([[0], [9]], ["a", "b"])
    before = model.get_params()
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit([[9], [0]], ["c", "d"])
    assert model.set_params(**before).predict([[1]]).tolist() == ["a"]


def test_an_unfitted_model_and_an_empty_batch():
    with pytest.raises(NotFittedError):
        KNeighborsClassifier().predict([[0]])
    model = KNeighborsClassifier(1).fit([[0], [9]], ["a", "b"])
    nothing = np.empty((0, 1))
    assert model.predict(nothing).shape == (0,)
    assert model.predict_proba(nothing).shape == (0, 2)
    assert model.kneighbors_graph(nothing).shape == (0, 2)
    assert len(NearestNeighbors().fit([[0]]).radius_neighbors(nothing)[0]) == 0


def test_a_result_too_large_for_memory_is_refused():
    X = np.zeros((10**6, 1))
    with pytest.raises(ValueError, match="GB"):
        pairwise_distances(X)
    with pytest.raises(ValueError, match="GB"):
        NearestNeighbors(n_neighbors=10**5).fit(X).kneighbors(X)


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_a_pickle_keeps_the_metric_that_was_fitted(store):
    X, Q = rows_and_queries("normal", 30, 9, 3)
    model = KNeighborsClassifier(p=3).fit(store(X), X[:, 0] > 0).set_params(p=1)
    assert_same_bits(
        pickle.loads(pickle.dumps(model)).kneighbors(Q), naive.kneighbors(X, Q, 5, "minkowski", 3)
    )


def traced(action):
    """The result, the bytes that it keeps alive, and the peak on the way."""
    action()
    tracemalloc.start()
    try:
        result = action()
        gc.collect()
        return result, *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_a_million_queries_need_little_working_memory():
    X, Q = rows_and_queries("normal", 300, 10**6, 8)
    model = KNeighborsClassifier(10, weights="distance").fit(X, X[:, 0] > 0)
    _, kept, peak = traced(lambda: model.predict(Q))
    assert peak - kept < 100e6


@pytest.mark.parametrize("kind", ["normal", "clusters", "heavy tails", "low rank"])
def test_a_used_model_stays_within_its_memory(kind):
    X, Q = rows_and_queries(kind, 20_000, 1000, 24, dtype=np.float32)

    def use():
        model = NearestNeighbors().fit(X)
        for k in (1, 10, 100):
            model.kneighbors(Q, k)
        return model

    assert traced(use)[1] <= 2.5 * X.nbytes + 6 * 8 * len(X)
