import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclf.kernels._linear.predictions.scores import COLUMN_ROWS, MIN_TILE_COLUMNS, predict, raw_scores


def scores(X, coef, intercept):
    out = np.empty((len(X), len(coef)))
    return out, predict(raw_scores, X, coef, intercept, out, None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("outputs", [1, 4, 5, 10])
@pytest.mark.parametrize(("n", "d"), [(1, 67), (3, MIN_TILE_COLUMNS - 1), (7, MIN_TILE_COLUMNS), (1501, 131)])
def test_a_score_has_the_same_bits_alone_and_in_a_tile(n, d, outputs, dtype):
    rng = np.random.default_rng(d)
    X, coef, intercept = (
        rng.normal(size=(n, d)).astype(dtype),
        rng.normal(size=(outputs, d)),
        rng.random(outputs),
    )
    found, size = scores(X, coef, intercept)
    assert_allclose(found, X @ coef.T + intercept, rtol=0, atol=1e-12)
    assert size >= abs(X).max()
    for k in range(outputs):
        assert_array_equal(found[:, [k]], scores(X, coef[[k]], intercept[[k]])[0])
    for column in (0, -1):
        spoiled = X.copy()
        spoiled[-1, column] = np.nan
        assert np.isnan(scores(spoiled, coef, intercept)[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(
    ("n", "d"), [(1, 1), (7, 9), (8, 3), (COLUMN_ROWS + 9, 16), (3 * COLUMN_ROWS - 1, 131)]
)
def test_separate_columns_give_the_bits_of_their_matrix(n, d, outputs, dtype):
    rng = np.random.default_rng(d)
    X = (rng.normal(size=(n, d)) * 10 ** rng.uniform(-3, 3, d)).astype(dtype)
    coef, intercept = rng.normal(size=(outputs, d)), rng.random(outputs)
    columns, found = list(X.T.copy()), np.empty((n, outputs))
    assert predict(raw_scores, columns, coef, intercept, found, None) >= abs(X).max()
    assert_allclose(found, X @ coef.T + intercept, rtol=0, atol=1e-10)
    assert_array_equal(found, scores(X, coef, intercept)[0])
    for row, column in itertools.product((0, -1), repeat=2):
        spoiled = list(X.T.copy())
        spoiled[column][row] = np.nan
        assert np.isnan(predict(raw_scores, spoiled, coef, intercept, found, None))
