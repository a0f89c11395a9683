import numpy as np
import pandas as pd
import pytest

import fastclf
from fastclf._cli import main
from fastclf.kernels._compile import Kernel


@pytest.fixture
def compilations(monkeypatch):
    """The kernels that get called, with their signatures, whether or not another test has compiled them."""
    seen, compiled_for = set(), Kernel.compiled_for

    def noting(kernel, args):
        result = compiled_for(kernel, args)
        seen.add((kernel.__name__, result.signature.args))
        return result

    monkeypatch.setattr(Kernel, "compiled_for", noting)
    return seen


def everyday_calls(dtype, n_rows, n_columns):
    rng = np.random.default_rng(n_rows)
    X = rng.random((n_rows, n_columns)).astype(dtype)
    amounts = X[:, 1] + rng.normal(size=n_rows)
    for rows in (X, pd.DataFrame(X).add_prefix("x")):
        for labels in (amounts > 0.5, rng.integers(0, 4, n_rows)):
            model = fastclf.LogisticRegression(penalty=None).fit(rows, labels)
            model.summary(), model.predict(rows), model.predict_proba(rows)
        fastclf.LinearRegression().fit(rows, amounts).predict(rows)
        fastclf.KNeighborsClassifierCV().fit(rows[:2000], labels[:2000]).predict_proba(rows)
        fastclf.KNeighborsRegressor(weights="distance").fit(rows, amounts).predict(rows[:3000])
        fastclf.NearestNeighbors(standardize=True).fit(rows).kneighbors(rows[:1])
        fastclf.Ridge(standardize=True).fit(rows, amounts).predict(rows)


def test_everyday_calls_need_no_kernel_that_warmup_left_out(compilations):
    assert main(["warmup"]) == 0
    warmed = compilations.copy()
    compilations.clear()
    for dtype in (np.float32, np.float64):
        for shape in [(300, 2), (3000, 40), (50_000, 7)]:
            everyday_calls(dtype, *shape)
    assert compilations
    assert compilations - warmed == set()
