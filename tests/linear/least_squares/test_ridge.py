import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fastclf import LinearRegression, Ridge, RidgeClassifier, RidgeCV
from fastclf._linear.least_squares import fitting as least_squares
from fastclf._linear.least_squares import solutions
from tests import naive

SHAPES = [(40, 5), (9000, 11), (15, 33)]


def data(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) * rng.uniform(0.2, 5, d) + 1
    return X, X @ rng.normal(size=(d, 3)) + [1, 5, 30] * rng.normal(size=(n, 3)), rng.uniform(0.1, 2, n)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), RidgeCV(), RidgeClassifier()], ids=repr)
def test_scikit_learns_checks(model):
    check_estimator(model)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_ridge_matches_scikit_learn(shape, intercept):
    X, Y, weights = data(*shape)
    weights[:2] = 0
    options = {"alpha": np.array([30, 0.1, 30]), "fit_intercept": intercept}
    ours, theirs = (
        m.fit(X, Y, weights) for m in (Ridge(**options), linear_model.Ridge(**options, solver="svd"))
    )
    assert_allclose(ours.coef_, theirs.coef_, 1e-9)
    assert_allclose(ours.predict(X), theirs.predict(X), 1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("gap", "needs_spectrum"), [(1, False), (1e-5, True)])
def test_one_alpha_on_a_wide_table_needs_a_spectrum_only_if_rows_nearly_repeat(
    intercept, gap, needs_spectrum, monkeypatch
):
    X, Y, weights = data(211, 450)
    X[5], weights[:2] = X[6] + gap * X[5], 0
    spectra, spectrum_of = [], solutions.Spectrum.of
    monkeypatch.setattr(solutions.Spectrum, "of", lambda *args: spectra.append(1) or spectrum_of(*args))
    ours = Ridge(alpha=1e-3, fit_intercept=intercept).fit(X, Y, weights)
    exact_coef, exact_intercept = naive.ridge(X, Y, weights, 1e-3, intercept)
    assert bool(spectra) == needs_spectrum
    assert_allclose(ours.coef_, exact_coef, 1e-8, 1e-9)
    assert_allclose(ours.intercept_, exact_intercept, 1e-8)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_penalty_acts_on_monomials_of_standardized_columns(shape, degree):
    X, Y, _ = data(*shape)
    ours = Ridge(7, degree=degree, standardize=True).fit(X, Y)
    expand = PolynomialFeatures(degree, include_bias=False)
    expected = make_pipeline(StandardScaler(), expand, linear_model.Ridge(7)).fit(X, Y).predict(X)
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), expected, 1e-8)
    assert_allclose(expand.transform(X) @ ours.coef_.T + ours.intercept_, expected, 1e-8)


def test_many_outputs_are_solved_in_groups():
    X = data(30, 3)[0]
    coef = np.random.default_rng(1).normal(size=(150, 3))
    assert_allclose(Ridge(0).fit(X, X @ coef.T).coef_, coef, 1e-10)


@pytest.mark.parametrize("alpha", [0, 2])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", [(300, 20), (20, 90)])
def test_the_iterative_sparse_solution_is_the_dense_one(shape, standardize, alpha, monkeypatch):
    monkeypatch.setattr(least_squares, "quickest_form", lambda X: X)
    monkeypatch.setattr(solutions, "MAX_DENSIFIED_ELEMENTS", 0)
    X, Y, weights = data(*shape)
    X[X < 1.5] = 0
    dense, thin = (Ridge(alpha, standardize=standardize).fit(A, Y, weights) for A in (X, sparse.csc_array(X)))
    assert_allclose(thin.coef_, dense.coef_, atol=1e-9)
    assert_allclose(thin.predict(sparse.csr_array(X)), dense.predict(X), atol=1e-8)


@pytest.mark.parametrize("scoring", [None, "r2", "neg_mean_absolute_error"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_leave_one_out_matches_scikit_learn(shape, intercept, scoring):
    X, Y, weights = data(*shape)
    options = {"fit_intercept": intercept, "scoring": scoring, "store_cv_results": True}
    options |= {"alphas": [0.1, 10, 1000], "alpha_per_target": scoring is None}
    ours, theirs = (kind(**options).fit(X, Y, weights) for kind in (RidgeCV, linear_model.RidgeCV))
    for name in ("alpha_", "best_score_", "cv_results_", "coef_"):
        assert_allclose(getattr(pickle.loads(pickle.dumps(ours)), name), getattr(theirs, name), 1e-6, 1e-9)


@pytest.mark.parametrize("shape", [(20, 4), (12, 30)])
def test_leave_one_out_equals_refitting_without_each_row(shape):
    X, Y, weights = data(*shape)
    y, weights[0], X[:, 1] = Y[:, 0], 0, X[:, 0]
    model = RidgeCV([1e-6, 3], scoring="r2", store_cv_results=True).fit(X, y, weights)
    for i, others in enumerate(1 - np.eye(len(X))):
        expected = [Ridge(alpha).fit(X, y, weights * others).predict(X)[i] for alpha in model.alphas]
        assert_allclose(model.cv_results_[i], expected, 1e-8)


def test_folds_match_scikit_learn():
    X, Y, weights = data(40, 5)
    ours, theirs = (kind([0, 10, 99], cv=4).fit(X, Y, weights) for kind in (RidgeCV, linear_model.RidgeCV))
    assert_allclose([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{"alpha": 0}, {"class_weight": "balanced"}, {"class_weight": {"a": 3}}])
def test_the_classifier_matches_scikit_learn(classes, options):
    X, Y, _ = data(60, 4)
    y = np.array(list("abc"))[Y[:, :classes].argmax(axis=1)]
    ours, theirs = (kind(**options).fit(X, y) for kind in (RidgeClassifier, linear_model.RidgeClassifier))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), 1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (Ridge(-1), "'alpha' parameter"),
        (Ridge([1, 2]), "number of penalties"),
        (Ridge(positive=True, degree=2), "positive=True cannot be combined with degree"),
        (Ridge(degree=60), "limit of 500,000 terms"),
        (RidgeCV([0, 1]), "'alphas' parameter"),
        (RidgeCV(scoring="accuracy"), "'scoring' parameter"),
    ],
)
def test_bad_parameters_are_refused(model, complaint):
    with pytest.raises(ValueError, match=complaint):
        model.fit(*data(9, 5))


def test_balanced_classes_count_rows_and_not_weights_as_in_scikit_learn():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(50, 3)), rng.integers(3, size=50), rng.uniform(0, 4, 50)
    ours, theirs = (
        kind(class_weight="balanced").fit(X, y, weights)
        for kind in (RidgeClassifier, linear_model.RidgeClassifier)
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("has_twin_rows", [False, True])
def test_wide_sparse_rows_of_large_values(monkeypatch, has_twin_rows, weighted):
    rng = np.random.default_rng(0)
    X = (rng.random((120, 500)) < 0.05) * rng.normal(size=(120, 500)) * 10 ** rng.uniform(2, 4, (120, 500))
    y, weights = rng.normal(size=120), rng.uniform(0.5, 2, 120) if weighted else None
    if has_twin_rows:
        X[:3] = X[3:6]
    expected = Ridge().fit(X, y, weights)
    monkeypatch.setattr("fastclf._linear.least_squares.solutions.MAX_DENSIFIED_ELEMENTS", 0)
    model = Ridge().fit(sparse.csr_array(X), y, weights)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-10)
    if not has_twin_rows:
        assert_allclose(model.coef_, expected.coef_, atol=1e-10 * abs(expected.coef_).max())
