import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fastclf._data.design.options import DesignOptions
from fastclf._data.design.subsets import Subsets
from tests.designs import learn, spelled_out

FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]
OURS = [DesignOptions()]


@pytest.mark.parametrize("make", [np.array, np.ndarray.tolist, sparse.coo_matrix, pd.DataFrame])
@pytest.mark.parametrize("options", [OURS, []])
def test_rows_and_columns_are_taken_by_position(make, options):
    X = np.arange(12.0).reshape(4, 3)
    part = Subsets(make(X), options).take(np.array([3, 0]), [2, 0])
    assert np.array_equal(part.toarray() if sparse.issparse(part) else part, [[11, 9], [2, 0]])


@pytest.mark.parametrize("frame", FRAMES)
def test_every_part_of_a_frame_averages_the_levels_that_it_lacks(frame):
    subsets = Subsets(frame({"x": [1.0, 2, 3], "c": ["b", "a", "rare"]}), OURS)
    design, rows = learn(subsets.take(np.array([0, 1]), [1]))
    assert design.terms == ["c[a]", "c[b]"]
    assert spelled_out(rows.read()).tolist() == [[0, 1], [1, 0]]
    assert spelled_out(design.rows(subsets.take(np.array([2]), [1]), "model").read()).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("frame", FRAMES)
def test_cells_are_checked_only_for_our_own_models(frame):
    X = frame({"x": [1.0, 2, np.nan]})
    assert type(Subsets(X).take(np.array([2]))) is type(X)
    with pytest.raises(ValueError, match="column 'x', row 2"):
        Subsets(X, OURS)
