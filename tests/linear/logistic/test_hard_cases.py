"""Inputs on which logistic regressions are known to fail silently."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastclf import CollinearityWarning, ConvergenceWarning, LogisticRegression
from tests.linear.logistic.fits import assert_optimal, observations, theta_of
from tests.naive import information

RNG = np.random.default_rng(0)
x = RNG.normal(size=200)
y = (RNG.random(200) < 1 / (1 + np.exp(-x))).astype(int)


def fit(X, y, weights=None, **parameters):
    X = np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X
    return LogisticRegression(**{"penalty": None} | parameters).fit(X, y, weights)


@pytest.mark.parametrize("far", [5000, 1e9, 1e15])
def test_an_outlier_on_the_right_side(far):
    summary = fit([0, 1, 2, 3, 4, 5, far], [1, 1, 0, 1, 0, 0, 0]).summary()
    assert (round(summary.coef[1], 3), round(summary.log_likelihood, 3)) == (-1.214, -2.478)


@pytest.mark.parametrize("column", [1.7e9 + 3600 * x, x * 1e-7, x * 1e-120, x * 1e140, np.float32(2000 + x)])
def test_units_do_not_change_a_z_score(column):
    expected = fit(np.float64(column) - 2000 if column.dtype == np.float32 else x, y).summary().z[1]
    assert_allclose(fit(column, y).summary().z[1], expected, rtol=1e-9)


def test_a_constant_column_of_the_users_own():
    summary = fit(np.c_[np.ones(200), 1.7e9 + 3600 * x], y, fit_intercept=False).summary()
    assert_allclose(summary.z[1], fit(x, y).summary().z[1], rtol=1e-8)


def test_nearly_collinear_powers_are_kept():
    year = np.round(2000 + 8 * x)
    expected = fit(year - 2000, y, degree=3).summary()
    summary = fit(np.c_[year, year**2, year**3], y).summary()
    assert_allclose([summary.z[3], summary.deviance], [expected.z[3], expected.deviance], rtol=1e-7)
    X = np.c_[year, year**2, year**3]
    assert fit(X, y, penalty="l2").summary().deviance < fit(X[:, :1], y, penalty="l2").summary().deviance


def test_a_full_newton_step_that_diverges():
    assert theta_of(fit([0] * 40 + [1, 2, 90], [0] * 40 + [1, 0, 1])).round(4).tolist() == [[-4.4642, 2.1425]]


def test_very_unequal_weights():
    model = fit([0, 0, 1, 1], [0, 1, 0, 1], [1e6, 2, 1e6, 8])
    assert_allclose(theta_of(model), [[np.log(2e-6), np.log(4)]], rtol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("parameters", [{}, {"covariance": "HC1"}, {"penalty": "l2", "standardize": True}])
def test_weights_are_repeated_rows(classes, parameters):
    X, y = observations(150, 3, classes)
    weights = np.random.default_rng(1).integers(0, 4, 150)
    X[weights == 0] *= 1e9
    weighted = fit(X, y, weights, **parameters).summary()
    repeated = fit(X.repeat(weights, axis=0), y.repeat(weights), **parameters).summary()
    for name in ("coef", "std_err", "n", "bic", "null_deviance"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-9)


def test_a_class_without_weight_is_left_out():
    X, y = observations(150, 3, 3)
    model = fit(X, y, y != 0)
    assert model.classes_.tolist() == [1, 2]
    assert_allclose(model.coef_, fit(X[y != 0], y[y != 0]).coef_, rtol=1e-10)


@pytest.mark.parametrize("labels", [[1, 2], ["no", "yes"], [False, True], [-1.0, 1.0]])
def test_any_two_labels(labels):
    model = fit(x, np.array(labels)[y])
    assert_array_equal(model.coef_, fit(x, y).coef_)
    assert model.predict([[-9], [9]]).tolist() == labels


@pytest.mark.parametrize("classes", [2, 3])
def test_collinear_and_constant_terms_are_set_aside(classes):
    y = observations(200, 1, classes)[1]
    X = pd.DataFrame(np.c_[np.eye(3)[np.arange(200) % 3], np.full(200, 0.1), x], columns=list("abckx"))
    with pytest.warns(CollinearityWarning, match="c, k") as caught:
        model = fit(X, y)
    assert caught[0].message.terms == ["c", "k"]
    summary, expected = model.summary(), fit(X[["a", "b", "x"]], y).summary()
    assert not model.coef_[:, 2:4].any() and np.isnan(summary.std_err[..., 3:5]).all()
    assert_allclose(summary.z[..., [0, 1, 2, 5]], expected.z, rtol=1e-9)
    assert_allclose(summary.aic, expected.aic)
    assert "earlier terms: c, k" in str(summary)


def test_collinearity_beside_poor_conditioning():
    year = np.round(2000 + 8 * x)
    with pytest.warns(CollinearityWarning) as caught:
        fit(np.c_[year, year**2, year**3, 3 * year - year**2, x], y)
    assert caught[0].message.terms == ["x3"]


def test_frames_are_matched_by_name():
    X = pd.DataFrame({"x": x, "flag": x**2 > 1, "count": pd.array(np.arange(200) % 5, "Int64")})
    model = fit(X, y)
    assert_array_equal(model.predict_proba(X[["count", "x", "flag"]]), model.predict_proba(X))
    X.loc[17, "count"] = pd.NA
    with pytest.raises(ValueError, match="column 'count', row 17"):
        fit(X, y)


@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e200])
@pytest.mark.parametrize(("n", "row"), [(50, 49), (70_000, 0), (70_000, 31 * 40), (70_000, 69_998)])
@pytest.mark.parametrize("penalty", [None, "l1"])
def test_unusable_values_are_found_wherever_they_are(bad, n, row, penalty):
    X, y = observations(n, 3)
    model = fit(X, y, penalty=penalty)
    before = model.coef_.copy()
    X[row, 2] = bad
    for use in (lambda X: model.fit(X, y), model.predict, model.predict_proba):
        with pytest.raises(ValueError, match=f"column 2, row {row}\\."):
            use(X)
    assert_array_equal(model.coef_, before)


def test_sorted_rows_and_a_level_seen_five_times_in_a_million():
    X, y = observations(1_000_000, 2)
    order = np.argsort(y)
    X, y = np.c_[X[order], np.zeros(len(y))], y[order]
    X[[1, 2, 3, -2, -3], 2] = 1
    model = fit(X, y)
    assert_optimal(model, X, y)
    assert_allclose(model.summary().covariance, np.linalg.inv(information(theta_of(model), X)), rtol=1e-6)


def test_a_sparse_column_with_a_large_offset():
    X, y = observations(3000, 100, density=0.02)
    dense = np.c_[X.toarray(), 1e5 + RNG.normal(size=3000)]
    assert_allclose(fit(sparse.csr_array(dense), y).summary().z, fit(dense, y).summary().z, rtol=1e-6)


def test_too_few_iterations_are_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = fit(x, y, max_iter=1)
    summary = model.summary()
    assert "did not converge" in str(summary)
    assert_allclose(summary.covariance, np.linalg.inv(information(theta_of(model), x)), rtol=1e-12)


@pytest.mark.parametrize(("classes", "cells"), [(10, 20), (30, 1)])
def test_outliers_among_many_classes(classes, cells):
    """Each bends the objective sharply, once for each class."""
    X, y = observations(3000, 20, classes)
    rng = np.random.default_rng(0)
    X[rng.integers(3000, size=cells), rng.integers(20, size=cells)] = 1e6
    assert_optimal(LogisticRegression().fit(X, y), X, y, 1.0, atol=1e-4)


def test_mostly_empty_columns_as_from_hashing():
    X, y = observations(400, 20_000, 5, density=1e-4)
    model = LogisticRegression(C=10, warm_start=True).fit(X[:200], y[:200]).fit(X[200:], y[200:])
    assert_optimal(model, X[200:], y[200:], 10)
    assert not np.delete(model.coef_, X[200:].indices, axis=1).any()


@pytest.mark.parametrize("scale", [1e-22, 1e-30, 1e-100])
@pytest.mark.parametrize(("n", "d"), [(200, 10), (100, 600)])
def test_tiny_columns_do_not_hold_back_an_elastic_net(n, d, scale):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(n, d))
    y = (X[:, 0] + rng.logistic(size=n) > 0).astype(int)
    X[:, 1::2] *= scale
    model = fit(X, y, penalty="elasticnet", l1_ratio=0.5)
    assert_optimal(model, X, y, C=1, l1_ratio=0.5)
    assert not model.coef_[0, 1::2].any()
