"""What the least-squares estimators share: the steps from their input to a `LinearSolution`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.coded import Coded
from fastclf._core.errors import CollinearityWarning, warn
from fastclf._core.targets import as_weights
from fastclf._data.design.design import Design
from fastclf._data.design.options import DesignOptions
from fastclf._data.design.rows import Rows
from fastclf._linear.algebra.packing import packing_of, quickest_form
from fastclf._linear.linear_model import LinearModel
from fastclf._linear.prediction import DesignMatrix
from fastclf._linear.term_options import bounds_of, penalty_factors_of
from fastclf.kernels._runtime.compile import Array

from .bounded import constrained_solution
from .qr import FirstPass, LinearProblem, moments
from .solutions import LinearSolution, solutions, starting_sums

MIN_OUTPUTS_TOGETHER = 64  # outputs share a factorisation, whose cost grows with the square of their number


class Observed(NamedTuple):
    """One side of a fold."""

    X: Any
    Y: Array
    weights: Array | None


class LeastSquaresModel(LinearModel):
    """`fit` calls `_read`, `_pose` and `_solve`."""

    _takes_several_outputs = True

    def _read(self, X: Any, sample_weight: Any) -> tuple[Design, Rows, Array | None]:
        design, rows = Design.learn(X, DesignOptions.of(self), sample_weight)
        if rows.is_sparse and not self._takes_sparse:
            raise TypeError(
                f"{type(self).__name__} does not take sparse X. Use Ridge, or convert it with .toarray()."
            )
        return design, rows, as_weights(sample_weight, len(rows))

    def _pose(
        self, design: Design, rows: Rows, y: Array, weights: Array | None, *, penalised: bool
    ) -> LinearProblem:
        n_rows = len(y) if weights is None else int(np.count_nonzero(weights))
        # The solution of least norm is the limit of a small penalty, so it needs the penalty's basis.
        is_wide = design.n_terms + design.has_intercept > n_rows
        design, X = design.complete(rows, weights, penalised=penalised or is_wide, scale=False)
        self._adopt_design(design)
        X = quickest_form(X)
        return LinearProblem(
            X, y.reshape(len(y), -1), weights, design.has_intercept, rows.place(), self.n_jobs
        )

    def _prepare(self, problem: LinearProblem) -> FirstPass | None:
        """Check X and learn its scaling. Returns the sums that a direct solution starts from, if any."""
        sums = starting_sums(problem)
        if self.standardize and self._design.scaling is None:
            self._adopt_design(self._design.with_moments(*moments(problem, sums)))
        return sums

    def _solve(self, problem: LinearProblem, alphas: Array, known: FirstPass | None = None) -> LinearSolution:
        """`alphas` has one entry for each output. `known` is what `_prepare` gave for the whole problem."""
        bounds, factors = bounds_of(self, self._design), penalty_factors_of(self, self._design)
        groups = list(_output_groups(alphas, problem))
        parts: list[LinearSolution] = []
        for outputs in groups:
            part = problem if len(groups) == 1 else problem._replace(Y=problem.Y.take(outputs, axis=1))
            sums = known if known and part is problem else self._prepare(part)
            if bounds is None and factors is None:
                parts += solutions(part, sums, alphas[outputs[:1]], self._design.penalty_scale)
            else:
                penalty = (
                    alphas[outputs[0]] * self._design.penalty_scale**2 * (1 if factors is None else factors)
                )
                parts.append(constrained_solution(part, sums, penalty, bounds))
        self._warn_of_collinear(parts[0])
        order = np.argsort(np.concatenate(groups))
        theta, rss, explained = (
            None if any(array is None for array in arrays) else np.concatenate(arrays)[order]
            for arrays in list(zip(*parts, strict=True))[:3]
        )
        return parts[0]._replace(theta=np.asarray(theta), rss=rss, explained=explained)

    def _errors_by_alpha(self, train: Observed, held_out: Observed, alphas: Array) -> Iterator[Array]:
        """Fit with each alpha from one pass over the rows. Either all of them are 0, or none."""
        design, rows, weights = self._read(train.X, train.weights)
        problem = self._pose(design, rows, train.Y, weights, penalised=bool(alphas.any()))
        sums = self._prepare(problem)
        queries = DesignMatrix.read(self._design, held_out.X, type(self).__name__)
        for solution in solutions(problem, sums, alphas, self._design.penalty_scale):
            self._warn_of_collinear(solution)
            self._set_coefficients(solution.theta)
            yield held_out.Y - self._scores(queries)

    def _predictions(self, X: Any) -> Array:
        scores = self._scores(X)
        return scores[:, 0] if np.ndim(self.coef_) == 1 else scores

    def _warn_of_collinear(self, solution: LinearSolution) -> None:
        if solution.r_factor is None:
            return
        kept = solution.r_factor.lower.diagonal()[1:] > 0
        if not (kept := kept if solution.at_limit is None else kept | solution.at_limit[1:]).all():
            terms = [term for term, is_kept in zip(self.terms_, kept, strict=True) if not is_kept]
            listed = ", ".join(terms[:10]) + (f" and {len(terms) - 10:,} more" if len(terms) > 10 else "")
            message = (
                f"These terms are constant or combinations of earlier ones, and were left with "
                f"coefficient 0: {listed}. Drop them, or use a ridge penalty."
            )
            warn(CollinearityWarning, message, terms)


def _output_groups(alphas: Array, problem: LinearProblem) -> Iterator[Array]:
    """Outputs to solve together, those of the smallest alpha first."""
    size = max(MIN_OUTPUTS_TOGETHER, packing_of(problem.X).factored_size - 1)
    if problem.is_wide and not isinstance(problem.X, Coded):
        size = len(alphas)
    for alpha in sorted(set(alphas.tolist())):
        outputs = np.flatnonzero(alphas == alpha)
        yield from (outputs[start : start + size] for start in range(0, len(outputs), size))
