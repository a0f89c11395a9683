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
from .firth import FirthObjective
from .groundwork import MIN_ROWS_PER_COEFFICIENT, MIN_SAMPLE_ROWS, Groundwork
from .likelihood import Derivatives, Likelihood
from .newton import Curvature, Point, Stopping, minimise
from .objective import Objective, WideObjective
from .preconditioner import Preconditioner
from .source import Block, InMemory

# A sample's solution is a few percent from the true one, so more digits of it would be wasted.
SAMPLE_STOPPING = Stopping(tol=1e-2, max_iter=60, ends_exact=False)
EVEN_ROWS_PER_COEFFICIENT = 2  # with so many, counted as if their weights were even, Newton needs no help
# The ratio of the weights grows by the first at each stage, and the second limits the stages to nine.
SPREAD_PER_STAGE, MAX_SPREAD = 30.0, 1e12
STAGE_TOL = 0.1  # a stage only has to start the next
# Up to 24 steps of L-BFGS on an eighth of the rows cost three passes.
ROUGH_STRIDE, ROUGH_STOPPING = 8, Stopping(tol=5e-2, max_iter=3)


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


def null_model(ground: Groundwork) -> tuple[Array, float]:
    """The best intercepts alone, and their loss. Neither takes an offset into account."""
    totals = ground.training.class_totals.tolist()
    mass, has_intercept = sum(totals), ground.columns[0]
    logs = [math.log(max(total / mass, 1e-30) if has_intercept else 1 / len(totals)) for total in totals]
    theta = np.zeros((ground.outputs, len(ground.columns)))
    theta[:, 0] = [log - logs[0] for log in logs[-ground.outputs :]]
    return theta, -math.fsum(map(operator.mul, totals, logs))


def fit_intercepts(ground: Groundwork) -> tuple[Array, float]:
    """The same, with any offset taken into account."""
    theta, loss = null_model(ground)
    if not ground.training.has_offset:
        return theta, loss
    free = np.ones((ground.outputs, 1), bool)
    free[0] = ground.outputs == 1
    objective = Objective(ground.likelihood.with_columns(np.arange(0)), free)
    point = objective.at(theta[:, :1], True)
    if ground.columns[0]:
        point = minimise(objective, point, Stopping(1e-10, 200)).point
    theta[:, :1] = point.theta
    return theta, point.loss


def plain_start(ground: Groundwork, objective: Objective, basis: Basis, warm: Warm | None) -> Start:
    """At the earlier fit, unless the null model is better."""
    null, null_value = null_model(ground)
    if warm is not None:
        point = objective.at(warm.theta(basis, objective.free), True)
        if ground.training.has_offset or isinstance(objective, FirthObjective):
            null_value = objective.at(null, False).value
        if point.value <= null_value:
            return Start(point)
    return Start(objective.at(null, True))


def tempering_stages(ground: Groundwork) -> int:
    """More than 1 if the weights are so uneven that a few rows, too few for the coefficients, hold most."""
    weights = ground.typical_weights
    if weights is None or not weights.any():
        return 1
    weights = np.sort(weights[weights > 0]) / weights.max()
    effective_rows = ground.training.n_rows * weights.mean() ** 2 / np.mean(weights**2)
    if effective_rows > EVEN_ROWS_PER_COEFFICIENT * ground.outputs * len(ground.columns):
        return 1
    spread = weights[-1] / max(weights[len(weights) // 10], 1 / MAX_SPREAD)
    return max(1, math.ceil(math.log(spread, SPREAD_PER_STAGE)))


def tempered_start(ground: Groundwork, objective: Objective, stages: int, stopping: Stopping) -> Start:
    """From fits whose weights grow more uneven by stages.

    A heavy row that is well predicted adds nothing to the Hessian, until a step runs into it and is cut
    short. Meeting such rows one at a time takes hundreds of steps.
    """
    theta, likelihood, weights = np.zeros(objective.free.shape), objective.likelihood, ground.typical_weights
    assert weights is not None
    middle = float(np.median(weights[weights > 0]))
    for stage in range(1, stages):
        source = likelihood.source.changed(functools.partial(_tempered, middle, stage / stages))
        milder = dataclasses.replace(objective, likelihood=Likelihood(source, likelihood.reader))
        result = minimise(milder, milder.at(theta, True), stopping._replace(tol=STAGE_TOL, ends_exact=False))
        if result.ran_off:
            break
        theta = result.point.theta
    return Start(objective.at(theta, True))


def _tempered(middle: float, power: float, block: Block) -> Block:
    return block._replace(
        weights=None if block.weights is None else middle * (block.weights / middle) ** power
    )


def borrowing_start(ground: Groundwork, objective: Objective, warm: Warm | None) -> Start:
    """For a likelihood in the plain basis. Borrows a Hessian where one is at hand."""
    null, null_value = null_model(ground)
    if warm is None and ground.sample is None:
        if ground.gram is None or ground.outputs > 1 or ground.training.has_offset:
            return Start(objective.at(null, True))
        hessian = ground.gram / math.cosh(null[0, 0] / 2) ** 2  # since all rows have the same odds
        return Start(objective.at(null, False)._replace(curvature=objective.curvature(hessian)))

    theta = null if warm is None else warm.theta(ground.plain_basis, objective.free)
    known = warm.derivatives if warm and np.array_equal(warm.signature, ground.signature) else None
    borrowed = None
    if known is None or objective.hessian_cost <= 1:
        theta, borrowed = _on_sample(ground, objective, theta, descend=warm is None)
    elif known.hessian is not None:
        theta, borrowed = objective.step_from(theta, known)
    # Otherwise this is the second fit of a path, and a Hessian of all the rows will serve the rest.
    point = objective.at(theta, borrowed is None)
    if ground.training.has_offset:
        null_value = objective.at(null, False).value
    return Start(point, borrowed) if point.value <= null_value else Start(objective.at(null, True))


def _on_sample(ground: Groundwork, objective: Objective, theta: Array, descend: bool) -> tuple[Array, Any]:
    """The sample's solution if `descend`, else `theta`; and the sample's curvature there."""
    sample, training = ground.sample, ground.training
    if sample is None:
        return theta, None
    # A fraction of a row for each column keeps a level that is rare in the sample from running off.
    extent = np.maximum(sample.likelihood.extent, 1.0)
    prior = 0.01 * sample.stride * training.class_totals.sum() / training.n_rows * extent**2
    ridge = prior if objective.ridge is None else prior + objective.ridge
    rough = dataclasses.replace(objective, likelihood=sample.likelihood, ridge=ridge)
    if descend:
        theta = minimise(rough, rough.at(theta, True), SAMPLE_STOPPING).point.theta
    return theta, rough.at(theta, True).curvature


def start_on_some_rows(ground: Groundwork, objective: WideObjective) -> Point:
    """The first steps from the null model are the least accurate, so they are taken on a few of the rows."""
    (null, null_value), source, n = null_model(ground), ground.training.source, ground.training.n_rows
    if not isinstance(source, InMemory) or n < ROUGH_STRIDE * max(
        MIN_SAMPLE_ROWS, MIN_ROWS_PER_COEFFICIENT * len(ground.columns)
    ):
        return objective.at(null, True)
    codes = source.block.codes
    by_class = np.argsort(codes, kind="stable")
    ranks = np.arange(n) - np.searchsorted(codes[by_class], codes[by_class])
    rows = source.block.take(np.sort(by_class[ranks % ROUGH_STRIDE == 0]))  # every class has one
    rough = dataclasses.replace(  # the whole ridge stays, which keeps so few rows from being overfitted
        objective,
        likelihood=Likelihood(InMemory(rows), ground.likelihood.reader),
        preconditioner=Preconditioner(ground.costs._replace(n_rows=len(rows.codes)), 1, blocks=False),
    )
    try:
        theta = minimise(rough, rough.at(null, True), ROUGH_STOPPING).point.theta
    except CellError:  # the pass over all the rows will report it, at its true row
        theta = null
    point = objective.at(theta, True)
    return point if point.value <= null_value else objective.at(null, True)
