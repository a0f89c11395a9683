"""What a metric provides. Neither function has a default, so a metric that lacks one fails to compile.

Terms are computed in float64 without fused multiply-add. Column j goes to partial sum j % 8, and the sums
are folded as ((s0 + s4) + (s2 + s6)) + ((s1 + s5) + (s3 + s7)), on every processor.
"""

import math
from typing import Any

import numpy as np

from .._runtime.compile import Array, by_type, inlined
from .._runtime.simd import Vector, convert, load, load_first, total
from .narrow import as_numbers

SUMS = 8
EPSILON = 2.0**-52
UNDERFLOW = 1e-150  # the most that a distance can lose when its squares underflow
UNDEFINED = -math.inf  # in place of NaN, so that such a pair comes first in an answer and is noticed

Metric = Any  # a NamedTuple for which `measure` is registered


@by_type
def measure(metric: Metric, A: Array, a: int, B: Array, b: int, d: int) -> float:
    """The distance between `A.flat[a : a + d]` and `B.flat[b : b + d]`."""
    raise NotImplementedError


@by_type
def reach(metric: Metric, distance: float) -> float:
    """No row measured at `distance` or less is truly further than this, in the norm that filters use."""
    raise NotImplementedError


@inlined
def chunk(values: Array, position: int, left: int) -> Vector:
    """The next eight of the `left` remaining values of a row, in float64 and padded with zeros."""
    if left >= SUMS:
        return convert(as_numbers(load(values, position, SUMS)), np.float64)
    return convert(as_numbers(load_first(values, position, left, SUMS)), np.float64)


@inlined
def number(values: Array, position: int) -> Any:
    """One value of a row."""
    return total(as_numbers(load(values, position, 1)))
