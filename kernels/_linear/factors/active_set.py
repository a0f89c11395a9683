"""The minimum of q(x) + sum(lasso * |x|) within bounds, where q is a quadratic with its Hessian in memory.

A coefficient is *held* at a bound, or at zero under a lasso. Coordinate descent finds which those are, but
crawls when columns are correlated. So between its sweeps the others, the *active* ones, take Newton's step,
until one of them reaches a place where it is held.

`slope` is the gradient of q at `x`. The Hessian is the first len(x) rows and columns of its array.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.compile import Array, kernel, routine
from ..dots import add_multiple, dot
from .cholesky_rows import drop_row, factor_rows, solve_corner

MOST_DROPS = 16  # more would take as long as factorising again


class ActiveSet(NamedTuple):
    """The Cholesky factor of the Hessian's rows and columns `members[:size[0]]`, in that order."""

    lower: Array
    members: Array
    size: Array


class Constraints(NamedTuple):
    """For each coefficient."""

    lasso: Array
    low: Array
    high: Array


@routine
def _is_held(terms: Constraints, x: Array, j: int) -> bool:
    return (x[j] == 0 and terms.lasso[j] > 0) or x[j] <= terms.low[j] or x[j] >= terms.high[j]


@kernel
def sweep(hessian: Array, terms: Constraints, only_held: bool, x: Array, slope: Array) -> float:
    """Move each coefficient to its own minimum. Returns the sum of hessian[j, j] * change**2."""
    moved, (lasso, low, high) = 0.0, terms
    for j in range(len(x)):
        if only_held and x[j] != 0 and not _is_held(terms, x, j):
            continue
        curvature = hessian[j, j]
        pull = curvature * x[j] - slope[j]
        target = 0.0
        if abs(pull) > lasso[j]:
            target = (pull - lasso[j] if pull > 0 else pull + lasso[j]) / curvature
        target = min(max(target, low[j]), high[j])
        change = target - x[j]
        if change != 0:
            x[j] = target
            moved += curvature * change * change
            add_multiple(hessian, j * hessian.shape[1], change, slope, len(x))
    return moved


@kernel
def add_outer(hessian: Array, vector: Array, factor: float) -> None:
    """hessian += factor * vector vector'"""
    for j in range(len(vector)):
        if vector[j] != 0:
            add_multiple(vector, 0, factor * vector[j], hessian[j], len(vector))


@kernel
def _drop(active: ActiveSet, place: int, rotations: Array) -> None:
    lower, members, size = active
    drop_row(lower, size[0], place, rotations)
    size[0] -= 1
    for i in range(place, size[0]):
        members[i] = members[i + 1]


@kernel
def enlist(hessian: Array, terms: Constraints, x: Array, order: Array, active: ActiveSet) -> None:
    """Make the members those that are not held. Newcomers join in this `order`."""
    lower, members, size = active
    rotations, is_member, drops = np.empty((len(x), 2)), np.zeros(len(x), np.bool_), 0
    for i in range(size[0] - 1, -1, -1):
        if _is_held(terms, x, members[i]):
            drops += 1
            if drops > MOST_DROPS:
                size[0] = i
            else:
                _drop(active, i, rotations)
    first = size[0]
    for i in range(first):
        is_member[members[i]] = True
    for j in order:
        if not is_member[j] and not _is_held(terms, x, j):
            members[size[0]] = j
            for i in range(size[0] + 1):
                lower[size[0], i] = hessian[j, members[i]]
            size[0] += 1
    factor_rows(lower, 0.0, first, size[0])


@kernel
def follow_signs(hessian: Array, terms: Constraints, x: Array, slope: Array, active: ActiveSet) -> None:
    """Move the members to their joint minimum. One that is held on the way stays there, and leaves."""
    (lower, members, size), (lasso, low, high) = active, terms
    before, pull, move, rotations = x.copy(), np.empty(len(x)), np.empty(len(x)), np.empty((len(x), 2))
    for j in range(len(x)):
        pull[j] = slope[j] + (lasso[j] if x[j] > 0 else -lasso[j])
    remaining = 1.0  # a part of Newton's step removes that part of every member's pull
    while True:
        for i in range(size[0]):
            move[i] = -remaining * pull[members[i]]
        solve_corner(lower, size[0], move)
        length, leaving, held_at = 1.0, -1, 0.0
        for i in range(size[0]):
            j = members[i]
            stop = high[j] if move[i] > 0 else low[j]
            if lasso[j] > 0 and before[j] * move[i] < 0:
                stop = min(stop, 0.0) if move[i] > 0 else max(stop, 0.0)
            if abs(stop - x[j]) < length * abs(move[i]):
                length, leaving, held_at = abs((stop - x[j]) / move[i]), i, stop
        for i in range(size[0]):
            x[members[i]] += length * move[i]
        if leaving < 0:
            break
        x[members[leaving]] = held_at
        remaining *= 1 - length
        _drop(active, leaving, rotations)
    # A member that the factor holds is left with no pull, so only the others need their row of the Hessian.
    is_solved = np.zeros(len(x), np.bool_)
    for i in range(size[0]):
        is_solved[members[i]] = lower[i, i] > 0
    for j in range(len(x)):
        move[j] = x[j] - before[j]
    for j in range(len(x)):
        slope[j] += -pull[j] if is_solved[j] else dot(hessian, j * hessian.shape[1], move, 0, len(x))
