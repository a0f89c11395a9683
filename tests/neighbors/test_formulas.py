"""The metrics without a kernel give scikit-learn's distances, in fastclf's order."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics

import fastclf
from fastclf._search import formulas
from fastclf._search.formulas import FORMULAS, OF_SETS

rng = np.random.default_rng(0)
ROWS = rng.integers(0, 3, (70, 5)) / 2
ROWS[:, 0] = 1.5  # no row is constant or empty
PARAMS = {"mahalanobis": {"VI": np.eye(5) + 0.25}, "seuclidean": {"V": [1.0, 2, 3, 4, 5]}}


def largest_gap(a, b, times=1):
    return times * np.abs(a - b).max()


@pytest.mark.parametrize("metric", [*FORMULAS, largest_gap])
def test_neighbours_are_the_first_rows_of_the_sorted_table(metric, monkeypatch):
    monkeypatch.setattr(formulas, "TABLE_CELLS", 7 * 50)
    rows = ROWS[:, 1:3] if metric == "haversine" else ROWS
    X, Q, params = rows[:50], rows[50:], {"times": 3} if callable(metric) else PARAMS.get(metric, {})
    model = fastclf.NearestNeighbors(n_neighbors=50, metric=metric, metric_params=params).fit(X)
    distances, indices = model.kneighbors(Q)
    given = (Q != 0, X != 0) if metric in OF_SETS else (Q, X)
    table = metrics.pairwise_distances(*given, metric=metric, **params)
    assert distances == pytest.approx(np.take_along_axis(table, indices, 1), rel=1e-12, abs=1e-15)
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
        ("correlation", None, [[1, 2], [3, 3]], "the distance nan .* row 1"),
        (lambda a, b: -1, None, ROWS, "the distance -1"),
        ("jaccard", None, sparse.csr_array(ROWS), "needs dense data"),
    ],
)
def test_what_has_no_answer_is_refused(metric, params, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastclf.NearestNeighbors(n_neighbors=1, metric=metric, metric_params=params).fit(X).kneighbors()
