"""From rows and a penalty to coefficients: chooses the method, and when it stops."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._input.arrays import is_sparse
from .._memory import require_memory
from ..kernels._compile import Array
from .basis import Basis
from .costs import CHEAP_WORK
from .groundwork import Groundwork, Training
from .methods import (
    Solution,
    by_sparse_softmax,
    by_working_sets,
    hessian_objective,
    with_hessian,
    without_hessian,
)
from .newton import Stopping, minimise
from .objective import Objective
from .penalty import Penalty
from .start import Warm, null_model
from .working_sets import WorkingSets

__all__ = ["MAX_PENALISED_SIZE", "MAX_UNPENALISED_SIZE", "Problem", "Solution", "Training", "Warm"]

# The most coefficients that get standard errors. Without a penalty, more depends on having a Hessian.
MAX_PENALISED_SIZE, MAX_UNPENALISED_SIZE = 2000, 5000
WORKING_SET_PASSES = (
    10  # about what a lasso spends on finding its columns, so a cheaper Hessian takes them all
)


class Problem:
    """Fits the same rows under any number of penalties.

    `penalty_scale` is the unit, for each term, in which a penalty acts; None promises no penalty.
    """

    def __init__(
        self,
        training: Training,
        has_intercept: bool,
        penalty_scale: Array | None,
        stopping: Stopping,
        n_jobs: int | None,
    ) -> None:
        self.training, self._stopping = training, stopping
        classes = len(training.class_totals)
        limit = MAX_UNPENALISED_SIZE if penalty_scale is None else MAX_PENALISED_SIZE
        self.is_wide = (classes - 1) * training.n_terms > limit
        count = (1 if classes == 2 else classes) * (1 + training.n_terms)
        require_memory(8 * 20 * count, f"Fitting {count:,} coefficients", "Use fewer.")
        self._ground = Groundwork(training, has_intercept, penalty_scale, n_jobs)

    def objective(self, penalty: Penalty) -> tuple[Objective, Basis]:
        """The one that has a Hessian."""
        return hessian_objective(self._ground, penalty)

    def null_loss(self) -> float:
        ground = self._ground
        theta, loss = null_model(ground)
        if not self.training.has_offset:
            return loss
        free = np.ones((ground.outputs, 1), bool)
        free[0] = ground.outputs == 1
        objective = Objective(ground.likelihood.with_columns(np.arange(0)), free)
        point = objective.at(theta[:, :1], True)
        return (
            minimise(objective, point, Stopping(1e-10, 200)).point.loss if ground.columns[0] else point.loss
        )

    def warm_start(self, solution: Solution) -> Warm:
        is_plain = solution.basis.rotation is None and not len(solution.unbounded)
        derivatives = solution.objective.without_penalty(solution.result.point) if is_plain else None
        return Warm(solution.coefficients, derivatives, self._ground.signature)

    def _stopping_for(self, penalty: Penalty) -> Stopping:
        tol, max_iter, ends_exact, _ = self._stopping
        may_separate = not penalty.shrinks and not penalty.firth
        return Stopping(
            tol * 1e-3 if self._ground.costs.is_cheap else tol,
            max_iter,
            ends_exact and not penalty.has_lasso,
            1e-9 * self.training.class_totals.sum() if may_separate else None,
        )

    def _suits_working_sets(self, penalty: Penalty) -> bool:
        if not penalty.has_lasso or self._stopping.max_iter == 0:
            return False
        costs = self._ground.costs
        if not costs.in_memory:  # each step on a few columns would still read them all
            return self.is_wide
        return self.is_wide or costs.of_hessian > WORKING_SET_PASSES * (costs.of_pass() + CHEAP_WORK)

    def _method(self, penalty: Penalty) -> Callable[[Groundwork, Penalty, Warm | None, Stopping], Solution]:
        costs = self._ground.costs
        if not self.is_wide:
            return with_hessian
        is_sparse_softmax = costs.in_memory and costs.outputs > 1 and is_sparse(costs.typical)
        return (
            by_sparse_softmax
            if is_sparse_softmax and penalty.shrinks and self._stopping.max_iter
            else without_hessian
        )

    def solve(self, penalty: Penalty, warm: Warm | None = None) -> Solution:
        return next(self.path([penalty], warm))

    def path(self, penalties: Iterable[Penalty], warm: Warm | None = None) -> Iterator[Solution]:
        """The solutions in turn, each starting from the last. Strong penalties should come first."""
        sets = solution = None
        for penalty in penalties:
            stopping = self._stopping_for(penalty)
            with np.errstate(over="ignore", invalid="ignore", under="ignore", divide="ignore"):
                if solution is not None and not (sets and penalty.has_lasso):
                    sets, warm = None, self.warm_start(solution)
                if self._suits_working_sets(penalty):
                    sets = sets or WorkingSets(self._ground, warm)
                    solution = by_working_sets(sets, penalty, stopping)
                else:
                    solution = self._method(penalty)(self._ground, penalty, warm, stopping)
            yield solution
