"""Least squares within bounds, or with a penalty that differs by term. Both work on the R factor."""

import math

import numpy as np

from fastclf._core.arrays import is_sparse
from fastclf._core.memory import require_memory
from fastclf.kernels._runtime.compile import Array

from .qr import FirstPass, LinearProblem, RFactor, factorise
from .solutions import LinearSolution, r_factor_sums, solve_tall, uncentred

NEGLIGIBLE = 1e-9  # of a gradient or a pivot, where columns have a length of 1


def constrained_solution(
    problem: LinearProblem, sums: FirstPass | None, penalty: Array, bounds: Array | None
) -> LinearSolution:
    """`penalty` multiplies the square of each coefficient, and `bounds` is (2, terms)."""
    if is_sparse(problem.X):
        require_memory(8 * math.prod(problem.X.shape), "The dense X that bounds or penalty_factor need", "")
        problem = problem._replace(X=problem.X.toarray())
    r_factor = factorise(r_factor_sums(problem, sums), penalty)
    if bounds is None:
        return solve_tall(problem, r_factor, penalised=True)._replace(r_factor=r_factor)
    d, box = problem.X.shape[1], np.column_stack([[-np.inf, np.inf], bounds])
    upper, projected = r_factor.lower.T, r_factor.projected
    centred = np.array([_within(upper, side, box) for side in projected])
    at_limit = ((centred == box[0]) | (centred == box[1])).any(axis=0)
    rss = r_factor.unexplained + np.square(projected - centred @ upper.T).sum(axis=1)
    total = r_factor.unexplained + np.square(projected[:, 1:]).sum(axis=1)
    centred[:, 0] += r_factor.centre[d:]
    theta = np.array([uncentred(row, r_factor.centre[:d]) for row in centred])
    solution = LinearSolution(theta, rss, np.maximum(total - rss, 0), at_limit=at_limit)
    # Each output would hold other terms, and need a factor of its own.
    if len(theta) == 1 and (rest := _without(r_factor, at_limit, centred[0])) is not None:
        return solution._replace(r_factor=rest)
    return solution._replace(
        singular=np.linalg.svd(upper[1:, 1:], compute_uv=False)[: (upper.diagonal()[1:] > 0).sum()]
    )


def _within(upper: Array, side: Array, box: Array) -> Array:
    """The x that brings `upper @ x` nearest to `side`. An aliased term stays at 0, unless it is of use."""
    from scipy.optimize import lsq_linear

    norms, unit = np.hypot.reduce(upper, axis=0), np.hypot.reduce(side) or 1.0
    is_movable = (norms > 0) & (box[0] < box[1])
    for moves in (is_movable & (upper.diagonal() > 0), is_movable):
        x = np.where(moves, 0.0, np.clip(0.0, *box))
        if moves.any():
            scale, limits = norms[moves] / unit, box[:, moves]
            columns, rest = upper[:, moves] / norms[moves], (side - upper @ x) / unit
            found = lsq_linear(columns, rest, limits * scale, "bvls", tol=1e-14, max_iter=100 * len(x))
            x[moves] = np.choose(
                found.active_mask.astype(int) + 1, [limits[0], (found.x / scale).clip(*limits), limits[1]]
            )
        pull = upper.T @ (side - upper @ x)
        could_gain = (abs(pull) > NEGLIGIBLE * norms * unit) & np.where(pull > 0, x < box[1], x > box[0])
        if not could_gain[~moves].any():
            break
    return x


def _without(r_factor: RFactor, at_limit: Array, x: Array) -> RFactor | None:
    """The factor of the terms that are not held. None if those that are used are collinear."""
    upper = r_factor.lower.T
    is_used = ~at_limit & ((upper.diagonal() > 0) | (x != 0))
    orthogonal, own = np.linalg.qr(upper[:, is_used])
    if (abs(own.diagonal()) <= NEGLIGIBLE * np.hypot.reduce(own, axis=0)).any():
        return None
    lower = np.zeros(upper.shape)
    lower[:, is_used] = upper.T @ orthogonal * np.sign(own.diagonal()) * ~at_limit[:, None]
    return r_factor._replace(lower=np.tril(lower))
