"""`screen_features` against a loop of single fits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from statsmodels.stats.multitest import fdrcorrection

from fastclf import LinearRegression, LogisticRegression, screen_features
from tests.linear.many.studies import MODELS, alone, statistic, table

CLOSE = {"rtol": 1e-5, "atol": 1e-7}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_each_candidate_is_as_if_added_alone(name, is_weighted):
    rng, model = np.random.default_rng(len(name)), MODELS[name]
    (X, y), weights = table(rng, 517, model), rng.integers(0, 4, 517) if is_weighted else np.ones(517)
    candidates = pd.DataFrame(
        rng.normal(size=(517, 5)) * [1, 1e-3, 1e3, 1, 1] + [0, 0, 1e6 * model.fit_intercept, 0, 0],
        columns=list("pqrst"),
    )
    candidates = candidates.assign(
        s=candidates.s.mask(rng.random(517) < 0.2), t=candidates.t + 2 * (y == y[0])
    )
    found = screen_features(model, X, y, candidates, sample_weight=weights if is_weighted else None)
    assert set(found.status) == {"ok"}
    for at, term in enumerate(found.terms):
        rows, formula = candidates[term].notna(), model.formula and f"{model.formula} + new"
        single = alone(
            model, X.assign(new=candidates[term])[rows], y[rows], weights[rows], formula=formula
        ).summary()
        j = list(single.terms).index("new")
        assert found.n[at] == single.n
        assert_allclose([found.coef[at], found.std_err[at]], [single.coef[j], single.std_err[j]], **CLOSE)
        assert_allclose(
            [found.z[at], found.p_value[at]], [statistic(single)[j], single.p_value[j]], rtol=1e-4, atol=1e-7
        )


@pytest.mark.parametrize("is_linear", [False, True])
@pytest.mark.parametrize("test", ["wald", "score", "lr"])
def test_statsmodels_agrees(test, is_linear):
    rng = np.random.default_rng(0)
    X, candidates = rng.normal(size=(400, 2)), rng.integers(0, 3, (400, 6)).astype(float)
    y = X[:, 0] + candidates[:, 0] / 2 + rng.logistic(size=400)
    y, candidates[::7, 1] = y if is_linear else 1 * (y > 0), np.nan
    found = screen_features(
        LinearRegression() if is_linear else LogisticRegression(penalty=None), X, y, candidates, test=test
    )
    for j, column in enumerate(candidates.T):
        rows, Z = column == column, sm.add_constant(np.column_stack([X, column]))
        larger, smaller = (
            sm.OLS(y[rows], each).fit()
            if is_linear
            else sm.GLM(y[rows], each, sm.families.Binomial()).fit(tol=1e-12)
            for each in (Z[rows], Z[rows, :-1])
        )
        if test == "score":
            squared = larger.compare_lm_test(smaller)[0] if is_linear else smaller.score_test(Z[rows, -1:])[0]
        else:
            squared = larger.tvalues[-1] ** 2 if test == "wald" else 2 * (larger.llf - smaller.llf)
        assert_allclose(found.z[j], np.sign(larger.params[-1]) * np.sqrt(squared), **CLOSE)
    assert_allclose(found.q_value, fdrcorrection(found.p_value)[1])


@pytest.mark.parametrize("test", ["wald", "score", "lr"])
def test_troubled_candidates_never_end_the_rest(test):
    rng = np.random.default_rng(0)
    y = rng.random(200) < 0.5
    candidates = {
        "fine": rng.normal(size=200),
        "constant": np.ones(200),
        "tell": y,
        "empty": np.full(200, np.nan),
    }
    with pytest.warns(UserWarning, match="Of 4 candidates"):
        found = screen_features(LogisticRegression(penalty=None), None, y, candidates, test=test)
    assert found.status.tolist() == ["ok", "collinear", "ok" if test == "score" else "separated", "too small"]
    assert np.isnan(found.q_value).tolist() == [False, True, test == "wald", True]


def test_every_storage_and_thread_count_gives_the_same_bits(tmp_path, monkeypatch):
    monkeypatch.setattr("fastclf._linear.many.screening.BLOCK_BYTES", 1 << 18)
    rng = np.random.default_rng(0)
    X, y, markers = (
        rng.normal(size=(3000, 2)),
        rng.random(3000) < 0.3,
        rng.integers(0, 3, (3000, 1500), np.int8),
    )
    np.save(tmp_path / "markers.npy", markers)
    expected = screen_features(LogisticRegression(penalty=None, n_jobs=1), X, y, markers)
    mapped = np.load(tmp_path / "markers.npy", mmap_mode="r")
    for form in (np.asfortranarray(markers), markers.astype(np.float32), sparse.csc_array(markers), mapped):
        tracemalloc.start()
        found = screen_features(LogisticRegression(penalty=None, n_jobs=3), X, y, form)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert_array_equal([found.coef, found.std_err], [expected.coef, expected.std_err])
    assert peak < markers.nbytes / 2


def test_several_classes_and_dropped_rows():
    rng = np.random.default_rng(0)
    X, y, candidates = rng.normal(size=(300, 1)), rng.integers(3, size=300), rng.normal(size=(300, 2))
    X[::9], model = np.nan, LogisticRegression(missing="drop")
    expected = alone(model, np.column_stack([X, candidates[:, 1]]), y).summary()
    assert_allclose(screen_features(model, X, y, candidates).z[1], expected.z[:, -1], **CLOSE)


@pytest.mark.parametrize(
    ("model", "candidates", "test", "message"),
    [
        (LogisticRegression(), np.eye(4), "lr", "penalty=None"),
        (LinearRegression(covariance="HC1"), np.eye(4), "score", "covariance='HC1'"),
        (LinearRegression(positive=True), np.eye(4), "wald", "positive"),
        (LinearRegression(), np.eye(3), "wald", "candidates has 3"),
        (LinearRegression(), {"c": [1, 2, np.inf, 0]}, "wald", "infinity in column 'c', row 2"),
        (LinearRegression(), {"c": list("abab")}, "wald", "'c' is not"),
    ],
)
def test_what_is_refused(model, candidates, test, message):
    with pytest.raises((ValueError, TypeError), match=message):
        screen_features(model, [[1], [2], [3], [5]], [0, 1, 0, 1], candidates, test=test)
