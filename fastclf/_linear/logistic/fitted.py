"""What `LogisticRegression` and its cross-validating twin share: the steps of a fit, and its statistics."""

import dataclasses
import functools
from typing import Any

import numpy as np

from fastclf._core.arrays import as_array, check_finite
from fastclf._core.errors import CollinearityWarning, ConvergenceWarning, SeparationWarning, warn
from fastclf._core.lazy import Lazy
from fastclf._core.parameters import check_choice, check_flag, check_integer, check_number, check_threshold
from fastclf._core.state import State
from fastclf._data.design.design import Design, design_of
from fastclf._data.design.options import DesignOptions
from fastclf._linear.inference.coefficient_table import INTERCEPT, list_terms
from fastclf._linear.inference.estimates import critical_value
from fastclf._linear.inference.given_rows import given_rows
from fastclf._linear.inference.record import COVARIANCES, FitRecord
from fastclf._linear.inference.sandwich import check_covariance
from fastclf._linear.solver.newton import Stopping
from fastclf._linear.solver.penalty import Penalty
from fastclf._linear.solver.problem import MAX_UNPENALISED_SIZE, Problem, Solution, Training, Warm
from fastclf._linear.solver.source import BlockSource, InMemory, MapBlocks
from fastclf._linear.term_options import bounds_of, penalty_factors_of
from fastclf.kernels._runtime.compile import Array

from .profile import profile_interval
from .statistics import LogisticStatistics, uncertainty_of
from .streamed import as_block, learn_design
from .training import Batch, Classes, Labelled, Tally, count_classes, dense_if_compact, weigh_classes
from .uncertainty import Uncertainty, conclude, separated_terms

SOLVERS = ("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


class LogisticModel(LogisticStatistics):
    """A fit goes: `_learn_rows` or `_learn_batches`, then `_problem`, `Problem.solve` and `_conclude`."""

    tol: float
    max_iter: int
    covariance: str
    class_weight: Any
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
        """Learn the columns and, unless they are given as for a fold, the classes."""
        counted = None if data.trials is None else Labelled.read(data, len(as_array(data.y, "y")))
        weights = data.sample_weight if counted is None else counted.weights
        design, rows = Design.learn(data.X, DesignOptions.of(self), weights)
        labelled, is_whole = Labelled.read(data, len(rows), self.n_jobs), classes is None
        tally = labelled.tally(data)
        classes = classes or weigh_classes(tally.labels, tally.totals, self.class_weight)
        design, matrix = design.complete(rows, labelled.weights, penalised=penalised)
        block = labelled.block(dense_if_compact(matrix), data, classes, rows.place())
        if not is_whole:
            classes = classes._replace(totals=count_classes(block.codes, block.weights, len(classes.labels)))
        return self._training(InMemory(block), design, classes, tally, strict=is_whole)

    def _learn_batches(self, map_batches: MapBlocks, penalised: bool) -> Training:
        """The same, from batches."""
        design, tally = learn_design(map_batches, DesignOptions.of(self), penalised)
        classes = weigh_classes(tally.labels, tally.totals, self.class_weight)
        self._n_dropped += tally.n_dropped
        source = BlockSource(map_batches).lazily(functools.partial(as_block, design, classes))
        return self._training(source, design, classes, tally)

    def _training(
        self, source: BlockSource, design: Design, classes: Classes, tally: Tally, *, strict: bool = True
    ) -> Training:
        """Adopt the design and the classes, and start the record of the fit."""
        self._adopt(design, classes)
        factors, bounds = (
            penalty_factors_of(self, design, strict=strict),
            bounds_of(self, design, strict=strict),
        )
        if bounds is not None and classes.outputs > 1:
            raise ValueError(f"bounds and positive=True are for two classes, but y has {classes.outputs}.")
        if tally.trials and classes.factors is not None:
            raise ValueError("class_weight cannot be combined with trials, whose rows hold both classes.")
        mass = tally.mass if classes.factors is None else float((classes.totals / classes.factors).sum())
        self._record = FitRecord(
            n=float(tally.n_weighted) if self.covariance == "sampling" else mass,
            weights=tally.weights,
            class_factors=None
            if classes.factors is None or (classes.factors == 1).all()
            else classes.factors,
            trials=tally.trials,
            has_offset=tally.has_offset,
            covariance=self.covariance,
            n_clusters=(0,) * tally.cluster_columns,
            penalty_factors=factors,
            has_bounds=bounds is not None,
            aliased=np.zeros(1 + design.n_terms, bool),
            at_limit=np.zeros(1 + design.n_terms, bool),
            separated=np.zeros((len(classes.labels) - 1, 1 + design.n_terms), bool),
        )
        check_covariance(self._record, len(classes.labels))
        return Training(
            source, tally.n_rows, design.n_terms, classes.totals, tally.has_offset, factors, bounds
        )

    def _adopt(self, design: Design, classes: Classes) -> None:
        self._adopt_design(design)
        self.classes_ = classes.labels
        if self.threshold is not None:
            check_threshold(self.threshold, len(classes.labels))

    def _problem(self, training: Training, penalised: bool, *, with_hessian: bool = True) -> Problem:
        stopping = Stopping(float(self.tol), int(self.max_iter), ends_exact=with_hessian)
        scale = self._design.penalty_scale if penalised else None
        problem = Problem(training, self._design.has_intercept, scale, stopping, self.n_jobs)
        if penalised and (alone := problem.unpenalised_fit()) is not None:
            is_faulty = separated_terms(alone, alone.basis.to_design).any(axis=0) | ~alone.basis.kept
            if is_faulty[1:].any():
                terms = np.array(self.terms_)[training.penalty_factors == 0][is_faulty[1:]].tolist()
                raise ValueError(
                    f"penalty_factor leaves {list_terms(terms)} with no penalty, but they are separated or "
                    "collinear, and so have no estimate. Give them a small factor above 0."
                )
        return problem

    def _conclude(self, problem: Problem, solution: Solution, penalty: Penalty) -> None:
        self._set_coefficients(solution.coefficients)
        record = dataclasses.replace(self._record, penalty=penalty)
        self._record, self._uncertainty = fit, _ = conclude(problem, solution, record, self._design)
        if fit.aliased.any():
            terms = self._named(fit.aliased)
            if (bounds := problem.training.bounds) is not None:
                self._require_aliases_unbounded(bounds, terms)
            warn(
                CollinearityWarning,
                f"Constant, or collinear with earlier terms, and left at 0: {list_terms(terms)}.",
                terms,
            )
        if fit.separated.any():
            terms = self._named(fit.separated.any(axis=0))
            verb = "appear to be" if problem.hessian_is_too_large else "are"
            suits_firth = (
                len(self.classes_) == 2 and self._n_terms <= MAX_UNPENALISED_SIZE and not fit.has_bounds
            )
            message = (
                f"The classes {verb} separated, so these terms have no finite estimate: {list_terms(terms)}. "
                f"For finite estimates use {'firth=True or ' * suits_firth}a penalty."
            )
            warn(SeparationWarning, message, terms)
        elif not fit.converged:
            self._warn_unconverged(solution)

    def _require_aliases_unbounded(self, bounds: Array, aliased: list[str]) -> None:
        """Leaving a collinear term at 0 loses nothing only if the terms that stand in for it are free."""
        record, direction = self._record, uncertainty_of(self).get().null_direction
        low, high = bounds[:, record.aliased[1:]]
        if (
            (low > 0).any()
            or (high < 0).any()
            or (direction is not None and direction[record.at_limit].any())
        ):
            raise ValueError(
                f"These terms are collinear with others that have bounds: {list_terms(aliased)}. Drop "
                "them, or fit with a penalty."
            )

    def _warn_unconverged(self, solution: Solution) -> None:
        result = solution.result
        hint = "Increase max_iter." if result.n_iter >= self.max_iter else "A stronger penalty may help."
        message = (
            f"The Newton solver did not converge after {result.n_iter} iterations: its distance from the "
            f"optimum is {result.progress.error:.1e}, and tol is {self.tol:g}. {hint}"
        )
        warn(ConvergenceWarning, message)

    def _named(self, mask: Any) -> list[str]:
        return [term for term, is_chosen in zip([INTERCEPT, *self.terms_], mask, strict=True) if is_chosen]

    def profile_intervals(
        self,
        X: Any,
        y: Any,
        level: float = 0.95,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        trials: Any = None,
    ) -> Array:
        """Profile-likelihood intervals, which unlike Wald's stay valid in small or separated samples.

        Parameters
        ----------
        X, y, sample_weight, offset, trials
            What the model was fitted on. The fit must have no penalty, or Firth's.
        level : float, default=0.95

        Returns
        -------
        ndarray
            Shaped like `summary().conf_int`. A separated term has an infinite end; a collinear one NaN.

        Examples
        --------
        >>> from fastclf import LogisticRegression
        >>> hours, passed = [[1], [2], [3], [4], [5], [6]], [0, 0, 1, 0, 1, 1]
        >>> LogisticRegression(penalty=None).fit(hours, passed).profile_intervals(hours, passed)[1].round(1)
        array([-0.1,  4.2])
        """
        figures, fit, level = (
            uncertainty_of(self).get(),
            self._record,
            check_number("level", level, 0, 1, ends="()"),
        )
        if reason := fit.why_no_likelihood_ratio():
            raise ValueError(f"{reason}, so a profile interval would be wrong. Use summary().conf_int.")
        if fit.penalty.shrinks or figures.covariance is None:
            raise ValueError(
                "Profile intervals need a fit with standard errors, by penalty=None or firth=True."
            )
        if self._n_terms > MAX_UNPENALISED_SIZE:
            raise ValueError(f"Profile intervals are for at most {MAX_UNPENALISED_SIZE:,} terms.")
        fit.require_offset(offset)
        design = design_of(self)
        with given_rows(self, X, y=y, sample_weight=sample_weight, offset=offset, trials=trials) as given:
            data, rows = Batch(given.X, **given.alongside), self._rows(given.X)
            labelled, matrix = Labelled.read(data, len(rows)), dense_if_compact(design.read(rows))
            check_finite(matrix, rows.place(), self.n_jobs)
        classes = weigh_classes(labelled.labels, labelled.totals, None)
        mismatch = ValueError(
            "profile_intervals needs the X, y, sample_weight, offset and trials that were fitted."
        )
        if not np.array_equal(classes.labels, self.classes_):
            raise mismatch
        block = labelled.block(matrix, data, classes)
        training = Training(
            InMemory(block), len(block.codes), self._n_terms, classes.totals, offset is not None
        )
        problem = Problem(training, design.has_intercept, None, Stopping(1e-10, 200), self.n_jobs)
        solution = problem.solve(fit.penalty, Warm(self._theta) if fit.penalty.firth else None)
        if abs(solution.result.point.loss - figures.loss) > max(1e-6, 100 * self.tol) * (1 + figures.loss):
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
        return intervals[0 if len(intervals) == 1 else slice(1, None), int(not design.has_intercept) :]

    def _export(self) -> dict[str, Any]:
        figures = self._uncertainty.get().export() if self._uncertainty and self._keeps_basis else None
        return {
            **super()._export(),
            "classes": self.classes_,
            "record": self._record.export(),
            "uncertainty": figures,
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.classes_ = state.array("classes", (None,))
        count = len(self.classes_)
        matches = count >= 2 and self.coef_.shape[:-1] == (1 if count == 2 else count,)
        state.require(matches, "has coefficients that do not match its classes")
        shape = (count - 1, 1 + self._n_terms)
        self._record, self._uncertainty = FitRecord.restore(state.group("record"), *shape), None
        if state.has("uncertainty"):
            self._uncertainty = Lazy.of(Uncertainty.restore(state.group("uncertainty"), *shape))
