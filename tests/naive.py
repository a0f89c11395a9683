"""Slow, obvious twins of what the kernels compute. Nothing here imports fastclf."""

import math
from decimal import Decimal

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax

SUMS = 8
UNDEFINED = -math.inf  # as the kernels mark such a distance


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


def _raised(gaps, p):
    if p > 16 or p != int(p):
        return _power(gaps, p)
    terms = gaps
    for _ in range(int(p) - 1):
        terms = terms * gaps
    return terms


def _sum_of_powers(gaps, p):
    return ordered_sum(_raised(gaps, p))


def _minkowski(gaps, p):
    powers = _sum_of_powers(gaps, p)
    result = _power(powers, 1 / p)
    widest = gaps.max(axis=-1)
    unsafe = ~((powers >= 1 / 1e280) & (powers <= 1e280)) & (widest > 0)
    result[unsafe] = widest[unsafe] * _power(_sum_of_powers(gaps[unsafe] / widest[unsafe, None], p), 1 / p)
    return result


def _tamed(rows):
    squares = (rows * rows).sum(axis=1, keepdims=True)
    exponents = np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1]
    return np.where((squares < 1e-100) | (squares > 1e100), np.ldexp(rows, -exponents), rows)


def _cosine(Q, X, for_zeros):
    norms = np.sqrt(ordered_sum(Q * Q)[:, None] * ordered_sum(X * X))
    return np.where(norms > 0, np.clip(1 - ordered_sum(Q[:, None] * X) / norms, 0, 2), for_zeros)


def _centred(rows):
    return rows - ordered_sum(rows)[:, None] / rows.shape[1]


def _weighted(gaps, p, weights):
    total = ordered_sum(np.where(weights > 0, weights * _raised(gaps, p), 0))
    return total if p == 1 else np.sqrt(total) if p == 2 else _power(total, 1 / p)


def _mahalanobis(differences, form):
    square = 0.0
    for i, line in enumerate(form):
        square = square + ordered_sum(line * differences) * differences[..., i]
    return np.where(square >= 0, np.sqrt(square), UNDEFINED)


@np.vectorize
def _haversine(latitude, longitude, other_latitude, other_longitude):
    north, east = math.sin((latitude - other_latitude) / 2), math.sin((longitude - other_longitude) / 2)
    square = north * north + math.cos(latitude) * math.cos(other_latitude) * (east * east)
    return 2 * math.asin(math.sqrt(min(max(square, 0.0), 1.0)))


def distances(Q, X, metric="euclidean", p=None, *, w=None, V=None, VI=None):
    Q, X = np.asarray(Q, np.float64), np.asarray(X, np.float64)
    with np.errstate(all="ignore"):
        gaps = np.abs(Q[:, None] - X)
        match metric:
            case "euclidean":
                return np.sqrt(ordered_sum(gaps * gaps))
            case "sqeuclidean":
                return ordered_sum(gaps * gaps)
            case "manhattan":
                return ordered_sum(gaps)
            case "chebyshev":
                return gaps.max(axis=-1)
            case "minkowski" if w is None and p >= 1:
                return _minkowski(gaps, p)
            case "minkowski":
                return _weighted(gaps, p, np.ones(X.shape[1]) if w is None else np.asarray(w))
            case "seuclidean":
                return _weighted(gaps, 2, 1 / np.asarray(V))
            case "mahalanobis":
                return _mahalanobis(Q[:, None] - X, VI)
            case "cosine":
                return _cosine(_tamed(Q), _tamed(X), 1.0)
            case "correlation":
                return _cosine(_centred(_tamed(Q)), _centred(_tamed(X)), UNDEFINED)
            case "inner_product":
                return 0.0 - ordered_sum(Q[:, None] * X)
            case "haversine":
                return _haversine(Q[:, :1], Q[:, 1:], X[:, 0], X[:, 1])
            case "braycurtis":
                sizes = ordered_sum(np.abs(Q[:, None] + X))
                return np.where(sizes > 0, ordered_sum(gaps) / sizes, UNDEFINED)
            case "canberra":
                sizes = np.abs(Q[:, None]) + np.abs(X)
                return ordered_sum(np.where(sizes > 0, gaps / sizes, 0))
            case "hamming":
                return (gaps != 0).sum(axis=-1) / X.shape[1]
            case _:  # of sets, whose counts are exact in any order
                return np.nan_to_num(cdist(Q != 0, X != 0, metric), nan=UNDEFINED)


def _ranked(Q, X, metric, p, **options):
    """Every training row for each query, by (distance, row). `Q=None` is X, each row without itself."""
    table = distances(X if Q is None else Q, X, metric, p, **options)
    order = np.argsort(table, axis=1, kind="stable")
    if Q is None:
        order = order[order != np.arange(len(X))[:, None]].reshape(len(X), -1)
    return np.take_along_axis(table, order, axis=1), order


def kneighbors(X, Q, k, metric="euclidean", p=None, **options):
    found, rows = _ranked(Q, X, metric, p, **options)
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


def weighted_row_sum(X, factors):
    return (factors[:, None] * X.astype(np.float64)).sum(axis=0)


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


def ridge(X, Y, weights, alpha, fit_intercept):
    """The coefficients and intercepts, by Newton steps on a gradient of 28 digits.

    Where rows nearly repeat, even an SVD in float64 is wrong in the ninth decimal place.
    """
    decimals = np.vectorize(Decimal, otypes=[object])
    Z = with_constant(X) if fit_intercept else X
    penalty = np.append(np.zeros(int(fit_intercept)), np.full(X.shape[1], alpha))
    hessian = (Z.T * weights) @ Z + np.diag(penalty)
    Z, Y, weights, penalty = map(decimals, (Z, Y, weights[:, None], penalty[:, None]))
    theta = decimals(np.zeros((Z.shape[1], Y.shape[1])))
    for _ in range(3):
        descent = Z.T @ (weights * (Y - Z @ theta)) - penalty * theta
        theta += decimals(np.linalg.solve(hessian, descent.astype(float)))
    theta = theta.astype(float)
    return (theta[1:].T, theta[0]) if fit_intercept else (theta.T, 0.0)
