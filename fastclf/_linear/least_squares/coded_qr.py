"""What Householder reflections would make of a design with categories, without a matrix of its indicators.

Write the numeric columns and the targets as D B + E, where D is the constant and the indicators, and E is
orthogonal to them. D holds only 0 and 1, so Cholesky's factor L of its Gram matrix is accurate. All the
risk of lost digits is in E, which is narrow, and is reduced by reflections to an R factor R. Then

    | L'  L'B |
    | 0    R  |

is the R factor for the columns in that order, and plane rotations put them back in the order of the terms.
"""

from typing import Any

import numpy as np

from fastclf._core.coded import Coded
from fastclf._linear.algebra.aliases import indicator_relations, last_terms
from fastclf._linear.algebra.bordered import Bordered, BorderedFactor
from fastclf._linear.algebra.cholesky import factor, restrict
from fastclf._linear.algebra.packing import centred_gram, packing_of
from fastclf.kernels._linear import gram
from fastclf.kernels._linear.factors import householder
from fastclf.kernels._runtime.compile import Array

PROJECTIONS = 3  # each removes the rounding errors of the one before


def triangulate(
    X: Coded, Y: Array, centre: Array, weights: Array | None, intercept: bool, n_jobs: int | None
) -> Array:
    """R with R'R = Z'WZ for Z = [1 | [X | Y] - centre], padded with zeros to whole vectors.

    The row of an indicator is zero if the constant and the earlier indicators explain it.
    """
    d, size = X.shape[1], 1 + len(centre)
    numeric = 1 + np.append(X.layout.numeric, np.arange(d, len(centre)))
    whole = np.setdiff1d(np.arange(size), numeric)  # the columns of D
    indicators = X.with_terms(whole[1:] - 1)
    sums, kept = _indicator_sums(indicators, weights, intercept, n_jobs)
    E = np.hstack([X.numbers, Y]) - centre[numeric - 1]
    D = packing_of(indicators).explicit(indicators, np.zeros(len(whole) - 1), np.ones(len(whole) - 1))
    B = _project_out(D, BorderedFactor.damped(sums, kept)[0], weights, E)

    square = sums.toarray()
    square[~kept, ~kept] = 0  # so that they are aliased
    if not intercept:
        square[0] = square[:, 0] = 0
    lower = factor(square, 0.0)
    kept = lower.diagonal() > 0
    rank, columns = np.count_nonzero(kept), gram.centring(np.zeros(len(numeric)))
    columns.fill[0] = 0
    own = householder.triangulate(E, np.empty((len(E), 0)), columns, weights, n_jobs)

    rows = np.zeros((rank + len(numeric), gram.padded(size)))
    rows[:rank, whole], rows[:rank, numeric] = lower.T[kept], restrict(lower, kept).T @ B[kept]
    rows[rank:, numeric] = own[1 : 1 + len(numeric), 1 : 1 + len(numeric)]
    pivots = np.union1d(whole[kept], numeric)
    householder.rotate_to_triangle(rows, pivots)
    upper = np.zeros((rows.shape[1], rows.shape[1]))
    upper[pivots] = rows
    return upper


def _indicator_sums(
    indicators: Coded, weights: Array | None, intercept: bool, n_jobs: int | None
) -> tuple[Bordered, Array]:
    """D'WD, and a mask of the columns of D that earlier ones do not explain."""
    nothing, centre = np.empty((len(indicators), 0)), np.zeros(indicators.shape[1])
    sums = counts = centred_gram(indicators, nothing, centre, weights, n_jobs)
    if weights is not None:
        counts = centred_gram(indicators, nothing, centre, 1.0 * (weights > 0), n_jobs)
    used = np.arange(len(sums)) >= (not intercept)
    return sums, used & ~last_terms(indicator_relations(counts, used), np.sqrt(counts.diagonal()))


def _project_out(D: Any, factored: BorderedFactor, weights: Array | None, E: Array) -> Array:
    """Take D B from E, to leave it orthogonal to D. Returns B."""
    B = np.zeros((D.shape[1], E.shape[1]))
    for _ in range(PROJECTIONS):
        step = factored.solve((D.T @ (E if weights is None else E * weights[:, None])).T).T
        E -= D @ step
        B += step
    return B
