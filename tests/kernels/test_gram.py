import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf._linear.algebra.packing import centred_gram
from fastclf.kernels._linear.factors import cholesky
from fastclf.kernels._linear.gram import rounds


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n", "d", "outputs"), [(1, 1, 0), (63, 2, 1), (65, 7, 0), (130, 8, 3), (9000, 37, 2)]
)
def test_gram_matches_numpy(n, d, outputs, dtype):
    rng = np.random.default_rng(n)
    X, Y = (100 + rng.normal(size=(n, d))).astype(dtype), rng.normal(size=(n, outputs))
    centre = np.r_[X[0], Y[0]]
    Z = np.c_[np.ones(n), np.c_[X, Y] - centre]
    for weights in (None, rng.random(n)):
        gram = centred_gram(X, Y, centre, weights, 1)
        assert_allclose(gram, (Z.T * (1 if weights is None else weights)) @ Z, rtol=1e-12, atol=1e-10)
        assert_array_equal(gram, centred_gram(X, Y, centre, weights, 2))


@pytest.mark.parametrize(
    ("n", "row_work", "slot_bytes"), [(1, 10, 8), (10**6, 500, 10**4), (10**5, 10**7, 10**8)]
)
def test_rounds_cover_each_row_once(n, row_work, slot_bytes):
    covered = 0
    for split in rounds(n, row_work, slot_bytes):
        assert split.first == covered
        covered += split.slots * split.height
    assert covered - split.height < n <= covered


@pytest.mark.parametrize("size", [3, 8, 21])
def test_cholesky_sets_aside_the_later_of_collinear_columns(size):
    Z = np.random.default_rng(size).normal(size=(50, size))
    Z[:, 2] = Z[:, 0] - 3 * Z[:, 1]
    matrix, lower, inverse = Z.T @ Z, np.empty((size, size)), np.eye(size)
    assert cholesky.factor(matrix, 1e-12, lower) == size - 1
    cholesky.solve(lower, inverse)
    kept = np.ix_(*[np.arange(size) != 2] * 2)
    assert_allclose(inverse[kept], np.linalg.inv(matrix[kept]), atol=1e-13)
    assert not inverse[2].any() and not inverse[:, 2].any()
