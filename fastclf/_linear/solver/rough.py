"""The first digits of a dense fit with many classes, from passes in float32."""

import copy

import numpy as np

from fastclf._linear.algebra.packing import packing_of
from fastclf.kernels._linear.gram import PANEL_ROWS, rounds
from fastclf.kernels._linear.passes.links import Softmax
from fastclf.kernels._linear.passes.rough_softmax import TILE_WIDTH, sum_rough_gradient
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.simd import aligned_empty
from fastclf.kernels._runtime.threads import run_tasks

from .groundwork import Groundwork
from .likelihood import BlockSums, Likelihood, targets_of
from .newton import NewtonResult, Point, Stopping, minimise
from .objective import WideObjective
from .source import InMemory

ROUGH_TOL, ROUGH_NOISE = 1e-6, 1e-7  # a little above what float32 leaves in a step, and in the objective
MAX_ROUGH_ITERATIONS = 12  # about a hundred passes: a fit that needs more may be held up by their rounding
MIN_PASS_WORK = 2e8  # a shorter pass is not worth a second kernel, and one more pass in float64
MIN_COLUMNS = 100  # with fewer, most of a pass goes on the probabilities
MAX_EXTENT, MAX_WEIGHT = 1e4, 1e10  # of a column of Z, and of the mean weight or its reciprocal


def suits_float32(ground: Groundwork) -> bool:
    """After a first pass. The classes must fill over half of their tile."""
    costs, weight = ground.costs, ground.training.class_totals.sum() / ground.training.n_rows
    if not (costs.in_memory and isinstance(costs.typical, np.ndarray)):
        return False
    pays = 2 * costs.outputs > TILE_WIDTH and costs.size > MIN_COLUMNS and costs.of_pass() > MIN_PASS_WORK
    return pays and ground.likelihood.extent.max() < MAX_EXTENT and 1 / MAX_WEIGHT < weight < MAX_WEIGHT


def minimise_roughly_first(objective: WideObjective, point: Point, stopping: Stopping) -> NewtonResult:
    """Whether the fit has converged is then judged in float64."""
    rough = copy.copy(objective)  # which shares the preconditioner and the secants
    rough.likelihood = RoughLikelihood(objective.likelihood)
    iterations = min(stopping.max_iter, MAX_ROUGH_ITERATIONS)
    first = minimise(rough, point, Stopping(max(stopping.tol, ROUGH_TOL), iterations, noise=ROUGH_NOISE))
    if first.point is not point:
        point = objective.at(first.point.theta, True)
    last = minimise(objective, point, stopping._replace(max_iter=stopping.max_iter - first.n_iter))
    return last._replace(n_iter=first.n_iter + last.n_iter)


class RoughLikelihood(Likelihood):
    """For dense rows in memory, which `surveyed` has checked. It forms no Hessian."""

    def __init__(self, surveyed: Likelihood) -> None:
        super().__init__(surveyed.source, surveyed.reader)
        self.extent, self.totals = surveyed.extent, surveyed.totals

    def sums(self, theta: Array, pairs: Array, keep: bool = False) -> BlockSums:
        assert isinstance(self.source, InMemory) and not len(pairs)
        block, reader, classes = self.source.block, self.reader, len(theta)
        (n, d), packing = block.matrix.shape, packing_of(block.matrix)
        model, work = Softmax(packing.pack(theta)), packing.row_work(classes, 0)
        slopes = aligned_empty((d, -(-classes // TILE_WIDTH) * TILE_WIDTH), np.float32)
        slopes[:, :classes], slopes[:, classes:] = theta[:, 1:].T, 0
        splits = list(rounds(n, work, model.coef.nbytes))
        losses, gradients = np.zeros(splits[0].tasks), np.zeros((splits[0].tasks, *model.coef.shape))
        states = np.empty((-(-n // PANEL_ROWS), classes + 1, PANEL_ROWS))
        design, targets = packing.design(block.matrix, reader.centre, reader.gain), targets_of(block, classes)
        for split in splits:
            args = (split, design, targets, model, slopes, losses, gradients, states)
            run_tasks(sum_rough_gradient, split.tasks, args, work=n * work / 8, n_jobs=reader.n_jobs)
        gradient = packing.unpack(gradients.sum(axis=0))
        return BlockSums(
            float(losses.sum()), gradient, np.empty(0), self.extent, self.totals, states, packing
        )
