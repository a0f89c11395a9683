"""Fits that leave their Hessian, or most of their terms, until a statistic needs them."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf import CollinearityWarning, LogisticRegression, SeparationWarning
from fastclf._linear.solver import kept_rows, problem
from tests.linear.logistic.fits import observations, theta_of


def keeps_rows(model):
    return not model._uncertainty.is_known


@pytest.mark.parametrize("covariance", ["hessian", "HC1"])
@pytest.mark.parametrize(
    ("n", "d", "classes", "density", "is_deferred"),
    [
        (60, 700, 2, None, True),
        (500, 600, 3, 0.02, True),
        (5000, 50, 12, None, True),
        (9000, 640, 2, None, True),
        (50_000, 60, 10, None, True),
        (9000, 64, 2, None, False),
    ],
)
def test_errors_are_those_of_a_fit_by_hessians(n, d, classes, density, is_deferred, covariance, monkeypatch):
    X, y = observations(n, d, classes, density=density)
    weights = np.random.default_rng(0).integers(1, 3, n) * 1.0
    with monkeypatch.context() as patch:
        patch.setattr("fastclf._linear.solver.plan.PRODUCT_PASSES", np.inf)
        expected = LogisticRegression(covariance=covariance).fit(X, y, weights)
    model = LogisticRegression(covariance=covariance).fit(X, y, weights)
    assert keeps_rows(model) == is_deferred
    X *= 0  # the caller's arrays are the caller's to change
    weights[:] = y[:] = 0
    assert_allclose(theta_of(model), theta_of(expected), atol=1e-7)
    for found in (pickle.loads(pickle.dumps(model)), model):
        assert_allclose(found.summary().std_err, expected.summary().std_err, rtol=1e-6)
        assert_allclose(found.summary().aic, expected.summary().aic, rtol=1e-6)


def test_the_summary_of_a_deferred_fit_is_pickled_without_the_rows():
    X, y = observations(50_000, 60, 10)
    model = LogisticRegression().fit(X, y)
    assert keeps_rows(model)
    saved = pickle.dumps(model.summary())
    assert str(pickle.loads(saved)) == str(copy.deepcopy(model.summary())) == str(model.summary())
    assert len(saved) < X.nbytes / 2


def test_models_share_a_limited_room_for_rows_and_give_the_same_results_without_it(monkeypatch):
    X, y = observations(50_000, 60, 10)
    monkeypatch.setattr(kept_rows, "_bytes_kept", {})
    monkeypatch.setattr(kept_rows, "memory_limit", lambda: 2.5 * X.nbytes / kept_rows.SHARED_ROOM)

    models = [LogisticRegression().fit(X, y) for _ in range(3)]
    assert list(map(keeps_rows, models)) == [True, True, False]
    assert_array_equal(theta_of(models[0]), theta_of(models[2]))
    assert_array_equal(models[0].summary().std_err, models[2].summary().std_err)
    assert keeps_rows(models[2].fit(X, y)), "a summary frees its model's room"
    del models[1]
    assert keeps_rows(LogisticRegression().fit(X, y)), "and so does deleting the model"


@pytest.mark.parametrize("classes", [2, 3])
def test_terms_after_those_that_span_the_rows_are_collinear(classes, monkeypatch):
    X, y = observations(20, 150, classes)
    X[:, 2:22] = X[:, :1]

    def fit():
        with pytest.warns(SeparationWarning), pytest.warns(CollinearityWarning) as caught:
            model = LogisticRegression(penalty=None).fit(X, y)
        return pickle.loads(pickle.dumps(model)), [warning.message.terms for warning in caught]

    model, named = fit()
    monkeypatch.setattr(problem, "narrowed", lambda shared: None)
    expected, expected_names = fit()
    assert named == expected_names and model.score(X, y) == 1
    assert_array_equal(model.coef_ == 0, expected.coef_ == 0)
    assert_array_equal(model.summary().std_err, expected.summary().std_err)
    assert_allclose(model._term_means(), X.mean(axis=0), atol=1e-12)
    monkeypatch.undo()
    X[4, 149] = np.inf
    with pytest.raises(ValueError, match="row 4"):
        LogisticRegression(penalty=None).fit(X, y)
