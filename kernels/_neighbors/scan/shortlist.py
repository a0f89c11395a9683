"""The rows that a scan could not rule out, waiting to be measured.

A candidate's score is a lower bound on its distance, in the units of the codes. Measuring the best scores
first tightens the query's threshold early, and most of the others then never need measuring.
"""

import math
from typing import NamedTuple

from ..._metrics.base import Metric, measure, reach
from ..._runtime.compile import Array, inlined, routine
from ..._runtime.prefetch import PREFETCH_BYTES, prefetch_row
from ..._runtime.ranks import select_rank
from ..._runtime.simd import element, item_bytes, put
from ..heap import NO_ROW, Best, holds, offer, worst
from .screen import ByteScreen, squared_code_distance

SCORE_BUCKETS = 16  # candidates are ordered only this finely
HIT_CYCLES = 60.0  # to note a candidate, mostly in mispredicted branches


class Bound(NamedTuple):
    """A row within r of query q has a code within `stretch * reach(scales[q] * r) + slacks[q]` of its own."""

    scales: Array
    stretch: float
    slacks: Array
    power: int  # a score is at most `factor * code distance ** power`
    factor: float
    max_threshold: float  # that a word can represent
    headroom: float  # the relative error of a sum of float32; 0 for integers


class ScanCosts(NamedTuple):
    screen_cycles: float
    measure_cycles: float
    budget: float  # cycles that a query may spend on candidates before it gives up
    seed_share: float  # of the rows, worth scanning only to make a first guess
    uses_amx: bool


class Scan(NamedTuple):
    metric: Metric
    X: Array
    rows: Array  # of X, at each position of the panels
    Q: Array
    bound: Bound
    screen: ByteScreen
    costs: ScanCosts
    best: Best


class Shortlists(NamedTuple):
    """One task's state. All but the last four have an entry for each of its queries."""

    scores: Array  # (queries, capacity)
    positions: Array  # (queries, capacity)
    counts: Array
    guesses: Array  # distances beyond which rows are ignored, to be checked against the final k-th
    thresholds: Array  # the highest score that could matter; -inf for a query that has given up
    biases: Array  # added to a lane, makes it negative just when the score is under the threshold
    efforts: Array  # cycles spent on candidates
    spare_scores: Array
    spare_positions: Array
    buckets: Array
    keeps_seeds: bool  # whether the heaps may hold rows that the scan has yet to find


@inlined
def _reach(search: Scan, query: int, distance: float) -> float:
    return reach(search.metric, element(search.bound.scales, query) * distance)


@inlined
def threshold_for(search: Scan, query: int, distance: float) -> float:
    """The highest score of a row within `distance` of the query."""
    bound = search.bound
    radius = bound.stretch * _reach(search, query, distance) + element(bound.slacks, query)
    return bound.factor * (radius * radius if bound.power == 2 else radius)


@inlined
def screen_limit_for(search: Scan, query: int, distance: float) -> float:
    """The highest `squared_code_distance` of such a row, if there is a screen."""
    screen = search.screen
    if len(screen.rows) == 0:
        return math.inf
    radius = screen.stretch * _reach(search, query, distance) + element(screen.slacks, query)
    return radius * radius


@routine
def _order_by_score(lists: Shortlists, start: int, count: int, threshold: float) -> None:
    """Copy a shortlist to the spare arrays, in roughly rising order."""
    buckets, lowest = lists.buckets, threshold
    for at in range(start, start + count):
        lowest = min(lowest, element(lists.scores, at))
    per_score = SCORE_BUCKETS / (threshold - lowest + 1e-300)
    for bucket in range(SCORE_BUCKETS + 2):
        put(buckets, bucket, 0)
    for at in range(start, start + count):
        bucket = int(min((element(lists.scores, at) - lowest) * per_score, SCORE_BUCKETS)) + 1
        put(buckets, bucket, element(buckets, bucket) + 1)
    for bucket in range(SCORE_BUCKETS):
        put(buckets, bucket + 1, element(buckets, bucket + 1) + element(buckets, bucket))
    for at in range(start, start + count):
        score = element(lists.scores, at)
        bucket = int(min((score - lowest) * per_score, SCORE_BUCKETS))
        to = element(buckets, bucket)
        put(buckets, bucket, to + 1)
        put(lists.spare_scores, to, score)
        put(lists.spare_positions, to, element(lists.positions, at))


@routine
def _ranked_distance(best: Best, heap: int, rank: int, smallest: Array) -> float:
    """The rank-th smallest distance in a heap, by quickselect in the scratch array `smallest`."""
    k, count = best.rows.shape[1], 0
    for slot in range(heap * k, heap * k + k):
        put(smallest, count, element(best.distances, slot))
        count += element(best.rows, slot) != NO_ROW
    if count < rank:
        return math.inf
    return select_rank(smallest, count, rank - 1)


@routine
def rerank(search: Scan, lists: Shortlists, local: int, query: int, heap: int, quota: int, rank: int) -> None:
    """Measure up to `quota` of a query's best candidates, and drop those that no longer matter.

    With `rank` below k, also guess that the final k-th distance is within the rank-th found so far.
    """
    X, best, d = search.X, search.best, search.X.shape[1]
    start, count = local * lists.positions.shape[1], element(lists.counts, local)
    guess, threshold = element(lists.guesses, local), element(lists.thresholds, local)
    _order_by_score(lists, start, count, threshold)
    codes, limit = search.screen.rows, min(guess, worst(best, heap))
    lead = min(8, max(1, PREFETCH_BYTES // (codes.shape[1] or d * item_bytes(X))))
    screen_limit = screen_limit_for(search, query, limit)
    kept = examined = measured = fetched = 0
    for at in range(count):
        score, position = element(lists.spare_scores, at), element(lists.spare_positions, at)
        if examined < quota and score <= threshold:
            while fetched < min(count, at + 1 + min(lead, quota - examined - 1)):
                ahead = element(lists.spare_positions, fetched)
                prefetch_row(codes, ahead) if len(codes) else prefetch_row(X, element(search.rows, ahead))
                fetched += 1
            row = element(search.rows, position)
            is_new = not (lists.keeps_seeds and holds(best, heap, row))
            if is_new and (
                len(codes) == 0 or squared_code_distance(search.screen, query, position) <= screen_limit
            ):
                offer(best, heap, measure(search.metric, search.Q, query * d, X, row * d, d), row)
                limit = min(guess, worst(best, heap))
                threshold, screen_limit = (
                    threshold_for(search, query, limit),
                    screen_limit_for(search, query, limit),
                )
                measured += 1
            examined += 1
        else:
            put(lists.scores, start + kept, score)
            put(lists.positions, start + kept, position)
            kept += score <= threshold
    if rank < best.rows.shape[1]:
        guess = min(guess, _ranked_distance(best, heap, rank, lists.spare_scores))
    put(lists.counts, local, kept)
    put(lists.guesses, local, guess)
    put(lists.thresholds, local, threshold_for(search, query, min(guess, worst(best, heap))))
    effort = examined * search.costs.screen_cycles + measured * search.costs.measure_cycles
    put(lists.efforts, local, element(lists.efforts, local) + effort)
