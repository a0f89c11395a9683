"""Statistics that would be wrong if they forgot how the model was fitted."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectFromModel

import fastclf
from fastclf import CollinearityWarning, LinearRegression, LogisticRegression, SeparationWarning
from tests import reference


def test_noise_is_significant_as_often_as_it_should_be_under_class_weights():
    rng, model = np.random.default_rng(0), LogisticRegression(penalty=None, class_weight="balanced")
    p_values = [
        model.fit(rng.normal(size=(2000, 1)), rng.random(2000) < 0.03).summary().p_value[1]
        for _ in range(300)
    ]
    assert 0.02 < np.mean(np.less(p_values, 0.05)) < 0.09


@pytest.mark.parametrize("kind", [LogisticRegression, LinearRegression])
@pytest.mark.parametrize("first", ["a", "c"])
def test_an_empty_cell_is_not_estimable(kind, first):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": rng.choice(list("abc"), 900), "drug": rng.choice(list("uv"), 900)})
    X = X[(X.site != "c") | (X.drug != "v")]
    model = kind(
        formula=f"C(site, ref='{first}') * drug", **({"penalty": None} if kind is LogisticRegression else {})
    )
    with pytest.warns(CollinearityWarning):
        model.fit(X, 1 * (rng.random(len(X)) < 0.4))
    with pytest.warns(UserWarning, match="NaN for 1 of the rows"):
        limits = model.predict_interval({"site": ["c", "c", "a"], "drug": ["v", "u", "v"]})
    assert np.isnan(limits[:, 0]).tolist() == [True, False, False]
    averages = model.average_predictions(X, {"drug": ["u", "v"]})
    assert np.isnan(averages.estimate).tolist() == [False, True] and "cannot be estimated" in str(averages)
    if kind is LogisticRegression:
        assert np.isnan(model.marginal_effects(X).effect[-1])


def test_a_term_that_the_penalty_moved_far_has_no_test():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"glucose": rng.normal(0.12, 0.03, 700), "age": rng.normal(size=700)})
    summary = (
        LogisticRegression().fit(X, 34 * (X.glucose - 0.12) + X.age + rng.logistic(size=700) > 0).summary()
    )
    assert np.isnan(summary.p_value[1]) and np.isnan(summary.conf_int[1]).all() and summary.p_value[2] < 1e-6
    assert "penalty moved the estimate" in str(summary)


def test_a_selector_does_not_take_terms_for_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["signal", "noise"])
    with pytest.raises(ValueError, match="not its columns"):
        SelectFromModel(LogisticRegression(formula="noise + signal")).fit(X, X.signal > 0).get_support()


def test_clusters_leave_no_likelihood_ratio():
    rng = np.random.default_rng(0)
    X, y, clusters = {"x": rng.normal(size=200)}, rng.random(200) < 0.5, np.arange(200) // 5
    fits = [
        LogisticRegression(penalty=None, formula=terms).fit(X, y, clusters=clusters) for terms in ("1", "x")
    ]
    with pytest.raises(ValueError, match="With clusters"):
        fastclf.compare_nested(*fits)


@reference.needs_reference
@pytest.mark.parametrize("covariance", ["hessian", "HC0", "HC1"])
def test_counts_agree_with_r(covariance):
    (case,) = (each.values[0] for each in reference.cases("logit") if each.id == "menarche_grouped")
    rows = reference.table("menarche.csv")
    model = LogisticRegression(penalty=None, covariance=covariance).fit(
        rows[["age"]], rows.reached, trials=rows.total
    )
    summary = model.summary()
    assert_allclose(summary.coef, case["coef"], rtol=1e-8)
    assert_allclose(
        summary.std_err, case[{"hessian": "se", "HC0": "se_hc0", "HC1": "se_hc1"}[covariance]], rtol=1e-6
    )
    figures = [
        summary.n,
        summary.log_likelihood,
        summary.deviance,
        summary.null_deviance,
        summary.aic,
        summary.bic,
    ]
    assert_allclose(
        figures, [case[name] for name in ("n", "loglik", "deviance", "null_deviance", "aic", "bic")]
    )
    residuals = model.diagnostics(rows[["age"]], rows.reached, trials=rows.total).pearson_residual
    assert_allclose(residuals @ residuals, case["pearson_chi2"], rtol=1e-6)


def test_proportions_agree_with_statsmodels_in_memory_and_in_batches():
    from fastclf._linear.logistic.estimator import fit_in_batches
    from fastclf._linear.logistic.training import Batch

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 2)), rng.beta(2, 3, 300).round(1)
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit(cov_type="HC0", tol=1e-12)
    batches = [
        Batch(X[top : top + 100], y[top : top + 100], trials=1, first_row=top) for top in (0, 100, 200)
    ]
    model = LogisticRegression(penalty=None, covariance="HC0")
    for fit in (lambda: model.fit(X, y, trials=1), lambda: fit_in_batches(model, lambda f: map(f, batches))):
        summary = fit().summary()
        assert_allclose([summary.coef, summary.std_err], [theirs.params, theirs.bse], rtol=1e-6)
        assert summary.n == 300
    with pytest.raises(ValueError, match=r"2 successes in 1 trials in row 1"):
        model.fit([[0], [1]], [0, 2], trials=1)
    with pytest.raises(ValueError, match="class_weight cannot be combined with trials"):
        model.set_params(class_weight="balanced").fit(X, y, trials=1)


@pytest.mark.parametrize("n", [200, 30_000])
@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "one way", "two ways"])
def test_least_squares_sandwiches_agree_with_statsmodels(kind, n, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(1e3, 1, n), "g": rng.choice(list("abcdefg"), n)})
    y, clusters = X.x + rng.normal(size=n) * (1 + (X.g == "a")), rng.integers(25, size=(n, 2))
    theirs = sm.OLS(y, sm.add_constant(pd.get_dummies(X.assign(x=X.x - 1e3), drop_first=True, dtype=float)))
    if kind.startswith("HC"):
        model, covariance = (
            LinearRegression(covariance=kind).fit(X, y),
            theirs.fit(cov_type=kind).cov_params(),
        )
    else:
        clusters = clusters[:, 0] if kind == "one way" else clusters
        model = LinearRegression().fit(X, y, clusters=clusters)
        covariance = (
            theirs.fit(cov_type="cluster", cov_kwds={"groups": clusters}).cov_params() * (n - 8) / (n - 1)
        )
    fastclf.save(model, tmp_path / "model")
    summary, slopes = fastclf.load(tmp_path / "model").summary(), covariance.to_numpy()[1:, 1:]
    assert_allclose(summary.covariance[1:, 1:], slopes, rtol=1e-6, atol=1e-12)
    if np.linalg.eigvalsh(slopes).min() > 0:
        assert_allclose(
            summary.f_statistic, summary.coef[1:] @ np.linalg.solve(slopes, summary.coef[1:]) / 7, rtol=1e-6
        )


@pytest.mark.parametrize("reference_is_separated", [False, True])
@pytest.mark.parametrize("errors", ["hessian", "HC1", "HC3", "by level", "by others"])
def test_a_large_category_equals_the_fit_without_its_separated_levels(
    errors, reference_is_separated, tmp_path
):
    rng, levels = np.random.default_rng(0), 600
    g, x = np.arange(levels).repeat(6), rng.normal(size=(6 * levels, 2))
    y = x[:, 0] + rng.normal(size=levels)[g] + rng.logistic(size=len(g)) > 0
    y[:6] = [1, 1, 1, 1, 1, reference_is_separated]
    X = pd.DataFrame({"x0": x[:, 0], "x1": x[:, 1], "g": pd.Categorical(g)})
    clusters = {"by level": g, "by others": np.arange(len(g)) % 50}.get(errors)
    model = LogisticRegression(penalty=None, covariance=errors if clusters is None else "hessian")
    with pytest.warns(SeparationWarning):
        fastclf.save(model.fit(X, y, clusters=clusters), tmp_path / "model")
    summary, is_mixed = (
        fastclf.load(tmp_path / "model").summary(),
        pd.Series(y).groupby(g).nunique().to_numpy() == 2,
    )
    kept = is_mixed[g]
    Z = np.column_stack([np.ones(len(g)), x, g[:, None] == np.flatnonzero(is_mixed)[1:]])[kept]
    coef = sm.Logit(y[kept], Z).fit(disp=0, tol=1e-12).params
    p = 1 / (1 + np.exp(-Z @ coef))
    covariance = bread = np.linalg.inv((Z.T * p * (1 - p)) @ Z)
    scores = Z * (y[kept] - p)[:, None]
    if errors == "HC3":
        scores /= 1 - (p * (1 - p) * ((Z @ bread) * Z).sum(axis=1))[:, None]
    if clusters is not None:
        scores, count = pd.DataFrame(scores).groupby(clusters[kept]).sum().to_numpy(), len(set(clusters))
    if errors != "hessian":
        correction = {"HC1": len(g) / (len(g) - levels - 2), "HC3": 1}.get(errors) or count / (count - 1)
        covariance = bread @ scores.T @ scores @ bread * correction
    own = (
        np.array([1, 2]) if reference_is_separated else np.append([0, 1, 2], 2 + np.flatnonzero(is_mixed)[1:])
    )
    theirs = own if reference_is_separated else slice(None)
    assert_allclose(summary.coef[own], coef[theirs], atol=1e-6)
    assert_allclose(summary.std_err[own], np.sqrt(covariance.diagonal())[theirs], rtol=1e-5)
    assert np.isnan(np.delete(summary.std_err, own)).all()
    assert_allclose(model.predict_proba(X[~kept])[:, 1], y[~kept], atol=1e-9)
    printed = str(summary)
    assert f"{(~is_mixed).sum()} levels have rows of only one outcome" in printed and "biased away" in printed
    assert len(printed.splitlines()) < 30 and "not converge" not in printed


@pytest.mark.parametrize("C", [1.0, np.inf])
def test_thousands_of_levels_leave_the_slopes_their_errors(C):
    rng = np.random.default_rng(0)
    g = np.arange(8000).repeat(4)
    X = pd.DataFrame({"x": rng.normal(size=len(g)), "g": pd.Categorical(g)})
    model = LogisticRegression(C=C).fit(X, np.tile([0, 1, 1, 0], 8000))
    assert_allclose(model.summary().std_err[1], 2 / np.sqrt(len(g) * 0.8), rtol=0.06)
    assert np.isfinite(model.predict_interval(X[:3])).all() and np.isfinite(model.term_tests().p_value[0])


def test_an_odds_ratio_near_1_can_be_read():
    rng = np.random.default_rng(0)
    income = rng.normal(5e4, 2e4, 500)
    summary = (
        LogisticRegression(penalty=None)
        .fit({"income": income}, income / 2e4 + rng.logistic(size=500) > 2)
        .summary()
    )
    assert f"{summary.odds_ratio[1]:.8f}" in str(summary)
