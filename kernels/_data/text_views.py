"""Numbers the distinct cells of a column of Arrow's string views, where they lie.

A view is two words. The first holds the length and four bytes of the text. The second holds the rest of a
short text, padded with zeros; or else the buffer that holds a long one, and its offset there.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from .._runtime.compile import Array, inlined, kernel
from .._runtime.simd import element, put
from .._runtime.threads import run_tasks
from .interleave import pointer

SHORT_BYTES = 12
NULL, UNSEEN = -1, -2
TASK_ROWS = 1 << 14
SLOTS_PER_VALUE = 4  # or more, so that a search seldom passes its first slot
FEWEST_SLOTS, MOST_SLOTS, SLOT_GROWTH = 1 << 13, 1 << 21, 16
_ODD_1, _ODD_2, _LOW = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9), np.uint64(2**32 - 1)


class Views(NamedTuple):
    """It does not keep the buffers alive."""

    words: Array  # (rows, 2) uint64
    validity: Array  # a bit for each row, from `first_bit`; or empty, if none is null
    first_bit: int
    buffers: Array  # their addresses


class _Table(NamedTuple):
    slots: Array  # the number of a value, or UNSEEN
    keys: Array  # (values, 2): its view, with the hash of a long text as the second word
    rows: Array  # in which each value was first seen
    used: Array  # (1,)


@inlined
def _word(views: Views, row: int, at: int) -> int:
    """Eight bytes of a long text."""
    place = element(views.words, 2 * row + 1)
    address = element(views.buffers, np.int64(place & _LOW)) + np.int64(place >> uint64(32)) + at
    return pointer(address, views.words)[0]


@inlined
def _are_equal(views: Views, row: int, other: int, length: int) -> bool:
    difference = uint64(0)
    for at in range(0, length, 8):
        difference |= _word(views, row, min(at, length - 8)) ^ _word(views, other, min(at, length - 8))
    return difference == 0


@kernel
def _number_cells(task: int, views: Views, table: _Table, may_add: bool, positions: Array) -> bool:
    """A value that is not added stays UNSEEN. Returns whether any cell did."""
    mask, misses = len(table.slots) - 1, False
    for row in range(task * TASK_ROWS, min(len(positions), (task + 1) * TASK_ROWS)):
        bit = views.first_bit + row
        if len(views.validity) and not element(views.validity, bit >> 3) >> (bit & 7) & 1:
            put(positions, row, NULL)
            continue
        first, second = element(views.words, 2 * row), element(views.words, 2 * row + 1)
        length = np.int64(first & _LOW)
        if length > SHORT_BYTES:
            second = uint64(0)
            for at in range(0, length, 8):
                second = (second ^ second >> uint64(29) ^ _word(views, row, min(at, length - 8))) * _ODD_2
        mixed = first * _ODD_1 ^ second
        slot = np.int64((mixed ^ mixed >> uint64(32)) * _ODD_2 >> uint64(40)) & mask
        value = np.int64(element(table.slots, slot))
        while value != UNSEEN and not (
            element(table.keys, 2 * value) == first
            and element(table.keys, 2 * value + 1) == second
            and (length <= SHORT_BYTES or _are_equal(views, row, element(table.rows, value), length))
        ):
            slot = (slot + 1) & mask
            value = np.int64(element(table.slots, slot))
        if value == UNSEEN and may_add and element(table.used, 0) < len(table.rows):
            value = element(table.used, 0)
            put(table.used, 0, value + 1)
            put(table.slots, slot, value)
            put(table.keys, 2 * value, first)
            put(table.keys, 2 * value + 1, second)
            put(table.rows, value, row)
        put(positions, row, value)
        misses |= value == UNSEEN
    return misses


@kernel
def _look_up(task: int, views: Views, table: _Table, positions: Array, misses: Array) -> None:
    misses[task + 1] = _number_cells(task + 1, views, table, np.bool_(False), positions)


def number_cells(views: Views, n_jobs: int | None) -> tuple[Array, Array] | None:
    """The first row of each distinct value, and each row's position among those. None if they are too many.

    The first rows fill the table, and threads then only read it. Blocks with a new value are done again.
    """
    n, size = len(views.words), FEWEST_SLOTS
    positions, misses = np.empty(n, np.int32), np.ones(-(-n // TASK_ROWS), bool)
    while size <= MOST_SLOTS:
        room = size // SLOTS_PER_VALUE
        keys, rows = np.empty((room, 2), np.uint64), np.empty(room, np.int64)
        table = _Table(np.full(size, UNSEEN, np.int32), keys, rows, np.zeros(1, np.int64))
        if not _number_cells(0, views, table, True, positions):
            run_tasks(_look_up, len(misses) - 1, (views, table, positions, misses), work=4 * n, n_jobs=n_jobs)
            again = (1 + np.flatnonzero(misses[1:])).tolist()
            if not any(_number_cells(task, views, table, True, positions) for task in again):
                return rows[: table.used[0]], positions
        size *= SLOT_GROWTH
    return None
