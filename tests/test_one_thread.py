"""With n_jobs=1 no step reaches for threads, even on rows enough to be worth spreading."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fastclf
from fastclf.kernels._runtime import threads

rng = np.random.default_rng(0)
N = 300_000
X = rng.normal(size=(N, 2))
Y, WEIGHTS = (X[:, 0] + rng.logistic(size=N) > 0).astype(float), rng.uniform(1, 2, N)


@pytest.fixture(autouse=True)
def _no_threads(monkeypatch):
    for spread in ("_spread_by_numba", "_spread_by_pool"):
        monkeypatch.setattr(threads, spread, lambda *_: pytest.fail("Tasks were spread over threads."))


@pytest.mark.parametrize("name", ["LinearRegression", "RidgeCV", "RidgeClassifier", "LogisticRegression"])
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_a_linear_model(name, container):
    model = getattr(fastclf, name)(n_jobs=1, standardize=True).fit(container(X), Y, WEIGHTS)
    assert model.score(container(X), Y, WEIGHTS) > 0.1


def test_neighbours_that_were_saved():
    model = pickle.loads(pickle.dumps(fastclf.KNeighborsRegressor(1, n_jobs=1).fit(X, Y)))
    assert model.score(X[:50], Y[:50]) == 1
