import numpy as np
import pytest
from scipy import sparse

from fastclf._data.design.scaling import Scaling, column_moments


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [1, 7, 70_001])
@pytest.mark.parametrize("weighted", [False, True])
def test_moments_equal_those_of_repeated_rows(container, rows, weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4)) * [1, 1e-9, 1, 0] + [1.7e9, 0, 0, 0.1]
    X[:, 2] *= rng.random(rows) < 0.3
    counts = (np.arange(rows)[::-1] + 1) % 3 if weighted else np.ones(rows, int)
    X[counts == 0] = 1e9
    repeated = np.repeat(X, counts, axis=0)
    mean, deviation = column_moments(container(X), counts.astype(float) if weighted else None)
    shifted = repeated - repeated[0]
    np.testing.assert_allclose(mean, repeated[0] + shifted.mean(axis=0), rtol=1e-9)
    np.testing.assert_allclose(deviation, shifted.std(axis=0), rtol=1e-8)
    assert (mean[3], deviation[3]) == (0.1, 0)


def test_moments_are_the_same_bits_on_any_number_of_threads():
    X = np.random.default_rng(0).normal(size=(100_003, 5)).astype(np.float32)
    assert np.array_equal(column_moments(X, n_jobs=1), column_moments(X, n_jobs=2))


def test_indicators_and_constants_keep_their_scale_and_sparse_rows_stay_sparse():
    X = np.array([[0.0, 5, 1], [4, 5, 0]])
    scaling = Scaling.from_moments(*column_moments(X), np.array([False, False, True]))
    assert scaling.apply(X).tolist() == [[-1, 0, 1], [1, 0, 0]]
    scaled = scaling.apply(sparse.csr_array(X))
    assert (scaled.nnz, scaled.toarray().tolist()) == (4, [[0, 5, 1], [2, 5, 0]])
    assert X.tolist() == [[0, 5, 1], [4, 5, 0]]
