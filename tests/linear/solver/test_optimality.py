"""Seeded random problems. Whatever method one gets, its fit must be optimal, and must not warn."""

import numpy as np
import pytest
from scipy import sparse

from fastclf import LogisticRegression
from tests.linear.logistic.fits import observations, theta_of
from tests.naive import gradient

pytestmark = pytest.mark.filterwarnings("error::fastclf.ConvergenceWarning")

SHAPES = [(12, 3), (300, 25), (2500, 12), (40, 130), (100, 600), (700, 300), (60, 2300)]


def random_problem(seed):
    rng = np.random.default_rng(seed)
    n, d = SHAPES[seed % len(SHAPES)]
    classes = int(rng.choice([2, 2, 3, 4, 9]))
    density = rng.choice([None, None, 0.05]) if d > 100 else None
    X, y = observations(n, d, classes, seed, density)
    if rng.random() < 0.3:
        X = X * 10 ** rng.uniform(-1, 1, d) + (0 if density else 5)
    weights = [None, rng.integers(0, 4, n), 10 ** rng.uniform(-2, 2, n)][rng.integers(3)]
    parameters = {
        "C": 10.0 ** rng.integers(-4, 7),
        "l1_ratio": rng.choice([0, 0, 0.05, 0.5, 1, 1]),
        "fit_intercept": rng.random() < 0.8,
    }
    return X.tocsr() if density else X, y, weights, parameters


def violation(model, X, y, weights):
    """Of the conditions of Karush, Kuhn and Tucker, relative to the sizes of the terms of the gradient."""
    weights = np.ones(len(y)) if weights is None else weights
    X, y, weights = X[weights > 0], np.searchsorted(model.classes_, y[weights > 0]), weights[weights > 0]
    coef, lasso, ridge = model.coef_, model.l1_ratio / model.C, (1 - model.l1_ratio) / model.C
    slope = gradient(theta_of(model), X, y, weights=weights)
    errors = weights * -np.expm1(model.predict_log_proba(X)[np.arange(len(y)), y])
    pull = slope[:, 1:] + ridge * coef
    excess = np.where(coef == 0, abs(pull) - lasso, abs(pull + lasso * np.sign(coef)))
    sizes = np.maximum(errors @ abs(X), errors.sum() * abs(X).mean())
    return max((excess / sizes).max(), model.fit_intercept * abs(slope[:, 0]).max() / errors.sum())


@pytest.mark.parametrize("seed", range(70))
def test_random_problems(seed):
    X, y, weights, parameters = random_problem(seed)
    assert violation(LogisticRegression(**parameters).fit(X, y, weights), X, y, weights) < 1e-6


@pytest.mark.parametrize(("n", "classes", "C"), [(100, 2, 100), (200, 3, 1e4)])
def test_a_weak_elastic_net_on_more_columns_than_rows(n, classes, C):
    X, y = observations(n, 600, classes)
    assert violation(LogisticRegression(C=C, l1_ratio=0.5).fit(X, y), X, y, None) < 1e-6


@pytest.mark.parametrize(
    ("classes", "options"),
    [(2, {}), (2, {"l1_ratio": 0.3}), (2, {"fit_intercept": False}), (2, {"max_iter": 30}), (3, {})],
)
@pytest.mark.parametrize("has_twins", [False, True])
def test_a_lasso_that_keeps_hundreds_of_sparse_columns(has_twins, classes, options):
    X, y = observations(6001, 600, classes, 0, 0.02)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    if has_twins:  # which coordinate descent alone cannot tell apart
        twins = X.tocsc()[:, :40]
        twins.data *= 1 + 1e-3 * np.random.default_rng(0).normal(size=twins.nnz)
        X = sparse.hstack([X, twins])
    model = LogisticRegression(**{"C": 3, "l1_ratio": 1} | options).fit(X.tocsr(), y, weights)
    assert np.count_nonzero(model.coef_) > 250
    assert violation(model, X.tocsr(), y, weights) < 1e-6


def short_texts(n, seed):
    """Rows of eight words from a Zipf vocabulary, so that rare words share their few rows."""
    rng = np.random.default_rng(seed)
    words = rng.zipf(1.2, (n, 8)) % 3000
    X = sparse.csr_array((rng.uniform(0.1, 1, words.size), (np.arange(n).repeat(8), words.ravel())))
    return X, (X @ rng.normal(0, 3, X.shape[1]) + rng.logistic(size=n) > 0).astype(int)


@pytest.mark.parametrize(("dtype", "fit_intercept"), [(np.float64, True), (np.float32, False)])
def test_coordinates_alone_fit_a_weak_lasso_on_rare_words(monkeypatch, dtype, fit_intercept):
    monkeypatch.delattr("fastclf._linear.solver.problem.WorkingSets")
    X, y = short_texts(3001, 0)
    model = LogisticRegression(C=50, l1_ratio=1, fit_intercept=fit_intercept).fit(X.astype(dtype), y)
    assert np.count_nonzero(model.coef_) > 500
    assert violation(model, X.astype(dtype).astype(float), y, None) < 1e-6


def test_coordinates_alone_reach_a_slope_far_beyond_its_largest_entry(monkeypatch):
    monkeypatch.delattr("fastclf._linear.solver.problem.WorkingSets")
    X, y = observations(6001, 600, 2, 0, 0.02)
    separating = np.zeros((len(y), 1))
    separating[np.flatnonzero(y)[:6], 0] = [10, 0.05, 0.05, 0.05, 0.05, 0.05]
    X = sparse.hstack([X, separating]).tocsr()
    model = LogisticRegression(C=1000, l1_ratio=1).fit(X, y)
    assert model.coef_[0, -1] > 50 and violation(model, X, y, None) < 1e-6


def test_working_sets_go_on_from_where_coordinates_stall(monkeypatch):
    monkeypatch.setattr("fastclf._linear.solver.plan.COORDINATE_ITERATIONS", 3)
    X, y = short_texts(3001, 1)
    model = LogisticRegression(C=5, l1_ratio=1).fit(X, y)
    assert model.n_iter_[0] > 3 and violation(model, X, y, None) < 1e-6


def test_a_weak_lasso_on_counts_of_words_that_nearly_separate():
    rng, n = np.random.default_rng(1), 4000
    words = rng.zipf(1.3, (n, 8)) % 3000
    X = sparse.csr_array((np.ones(words.size), (np.arange(n).repeat(8), words.ravel())))
    scores = X @ rng.normal(0, 2, X.shape[1])
    y = (scores - np.median(scores) + rng.logistic(size=n) > 0).astype(int)
    assert violation(LogisticRegression(C=150, l1_ratio=1).fit(X, y), X, y, None) < 1e-6


@pytest.mark.filterwarnings("ignore::fastclf.SeparationWarning")
@pytest.mark.parametrize("seed", range(4))
def test_many_classes_with_weights_over_eight_orders_of_magnitude(seed):
    X, y = observations(300, 25, 15, seed)
    weights = 10 ** np.random.default_rng(seed).uniform(-4, 4, 300)
    model = LogisticRegression(penalty=None).fit(X, y, weights)
    assert abs(gradient(theta_of(model), X, y, weights=weights)).max() < 1e-9 * weights.sum()


@pytest.mark.parametrize("tol", [1e-4, 1e-8])
def test_one_stiff_direction_does_not_end_a_wide_fit_early(tol):
    rng, C = np.random.default_rng(1), 0.001
    X = rng.normal(size=(1200, 2100))
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    X += 20
    (coef,) = LogisticRegression(C=C, fit_intercept=False, tol=tol).fit(X, y).coef_
    chances = 1 / (1 + np.exp(-X @ coef))
    slope = X.T @ (chances - y) + coef / C
    hessian = X.T * (chances * (1 - chances)) @ X + np.eye(len(coef)) / C
    value = coef @ coef / (2 * C) - np.log(np.where(y, chances, 1 - chances)).sum()
    assert np.sqrt(slope @ np.linalg.solve(hessian, slope) / value) < 10 * tol  # L-BFGS only estimates it


@pytest.mark.parametrize("seed", range(4))
def test_continuation_copes_with_columns_that_cancel(monkeypatch, seed):
    monkeypatch.setattr("fastclf._linear.solver.plan.WORKING_SET_PASSES", 0)
    X, y = observations(700, 300, 2, seed)
    X += 30 * X[:, :1]
    model = LogisticRegression(C=1e5, l1_ratio=1, max_iter=20).fit(X, y)
    assert violation(model, X, y, None) < 1e-6


@pytest.mark.parametrize("offsets", [[2000], [1e5], [0, 2000, 1e5]], ids=str)
def test_a_lasso_through_the_origin_on_columns_far_from_zero(offsets):
    X, y = observations(800, 100, 22)
    X += np.resize(offsets, 100)
    model = LogisticRegression(l1_ratio=1, fit_intercept=False, max_iter=60).fit(X, y)
    assert violation(model, X, y, None) < 1e-8
