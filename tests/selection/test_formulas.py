"""Models with a formula, inside the functions that judge, choose and draw."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.model_selection import KFold

import fastclf
from fastclf import LinearRegression, LogisticRegression, cross_validation_error, select_features
from fastclf._data.formula.parsing import parse
from fastclf._data.formula.writing import restricted

rng = np.random.default_rng(0)
N = 300
X = pd.DataFrame(
    {
        "id": [f"{row} kg" for row in range(N)],  # which a model that read it would refuse
        "dose": rng.lognormal(size=N),
        "blood pressure": rng.normal(size=N),
        "grade": rng.integers(1, 4, N),
        "noise": np.where(np.arange(N) % 10 == 0, np.nan, rng.normal(size=N)),
    }
)
SCORE = np.log(X.dose) * (1 + 2 * (X.grade == 2)) + rng.normal(size=N)
FOLDS = list(KFold(3).split(X))


def test_each_fold_places_its_own_knots_and_drops_only_gaps_in_the_formulas_columns():
    model = LinearRegression(formula="spline(dose, 3) * C(grade)", missing="drop")
    expected = [
        fastclf.evaluate(clone(model).fit(X.iloc[train], SCORE[train]), X.iloc[test], SCORE[test]).mse
        for train, test in FOLDS
    ]
    assert cross_validation_error(model, X, SCORE, cv=FOLDS).fold_errors == pytest.approx(expected)


def test_one_candidates_category_is_anothers_number():
    models = [LinearRegression(formula=f"log(dose) * {grade}") for grade in ("grade", "C(grade)")]
    selection = fastclf.select_model(models, X, SCORE)
    alone = [cross_validation_error(model, X, SCORE).validation_error for model in models]
    assert selection.table["validation_error"] == alone
    assert selection.model.formula == models[1].formula


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_column_is_chosen_with_its_terms(direction):
    model = LinearRegression(formula="(log(dose) + `blood pressure`) * C(grade, ref=2)")
    selection = select_features(model, X, SCORE, direction=direction)
    assert selection.features == ["dose", "grade"]
    expected = LinearRegression(formula="log(dose) * C(grade, ref=2)").fit(X, SCORE)
    assert selection.model.terms_ == expected.terms_
    assert np.array_equal(selection.model.predict(X[selection.features]), expected.predict(X))


def test_an_arrays_columns_keep_their_names_in_the_formula():
    rows, model = X[["blood pressure", "dose"]].to_numpy(), LinearRegression(formula="x0 + x0:x1 + log(x1)")
    assert select_features(model, rows, SCORE).model.formula == "log(x1)"
    with pytest.raises(ValueError, match="a term of their own"):
        select_features(model.set_params(formula="x0:x1"), rows, SCORE)


@pytest.mark.parametrize(
    "text",
    [
        "0 + (a + `b c`)^2",
        "I(-(a + 0.30000000000000004)^2 / 1e-30):spline(sqrt(`b c`) * 2, df=3)",
        """C(a, ref=-1) * C(`b c`, ref='6" nails')""",
    ],
)
def test_a_formula_is_written_as_it_was_read(text):
    names = ["a", "b c"]
    parsed = parse(text, names)
    assert parse(restricted(parsed, names), names)[1:4] == parsed[1:4]


@pytest.mark.parametrize("feature", ["dose", "grade"])
def test_a_curve_has_the_models_own_limits(feature):
    model, ax = (
        LogisticRegression(penalty=None, formula="log(dose) * C(grade)").fit(X, SCORE > 0),
        Figure().subplots(),
    )
    fastclf.plot.probability_curve(model, X, feature=feature, level=0.9, ax=ax)
    along = ax.lines[0].get_xdata()
    held = {"dose": X.dose.median(), "grade": X.grade.mode()[0], feature: along + (feature == "grade")}
    limits = model.predict_interval(pd.DataFrame(held), level=0.9)
    points = np.concatenate([path.vertices for path in ax.collections[0].get_paths()])
    drawn = pd.DataFrame(points).groupby(0)[1].agg(["min", "max"])
    np.testing.assert_allclose(drawn, limits)
    assert ax.get_legend().get_texts()[0].get_text() == "90% interval"


def test_a_model_without_standard_errors_has_no_band():
    model, ax = LogisticRegression(penalty="l1").fit(X[["dose"]], SCORE > 0), Figure().subplots()
    assert not fastclf.plot.probability_curve(model, X, ax=ax).collections
