import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

from fastclf import CollinearityWarning, LinearRegression
from tests import reference


def data(n, d, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * rng.uniform(0.5, 3, d) + rng.normal(size=d)
    return X, X @ rng.normal(size=d) + 2 + noise * rng.normal(size=n)


def exact_solution(X, y):
    """Of the normal equations in rational arithmetic, intercept first."""
    Z = np.vectorize(Fraction)(np.column_stack([np.ones(len(X)), X, y]))
    system = Z[:, :-1].T @ Z
    for j, row in enumerate(system):
        row /= row[j]
        for other in [*system[:j], *system[j + 1 :]]:
            other -= other[j] * row
    return system[:, -1]


@pytest.mark.parametrize("case", reference.cases("ols"))
def test_reference_values(case):
    table = reference.table(case["file"])
    table = table[table[case["split"]] == 1] if case["split"] else table
    X = table[case["features"]]
    model = LinearRegression(degree=case["degree"] or 1).fit(X, table[case["target"]])
    summary = model.summary()
    names = {"se": "std_err", "r2": "r_squared", "adj_r2": "adjusted_r_squared", "f": "f_statistic"}
    names |= {"p": "p_value", "loglik": "log_likelihood", "ci_t": "conf_int"}
    for key in [*names, "coef", "t", "sigma", "rss", "df_resid", "aic", "bic"]:
        if case.get(key) is not None:
            tolerance = 1e-12 if case.get("certified") else 1e-10
            assert_allclose(getattr(summary, names.get(key, key)), case[key], tolerance, err_msg=key)
    if "fitted_head" in case:
        assert_allclose(model.predict(X[:5]), case["fitted_head"], 1e-10)
        assert_allclose(model.predict_interval(X[:5]), case["prediction_interval_head"], 1e-10)


@reference.needs_reference
def test_filip_keeps_every_power_when_given_as_columns():
    table = reference.table("nist_filip.csv")
    X = table["x"].to_numpy()[:, None] ** np.arange(1, 11)
    coef = LinearRegression().fit(X, table["y"]).summary().coef
    assert_allclose(coef, exact_solution(X, table["y"]).astype(float), 1e-13)
    assert_allclose(coef, LinearRegression(degree=10).fit(X[:, :1], table["y"]).summary().coef, 1e-7)


@pytest.mark.parametrize("noise", [0, 2e3, 2e7])
def test_a_quintic_with_large_residuals_keeps_its_digits(noise):
    """Built like NIST's Wampler sets: the residuals are whole numbers, orthogonal to every power."""
    X = np.arange(21.0)[:, None] ** np.arange(1, 6)
    sixth_difference = np.convolve(np.random.default_rng(0).integers(-9, 9, 15), [1, -6, 15, -20, 15, -6, 1])
    y = 1 + X.sum(axis=1) + sixth_difference * noise / 100
    assert_allclose(LinearRegression().fit(X, y).summary().coef, 1, 1e-14)
    assert_allclose(LinearRegression(degree=5).fit(X[:, :1], y).summary().coef, 1, 1e-7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n", "d"), [(7, 1), (65, 3), (203, 14), (20_001, 9), (700, 70)])
def test_statistics_match_statsmodels(n, d, intercept):
    X, y = data(n, d)
    model = LinearRegression(fit_intercept=intercept).fit(X, y)
    ours, theirs = model.summary(0.9), sm.OLS(y, sm.add_constant(X) if intercept else X).fit()
    assert_allclose(ours.coef, theirs.params, 1e-9)
    assert_allclose(ours.covariance, theirs.cov_params(), 1e-8, 1e-14)
    assert_allclose(ours.conf_int, theirs.conf_int(0.1), 1e-8)
    assert_allclose([ours.r_squared, ours.f_statistic], [theirs.rsquared, theirs.fvalue], 1e-10)
    assert_allclose(model.predict_interval(X, 0.8), theirs.get_prediction().conf_int(True, 0.2), 1e-8, 1e-10)


@pytest.mark.parametrize("n", [40, 50_000])
def test_noiseless_columns_of_very_different_scales(n):
    X = data(n, 2)[0] * [1e7, 1]
    y = X @ [1e-7, 3] + 5
    model = LinearRegression().fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], [5, 1e-7, 3], 1e-14)
    assert model.score(X, y) == 1
    assert model.sigma_ < 1e-14


@pytest.mark.parametrize("n", [300, 30_000])
def test_an_offset_or_a_tiny_scale_changes_no_t(n):
    X, y = data(n, 5)
    moved = X * [3600, 1e-7, 1, 1e100, 1e-100] + [1.7e9, 0, 2000, 0, 0]
    plain, hard = (LinearRegression().fit(columns, y).summary().t[1:] for columns in (X, moved))
    assert_allclose(hard, plain, 1e-8)


@pytest.mark.parametrize("n", [60, 30_000])
def test_collinear_terms_are_named_and_set_aside(n):
    X, y = data(n, 3)
    level, start = np.arange(n) % 3, 1.7e9 + X[:, 0]
    columns = {"start": start, "end": start + X[:, 1], "length": X[:, 1], "constant": 0.1}
    frame = pd.DataFrame(columns | {f"is{k}": level == k for k in range(3)} | {"last": X[:, 2]})
    with pytest.warns(CollinearityWarning, match="length, constant, is2") as caught:
        model = LinearRegression().fit(frame, y)
    aside = caught[0].message.terms
    summary, reduced = model.summary(), LinearRegression().fit(frame.drop(columns=aside), y).summary()
    kept = ~np.isin(summary.terms, aside)
    assert model.rank_ == 5
    assert not summary.coef[~kept].any()
    assert np.isnan(summary.std_err[~kept]).all()
    assert_allclose([summary.coef[kept], summary.std_err[kept]], [reduced.coef, reduced.std_err], 1e-9)
    assert "collinear with earlier terms: length, constant, is2" in str(summary)


def test_nearly_collinear_columns_are_kept():
    X, y = data(50, 3)
    X[:, 2] = X[:, 0] + 1e-10 * X[:, 2]
    assert_allclose(LinearRegression().fit(X, y).summary().coef, exact_solution(X, y).astype(float), 1e-10)


@pytest.mark.parametrize("intercept", [True, False])
def test_more_columns_than_rows_gives_the_least_norm(intercept):
    X, y = data(12, 30)
    for rows in (X, np.vstack([X[:-1], X[:1]])):
        model = LinearRegression(fit_intercept=intercept).fit(rows, y)
        centred = rows - intercept * rows.mean(axis=0)
        assert_allclose(model.coef_, np.linalg.pinv(centred, 1e-10) @ y, 1e-9)
        assert model.rank_ == np.linalg.matrix_rank(centred)
    assert "least norm" in str(pickle.loads(pickle.dumps(model)).summary())
    with pytest.raises(ValueError, match="more rows than coefficients"):
        model.predict_interval(X)


@pytest.mark.parametrize("n", [30, 20_000])
def test_weights_are_repeated_rows_and_outputs_are_separate_fits(n):
    X, y = data(n, 6)
    Y, counts = np.column_stack([y, np.sin(y)]), np.arange(n) % 4
    model = LinearRegression(standardize=True).fit(X, Y, counts)
    assert_allclose(model.scale_, X.repeat(counts, axis=0).std(axis=0))
    for k in range(2):
        single = LinearRegression().fit(X.repeat(counts, axis=0), Y[:, k].repeat(counts))
        for name in ("coef", "std_err", "bic", "f_statistic", "sigma"):
            assert_allclose(getattr(model.summary(), name)[k], getattr(single.summary(), name), 1e-9)
        assert_allclose(model.predict_interval(X[:9])[:, k], single.predict_interval(X[:9]), 1e-9)
    assert "Output 1: R-squared" in str(model.summary())


@pytest.mark.parametrize("degree", [14, 20])
@pytest.mark.parametrize("low", [0, 2000])
def test_high_degrees_predict_as_well_as_numpy_also_after_pickling(degree, low):
    x, y = low + np.arange(21.0), np.random.default_rng(0).normal(size=21)
    powers = np.arange(-10, 11).astype(object)[:, None] ** np.arange(degree + 1)
    exact = (powers @ exact_solution(powers[:, 1:], y)).astype(float)
    model = pickle.loads(pickle.dumps(LinearRegression(degree=degree).fit(x[:, None], y)))
    error = np.abs(model.predict(x[:, None]) - exact).max()
    assert error <= np.abs(np.polynomial.Polynomial.fit(x, y, degree)(x) - exact).max()


@pytest.mark.parametrize("blur", [1, 1e-6])
def test_threads_change_no_bit_and_x_is_not_copied(blur):
    X, y = data(100_003, 17)
    X[:, 1] = X[:, 0] + blur * X[:, 1]
    one = LinearRegression(n_jobs=1, standardize=True).fit(X, y)
    LinearRegression(n_jobs=3).fit(X, y)
    tracemalloc.start()
    three = LinearRegression(n_jobs=3, standardize=True).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert_array_equal(one.summary().conf_int, three.summary().conf_int)
    assert_allclose(one.coef_, np.linalg.lstsq(sm.add_constant(X), y)[0][1:], 1e-7)


@pytest.mark.parametrize("n", [5, 50, 30_000])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_an_unusable_cell_is_named_and_the_model_is_kept(n, value):
    X, y = data(n, 7)
    model = LinearRegression(standardize=True).fit(X, y)
    before, X[3, 5] = model.coef_, value
    for call in (lambda: model.fit(X, y), lambda: model.predict(X)):
        with pytest.raises(ValueError, match="column 5, row 3"):
            call()
    assert model.coef_ is before
