"""Comparisons, `cut`, `poly` and splines with given knots."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import fastclf
from fastclf import LinearRegression, LogisticRegression

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.integers(20, 80, 300).astype(float), "sex": RNG.choice(["f", "m"], 300)})
Y = np.sin(X.age / 10) + RNG.normal(size=300)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("I(age > 50) * sex", "I(age > 50) * sex"),
        ("0 + I(age <= 50)", "0 + I(age <= 50)"),
        ("I((age >= 50) * (age - 50))", "I((age >= 50) * (age - 50))"),
        ("cut(age, 40, 60)", "pd.cut(age, [-np.inf, 40, 60, np.inf])"),
        ("0 + cut(age, breaks=c(40, 60)):sex", "0 + pd.cut(age, [-np.inf, 40, 60, np.inf]):sex"),
        ("poly(age, 3)", "age + I(age**2) + I(age**3)"),
        ("spline(age, knots=(40, 60))", "cr(age, knots=(40, 60)) - 1"),
    ],
)
def test_fitted_values_are_patsys(ours, theirs):
    matrix = np.asarray(patsy.dmatrix(theirs, X))
    model = pickle.loads(pickle.dumps(LinearRegression(formula=ours).fit(X, Y)))
    assert_allclose(model.predict(X), matrix @ np.linalg.lstsq(matrix, Y)[0], atol=1e-8)
    assert len(model.summary().terms) == matrix.shape[1]


def test_poly_is_rs_basis():
    model = LinearRegression(formula="poly(x, 2)").fit({"x": [1, 2, 3, 4, 5]}, [1, 3, 2, 5, 9])
    contrasts = np.array([[-2, -1, 0, 1, 2] / np.sqrt(10), [2, -1, -2, -1, 2] / np.sqrt(14)])
    assert_allclose(model.coef_, contrasts @ [1, 3, 2, 5, 9])
    assert model.terms_ == ["poly(x, 2)[1]", "poly(x, 2)[2]"]


def test_effects_pass_through_a_curve_and_not_a_step():
    model = LogisticRegression(penalty=None, formula="poly(age, 3)").fit(X, Y > 0)
    higher, lower = (model.predict_proba(X.assign(age=X.age + h))[:, 1].mean() for h in (1e-3, -1e-3))
    assert_allclose(model.marginal_effects(X).effect, (higher - lower) / 2e-3, rtol=1e-5)
    model.set_params(formula="cut(age, 40, 60)").fit(X, Y > 0)
    assert model.terms_ == ["cut(age, 40, 60)[(40,60]]", "cut(age, 40, 60)[(60,Inf]]"]
    assert "For a step, use average_predictions" in str(model.marginal_effects(X))
    assert_allclose(model.average_predictions(X, {"age": 40}).estimate, (Y[X.age <= 40] > 0).mean())


def test_one_test_for_each_column_and_a_choice_among_them():
    formula = "spline(age, knots=(50)) * sex + cut(age, 30)"
    tests = LinearRegression(formula=formula).fit(X, Y).term_tests(by_column=True)
    assert (tests.terms.tolist(), tests.df.tolist()) == (["age", "sex"], [5, 3])
    assert (
        "spline(age, knots=(50))[1]"
        in fastclf.select_features(LinearRegression(formula=formula), X, Y).model.terms_
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age > 50", r"Put a comparison in I\(\)"),
        ("I(sex == 'f')", "only numbers can be compared"),
        ("cut(age, 60, 40)", "rising order"),
        ("cut(age)", "the breaks"),
        ("log(poly(age, 2))", "cannot stand inside"),
        ("spline(age, knots=(10, 50))", "not between the extremes"),
        ("poly((age > 50), 2)", "more distinct values"),
    ],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(ValueError, match=message):
        LinearRegression(formula=formula).fit(X, Y)
