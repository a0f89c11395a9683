"""Classes and their probabilities, from the scores of a block of rows while those are still in the cache."""

from typing import Any

import numpy as np

from ..._runtime.compile import Array, kernel, routine
from ..._runtime.simd import load, store
from ..elementary import exp
from ..gram import STRIP
from .scores import score_block


@routine
def _exponentiate(values: Array, count: int) -> None:
    for at in range(0, count, STRIP):
        store(values, at, exp(load(values, at, STRIP)))


@routine
def _softmax(scores: Array, odds: Array, out: Array) -> None:
    """`odds` is scratch, with a place for each score and a strip more."""
    n, outputs = scores.shape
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
def normalise(scores: Array, out: Array) -> None:
    """out (rows, classes) = the softmax of `scores`. One column of scores is the second class's log odds."""
    _softmax(scores, np.empty(scores.size + STRIP), out)


@kernel
def probabilities(
    block: int, X: Any, coef: Array, intercept: Array, height: int, out: Array, sizes: Array
) -> None:
    """A task for `scores.predict`, which fills `out` (rows, classes)."""
    scores = np.empty((min(height, len(out) - block * height), len(coef)))
    sizes[block] = score_block(X, block * height, coef, intercept, scores)
    _softmax(scores, np.empty(scores.size + STRIP), out[block * height : (block + 1) * height])


@kernel
def likeliest(
    block: int, X: Any, coef: Array, intercept: Array, height: int, out: Array, sizes: Array
) -> None:
    """A task for `scores.predict`, which fills `out` (rows,) with classes. A tie goes to the first."""
    scores = np.empty((min(height, len(out) - block * height), len(coef)))
    sizes[block] = score_block(X, block * height, coef, intercept, scores)
    for i in range(len(scores)):
        best = int(len(coef) == 1 and scores[i, 0] > 0)
        for k in range(1, len(coef)):
            best = k if scores[i, k] > scores[i, best] else best
        out[block * height + i] = best
