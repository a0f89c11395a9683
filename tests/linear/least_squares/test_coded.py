"""Least squares on a frame's codes, against its twin on a dense matrix of indicators."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastclf import CollinearityWarning, LinearRegression, Ridge, RidgeClassifier, RidgeCV
from fastclf._linear.algebra import packing
from fastclf._linear.least_squares import qr as r_factor
from fastclf._linear.least_squares import solutions
from tests.coded import TABLES

N = 5000


@pytest.fixture(autouse=True)
def small_tables_keep_their_codes(monkeypatch):
    monkeypatch.setattr(packing, "SMALL_TABLE_WORK", 0)
    monkeypatch.setattr(packing, "MAX_SPREAD_TERMS", 1)


def frame_and_twin(table, seed=0, *, intercept=True):
    """Indicators take their column's place. Without an intercept, the first category keeps every level."""
    rng = np.random.default_rng(seed)
    matrix = TABLES[table](rng, N)
    columns = dict(zip(matrix.layout.numeric, matrix.numbers.T, strict=True))
    columns |= dict(zip(matrix.layout.starts, map(pd.Categorical, matrix.codes.T), strict=True))
    frame, parts, keeps_all = pd.DataFrame({f"c{j}": columns[j] for j in sorted(columns)}), [], not intercept
    for name in frame:
        if frame[name].dtype == "category":
            parts.append(pd.get_dummies(frame[name], drop_first=not keeps_all))
            keeps_all = False
        else:
            parts.append(frame[name])
    twin = pd.concat(parts, axis=1).to_numpy(float)
    Y = (twin - twin.mean(axis=0)) @ rng.normal(size=(twin.shape[1], 2)) + rng.normal(size=(N, 2))
    return frame, twin, Y, rng.integers(3, size=N) * 0.1


def fit(model, X, Y, weights):
    """Also returns the positions of the terms that are aliased."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CollinearityWarning)
        model.fit(X, Y, weights)
    return model, [model.terms_.index(term) for warning in caught for term in warning.message.terms]


@pytest.mark.parametrize(("intercept", "weighted"), [(True, False), (True, True), (False, True)])
@pytest.mark.parametrize("table", TABLES)
def test_linear_regression(table, intercept, weighted):
    frame, twin, Y, weights = frame_and_twin(table, intercept=intercept)
    (found, aside), (wanted, twin_aside) = (
        fit(LinearRegression(fit_intercept=intercept), X, Y, weights if weighted else None)
        for X in (frame, twin)
    )
    assert aside == twin_aside
    assert_allclose(found.coef_, wanted.coef_, rtol=1e-9, atol=1e-10)
    assert_allclose(found.singular_, wanted.singular_, rtol=1e-8, atol=1e-9)
    for name in ("std_err", "rss", "r_squared", "f_statistic"):
        assert_allclose(getattr(found.summary(), name), getattr(wanted.summary(), name), rtol=1e-8)
    assert_allclose(found.predict_interval(frame[:9]), wanted.predict_interval(twin[:9]), rtol=1e-8)


def test_a_close_fit_keeps_its_digits():
    frame, twin, _, _ = frame_and_twin("nearly a level's own")
    coef = np.arange(1.0, 1 + twin.shape[1])
    y = twin @ coef + 1e-9 * np.random.default_rng(0).normal(size=N)
    found, wanted = LinearRegression().fit(frame, y), LinearRegression().fit(twin, y)
    assert_allclose(found.coef_, wanted.coef_, rtol=1e-13)
    assert_allclose(found.sigma_, wanted.sigma_, rtol=1e-9)


@pytest.mark.parametrize("alpha", [1e-12, 1e-4, 3])
@pytest.mark.parametrize("table", TABLES)
def test_ridge(table, alpha):
    for intercept in (True, False):
        frame, twin, Y, weights = frame_and_twin(table, intercept=intercept)
        found, wanted = (Ridge(alpha, fit_intercept=intercept).fit(X, Y, weights) for X in (frame, twin))
        assert_allclose(found.predict(frame), wanted.predict(twin), atol=1e-8)
        if alpha > 1e-6:  # otherwise rounding shares out what collinear terms explain
            assert_allclose(found.coef_, wanted.coef_, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("table", ["plain", "nested", "sums"])
def test_ridge_cv(table, cv):
    frame, twin, Y, weights = frame_and_twin(table)
    options = {"cv": cv, "store_cv_results": cv is None, "alpha_per_target": True}
    found, wanted = (RidgeCV([100, 1, 1e-11], **options).fit(X, Y, weights) for X in (frame, twin))
    assert_allclose(found.best_score_, wanted.best_score_, rtol=1e-8)
    if cv is None:
        assert_allclose(found.cv_results_[..., :2], wanted.cv_results_[..., :2], rtol=1e-6, atol=1e-10)


def test_folds_form_one_gram_matrix_each(monkeypatch):
    frame, _, Y, _ = frame_and_twin("plain")
    passes, centred_gram = [], r_factor.centred_gram
    monkeypatch.setattr(r_factor, "centred_gram", lambda *args: passes.append(1) or centred_gram(*args))
    RidgeCV(np.geomspace(0.1, 100, 7), cv=4).fit(frame, Y[:, 0])
    assert len(passes) == 4 + 1


def test_two_huge_categories_are_solved_by_iteration(monkeypatch):
    frame, twin, Y, weights = frame_and_twin("nested")
    monkeypatch.setattr(solutions, "MAX_PACKED_CELLS", 1)
    monkeypatch.setattr(solutions, "MAX_FACTOR_TERMS", 1)
    assert_allclose(Ridge().fit(frame, Y, weights).coef_, Ridge().fit(twin, Y, weights).coef_, atol=1e-8)
    assert_allclose(RidgeCV().fit(frame, Y).best_score_, RidgeCV().fit(twin, Y).best_score_)


@pytest.mark.parametrize("model", [Ridge(), RidgeClassifier(), RidgeCV()], ids=repr)
def test_many_levels_take_little_memory(model):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(20_000, size=60_000), rng.normal(size=60_000)
    frame, y = pd.DataFrame({"id": pd.Categorical(codes), "x": x}), 1.0 * (x + np.sin(codes) > 0)
    model.fit(frame[:3000], y[:3000])  # compiles
    tracemalloc.start()
    model.fit(frame, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    if not isinstance(model, RidgeClassifier):  # each level's residuals balance its penalty
        sums = np.bincount(frame["id"].cat.codes, y - model.predict(frame))[1:]
        assert_allclose(sums, getattr(model, "alpha_", 1) * model.coef_[:-1], atol=1e-9)
