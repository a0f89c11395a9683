"""Targets that do not belong with their rows or the model's classes, and saved indexes, are pointed out."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone

import fastclf

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
Y = (X.a + 0.3 * rng.logistic(size=60) > 0).astype(int)
SORTED = X.sort_values("b")
CLASSIFIERS = [
    fastclf.LogisticRegression(),
    fastclf.LogisticRegressionCV(Cs=2),
    fastclf.LogisticRegressionCV(Cs=2, scoring="neg_log_loss"),
    fastclf.LogisticRegressionCV(Cs=2, scoring="f1"),
    fastclf.RidgeClassifier(),
    fastclf.KNeighborsClassifier(),
    fastclf.KNeighborsClassifierCV(),
]
REGRESSORS = [
    fastclf.LinearRegression(missing="drop"),
    fastclf.Ridge(),
    fastclf.RidgeCV(),
    fastclf.KNeighborsRegressor(),
    fastclf.KNeighborsRegressorCV(),
]


def check_refused(argument, call, *args, **kwargs):
    with pytest.raises(ValueError, match=f"and {argument} have the same index labels"):
        call(*args, **kwargs)


@pytest.mark.parametrize("model", CLASSIFIERS + REGRESSORS, ids=repr)
@pytest.mark.filterwarnings("ignore:.*commonest class")
def test_a_target_in_another_order_is_refused(model):
    model = clone(model).fit(X, Y)
    for call in (model.fit, model.score):
        check_refused("y", call, SORTED, Y)
    check_refused("y", fastclf.evaluate, model, SORTED, y=Y)
    check_refused("sample_weight", model.score, X, Y, SORTED.a.abs())


@pytest.mark.parametrize("argument", ["sample_weight", "offset", "clusters", "groups"])
def test_any_other_column_in_another_order_is_refused(argument):
    model, column = fastclf.LogisticRegressionCV(Cs=2), (SORTED.a.rank() % 5 + 1)
    check_refused(argument, model.fit, X, Y, **{argument: column})
    check_refused(argument, model.fit, X.to_numpy(), Y, **{argument: column})


def test_so_do_the_functions_that_take_rows_and_targets():
    model = fastclf.LogisticRegression(penalty=None).fit(X, Y)
    check_refused("offset", model.predict_proba, X, offset=SORTED.a)
    check_refused("offset", model.predict_interval, X, offset=SORTED.a)
    check_refused("sample_weight", model.marginal_effects, X, sample_weight=SORTED.a.abs())
    check_refused("y", model.diagnostics, SORTED, Y)
    check_refused("y", fastclf.cross_validation_error, model, SORTED, Y)
    check_refused("y", fastclf.select_model, [model, model], SORTED, Y, scoring="brier")
    check_refused("y", fastclf.select_features, model, SORTED, Y, scoring="brier")
    check_refused("y", fastclf.plot.calibration, model, SORTED, Y, ax=Figure().subplots())
    check_refused("y", fastclf.plot.decision_regions, model, SORTED, Y, ax=Figure().subplots())


@pytest.mark.parametrize(
    "index",
    [[f"p{row}" for row in range(60)], np.arange(60) // 2, pd.MultiIndex.from_product([range(6), range(10)])],
    ids=["text", "repeated", "two levels"],
)
def test_any_kind_of_index_is_compared(index):
    check_refused("y", fastclf.Ridge().fit, X.set_axis(index)[::-1], Y.set_axis(index))
    fastclf.Ridge().fit(X.set_axis(index), Y)


def test_rows_that_match_or_have_other_labels_go_by_position_in_silence():
    expected = fastclf.Ridge().fit(SORTED[:40], Y[SORTED.index][:40].to_numpy()).coef_
    for y in (Y[SORTED.index][:40], Y[SORTED.index][:40].reset_index(drop=True)):
        assert np.array_equal(fastclf.Ridge().fit(SORTED[:40], y).coef_, expected)
    fastclf.NearestNeighbors().fit(SORTED, Y)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize(("fitted", "given"), [(int, str), (str, int), (str, bytes), (int, "datetime64[D]")])
def test_labels_of_another_type_are_refused(model, fitted, given):
    model = clone(model).fit(X, Y.to_numpy().astype(fitted))
    with pytest.raises(ValueError, match="type that it had in fitting"):
        model.score(X, Y.to_numpy().astype(given))


def test_numbers_of_another_type_are_the_same_labels():
    model = fastclf.LogisticRegression().fit(X, Y)
    assert {model.score(X, Y.astype(kind)) for kind in (bool, float, object)} == {model.score(X, Y)}


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("__index_level_0__", pa.Table.from_pandas(SORTED)),
        ("Unnamed: 0", pd.read_csv(io.StringIO(SORTED.to_csv()))),
    ],
)
def test_an_index_that_was_read_back_as_a_column_warns_unless_it_is_named(name, table):
    for model in (fastclf.Ridge(), fastclf.Ridge(formula=". - a"), fastclf.KNeighborsRegressor()):
        with pytest.warns(UserWarning, match=f"index was saved as, '{name}'"):
            model.fit(table, Y.to_numpy())
    for formula in ("a + b", f"a + `{name}`"):
        fastclf.Ridge(formula=formula).fit(table, Y.to_numpy())
