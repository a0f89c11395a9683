import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from fastclf import LogisticRegression
from tests.linear.logistic.fits import assert_optimal, observations, theta_of
from tests.naive import information


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize("C", [1e-3, 0.1, 1e4])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_optimality_on_raw_weighted_data(classes, l1_ratio, C, fit_intercept):
    X, y = observations(300, 9, classes)
    X = np.c_[X * np.logspace(-2, 2, 9) + 50, X[:, 0], X[:, 0], np.zeros(300)]
    weights = np.random.default_rng(0).integers(0, 3, 300)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept).fit(X, y, weights)
    assert_optimal(model, X, y, C, l1_ratio, weights=weights)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # by scikit-learn 1.10
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_agrees_with_scikit_learn(classes, l1_ratio):
    X, y = observations(120, 6, classes)
    shared = {"C": 0.1, "l1_ratio": l1_ratio, "class_weight": "balanced"}
    theirs = linear_model.LogisticRegression(
        solver="saga", tol=1e-12, max_iter=10**4, random_state=0, **shared
    )
    ours = LogisticRegression(**shared).fit(X, y)
    assert_allclose(theta_of(ours), theta_of(theirs.fit(X, y)), atol=1e-8)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-7)


@pytest.mark.parametrize(
    ("n", "d", "classes", "density"),
    [(3000, 100, 2, 0.05), (500, 2500, 2, 0.02), (500, 1100, 3, 0.02), (60, 2100, 2, None)],
)
@pytest.mark.parametrize(("C", "l1_ratio"), [(1, 0), (1, 1), (30, 0.1)])
def test_sparse_and_wide_problems(n, d, classes, density, C, l1_ratio):
    X, y = observations(n, d, classes, density=density)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y)
    assert_optimal(model, X, y, C, l1_ratio, atol=1e-6)
    if d > 1000 and not l1_ratio:
        assert "not formed for more than 2,000 coefficients" in str(model.summary())


def test_many_classes_of_correlated_columns():
    X, y = observations(1500, 150, 15)
    X = X.cumsum(axis=1)
    assert_optimal(LogisticRegression(C=0.1).fit(X, y), X, y, 0.1, atol=1e-5)


@pytest.mark.parametrize(
    ("classes", "parameters"), [(2, {"C": np.inf}), (3, {"C": 1}), (2, {"C": 0.01, "l1_ratio": 1})]
)
def test_large_fits_are_optimal_and_the_same_on_any_threads(classes, parameters):
    X, y = observations(60_000, 20, classes)
    one, two = (LogisticRegression(n_jobs=n_jobs, **parameters).fit(X, y) for n_jobs in (1, 2))
    assert_optimal(one, X, y, atol=1e-5, **parameters)
    assert_array_equal(theta_of(one), theta_of(two))
    assert_array_equal(one.summary().std_err, two.summary().std_err)
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))


def test_ridge_errors_come_from_the_penalised_hessian():
    X, y = observations(100, 3)
    model = LogisticRegression(C=0.5).fit(X, y)
    plain = information(theta_of(model), X)
    covariance = np.linalg.inv(plain + np.diag([0, 2, 2, 2]))
    summary = model.summary()
    assert_allclose(summary.covariance, covariance, rtol=1e-9)
    assert_allclose(summary.aic, summary.deviance + 2 * np.trace(covariance @ plain))
    assert "penalised (L2, C=0.5)" in str(summary) and "penalty=None" in str(summary)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_penalty_acts_in_standardized_units(l1_ratio, degree, form):
    X, y = observations(200, 3)
    X = X * [1e-3, 1, 1e3] + 5
    prepared = PolynomialFeatures(degree, include_bias=False).fit_transform(StandardScaler().fit_transform(X))
    expected = LogisticRegression(C=0.1, l1_ratio=l1_ratio).fit(prepared, y).decision_function(prepared)
    model = LogisticRegression(C=0.1, l1_ratio=l1_ratio, standardize=True, degree=degree).fit(form(X), y)
    assert_allclose(model.decision_function(form(X)), expected, atol=1e-9)
    assert_allclose(PolynomialFeatures(degree).fit_transform(X) @ theta_of(model)[0], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("spelling", "C", "l1_ratio"),
    [
        ({}, 1, 0),
        ({"penalty": None}, np.inf, 0),
        ({"penalty": "none"}, np.inf, 0),
        ({"penalty": "l1", "C": np.inf}, np.inf, 0),
        ({"penalty": "l2", "l1_ratio": 0}, 1, 0),
        ({"penalty": "l1"}, 1, 1),
        ({"l1_ratio": 1}, 1, 1),
        ({"penalty": "elasticnet", "l1_ratio": 0.3, "solver": "saga"}, 1, 0.3),
    ],
)
def test_spellings_of_the_penalty(spelling, C, l1_ratio):
    X, y = observations(80, 4)
    assert_optimal(LogisticRegression(**spelling).fit(X, y), X, y, C, l1_ratio)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"penalty": "l1", "l1_ratio": 0.5}, "contradicts"),
        ({"penalty": "l2", "l1_ratio": 1}, "contradicts"),
        ({"penalty": None, "l1_ratio": 1}, "contradicts"),
        ({"penalty": "elasticnet"}, "needs an l1_ratio"),
        ({"firth": True, "penalty": "l2"}, "penalty of its own"),
        ({"firth": True, "C": 2}, "penalty of its own"),
        ({"firth": True}, "two classes"),
        ({"C": 0}, "'C'"),
        ({"covariance": "HC4"}, "'covariance'"),
        ({"covariance": "HC3"}, "more than two classes"),
        ({"positive": True}, "two classes"),
        ({"class_weight": {7: 2}}, "not among the classes"),
    ],
)
def test_parameters_that_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**parameters).fit(*observations(50, 2, 3))


def test_a_c_that_has_no_effect_is_reported():
    with pytest.warns(UserWarning, match="ignore the C"):
        LogisticRegression(penalty=None, C=3).fit(*observations(50, 2))


def test_a_warm_path_that_reuses_its_hessians():
    X, y = observations(20_000, 30)
    model = LogisticRegression(penalty="l1", warm_start=True)
    for C in np.geomspace(1e-4, 1, 5):
        assert_optimal(model.set_params(C=C).fit(X, y), X, y, C, 1, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("parameters", [{"C": np.inf}, {"C": 1}, {"C": 1, "l1_ratio": 1}])
def test_a_warm_start_changes_only_the_work(classes, parameters):
    X, y = observations(200, 4, classes)
    model = LogisticRegression(warm_start=True, **parameters).fit(X, y)
    assert model.fit(X, y).n_iter_[0] == 0
    assert_optimal(model.fit(1 - 1e4 * X, y), 1 - 1e4 * X, y, atol=1e-6, **parameters)
