import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import linear_model, neighbors
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import KFold

import fastclf
from fastclf import select_features

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 6))
Y = 3 * X[:, 4] - 2 * X[:, 1] + rng.normal(size=120)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("seed", range(3))
def test_noise_is_dropped_and_accuracy_restored_on_new_rows(direction, seed):
    X = np.random.default_rng(seed).normal(size=(900, 12))
    y = X[:, 3] + X[:, 7] > 0
    model = fastclf.KNeighborsClassifier()
    selection = select_features(model, X[:300], y[:300], direction=direction)
    assert selection.features == [3, 7]
    assert (
        selection.model.score(X[300:], y[300:])
        > 0.95
        > 0.88
        > model.fit(X[:300], y[:300]).score(X[300:], y[300:])
    )


def test_backward_finds_columns_that_help_only_together():
    y = X[:, 0] * X[:, 5] > 0
    assert select_features(fastclf.KNeighborsClassifier(3), X, y, direction="backward").features == [0, 5]


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_fixed_number_equals_scikit_learns_search(direction):
    options = {"direction": direction, "cv": KFold(4)}
    theirs = SequentialFeatureSelector(
        linear_model.Ridge(), n_features_to_select=4, scoring="neg_mean_squared_error", **options
    )
    ours = select_features(fastclf.Ridge(), X, Y, n_features=4, **options)
    assert ours.features == theirs.fit(X, Y).get_support(indices=True).tolist()


def test_the_table_lists_the_steps_until_they_stop_helping():
    selection = select_features(fastclf.Ridge(), np.column_stack([X, rng.normal(size=(120, 20))]), Y)
    table = selection.table
    assert table["step"][:2] == ["add 4", "add 1"]
    assert table["n_features"] == list(range(1, len(table) + 1))
    assert len(table) == np.argmin(table["validation_error"]) + 1 + 3 < 26
    assert table["chosen"].index(True) == 1
    alone = fastclf.cross_validation_error(fastclf.Ridge(), X[:, [1, 4]], Y)
    assert (table["train_error"][1], selection.validation_error) == (
        alone.train_error,
        alone.validation_error,
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "model", [fastclf.Ridge(), fastclf.KNeighborsRegressor(), neighbors.KNeighborsRegressor()]
)
def test_the_model_takes_all_the_columns_or_the_chosen_ones(container, model):
    chosen = pickle.loads(pickle.dumps(select_features(model, container(X), Y, n_features=2, cv=2).model))
    expected = type(model)().fit(X[:, [1, 4]], Y).predict(X[:, [1, 4]])
    narrow = container(X)[:, [1, 4]] if container is not pd.DataFrame else container(X)[[1, 4]]
    assert chosen.predict(container(X)) == pytest.approx(expected)
    assert chosen.predict(narrow) == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"feature|column"):
        chosen.predict(container(X[:, :3]))


def test_terms_and_errors_keep_the_original_positions():
    model = select_features(fastclf.LinearRegression(), X, Y).model
    assert list(model.summary().terms[1:]) == ["x1", "x4"]
    with pytest.raises(ValueError, match="column 4, row 0"):
        model.predict([[np.nan, 0, 0, 0, np.inf, 0]])


def test_expanded_terms_keep_the_original_positions():
    model = select_features(fastclf.LinearRegression(degree=2), X, Y).model
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert list(each.summary().terms[1:]) == ["x1", "x4", "x1^2", "x1*x4", "x4^2"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_category_is_kept_or_dropped_whole(frame):
    kinds = np.array(list("abc") * 40)
    table = frame(
        {"one level": ["z"] * 120, "noise": X[:, 0], "kind": kinds, "x": X[:, 2], "other": np.sort(kinds)}
    )
    selection = select_features(fastclf.Ridge(), table, 5 * (kinds == "b") + 3 * X[:, 2] + X[:, 3])
    assert selection.features == ["kind", "x"]
    assert selection.model.terms_ == ["kind[b]", "kind[c]", "x"]


@pytest.mark.parametrize(
    "options", [{"direction": "up"}, {"n_features": 0}, {"n_features": 7}, {"n_features": 0.5}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        select_features(fastclf.Ridge(), X, Y, **options)


def test_the_names_in_a_pickled_pipeline_stay_where_they_are():
    pick = pickle.loads(b"cfastclf._selection.features\n_pick_columns\n.")
    source = pickle.loads(b"cfastclf._input.encoding\nSource\n(I3\n(lI1\natR.")
    assert pick([[4, 5, 6]], [1], source).tolist() == [[5]]
