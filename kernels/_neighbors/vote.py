"""From neighbours to predictions.

`rows` is (queries, k), nearest first. `weights` has the same shape, with a positive sum in every prefix
that is used, or is empty for equal weights. `counts` lists, in rising order, each number of neighbours to
predict from, so that one pass serves all the candidates for k.
"""

from typing import Any

import numpy as np

from .._runtime.compile import Array, Kernel, kernel
from .._runtime.simd import element, put
from .._runtime.threads import run_tasks

VOTE_QUERIES = 2048  # queries in a task


@kernel
def winners(
    task: int,
    rows: Array,
    weights: Array,
    codes: Array,
    classes: int,
    counts: Array,
    by_nearest: bool,
    out: Array,
) -> None:
    """`out[query, c]` is the class with most votes among the first `counts[c]` neighbours.

    A tie goes to the lowest class, or `by_nearest` to the one that appears first.
    """
    k = rows.shape[1]
    votes, precedence = np.zeros(classes), np.empty(classes, np.int64)
    for query in range(task * VOTE_QUERIES, min(len(rows), (task + 1) * VOTE_QUERIES)):
        leader, most, leading_precedence, used = 0, -1.0, 0, 0
        for c in range(len(counts)):
            while used < element(counts, c):
                code = element(codes, element(rows, query * k + used))
                if element(votes, code) == 0:
                    put(precedence, code, used if by_nearest else code)
                tally = element(votes, code) + (element(weights, query * k + used) if weights.size else 1.0)
                put(votes, code, tally)
                own = element(precedence, code)
                if (tally > most) | ((tally == most) & (own < leading_precedence)):
                    leader, most, leading_precedence = code, tally, own
                used += 1
            put(out, query * len(counts) + c, leader)
        for i in range(used):
            put(votes, element(codes, element(rows, query * k + i)), 0.0)


@kernel
def shares(task: int, rows: Array, weights: Array, codes: Array, out: Array) -> None:
    """`out[query, class]` is the class's share of the vote."""
    k, classes = rows.shape[1], out.shape[1]
    for query in range(task * VOTE_QUERIES, min(len(rows), (task + 1) * VOTE_QUERIES)):
        start, whole = query * classes, 0.0
        for at in range(start, start + classes):
            put(out, at, 0.0)
        for i in range(query * k, query * k + k):
            at, weight = (
                start + element(codes, element(rows, i)),
                element(weights, i) if weights.size else 1.0,
            )
            put(out, at, element(out, at) + weight)
            whole += weight
        for at in range(start, start + classes):
            put(out, at, element(out, at) / whole)


@kernel
def averages(task: int, rows: Array, weights: Array, targets: Array, counts: Array, out: Array) -> None:
    """`out[query, c, output]` is the mean of `targets[:, output]` over the first `counts[c]` neighbours."""
    k, outputs = rows.shape[1], targets.shape[1]
    for query in range(task * VOTE_QUERIES, min(len(rows), (task + 1) * VOTE_QUERIES)):
        for output in range(outputs):
            weighted, whole, used = 0.0, 0.0, 0
            for c in range(len(counts)):
                while used < element(counts, c):
                    weight = element(weights, query * k + used) if weights.size else 1.0
                    weighted += weight * element(targets, element(rows, query * k + used) * outputs + output)
                    whole += weight
                    used += 1
                put(out, (query * len(counts) + c) * outputs + output, weighted / whole)


def run_vote(task: Kernel, rows: Array, *args: Any, n_jobs: int | None) -> None:
    run_tasks(task, -(-len(rows) // VOTE_QUERIES), (rows, *args), work=8 * rows.size, n_jobs=n_jobs)
