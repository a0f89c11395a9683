import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf.kernels._linear.passes.row_sums import weighted_row_sum
from tests import naive


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "d"), [(0, 3), (5, 0), (1, 1), (15, 7), (17, 8), (40_001, 33), (35, 5_003)])
def test_a_weighted_sum_of_rows_has_the_same_bits_on_any_threads(n, d, dtype):
    rng = np.random.default_rng(d)
    X, factors = rng.normal(size=(n, d)).astype(dtype), rng.normal(size=2 * n)[::2]
    X.flags.writeable = False
    found = weighted_row_sum(X, factors, None)
    assert_allclose(found, naive.weighted_row_sum(X, factors), rtol=0, atol=1e-10)
    assert_array_equal(found, weighted_row_sum(X, factors, 1))
