"""Bootstrap resamples, as weights; and how well a logistic fit predicts a resample and all the rows."""

from typing import NamedTuple

import numpy as np
from numba import int64

from .._runtime.compile import Array, inlined, kernel, routine, spliced
from .._runtime.simd import element, fma, load, put, select, splat, total
from .elementary import exp
from .gram import LANES, PANEL_ROWS
from .passes.by_column import ByColumn, multiply
from .passes.dense import Panel

# Of the generator SplitMix64, whose k-th number needs no earlier one.
GOLDEN, MIX_1, MIX_2 = (np.uint64(n) for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
CROWDED = 128  # a bucket of more rows is sorted and bisected, and one of fewer is compared whole
RANGE_ROWS = 512  # whose scores set the range of the buckets


class Resampling(NamedTuple):
    """A resample is `n_tickets` random picks among as many tickets. Each is of a unit: a row or a cluster."""

    seeds: Array  # uint64, for each resample
    n_tickets: int
    n_units: int
    unit_of_ticket: Array  # empty if each unit has one
    unit_of_row: Array  # empty if each row is a unit
    row_weights: Array  # what one pick adds to the weight of a row; empty for 1
    per_task: int


@routine
def _draw_weights(draws: Resampling, at: int, counts: Array, weights: Array) -> None:
    for unit in range(draws.n_units):
        put(counts, unit, 0)
    state, share = draws.seeds[at], draws.n_tickets * 2.0**-53
    for _ in range(draws.n_tickets):
        state += GOLDEN
        bits = (state ^ state >> np.uint64(30)) * MIX_1
        bits = (bits ^ bits >> np.uint64(27)) * MIX_2
        ticket = min(
            int64(int64((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) * share), draws.n_tickets - 1
        )
        unit = element(draws.unit_of_ticket, ticket) if len(draws.unit_of_ticket) else ticket
        put(counts, unit, element(counts, unit) + 1)
    for row in range(len(weights)):
        count = element(counts, element(draws.unit_of_row, row) if len(draws.unit_of_row) else row)
        put(weights, row, count * (element(draws.row_weights, row) if len(draws.row_weights) else 1.0))


@kernel
def draw_weights(draws: Resampling, at: int, counts: Array, weights: Array) -> None:
    """The weight of each row in resample `at`. `counts` is scratch, for each unit."""
    _draw_weights(draws, at, counts, weights)


class _Ranked(NamedTuple):
    """The rows of the first class, in the order of the buckets of their scores, and then some padding."""

    starts: Array  # of each bucket
    scores: Array
    weights: Array  # (2, rows): in the resample, and in all the rows
    below: Array  # (2, rows): the sums of the weights before each


@inlined
def _bucket(score: float, low: float, scale: float, count: int) -> int:
    return int64(min(max((score - low) * scale, 0.0), count - 1.0))


@spliced
def _rank(
    scores: Array, rows: Array, drawn: Array, weights: Array, low: float, scale: float, ranked: _Ranked
) -> None:
    """By a counting sort into a bucket for each row. Only a crowded bucket is sorted within."""
    n, starts, width = len(rows), ranked.starts, len(ranked.scores)
    for bucket in range(n + 1):
        put(starts, bucket, 0)
    for i in range(n):
        bucket = _bucket(element(scores, element(rows, i)), low, scale, n)
        put(starts, bucket, element(starts, bucket) + 1)
    end = most = 0
    for bucket in range(n + 1):
        end, most = end + element(starts, bucket), max(most, element(starts, bucket))
        put(starts, bucket, end)
    for i in range(n):
        row = element(rows, i)
        bucket = _bucket(element(scores, row), low, scale, n)
        at = element(starts, bucket) - 1
        put(starts, bucket, at)
        put(ranked.scores, at, element(scores, row))
        put(ranked.weights, at, element(drawn, row))
        put(ranked.weights, width + at, element(weights, row))
    for bucket in range(n if most > CROWDED else 0):
        if element(starts, bucket + 1) - element(starts, bucket) > CROWDED:
            own = slice(starts[bucket], starts[bucket + 1])
            order = np.argsort(ranked.scores[own])
            for values in (ranked.scores[own], ranked.weights[0, own], ranked.weights[1, own]):
                for i, value in enumerate(values[order]):
                    values[i] = value
    first = second = 0.0
    for at in range(n + 1):
        put(ranked.below, at, first)
        put(ranked.below, width + at, second)
        first, second = first + element(ranked.weights, at), second + element(ranked.weights, width + at)


@inlined
def _first_above(scores: Array, start: int, stop: int, score: float, or_equal: bool) -> int:
    while start < stop:
        middle = (start + stop) // 2
        is_above = element(scores, middle) > score or (or_equal and element(scores, middle) == score)
        start, stop = (start, middle) if is_above else (middle + 1, stop)
    return start


@routine
def _ordered_pairs(
    scores: Array, rows: Array, drawn: Array, weights: Array, low: float, scale: float, ranked: _Ranked
) -> tuple[float, float]:
    """By each set of weights, the pairs in which one of `rows` scores above a ranked one. A tie is half."""
    count, width, below = len(ranked.starts) - 1, len(ranked.scores), ranked.below
    first = second = 0.0
    near_first = near_second = splat(0.0, LANES)
    for i in range(len(rows)):
        row = element(rows, i)
        score, own_drawn, own_weight = element(scores, row), element(drawn, row), element(weights, row)
        bucket = _bucket(score, low, scale, count)
        start, stop = int64(element(ranked.starts, bucket)), int64(element(ranked.starts, bucket + 1))
        tied = start
        if stop - start > CROWDED:
            start = _first_above(ranked.scores, start, stop, score, True)
            tied = _first_above(ranked.scores, start, stop, score, False)
        else:  # the lanes past the bucket hold higher scores
            at = start
            while True:
                others = load(ranked.scores, at, LANES)
                shares = select(others < score, 1.0, select(others == score, splat(0.5, LANES), 0.0))
                near_first = fma(shares * own_drawn, load(ranked.weights, at, LANES), near_first)
                near_second = fma(shares * own_weight, load(ranked.weights, width + at, LANES), near_second)
                at += LANES
                if at >= stop:
                    break
        first += own_drawn * (element(below, start) + element(below, tied)) / 2
        second += own_weight * (element(below, width + start) + element(below, width + tied)) / 2
    return first + total(near_first), second + total(near_second)


@routine
def _squared_errors(scores: Array, labels: Array, drawn: Array, weights: Array) -> tuple[float, float, float]:
    """Their sum by each set of weights; and the drawn weight of the second class. The arrays are padded."""
    first = second = mass = splat(0.0, LANES)
    for i in range(0, len(labels), LANES):
        score, label, own = load(scores, i, LANES), load(labels, i, LANES), load(drawn, i, LANES)
        odds = exp(-abs(score))
        error = select(score > 0.0, 1.0, odds) / (1.0 + odds) - label
        first, second = fma(error * error, own, first), fma(error * error, load(weights, i, LANES), second)
        mass = fma(label, own, mass)
    return total(first), total(second), total(mass)


class Judged(NamedTuple):
    """`labels` and `weights` are padded with zeros to whole panels."""

    Z: Array  # as `ByColumn` holds it
    centre: Array
    labels: Array
    weights: Array
    negatives: Array  # the rows of the first class
    positives: Array


@kernel
def judge_resamples(task: int, draws: Resampling, rows: Judged, coef: Array, out: Array) -> None:
    """`out` (fits, 2, 2) gets the ROC AUC and Brier's score of each fit: on its resample, and on all rows."""
    Z, centre, labels, weights, negatives, positives = rows
    n = len(negatives) + len(positives)
    design = ByColumn(Z, centre, n, Z, Z)  # scores need no scratch
    scores, drawn = np.empty((len(labels) // PANEL_ROWS, 1, PANEL_ROWS)), np.zeros(len(labels))
    counts, flat, count = np.empty(draws.n_units, np.int32), scores.ravel(), len(negatives)
    room, whole = count + 2 * LANES, 0.0
    ranked = _Ranked(
        np.empty(count + 1, np.int32), np.full(room, np.inf), np.zeros((2, room)), np.empty((2, room))
    )
    for row in positives:
        whole += weights[row]
    for at in range(task * draws.per_task, min(len(coef), (task + 1) * draws.per_task)):
        for first in range(0, n, PANEL_ROWS):
            panel = Panel(first, min(PANEL_ROWS, n - first), Z)
            multiply(design, panel, coef[at : at + 1], scores[first // PANEL_ROWS])
        _draw_weights(draws, at, counts, drawn[:n])
        low, high = np.inf, -np.inf
        for i in range(0, count, 1 + count // RANGE_ROWS):  # rows beyond go to the buckets at the ends
            low, high = min(low, flat[negatives[i]]), max(high, flat[negatives[i]])
        scale = count / (high - low) if high - low > 1e-300 else 0.0
        _rank(flat, negatives, drawn, weights, low, scale, ranked)
        pairs = _ordered_pairs(flat, positives, drawn, weights, low, scale, ranked)
        errors = _squared_errors(flat, labels, drawn, weights)
        for side, positive in enumerate((errors[2], whole)):
            negative = ranked.below[side, count]
            out[at, side, 0], out[at, side, 1] = (
                pairs[side] / (positive * negative),
                errors[side] / (positive + negative),
            )
