"""An L1 penalty on more columns than a Hessian can hold."""

import dataclasses

import numpy as np

from ..kernels._compile import Array
from .newton import Point, Progress, Result, Stopping, minimise
from .objective import Objective

FIRST_WORKING_SET = 200
MAX_HESSIAN_SIZE = 1000  # of a working set; a larger one is quicker by Hessian-vector products


def minimise_by_working_sets(objective: Objective, point: Point, stopping: Stopping) -> Result:
    """Most of a wide lasso's coefficients are zero. Fit the others, and add those that then want to move."""
    assert objective.lasso is not None
    lasso, n_iter, result, is_rough = objective.lasso, 0, None, True
    working = np.zeros(len(lasso), bool)
    for _ in range(max(1, stopping.max_iter)):
        pressure = np.where(working | (lasso == 0), 0, abs(point.gradient).max(axis=0) / lasso)
        if result is not None and not is_rough and pressure.max() <= 1:
            break
        # Sets only grow once fits are exact, so the loop ends.
        is_rough = is_rough and pressure.max() > 1.05
        working = point.theta.any(axis=0) | (working & (not is_rough)) | (lasso == 0)
        newcomers = np.argsort(-pressure, kind="stable")[: max(FIRST_WORKING_SET, int(working.sum()))]
        working[newcomers[pressure[newcomers] > 0.9]] = True
        part, theta = _restricted(objective, working), np.zeros(point.theta.shape)
        if not part.free.any():
            return Result(point, theta, Progress(0, 0, 0), n_iter, True)
        rule = stopping._replace(tol=max(stopping.tol, 1e-3 * is_rough))
        result = minimise(part, part.at(point.theta[:, working], True), rule)
        theta[:, working] = result.theta
        point, n_iter = objective.at(theta, False), max(n_iter, result.n_iter)
    else:
        result = result and result._replace(converged=False)
    assert result is not None
    return result._replace(point=point, step=np.zeros(point.theta.shape), n_iter=n_iter)


def _restricted(objective: Objective, columns: Array) -> Objective:
    likelihood = objective.likelihood.with_columns(np.flatnonzero(columns[1:]))
    free = objective.free[:, columns]
    ridge, lasso = (None if part is None else part[columns] for part in (objective.ridge, objective.lasso))
    if free.size > MAX_HESSIAN_SIZE:
        return dataclasses.replace(objective, likelihood=likelihood, free=free, ridge=ridge, lasso=lasso)
    free[0, 0] &= len(free) == 1
    return Objective(likelihood, free, ridge, lasso)
