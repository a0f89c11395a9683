"""Bootstrap resamples, as weights; and how well a logistic fit predicts a resample and all the rows."""

from typing import NamedTuple

import numpy as np
from numba import int64

from .._runtime.compile import Array, kernel, routine, spliced
from .._runtime.simd import aligned, element, load, put, select, store
from .elementary import exp
from .gram import LANES, PANEL_ROWS
from .passes.dense import Dense, Panel
from .passes.panels import block_count, multiply
from .passes.tiles import BLOCK

# Of the generator SplitMix64, whose k-th number needs no earlier one.
GOLDEN, MIX_1, MIX_2 = (np.uint64(n) for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
MAX_INSERTED = 32  # a bucket of more rows is sorted by quicksort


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


@spliced
def _rank(scores: Array, order: Array, starts: Array) -> None:
    """Fill `order` to sort the scores: into as many buckets as there are rows, and then within each."""
    n, low, high = len(order), np.inf, -np.inf
    for i in range(n):
        low, high, starts[i] = min(low, element(scores, i)), max(high, element(scores, i)), 0
    scale = (n - 1) / (high - low) if high - low > 1e-300 else 0.0
    for i in range(n):
        bucket = int64((element(scores, i) - low) * scale)
        put(starts, bucket, element(starts, bucket) + 1)
    for bucket in range(1, n):
        put(starts, bucket, element(starts, bucket) + element(starts, bucket - 1))
    starts[n] = n
    for i in range(n):
        bucket = int64((element(scores, i) - low) * scale)
        put(starts, bucket, element(starts, bucket) - 1)
        put(order, element(starts, bucket), i)
    for bucket in range(n):
        if element(starts, bucket + 1) - element(starts, bucket) > MAX_INSERTED:
            own = order[starts[bucket] : starts[bucket + 1]]
            ranked = own[np.argsort(scores[own])]
            for i in range(len(own)):
                own[i] = ranked[i]
    for i in range(1, n):
        row, at = element(order, i), i
        while at and element(scores, element(order, at - 1)) > element(scores, row):
            put(order, at, element(order, at - 1))
            at -= 1
        put(order, at, row)


@routine
def _measures(scores: Array, p: Array, order: Array, codes: Array, weights: Array, out: Array) -> None:
    """The area under the ROC curve, in which a tie counts as half; and Brier's score."""
    area = squares = negatives = positives = tied_negatives = tied_positives = 0.0
    last = -np.inf
    for i in range(len(order)):
        row = element(order, i)
        if element(scores, row) != last:
            last, tied_negatives, tied_positives = element(scores, row), 0.0, 0.0
        weight, label = element(weights, row), element(codes, row)
        positive, negative = weight * label, weight * (1 - label)
        area += positive * (negatives - tied_negatives / 2) + negative * tied_positives / 2
        negatives, tied_negatives = negatives + negative, tied_negatives + negative
        positives, tied_positives = positives + positive, tied_positives + positive
        squares += weight * (element(p, row) - label) ** 2
    out[0], out[1] = area / (positives * negatives), squares / (positives + negatives)


@kernel
def judge_resamples(
    task: int, draws: Resampling, design: Dense, codes: Array, weights: Array, coef: Array, out: Array
) -> None:
    """`out` (fits, 2, 2) gets the measures of each row of `coef`: on its resample, and on all the rows."""
    n, values = len(codes), aligned(np.empty((block_count(design) + 1, BLOCK)))
    scores, p = np.empty((-(-n // PANEL_ROWS), 1, PANEL_ROWS)), np.empty(n + PANEL_ROWS)
    order, starts = np.empty(n, np.int32), np.empty(n + 1, np.int32)
    drawn, counts, flat = np.empty(n), np.empty(draws.n_units, np.int32), scores.ravel()
    for at in range(task * draws.per_task, min(len(coef), (task + 1) * draws.per_task)):
        for first in range(0, n, PANEL_ROWS):
            panel = Panel(first, min(PANEL_ROWS, n - first), values)
            multiply(design, panel, coef[at : at + 1], scores[first // PANEL_ROWS])
        for i in range(0, n, LANES):
            score = load(flat, i, LANES)
            odds = exp(-abs(score))
            store(p, i, select(score > 0.0, 1.0, odds) / (1.0 + odds))
        _rank(flat, order, starts)
        _draw_weights(draws, at, counts, drawn)
        _measures(flat, p, order, codes, drawn, out[at, 0])
        _measures(flat, p, order, codes, weights, out[at, 1])
