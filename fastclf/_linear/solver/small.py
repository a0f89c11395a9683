"""A head start for tiny fits, where the Python of each iteration would be the cost."""

import numpy as np

from fastclf._linear.algebra.packing import DensePacking
from fastclf.kernels._linear.newton import Limits, minimise_from_python, new_workspace
from fastclf.kernels._linear.passes.links import Binary
from fastclf.kernels._linear.vectors import symmetric

from .basis import WELL_CONDITIONED
from .likelihood import Derivatives, is_usable, targets_of
from .newton import NewtonResult, Stopping, minimise
from .objective import Objective
from .penalty import Penalty
from .shared_state import SharedState
from .source import InMemory
from .start import null_model

MAX_STEPS = 12  # Newton's method takes more only where the classes are nearly separated
CLOSE = 1e-8  # a decrement from which one step reaches rounding error


def fit_small(
    shared: SharedState, penalty: Penalty, stopping: Stopping
) -> tuple[Objective, NewtonResult] | None:
    """The minimum in the plain basis, or None at any difficulty."""
    source, size = shared.training.source, len(shared.columns)
    assert isinstance(source, InMemory)
    block, likelihood, packing = source.block, shared.likelihood, DensePacking(size - 1)
    standardiser, ridge = likelihood.standardiser, shared.strengths(penalty)[0]
    model = Binary(packing.pack(null_model(shared)[0]))
    work = new_workspace(size, packing.width)
    steps = minimise_from_python(
        packing.design(block.matrix, standardiser.centre, standardiser.gain),
        targets_of(block, 1),
        model,
        np.zeros(size) if ridge is None else ridge,
        Limits(1 + min(MAX_STEPS, stopping.max_iter), min(stopping.tol, CLOSE), np.inf, WELL_CONDITIONED),
        work,
    )
    sums = work.sums
    if steps < 0 or not is_usable(standardiser, sums.extent[0, :size]):
        return None
    likelihood.extent, likelihood.totals = sums.extent[0, :size], sums.totals[0, 0, :size]
    objective = Objective(likelihood, shared.columns[None].copy(), ridge)
    found = Derivatives(float(sums.loss[0]), sums.gradient[0, :, :size], symmetric(sums.grams[0, 0], size))
    rest = stopping._replace(max_iter=stopping.max_iter - steps)
    result = minimise(objective, objective.point(packing.unpack(model.coef), found), rest)
    if not (result.converged and (penalty.shrinks or result.is_finite_minimum)):
        return None
    return objective, result._replace(n_iter=steps + result.n_iter)
