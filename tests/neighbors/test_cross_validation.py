import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection

from fastclf import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor, KNeighborsRegressorCV
from fastclf._neighbors import queries as search
from tests.neighbors.tables import rows_and_queries

CANDIDATES = [1, 2, 5, 8]
REPEATS = [(np.array([5, 5, *range(30, 6, -1)]), np.array([0, 0, 1, 5, 40]))]
SPLITS = {
    "loo": "loo",
    "count": 4,
    "shuffled": model_selection.ShuffleSplit(3, test_size=0.3, random_state=0),
    "forward": model_selection.TimeSeriesSplit(3),
    "repeats": REPEATS,
}


def refitted_errors(kind, X, y, cv, **options):
    is_classifier = kind is KNeighborsClassifier
    cv = model_selection.LeaveOneOut() if cv == "loo" else cv
    folds = list(model_selection.check_cv(cv, y, classifier=is_classifier).split(X, y))

    def error(k, train, validation):
        predicted = kind(k, **options).fit(X[train], y[train]).predict(X[validation])
        if is_classifier:
            return (predicted != y[validation]).reshape(len(validation), -1).any(axis=1).mean()
        return np.mean((predicted - y[validation]) ** 2)

    every = np.arange(len(y))
    validation = [np.mean([error(k, *fold) for fold in folds]) for k in CANDIDATES]
    return [error(k, every, every) for k in CANDIDATES], validation


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("binary", {"tie_break": "nearest"}),
        ("clusters", {"weights": "distance"}),  # sorted, so that a fold holds most of a row's neighbours
        ("normal", {"weights": lambda d: 2 - d / d[:, -1:].clip(1e-9)}),
        ("mixed scales", {"standardize": True}),
    ],
)
def test_errors_equal_those_of_refitting(split, kind, options, monkeypatch):
    monkeypatch.setattr(search, "MAX_BLOCK_QUERIES", 25)
    X, _ = rows_and_queries(kind, 60, 0, 4)
    rng, cv = np.random.default_rng(1), SPLITS[split]
    if split == "loo" and "standardize" in options:  # which scales once
        X, options = (X - X.mean(axis=0)) / X.std(axis=0), {}
    for y in (rng.integers(3, size=60), rng.integers(2, size=(60, 2))):
        model = KNeighborsClassifierCV(CANDIDATES, cv, **options).fit(X, y)
        expected = refitted_errors(KNeighborsClassifier, X, y, cv, **options)
        assert_allclose([model.train_errors_, model.cv_errors_], expected, atol=1e-13)
    options, y = {name: options[name] for name in options.keys() - {"tie_break"}}, rng.normal(size=60)
    model = KNeighborsRegressorCV(CANDIDATES, cv, **options).fit(X, y)
    expected = refitted_errors(KNeighborsRegressor, X, y, cv, **options)
    assert_allclose([model.train_errors_, model.cv_errors_], expected, atol=1e-13)


def test_the_largest_best_candidate_predicts_from_all_the_rows():
    X, y = np.array([[0], [1], [2], [7], [8], [9.0]]), list("aaabbb")
    for rows in (X, sparse.csr_array(X)):
        model = pickle.loads(pickle.dumps(KNeighborsClassifierCV().fit(rows, y)))
        assert (model.candidates_.tolist(), model.n_neighbors_) == ([1, 2, 3, 4, 5], 3)
        assert_array_equal(model.predict_proba([[4]]), KNeighborsClassifier(3).fit(X, y).predict_proba([[4]]))


def test_groups_reach_the_splitter():
    X, y = np.arange(8.0)[:, None] // 2, np.arange(8) // 2 % 2
    model = KNeighborsClassifierCV([1], model_selection.LeaveOneGroupOut()).fit(X, y, groups=X[:, 0])
    assert model.cv_errors_.tolist() == [1]


@pytest.mark.parametrize(
    ("candidates", "message"), [([], "no candidates"), ([0], "at least 1"), ([4], "as few as 3 rows")]
)
def test_unusable_candidates_raise(candidates, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressorCV(candidates).fit([[0], [1], [2], [3]], [0, 1, 2, 3])
