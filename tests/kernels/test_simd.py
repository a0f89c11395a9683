"""Each vector operation against NumPy. One kernel tries many, since compiling is most of the cost."""

import numpy as np
import pytest
from numba import njit

from fastclf.kernels._runtime import simd

LANES = 8


@njit
def float_operations(x, out):
    a, b = simd.load(x, 1, LANES), simd.load(x, 1 + LANES, LANES)
    simd.store(out[0], 0, (a + b) * a - b / a)
    simd.store(out[1], 0, 2 - 0.5 * -a)
    simd.store(out[2], 0, simd.sqrt(abs(a)))
    simd.store(out[3], 0, simd.minimum(a, b))
    simd.store(out[4], 0, simd.maximum(a, b))
    simd.store(out[5], 0, simd.select(a < b, a, 0))
    simd.store(out[6], 0, simd.splat(simd.element(x, 3), LANES))
    simd.store(out[7], 0, simd.fma(a, 2, b))
    simd.prefetch(x, 10**9)
    masks = simd.bits(a < b), simd.bits(a <= b), simd.bits(a > b), simd.bits(a >= b), simd.bits(a == b)
    return masks, simd.total(a), simd.largest(a)


def as_bits(mask):
    return int(np.packbits(mask, bitorder="little")[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_operations(dtype):
    x = np.random.default_rng(0).normal(size=1 + 2 * LANES).astype(dtype)
    a, b = x[1 : 1 + LANES], x[1 + LANES :]
    b[2], b[5] = a[2], np.nan
    out = np.empty((8, LANES), dtype)
    masks, total, largest = float_operations(x, out)
    expected = [
        (a + b) * a - b / a,
        2 - 0.5 * -a,
        np.sqrt(abs(a)),
        np.where(a < b, a, b),
        np.where(a > b, a, b),
        np.where(a < b, a, 0),
        np.full(LANES, x[3]),
        a * 2 + b,
    ]
    np.testing.assert_array_equal(out, expected)
    assert masks == tuple(map(as_bits, (a < b, a <= b, a > b, a >= b, a == b)))
    assert total == ((a[0] + a[4]) + (a[2] + a[6])) + ((a[1] + a[5]) + (a[3] + a[7]))
    assert largest == a.max()


@njit
def integer_operations(x, small, out, floats):
    a, byte = simd.load(x, 0, LANES), simd.load(small, 0, LANES)
    simd.store(out[0], 0, (a * 3 - 1) & 0xFF | 2)
    simd.store(out[1], 0, (a << 2) + (a >> 1))
    simd.store(out[2], 0, simd.convert(byte, np.int32))
    simd.store(out[3], 0, simd.convert(simd.convert(a, np.int8), np.int32))
    simd.store(out[4], 0, simd.convert(simd.convert(a, np.float32) * 0.75, np.int32))
    simd.store(out[5], 0, simd.reinterpret(simd.convert(a, np.float32), np.int32))
    simd.store(floats, 0, simd.convert(simd.convert(byte, np.float32), np.float64))
    return simd.bits(a < 0), simd.bits(byte > 100), simd.total(a)


def test_integer_operations_respect_signs():
    x = np.array([-300, -7, -1, 0, 1, 5, 130, 999], np.int32)
    small = np.array([0, 1, 100, 101, 127, 128, 200, 255], np.uint8)
    out, floats = np.empty((6, LANES), np.int32), np.empty(LANES)
    assert integer_operations(x, small, out, floats) == (as_bits(x < 0), as_bits(small > 100), x.sum())
    expected = [
        (x * 3 - 1) & 0xFF | 2,
        (x << 2) + (x >> 1),
        small,
        x.astype(np.int8),
        np.trunc(x * 0.75),
        x.astype(np.float32).view(np.int32),
    ]
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(floats, small)


def test_a_bounds_check_covers_the_last_lane():
    @njit(boundscheck=True)
    def total_at(x, position):
        return simd.total(simd.load(x, position, LANES))

    assert total_at(np.ones(10), 2) == LANES
    for position in (3, -1):
        with pytest.raises(IndexError):
            total_at(np.ones(10), position)


def test_a_strided_array_is_refused():
    with pytest.raises(TypeError, match="C-ordered"):
        njit(lambda x: simd.element(x, 1))(np.arange(9.0)[::2])
