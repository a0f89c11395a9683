"""Long frames and Fortran arrays are scored from their columns, with the bits that their rows would give."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf import LinearRegression, LogisticRegression
from fastclf._data.design import rows as design_rows

N = design_rows.LONG_COLUMN + 1027
LAYOUTS = {
    "Fortran": np.asfortranarray,
    "pandas": pd.DataFrame,
    "pandas on the rows": lambda X: pd.DataFrame(X, copy=False),
    "Polars": lambda X: pl.DataFrame(X, orient="row"),
    "Arrow in chunks": lambda X: pa.concat_tables(
        pa.table({f"x{j}": column for j, column in enumerate(part.T)}) for part in np.split(X, [1001])
    ),
}


def rows(d, dtype=np.float64, n=N):
    return np.random.default_rng(d).normal(size=(n, d)).astype(dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 7, 8, 19, 131])
def test_every_layout_gives_the_bits_of_a_c_array(d, dtype, layout):
    X = rows(d, dtype)
    table, train, y = LAYOUTS[layout](X), X[:600], rows(2, n=600)
    for labels in (y[:, 0] > 0, np.digitize(y[:, 0], [-1, 0, 1])):
        model = LogisticRegression().fit(train, labels)
        for method in (model.predict, model.predict_proba, model.decision_function):
            assert_array_equal(method(table), method(X), strict=True)
    model = LinearRegression().fit(train, y)
    assert_array_equal(model.predict(table), model.predict(X), strict=True)
    assert_allclose(model.predict(table), X @ model.coef_.T + model.intercept_, rtol=1e-12, atol=1e-12)


def test_columns_of_other_types_are_converted_in_blocks_and_matched_by_name(monkeypatch):
    monkeypatch.setattr(design_rows, "BLOCK_ELEMENTS", 64)
    X = rows(4, n=2 * N)
    frame = pd.DataFrame({"a": X[:, 0], "b": (9 * X[:, 1]).astype(int), "c": X[:, 2] > 0, "d": X[:, 3]})
    frame = frame.astype({"d": "Float32"})
    model = LogisticRegression().fit(frame[:500], X[:500].sum(axis=1) > 0)
    expected = model.predict_proba(np.ascontiguousarray(frame.to_numpy(float)))
    assert_array_equal(model.predict_proba(frame[["d", "c", "b", "a"]].assign(note="x")), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e200])
def test_a_bad_cell_is_named(layout, value):
    X = rows(9)
    model = LogisticRegression().fit(X[:500], X[:500, 0] > 0)
    X[N - 2, 8] = value
    with pytest.raises(ValueError, match=f"row {N - 2}"):
        model.predict(LAYOUTS[layout](X))


def test_values_that_are_large_only_together_are_scored():
    X = rows(9)
    model = LinearRegression().fit(X[:500], X[:500, 0])
    X[5:50] = 9e149
    assert_array_equal(model.predict(np.asfortranarray(X)), model.predict(X))


@pytest.mark.parametrize("layout", ["Fortran", "pandas"])
def test_float_columns_are_not_copied(layout):
    X = rows(64)
    model, table = LinearRegression(n_jobs=1).fit(X[:500], X[:500, 0]), LAYOUTS[layout](X)
    model.predict(table)
    tracemalloc.start()
    model.predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
