"""Slow, obvious twins of what the kernels compute. Nothing here imports fastclf."""

import math

import numpy as np
from scipy import sparse
from scipy.special import softmax

SUMS = 8


def ordered_sum(terms):
    """Along the last axis: column j goes to partial sum j % 8, and then the halves are folded."""
    s = [np.zeros(terms.shape[:-1]) for _ in range(SUMS)]
    for j in range(terms.shape[-1]):
        s[j % SUMS] = s[j % SUMS] + terms[..., j]
    return ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]))


def _power(values, exponent):
    """The C library's `pow`, where NumPy may use a vector one of its own."""

    def one(value):
        try:
            return math.pow(value, exponent)
        except OverflowError:
            return math.inf

    return np.vectorize(one, otypes=[float])(values)


def _sum_of_powers(gaps, p):
    if p > 16 or p != int(p):
        return ordered_sum(_power(gaps, p))
    terms = gaps
    for _ in range(int(p) - 1):
        terms = terms * gaps
    return ordered_sum(terms)


def _minkowski(gaps, p):
    powers = _sum_of_powers(gaps, p)
    result = _power(powers, 1 / p)
    widest = gaps.max(axis=-1)
    unsafe = ~((powers >= 1 / 1e280) & (powers <= 1e280)) & (widest > 0)
    result[unsafe] = widest[unsafe] * _power(_sum_of_powers(gaps[unsafe] / widest[unsafe, None], p), 1 / p)
    return result


def _cosine(Q, X):
    def tamed(rows):
        squares = (rows * rows).sum(axis=1, keepdims=True)
        exponents = np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1]
        return np.where((squares < 1e-120) | (squares > 1e120), np.ldexp(rows, -exponents), rows)

    Q, X = tamed(Q), tamed(X)
    norms = np.sqrt(ordered_sum(Q * Q)[:, None] * ordered_sum(X * X))
    return np.where(norms > 0, np.clip(1 - ordered_sum(Q[:, None] * X) / norms, 0, 2), 1.0)


def distances(Q, X, metric="euclidean", p=None):
    Q, X = np.asarray(Q, np.float64), np.asarray(X, np.float64)
    with np.errstate(all="ignore"):
        if metric == "cosine":
            return _cosine(Q, X)
        gaps = np.abs(Q[:, None] - X)
        if metric == "euclidean":
            return np.sqrt(ordered_sum(gaps * gaps))
        if metric == "manhattan":
            return ordered_sum(gaps)
        return gaps.max(axis=-1) if metric == "chebyshev" else _minkowski(gaps, p)


def _ranked(Q, X, metric, p):
    """Every training row for each query, by (distance, row). `Q=None` is X, each row without itself."""
    table = distances(X if Q is None else Q, X, metric, p)
    order = np.argsort(table, axis=1, kind="stable")
    if Q is None:
        order = order[order != np.arange(len(X))[:, None]].reshape(len(X), -1)
    return np.take_along_axis(table, order, axis=1), order


def kneighbors(X, Q, k, metric="euclidean", p=None):
    found, rows = _ranked(Q, X, metric, p)
    return found[:, :k], rows[:, :k]


def radius_neighbors(X, Q, radius, metric="euclidean", p=None):
    found, rows = _ranked(Q, X, metric, p)
    return [d[d <= radius] for d in found], [r[d <= radius] for d, r in zip(found, rows, strict=True)]


def vote_weights(found, weights):
    if weights == "uniform":
        return np.ones_like(found)
    return np.array([(row == 0) * 1.0 if row[0] == 0 else 1 / row for row in found])


def tallies(labels, weights, classes):
    """The votes (queries, classes) of neighbours with these labels, added nearest first."""
    votes = np.zeros((len(labels), len(classes)))
    for (query, _), label, weight in zip(np.ndindex(labels.shape), labels.flat, weights.flat, strict=True):
        votes[query, list(classes).index(label)] += weight
    return votes


def winners(labels, weights, classes, tie_break="lowest"):
    chosen = []
    for row, votes in zip(labels, tallies(labels, weights, classes), strict=True):
        tied = classes[votes == votes.max()]
        chosen.append(tied[0] if tie_break == "lowest" else next(label for label in row if label in tied))
    return np.array(chosen)


def with_constant(X):
    return np.column_stack([np.ones(X.shape[0]), X.toarray() if sparse.issparse(X) else X])


def probabilities(scores):
    return softmax(np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores, axis=1)


def gradient(theta, X, y, weights=1.0, offset=0.0):
    Z = with_constant(X)
    p = probabilities(Z @ theta.T + offset)
    return ((p - np.eye(p.shape[1])[y]).T * weights)[-len(theta) :] @ Z


def information(theta, X, weights=1.0):
    """Of the coefficients of each class against the first."""
    Z = with_constant(X)
    p = probabilities(Z @ theta.T)[:, 1:]
    classes = range(p.shape[1])
    return np.block(
        [[(Z.T * weights * p[:, k] * ((k == j) - p[:, j])) @ Z for j in classes] for k in classes]
    )
