"""Classes and their probabilities, from the scores of a block of rows while those are still in the cache."""

import numpy as np

from .._compile import Array, Kernel, kernel, routine
from .._simd import load, store
from .._threads import run_tasks
from .elementary import exp
from .gram import STRIP
from .scores import score_block

BLOCK_PRODUCTS = 1 << 16  # one task's share
BLOCK_SCORES = 1 << 12  # and their scores fit in L1 or L2


@routine
def _exponentiate(values: Array, count: int) -> None:
    for at in range(0, count, STRIP):
        store(values, at, exp(load(values, at, STRIP)))


@kernel
def normalise(scores: Array, out: Array) -> None:
    """out (rows, classes) = the softmax of `scores`. One column of scores is the second class's log odds."""
    n, outputs = scores.shape
    odds = np.empty(scores.size + STRIP)
    for at in range(STRIP):
        odds[scores.size + at] = 0.0
    if outputs == 1:
        for i in range(n):
            odds[i] = -abs(scores[i, 0])
    else:
        for i in range(n):
            top = scores[i, 0]
            for k in range(outputs):
                top = max(top, scores[i, k])
            for k in range(outputs):
                odds[i * outputs + k] = scores[i, k] - top
    _exponentiate(odds, scores.size)
    if outputs == 1:
        for i in range(n):
            likelier = 1 / (1 + odds[i])
            second = np.uintp(scores[i, 0] > 0)  # an index, since a branch could not be predicted
            out[i, second], out[i, second ^ np.uintp(1)] = likelier, odds[i] * likelier
    else:
        for i in range(n):
            mass = 0.0
            for k in range(outputs):
                mass += odds[i * outputs + k]
            for k in range(outputs):
                out[i, k] = odds[i * outputs + k] / mass


@kernel
def probabilities(
    block: int, X: Array, coef: Array, intercept: Array, height: int, out: Array, sizes: Array
) -> None:
    """A task for `predict`, which fills `out` (rows, classes)."""
    rows = X[block * height : (block + 1) * height]
    scores = np.empty((len(rows), len(coef)))
    score_block(np.int64(0), rows, coef, intercept, height, scores, sizes[block:])
    normalise(scores, out[block * height : (block + 1) * height])


@kernel
def likeliest(
    block: int, X: Array, coef: Array, intercept: Array, height: int, out: Array, sizes: Array
) -> None:
    """A task for `predict`, which fills `out` (rows,) with classes. A tie goes to the first."""
    rows = X[block * height : (block + 1) * height]
    scores = np.empty((len(rows), len(coef)))
    score_block(np.int64(0), rows, coef, intercept, height, scores, sizes[block:])
    for i in range(len(rows)):
        best = int(len(coef) == 1 and scores[i, 0] > 0)
        for k in range(1, len(coef)):
            best = k if scores[i, k] > scores[i, best] else best
        out[block * height + i] = best


def predict(task: Kernel, X: Array, coef: Array, intercept: Array, out: Array, n_jobs: int | None) -> float:
    """Run `task` on all of X. Returns an upper bound on the magnitudes in X, or NaN if X holds one."""
    height = min(BLOCK_PRODUCTS // coef.size, BLOCK_SCORES // len(coef)) or 1
    sizes = np.empty(-(-len(X) // height))
    if len(sizes) == 1:
        task(0, X, coef, intercept, height, out, sizes)
        return sizes[0]
    args = (X, coef, intercept, height, out, sizes)
    run_tasks(task, len(sizes), args, work=len(X) * coef.size, n_jobs=n_jobs)
    return sizes.max(initial=0)
