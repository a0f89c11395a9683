import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_max_ulp
from scipy import sparse
from scipy.special import log_softmax

from fastclf._linear.solver.likelihood import Likelihood, Standardiser
from fastclf._linear.solver.source import Block, InMemory
from fastclf.kernels._linear.elementary import exp, log1p
from fastclf.kernels._runtime.compile import kernel
from fastclf.kernels._runtime.simd import load, store
from tests.coded import random_coded


@kernel
def exp_and_log1p(x, exps, logs):
    for i in range(0, len(x), 4):
        store(exps, i, exp(-load(x, i, 4)))
        store(logs, i, log1p(load(x, i, 4)))


def test_exp_and_log1p_are_within_two_ulps():
    x = np.r_[np.linspace(0, 3, 20_000), np.geomspace(1e-300, 708, 19_997), 709, 1e9, 1e300]
    exps, logs = np.empty((2, len(x)))
    exp_and_log1p(x, exps, logs)
    assert_array_max_ulp(exps, np.where(x > 708, 0, np.exp(-x)), 2)
    assert_array_max_ulp(logs, np.log1p(x), 2)


def numerical_derivative(function, theta):
    nudges = 1e-5 * np.eye(theta.size).reshape(-1, *theta.shape)
    return np.array([np.ravel(function(theta + nudge) - function(theta - nudge)) / 2e-5 for nudge in nudges])


@pytest.mark.parametrize(
    ("form", "outputs"),
    [(np.float32, 1), *itertools.product([np.float64, "csr", "coded"], [1, 3, 9])],
)
@pytest.mark.parametrize(("n", "d"), [(1, 2), (64, 3), (67, 4), (130, 16), (201, 21), (70, 27)])
def test_derivatives(form, outputs, n, d):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.6)
    standardiser = Standardiser(np.zeros(d), np.ones(d), 1)
    if form == "csr":
        matrix, numeric = sparse.csr_array(X), []
    elif form == "coded":
        widths = [[2], [1, 1], [3], [4, 0, 7], [5, 2, 5], [9]][[2, 3, 4, 16, 21, 27].index(d)]
        matrix = random_coded(rng, n, d - sum(widths), widths)
        numeric = matrix.layout.numeric
    else:
        matrix, numeric = X.astype(form), np.arange(d)
    standardiser.centre[numeric], standardiser.gain[numeric] = rng.random((2, len(numeric)))
    codes, weights = rng.integers(max(2, outputs), size=n, dtype=np.int32), rng.random(n) if d % 2 else None
    offset, (theta, vector) = rng.normal(size=(n, outputs)), rng.normal(size=(2, outputs, 1 + d))
    likelihood = Likelihood(InMemory(Block(matrix, codes, weights, offset)), standardiser)
    Z = standardiser.explicit(matrix) @ np.eye(1 + d)

    def loss(theta):
        scores = Z @ theta.T + offset
        scores = np.c_[np.zeros(n), scores] if outputs == 1 else scores
        return -np.sum(log_softmax(scores, axis=1)[np.arange(n), codes] * (1 if weights is None else weights))

    found = likelihood.derivatives(theta, True)
    if form == "coded":
        found = found._replace(hessian=found.hessian.toarray())
    assert_allclose(found.loss, loss(theta), rtol=1e-12)
    assert_allclose(found.gradient.ravel(), numerical_derivative(loss, theta).ravel(), atol=1e-7)
    slopes = numerical_derivative(lambda theta: likelihood.derivatives(theta, False).gradient, theta)
    assert_allclose(found.hessian, slopes, atol=1e-7)
    assert_allclose(likelihood.totals, (np.ones(n) if weights is None else weights) @ Z, atol=1e-12)
    assert_allclose(likelihood.extent, abs(Z).max(axis=0))

    operator = likelihood.implicit_derivatives(theta)[1]
    blocks = np.einsum("kikj->kij", found.hessian.reshape(theta.shape * 2))
    assert_allclose(operator.times(vector).ravel(), found.hessian @ vector.ravel(), atol=1e-12)
    assert_allclose(operator.blocks(1.0), blocks, atol=1e-12)
    assert_allclose(operator.borders(), [blocks[:, 0], np.einsum("kii->ki", blocks)], atol=1e-12)
