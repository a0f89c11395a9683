"""`bounds`, `positive` and `penalty_factor`, against the conditions that an optimum must meet."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

import fastclf
from fastclf import LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge, logistic_path
from fastclf._linear.logistic.estimator import fit_in_batches
from fastclf._linear.logistic.training import Batch
from tests.linear.logistic.fits import observations, theta_of
from tests.naive import gradient


def assert_no_move_gains(coef, slope, lasso, low=-np.inf, high=np.inf, atol=1e-5):
    assert ((low <= coef) & (coef <= high)).all()
    assert (slope + lasso * np.where(coef < 0, -1, 1) >= -atol)[coef < high].all()
    assert (slope + lasso * np.where(coef > 0, 1, -1) <= atol)[coef > low].all()


def drawn_bounds(rng, d):
    pairs = [(0, np.inf), (-np.inf, 0), (-0.1, 0.2), (0.15, 0.7), (0.3, 0.3), (-np.inf, np.inf)]
    return np.array(pairs)[rng.choice(6, d, p=[0.3, 0.2, 0.15, 0.05, 0.03, 0.27])]


def assert_optimal(theta, X, y, C, l1_ratio, factors, bounds=None, **rows):
    slope, coef = gradient(theta, X, y, **rows), theta[:, 1:]
    assert_allclose(slope[:, 0], 0, atol=1e-5)
    slope = slope[:, 1:] + (1 - l1_ratio) / C * factors * coef
    assert_no_move_gains(coef, slope, l1_ratio / C * factors, *(() if bounds is None else bounds.T))


@pytest.mark.parametrize("seed", range(40))
def test_a_logistic_fit_within_bounds_is_optimal(seed):
    rng = np.random.default_rng(seed)
    n, d = [(150, 4), (900, 30), (40_000, 9), (3000, 120)][seed % 4]
    X, y = observations(n, d, seed=seed, density=0.1 if seed % 8 == 3 else None)
    X = X if sparse.issparse(X) else X + rng.choice([0, 3], d)
    C, l1_ratio = [(np.inf, 0), (0.3, 0), (0.3, 1), (0.05, 0.5), (np.inf, 0)][seed % 5]
    bounds, factors = drawn_bounds(rng, d), rng.choice([0, 0.5, 1, 4], d) if np.isfinite(C) else np.ones(d)
    model = LogisticRegression(
        C=C, l1_ratio=l1_ratio, bounds=dict(enumerate(bounds)), penalty_factor=dict(enumerate(factors))
    )
    weights = rng.integers(0, 3, n) if seed % 3 else np.ones(n)
    assert_optimal(
        theta_of(model.fit(X, y, weights if seed % 3 else None)),
        X,
        y,
        C,
        l1_ratio,
        factors,
        bounds,
        weights=weights,
    )
    if not l1_ratio:
        assert (
            np.isnan(model.summary().std_err[1:]) == (model.coef_[0][:, None] == bounds).any(axis=1)
        ).all()


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("n", "d", "classes", "density"),
    [
        (300, 8, 3, None),
        (120, 2500, 2, None),
        (150, 900, 4, None),
        (800, 3000, 2, 0.01),
        (900, 1500, 3, 0.02),
    ],
)
def test_penalty_factors_are_optimal_by_every_method(n, d, classes, density, l1_ratio):
    X, y = observations(n, d, classes, density=density)
    X = (
        X
        if density is None
        else sparse.hstack([np.random.default_rng(1).normal(size=(n, 2)), X[:, 2:]], format="csr")
    )
    factors = np.append([0, 0], np.random.default_rng(0).uniform(0.3, 3, d - 2))
    model = LogisticRegression(C=0.2, l1_ratio=l1_ratio, penalty_factor=dict(enumerate(factors))).fit(X, y)
    assert_optimal(theta_of(model), X, y, 0.2, l1_ratio, factors)


@pytest.mark.parametrize("positive", [False, True])
def test_a_path_and_cross_validation_keep_both(positive):
    X, y = observations(400, 12)
    options, factors = {"positive": positive, "penalty_factor": {0: 0, 1: 3}}, np.append([0, 3], np.ones(10))
    bounds = np.tile([0 if positive else -np.inf, np.inf], (12, 1))
    path = logistic_path(X, y, 12, **options)
    assert np.count_nonzero(path.coef[0, 0, 1:]) == 1 and abs(path.coef[0, 0, 1:]).max() < 1e-4
    for C, coef, intercept in zip(path.Cs, path.coef, path.intercept, strict=True):
        assert_optimal(np.column_stack([intercept, coef]), X, y, C, 1, factors, bounds)
    folds = [(np.arange(300), np.arange(300, 400))]
    model = LogisticRegressionCV(Cs=[0.01, 0.1, 1], cv=folds, use_legacy_attributes=False, **options).fit(
        X, y
    )
    assert_optimal(theta_of(model), X, y, model.C_, 0, factors, bounds)
    for C, theta in zip(model.Cs_, model.coefs_paths_[0, 0], strict=True):
        assert_optimal(np.roll(theta, 1, axis=1), X[:300], y[:300], C, 0, factors, bounds)


def test_a_streamed_fit_keeps_both():
    X, y = observations(600, 5)
    batches = [Batch(X[top : top + 200], y[top : top + 200], first_row=top) for top in (0, 200, 400)]
    models = [LogisticRegression(C=0.1, positive=True, penalty_factor={2: 0}) for _ in range(2)]
    streamed, whole = (
        fit_in_batches(models[0], lambda f: map(f, batches)).summary(),
        models[1].fit(X, y).summary(),
    )
    assert_allclose([streamed.coef, streamed.std_err], [whole.coef, whole.std_err], atol=1e-8)


def test_a_column_names_its_levels_and_a_term_prevails():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.normal(5e4, 1e4, 300), "town": rng.choice(list("abcd"), 300)})
    bounds = {"town[c]": (None, -1), "town": (1, 2), "income": (1e-4, None)}
    model = LogisticRegression(standardize=True, bounds=bounds).fit(X, rng.random(300) < 0.5)
    assert model.coef_.tolist() == [[1e-4, 1, -1, 1]] and "At a bound" in str(model.summary())


@pytest.mark.parametrize("seed", range(16))
def test_least_squares_within_bounds_is_optimal(seed):
    rng = np.random.default_rng(seed)
    n, d = [(60, 5), (20_000, 12), (15, 40), (300, 30)][seed % 4]
    X, bounds, weights = (
        rng.normal(size=(n, d)) * 10.0 ** rng.integers(-1, 2, d),
        drawn_bounds(rng, d),
        rng.uniform(1, 2, n),
    )
    y, alpha, factors = (
        X @ rng.normal(size=d) / 3 + rng.normal(size=n),
        2.0 * (seed >= 8),
        rng.choice([0.5, 1, 9], d),
    )
    model = Ridge(alpha, penalty_factor=dict(enumerate(factors))) if alpha else LinearRegression()
    model.set_params(bounds=dict(enumerate(bounds))).fit(X, y, weights)
    residuals = (model.predict(X) - y) * weights
    assert abs(residuals.sum()) < 1e-6
    assert_no_move_gains(model.coef_, residuals @ X + alpha * factors * model.coef_, 0, *bounds.T)
    if not alpha and n > d:
        is_free = (model.coef_[:, None] != bounds).all(axis=1)
        held = LinearRegression().fit(X[:, is_free], y - X[:, ~is_free] @ model.coef_[~is_free], weights)
        assert_allclose(model.summary().std_err[np.append(True, is_free)], held.summary().std_err)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_positive_least_squares_agrees_with_scikit_learn(name):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(50, 6)), rng.normal(size=(50, 2))
    ours, theirs = (
        getattr(library, name)(positive=True, tol=1e-12).fit(X, Y) for library in (fastclf, linear_model)
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


X = pd.DataFrame(
    {"x": [1.0, 2, 3, 4, 5, 6], "twin": [-1.0, -2, -3, -4, -5, -6], "tell": [0.0, 0, 1, 0, 1, 1]}
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"xx": (0, 1)}}, "Did you mean 'x'"),
        ({"bounds": {"x": 0}}, "must be a pair"),
        ({"bounds": {"x": (1, 0)}}, "above its upper"),
        ({"positive": True, "firth": True}, "firth"),
        ({"positive": True, "degree": 2}, "degree"),
        ({"penalty_factor": {"x": -1}}, "penalty_factor of x"),
        ({"penalty_factor": {"x": 2}, "penalty": None}, "has neither"),
        ({"penalty_factor": {"tell": 0}}, "leaves tell with no penalty"),
        ({"penalty_factor": {"x": 0, "twin": 0}}, "leaves twin with no penalty"),
        (
            {"bounds": {"x": (None, 0)}, "penalty": None, "formula": "x + twin"},
            "collinear with others that have bounds",
        ),
    ],
)
def test_what_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**options).fit(X, X.tell)


def test_a_bound_tames_separation_and_without_one_it_is_named():
    assert (
        LogisticRegression(penalty=None, bounds={"tell": (-3, 3)}).fit(X[["tell"]], X.tell).coef_[0, 0] == 3
    )
    with pytest.warns(fastclf.SeparationWarning, match="tell"):
        LogisticRegression(penalty=None, positive=True).fit(X[["tell"]], X.tell)
