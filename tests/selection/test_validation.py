import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import linear_model, model_selection, neighbors
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastclf
from fastclf import cross_validation_error, select_model

rng = np.random.default_rng(0)
X = rng.normal(size=(43, 3))
NUMBERS = X[:, 0] + rng.normal(size=43)
LABELS = np.where(NUMBERS > 0.3, "yes", "no")
X[:, 1] *= rng.lognormal(2, 2, 43)  # a few large values, which a leak into the scaling would show
SHUFFLED = {"shuffle": True, "random_state": 0}
REPEATED = model_selection.ShuffleSplit(3, test_size=0.3, random_state=1)


@pytest.mark.parametrize(
    ("cv", "splitter"),
    [
        (4, model_selection.StratifiedKFold(4, **SHUFFLED)),
        ("loo", model_selection.LeaveOneOut()),
        (REPEATED,) * 2,
    ],
)
def test_error_rates_equal_scikit_learns_with_scaling_learned_in_each_fold(cv, splitter):
    theirs = make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier(3))
    expected = model_selection.cross_validate(theirs, X, LABELS, cv=splitter, return_train_score=True)
    for model in (fastclf.KNeighborsClassifier(3, standardize=True), theirs):
        errors = cross_validation_error(model, X, LABELS, cv=cv)
        assert errors.fold_errors == pytest.approx(1 - expected["test_score"])
        assert errors.validation_error == pytest.approx(1 - expected["test_score"].mean())
        assert errors.train_error == pytest.approx(1 - expected["train_score"].mean())
        assert not hasattr(model, "classes_")


@pytest.mark.parametrize("y", [NUMBERS, NUMBERS[:, None], np.column_stack([NUMBERS, NUMBERS**2])])
@pytest.mark.parametrize("container", [np.asarray, sparse.coo_matrix, pl.DataFrame])
def test_squared_errors_equal_scikit_learns(y, container):
    folds = model_selection.KFold(5, **SHUFFLED)
    scores = model_selection.cross_val_score(
        linear_model.Ridge(), X, y, cv=folds, scoring="neg_mean_squared_error"
    )
    assert cross_validation_error(fastclf.Ridge(), container(X), y).fold_errors == pytest.approx(-scores)


def test_the_standard_error_is_that_of_the_rows_losses():
    folds = model_selection.KFold(5)
    losses = (model_selection.cross_val_predict(linear_model.Ridge(), X, NUMBERS, cv=folds) - NUMBERS) ** 2
    for cv in (folds, 3 * list(folds.split(X))):
        errors = cross_validation_error(fastclf.Ridge(), X, NUMBERS, cv=cv)
        assert errors.standard_error == pytest.approx(losses.std() / np.sqrt(43))


def test_the_seed_decides_a_hold_out():
    errors = [cross_validation_error(fastclf.Ridge(), X, NUMBERS, cv=0.2, random_state=s) for s in (1, 1, 2)]
    assert errors[0].validation_error == errors[1].validation_error != errors[2].validation_error
    assert "held-out rows" in str(errors[0])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_level_that_one_fold_never_trains_on(frame):
    kinds = np.array(["rare", *["a", "b"] * 21])
    encoded = np.column_stack([X[:, 0], kinds == "b", kinds == "rare"])
    for model in (fastclf.LogisticRegression(), fastclf.LogisticRegressionCV(Cs=2, cv=REPEATED)):
        errors = cross_validation_error(model, frame({"x": X[:, 0], "kind": kinds}), LABELS)
        assert errors.validation_error == cross_validation_error(model, encoded, LABELS).validation_error


def test_a_bad_cell_is_named_by_the_users_row_unless_the_model_can_take_it():
    holed = X.copy()
    holed[40, 2] = np.nan
    with pytest.raises(ValueError, match="column 2, row 40"):
        cross_validation_error(fastclf.Ridge(), holed, NUMBERS)
    imputing = make_pipeline(SimpleImputer(), fastclf.Ridge())
    assert cross_validation_error(imputing, holed, NUMBERS).validation_error > 0


def test_a_pipeline_of_documents():
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    assert cross_validation_error(model, ["good day", "bad day"] * 5, [1, 0] * 5).validation_error == 0


def test_the_winner_is_a_copy_refitted_on_all_rows():
    models = [fastclf.KNeighborsRegressor(1), fastclf.Ridge(), linear_model.Ridge(1e6)]
    selection = select_model(iter(models), X[:, ::2], NUMBERS, cv=4, random_state=3)
    alone = [cross_validation_error(model, X[:, ::2], NUMBERS, cv=4, random_state=3) for model in models]
    table = pd.DataFrame(selection.table.to_dict())
    assert table["model"].tolist() == list(map(repr, models))
    assert table["train_error"].tolist() == [errors.train_error for errors in alone]
    assert table["validation_error"].tolist() == [errors.validation_error for errors in alone]
    assert table["chosen"].tolist() == [False, True, False]
    assert selection.validation_error == alone[1].validation_error
    assert not hasattr(models[1], "coef_")
    assert np.array_equal(selection.model.coef_, models[1].fit(X[:, ::2], NUMBERS).coef_)


def test_candidates_share_their_folds_even_unseeded_and_the_first_wins_a_tie():
    selection = select_model({"one": fastclf.Ridge(), "two": fastclf.Ridge()}, X, NUMBERS, random_state=None)
    assert len(set(selection.table["validation_error"])) == 1
    assert [line.split()[0] for line in str(selection).splitlines() if line.endswith("*")] == ["one"]


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([], "empty"),
        (fastclf.Ridge(), "list or dict"),
        ([fastclf.Ridge(), fastclf.RidgeClassifier()], "mix classifiers and regressors"),
        ([fastclf.NearestNeighbors()], "classifier or a regressor"),
    ],
)
def test_bad_candidates_are_refused(models, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select_model(models, X, NUMBERS)


def test_precomputed_distances_are_cut_on_both_sides():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(60, 2)), rng.integers(2, size=60)
    given, plain = fastclf.KNeighborsClassifier(metric="precomputed"), fastclf.KNeighborsClassifier()
    errors = fastclf.cross_validation_error(given, fastclf.pairwise_distances(rows), labels).fold_errors
    assert errors.tolist() == fastclf.cross_validation_error(plain, rows, labels).fold_errors.tolist()
