"""Coefficients that the user sets are the ones that predict."""

import pickle

import numpy as np
import pytest
from scipy.special import expit

import fastclf
from fastclf import LinearRegression, LogisticRegression, Ridge

X = np.random.default_rng(0).normal(3, 2, size=(40, 1))


@pytest.mark.parametrize("model", [LinearRegression(degree=2), Ridge(degree=2, standardize=True)])
def test_coefficients_assigned_after_an_expanded_fit_are_used_and_saved(model, tmp_path):
    model.fit(X, np.sin(X[:, 0]))
    model.intercept_, model.coef_[:] = 5.0, [2, -1]
    fastclf.save(model, tmp_path / "model")
    for copy in (model, pickle.loads(pickle.dumps(model)), fastclf.load(tmp_path / "model")):
        np.testing.assert_allclose(copy.predict(X), 5 + 2 * X[:, 0] - X[:, 0] ** 2, atol=1e-12)


def test_a_new_model_predicts_from_assigned_coefficients(tmp_path):
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = np.array([[2.0]]), np.array([-6.0]), np.array(["a", "b"])
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(model)).predict_proba(X)[:, 1], expit(2 * X[:, 0] - 6)
    )
    assert model.predict([[2], [4]]).tolist() == ["a", "b"]
    for refused in (model.summary, lambda: fastclf.save(model, tmp_path / "model")):
        with pytest.raises(ValueError, match="can only predict"):
            refused()
    assert model.fit(X, X[:, 0] < 3).coef_[0, 0] < 0
