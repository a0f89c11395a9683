"""Reduces a least-squares problem with enough rows to a small triangular one.

With Z = [1 | X - centre], both routes find L with L L' = Z'WZ + penalty, and never copy X:

- Cholesky's factorisation of the Gram matrix is one fast pass, but loses as many digits as the matrix's
  condition number has. It is used when that is few.
- Householder reflections lose half as many, and can tell a collinear column from a nearly collinear one.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE, Place, check_finite
from fastclf._core.coded import Coded
from fastclf._core.matrices import Matrix, numeric_part, stored_floats
from fastclf._core.memory import require_memory
from fastclf._data.design.scaling import column_moments
from fastclf._linear.algebra.bordered import Bordered, BorderedFactor
from fastclf._linear.algebra.cholesky import factor
from fastclf._linear.algebra.packing import centred_gram
from fastclf.kernels._linear import gram
from fastclf.kernels._linear.factors import cholesky, householder
from fastclf.kernels._runtime.compile import Array

from . import coded_qr

MIN_GRAM_WORK = 1 << 20  # rows x columns²; below this, reflections cost no noticeable time
MAX_GRAM_LOSS = 1e5  # the factor by which rounding errors may grow, which leaves about ten digits
CENTRE_SAMPLE = 32  # rows; their median is all but sure to lie within a deviation of the mean
REFLECTION_ERROR = 1e-13  # relative to a centred column's norm, with room for billions of rows


class LinearProblem(NamedTuple):
    """X as in `Design`, and Y finite of shape (rows, outputs)."""

    X: Matrix
    Y: Array
    weights: Array | None
    intercept: bool
    place: Place
    n_jobs: int | None

    @property
    def mass(self) -> float:
        return len(self.Y) if self.weights is None else float(self.weights.sum())

    @property
    def is_wide(self) -> bool:
        """Whether there are more coefficients than rows to determine them."""
        n = len(self.Y) if self.weights is None else np.count_nonzero(self.weights)
        return self.X.shape[1] + self.intercept > n

    @property
    def precision(self) -> float:
        """Of the stored values."""
        return float(np.finfo(stored_floats(self.X).dtype).eps)

    def check(self) -> None:
        check_finite(self.X, self.place, self.n_jobs)


@dataclass(eq=False)
class FirstPass:
    """The first pass over a problem, which serves every penalty."""

    problem: LinearProblem
    centre: Array  # of [X | Y]; 0 for indicators that are held as codes, and without an intercept
    gram: Any  # of [1 | [X | Y] - centre], `Bordered` for codes; None unless worth summing and usable

    @functools.cached_property
    def reflected(self) -> tuple[Array, Array]:
        """A centre, and the upper triangle about it with no penalty. It takes a second pass."""
        X, Y, weights, intercept, _, n_jobs = self.problem
        centre, d = self.centre, X.shape[1]
        if intercept and weights is not None:  # the rows that count may all lie far from the sample's median
            centre = _centre_of(self.problem, lambda columns: column_moments(columns, weights, n_jobs)[0])
        if isinstance(X, Coded):
            return centre, coded_qr.triangulate(X, Y, centre, weights, intercept, n_jobs)
        centring = gram.centring(centre[:d], spare=Y.shape[1])
        centring.centre[1 + d : 1 + len(centre)], centring.fill[0] = centre[d:], intercept
        return centre, householder.triangulate(X, Y, centring, weights, n_jobs)


class RFactor(NamedTuple):
    """Row and column 0 are the intercept's. A term that is absent or aliased has a column of zeros."""

    centre: Array  # of [X | Y]
    lower: Array
    projected: Array  # (outputs, 1 + terms): lower' theta = projected, in centred coordinates
    unexplained: Array  # the residual sum of squares of each output, penalty included
    by_reflections: bool


def _centre_of(problem: LinearProblem, middle: Callable[[Array], Array]) -> Array:
    """`middle` finds the centres of some columns."""
    X, Y = problem.X, problem.Y
    (numbers, terms), centre = numeric_part(X), np.zeros(X.shape[1] + Y.shape[1])
    if len(terms):
        centre[terms] = middle(numbers)
    centre[X.shape[1] :] = middle(Y)
    return centre


def _sample_median(columns: Array) -> Array:
    """It is within a deviation of the mean, and leaves a constant column exactly 0."""
    sample = np.sort(columns[:: -(-len(columns) // CENTRE_SAMPLE)], axis=0)
    return sample[len(sample) // 2]


def require_r_factor_memory(problem: LinearProblem) -> None:
    terms = problem.X.shape[1]
    hint = "Use fewer, or a sparse Ridge."
    if isinstance(problem.X, Coded):
        hint = "Pool rare levels with min_level_count, or use Ridge."
    require_memory(6 * 8 * (1 + terms + problem.Y.shape[1]) ** 2, f"Least squares on {terms:,} terms", hint)


def first_pass(problem: LinearProblem) -> FirstPass:
    """Raises if X holds an unusable value."""
    X, Y, weights, intercept, _, n_jobs = problem
    size, is_coded = 1 + X.shape[1] + Y.shape[1], isinstance(X, Coded)
    if not is_coded:
        require_r_factor_memory(problem)
    centre = _centre_of(problem, _sample_median) if intercept else np.zeros(size - 1)
    if is_coded or len(X) * size**2 >= MIN_GRAM_WORK:
        sums = centred_gram(X, Y, centre, weights, n_jobs)
        if (np.sqrt(sums.diagonal()[1:]) + np.abs(centre) <= MAX_MAGNITUDE).all():
            return FirstPass(problem, centre, sums)
    problem.check()
    return FirstPass(problem, centre, None)


def moments(problem: LinearProblem, sums: FirstPass | None) -> tuple[Array, Array]:
    """The mean and deviation of X's columns: from the first pass, if it was centred well enough."""
    if sums is not None and isinstance(sums.gram, np.ndarray):
        columns, mass = slice(1, 1 + problem.X.shape[1]), sums.gram[0, 0]
        shift, square = sums.gram[0, columns] / mass, sums.gram.diagonal()[columns] / mass
        if (shift**2 <= 0.99 * square).all():
            return sums.centre[: len(shift)] + shift, np.sqrt(square - shift**2)
    return column_moments(problem.X, problem.weights, problem.n_jobs)


def factorise(sums: FirstPass, penalty: Array | None) -> RFactor:
    """`penalty` multiplies the square of each term's coefficient. Where it is 0, a term may be aliased.

    None is for a caller that adds a penalty of its own later, and so keeps every term.
    """
    require_r_factor_memory(sums.problem)
    r_factor = None if sums.gram is None else _by_cholesky(sums, penalty)
    return r_factor or _by_reflections(sums, penalty)


def _split(centre: Array, lower: Array, size: int, by_reflections: bool) -> RFactor:
    """From the factor of [1 | X | Y], of which the first `size` columns are terms."""
    unexplained = np.square(lower[size:, size:]).sum(axis=1)
    if not np.isfinite(lower).all():
        raise ValueError("The weighted sums of squares of X and y overflow. Rescale them, or the weights.")
    return RFactor(
        centre, lower[:size, :size].copy(), lower[size:, :size].copy(), unexplained, by_reflections
    )


def _by_cholesky(sums: FirstPass, penalty: Array | None) -> RFactor | None:
    problem, centre = sums.problem, sums.centre
    size = 1 + problem.X.shape[1]
    if isinstance(sums.gram, Bordered):  # nested categories are common, and this finds them far sooner
        terms = np.arange(len(sums.gram))
        if BorderedFactor(sums.gram, (terms < size) & (terms >= (not problem.intercept))).is_singular:
            return None
    matrix = sums.gram.toarray() if isinstance(sums.gram, Bordered) else sums.gram.copy()
    matrix[range(1, size), range(1, size)] += 0 if penalty is None else penalty
    if not problem.intercept:
        matrix[0] = matrix[:, 0] = 0
    lower = factor(matrix, 0.0)
    norms = np.sqrt(matrix.diagonal()[:size])
    if ((lower.diagonal()[:size] > 0) != (norms > 0)).any():
        return None
    rounding = problem.precision * np.abs(centre[: size - 1]) * lower[0, 0]
    if (lower.diagonal()[1:size] < 100 * rounding).any():  # a term may vary by rounding alone
        return None
    r_factor = _split(centre, lower, size, by_reflections=False)

    def solve(sides: Array) -> Array:
        cholesky.solve(r_factor.lower, sides)
        return sides

    return r_factor if inverse_norm(solve, norms) <= MAX_GRAM_LOSS else None


def inverse_norm(solve: Callable[[Array], Array], norms: Array) -> float:
    """Of a Gram matrix scaled to a unit diagonal, estimated by inverse iteration. `solve` takes rows."""
    vectors = np.sin(np.arange(1.0, 1 + 2 * len(norms)) ** 2).reshape(2, -1)  # fixed, but without a pattern
    with np.errstate(all="ignore"):
        for _ in range(3):
            vectors = solve(vectors * (norms / np.linalg.norm(vectors, axis=1, keepdims=True))) * norms
        return float(np.linalg.norm(vectors, axis=1).max())


def _by_reflections(sums: FirstPass, penalty: Array | None) -> RFactor:
    problem, (centre, upper) = sums.problem, sums.reflected
    d, size = problem.X.shape[1], 1 + len(centre)
    if penalty is not None and penalty.any():
        both = np.stack([upper, np.zeros_like(upper)])
        both[1, range(1, 1 + d), range(1, 1 + d)] = np.sqrt(penalty)
        upper = householder.merge(both, problem.n_jobs)
    if penalty is not None and not penalty.all():
        upper = upper.copy()
        _set_aside_collinear(upper, np.append(0.0, centre[:d]), problem.precision)
    return _split(centre, upper[:size, :size].T, 1 + d, by_reflections=True)


def _set_aside_collinear(upper: Array, centre: Array, precision: float) -> None:
    """Zero the row of each term whose distance from the earlier ones could be mere rounding.

    That distance is the norm of a combination of columns. Each column may be wrong by the `precision` of its
    stored values and by the reflections' error, so no choice of units matters.
    """
    size = len(centre)
    norms = np.hypot.reduce(upper[:size, :size], axis=0)
    noise = (precision + REFLECTION_ERROR) * norms + precision * np.abs(centre) * upper[0, 0]
    roughest = np.maximum.accumulate(np.divide(noise, norms, out=np.zeros(size), where=norms > 0))
    for j in np.flatnonzero(upper.diagonal()[:size] <= np.sqrt(roughest) * norms + noise):  # the suspects
        if not upper[j].any():  # as the row of a collinear indicator is already
            continue
        earlier = upper[:j, j].copy()
        cholesky.substitute_backward(upper[:j, :j].T.copy(), earlier)
        if upper[j, j] <= noise[j] + np.abs(earlier) @ noise[:j]:
            orphan = np.zeros((4, len(upper)))  # what later columns had along this one's direction
            orphan[0, j + 1 :], upper[j] = upper[j, j + 1 :], 0
            householder.absorb(upper, orphan, np.empty(4))
