"""What a fit can say of its own uncertainty, in the user's units and without the training rows."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._linear.factors import restrict
from .._state import State
from ..kernels._compile import Array
from .newton import SAFE_REACH
from .penalty import Penalty
from .problem import Problem, Solution
from .sandwich import sandwich

COVARIANCES = ("hessian", "HC0", "HC1")
LinearMap = Callable[[Array], Array]  # of the last axis


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Inference:
    """Arrays have a row for each class after the first and a column for each term, the intercept first.

    The intercept has its place even in a model without one.
    """

    penalty: Penalty
    has_intercept: bool
    is_class_weighted: bool
    converged: bool
    n: float
    loss: float
    null_loss: float
    n_parameters: float | None  # the effective number under a penalty; None if that takes a Hessian
    collinear: Array  # (size,)
    separated: Array  # (classes - 1, size)
    covariance: Array | None
    covariance_kind: str  # one of COVARIANCES, or "cluster"
    n_clusters: int

    def export(self) -> dict[str, Any]:
        C = self.penalty.C if self.penalty.shrinks else None
        return vars(self) | {"penalty": self.penalty._asdict() | {"C": C}}

    @classmethod
    def restore(cls, state: State, shape: tuple[int, int]) -> Self:
        def number(group: State, name: str) -> float:
            value = group.value(name, float, int)
            group.require(0 <= value < np.inf, f"has {name!r} out of range")
            return float(value)

        given, size = state.group("penalty"), shape[0] * shape[1]
        C = number(given, "C") if given.has("C") else np.inf
        kind = state.value("covariance_kind", str)
        state.require(kind in (*COVARIANCES, "cluster"), "has an unknown kind of covariance")
        state.require(number(state, "n") > 0, "has no rows")
        has_covariance = state.has("covariance")
        return cls(
            penalty=Penalty(C, number(given, "l1_ratio"), given.value("firth", bool)),
            **{name: state.value(name, bool) for name in ("has_intercept", "is_class_weighted", "converged")},
            n=number(state, "n"),
            loss=number(state, "loss"),
            null_loss=number(state, "null_loss"),
            n_parameters=number(state, "n_parameters") if state.has("n_parameters") else None,
            collinear=state.array("collinear", shape[1:], bool),
            separated=state.array("separated", shape, bool),
            covariance=state.array("covariance", (size, size), np.float64, finite=False)
            if has_covariance
            else None,
            covariance_kind=kind,
            n_clusters=state.integer("n_clusters"),
        )


def _separated_terms(solution: Solution, is_wide: bool, to_original: LinearMap) -> Array:
    """Those that a direction of unbounded ascent moves by more than rounding."""
    rows, size = max(1, len(solution.theta) - 1), solution.theta.shape[1]
    result = solution.result
    if is_wide and result.ran_off:  # without a Hessian, all that is known is where the fit was heading
        moving = (abs(result.step) * solution.objective.extent).max(
            axis=0
        ) > result.progress.error * SAFE_REACH / 4
        return np.tile(moving | (result.progress.decrement > 1e-3), (rows, 1)) & solution.basis.kept
    if not len(solution.unbounded):
        return np.zeros((rows, size), bool)
    directions = solution.unbounded[:, -rows:]
    directions = np.where(abs(directions) > 1e-9, directions, 0.0)
    moved = np.flatnonzero(directions.any(axis=(0, 1)))
    images, directions = to_original(1.0 * (moved[:, None] == np.arange(size))), directions[..., moved]
    change, noise = (np.tensordot(a, b, 1) for a, b in ((directions, images), (abs(directions), abs(images))))
    return (abs(change) > 1e-9 * noise).any(axis=0) & solution.basis.kept


def _embedded(matrix: Array, free: Array) -> Array:
    """With rows and columns of zeros where a coefficient is not free."""
    if free.all():
        return matrix
    full = np.zeros((len(free), len(free)))
    full[np.outer(free, free)] = matrix.ravel()
    return full


def infer(
    problem: Problem,
    solution: Solution,
    penalty: Penalty,
    kind: str,
    original_units: LinearMap,
    weighted: bool,
) -> Inference:
    """`original_units` maps the coefficients of the design's columns to those that the user sees."""
    objective, point, kept = solution.objective, solution.result.point, solution.basis.kept
    rows, size = max(1, len(solution.theta) - 1), len(kept)
    n, n_clusters = float(problem.training.class_totals.sum()), 0

    def to_original(theta: Array) -> Array:
        return original_units(solution.basis.to_design(theta))

    inner = objective.covariance(point) if objective.free.any() else np.empty((0, 0))
    n_parameters: float | None = float(rows * kept.sum())
    if penalty.has_lasso:
        n_parameters = float(
            np.minimum(np.count_nonzero(solution.theta, axis=0), rows)[1:].sum() + rows * kept[0]
        )
    elif penalty.shrinks:  # the trace of the hat matrix
        shrunk = (
            None if inner is None else (inner * restrict(objective.ridge_hessian(), objective.free)).sum()
        )
        n_parameters = None if shrunk is None else max(0.0, float(objective.free.sum() - shrunk))

    collinear = ~kept & (np.arange(size) > 0)
    separated, covariance = _separated_terms(solution, problem.is_wide, to_original), None
    if inner is not None:
        if kind != "hessian" and inner.size:
            inner, n_clusters = sandwich(solution, inner, kind, n, rows * kept.sum())
        covariance = _embedded(inner, objective.free[-rows:].ravel())
        del inner  # for thousands of terms, each such matrix counts
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(2):
                covariance = to_original(covariance.reshape(-1, rows, size)).reshape(covariance.shape).T
            covariance = np.add(covariance, covariance.T, order="C")
            covariance /= 2
        if (unknown := (separated | ~kept).ravel()).any():
            covariance[unknown] = covariance[:, unknown] = np.nan
    return Inference(
        penalty=penalty,
        has_intercept=bool(kept[0]),
        is_class_weighted=weighted,
        converged=bool(solution.result.converged),
        n=n,
        loss=point.loss,
        null_loss=problem.null_loss(),
        n_parameters=n_parameters,
        collinear=collinear,
        separated=separated,
        covariance=covariance,
        covariance_kind=kind,
        n_clusters=n_clusters,
    )
