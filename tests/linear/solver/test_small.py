"""The compiled start of a tiny fit changes only its speed."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastclf import LogisticRegression
from fastclf._linear.solver import methods, small


@pytest.mark.parametrize("penalty", [None, "l2"])
@pytest.mark.parametrize("trouble", [None, "separated", "collinear", "outlier"])
@pytest.mark.parametrize(("n", "d"), [(30, 2), (67, 4), (500, 9)])
def test_the_fit_is_that_of_the_newton_loop(n, d, trouble, penalty, monkeypatch):
    rng = np.random.default_rng(n)
    X, weights, offset = 5 + rng.normal(size=(n, d)), rng.random(n), rng.normal(size=n) / 4
    y = X[:, 0] + (trouble != "separated") * rng.logistic(size=n) > 5
    X[:, 1] = 2 * X[:, 0] if trouble == "collinear" else X[:, 1]
    X[0, 1] *= 1e9 if trouble == "outlier" else 1
    starts, fits = [], []
    for start in (lambda *args: starts.append(small.fit_small(*args)) or starts[0], lambda *args: None):
        monkeypatch.setattr(methods, "fit_small", start)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            summary = LogisticRegression(penalty=penalty).fit(X, y, weights, offset=offset).summary()
        fits.append((summary, [str(warning.message) for warning in caught]))
    (found, warned), (wanted, twin_warned) = fits
    assert trouble or starts[0] is not None
    assert warned == twin_warned
    for name in ("coef", "std_err", "deviance", "aic"):
        assert_allclose(getattr(found, name), getattr(wanted, name), rtol=1e-9)
