"""What holds in every engine. Spark's turn is in services/test_spark.py."""

import copy

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastclf
from tests.engines import frames
from tests.engines.frames import CLEAN, ENGINES, FEATURES, IS_BAD, PAST, TARGETS, UNTIDY, fitted, scored_by


@pytest.fixture(params=ENGINES)
def engine(request):
    return ENGINES[request.param]


@pytest.mark.parametrize("name", frames.MODELS)
def test_scores_are_the_models_own(engine, name):
    frames.check_own_scores(engine, name)


@pytest.mark.parametrize("name", ["formula", "three classes", "two outputs", "votes"])
def test_a_bad_row_gets_nulls_and_says_why(engine, name):
    frames.check_bad_rows(engine, name)


def test_a_bad_row_raises_by_default(engine):
    with pytest.raises(Exception, match=r"(missing value|NaN|'Graz') in column '(age|town)'"):
        scored_by(engine, fitted("two classes"), UNTIDY)


@pytest.mark.parametrize("rows", [IS_BAD, np.zeros(len(UNTIDY), bool)], ids=["all bad", "none"])
def test_a_frame_may_have_no_good_row(engine, rows):
    scored = scored_by(engine, fitted("two classes"), UNTIDY[rows], proba=True, reasons=1, on_error="null")
    assert list(scored)[-5:] == ["prediction", "proba_no", "proba_yes", "reason_1", "error"]
    assert scored.iloc[:, -5:].notna().sum().tolist() == [0, 0, 0, 0, rows.sum()]


@pytest.mark.parametrize("name", ["two classes", "three classes", "formula"])
def test_reasons_are_the_largest_contributions(engine, name):
    model = fitted(name, tolerant=True)
    scored = scored_by(engine, model, UNTIDY, reasons=3)
    assert scored.iloc[:, -3:].to_numpy().tolist() == frames.own_reasons(model, UNTIDY, 3)


def test_cells_are_counted(engine):
    frames.check_counts(engine)


def test_a_model_without_names_takes_the_columns_in_order(engine):
    table = CLEAN[["age", "dose"]]
    model = fastclf.LinearRegression().fit(PAST[["age", "dose"]].to_numpy(), TARGETS["number"])
    np.testing.assert_allclose(scored_by(engine, model, table).prediction, model.predict(table.to_numpy()))
    with pytest.raises(ValueError, match="has 3 features"):
        fastclf.with_predictions(model, engine.given(CLEAN[["id", "age", "dose"]]))


def test_names_and_labels_stay_text(engine):
    names = {"age": "^a.*$", "town": "O'Hare\"; --", "dose": "*"}
    labels = np.where(TARGETS["flags"], 'a"b', "c.`d")
    model = fastclf.LogisticRegression().fit(PAST[list(names)].rename(columns=names), labels)
    table = CLEAN.rename(columns=names)
    frames.assert_own_scores(scored_by(engine, model, table, proba=True), model, table)


def test_a_wrong_frame_is_refused_at_the_call(engine):
    model = fitted("two classes")
    with pytest.raises(ValueError, match="has a column 'proba_no' already"):
        fastclf.with_predictions(model, engine.given(CLEAN.assign(proba_no=1)), proba=True)
    with pytest.raises(ValueError, match=r"lacks the column\(s\) 'town'"):
        fastclf.with_predictions(model, engine.given(CLEAN.drop(columns="town")))


def test_a_later_fit_does_not_reach_a_lazy_frame(engine):
    model = copy.deepcopy(fitted("two classes"))
    scored = fastclf.with_predictions(model, engine.given(CLEAN), proba=True)
    model.fit(CLEAN[FEATURES], TARGETS["text"])
    frames.assert_own_scores(engine.collected(scored), fitted("two classes"), CLEAN)


def test_a_column_of_vectors(engine):
    past, table = (
        each.assign(v=list(each[["age", "dose"]].to_numpy()))[["id", "v"]] for each in (PAST, CLEAN)
    )
    model = fastclf.KNeighborsRegressor().fit(past[["v"]], TARGETS["number"])
    with dask.config.set({"dataframe.convert-string": False}):
        frames.assert_own_scores(scored_by(engine, model, table), model, table)


def test_the_given_frame_is_left_alone():
    table = CLEAN.copy()
    scored = fastclf.with_predictions(fitted("two classes"), table)
    scored.loc[0, "age"] = -1.0
    pd.testing.assert_frame_equal(table, CLEAN)


@pytest.mark.parametrize("name", ["two classes", "votes"])
def test_a_threshold_replaces_the_models_own(name):
    model = copy.deepcopy(fitted(name)).set_params(threshold=0.8)
    second = model.predict_proba(CLEAN)[:, 1]
    for threshold, cut in [(None, 0.8), (0.25, 0.25)]:
        predicted = fastclf.with_predictions(model, CLEAN, threshold=threshold).prediction
        assert (predicted == "yes").tolist() == (second > cut).tolist()


def test_a_tied_vote_follows_the_models_rule():
    model = fastclf.KNeighborsClassifier(2, tie_break="nearest").fit(PAST[["age"]], TARGETS["three"])
    frames.assert_own_scores(fastclf.with_predictions(model, CLEAN, proba=True), model, CLEAN)


def test_rows_that_only_the_model_can_tell_are_bad():
    model = fastclf.LinearRegression(degree=3).fit(PAST[["age"]], TARGETS["number"])
    table = pd.DataFrame({"age": [50, 1e120, None, 40, 1e130]})
    scored = fastclf.with_predictions(model, table, on_error="null")
    assert scored.error.isna().tolist() == [True, False, False, True, False]
    np.testing.assert_array_equal(scored.prediction[[0, 3]], model.predict(table.loc[[0, 3]]))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("means", {"proba": True}, "proba needs a classifier"),
        ("no probabilities", {"proba": True}, "proba needs a classifier"),
        ("three classes", {"threshold": 0.3}, "threshold needs a classifier of two classes"),
        ("two classes", {"threshold": 2}, "threshold"),
        ("votes", {"reasons": 1}, "reasons needs a logistic or linear regression"),
        ("two outputs", {"reasons": 1}, "with one output"),
        ("two classes", {"reasons": 6}, "only 5 terms"),
        ("two classes", {"reasons": -1}, "reasons"),
        ("two classes", {"on_error": "skip"}, "on_error"),
    ],
)
def test_an_option_that_the_model_lacks_is_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        fastclf.with_predictions(fitted(name), CLEAN, **options)


def test_what_cannot_score_a_frame_is_refused():
    rows = PAST[["age"]]
    for model, frame, error, message in [
        (fastclf.LogisticRegression(), CLEAN, fastclf.NotFittedError, "not fitted"),
        (fastclf.NearestNeighbors().fit(rows), CLEAN, TypeError, "makes no predictions"),
        (object(), CLEAN, TypeError, "from_sklearn"),
        (fitted("two classes"), CLEAN.to_numpy(), TypeError, "not ndarray"),
    ]:
        with pytest.raises(error, match=message):
            fastclf.with_predictions(model, frame)


def test_counts_print_and_convert():
    model = fitted("two classes", tolerant=True)
    assert "No column has a missing or unknown cell." in str(fastclf.check_input(model, CLEAN))
    records = [dict(CLEAN.iloc[0]) | {"age": "old", "town": f"<b>{k}"} for k in range(7)]
    counts = fastclf.check_input(model, records)
    table = pd.DataFrame(counts.to_dict()).set_index("column")
    assert table.unknown.to_dict() == {"age": 7, "dose": 0, "town": 7, "code": 0, "smokes": 0}
    assert table.examples["town"] == [f"<b>{k}" for k in range(5)]
    assert "'old'" in str(counts)
    assert "&lt;b&gt;0" in counts._repr_html_()


def test_an_arrays_cells_are_counted():
    model = fastclf.Ridge().fit([[0, 1], [1, 1], [2, 5]], [0, 1, 2])
    counts = fastclf.check_input(model, np.array([[np.nan, 1], [np.nan, np.inf]]))
    assert (counts.missing.tolist(), counts.unknown.tolist()) == ([2, 0], [0, 1])


def test_levels_that_arrow_holds_as_structs_are_refused_by_name():
    X = pd.DataFrame({"band": pd.cut(np.arange(40), 2)})
    model = fastclf.LogisticRegression().fit(X, np.arange(40) % 2)
    with pytest.raises(TypeError, match="Column 'band'"):
        fastclf.with_predictions(model, pa.Table.from_pandas(X))
