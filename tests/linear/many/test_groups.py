"""`fit_groups` against a loop of single fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import fastclf
from fastclf import LinearRegression, LogisticRegression, fit_groups
from tests.linear.many.studies import MODELS, alone, statistic, table

CLOSE = {"rtol": 2e-6, "atol": 1e-7}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_each_group_is_as_if_fitted_alone(name, is_weighted, monkeypatch):
    monkeypatch.setattr("fastclf._linear.many.groups.MAX_GROUP_WORK", 2e6)
    rng, model = np.random.default_rng(len(name)), MODELS[name]
    by = rng.permutation(np.repeat([30, 4, 100, 7, 9], [130, 191, 257, 2500, 320]))
    (X, y), weights = table(rng, len(by), model), rng.integers(0, 4, len(by)) if is_weighted else None
    fitted = pickle.loads(
        pickle.dumps(fit_groups(model, X.assign(store=by), y, by="store", sample_weight=weights))
    )
    summary, method = fitted.summary(), "predict" if "line" in name else "predict_proba"
    assert fitted.groups_.tolist() == [4, 7, 9, 30, 100] and set(summary.status) == {"ok"}
    for at, group in enumerate(fitted.groups_):
        rows = by == group
        single = alone(model, X[rows], y[rows], None if weights is None else weights[rows])
        expected = single.summary()
        assert (summary.n[at], list(summary.terms)) == (expected.n, list(expected.terms))
        assert_allclose(summary.coef[at], expected.coef, **CLOSE)
        assert_allclose(summary.std_err[at], expected.std_err, **CLOSE)
        assert_allclose(
            [summary.z[at], summary.p_value[at]],
            [statistic(expected), expected.p_value],
            rtol=1e-4,
            atol=1e-6,
        )
        assert_allclose(
            getattr(fitted, method)(X.assign(store=by))[rows], getattr(single, method)(X[rows]), atol=1e-7
        )


def test_statsmodels_agrees_and_threads_change_no_bit():
    rng = np.random.default_rng(0)
    X, by = rng.normal(size=(60_000, 3)).astype(np.float32), rng.integers(200, size=60_000)
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    one, more = (
        fit_groups(LogisticRegression(penalty=None, n_jobs=n), X, y, by=by).summary() for n in (1, 3)
    )
    assert_array_equal([one.coef, one.std_err], [more.coef, more.std_err])
    theirs = sm.Logit(y[by == 17], sm.add_constant(X[by == 17].astype(float))).fit(disp=0)
    assert_allclose(
        [one.coef[17], one.std_err[17], one.p_value[17]], [theirs.params, theirs.bse, theirs.pvalues], **CLOSE
    )
    assert (
        len(str(one).splitlines()) < 30
        and "first 20 of 800 rows" in str(one)
        and "<table>" in one._repr_html_()
    )
    assert pd.DataFrame(one.to_dict()).shape == (800, 8)


def troubled():
    rng = np.random.default_rng(0)
    names = ["fine", "lacks c", "lacks a", "one class", "separated", "constant", "tiny"]
    X = pd.DataFrame({"by": np.repeat(names, [90] * 6 + [3])})
    X = X.assign(x=rng.normal(size=len(X)), town=np.resize(list("abc"), len(X)))
    y = np.where(X.by == "separated", X.x > 0, (rng.random(len(X)) < 0.5) | (X.by == "one class"))
    y[-3:] = [0, 1, 0]
    X.loc[X.by == "constant", "x"] = 2.0
    X.loc[(X.by == "lacks c") & (X.town == "c") | (X.by == "lacks a") & (X.town == "a"), "town"] = "b"
    return X, y


def test_a_troubled_group_never_ends_the_rest():
    X, y = troubled()
    with pytest.warns(UserWarning, match="Of 7 groups") as caught:
        fitted = fit_groups(LogisticRegression(penalty=None), X, y, by="by")
    summary = fitted.summary()
    lines = {
        group: (status, *np.isnan(errors))
        for group, status, errors in zip(summary.groups, summary.status, summary.std_err, strict=True)
    }
    assert len(caught) == 1 and lines == {
        "fine": ("ok", 0, 0, 0, 0),
        "lacks c": ("ok", 0, 0, 0, 1),
        "lacks a": ("collinear", 1, 0, 1, 1),
        "one class": ("one class", 1, 1, 1, 1),
        "separated": ("separated", 1, 1, 1, 1),
        "constant": ("collinear", 0, 1, 0, 0),
        "tiny": ("too small", 1, 1, 1, 1),
    }
    new = pd.DataFrame(
        {"by": ["lacks a", "lacks a", "lacks c", "one class", "new", None], "x": 0.5, "town": list("cacaaa")}
    )
    scored = fastclf.with_predictions(fitted, new, proba=True, on_error="null")
    assert scored.error.notna().tolist() == [False, True, True, True, True, True]
    single = alone(
        LogisticRegression(penalty=None), X[X.by == "lacks a"][["x", "town"]], y[X.by == "lacks a"]
    )
    assert_allclose(scored.proba_True[0], single.predict_proba(new[:1])[0, 1])
    with pytest.raises(ValueError, match="no fit for the group in column 'by', row 1"):
        fitted.predict(new.iloc[[0, 4]])


def test_a_level_that_a_group_lacks_is_averaged_within_it(tmp_path):
    (X, y), model = troubled(), LinearRegression(unknown="average")
    X, y = X[:180], y[:180] + X.x[:180]
    fastclf.save(fit_groups(model, X, y, by="by"), tmp_path / "model")
    new = pd.DataFrame({"by": "lacks c", "x": 1.0, "town": ["c", "z", "a"]})
    assert_allclose(
        fastclf.load(tmp_path / "model").predict(new),
        alone(model, X[90:][["x", "town"]], y[90:]).predict(new),
    )


def test_several_classes_and_missing_values():
    rng = np.random.default_rng(0)
    X, y, by = (
        rng.normal(size=(600, 2)),
        rng.integers(3, size=600),
        np.repeat([1.0, 2.0, np.nan], [300, 290, 10]),
    )
    X[::50, 0], y[300:] = np.nan, np.minimum(y[300:], 1)
    with pytest.warns(UserWarning, match="1 lacks a class"):
        fitted = fit_groups(LogisticRegression(missing="drop"), X, y, by=by)
    first, second = (alone(LogisticRegression(missing="drop"), X[by == g], y[by == g]) for g in (1, 2))
    assert_allclose(fitted.summary().std_err[0], first.summary().std_err, **CLOSE)
    assert_allclose(
        fitted.predict_proba(X[1:3], by=[1, 2]),
        [first.predict_proba(X[1:2])[0], [*second.predict_proba(X[2:3])[0], 0]],
    )
    assert "22 rows" in str(fitted.summary())


def test_what_is_refused():
    X, y = troubled()
    with pytest.raises(TypeError, match="not Ridge"):
        fit_groups(fastclf.Ridge(), X, y, by="by")
    with pytest.raises(ValueError, match="lacks the column 'store'"):
        fit_groups(LinearRegression(), X, y, by="store")
    with pytest.raises(ValueError, match="column 'x', row 5"):
        fit_groups(LinearRegression(), X.assign(x=X.x.mask(X.index == 5)), y, by="by")
    fitted = fit_groups(LinearRegression(), X[["x"]], y, by=X.index % 2)
    with pytest.raises(ValueError, match="pass by="):
        fitted.predict(X)
    with pytest.raises(TypeError, match="not GroupedRegressor"):
        fastclf.to_sql(fitted, "t")


def test_a_long_run_shows_progress_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("fastclf._linear.many.outcomes.QUIET_SECONDS", -1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fit_groups(LinearRegression(), np.arange(20.0)[:, None], np.arange(20) % 3, by=np.arange(20) % 2)
    assert capsys.readouterr().err.endswith("2 of 2 groups\n")
