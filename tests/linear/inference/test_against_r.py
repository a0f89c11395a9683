"""Formulas and what follows a fit, against R 4.5 with car, marginaleffects and survey."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastclf
from fastclf import LogisticRegression, compare_nested
from tests.reference import FOLDER, needs_reference

pytestmark = needs_reference


@pytest.fixture(params=range(3))
def case(request):
    case = json.loads((FOLDER / "inference.json").read_text())[request.param]
    X = pd.read_csv(FOLDER / case["file"]).astype(dict.fromkeys(case["categorical"], "category"))
    return case | {"y": X.pop(case["target"]), "X": X}


@pytest.fixture(params=["as fitted", "loaded"])
def fit(request, case, tmp_path):
    def fit(formula=case["formula"], weights=None, **parameters):
        model = LogisticRegression(penalty=None, formula=formula, **parameters).fit(
            case["X"], case["y"], weights
        )
        fastclf.save(model, tmp_path / "model")
        return model if request.param == "as fitted" else fastclf.load(tmp_path / "model")

    return fit


def test_coefficients_and_their_names(case, fit):
    summary = fit().summary()
    spelled = [term.replace("[", "").replace("]", "").replace("spline", "ns") for term in summary.terms]
    assert spelled[1:] == case["names"][1:]
    assert_allclose(summary.coef, case["coef"], rtol=1e-7)
    assert_allclose(summary.std_err, case["se"], rtol=1e-6)
    assert summary.deviance == pytest.approx(case["deviance"], rel=1e-10)


def test_terms(case, fit):
    tests, expected = fit().term_tests(), case["tests"]
    assert (tests.terms.tolist(), tests.df.tolist()) == (expected["terms"], expected["df"])
    assert_allclose(tests.statistic, expected["statistic"], rtol=1e-6)
    assert_allclose(tests.vif, expected["vif"], rtol=1e-6)


def test_nested_models(case, fit):
    test = compare_nested(fit(case["smaller"]), fit())
    assert (test.statistic, test.df) == (pytest.approx(case["nested"]["statistic"]), case["nested"]["df"])


def test_marginal_effects(case, fit):
    effects, expected = fit().marginal_effects(case["X"]), case["effects"]
    pairs = zip(expected["column"], expected["contrast"], strict=True)
    names = [column if kind == "dY/dX" else f"{column}[{kind.split(' - ')[0]}]" for column, kind in pairs]
    assert sorted(effects.terms) == sorted(names)
    order = [effects.terms.tolist().index(name) for name in names]
    assert_allclose(effects.effect[order], expected["effect"], rtol=1e-3)  # R differentiates numerically
    assert_allclose(effects.std_err[order], expected["se"], rtol=1e-3)


def test_figures_for_each_row(case, fit):
    model, X = fit(), case["X"]
    assert_allclose(model.predict_proba(X)[:5, 1], case["proba_head"], rtol=1e-8)
    assert_allclose(model.predict_interval(X)[:5], case["interval_head"], rtol=1e-6)
    for diagnostics in (model.diagnostics(X, case["y"]), fit(covariance="HC1").diagnostics(X, case["y"])):
        assert_allclose(diagnostics.leverage[:5], case["leverage_head"], rtol=1e-6)
        assert_allclose(diagnostics.cooks_distance[:5], case["cooks_head"], rtol=1e-6)
        assert_allclose(diagnostics.deviance_residual[:5], case["deviance_residual_head"], rtol=1e-8)


def test_sampling_weights(case, fit):
    expected = case["sampling"]
    summary = fit(weights=1 + case["X"][expected["weight"]] / 7, covariance="sampling").summary()
    assert_allclose(summary.coef, expected["coef"], rtol=1e-6)
    assert_allclose(summary.std_err, expected["se"], rtol=1e-5)
    assert summary.n == len(case["X"])
    assert np.isnan([summary.aic, summary.lr_statistic]).all()
