import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastclf._linear.algebra.cholesky import BLOCKED_SIZE, factor, invert


@pytest.mark.parametrize("size", [145, 147, 148, 194, BLOCKED_SIZE + 77])
def test_factors_and_inverses_of_any_size(size):
    Z = np.random.default_rng(0).normal(size=(2 * size, size))
    Z[:, 5], Z[:, 140], Z[:, -1] = 0, Z[:, 3] - Z[:, 130], Z[:, 141]
    matrix = Z.T @ Z
    lower = factor(matrix)
    kept = np.ix_(*[lower.diagonal() > 0] * 2)
    assert np.flatnonzero(lower.diagonal() == 0).tolist() == [5, 140, size - 1]
    assert_allclose(lower[kept], np.linalg.cholesky(matrix[kept]), atol=1e-11)
    assert_allclose(invert(lower[kept]), np.linalg.inv(matrix[kept]), atol=1e-13)


@pytest.mark.parametrize("size", [1, 16, 37])
def test_a_small_inverse_is_symmetric(size):
    Z = np.random.default_rng(size).normal(size=(50, size))
    inverse = invert(factor(Z.T @ Z))
    assert_allclose(inverse, np.linalg.inv(Z.T @ Z), atol=1e-13)
    assert (inverse == inverse.T).all()
