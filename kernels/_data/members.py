"""Counts, sorts and looks up rows by their codes. Each task takes a run of rows, and keeps its own counts."""

from typing import NamedTuple

import numpy as np

from .._runtime.compile import Array, kernel
from .._runtime.simd import element, put
from .._runtime.threads import run_tasks, thread_count
from .copies import MIN_SHARED_SIZE, TASK_ELEMENTS

SIGNED = (np.int8, np.int16, np.int32, np.int64)
ROWS_PER_COUNT = 8  # with fewer in a task, adding the counts would cost more than making them


class Members(NamedTuple):
    """Group g has the members `order[starts[g] : starts[g + 1]]`, in rising order."""

    order: Array
    starts: Array


@kernel
def _count_run(task: int, codes: Array, lowest: int, counts: Array) -> None:
    base = task * counts.shape[1] - lowest
    for i in range(len(codes) * task // len(counts), len(codes) * (task + 1) // len(counts)):
        at = base + element(codes, i)
        put(counts, at, element(counts, at) + 1)


@kernel
def _place_run(task: int, codes: Array, places: Array, order: Array) -> None:
    base = task * places.shape[1]
    for i in range(len(codes) * task // len(places), len(codes) * (task + 1) // len(places)):
        at = base + element(codes, i)
        put(order, element(places, at), i)
        put(places, at, element(places, at) + 1)


@kernel
def _look_up_run(task: int, table: Array, positions: Array, out: Array) -> None:
    for i in range(task * TASK_ELEMENTS, min(len(out), (task + 1) * TASK_ELEMENTS)):
        position = element(positions, i)
        put(out, i, element(table, position + len(table) * (position < 0)))


def _counts_by_run(codes: Array, groups: int, lowest: int, n_jobs: int | None) -> Array:
    runs = len(codes) // max(TASK_ELEMENTS, ROWS_PER_COUNT * groups)
    counts = np.zeros((max(1, min(runs, thread_count(n_jobs))) if runs > 1 else 1, groups), np.int64)
    run_tasks(_count_run, len(counts), (codes, lowest, counts), work=2 * len(codes), n_jobs=n_jobs)
    return counts


def _is_for_kernels(codes: Array) -> bool:
    return len(codes) >= MIN_SHARED_SIZE and codes.dtype in SIGNED and codes.flags.c_contiguous


def counts_of(codes: Array, groups: int, n_jobs: int | None, lowest: int = 0) -> Array:
    """How often each of so many codes occurs, from the `lowest`. No other may occur."""
    if not _is_for_kernels(codes):
        return np.bincount(np.subtract(codes, lowest, dtype=np.intp), minlength=groups)
    return _counts_by_run(codes, groups, lowest, n_jobs).sum(axis=0)


def look_up(table: Array, positions: Array, n_jobs: int | None) -> Array:
    """`table[positions]`, for an int32 table. Every position is within it, or is -1 for its last entry."""
    if not _is_for_kernels(positions):
        return table.take(positions)
    out = np.empty(len(positions), np.int32)
    run_tasks(
        _look_up_run, -(-len(out) // TASK_ELEMENTS), (table, positions, out), work=len(out), n_jobs=n_jobs
    )
    return out


def members_of(codes: Array, groups: int, n_jobs: int | None) -> Members:
    """By a counting sort. `codes` are from 0 to `groups - 1`."""
    codes = np.ascontiguousarray(codes, np.int32)
    counts = _counts_by_run(codes, groups, 0, n_jobs)
    members = Members(np.empty(len(codes), np.int64), np.zeros(groups + 1, np.int64))
    np.cumsum(counts.sum(axis=0), out=members.starts[1:])
    places = members.starts[:-1] + counts.cumsum(axis=0) - counts
    run_tasks(_place_run, len(places), (codes, places, members.order), work=4 * len(codes), n_jobs=n_jobs)
    return members
