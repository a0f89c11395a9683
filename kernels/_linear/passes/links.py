"""From the scores of a panel of rows to their loss and its derivatives, for two classes or for many.

Vectors run along the rows. Neither link ever forms 1 - p, so a loss or a weight of 1e-200 keeps its digits.
"""

from typing import Any, NamedTuple

from ..._runtime.compile import Array, by_type
from ..._runtime.simd import fma, load, maximum, select, splat, store, total
from ..elementary import exp, log1p
from ..gram import LANES, PANEL_ROWS

ROWS = 4 * LANES  # four registers at a time hide the latency of the polynomials


class Binary(NamedTuple):
    """One row of coefficients. The `state` of a panel is one row: weight * p * (1 - p)."""

    coef: Array


class Softmax(NamedTuple):
    """A row of coefficients for each class. The `state` of a panel is each class's p, then the weights."""

    coef: Array


class Squares(NamedTuple):
    """One row of coefficients, for least squares. The labels are numbers, and the `state` is the weights."""

    coef: Array


@by_type
def differentiate(
    model: Any, labels: Array, weights: Array, is_weighted: bool, scores: Array, state: Array
) -> float:
    """Return the panel's loss, replace `scores` by the loss's derivatives in them, and fill `state`.

    Unless `is_weighted`, each weight is 1 or 0. Then rows can share a logarithm, since
    log1p(a) + log1p(b) = log1p(a + b + ab).
    """
    for i in range(0, PANEL_ROWS, ROWS):  # a loop of its own, short enough for its turns to overlap
        store(state, i, exp(-abs(load(scores, i, ROWS))))
    loss = shared = splat(0.0, LANES)
    for i in range(0, PANEL_ROWS, LANES):
        sign, weight = fma(load(labels, i, LANES), -2.0, 1.0), load(weights, i, LANES)
        against = sign * load(scores, i, LANES)  # the log odds of the wrong class
        odds = load(state, i, LANES)
        likelier = 1.0 / (1.0 + odds)
        rarer = odds * likelier
        store(scores, i, sign * weight * select(against > 0.0, likelier, rarer))
        store(state, i, weight * likelier * rarer)
        loss = fma(weight, maximum(against, 0.0), loss)
        if is_weighted:
            loss = fma(weight, log1p(odds), loss)
        else:
            shared = fma(shared, fma(weight, odds, 1.0), weight * odds)
    return total(loss + log1p(shared))


@differentiate.register(Squares)
def _(model: Any, labels: Array, weights: Array, is_weighted: bool, scores: Array, state: Array) -> float:
    loss = splat(0.0, LANES)
    for i in range(0, PANEL_ROWS, LANES):
        weight, residual = load(weights, i, LANES), load(scores, i, LANES) - load(labels, i, LANES)
        store(scores, i, weight * residual)
        store(state, i, weight)
        loss = fma(weight * residual, residual, loss)
    return total(loss) / 2


@differentiate.register(Softmax)
def _(model: Any, labels: Array, weights: Array, is_weighted: bool, scores: Array, state: Array) -> float:
    classes, loss = len(scores), splat(0.0, ROWS)
    for i in range(0, PANEL_ROWS, ROWS):
        label, weight = load(labels, i, ROWS), load(weights, i, ROWS)
        top = load(scores, i, ROWS)
        for k in range(1, classes):
            top = maximum(load(scores, k * PANEL_ROWS + i, ROWS), top)
        own_score = own = others = splat(0.0, ROWS)
        for k in range(classes):
            score = load(scores, k * PANEL_ROWS + i, ROWS) - top
            odds, is_own = exp(score), label == k
            own_score, own = select(is_own, score, own_score), select(is_own, odds, own)
            others += select(is_own, 0.0, odds)
            store(state, k * PANEL_ROWS + i, odds)
        share = 1.0 / (own + others)
        for k in range(classes):
            odds = load(state, k * PANEL_ROWS + i, ROWS)
            store(state, k * PANEL_ROWS + i, odds * share)
            store(scores, k * PANEL_ROWS + i, weight * share * select(label == k, -others, odds))
        store(state, classes * PANEL_ROWS + i, weight)
        loss = fma(weight, log1p(others + (own - 1.0)) - own_score, loss)
    return total(loss)


@by_type
def pair_weights(model: Any, state: Array, first: int, second: int, weights: Array) -> None:
    """The size of each row's second derivative in the scores of two classes, which may be the same."""
    for i in range(0, PANEL_ROWS, ROWS):
        store(weights, i, load(state, i, ROWS))


@pair_weights.register(Softmax)
def _(model: Any, state: Array, first: int, second: int, weights: Array) -> None:
    for i in range(0, PANEL_ROWS, ROWS):
        p, other = load(state, first * PANEL_ROWS + i, ROWS), load(state, second * PANEL_ROWS + i, ROWS)
        if first == second:  # serves only to precondition, so the cancellation does no harm
            other = 1.0 - p
        store(weights, i, load(state, len(model.coef) * PANEL_ROWS + i, ROWS) * p * other)


@by_type
def apply_curvature(model: Any, state: Array, scores: Array) -> None:
    """Multiply each row's `scores` by the Hessian of its loss."""
    for i in range(0, PANEL_ROWS, ROWS):
        store(scores, i, load(scores, i, ROWS) * load(state, i, ROWS))


@apply_curvature.register(Softmax)
def _(model: Any, state: Array, scores: Array) -> None:
    end = len(scores) * PANEL_ROWS
    for i in range(0, PANEL_ROWS, ROWS):
        mean, weight = splat(0.0, ROWS), load(state, end + i, ROWS)
        for at in range(i, end, PANEL_ROWS):
            mean = fma(load(state, at, ROWS), load(scores, at, ROWS), mean)
        for at in range(i, end, PANEL_ROWS):
            store(scores, at, weight * load(state, at, ROWS) * (load(scores, at, ROWS) - mean))
