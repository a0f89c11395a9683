import numpy as np
import pytest

from fastclf.kernels._data.interleave import TILE_ROWS, interleave


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [0, 1, TILE_ROWS, 3 * TILE_ROWS + 5])
def test_columns_of_any_type_and_stride_land_in_their_places(n, dtype):
    rng = np.random.default_rng(n)
    columns = {
        4: rng.normal(size=n).astype(dtype),
        0: rng.integers(-9, 9, n).astype(">i2"),
        2: rng.normal(size=(n, 3)).astype(np.float32)[::-1, 1],
        5: rng.random(n) < 0.5,
    }
    out, expected = np.full((2, n, 6), 7, dtype)
    for position, column in columns.items():
        expected[:, position] = column
    interleave(columns, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [7, 8, 9, TILE_ROWS + 1, 2 * TILE_ROWS + 13])
def test_runs_of_neighbouring_columns_leave_the_gaps_between_them(n, dtype):
    rng = np.random.default_rng(n)
    positions = rng.permutation([*range(1, 8), *range(9, 17), *range(18, 37), *range(38, 46)])
    columns = {position: rng.normal(size=n).astype(dtype) for position in positions}
    padded, expected = np.full((2, n + 2, 46), 7, dtype)
    for position, column in columns.items():
        expected[1:-1, position] = column
    interleave(columns, padded[1:-1])
    np.testing.assert_array_equal(padded, expected)


def test_a_short_column_is_refused_before_it_is_read():
    with pytest.raises(ValueError, match="3 single values"):
        interleave({0: np.zeros(2)}, np.empty((3, 1)))


def test_rows_too_long_for_a_whole_tile():
    table = np.random.default_rng(0).normal(size=(603, TILE_ROWS + 5))
    out = np.empty(table.T.shape)
    interleave(dict(enumerate(table)), out)
    np.testing.assert_array_equal(out, table.T)
