"""Data for the tests of logistic regression, and the conditions that a fit must meet."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse

from tests.naive import gradient


def observations(n, d, classes=2, seed=0, density=None):
    rng = np.random.default_rng(seed)
    if density is None:
        X = rng.normal(size=(n, d))
        X[:, 1:] += 0.7 * X[:, :-1]
    else:
        X = sparse.csr_array(rng.normal(size=(n, d)) * (rng.random((n, d)) < density))
    slopes = rng.normal(size=(d, classes)) / np.sqrt(d * (density or 1))
    return X, (X @ slopes + rng.gumbel(size=(n, classes))).argmax(axis=1)


def theta_of(model):
    return np.column_stack([model.intercept_, model.coef_])


def assert_optimal(model, X, y, C=np.inf, l1_ratio=0.0, atol=1e-7, **rows):
    """The conditions of Karush, Kuhn and Tucker."""
    theta = theta_of(model)
    slope, coef = gradient(theta, X, y, **rows), model.coef_
    if model.fit_intercept:
        assert_allclose(slope[:, 0], 0, atol=atol)
    slope = slope[:, 1:] + (1 - l1_ratio) / C * coef
    assert_allclose((slope + l1_ratio / C * np.sign(coef))[coef != 0], 0, atol=atol)
    assert (abs(slope[coef == 0]) <= l1_ratio / C + atol).all()
