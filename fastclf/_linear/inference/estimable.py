"""What the training rows can and cannot determine.

If some terms are combinations of others, the coefficients can move along a null space without changing any
training row's score. A linear function of them is *estimable* if it is constant along that space. One random
direction in it stands for all: a function that is not estimable changes along it, with probability 1.
"""

import numpy as np

from fastclf._core.matrices import Matrix
from fastclf._linear.algebra.bordered import Bordered, plus_diagonal
from fastclf._linear.solver.basis import Coordinates
from fastclf._linear.solver.directions import factored
from fastclf.kernels._runtime.compile import Array

# Each solve with the Gram matrix, plus this share of its diagonal, keeps the null space and shrinks the rest.
DAMPING, SOLVES = 1e-11, 4
# Along the direction, each column that takes part moves the scores by about 1. A part below the first is
# rounding, and a row that moves by less than the second has not moved.
NEGLIGIBLE_PART, NEGLIGIBLE_MOVE = 1e-7, 1e-4


def null_direction(gram: Array | Bordered, has_intercept: bool, coordinates: Coordinates) -> Array | None:
    """In the coefficients of [1 | X], or None if there is none. `gram` is in these coordinates."""
    diagonal = gram.diagonal()
    is_free, is_empty = np.arange(len(diagonal)) >= (not has_intercept), diagonal == 0
    squares = np.where(is_empty, 1.0, diagonal / (diagonal[0] or diagonal.max() or 1.0))
    added = np.where(is_empty, 1.0, DAMPING * diagonal)
    damped = plus_diagonal(gram, added)
    solver, direction = factored(damped, is_free), np.random.default_rng(0).normal(size=len(diagonal))
    direction /= np.sqrt(squares)
    for _ in range(SOLVES):
        direction = solver.solve(added * direction)
    direction[abs(direction) * np.sqrt(squares) < NEGLIGIBLE_PART] = 0
    if not direction.any():
        return None
    direction = coordinates.to_design(direction)
    rounding = NEGLIGIBLE_PART + 1e-13 * (abs(direction[1:]) @ abs(coordinates.centre))
    direction[0] *= abs(direction[0]) > rounding
    return direction


def rows_not_estimable(direction: Array | None, matrix: Matrix) -> Array:
    """A mask of the rows of a design matrix whose score is not estimable."""
    if direction is None:
        return np.zeros(matrix.shape[0], bool)
    return abs(matrix @ direction[1:] + direction[0]) > NEGLIGIBLE_MOVE + 1e-13 * abs(direction[0])


def sums_not_estimable(direction: Array | None, terms: Array, weights: Array) -> Array:
    """The same for weighted sums of the coefficients at `terms`. The last axis of `weights` is theirs."""
    part = np.zeros(len(terms)) if direction is None else direction[terms]
    return abs(weights @ part) > NEGLIGIBLE_MOVE * (abs(weights) @ abs(part))
