"""Agreement with R and statsmodels on public data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastclf import LogisticRegression, SeparationWarning
from tests.reference import cases, needs_reference, table


def rows_of(case):
    data = table(case["file"])
    data = data[data[case["split"]] == 1] if case["split"] else data
    X, y = data[case["features"]], data[case["target"]]
    if case["trials"]:
        return pd.concat([X, X]), np.repeat([1, 0], len(X)), np.r_[y, data[case["trials"]] - y]
    return X, y, data[case["weights"]] if case["weights"] else None


def assert_agrees(summary, case):
    assert_allclose(summary.coef, case["coef"], rtol=1e-7)
    assert_allclose(summary.std_err, case["se"], rtol=1e-7)
    assert_allclose(summary.z, case["z"], rtol=1e-7)
    assert_allclose(summary.p_value, case["p"], rtol=1e-6)
    assert_allclose(summary.conf_int, case["ci_wald"], rtol=1e-6)


@pytest.mark.parametrize("case", cases("logit", "multinomial"))
def test_maximum_likelihood(case):
    X, y, weights = rows_of(case)
    model = LogisticRegression(penalty=None).fit(X, y, weights)
    summary = model.summary()
    assert_agrees(summary, case)
    if "cov" in case:
        assert_allclose(summary.covariance, case["cov"], rtol=1e-7)
    fitted = model.predict_proba(X[:5])
    fitted = (
        np.maximum(fitted[:, 1], np.finfo(float).eps) if case["model"] == "logit" else fitted
    )  # as R does
    assert_allclose(fitted, case["fitted_head"], rtol=1e-7)
    if not case["trials"]:  # there R measures from the saturated model of the groups
        expected = case | case.get("expanded", {})
        assert summary.n == expected["n"]
        assert_allclose(summary.log_likelihood, expected["loglik"], rtol=1e-10)
        for name in ("deviance", "null_deviance", "aic", "bic"):
            assert_allclose(getattr(summary, name), expected[name], rtol=1e-10)
    assert_allclose(summary.lr_statistic, case["null_deviance"] - case["deviance"], rtol=1e-10)


@pytest.mark.parametrize("case", cases("logit"))
def test_robust_errors_and_profile_intervals(case):
    X, y, weights = rows_of(case)
    for kind in () if case["trials"] else ("HC0", "HC1"):
        summary = LogisticRegression(penalty=None, covariance=kind).fit(X, y, weights).summary()
        assert_allclose(summary.std_err, case.get("expanded", case)[f"se_{kind.lower()}"], rtol=1e-7)
    model = LogisticRegression(penalty=None).fit(X, y, weights)
    assert_allclose(model.profile_intervals(X, y, sample_weight=weights), case["ci_profile"], rtol=1e-6)


@pytest.mark.parametrize("case", cases("firth"))
def test_firth(case):
    summary = LogisticRegression(firth=True).fit(*rows_of(case)).summary()
    assert_agrees(summary, case)
    assert_allclose(summary.log_likelihood, case["loglik"], rtol=1e-9)


@pytest.mark.parametrize("case", cases("logit_separated"))
def test_separated_fits_report_their_limits(case):
    with pytest.warns(SeparationWarning) as caught:
        summary = LogisticRegression(penalty=None).fit(*rows_of(case)).summary()
    infinite = case.get("infinite_terms") or list(summary.terms)
    assert [warning.message.terms for warning in caught] == [infinite]
    assert np.isfinite(summary.coef).all()
    assert_allclose(summary.deviance, case["deviance"], atol=1e-8)
    is_infinite = np.isin(summary.terms, infinite)
    assert np.isnan(summary.std_err[is_infinite]).all()
    for j in np.flatnonzero(~is_infinite):
        assert_allclose([summary.coef[j], summary.std_err[j]], [case["coef"][j], case["se"][j]], rtol=1e-6)


@needs_reference
def test_heart_disease_table_from_a_frame():
    data = table("saheart.csv")
    X = data[["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]]
    summary = LogisticRegression(penalty=None, standardize=True).fit(X, data["chd"]).summary()
    assert list(summary.terms[[0, 4]]) == ["intercept", "famhist[Present]"]
    assert summary.coef[[0, 4]].round(3).tolist() == [-4.130, 0.939]
    assert summary.std_err[[0, 4]].round(3).tolist() == [0.964, 0.225]
