"""What a sample says about the rows: their spread and their dimension. It affects only speed."""

import math
from typing import NamedTuple, Self

import numpy as np

from fastclf.kernels._runtime.compile import Array

SAMPLE_ROWS = 256  # their range leaves out about one value in a hundred, which is only clipped
DIMENSION_QUERIES = 12  # enough for a clear majority
MIN_SPREAD = 1e-140  # keeps a scale, and a scaled difference, finite


def scattering_stride(n: int) -> int:
    """Its multiples modulo n visit every row, in an order of which every prefix is spread evenly."""
    stride = round(n * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, n) != 1:
        stride += 1
    return stride


def scattered_rows(n: int, count: int) -> Array:
    return np.arange(min(n, count)) * scattering_stride(n) % n


def dimension_exceeds(limit: float, sample: Array) -> bool:
    """Whether, around most rows, the count of others grows faster than the radius to this power."""
    queries, rows = np.split(sample - sample[0], [DIMENSION_QUERIES])
    lengths = np.add.outer(*(np.einsum("ij,ij->i", side, side) for side in (queries, rows)))
    squares = np.sort(lengths - 2 * np.einsum("ik,jk->ij", queries, rows))  # einsum starts no threads
    second, middle = squares[:, 1], squares[:, len(rows) // 2]
    return bool(np.mean(second > middle * (4 / len(rows)) ** (2 / limit)) > 0.7)


def far_distance(squares: Array) -> float:
    """From the squared distances of random pairs: one that few pass by more than that to a neighbour."""
    squares = np.sort(squares)
    return math.sqrt(max(squares[len(squares) * 9 // 10], 1.3 * squares[-1] - 0.8 * squares[0], 0.0))


class Spread(NamedTuple):
    """Of the rows, without the most extreme value at each end of a column."""

    middle: Array  # of each column's range
    median: Array
    width: float  # of the widest column
    far: float  # the `far_distance`, in widths
    is_whole: bool

    @classmethod
    def of(cls, sample: Array) -> Self:
        """`sample` has up to SAMPLE_ROWS rows, of float64."""
        ordered, trim = np.sort(sample, axis=0), len(sample) // SAMPLE_ROWS
        low, high = ordered[trim], ordered[-1 - trim]
        width = float((high - low).max()) or float((ordered[-1] - ordered[0]).max()) or 1.0
        width = max(width, MIN_SPREAD)
        middle = low + (high - low) / 2
        clipped = np.clip(sample - middle, -width / 2, width / 2) / width
        gaps = np.concatenate([clipped - np.roll(clipped, shift, axis=0) for shift in (1, 7)])
        far = max(far_distance(np.einsum("ij,ij->i", gaps, gaps)), 0.5)
        return cls(middle, ordered[len(sample) // 2], width, far, bool((sample == np.rint(sample)).all()))

    def grid(self, codes: float, max_distance: float) -> tuple[Array, float]:
        """The origin and scale that spread a column over `codes`, and keep distances below the limit."""
        scale = min(codes, max_distance / self.far) / self.width
        if self.is_whole and scale >= 1:  # whole numbers then suffer no rounding
            scale = float(math.floor(scale))
            return np.ceil(self.middle * scale) / scale, scale
        return self.middle, scale
