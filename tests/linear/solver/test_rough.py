"""Fits of many classes whose first passes are in float32 still end at the float64 optimum."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastclf import ConvergenceWarning, LogisticRegression
from fastclf._linear.solver import rough
from tests.linear.logistic.fits import assert_optimal, observations, theta_of

ROWS, COLUMNS, CLASSES = 5003, 203, 37


@pytest.fixture
def rough_passes(monkeypatch):
    passes, sums = [], rough.RoughLikelihood.sums
    monkeypatch.setattr(rough.RoughLikelihood, "sums", lambda *args: passes.append(1) or sums(*args))
    monkeypatch.setattr(rough, "MIN_PASS_WORK", 0)
    return passes


def with_outlier(X):
    X[5, 5] = 1e5
    return X


KINDS = {
    "plain": lambda X: X,
    "far from zero": lambda X: X + 1000,
    "nearly collinear": lambda X: X[:, :1] + 1e-3 * X,
    "outlier": with_outlier,
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_fit_is_optimal(kind, rough_passes):
    X, y = observations(ROWS, COLUMNS, CLASSES)
    X = KINDS[kind](X)
    assert_optimal(LogisticRegression(C=0.1).fit(X, y), X, y, 0.1, atol=1e-6 * abs(X).max())
    assert bool(rough_passes) == (kind != "outlier")


@pytest.mark.parametrize("weight", [1e-40, 1, 1e40])
def test_weights_beyond_float32(weight, rough_passes):
    X, y = observations(ROWS, COLUMNS, CLASSES)
    weights = np.random.default_rng(0).random(ROWS)
    model = LogisticRegression(C=0.1 / weight, fit_intercept=False).fit(X, y, sample_weight=weight * weights)
    assert_optimal(model, X, y, 0.1, atol=1e-5, weights=weights)
    assert bool(rough_passes) == (weight == 1)


def test_threads_change_no_bit(rough_passes):
    X, y = observations(ROWS, COLUMNS, CLASSES)
    one, three = (theta_of(LogisticRegression(n_jobs=n_jobs).fit(X, y)) for n_jobs in (1, 3))
    assert_array_equal(one, three)
    assert rough_passes


def test_max_iter_counts_the_rough_steps(rough_passes):
    with pytest.warns(ConvergenceWarning, match="after 1 iterations"):
        LogisticRegression(max_iter=1).fit(*observations(ROWS, COLUMNS, CLASSES))
    assert rough_passes
