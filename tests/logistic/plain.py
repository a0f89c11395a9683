"""Data for the tests of logistic regression, and its mathematics in slow, obvious NumPy."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax


def observations(n, d, classes=2, seed=0, density=None):
    rng = np.random.default_rng(seed)
    if density is None:
        X = rng.normal(size=(n, d))
        X[:, 1:] += 0.7 * X[:, :-1]
    else:
        X = sparse.csr_array(rng.normal(size=(n, d)) * (rng.random((n, d)) < density))
    slopes = rng.normal(size=(d, classes)) / np.sqrt(d * (density or 1))
    return X, (X @ slopes + rng.gumbel(size=(n, classes))).argmax(axis=1)


def with_constant(X):
    return np.column_stack([np.ones(X.shape[0]), X.toarray() if sparse.issparse(X) else X])


def probabilities(scores):
    return softmax(np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores, axis=1)


def theta_of(model):
    return np.column_stack([model.intercept_, model.coef_])


def gradient(theta, X, y, weights=1.0, offset=0.0):
    Z = with_constant(X)
    p = probabilities(Z @ theta.T + offset)
    return ((p - np.eye(p.shape[1])[y]).T * weights)[-len(theta) :] @ Z


def information(theta, X, weights=1.0):
    """Of the coefficients of each class against the first."""
    Z = with_constant(X)
    p = probabilities(Z @ theta.T)[:, 1:]
    classes = range(p.shape[1])
    return np.block(
        [[(Z.T * weights * p[:, k] * ((k == j) - p[:, j])) @ Z for j in classes] for k in classes]
    )


def assert_optimal(model, X, y, C=np.inf, l1_ratio=0.0, atol=1e-7, **rows):
    """The conditions of Karush, Kuhn and Tucker."""
    theta = theta_of(model)
    slope, coef = gradient(theta, X, y, **rows), model.coef_
    if model.fit_intercept:
        assert_allclose(slope[:, 0], 0, atol=atol)
    slope = slope[:, 1:] + (1 - l1_ratio) / C * coef
    assert_allclose((slope + l1_ratio / C * np.sign(coef))[coef != 0], 0, atol=atol)
    assert (abs(slope[coef == 0]) <= l1_ratio / C + atol).all()
