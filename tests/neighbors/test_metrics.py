"""Every metric gives scikit-learn's distances, with the naive bits and in fastclf's order."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import metrics

import fastclf
from fastclf._neighbors.search import precomputed
from fastclf.kernels._metrics.ratios import SET_METRICS
from tests import naive
from tests.neighbors.tables import assert_same_bits, rows_and_queries

OF_SETS = SET_METRICS[1:]
NAMES = (
    *SET_METRICS,
    "braycurtis",
    "canberra",
    "correlation",
    "haversine",
    "sqeuclidean",
    "mahalanobis",
    "seuclidean",
)
rng = np.random.default_rng(0)
ROWS = rng.integers(0, 3, (70, 5)) / 2
ROWS[:, 0] = 1.5  # no row is constant or empty
PARAMS = {"mahalanobis": {"VI": np.eye(5) + 0.25}, "seuclidean": {"V": [1.0, 2, 3, 4, 5]}}


def largest_gap(a, b, times=1):
    return times * np.abs(a - b).max()


@pytest.mark.parametrize("metric", [*NAMES, largest_gap])
def test_neighbours_are_the_first_rows_of_the_sorted_table(metric, monkeypatch):
    monkeypatch.setattr(precomputed, "TABLE_CELLS", 7 * 50)
    rows = ROWS[:, 1:3] if metric == "haversine" else ROWS
    X, Q, params = rows[:50], rows[50:], {"times": 3} if callable(metric) else PARAMS.get(metric, {})
    model = fastclf.NearestNeighbors(n_neighbors=50, metric=metric, metric_params=params).fit(X)
    distances, indices = model.kneighbors(Q)
    given = (Q != 0, X != 0) if metric in OF_SETS else (Q, X)
    table = metrics.pairwise_distances(*given, metric=metric, **params)
    assert distances == pytest.approx(np.take_along_axis(table, indices, 1), rel=1e-12, abs=1e-15)
    if not callable(metric):
        assert_same_bits((distances, indices), naive.kneighbors(X, Q, 50, metric, **params))
    assert (np.lexsort((indices, distances)) == np.arange(50)).all()
    assert np.array_equal(pickle.loads(pickle.dumps(model)).kneighbors(Q, 4)[1], indices[:, :4])
    within = model.radius_neighbors(Q, distances[0, 9], return_distance=False)
    assert [list(found) for found in within] == [
        list(row[gaps <= distances[0, 9]]) for row, gaps in zip(indices, distances, strict=True)
    ]
    assert np.array_equal(np.sort(fastclf.pairwise_distances(Q, X, metric, metric_params=params)), distances)


@pytest.mark.parametrize(("p", "w"), [(0.5, None), (1, [0, 1, 2, 3, 4]), (2, [5, 1, 0.5, 2, 1])])
def test_minkowski_with_weights_or_a_power_below_one(p, w, tmp_path):
    model = fastclf.NearestNeighbors(n_neighbors=70, p=p, metric_params={"w": w}).fit(ROWS)
    fastclf.save(model, tmp_path / "model")
    terms = np.abs(ROWS[:9, None] - ROWS) ** p * (w or 1)
    for each in (model, fastclf.load(tmp_path / "model")):
        assert each.kneighbors(ROWS[:9])[0] == pytest.approx(np.sort(terms.sum(axis=2) ** (1 / p)), rel=1e-12)


def test_a_model_file_keeps_the_metrics_parameters(tmp_path):
    options = {"metric": "mahalanobis", "metric_params": PARAMS["mahalanobis"]}
    model = fastclf.KNeighborsRegressorCV([1, 3], cv=3, standardize=True, **options).fit(ROWS, ROWS[:, 1])
    fastclf.save(model, tmp_path / "model")
    assert np.array_equal(fastclf.load(tmp_path / "model").kneighbors()[0], model.kneighbors()[0])
    with pytest.raises(ValueError, match="metric"):
        fastclf.save(fastclf.NearestNeighbors(metric=largest_gap).fit(ROWS), tmp_path / "model")


@pytest.mark.parametrize(
    ("metric", "params", "X", "message"),
    [
        ("mahalanobis", None, ROWS, "needs metric_params={'VI'"),
        ("seuclidean", {"V": [1, 2]}, ROWS, r"must have shape \(5,\)"),
        ("hamming", {"w": [1] * 5}, ROWS, "takes no metric_params"),
        ("haversine", None, [[52.5, 13.4], [48.9, 2.4]], "in radians"),
        ("correlation", None, [[1, 2], [3, 3]], "the distance nan from query 0 to row 1"),
        ("dice", None, [[1, 0], [0, 0], [0, 0]], "the distance nan from query 1 to row 2"),
        ("seuclidean", {"V": [0] * 5}, ROWS, "the distance nan"),
        ("mahalanobis", {"VI": -np.eye(5)}, ROWS, "the distance nan"),
        (lambda a, b: -1, None, ROWS, "the distance -1"),
        ("jaccard", None, sparse.csr_array(ROWS), "needs dense data"),
    ],
)
def test_what_has_no_answer_is_refused(metric, params, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastclf.NearestNeighbors(n_neighbors=1, metric=metric, metric_params=params).fit(X).kneighbors()


def test_a_singular_form_is_measured_directly():
    X, Q = rows_and_queries("normal", 300, 20, 4)
    VI = np.diag([1.0, 2, 0, 1])
    model = fastclf.NearestNeighbors(metric="mahalanobis", metric_params={"VI": VI}, algorithm="kd_tree")
    assert_same_bits(model.fit(X).kneighbors(Q), naive.kneighbors(X, Q, 5, "mahalanobis", VI=VI))


def test_hamming_compares_values_unless_all_are_bits():
    X, Q = rows_and_queries("binary", 3000, 60, 40)
    Q[::4] *= 2
    for rows in (X, 2 * X):
        found = fastclf.NearestNeighbors(metric="hamming").fit(rows).kneighbors(Q)
        assert_same_bits(found, naive.kneighbors(rows, Q, 5, "hamming"))


def test_the_inner_product_is_negated_and_takes_a_negative_radius():
    X, y = [[1, 0], [3, 1], [-1, 0], [0, 0]], [0, 1, 0, 1]
    model = fastclf.NearestNeighbors(n_neighbors=4, metric="inner_product").fit(X)
    distances, rows = model.kneighbors([[2, 0]])
    assert (distances.tolist(), rows.tolist()) == ([[-6, -2, 0, 2]], [[1, 0, 3, 2]])
    assert model.radius_neighbors([[2, 0]], -2, return_distance=False)[0].tolist() == [1, 0]
    with pytest.raises(ValueError, match="weights='distance'"):
        fastclf.KNeighborsClassifier(1, weights="distance", metric="inner_product").fit(X, y)


def test_a_model_saved_when_scipy_summed_its_metric_gets_the_kernels():
    X, Q = rows_and_queries("tenths", 200, 20, 11)
    state = fastclf.NearestNeighbors(n_neighbors=200, metric="sqeuclidean").fit(X).__getstate__()
    state["fitted"]["metric"]["by_scipy"] = True
    old = fastclf.NearestNeighbors()
    old.__setstate__(state)
    assert_array_equal(old.kneighbors(Q), naive.kneighbors(X, Q, 200, "sqeuclidean"))
