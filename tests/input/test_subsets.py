import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fastclf._input.encoding import Encoding
from fastclf._input.subsets import Subsets

FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize("make", [np.array, np.ndarray.tolist, sparse.coo_matrix, pd.DataFrame])
@pytest.mark.parametrize("encode_alike", [True, False])
def test_rows_and_columns_are_taken_by_position(make, encode_alike):
    X = np.arange(12.0).reshape(4, 3)
    part = Subsets(make(X), encode_alike=encode_alike).take(np.array([3, 0]), [2, 0])
    assert np.array_equal(part.toarray() if sparse.issparse(part) else part, [[11, 9], [2, 0]])


@pytest.mark.parametrize("frame", FRAMES)
def test_every_part_of_a_frame_knows_all_the_levels(frame):
    subsets = Subsets(frame({"x": [1.0, 2, 3], "c": ["b", "a", "rare"]}))
    encoding, rows = Encoding.learn(subsets.take(np.array([0, 1]), [1]))
    assert encoding.terms == ["c[a]", "c[b]", "c[rare]"]
    assert rows.read().tolist() == [[0, 1, 0], [1, 0, 0]]
    assert encoding.rows(subsets.take(np.array([2]), [1]), "model").read().tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("frame", FRAMES)
def test_cells_are_checked_only_for_our_own_models(frame):
    X = frame({"x": [1.0, 2, np.nan]})
    assert type(Subsets(X, encode_alike=False).take(np.array([2]))) is type(X)
    with pytest.raises(ValueError, match="column 'x', row 2"):
        Subsets(X)
