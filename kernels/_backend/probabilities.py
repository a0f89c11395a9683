"""Between log odds and probabilities, and the loss of probabilities."""

import math
from typing import Any

import numpy as np

from .._linear.elementary import exp
from .._linear.gram import STRIP
from .._runtime.compile import Array, Function, chosen_by_types, inlined, kernel
from .._runtime.simd import Vector, convert, element, load, put, select, splat, store, total
from .arguments import REAL, as_floats, as_vector, as_vector_or_matrix

MARGIN = 2.0**-52  # probabilities are kept this far from 0 and 1, as in `evaluate`


@inlined
def _sigmoid_lanes(x: Vector) -> Vector:
    odds = exp(-abs(x))
    likelier = 1.0 / (1.0 + odds)
    return select(x > 0.0, likelier, odds * likelier)


@inlined
def _sigmoid(x: float) -> float:
    return total(_sigmoid_lanes(splat(np.float64(x), 1)))


@kernel
def sigmoids(x: Array) -> Array:
    out, whole = np.empty(x.shape), x.size - x.size % STRIP
    for at in range(0, whole, STRIP):
        store(out, at, _sigmoid_lanes(convert(load(x, at, STRIP), np.float64)))
    for at in range(whole, x.size):
        put(out, at, _sigmoid(element(x, at)))
    return out


@inlined
def _logit(given: float) -> float:
    p = np.float64(given)
    # From a quarter on, 2p - 1 is exact, so a result near 0 keeps its digits.
    return math.log(p / (1 - p)) if p < 0.25 else math.log1p((2 * p - 1) / (1 - p))


@kernel
def logits(p: Array) -> Array:
    out = np.empty(p.shape)
    for at in range(p.size):
        put(out, at, _logit(element(p, at)))
    return out


@chosen_by_types
def _any_sigmoid(x: Any) -> Function:
    return (lambda x: _sigmoid(x)) if isinstance(x, REAL) else lambda x: sigmoids(as_floats(x))


@chosen_by_types
def _any_logit(p: Any) -> Function:
    return (lambda p: _logit(p)) if isinstance(p, REAL) else lambda p: logits(as_floats(p))


def sigmoid(x: Any) -> Any:
    return _any_sigmoid(x)


def logit(p: Any) -> Any:
    return _any_logit(p)


@kernel
def mean_loss(y: Array, p: Array) -> float:
    """`p` is (rows, classes), or (rows,) for the second of two classes."""
    if len(y) != len(p) or len(y) == 0:
        raise ValueError("y and p must have the same number of rows, and at least one.")
    for at in range(p.size):
        if not 0 <= element(p, at) <= 1:
            raise ValueError("p must hold probabilities, from 0 to 1.")
    classes, loss = p.shape[-1] if p.ndim == 2 else 2, 0.0
    for row in range(len(y)):
        if not 0 <= y[row] < classes or y[row] != int(y[row]):
            raise ValueError("y must hold class numbers: 0 and 1, or the numbers of the columns of p.")
        given = np.float64(element(p, row * classes + int(y[row]) if p.ndim == 2 else row))
        own = 1 - given if p.ndim == 1 and y[row] == 0 else given
        loss -= math.log(min(max(own, MARGIN), 1 - MARGIN))
    return loss / len(y)


def cross_entropy(y: Array, p: Array) -> float:
    return mean_loss(as_vector(y), as_vector_or_matrix(p))
