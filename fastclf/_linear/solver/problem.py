"""From rows and a penalty to coefficients: chooses the method, and when it stops."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import is_sparse
from fastclf._core.coded import transposed_product
from fastclf._core.memory import require_memory
from fastclf.kernels._runtime.compile import Array

from .basis import Basis
from .costs import CHEAP_WORK
from .groundwork import Groundwork, Training
from .kept_rows import kept_copy, rows_are_small
from .likelihood import Derivatives
from .methods import (
    Solution,
    by_coordinates,
    by_working_sets,
    hessian_objective,
    with_hessian,
    without_hessian,
)
from .narrowing import narrowed
from .newton import Stopping
from .objective import Objective
from .penalty import Penalty
from .row_space import RowSpace, separating_start, suits_row_space
from .screening import null_gradient
from .source import Block, InMemory
from .start import Warm, fit_intercepts
from .working_sets import WorkingSets

__all__ = ["MAX_PENALISED_SIZE", "MAX_UNPENALISED_SIZE", "Problem", "Solution", "Training", "Warm"]

# The most coefficients that get standard errors. Without a penalty, more depends on having a Hessian.
MAX_PENALISED_SIZE, MAX_UNPENALISED_SIZE = 2000, 5000

# What other methods spend in all, in passes: a Hessian that costs less than this is formed from the start.
WORKING_SET_PASSES, FEW_ROWS_SET_PASSES, PRODUCT_PASSES = 10, 3, 15
PATH_REUSE = 4  # the fits of a path that one Hessian serves
FEW_ROWS_HESSIANS = 4  # with few rows no sample can stand in, so a fit forms about so many, and inverts one
PRODUCT_ITERATIONS = 25  # a fit that needs more repays its Hessians, unless they cost more than it has spent
ITERATION_PASSES = 10  # of one step by conjugate gradients
ESTIMATE_MARGIN = 0.2  # on tol, where the error is only estimated: a Hessian then confirms it at once
REDUCED_MARGIN = 0.01  # on tol, in the row space: the diagonal that then judges the fit overstates its error
COORDINATE_ITERATIONS = 40  # a lasso that needs more has correlated columns, and is left to working sets
VECTORS_HELD = 20  # about so many copies of the coefficients are alive at once, in the leanest method
# With more rows than this, L-BFGS usually runs off within so many iterations, sooner than A A' is formed.
FEW_SEPARABLE_ROWS, RUN_OFF_ITERATIONS = 500, 5


def _weighted_sums(block: Block) -> tuple[Array]:
    weights = np.ones(len(block.codes)) if block.weights is None else block.weights
    return (transposed_product(block.matrix, weights[:, None])[:, 0],)


class _Reduced(NamedTuple):
    """The problem within the span of the rows, and where its last fit ended."""

    space: RowSpace
    problem: "Problem"
    warm: Warm | None = None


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
        self._settings = has_intercept, penalty_scale, n_jobs
        classes = len(training.class_totals)
        limit = MAX_UNPENALISED_SIZE if penalty_scale is None else MAX_PENALISED_SIZE
        self.is_wide = (classes - 1) * training.n_terms > limit
        count = (1 if classes == 2 else classes) * (1 + training.n_terms)
        require_memory(8 * VECTORS_HELD * count, f"Fitting {count:,} coefficients", "Use fewer.")
        self._ground = Groundwork(training, *self._settings)
        self._reduced: _Reduced | None = None

    def narrow(self) -> None:
        """For unpenalised fits: leave out the terms after those that span the rows, as collinear."""
        if not self.is_wide and (fewer := narrowed(self._ground)):
            self._ground = Groundwork(fewer, *self._settings)

    def detached(self) -> "Problem | None":
        """The same problem on a copy of the rows, if there is room. The caller may then change its own."""
        source, (has_intercept, penalty_scale, n_jobs) = self.training.source, self._settings
        assert isinstance(source, InMemory)
        if (kept := kept_copy(source, self._ground.costs, n_jobs)) is None:
            return None
        training = self.training._replace(source=kept)
        problem = Problem(training, has_intercept, penalty_scale, self._stopping, n_jobs)
        surveyed, likelihood = self._ground.likelihood, problem._ground.likelihood
        likelihood.extent, likelihood.totals = surveyed.extent, surveyed.totals
        return problem

    def objective(self, penalty: Penalty) -> tuple[Objective, Basis]:
        """The one that has a Hessian."""
        return hessian_objective(self._ground, penalty)

    def means(self) -> Array:
        """The weighted mean of each term, after a fit."""
        likelihood, mass = self._ground.likelihood, self.training.class_totals.sum()
        if likelihood.totals.size != 1 + self.training.n_terms:  # it had passes of its own, or left terms out
            return self.training.source.total(_weighted_sums)[0] / mass
        return likelihood.totals[1:] / mass / likelihood.reader.gain + likelihood.reader.centre

    def null_loss(self) -> float:
        return fit_intercepts(self._ground)[1]

    def entry_C(self, l1_ratio: float) -> float:
        """The largest C that leaves every term at zero."""
        ground = self._ground
        gradient = null_gradient(ground.likelihood, fit_intercepts(ground)[0])
        _, lasso = ground.strengths(Penalty(1.0, l1_ratio))
        assert lasso is not None
        ratio = float((abs(gradient[:, 1:]) / lasso[1:]).max(initial=0))
        return 1 / ratio if ratio > 0 else 1.0

    def warm_start(self, solution: Solution) -> Warm:
        is_plain = solution.basis.rotation is None and not len(solution.unbounded) and not solution.n_omitted
        derivatives = solution.objective.without_penalty(solution.result.point) if is_plain else None
        return Warm(solution.coefficients, derivatives, self._ground.signature)

    def solve(self, penalty: Penalty, warm: Warm | None = None) -> Solution:
        omitted = self.training.n_terms - self._ground.training.n_terms
        return next(self.path([penalty], None if omitted else warm))._replace(n_omitted=omitted)

    def path(self, penalties: Sequence[Penalty], warm: Warm | None = None) -> Iterator[Solution]:
        """The solutions in turn, each starting from the last. Strong penalties should come first."""
        sets = solution = None
        for penalty in penalties:
            with _quietly():
                if solution is not None and not (sets and penalty.has_lasso):
                    sets, warm = None, self.warm_start(solution)
                stopping = self._stopping_for(penalty)
                if self._suits_row_space(penalty):
                    solution = self._solve_in_row_space_first(penalty, warm)
                elif not self._suits_working_sets(penalty):
                    solution = self._solve_whole(penalty, warm)
                elif sets or not self._suits_coordinates:
                    sets = sets or WorkingSets(self._ground, warm, len(penalties))
                    solution = by_working_sets(sets, penalty, stopping)
                else:
                    solution, sets = self._solve_sparse_lasso(penalty, warm)
            yield solution

    def _solve_sparse_lasso(self, penalty: Penalty, warm: Warm | None) -> tuple[Solution, WorkingSets | None]:
        """By coordinates, and from where they stall by working sets, which are then returned too."""
        stopping = self._stopping_for(penalty)
        first = by_coordinates(self._ground, penalty, warm, stopping._replace(max_iter=COORDINATE_ITERATIONS))
        if first.result.converged:
            return first, None
        sets = WorkingSets(self._ground, Warm(first.coefficients), has_crawled=True)
        return self._after(first, by_working_sets(sets, penalty, stopping)), sets

    def with_own_hessian(self, penalty: Penalty, coefficients: Array) -> Solution:
        """For the coefficients of a solution that `awaits_hessian`."""
        unknown = Derivatives(np.nan, np.empty(0), None)  # so that no sample's Hessian is tried first
        with _quietly():
            warm = Warm(coefficients, unknown, self._ground.signature)
            return with_hessian(self._ground, penalty, warm, self._stopping_for(penalty))

    def _stopping_for(self, penalty: Penalty) -> Stopping:
        tol, max_iter, ends_exact = self._stopping.tol, self._stopping.max_iter, self._stopping.ends_exact
        may_separate = not penalty.shrinks and not penalty.firth
        return Stopping(
            tol * 1e-3 if self._ground.is_cheap else tol,  # further digits then cost next to nothing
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
        # With more coefficients than rows the whole Hessian is singular, and each step with it is slow.
        passes = FEW_ROWS_SET_PASSES if costs.outputs * costs.size > costs.n_rows else WORKING_SET_PASSES
        return self.is_wide or costs.of_hessian > passes * (costs.of_pass() + CHEAP_WORK)

    @property
    def _suits_coordinates(self) -> bool:
        costs, has_time = self._ground.costs, self._stopping.max_iter >= COORDINATE_ITERATIONS
        return has_time and costs.in_memory and costs.outputs == 1 and is_sparse(costs.typical)

    def _has_dear_hessian(self, penalty: Penalty) -> bool:
        """Whether to do without a Hessian of all the rows, at least until standard errors are wanted."""
        costs, stopping = self._ground.costs, self._stopping
        if (
            not penalty.shrinks
            or penalty.has_lasso
            or not costs.in_memory
            or stopping.max_iter < 2 * PRODUCT_ITERATIONS
        ):
            return False
        hessians = (
            1 / PATH_REUSE if not stopping.ends_exact else FEW_ROWS_HESSIANS if rows_are_small(costs) else 1
        )
        return hessians * costs.of_hessian >= PRODUCT_PASSES * (costs.of_pass() + 2 * CHEAP_WORK)

    def _solve_in_row_space_first(self, penalty: Penalty, warm: Warm | None) -> Solution:
        """This is quicker than going on from a `warm` start, unless that is at the optimum already."""
        if self._reduced is None:
            no_steps = Stopping(self._stopping.tol, max_iter=0)
            if warm and without_hessian(self._ground, penalty, warm, no_steps).result.converged:
                return self._solve_whole(penalty, warm)
            has_intercept, penalty_scale, n_jobs = self._settings
            assert penalty_scale is not None
            space, units = RowSpace(self._ground, penalty_scale), np.ones(self.training.n_rows)
            stopping = self._stopping._replace(tol=self._stopping.tol * REDUCED_MARGIN)
            self._reduced = _Reduced(space, Problem(space.training, has_intercept, units, stopping, n_jobs))
        space, problem, earlier = self._reduced
        if not space.is_usable:
            return self._solve_whole(penalty, warm)
        first = problem.solve(penalty, earlier)
        self._reduced = self._reduced._replace(warm=problem.warm_start(first))
        return self._after(first, self._solve_whole(penalty, Warm(space.coefficients(first.coefficients))))

    def _after(self, first: Solution, last: Solution) -> Solution:
        """`last`, with the iterations of both."""
        n_iter = min(self._stopping.max_iter, first.result.n_iter + last.result.n_iter)
        return last._replace(result=last.result._replace(n_iter=n_iter))

    def _suits_row_space(self, penalty: Penalty) -> bool:
        has_time = self._stopping.max_iter >= PRODUCT_ITERATIONS
        return has_time and penalty.shrinks and not penalty.has_lasso and suits_row_space(self._ground.costs)

    def _solve_separable(self, penalty: Penalty, stopping: Stopping) -> Solution:
        """Without a penalty, on dense rows that are far fewer than their columns."""
        ground = self._ground
        if ground.training.n_rows > FEW_SEPARABLE_ROWS:
            brief = stopping._replace(max_iter=min(stopping.max_iter, RUN_OFF_ITERATIONS))
            if (first := without_hessian(ground, penalty, None, brief)).result.ran_off:
                return first
        return without_hessian(ground, penalty, separating_start(ground), stopping)

    def _solve_whole(self, penalty: Penalty, warm: Warm | None) -> Solution:
        ground, stopping = self._ground, self._stopping_for(penalty)
        if self.is_wide:
            if warm is None and not penalty.shrinks and stopping.max_iter and suits_row_space(ground.costs):
                return self._solve_separable(penalty, stopping)
            return without_hessian(ground, penalty, warm, stopping)
        if not self._has_dear_hessian(penalty):
            return with_hessian(ground, penalty, warm, stopping)
        tol = stopping.tol * ESTIMATE_MARGIN
        if ground.sample_stride and not rows_are_small(ground.costs):  # steps use a sample's Hessian
            if not stopping.ends_exact:
                return with_hessian(ground, penalty, warm, stopping)
            found = with_hessian(ground, penalty, warm, stopping._replace(tol=tol, ends_exact=False))
            return found._replace(awaits_hessian=found.result.converged and not found.result.point.curvature)
        in_passes = FEW_ROWS_HESSIANS * ground.costs.of_hessian / (ground.costs.of_pass() + CHEAP_WORK)
        affordable = int(in_passes / ITERATION_PASSES)
        iterations = min(max(PRODUCT_ITERATIONS, affordable), stopping.max_iter - PRODUCT_ITERATIONS)
        first = without_hessian(ground, penalty, warm, Stopping(tol, iterations))
        if first.result.converged:
            return first._replace(awaits_hessian=stopping.ends_exact)
        rest = stopping._replace(max_iter=stopping.max_iter - first.result.n_iter)
        return self._after(first, with_hessian(ground, penalty, Warm(first.coefficients), rest))


def _quietly() -> Any:
    """A trial step may overflow. The line search then refuses it."""
    return np.errstate(over="ignore", invalid="ignore", under="ignore", divide="ignore")
