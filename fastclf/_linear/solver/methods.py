"""The ways to solve a problem. Each chooses a basis, an objective and a start for the one Newton loop."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels._runtime.compile import Array

from .basis import Basis
from .coordinates import CoordinateObjective
from .firth import FirthObjective
from .newton import NewtonResult, Point, Stopping, minimise
from .objective import Objective, WideObjective
from .one_outcome import OneOutcomeLevels
from .penalty import Penalty
from .preconditioner import Preconditioner
from .separation import Maximum, maximise
from .shared_state import SharedState
from .small import fit_small
from .source import InMemory
from .sparse_softmax import SparseSoftmax
from .start import (
    Start,
    Warm,
    borrowing_start,
    lbfgs_start,
    null_model,
    plain_start,
    tempered_start,
    tempering_stages,
)

QUASI_NEWTON_STEPS = 160  # a fit that needs more is ill conditioned, and goes on by conjugate gradients
BOUND_ROUNDING = 1e-12
MOSTLY_USED = 0.9  # of the columns: leaving out fewer empty ones does not repay a copy of the rows


class Solution(NamedTuple):
    theta: Array  # in the basis
    basis: Basis
    objective: Objective  # under separation, that of the limit
    result: NewtonResult
    unbounded: Array  # (count, outputs, size): the directions in which the likelihood rises without end
    awaits_hessian: bool = False  # whether standard errors are due, but their Hessian was put off
    n_omitted: int = 0  # the last terms, which are collinear, and have no place in the arrays above
    one_outcome: Array | None = None  # a mask of the levels that diverge because their rows have one class
    at_limit: Array | None = None  # a mask of the coefficients that are at a bound

    @property
    def coefficients(self) -> Array:
        """Of the design's columns. What the objective leaves open is made to sum to zero over the classes."""
        theta = self.basis.to_design(self.theta)
        if len(theta) > 1:
            columns = slice(None) if self.objective.lasso is None else slice(1)
            theta[:, columns] -= theta[:, columns].mean(axis=0)
        return np.pad(theta, ((0, 0), (0, self.n_omitted))) if self.n_omitted else theta


def finite(basis: Basis, objective: Objective, result: NewtonResult) -> Solution:
    """A solution with no direction of unbounded ascent."""
    return Solution(result.theta, basis, objective, result, np.empty((0, *objective.free.shape)))


def hessian_objective(shared: SharedState, penalty: Penalty) -> tuple[Objective, Basis]:
    ridge, lasso = shared.strengths(penalty)
    basis = shared.plain_basis if penalty.has_lasso else shared.conditioned_basis(ridge)
    free = np.tile(basis.kept, (shared.outputs, 1))
    if shared.outputs > 1:
        free[0, : len(basis.kept) if lasso is None else 1] = False
    if not free.any():
        raise ValueError("Every column of X is zero and there is no intercept: nothing can be fitted.")
    likelihood = basis.apply(shared.likelihood)
    if penalty.firth:
        return FirthObjective(likelihood, free), basis
    cost = shared.costs.hessian_in_passes if basis.rotation is None else 1.0
    return Objective(likelihood, free, basis.apply_to_ridge(ridge), lasso, cost), basis


def compiled_newton(
    shared: SharedState, penalty: Penalty, warm: Warm | None, stopping: Stopping
) -> Solution | None:
    found = fit_small(shared, penalty, stopping)
    return found and finite(shared.plain_basis, *found)


def newton(shared: SharedState, penalty: Penalty, warm: Warm | None, stopping: Stopping) -> Solution:
    objective, basis = hessian_objective(shared, penalty)
    is_likelihood = penalty.is_none
    if is_likelihood and stopping.max_iter and (levels := OneOutcomeLevels.find(shared, objective)):
        maximum = levels.maximise(objective, null_model(shared)[0], stopping)
        return _of_maximum(maximum, basis)._replace(one_outcome=levels.signs != 0)
    if stopping.max_iter == 0 and warm is None:
        start = Start(objective.at(np.zeros(objective.free.shape), True))
    elif warm is None and not penalty.firth and (stages := tempering_stages(shared)) > 1:
        start = tempered_start(shared, objective, stages, stopping)
    elif penalty.firth or basis.rotation is not None:
        start = plain_start(shared, objective, basis, warm)
    else:
        start = borrowing_start(shared, objective, warm)
    if not is_likelihood:
        return finite(basis, objective, minimise(objective, start.point, stopping, start.borrowed))
    return _of_maximum(maximise(objective, start.point, stopping, start.borrowed), basis)


def _of_maximum(maximum: Maximum, basis: Basis) -> Solution:
    return Solution(maximum.theta, basis, maximum.objective, maximum.result, maximum.unbounded)


def bounded_newton(shared: SharedState, penalty: Penalty, warm: Warm | None, stopping: Stopping) -> Solution:
    """For two classes. A rotation would mix the bounds of the columns, so there is none."""
    (ridge, lasso), box = shared.strengths(penalty), shared.box
    assert box is not None
    basis = shared.plain_basis if penalty.shrinks else shared.conditioned_basis(None)._replace(rotation=None)
    free, cost = basis.kept[None], shared.costs.hessian_in_passes
    within = Objective(
        shared.likelihood, free, ridge, np.zeros(free.size) if lasso is None else lasso, cost, box
    )
    start = borrowing_start(shared, within, warm)
    result = minimise(within, start.point, stopping, start.borrowed)
    # A step to a bound arrives there but for rounding.
    is_at = np.isfinite(box) & (abs(result.theta - box) <= BOUND_ROUNDING * abs(box))
    at_limit = is_at.any(axis=0) & basis.kept
    solution = finite(basis, within, result)
    if lasso is None and (stopping.ends_exact or result.diverged) and (free & ~at_limit).any():
        inside = Objective(shared.likelihood, free & ~at_limit, ridge, None, cost)
        # The last step may yet be moving a coefficient to its bound, or the last Hessian be an old one.
        is_known = result.point.curvature is not None and not result.step[0, at_limit].any()
        known = within.without_penalty(result.point)
        point = inside.point(result.point.theta, known) if is_known else inside.at(result.theta, True)
        rest = stopping._replace(max_iter=max(0, stopping.max_iter - result.n_iter))
        if penalty.shrinks:
            solution = finite(basis, inside, minimise(inside, point, rest))
        else:
            solution = _of_maximum(maximise(inside, point, rest), basis)
        solution = solution._replace(
            result=solution.result._replace(n_iter=result.n_iter + solution.result.n_iter)
        )
    theta = within.feasible(np.where(is_at[0], box[0], np.where(is_at[1], box[1], solution.theta)))
    if len(solution.unbounded) and (theta != solution.theta)[:, ~at_limit].any():
        raise ValueError("The classes are separated, up to one of the bounds. Fit with a penalty.")
    return solution._replace(theta=theta, at_limit=at_limit)


def newton_cg(
    shared: SharedState, penalty: Penalty, warm: Warm | None, stopping: Stopping, lbfgs_steps: int = 0
) -> Solution:
    basis = shared.plain_basis
    objective = WideObjective(
        shared.likelihood,
        np.tile(basis.kept, (shared.outputs, 1)),
        *shared.strengths(penalty),
        tol=stopping.tol,
        preconditioner=Preconditioner(shared.costs, basis.standardiser.n_jobs),
        quasi_newton_steps=lbfgs_steps,
    )
    if stopping.max_iter == 0 and warm is None:
        point = objective.at(np.zeros(objective.free.shape), True)
    elif lbfgs_steps and warm is None:
        point = lbfgs_start(shared, objective).point
    else:
        point = plain_start(shared, objective, basis, warm).point
    if penalty.shrinks:
        return finite(basis, objective, minimise(objective, point, stopping))
    return finite(basis, objective, _minimise_or_diverge(shared, objective, point, stopping))


def lbfgs(shared: SharedState, penalty: Penalty, warm: Warm | None, stopping: Stopping) -> Solution:
    return newton_cg(shared, penalty, warm, stopping, QUASI_NEWTON_STEPS)


def _minimise_or_diverge(
    shared: SharedState, objective: Objective, point: Point, stopping: Stopping
) -> NewtonResult:
    """Once all rows together lose less than one does at even odds, each is on its own side.

    Doubling the coefficients then beats Newton's steps, which add only 1 to the margins.
    """
    even_odds = math.log(2) * shared.training.class_totals.sum() / shared.training.n_rows

    def stretched(point: Point) -> Point:
        if point.loss >= even_odds:
            return point
        doubled = objective.at(2 * point.theta, True)
        return doubled if doubled.value < point.value else point  # uneven weights or an offset may forbid it

    result = minimise(objective, point, stopping, revise=stretched)
    if result.point.loss >= (stopping.negligible_loss or 0):
        return result
    # In the loss's exponential tail the decrement is 1, however short a stale preconditioner makes the step.
    return result._replace(converged=False, diverged=True, progress=result.progress._replace(decrement=1.0))


def sparse_newton_cg(
    shared: SharedState, penalty: Penalty, warm: Warm | None, stopping: Stopping
) -> Solution:
    """For an L2 penalty, more than two classes, and sparse rows in memory. Empty columns get slopes of 0."""
    basis, classes, source = shared.plain_basis, shared.outputs, shared.training.source
    free, (ridge, _) = np.tile(basis.kept, (classes, 1)), shared.strengths(penalty)
    assert ridge is not None and isinstance(source, InMemory)
    block: Any = source.block
    used = np.append(True, np.bincount(block.matrix.indices, minlength=len(ridge) - 1) > 0)
    if used.mean() > MOSTLY_USED or not used[1:].any():
        used[:] = True
    else:
        block = block._replace(matrix=block.matrix[:, used[1:]])
    function = SparseSoftmax(
        block, classes, ridge[used], bool(basis.kept[0]), stopping.tol, basis.standardiser.n_jobs
    )
    starts = [null_model(shared)[0], *([] if warm is None else [warm.theta(basis, free)])]
    start = min(
        (function.at(function.padded(theta[:, used]), True) for theta in starts),
        key=lambda point: point.value,
    )
    result = minimise(function, start, stopping)
    theta, gradient, step = wholes = [np.zeros(free.shape) for _ in range(3)]
    for whole, part in zip(wholes, (result.point.theta, result.point.gradient, result.step), strict=True):
        whole[:, used] = part[:classes]
    result = result._replace(point=Point(theta, result.point.loss, result.point.value, gradient), step=step)
    return finite(basis, Objective(shared.likelihood, free, ridge), result)


def coordinate_descent(
    shared: SharedState, penalty: Penalty, warm: Warm | None, stopping: Stopping
) -> Solution:
    """For a lasso, two classes, and sparse rows in memory."""
    basis, columns = shared.plain_basis, shared.by_column
    objective = CoordinateObjective(
        shared.likelihood, basis.kept[None], *shared.strengths(penalty), columns=columns, tol=stopping.tol
    )
    result = minimise(objective, plain_start(shared, objective, basis, warm).point, stopping)
    converged = result.converged and result.point.curvature.is_solved
    return finite(basis, objective, result._replace(converged=converged))
