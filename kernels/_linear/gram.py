"""What the passes over Z = [1 | (X - centre) * gain] share: their panels, and how tasks divide the rows.

Z is never stored whole. It exists one *panel* at a time: `PANEL_ROWS` rows of float64, padded with zeros to
whole vectors.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._runtime.compile import Array, inlined, routine
from .._runtime.simd import FLOAT64_LANES, convert, fma, load, prefetch, splat, store

LANES = max(4, FLOAT64_LANES)
STRIP = 2 * LANES  # two registers at a time
PANEL_ROWS = 64  # a panel of up to 60 columns fits in L1, and one of 1,000 in L2
ROW_GROUP = 8  # rows that are copied together share the loads of their centre and gain

ENTRY_WORK = 16  # to load one value of a panel, in multiply-adds of the Gram tile
MIN_TASK_WORK = 1 << 19  # multiply-adds
WORK_PER_SLOT_BYTE = 96  # a smaller task would not repay clearing and adding its own partial sums
FIRST_SPLIT_WORK_PER_BYTE = 32  # a second task halves the time, and so repays its sums sooner
MAX_TASK_WORK = 1 << 28  # about 30 ms
MAX_SLOTS = 64  # of partial sums, and so the most threads that one pass can use
SLOTS_BYTES = 24 << 20  # what the partial sums of all tasks may take together


class Centring(NamedTuple):
    """z = (x - centre) * gain + fill, for each column of a panel. Column 0 is the constant 1."""

    centre: Array
    gain: Array
    fill: Array


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def centring(centre: Array, gain: Array | float = 1.0, spare: int = 0) -> Centring:
    """For the columns of X, after the constant and before `spare` columns of zeros."""
    d = len(centre)
    parts = np.zeros((3, padded(1 + d + spare)))
    parts[0, 1 : 1 + d], parts[1, 1 : 1 + d], parts[2, 0] = centre, gain, 1.0
    return Centring(*parts)


class Round(NamedTuple):
    """Slot s sums the `height` rows from `first + s * height`.

    So many `parts` share each slot: all read its rows, and each sums its own tiles of the Gram matrices.
    """

    slots: int
    first: int
    height: int
    parts: int = 1

    def among(self, threads: int, gram_work: float, other_work: float) -> "Round":
        """Each part repeats a row's other work. No sum changes its order, so this may follow the threads."""
        return self._replace(parts=max(1, min(threads // self.slots, int(2 * gram_work / other_work))))


class Share(NamedTuple):
    """A task's tiles: those in this range of the work, where each Gram matrix spans 0 to 1."""

    low: float
    high: float


@inlined
def share_of(part: int, parts: int, grams: int, gram: int) -> Share:
    return Share(part * grams / parts - gram, (part + 1) * grams / parts - gram)


def rounds(n: int, row_work: float, slot_bytes: int) -> Iterator[Round]:
    """A split of `n` rows that depends on the problem alone, so that threads never change a sum's order.

    The first round has the most slots.
    """
    worthwhile = n * row_work / max(MIN_TASK_WORK, WORK_PER_SLOT_BYTE * slot_bytes)
    allowed = int(min(max(worthwhile, 1), max(2, min(MAX_SLOTS, SLOTS_BYTES // slot_bytes))))
    slots = 1 << (allowed.bit_length() - 1)  # a power of two shares out evenly
    if n * row_work > min(MAX_TASK_WORK, max(4 * MIN_TASK_WORK, FIRST_SPLIT_WORK_PER_BYTE * slot_bytes)):
        slots = max(slots, 2)
    height = (int(min(n / slots, MAX_TASK_WORK / row_work)) // PANEL_ROWS + 1) * PANEL_ROWS
    for first in range(0, n, slots * height):
        yield Round(min(slots, -(-(n - first) // height)), first, height)


@routine
def load_panel(X: Array, first: int, count: int, centring: Centring, panel: Array, halves: int = 2) -> None:
    """panel[:count] = the rows of Z from `first`. The panel's other rows become zero.

    A vector that overlaps the rows before and after has a gain of 0 there. So a value that is not finite
    spoils its neighbours too, which does no harm: the result is already lost. Meanwhile this many
    `halves` of the next panel are prefetched.
    """
    d, width = X.shape[1], panel.shape[1]
    centre, gain, fill = centring
    ahead = (first + PANEL_ROWS) * d
    for top in range(0, count, ROW_GROUP):
        start = (first + top) * d - 1
        if start < 0 or top + ROW_GROUP > count or start + (ROW_GROUP - 1) * d + width > X.size:
            for i in range(top, min(count, top + ROW_GROUP)):
                for j in range(width):
                    panel[i, j] = (X[first + i, j - 1] - centre[j]) * gain[j] if 1 <= j <= d else fill[j]
            continue
        for j in range(0, width, LANES):
            shift, scale, constant = load(centre, j, LANES), load(gain, j, LANES), load(fill, j, LANES)
            source, target = start + j, top * width + j
            for i in range(ROW_GROUP):
                if i % 2:
                    prefetch(X, ahead)
                    ahead += halves * LANES
                x = convert(load(X, source, LANES), np.float64)
                store(panel, target, fma(x - shift, scale, constant))
                source, target = source + d, target + width
    for position in range(count * width, PANEL_ROWS * width, LANES):
        store(panel, position, splat(0.0, LANES))


@routine
def load_targets(Y: Array, first: int, count: int, centring: Centring, column: int, panel: Array) -> None:
    """Put the centred rows of Y from `first` in the panel's spare columns, which start at `column`."""
    for k in range(Y.shape[1]):
        for i in range(count):
            panel[i, column + k] = Y[first + i, k] - centring.centre[column + k]
