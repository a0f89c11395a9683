"""What `LogisticRegression` and its cross-validating twin share: the steps of a fit, and its statistics."""

import functools
from typing import Any

import numpy as np

from fastclf._core.arrays import check_finite
from fastclf._core.errors import CollinearityWarning, ConvergenceWarning, SeparationWarning, warn
from fastclf._core.parameters import check_choice, check_flag, check_integer, check_number, check_threshold
from fastclf._core.state import State
from fastclf._core.targets import warn_if_misaligned
from fastclf._data.design.design import Design, design_of
from fastclf._data.design.options import DesignOptions
from fastclf._linear.inference.coefficient_table import INTERCEPT, list_terms
from fastclf._linear.inference.estimates import critical_value
from fastclf._linear.solver.newton import Stopping
from fastclf._linear.solver.penalty import Penalty
from fastclf._linear.solver.problem import Problem, Solution, Training, Warm
from fastclf._linear.solver.source import BlockSource, InMemory, MapBlocks
from fastclf.kernels._runtime.compile import Array

from .profile import profile_interval
from .statistics import LogisticStatistics, inference_of
from .streamed import as_block, learn_design, usable_rows
from .training import Batch, Classes, Labelled, dense_if_compact, weigh_classes
from .uncertainty import COVARIANCES, Inference, infer

SOLVERS = ("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


class LogisticModel(LogisticStatistics):
    """A fit goes: `_learn_rows` or `_learn_batches`, then `_problem`, `Problem.solve` and `_conclude`."""

    tol: float
    max_iter: int
    covariance: str
    solver: str
    dual: bool
    intercept_scaling: float

    def _check_parameters(self) -> None:
        check_number("tol", self.tol, 0)
        check_integer("max_iter", self.max_iter, 0)
        check_choice("covariance", self.covariance, COVARIANCES)
        check_choice("solver", self.solver, SOLVERS)
        check_flag("dual", self.dual)
        check_number("intercept_scaling", self.intercept_scaling, 0, ends="()")

    def _learn_rows(self, data: Batch, penalised: bool, classes: Classes | None = None) -> Training:
        """Learn the columns and, unless they are given, the classes."""
        design, rows = Design.learn(data.X, DesignOptions.of(self), data.sample_weight)
        labelled = Labelled.read(data, len(rows))
        is_whole = classes is None
        classes = classes or weigh_classes(labelled.labels, labelled.totals, self.class_weight)
        design, matrix = design.complete(rows, labelled.weights, penalised=penalised)
        block = labelled.block(dense_if_compact(matrix), data, classes)._replace(place=rows.place())
        totals = classes.totals if is_whole else np.bincount(block.codes, block.weights, len(classes.labels))
        self._adopt(design, classes)
        return Training(
            InMemory(block), len(rows), self._n_terms, totals.astype(np.float64), data.offset is not None
        )

    def _learn_batches(self, map_batches: MapBlocks, penalised: bool) -> tuple[Training, bool]:
        """The same, from batches. Also returns whether they have clusters."""
        design, tally = learn_design(map_batches, DesignOptions.of(self), penalised)
        classes = weigh_classes(tally.labels, tally.totals, self.class_weight)
        self._adopt(design, classes)
        self._n_dropped += tally.n_dropped
        source = BlockSource(map_batches).lazily(functools.partial(as_block, design, classes))
        return Training(
            source, tally.n_rows, self._n_terms, classes.totals, tally.has_offset
        ), tally.has_clusters

    def _adopt(self, design: Design, classes: Classes) -> None:
        self._adopt_design(design)
        self.classes_ = classes.labels
        if self.threshold is not None:
            check_threshold(self.threshold, len(classes.labels))

    def _problem(self, training: Training, penalised: bool, *, with_hessian: bool = True) -> Problem:
        stopping = Stopping(float(self.tol), int(self.max_iter), ends_exact=with_hessian)
        scale = self._design.penalty_scale if penalised else None
        return Problem(training, self._design.has_intercept, scale, stopping, self.n_jobs)

    def _conclude(self, problem: Problem, solution: Solution, penalty: Penalty, has_clusters: bool) -> None:
        self._set_coefficients(solution.coefficients)
        weighted = self.class_weight is not None
        self._inference = fit = infer(
            problem, solution, penalty, self._design, self.covariance, has_clusters, weighted
        )
        if fit.collinear.any():
            terms = self._named(fit.collinear)
            message = f"Set aside as constant, or collinear with earlier terms: {list_terms(terms)}."
            warn(CollinearityWarning, message, terms)
        if fit.separated.any():
            terms = self._named(fit.separated.any(axis=0))
            verb = "appear to be" if problem.is_wide else "are"
            cure = (
                "firth=True or a penalty" if len(self.classes_) == 2 and not problem.is_wide else "a penalty"
            )
            message = (
                f"The classes {verb} separated, so these terms have no finite estimate: "
                f"{list_terms(terms)}. For finite estimates use {cure}."
            )
            warn(SeparationWarning, message, terms)
        elif not fit.converged:
            self._warn_unconverged(solution)

    def _warn_unconverged(self, solution: Solution) -> None:
        result = solution.result
        cure = "Increase max_iter." if result.n_iter >= self.max_iter else "A stronger penalty may help."
        message = (
            f"The Newton solver did not converge after {result.n_iter} iterations: its distance from the "
            f"optimum is {result.progress.error:.1e}, and tol is {self.tol:g}. {cure}"
        )
        warn(ConvergenceWarning, message)

    def _named(self, mask: Any) -> list[str]:
        return [term for term, is_chosen in zip([INTERCEPT, *self.terms_], mask, strict=True) if is_chosen]

    def profile_intervals(
        self, X: Any, y: Any, level: float = 0.95, *, sample_weight: Any = None, offset: Any = None
    ) -> Array:
        """Profile-likelihood intervals, which unlike Wald's stay valid in small or separated samples.

        Parameters
        ----------
        X, y, sample_weight, offset
            What the model was fitted on. The fit must have no penalty, or Firth's.
        level : float, default=0.95

        Returns
        -------
        ndarray
            Shaped like `summary().conf_int`. A separated term has an infinite end; a collinear one NaN.
        """
        fit, level = inference_of(self), check_number("level", level, 0, 1, ends="()")
        if fit.has_sampling_weights:
            raise ValueError(
                "With sampling weights there is no likelihood to profile. Use summary().conf_int."
            )
        if fit.penalty.shrinks or fit.covariance is None:
            raise ValueError(
                "Profile intervals need a fit with standard errors, by penalty=None or firth=True."
            )
        design = design_of(self)
        warn_if_misaligned(X, y=y, sample_weight=sample_weight, offset=offset)
        with usable_rows(DesignOptions.of(self), Batch(X, y, sample_weight, offset)) as (data, _):
            rows = self._rows(data.X)
            labelled, matrix = Labelled.read(data, len(rows)), dense_if_compact(design.read(rows))
            check_finite(matrix, rows.place(), self.n_jobs)
        classes = weigh_classes(labelled.labels, labelled.totals, self.class_weight)
        mismatch = ValueError("profile_intervals needs the X, y, sample_weight and offset that were fitted.")
        if not np.array_equal(classes.labels, self.classes_):
            raise mismatch
        source = InMemory(labelled.block(matrix, data, classes))
        training = Training(source, len(rows), self._n_terms, classes.totals, offset is not None)
        problem = Problem(training, fit.has_intercept, None, Stopping(1e-10, 200), self.n_jobs)
        solution = problem.solve(fit.penalty, Warm(self._theta) if fit.penalty.firth else None)
        if abs(solution.result.point.loss - fit.loss) > max(1e-6, 100 * self.tol) * (1 + fit.loss):
            raise mismatch

        objective, basis = problem.objective(fit.penalty)
        normals = self._design.original_units(basis.to_design(np.eye(len(basis.kept)))).T
        intervals = np.full((*objective.free.shape, 2), np.nan)
        with np.errstate(all="ignore"):
            best = objective.at(solution.theta, True)
            for k, j in np.argwhere(objective.free):
                normal = np.zeros(objective.free.shape)
                normal[k] = normals[j] * basis.kept
                intervals[k, j] = profile_interval(objective, best, normal, critical_value(level) ** 2 / 2)
        return intervals[0 if len(intervals) == 1 else slice(1, None), int(not fit.has_intercept) :]

    def _export(self) -> dict[str, Any]:
        inference = None if self._inference is None else self._inference.export()
        return {**super()._export(), "classes": self.classes_, "inference": inference}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.classes_ = state.array("classes", (None,))
        count = len(self.classes_)
        matches = count >= 2 and self.coef_.shape[:-1] == (1 if count == 2 else count,)
        state.require(matches, "has coefficients that do not match its classes")
        shape = (count - 1, 1 + self._n_terms)
        self._inference = (
            Inference.restore(state.group("inference"), shape) if state.has("inference") else None
        )
