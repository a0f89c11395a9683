"""What a finished fit keeps, so that its statistics need no training rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.lazy import Lazy
from fastclf._core.matrices import centred_product
from fastclf._core.state import State
from fastclf._data.design.design import Design
from fastclf._linear.algebra.cholesky import restrict
from fastclf._linear.inference.covariance import (
    Covariance,
    DenseCovariance,
    FactoredCovariance,
    LinearMap,
    restore_covariance,
)
from fastclf._linear.inference.estimable import null_direction
from fastclf._linear.inference.record import FitRecord, saved_number
from fastclf._linear.inference.sandwich import RowScores, counts_and_factors, meat_of
from fastclf._linear.prediction import probabilities_of
from fastclf._linear.solver.basis import Coordinates
from fastclf._linear.solver.directions import BorderedFactored
from fastclf._linear.solver.likelihood import Standardiser
from fastclf._linear.solver.newton import SAFE_REACH
from fastclf._linear.solver.problem import Problem, Solution
from fastclf._linear.solver.source import Block
from fastclf.kernels._runtime.compile import Array

MAX_DENSE_SIZE = 500  # with more coefficients and a category, the covariance is kept in factors


class Uncertainty(NamedTuple):
    """The covariances are of the coefficients against the first class."""

    loss: float
    null_loss: float
    n_parameters: float | None  # the effective number under a penalty; None if that takes a Hessian
    means: Array | None  # of the design matrix
    coordinates: Coordinates | None  # of the covariances; None for the units that the user sees
    covariance: Covariance | None
    inverse_hessian: Covariance | None  # beside a robust covariance
    null_direction: Array | None  # see `estimable`

    def in_original_units(self, design: Design) -> list[Covariance]:
        """The covariance, if there is one."""
        covariance, coordinates = self.covariance, self.coordinates
        if covariance is not None and coordinates is not None:
            size = 1 + design.n_terms
            covariance = covariance.mapped(
                lambda theta: design.original_units(coordinates.to_design(theta)), size
            )
        return [] if covariance is None else [covariance]

    def step(self, gradient: Array, design: Design) -> Array:
        """The inverse Hessian times a `gradient` whose intercepts are 0. Both are of the design's terms."""
        inverse = self.inverse_hessian or self.covariance
        assert inverse is not None
        if self.coordinates is None:
            to_original = design.original_units(np.eye(gradient.shape[1]))
            step = inverse.times(np.linalg.solve(to_original, gradient.T).T.ravel()).reshape(gradient.shape)
            return np.linalg.solve(to_original.T, step.T).T
        step = inverse.times((gradient * np.append(1, self.coordinates.gain)).ravel())
        return self.coordinates.to_design(step.reshape(gradient.shape))

    def export(self) -> dict[str, Any]:
        return self._asdict() | {
            "coordinates": self.coordinates and np.array(self.coordinates),
            "covariance": self.covariance and self.covariance.export(),
            "inverse_hessian": self.inverse_hessian and self.inverse_hessian.export(),
        }

    @classmethod
    def restore(cls, state: State, equations: int, size: int) -> Self:
        def array(name: str, *shape: int) -> Any:
            return state.array(name, shape, np.float64, finite=False) if state.has(name) else None

        def covariance(name: str) -> Covariance | None:
            return restore_covariance(state.group(name), equations * size) if state.has(name) else None

        return cls(
            saved_number(state, "loss"),
            saved_number(state, "null_loss"),
            saved_number(state, "n_parameters") if state.has("n_parameters") else None,
            array("means", size - 1),
            Coordinates(*array("coordinates", 2, size - 1)) if state.has("coordinates") else None,
            covariance("covariance"),
            covariance("inverse_hessian"),
            array("null_direction", size),
        )


def separated_terms(solution: Solution, to_original: LinearMap) -> Array:
    """(equations, size): those that a direction of unbounded ascent moves by more than rounding."""
    rows, size = max(1, len(solution.theta) - 1), solution.theta.shape[1]
    result, separated = solution.result, np.zeros((rows, size), bool)
    if result.diverged and not len(solution.unbounded):  # all that is known is where the fit was heading
        reaches = (abs(result.step) * solution.objective.extent).max(axis=0)
        separated |= (reaches > result.progress.error * SAFE_REACH / 4) | (result.progress.decrement > 1e-3)
    if solution.one_outcome is not None:
        separated |= solution.one_outcome
    if len(solution.unbounded):
        directions = solution.unbounded[:, -rows:]
        directions = np.where(abs(directions) > 1e-9, directions, 0.0)
        moved, (change, noise) = np.flatnonzero(directions.any(axis=(0, 1))), np.zeros((2, *directions.shape))
        for part in np.array_split(moved, 1 + len(moved) * size // (1 << 20)):
            images = to_original(1.0 * (part[:, None] == np.arange(size)))
            change += directions[..., part] @ images
            noise += abs(directions[..., part]) @ abs(images)
        separated |= np.any(np.abs(change) > 1e-9 * noise, axis=0)
    return separated & solution.basis.kept


def _inverse_hessian(solution: Solution) -> Covariance | None:
    """In the fit's basis."""
    objective, rows = solution.objective, max(1, len(solution.theta) - 1)
    free = objective.free[-rows:].ravel()
    if not (free if solution.at_limit is None else free & ~solution.at_limit).any():
        return DenseCovariance(np.zeros((len(free), len(free))))
    if (information := objective.information(solution.result.point)) is None:
        return None
    if isinstance(information, BorderedFactored) and len(free) > MAX_DENSE_SIZE:
        from scipy.sparse import eye_array

        (root, blocks), own = information.factor.sparse_inverse(), slice(-len(free), None)
        return FactoredCovariance(root[own], 1.0, eye_array(len(free), format="csr"), blocks[own, own])
    if free.all():
        return DenseCovariance(information.inverse())
    matrix = np.zeros((len(free), len(free)))
    matrix[np.outer(free, free)] = information.inverse().ravel()
    return DenseCovariance(matrix)


def _count_parameters(solution: Solution, record: FitRecord, inverse: Covariance | None) -> float | None:
    objective, rows = solution.objective, max(1, len(solution.theta) - 1)
    kept = solution.basis.kept & ~record.at_limit[: len(solution.basis.kept)]
    if record.penalty.has_lasso:
        return float(
            (np.minimum(np.count_nonzero(solution.theta, axis=0), rows) * kept)[1:].sum() + rows * kept[0]
        )
    if not record.penalty.shrinks or not kept.any():
        return float(rows * kept.sum())
    if inverse is None:
        return None
    held = len(solution.theta) - rows  # the first of several classes
    by_term, free = np.pad(inverse.by_term(rows), ((held, 0), (held, 0), (0, 0))), objective.free[held:]
    return objective.effective_parameters(
        by_term, lambda: restrict(inverse.among(np.arange(free.size)), free)
    )


def _row_scores(record: FitRecord, standardiser: Standardiser, theta: Array, block: Block) -> RowScores:
    scores = (
        centred_product(block.matrix, standardiser.centre, (theta[:, 1:] * standardiser.gain).T) + theta[:, 0]
    )
    p = probabilities_of(np.ascontiguousarray(scores if block.offset is None else scores + block.offset))
    weights, curvature = np.ones(len(p)) if block.weights is None else block.weights, p[:, 0] * p[:, 1]
    if block.counts is None:
        own = np.arange(len(p)), block.codes
        p[own] = 0  # so that 1 - p is the sum of the others, and keeps its digits
        p[own] = -p.sum(axis=1)
        by_class = None if record.class_factors is None else record.class_factors[block.codes]
        counts, factors = counts_and_factors(record, weights, by_class)
        return RowScores(block.matrix, p[:, 1:], counts, factors, curvature, block.clusters, standardiser)
    # The failures and the successes of a row each stand for their share of it, and have its whole residual.
    share, trials = block.counts.T
    part = np.where(block.codes == 1, share, 1 - share)
    counts, factors = counts_and_factors(record, weights / part, trials)
    residuals = (1 - share) * p[:, 1] - share * p[:, 0]
    return RowScores(
        block.matrix, residuals[:, None], counts * part, factors, curvature, block.clusters, standardiser
    )


def _on_scores(
    function: Callable[[RowScores], Any], scores_of: Callable[[Block], RowScores], block: Block
) -> Any:
    return function(scores_of(block))


def _sandwich(solution: Solution, record: FitRecord, bread: Covariance) -> tuple[Covariance, tuple[int, ...]]:
    """Also counts the clusters."""
    likelihood, outputs = solution.objective.likelihood, len(solution.theta)
    scores_of = functools.partial(_row_scores, record, likelihood.standardiser, solution.result.theta)
    n_parameters = max(1, outputs - 1) * (solution.basis.kept.sum() - record.at_limit.sum())

    def map_scores(function: Callable[[RowScores], Any]) -> Any:
        return likelihood.pieces(outputs).map(functools.partial(_on_scores, function, scores_of))

    meat, n_clusters = meat_of(map_scores, record, bread, n_parameters)
    return bread.sandwich(meat), n_clusters


def _measured(problem: Problem, solution: Solution, record: FitRecord) -> tuple[FitRecord, Uncertainty]:
    basis, omitted = solution.basis, solution.n_omitted
    covariance = inverse = None if record.penalty.has_lasso else _inverse_hessian(solution)
    if inverse is not None and record.is_robust:
        covariance, n_clusters = _sandwich(solution, record, inverse)
        record = dataclasses.replace(record, n_clusters=n_clusters)

    def unrotated(matrix: Covariance | None) -> Covariance | None:
        if matrix is not None and basis.rotation is not None:
            matrix = matrix.mapped(basis.rotation.times, len(basis.kept))
        if omitted and isinstance(matrix, DenseCovariance):
            return matrix.widened(
                np.tile(np.arange(len(record.aliased)) < len(basis.kept), len(record.separated))
            )
        return None if omitted else matrix

    coordinates, direction = Coordinates(basis.standardiser.centre, basis.standardiser.gain), None
    if record.aliased.any() and not omitted and problem.gram is not None:
        direction = null_direction(problem.gram, bool(basis.kept[0]), coordinates)
    if omitted:
        coordinates = Coordinates(*(np.pad(part, (0, omitted)) for part in coordinates))
    return record, Uncertainty(
        solution.result.point.loss,
        problem.null_loss(),
        _count_parameters(solution, record, inverse),
        problem.means(),
        coordinates,
        unrotated(covariance),
        unrotated(inverse) if record.is_robust else None,
        direction,
    )


def conclude(
    problem: Problem, solution: Solution, record: FitRecord, design: Design
) -> tuple[FitRecord, Lazy[Uncertainty]]:
    """Complete the record. A Hessian that would cost more than the fit did is put off until it is wanted."""
    basis, size = solution.basis, len(solution.basis.kept)
    separated, aliased = record.separated.copy(), np.ones(len(record.aliased), bool)
    aliased[0], aliased[1:size] = False, ~basis.kept[1:]
    if not record.penalty.shrinks:
        separated[:, :size] = separated_terms(
            solution, lambda theta: design.original_units(basis.to_design(theta))
        )
    record = dataclasses.replace(
        record,
        converged=bool(solution.result.converged),
        aliased=aliased,
        separated=separated,
        at_limit=record.at_limit if solution.at_limit is None else solution.at_limit,
        n_one_outcome=0 if solution.one_outcome is None else int(solution.one_outcome.sum()),
    )
    if solution.awaits_hessian:
        coefficients, penalty = solution.coefficients, record.penalty
        may_fail = record.n_clusters or record.covariance in ("HC2", "HC3")  # which should stop the fit
        if not may_fail and (kept := problem.detached()) is not None:
            return record, Lazy(
                lambda: _measured(kept, kept.with_own_hessian(penalty, coefficients), record)[1]
            )
        solution = problem.with_own_hessian(penalty, coefficients)
    complete, figures = _measured(problem, solution, record)
    return complete, Lazy.of(figures)
