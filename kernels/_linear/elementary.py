"""exp and log1p of float64 vectors, to within two ulps. LLVM would call the C library once for each lane."""

import math

import numpy as np

from .._runtime.compile import inlined
from .._runtime.simd import Vector, fma, reinterpret, select

_LOG2_E, _LN2 = 1 / math.log(2), math.log(2)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 21 trailing zero bits
_ROUNDER = 1.5 * 2**52  # adding it leaves the nearest integer in the lowest bits
_SMALLEST_EXPONENT = -708.0  # below it the result would be subnormal

# Highest power first. Each series is cut where its next term is below 1e-17 of the sum.
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(11, -1, -1))
_EXP_LEADING = 1 / math.factorial(13), 1 / math.factorial(12)
_ATANH_SERIES = tuple(2 / k for k in range(17, 1, -2))
_ATANH_LEADING = 2 / 21, 2 / 19


@inlined
def exp(x: Vector) -> Vector:
    """For x <= 0, as 2^k exp(r) with |r| <= log(2) / 2. Exactly 0 below -708."""
    shifted = fma(x, _LOG2_E, _ROUNDER)
    k = shifted - _ROUNDER
    r = fma(k, -_LN2_LOW, fma(k, -_LN2_HIGH, x))
    series = fma(r, _EXP_LEADING[0], _EXP_LEADING[1])
    for coefficient in _EXP_SERIES:
        series = fma(series, r, coefficient)
    power = reinterpret((reinterpret(shifted, np.int64) + 1023) << 52, np.float64)
    return select(x < _SMALLEST_EXPONENT, 0.0, series * power)


@inlined
def log1p(x: Vector) -> Vector:
    """For x >= 0, as k log(2) + 2 atanh(s), where s = (1 + x - 2^k) / (1 + x + 2^k) and |s| < 0.172."""
    exponent_bits = reinterpret(fma(x, math.sqrt(2), math.sqrt(2)), np.int64) & (0x7FF << 52)
    power = reinterpret(exponent_bits, np.float64)
    k = reinterpret((exponent_bits >> 52) | (0x433 << 52), np.float64) - (2.0**52 + 1023)
    s = (x + (1.0 - power)) / (x + (1.0 + power))
    square = s * s
    series = fma(square, _ATANH_LEADING[0], _ATANH_LEADING[1])
    for coefficient in _ATANH_SERIES:
        series = fma(series, square, coefficient)
    return fma(k, _LN2, fma(s * square, series, s + s))
