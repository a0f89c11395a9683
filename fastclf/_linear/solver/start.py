"""Where a fit starts: at the null model, an earlier fit, or the fit of a sample. Only speed depends on it."""

import dataclasses
import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import CellError
from fastclf.kernels._runtime.compile import Array

from .basis import Basis
from .costs import MIN_ROWS_PER_COEFFICIENT, MIN_SAMPLE_ROWS
from .firth import FirthObjective
from .likelihood import Derivatives, Likelihood
from .newton import Curvature, Point, Stopping, minimise
from .objective import Objective, WideObjective
from .preconditioner import Preconditioner
from .shared_state import SharedState
from .source import Block

# A sample's solution is a few percent from the true one, so more digits of it would be wasted.
SAMPLE_STOPPING = Stopping(tol=1e-2, max_iter=60, ends_exact=False)
EVEN_ROWS_PER_COEFFICIENT = 2  # with so many, counted as if their weights were even, Newton needs no help
# The ratio of the weights grows by the first at each stage, and the second limits the stages to nine.
SPREAD_PER_STAGE, MAX_SPREAD = 30.0, 1e12
STAGE_TOL = 0.1  # a stage only has to start the next
# Up to 24 steps of L-BFGS on a seventh of the rows cost about three passes.
LBFGS_STRIDE, LBFGS_STOPPING = 7, Stopping(tol=5e-2, max_iter=3)


class Warm(NamedTuple):
    """What an earlier fit can lend to the next."""

    coefficients: Array  # of the design's columns
    derivatives: Derivatives | None = None  # near there, in the basis of any problem with this signature
    signature: Any = None

    def theta(self, basis: Basis, free: Array) -> Array:
        theta = basis.from_design(self.coefficients)
        return theta - theta[0] * ~free[0] if len(theta) > 1 else theta


class Start(NamedTuple):
    point: Point
    borrowed: Curvature | None = None  # stands in for the point's own, if it has none


def null_model(shared: SharedState) -> tuple[Array, float]:
    """The best intercepts alone, and their loss. Neither takes an offset into account."""
    totals = shared.training.class_totals.tolist()
    mass, has_intercept = sum(totals), shared.columns[0]
    logs = [math.log(max(total / mass, 1e-30) if has_intercept else 1 / len(totals)) for total in totals]
    theta = np.zeros((shared.outputs, len(shared.columns)))
    theta[:, 0] = [log - logs[0] for log in logs[-shared.outputs :]]
    return theta, -math.fsum(map(operator.mul, totals, logs))


def fit_intercepts(shared: SharedState) -> tuple[Array, float]:
    """The same, with any offset taken into account."""
    theta, loss = null_model(shared)
    if not shared.training.has_offset:
        return theta, loss
    free = np.ones((shared.outputs, 1), bool)
    free[0] = shared.outputs == 1
    objective = Objective(shared.likelihood.with_columns(np.arange(0)), free)
    point = objective.at(theta[:, :1], True)
    if shared.columns[0]:
        point = minimise(objective, point, Stopping(1e-10, 200)).point
    theta[:, :1] = point.theta
    return theta, point.loss


def plain_start(shared: SharedState, objective: Objective, basis: Basis, warm: Warm | None) -> Start:
    """At the earlier fit, unless the null model is better."""
    return _unless_null_is_better(shared, objective, warm and warm.theta(basis, objective.free))


def _unless_null_is_better(
    shared: SharedState, objective: Objective, theta: Array | None, borrowed: Curvature | None = None
) -> Start:
    null, null_value = null_model(shared)
    null = objective.feasible(null)
    if theta is not None:
        point = objective.at(objective.feasible(theta), borrowed is None)
        if shared.training.has_offset or null[:, 1:].any() or isinstance(objective, FirthObjective):
            null_value = objective.at(null, False).value
        if point.value <= null_value:
            return Start(point, borrowed)
    return Start(objective.at(null, True))


def tempering_stages(shared: SharedState) -> int:
    """More than 1 if the weights are so uneven that a few rows, too few for the coefficients, hold most."""
    weights = shared.typical_weights
    if weights is None or not weights.any():
        return 1
    weights = np.sort(weights[weights > 0]) / weights.max()
    effective_rows = shared.training.n_rows * weights.mean() ** 2 / np.mean(weights**2)
    if effective_rows > EVEN_ROWS_PER_COEFFICIENT * shared.outputs * len(shared.columns):
        return 1
    spread = weights[-1] / max(weights[len(weights) // 10], 1 / MAX_SPREAD)
    return max(1, math.ceil(math.log(spread, SPREAD_PER_STAGE)))


def tempered_start(shared: SharedState, objective: Objective, stages: int, stopping: Stopping) -> Start:
    """From fits whose weights grow more uneven by stages.

    A heavy row that is well predicted adds nothing to the Hessian, until a step runs into it and is cut
    short. Meeting such rows one at a time takes hundreds of steps.
    """
    theta, likelihood, weights = np.zeros(objective.free.shape), objective.likelihood, shared.typical_weights
    assert weights is not None
    middle = float(np.median(weights[weights > 0]))
    for stage in range(1, stages):
        source = likelihood.source.changed(functools.partial(_tempered, middle, stage / stages))
        milder = dataclasses.replace(objective, likelihood=Likelihood(source, likelihood.standardiser))
        result = minimise(milder, milder.at(theta, True), stopping._replace(tol=STAGE_TOL, ends_exact=False))
        if result.diverged:
            break
        theta = result.point.theta
    return Start(objective.at(theta, True))


def _tempered(middle: float, power: float, block: Block) -> Block:
    return block._replace(
        weights=None if block.weights is None else middle * (block.weights / middle) ** power
    )


def borrowing_start(shared: SharedState, objective: Objective, warm: Warm | None) -> Start:
    """For a likelihood in the plain basis. Borrows a Hessian where one is at hand."""
    null = objective.feasible(null_model(shared)[0])
    if warm is None and shared.sample is None:
        if shared.gram is None or shared.outputs > 1 or shared.training.has_offset or null[:, 1:].any():
            return Start(objective.at(null, True))
        hessian = shared.gram / math.cosh(null[0, 0] / 2) ** 2  # since all rows have the same odds
        return Start(objective.at(null, False)._replace(curvature=objective.curvature(hessian)))

    theta = null if warm is None else objective.feasible(warm.theta(shared.plain_basis, objective.free))
    known = warm.derivatives if warm and np.array_equal(warm.signature, shared.signature) else None
    borrowed = None
    if known is not None and objective.hessian_cost > 1:
        # Without a Hessian this is the second fit of a path, and one of all the rows will serve the rest.
        theta, borrowed = (theta, None) if known.hessian is None else objective.step_from(theta, known)
    elif (sample := shared.sample) is not None:
        # A fraction of a row for each column keeps a level that is rare in the sample from diverging.
        weight = sample.stride * shared.training.class_totals.sum() / shared.training.n_rows
        prior = 0.01 * weight * np.maximum(sample.likelihood.extent, 1.0) ** 2
        ridge = prior if objective.ridge is None else prior + objective.ridge
        on_sample = dataclasses.replace(objective, likelihood=sample.likelihood, ridge=ridge)
        theta = theta if warm else _fit_sample(on_sample, theta, SAMPLE_STOPPING)
        borrowed = on_sample.at(theta, True).curvature
    return _unless_null_is_better(shared, objective, theta, borrowed)


def lbfgs_start(shared: SharedState, objective: WideObjective) -> Start:
    """The first steps from the null model are the least accurate, so they are taken on a sample."""
    costs, theta = shared.costs._replace(n_rows=shared.costs.n_rows // LBFGS_STRIDE), None
    is_large = costs.in_memory and costs.n_rows >= max(MIN_SAMPLE_ROWS, MIN_ROWS_PER_COEFFICIENT * costs.size)
    if is_large and (likelihood := shared.subsample(LBFGS_STRIDE, 1)):
        on_sample = dataclasses.replace(  # a stronger ridge keeps so few rows from being overfitted
            objective,
            likelihood=likelihood,
            ridge=None if objective.ridge is None else LBFGS_STRIDE * objective.ridge,
            preconditioner=Preconditioner(costs, 1, blocks=False),
        )
        theta = _fit_sample(on_sample, null_model(shared)[0], LBFGS_STOPPING)
    return _unless_null_is_better(shared, objective, theta)


def _fit_sample(on_sample: Objective, theta: Array, stopping: Stopping) -> Array:
    try:
        return minimise(on_sample, on_sample.at(theta, True), stopping).point.theta
    except CellError:  # the pass over all the rows will report it, at its true row
        return theta
