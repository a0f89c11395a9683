"""Maximum likelihood where there may be no finite maximum.

A *comparison* is a row against one of the classes that it does not belong to, and its *margin* is the score
of the row's own class less the score of that one. The classes are separated if some direction raises a margin
and lowers none (Albert and Anderson). Along it, those comparisons drop out of the likelihood; what remains is
the *limit*.

Both verdicts rest on a proof: a direction that is checked against every comparison, or a Newton step that is
short enough (`NewtonResult.is_finite_minimum`). An ordinary fit ends with the second, so it never comes here.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.matrices import dense
from fastclf._linear.algebra.bordered import Bordered
from fastclf._linear.algebra.cholesky import restrict
from fastclf.kernels._runtime.compile import Array

from .likelihood import Likelihood, Standardiser
from .newton import Curvature, NewtonResult, Point, Progress, Stopping, minimise
from .objective import Objective
from .source import Block

# A comparison may be separated if its odds are 8,000 to 1, or if Newton's step, which adds about 1 to a
# separated margin, adds a fair part of that.
WON_MARGIN, RISING_MARGIN = 9.0, 0.25
FINAL_MARGIN = 25.0  # the coefficients go far enough to leave separated comparisons a probability of 1e-11
DECIDED = 1e9  # the offset that takes a comparison out of the likelihood
FLAT = 1e-13  # an eigenvalue of a correlation matrix that counts as zero, relative to the largest
FLAT_LEVELS = 1e-11  # the same for codes, whose sums are taken one row at a time
MARGIN_NOISE = 1e-10  # relative to the sizes of the row and the direction
FEW_ITERATIONS = 20  # a fit that max_iter stops sooner than this is left where it stopped
COMPARISONS_PER_ROUND, MAX_ROUNDS = 400, 60  # these bound the size of the linear programmes


class Maximum(NamedTuple):
    theta: Array
    objective: Objective  # of the limit
    result: NewtonResult  # of fitting the limit
    unbounded: Array  # (count, outputs, size): a basis for the directions of unbounded ascent


def maximise(
    objective: Objective, start: Point, stopping: Stopping, borrowed: Curvature | None = None
) -> Maximum:
    """The maximum of an unpenalised likelihood of full rank, or a finite point that is close to its limit."""
    result = minimise(objective, start, stopping, borrowed)
    is_cut_short = (
        not (result.converged or result.diverged) and stopping.max_iter <= result.n_iter < FEW_ITERATIONS
    )
    found = None if result.is_finite_minimum or is_cut_short else _find_direction(objective, result)
    if found is None and result.diverged:
        rest = stopping._replace(max_iter=stopping.max_iter - result.n_iter, negligible_loss=None)
        further = minimise(objective, result.point, rest)
        result = further._replace(n_iter=result.n_iter + further.n_iter)
        found = None if result.is_finite_minimum else _find_direction(objective, result)
    if found is None:
        return Maximum(result.theta, objective, result, np.empty((0, *objective.free.shape)))

    direction, flat = found
    likelihood, theta = objective.likelihood, result.point.theta
    decide = functools.partial(_without_separated, likelihood.standardiser, direction)
    remaining = Likelihood(likelihood.source.changed(decide), likelihood.standardiser)
    limit = maximise_limit(dataclasses.replace(objective, likelihood=remaining), flat, theta, stopping)
    needs = functools.partial(distance_needed, likelihood.standardiser, direction, limit.theta)
    return Maximum(
        limit.theta + max(likelihood.pieces().map(needs)) * direction,
        limit.objective,
        limit.result._replace(n_iter=result.n_iter + limit.result.n_iter),
        np.concatenate([flat, limit.unbounded]),
    )


def maximise_limit(objective: Objective, flat: Array, theta: Array, stopping: Stopping) -> Maximum:
    """From `theta`, where the objective lacks the separated comparisons and is constant along `flat`."""
    objective = dataclasses.replace(objective, free=_identified(objective.free, flat))
    if objective.free.any():
        return maximise(objective, objective.at(theta, True), stopping)
    result = NewtonResult(objective.at(theta, False), np.zeros(theta.shape), Progress(0, 0, 0), 0, True)
    return Maximum(theta, objective, result, flat[:0])


def _margins(block: Block, scores: Array) -> Array:
    """(rows, classes), from scores (rows, outputs)."""
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return np.take_along_axis(scores, block.codes[:, None], axis=1) - scores


def _comparisons(block: Block, outputs: int) -> tuple[Array, Array]:
    """A mask (rows, classes) of the comparisons that count, and the margins that the offset gives them."""
    counted = np.arange(max(2, outputs)) != block.codes[:, None]
    if block.weights is not None:
        counted &= block.weights[:, None] > 0
    head_start = np.zeros(counted.shape) if block.offset is None else _margins(block, block.offset)
    return counted & (head_start < DECIDED / 2), head_start


def _deciding(comparisons: Array, outputs: int) -> Array:
    """The offset that decides these comparisons."""
    lowered = np.where(comparisons, -DECIDED, 0.0)
    return lowered[:, 1:] - lowered[:, :1] if outputs == 1 else lowered


def _clear_margins(block: Block, Z: Array, direction: Array) -> Array:
    """Relative to the size of each row, and exactly 0 where they are no more than rounding."""
    margins = _margins(block, Z @ direction.T) / (abs(Z) @ np.ones(Z.shape[1]))[:, None]
    return np.where(abs(margins) > MARGIN_NOISE * abs(direction).max(), margins, 0.0)


def _offsets(standardiser: Standardiser, offset_of: Callable[[Block, Any], Array], block: Block) -> Array:
    """`offset_of(piece, Z)` for all of a block, whose own Z might not fit in memory."""
    pieces = block.pieces(1 + len(standardiser.gain))
    offsets = [offset_of(piece, standardiser.explicit(piece.matrix)) for piece in pieces]
    return np.concatenate(offsets) if offsets else np.empty((0, 1))


def _without_separated(standardiser: Standardiser, direction: Array, block: Block) -> Block:
    def offset_of(piece: Block, Z: Any) -> Array:
        separated = _clear_margins(piece, Z, direction) > 0
        offset = _deciding(separated & _comparisons(piece, len(direction))[0], len(direction))
        return offset if piece.offset is None else offset + piece.offset

    return block._replace(offset=_offsets(standardiser, offset_of, block))


def distance_needed(standardiser: Standardiser, direction: Array, theta: Array, block: Block) -> float:
    Z, (counted, head_start) = standardiser.explicit(block.matrix), _comparisons(block, len(theta))
    separated = counted & (_clear_margins(block, Z, direction) > 0)
    shortfall = FINAL_MARGIN - head_start - _margins(block, Z @ theta.T)
    return float(np.max(shortfall[separated] / _margins(block, Z @ direction.T)[separated], initial=0))


def _only_close_comparisons(standardiser: Standardiser, theta: Array, step: Array, block: Block) -> Block:
    """At zero coefficients, its Hessian is flat in just the directions that move no close comparison."""

    def offset_of(piece: Block, Z: Any) -> Array:
        counted, head_start = _comparisons(piece, len(theta))
        is_won = head_start + _margins(piece, Z @ theta.T) > WON_MARGIN
        is_rising = _margins(piece, Z @ step.T) > RISING_MARGIN
        dropped = (~counted | is_won | is_rising) & (np.arange(counted.shape[1]) != piece.codes[:, None])
        return _deciding(dropped, len(theta))

    return block._replace(weights=None, offset=_offsets(standardiser, offset_of, block))


def flat_directions(gram: Array | Bordered, free: Array) -> Array:
    """Orthonormal columns that span the null space, in the free coefficients."""
    if isinstance(gram, Bordered):
        flat = gram.null_space(free.ravel(), FLAT_LEVELS)[:, free.ravel()].T
        shared = np.count_nonzero(flat, axis=0) > 1  # the others, which may be thousands, are single levels
        flat[:, ~shared], flat[:, shared] = flat[:, ~shared] != 0, np.linalg.qr(flat[:, shared])[0]
        return flat
    gram = restrict(gram, free)
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(gram / np.outer(scale, scale))
    return np.linalg.qr(vectors[:, values <= FLAT * max(1.0, values[-1])] / scale[:, None])[0]


def spread(vectors: Array, free: Array) -> Array:
    """From the free coefficients to all. A part that is only rounding becomes 0."""
    full, largest = (
        np.zeros((*vectors.shape[:-1], *free.shape)),
        abs(vectors).max(-1, keepdims=True, initial=0),
    )
    full[..., free] = np.where(abs(vectors) > 1e-12 * largest, vectors, 0)
    return full


def _doubtful_comparisons(
    standardiser: Standardiser, direction: Array, probe: Array, block: Block
) -> tuple[int, Array, Array]:
    """How many comparisons `probe` moves; and the margins and rows of the worst under `direction`."""
    Z, outputs = standardiser.explicit(block.matrix), len(direction)
    movable = _comparisons(block, outputs)[0] & (_clear_margins(block, Z, probe) != 0)
    margins = _clear_margins(block, Z, direction)
    rows, rivals = np.nonzero(movable & (margins <= 0))
    worst = np.argsort(margins[rows, rivals], kind="stable")[:COMPARISONS_PER_ROUND]
    rows, rivals, classes = rows[worst], rivals[worst], np.eye(max(2, outputs))[:, -outputs:]
    chosen = dense(Z[rows])
    vectors = (classes[block.codes[rows]] - classes[rivals])[:, :, None] * chosen[:, None, :]
    return int(movable.sum()), margins[rows, rivals], vectors


def _find_direction(objective: Objective, result: NewtonResult) -> tuple[Array, Array] | None:
    """A separating direction, and a basis for all directions that move only the comparisons which it raises.

    Such a direction must leave alone the comparisons that the fit finds close. The fit's own heading is tried
    first. If that fails some comparisons, a linear programme over those finds a better one, and so on.
    """
    likelihood, free, theta = objective.likelihood, objective.free, result.point.theta
    standardiser, pieces = likelihood.standardiser, likelihood.pieces(len(free))
    close = likelihood.source.lazily(
        functools.partial(_only_close_comparisons, standardiser, theta, result.step)
    )
    gram = Likelihood(close, standardiser).derivatives(np.zeros(theta.shape), True).hessian
    if not np.isfinite(gram.diagonal()).all():
        return None
    flat = flat_directions(gram, free)

    heading, failed = theta[free], np.empty((0, len(flat)))
    for _ in range(MAX_ROUNDS):
        if not flat.size:
            break
        direction = spread(flat @ (flat.T @ heading), free)
        probe = spread(flat @ np.random.default_rng(0).uniform(1, 2, flat.shape[1]), free)  # a generic one
        scan = functools.partial(_doubtful_comparisons, standardiser, direction, probe)
        movable, margins, vectors = 0, np.empty(0), np.empty((0, *free.shape))
        for count, more_margins, more_vectors in pieces.map(scan):
            margins = np.concatenate([margins, more_margins])
            vectors = np.concatenate([vectors, more_vectors])
            worst = np.argsort(margins, kind="stable")[:COMPARISONS_PER_ROUND]
            movable, margins, vectors = movable + count, margins[worst], vectors[worst]
        if not len(margins):
            return (direction, spread(flat.T, free)) if movable else None
        failed = np.concatenate([failed, vectors[:, free]])
        heading, failed, flat = _raise_most(failed, flat)
    return None


def _raise_most(comparisons: Array, flat: Array) -> tuple[Array, Array, Array]:
    """Within `flat`: a direction that raises all it can of these comparisons; those; and what stays flat."""
    from scipy import sparse
    from scipy.linalg import null_space
    from scipy.optimize import linprog

    reduced = comparisons @ flat
    reduced /= np.linalg.norm(reduced, axis=1, keepdims=True)
    count, size = reduced.shape
    # Maximise the sum of min(margin, 1). Since directions can be added and stretched, each ends at 0 or 1.
    solution = linprog(
        np.r_[np.zeros(size), -np.ones(count)],
        A_ub=sparse.hstack([sparse.csr_array(-reduced), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
    ).x
    solution = np.zeros(size + count) if solution is None else solution
    is_raised = solution[size:] > 0.5
    narrower = flat if is_raised.all() else flat @ null_space(reduced[~is_raised], MARGIN_NOISE)
    return flat @ solution[:size], comparisons[is_raised], narrower


def _identified(free: Array, flat: Array) -> Array:
    """`free`, less one coefficient for each flat direction, so that the limit has a single maximum."""
    from scipy.linalg import qr

    fewer, flat = free.copy(), flat.reshape(len(flat), free.size)
    is_single = np.count_nonzero(flat, axis=1) == 1
    fewer.flat[flat[is_single].any(axis=0)] = False
    if count := np.count_nonzero(~is_single):
        fewer.flat[qr(flat[~is_single], mode="r", pivoting=True)[1][:count]] = False
    return fewer
