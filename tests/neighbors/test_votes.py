"""Class weights, vote weights and thresholds, and the options that cross-validation learns in each fold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import fastclf
from fastclf import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor
from tests import naive
from tests.neighbors.tables import rows_and_queries

rng = np.random.default_rng(0)
X, Q = rows_and_queries("normal", 150, 30, 3)
Y, VOTES = (X[:, 0] + rng.normal(size=150) > 0.8).astype(int), rng.uniform(0.1, 3, 150)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("class_weight", [None, {1: 4}, "balanced"])
def test_weights_multiply_each_vote(weights, class_weight, tmp_path):
    model = KNeighborsClassifier(7, weights=weights, class_weight=class_weight).fit(X, Y, vote_weight=VOTES)
    fastclf.save(model, tmp_path / "model")
    distances, rows = naive.kneighbors(X, Q, 7)
    factors = 1 / np.bincount(Y) if class_weight == "balanced" else np.array([1, 4 if class_weight else 1])
    votes = naive.vote_weights(distances, weights) * VOTES[rows]
    tallies = naive.tallies(Y[rows], votes * factors[Y[rows]], [0, 1])
    for each in (model, fastclf.load(tmp_path / "model")):
        assert_allclose(each.predict_proba(Q), tallies / tallies.sum(axis=1, keepdims=True), rtol=1e-13)
        assert_array_equal(each.predict(Q), tallies.argmax(axis=1))
    means = KNeighborsRegressor(7, weights=weights).fit(X, X[:, 1], vote_weight=VOTES).predict(Q)
    assert_allclose(means, np.average(X[rows, 1], 1, votes), rtol=1e-12)


def test_each_output_has_its_own_class_weights():
    both, each = np.column_stack([Y, 1 - Y]), [{1: 9}, "balanced"]
    shares = KNeighborsClassifier(class_weight=each).fit(X, both).predict_proba(Q)
    for output in range(2):
        alone = KNeighborsClassifier(class_weight=each[output]).fit(X, both[:, output])
        assert_array_equal(shares[output], alone.predict_proba(Q))


@pytest.mark.parametrize("threshold", [0, 0.2, 0.5, 1])
def test_the_second_class_needs_more_than_the_threshold(threshold):
    model = KNeighborsClassifier(threshold=threshold).fit(X, np.array(["no", "yes"])[Y])
    assert_array_equal(model.predict(Q) == "yes", model.predict_proba(Q)[:, 1] > threshold)


@pytest.mark.parametrize(
    ("options", "y", "vote_weight", "message"),
    [
        ({"threshold": 0.3}, np.arange(150) % 3, None, "two classes"),
        ({"threshold": 2}, Y, None, "threshold"),
        ({"class_weight": {5: 1}}, Y, None, "not among the classes"),
        ({}, Y, -VOTES, "negative weight"),
        ({}, Y, VOTES[1:], "vote_weight"),
        ({"class_weight": {0: 0}}, Y, None, "has no vote"),
    ],
)
def test_unusable_weights_and_thresholds_are_refused(options, y, vote_weight, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(**options).fit(X, y, vote_weight=vote_weight).predict(Q)


@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": "balanced", "threshold": 0.4},
        {"missing": "impute", "standardize": True},
        {"min_level_count": 12},
    ],
)
def test_each_fold_learns_its_own_options(options):
    town = np.random.default_rng(1).geometric(0.3, 150).astype(str)  # some levels lie in one fold alone
    frame = pd.DataFrame({"x": X[:, 0], "z": X[:, 1] + np.linspace(0, 5, 150), "town": pd.Categorical(town)})
    if "missing" in options:
        frame.loc[::4, "z"] = np.nan
    model = KNeighborsClassifierCV([1, 6], KFold(3), **options).fit(frame, Y, vote_weight=VOTES)
    errors = np.zeros(2)
    for train, held in KFold(3).split(frame):
        for at, k in enumerate([1, 6]):
            refit = KNeighborsClassifier(k, **options).fit(
                frame.iloc[train], Y[train], vote_weight=VOTES[train]
            )
            weights = 1 / np.bincount(Y[train])[Y] if "class_weight" in options else np.ones(len(Y))
            is_wrong = refit.predict(frame.iloc[held]) != Y[held]
            errors[at] += np.mean(weights[held] * is_wrong) / weights.mean() / 3
    assert_allclose(model.cv_errors_, errors)


def test_shards_weigh_their_votes_as_one_model_does():
    array = pytest.importorskip("dask.array")
    model = KNeighborsClassifier(class_weight="balanced", threshold=0.3)
    sharded = fastclf.dask.fit(model, array.from_array(X, chunks=(40, 3)), Y, vote_weight=VOTES)
    model.fit(X, Y, vote_weight=VOTES)
    assert_array_equal(sharded.predict_proba(Q), model.predict_proba(Q))
    assert_array_equal(sharded.predict(Q), model.predict(Q))
