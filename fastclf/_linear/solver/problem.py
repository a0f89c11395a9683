"""From rows and a penalty to coefficients: carries out the stages that `plan` chooses."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import CellError
from fastclf._core.matrices import transposed_product
from fastclf._core.memory import require_memory
from fastclf._linear.algebra.bordered import Bordered
from fastclf.kernels._runtime.compile import Array

from . import methods
from .basis import Basis
from .continuation import kkt_ratios
from .directions import Factored
from .kept_rows import kept_copy
from .likelihood import Derivatives
from .methods import Solution
from .narrowing import narrowed
from .newton import Stopping
from .objective import Objective
from .penalty import Penalty
from .plan import (
    MAX_PENALISED_SIZE,
    MAX_UNPENALISED_SIZE,
    Method,
    Request,
    Stage,
    has_too_many_coefficients,
    plan,
)
from .row_space import RowSpace
from .screening import null_gradient
from .shared_state import SharedState, Training
from .source import Block, InMemory
from .start import Warm, fit_intercepts, null_model
from .working_sets import WorkingSets

__all__ = ["MAX_PENALISED_SIZE", "MAX_UNPENALISED_SIZE", "Problem", "Solution", "Training", "Warm"]

ESTIMATE_MARGIN = 0.2  # on tol, where the error is only estimated: a Hessian then confirms it at once
REDUCED_MARGIN = 0.01  # on tol, in the row space: the diagonal that then judges the fit overstates its error
CHEAP_MARGIN = 1e-3  # on tol, where further digits cost next to nothing
VECTORS_HELD = 20  # about so many copies of the coefficients are alive at once, in the leanest method

# The row space and working sets keep their state from fit to fit, and so are methods of `Problem`.
_METHODS: dict[Method, Callable[[SharedState, Penalty, Warm | None, Stopping], Solution | None]] = {
    Method.COMPILED_NEWTON: methods.compiled_newton,
    Method.NEWTON: methods.newton,
    Method.BOUNDED_NEWTON: methods.bounded_newton,
    Method.LBFGS: methods.lbfgs,
    Method.NEWTON_CG: methods.newton_cg,
    Method.SPARSE_NEWTON_CG: methods.sparse_newton_cg,
    Method.COORDINATE_DESCENT: methods.coordinate_descent,
}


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
        count = (1 if classes == 2 else classes) * (1 + training.n_terms)
        require_memory(8 * VECTORS_HELD * count, f"Fitting {count:,} coefficients", "Use fewer.")
        self._shared = SharedState(training, *self._settings)
        self.hessian_is_too_large = training.bounds is None and has_too_many_coefficients(
            self._shared.costs, penalty_scale is not None
        )
        if (
            self.hessian_is_too_large and self._shared.costs.in_memory
        ):  # a line search holds the probabilities at two points
            rows = training.n_rows
            require_memory(16 * rows * classes, f"Fitting {classes:,} classes to {rows:,} rows", "Use fewer.")
        self._reduced: _Reduced | None = None
        self._sets: WorkingSets | None = None
        self._n_fits = 1  # of the present path

    def narrow(self) -> None:
        """For unpenalised fits: leave out the terms after those that span the rows, as collinear."""
        if self._shared.costs.n_slopes <= MAX_UNPENALISED_SIZE and (fewer := narrowed(self._shared)):
            self._shared = SharedState(fewer, *self._settings)

    def detached(self) -> "Problem | None":
        """The same problem on a copy of the rows, if there is room. The caller may then change its own."""
        source, (has_intercept, penalty_scale, n_jobs) = self.training.source, self._settings
        assert isinstance(source, InMemory)
        if (kept := kept_copy(source, self._shared.costs, n_jobs)) is None:
            return None
        training = self.training._replace(source=kept)
        problem = Problem(training, has_intercept, penalty_scale, self._stopping, n_jobs)
        measured, likelihood = self._shared.likelihood, problem._shared.likelihood
        likelihood.extent, likelihood.totals = measured.extent, measured.totals
        return problem

    def objective(self, penalty: Penalty) -> tuple[Objective, Basis]:
        """The one that has a Hessian."""
        return methods.hessian_objective(self._shared, penalty)

    def means(self) -> Array:
        """The weighted mean of each term, after a fit."""
        likelihood, mass = self._shared.likelihood, self.training.class_totals.sum()
        if likelihood.totals.size != 1 + self.training.n_terms:  # it had passes of its own, or left terms out
            return self.training.source.total(_weighted_sums)[0] / mass
        return likelihood.totals[1:] / mass / likelihood.standardiser.gain + likelihood.standardiser.centre

    def null_loss(self) -> float:
        return fit_intercepts(self._shared)[1]

    def unpenalised_fit(self) -> Solution | None:
        """Of the terms whose penalty factor is 0, alone. Where an infinite penalty leaves the fit."""
        training, (has_intercept, _, n_jobs) = self.training, self._settings
        if training.penalty_factors is None or not len(
            terms := np.flatnonzero(training.penalty_factors == 0)
        ):
            return None
        source = self._shared.likelihood.with_columns(terms).source
        bounds = None if training.bounds is None else training.bounds[:, terms]
        fewer = training._replace(source=source, n_terms=len(terms), penalty_factors=None, bounds=bounds)
        try:
            return Problem(fewer, has_intercept, None, Stopping(1e-8, 100), n_jobs).solve(Penalty())
        except CellError:  # it would name the wrong column
            self._shared.likelihood.derivatives(null_model(self._shared)[0], False)
            raise

    def l1_min_C(self, l1_ratio: float) -> float:
        """The largest C that leaves every penalised term at zero."""
        shared, factors, box = self._shared, self.training.penalty_factors, self._shared.box
        if (alone := self.unpenalised_fit()) is None:
            gradient = null_gradient(shared.likelihood, fit_intercepts(shared)[0])
        else:
            coefficients = np.zeros((shared.outputs, len(shared.columns)))
            coefficients[:, np.append(True, factors == 0)] = alone.coefficients
            gradient = shared.likelihood.derivatives(
                shared.plain_basis.from_design(coefficients), False
            ).gradient
        if box is not None:  # a term does not enter in a direction that is barred
            gradient = gradient * np.where(gradient > 0, box[0] < 0, box[1] > 0)
        _, lasso = shared.strengths(Penalty(1.0, l1_ratio))
        assert lasso is not None
        ratio = float(kkt_ratios(gradient, lasso).max(initial=0))
        return 1 / ratio if ratio > 0 else 1.0

    @property
    def gram(self) -> Array | Bordered | None:
        """Of the columns of Z. It is there after any fit that found some of them collinear."""
        return self._shared.gram

    def warm_start(self, solution: Solution) -> Warm:
        is_separated = len(solution.unbounded) or solution.one_outcome is not None
        is_plain = solution.basis.rotation is None and not is_separated and not solution.n_omitted
        derivatives = solution.objective.without_penalty(solution.result.point) if is_plain else None
        return Warm(solution.coefficients, derivatives, self._shared.signature)

    def solve(self, penalty: Penalty, warm: Warm | None = None) -> Solution:
        omitted = self.training.n_terms - self._shared.training.n_terms
        return next(self.path([penalty], None if omitted else warm))._replace(n_omitted=omitted)

    def path(self, penalties: Sequence[Penalty], warm: Warm | None = None) -> Iterator[Solution]:
        """The solutions in turn, each starting from the last. Strong penalties should come first."""
        self._sets, self._n_fits, solution = None, len(penalties), None
        for penalty in penalties:
            with _quietly():
                if solution is not None and not (self._sets and penalty.has_lasso):
                    self._sets, warm = None, self.warm_start(solution)
                solution = self._follow(self.stages(penalty, warm is not None), penalty, warm)
            yield solution

    def stages(self, penalty: Penalty, is_warm: bool = False) -> list[Stage]:
        shared = self._shared
        given = self.training.bounds is not None, self.training.penalty_factors is not None
        request = Request(
            self.hessian_is_too_large, self._stopping.ends_exact, bool(shared.columns[0]), is_warm, *given
        )
        return plan(shared.costs, penalty, request)

    def with_own_hessian(self, penalty: Penalty, coefficients: Array) -> Solution:
        """For the coefficients of a solution that `awaits_hessian`."""
        unknown = Derivatives(np.nan, np.empty(0), None)  # so that no sample's Hessian is tried first
        with _quietly():
            warm = Warm(coefficients, unknown, self._shared.signature)
            return methods.newton(self._shared, penalty, warm, self._stopping_for(penalty))

    def _stopping_for(self, penalty: Penalty) -> Stopping:
        tol, max_iter, ends_exact, _ = self._stopping
        return Stopping(
            tol * CHEAP_MARGIN if self._shared.is_cheap else tol,
            max_iter,
            ends_exact and not penalty.has_lasso,
            1e-9 * self.training.class_totals.sum() if penalty.is_none else None,
        )

    def _follow(self, stages: list[Stage], penalty: Penalty, warm: Warm | None) -> Solution:
        whole, n_iter = self._stopping_for(penalty), 0
        if whole.max_iter == 0 and self.training.bounds is None:  # no method runs: the start is only measured
            stages = [Stage(Method.NEWTON_CG if self.hessian_is_too_large else Method.NEWTON)]
        if self._sets:  # the last fit of the path has come this far already
            stages = stages[-1:]
        for stage in stages:
            stopping = whole._replace(max_iter=int(min(stage.patience, whole.max_iter - n_iter)))
            if stage.defers_hessian:
                stopping = stopping._replace(tol=whole.tol * ESTIMATE_MARGIN, ends_exact=False)
            if stage.method is Method.ROW_SPACE:
                found = self._in_row_space(penalty, warm)
            elif stage.method is Method.WORKING_SETS:
                found = self._by_working_sets(penalty, warm, stopping, after_slow_descent=len(stages) > 1)
            else:
                found = _METHODS[stage.method](self._shared, penalty, warm, stopping)
            if found is None:  # it gave up, and leaves the start as it was
                continue
            solution, n_iter = found, min(whole.max_iter, n_iter + found.result.n_iter)
            if found.result.converged or stage is stages[-1]:
                break
            warm = Warm(found.coefficients)
        result = solution.result._replace(n_iter=n_iter)
        is_deferred = stage.defers_hessian and not isinstance(result.point.curvature, Factored)
        return solution._replace(
            result=result, awaits_hessian=is_deferred and whole.ends_exact and result.converged
        )

    def _by_working_sets(
        self, penalty: Penalty, warm: Warm | None, stopping: Stopping, after_slow_descent: bool
    ) -> Solution:
        self._sets = self._sets or WorkingSets(
            self._shared, warm, self._n_fits, after_slow_descent=after_slow_descent
        )
        return methods.finite(self._shared.plain_basis, *self._sets.fit(penalty, stopping))

    def _in_row_space(self, penalty: Penalty, warm: Warm | None) -> Solution | None:
        """This is quicker than going on from a `warm` start, unless that is at the optimum already."""
        shared, basis = self._shared, self._shared.plain_basis
        if self._reduced is None:
            no_steps = Stopping(self._stopping.tol, max_iter=0)
            if warm and methods.newton_cg(shared, penalty, warm, no_steps).result.converged:
                return None
            has_intercept, penalty_scale, n_jobs = self._settings
            assert penalty_scale is not None
            space, units = RowSpace(shared, penalty_scale), np.ones(self.training.n_rows)
            stopping = self._stopping._replace(tol=self._stopping.tol * REDUCED_MARGIN)
            self._reduced = _Reduced(space, Problem(space.training, has_intercept, units, stopping, n_jobs))
        space, problem, earlier = self._reduced
        if not space.is_usable:
            return None
        reduced = problem.solve(penalty, earlier)
        self._reduced = self._reduced._replace(warm=problem.warm_start(reduced))
        theta = basis.from_design(space.coefficients(reduced.coefficients))
        return reduced._replace(theta=theta, basis=basis, result=reduced.result._replace(converged=False))


def _quietly() -> Any:
    """A trial step may overflow. The line search then refuses it."""
    return np.errstate(over="ignore", invalid="ignore", under="ignore", divide="ignore")
