"""The faults that are listed are just those for which predicting a row raises."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fastclf import Ridge
from fastclf._data.design.input_faults import GOOD, bad_rows, count_cells

TRAINING = {"x": [1.0, 2, 3], "n": [1, 5, 2], "town": ["Oslo", "Bonn", "Oslo"], "v": [[1.0, 2]] * 3}
LATER = {
    "x": [1.0, None, np.inf, -1, 2, 2, 2, 2, 2, 2, 1e200, 3],
    "n": [1, 1, 1, 1, 2**60 + 1, 1, 1, 1, 1, 1, None, 1],
    "town": ["OSLO", "Riga", "Oslo", "Oslo", "Oslo", "Graz", None, "Oslo", "Oslo", "Oslo", "Riga", "Bonn"],
    "v": [[1.0, 2]] * 7 + [[1.0], None, [np.nan, np.inf]] + [[0.0, 1]] * 2,
}


def raises(model, X):
    try:
        model.predict(X)
    except ValueError:
        return True
    return False


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, lambda cells: pd.DataFrame(cells, dtype=object)])
@pytest.mark.parametrize("options", [{}, {"missing": "impute", "unknown": "average"}])
@pytest.mark.parametrize("formula", [None, "log(x) + n + town + v"])
def test_bad_rows_are_those_that_raise(make, options, formula):
    model, X = Ridge(formula=formula, **options).fit(TRAINING, [1, 2, 3]), make(LATER)
    codes, faults = bad_rows(model._design, X, "Ridge")
    assert (codes != GOOD).tolist() == [raises(model, X[row : row + 1]) for row in range(len(X))]
    assert faults[codes[2]] == ("x", "Column 'x' holds infinity.")
    good = np.flatnonzero(codes == GOOD)
    expected = [model.predict(X[row : row + 1])[0] for row in good.tolist()]
    np.testing.assert_allclose(model.predict(model._design.rows(X, "Ridge").take(good).table), expected)
    assert count_cells(model._design, X, "Ridge") == [
        (1, 2, [np.inf, 1e200]),
        (1, 1, [2**60 + 1]),
        (1, 3, ["Riga", "Graz"]),
        (1, 2, ["a list of 1 values", np.inf]),
    ]


def test_text_among_numbers_spoils_only_its_rows():
    design = Ridge().fit({"x": [1, 2]}, [1, 2])._design
    codes, faults = bad_rows(design, {"x": [1.5, "n/a", 2, "n/a", None]}, "Ridge")
    assert codes.tolist() == [GOOD, 0, GOOD, 0, 1]
    assert faults[0].reason == "Column 'x' holds 'n/a', which is not a number."


@pytest.mark.parametrize("make", [np.array, sparse.csr_array])
def test_arrays_have_faults_too(make):
    design, X = Ridge().fit(np.eye(3), [1, 2, 3])._design, make([[1, 0, 0], [0, 0, np.nan], [np.inf, 0, 1]])
    codes, faults = bad_rows(design, X, "Ridge")
    assert [code != GOOD and faults[code].column + 1 for code in codes] == [False, 3, 1]
    assert count_cells(design, X, "Ridge") == [(0, 1, [np.inf]), (0, 0, []), (1, 0, [])]
    assert bad_rows(design, make(np.eye(3)), "Ridge").faults == []
