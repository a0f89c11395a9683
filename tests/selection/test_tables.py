"""The options for real tables, inside the functions that judge and choose models."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.model_selection import KFold

import fastclf
from fastclf import LogisticRegression, cross_validation_error, evaluate, select_features, select_model
from tests.untidy import CLEAN, GAPPED, IS_COMPLETE, LABELS, SOME_LABELS, N

FOLDS = list(KFold(3).split(CLEAN))
LENIENT = {"missing": "impute", "unknown": "average", "min_level_count": 2, "standardize": True}
KINDS = [LogisticRegression, fastclf.KNeighborsClassifier]


@pytest.fixture(params=["pandas", "polars", "arrow"])
def convert(request):
    others = {
        "polars": pl.from_pandas,
        "arrow": lambda each: pa.array(each) if each.ndim == 1 else pa.table(each),
    }
    return others.get(request.param, lambda each: each)


@pytest.mark.parametrize("kind", KINDS)
def test_each_fold_learns_from_its_own_rows(kind, convert):
    model = kind(threshold=0.3, **LENIENT)
    reports = [
        evaluate(clone(model).fit(GAPPED.iloc[train], LABELS[train]), GAPPED.iloc[test], LABELS[test])
        for train, test in FOLDS
    ]
    for scoring, figure in [("error", "error_rate"), ("brier", "brier")]:
        errors = cross_validation_error(model, convert(GAPPED), LABELS, cv=FOLDS, scoring=scoring)
        assert errors.fold_errors == pytest.approx([getattr(report, figure) for report in reports])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cv", [4, 0.3, KFold(3)], ids=repr)
def test_dropping_rows_is_as_if_they_were_never_there(kind, cv, convert):
    errors = cross_validation_error(kind(missing="drop"), convert(GAPPED), convert(SOME_LABELS), cv=cv)
    expected = cross_validation_error(kind(), GAPPED[IS_COMPLETE], LABELS[IS_COMPLETE], cv=cv)
    assert errors.to_dict() == expected.to_dict()
    assert f"without the {N - IS_COMPLETE.sum()} rows" in str(errors)


def test_listed_folds_count_the_rows_that_are_dropped_too():
    errors = cross_validation_error(LogisticRegression(missing="drop"), GAPPED, SOME_LABELS, cv=FOLDS)
    complete = [[rows[IS_COMPLETE[rows]] for rows in fold] for fold in FOLDS]
    expected = cross_validation_error(LogisticRegression(), CLEAN, LABELS, cv=complete)
    assert errors.to_dict() == expected.to_dict()


def test_dropping_and_imputing_are_judged_by_the_same_rows():
    models = [LogisticRegression(missing=missing) for missing in ("drop", "impute")]
    selection = select_model(models, GAPPED, LABELS, cv=FOLDS, scoring="log_loss")
    is_complete = GAPPED.notna().all(axis=1).to_numpy()
    judged = [(train, test[is_complete[test]]) for train, test in FOLDS]
    alone = [cross_validation_error(model, GAPPED, LABELS, cv=judged, scoring="log_loss") for model in models]
    assert selection.table["validation_error"] == [errors.validation_error for errors in alone]


def test_a_bad_label_among_dropped_rows_keeps_its_row():
    y = np.where(np.arange(N) == 200, np.inf, CLEAN.noise)
    with pytest.raises(ValueError, match="row 200"):
        cross_validation_error(fastclf.Ridge(missing="drop"), GAPPED, y)


@pytest.mark.parametrize(("missing", "y"), [("impute", LABELS), ("drop", SOME_LABELS)])
def test_a_column_of_lists_is_chosen_whole(missing, y, convert):
    model = LogisticRegression(missing=missing)
    selection = select_features(model, convert(GAPPED), convert(y), scoring="log_loss")
    assert selection.features == ["age", "emb"]
    expected = model.fit(GAPPED[["age", "emb"]], y)
    assert selection.model.summary().n == expected.summary().n
    np.testing.assert_allclose(selection.model.predict_proba(convert(CLEAN)), expected.predict_proba(CLEAN))


@pytest.mark.parametrize("kind", KINDS)
def test_batches_are_scored_as_the_whole_is(kind, convert):
    model = kind(threshold=0.3, **LENIENT).fit(GAPPED[:90], LABELS[:90])
    batches = [convert(GAPPED[top : top + 11]) for top in range(0, N, 11)]
    batches[3] = GAPPED[33:44].to_dict("records")
    assert (
        np.concatenate(list(fastclf.predict_batches(model, batches))).tolist()
        == model.predict(GAPPED).tolist()
    )


def test_a_category_is_drawn_at_each_level_in_the_models_order(convert):
    order = ["Riga", "Oslo", "Bern", "Pisa", "Lyon", "Linz"]
    table = GAPPED.assign(town=pd.Categorical(GAPPED.town, order, ordered=True))
    model, ax = LogisticRegression(missing="impute").fit(table, LABELS), Figure().subplots()
    fastclf.plot.probability_curve(model, convert(table), LABELS, feature="town", ax=ax)
    held = CLEAN.iloc[[0] * 6].assign(town=order, age=table.age.median(), noise=table.noise.median())
    assert [label.get_text() for label in ax.get_xticklabels()] == order
    assert ax.lines[0].get_ydata() == pytest.approx(model.predict_proba(held)[:, 1])
    observed = (LABELS == "yes").groupby(table.town, observed=True).mean()
    assert ax.collections[-1].get_offsets()[:, 1].tolist() == pytest.approx(observed.tolist())
    along = fastclf.plot.probability_curve(model, convert(table), feature="age", ax=Figure().subplots())
    assert np.isfinite(along.lines[0].get_xydata()).all()
