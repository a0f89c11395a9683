"""What a fit can say of its own uncertainty, in the user's units."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fastclf._core.state import State
from fastclf._data.design.design import Design
from fastclf._linear.algebra.cholesky import restrict
from fastclf._linear.solver.newton import SAFE_REACH
from fastclf._linear.solver.penalty import Penalty
from fastclf._linear.solver.problem import Problem, Solution
from fastclf._linear.solver.source import Block
from fastclf.kernels._runtime.compile import Array

from .sandwich import sandwich

COVARIANCES = ("hessian", "HC0", "HC1", "sampling")
FAR_CENTRE = 100  # spreads from 0. Beyond it, a variance in the original units would lose four digits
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
    # Format 1 has none of the rest.
    has_sampling_weights: bool = False  # then `n` counts rows
    has_fractional_weights: bool = False  # known only with a robust covariance
    means: Array | None = None  # of the design matrix
    # Where the original units would lose digits, `centred` is the covariance for [1 | design - centre].
    centre: Array | None = None
    centred: Array | None = None
    inverse_hessian: Array | None = None  # beside a robust covariance of two classes; centred if that is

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
        shapes = dict.fromkeys(("covariance", "centred", "inverse_hessian"), (size, size))
        shapes |= dict.fromkeys(("means", "centre"), (shape[1] - 1,))  # type: ignore[arg-type]
        arrays: Any = {
            name: state.array(name, wanted, np.float64, finite=False) if state.has(name) else None
            for name, wanted in shapes.items()
        }
        state.require(state.has("centre") == state.has("centred"), "has half of a centred covariance")
        flags: dict[str, Any] = {
            name: state.has(name) and state.value(name, bool)
            for name in ("has_sampling_weights", "has_fractional_weights")
        }
        return cls(
            penalty=Penalty(C, number(given, "l1_ratio"), given.value("firth", bool)),
            **{name: state.value(name, bool) for name in ("has_intercept", "is_class_weighted", "converged")},
            n=number(state, "n"),
            loss=number(state, "loss"),
            null_loss=number(state, "null_loss"),
            n_parameters=number(state, "n_parameters") if state.has("n_parameters") else None,
            collinear=state.array("collinear", shape[1:], bool),
            separated=state.array("separated", shape, bool),
            **arrays,
            **flags,
            covariance_kind=kind,
            n_clusters=state.integer("n_clusters"),
        )


def _separated_terms(solution: Solution, is_wide: bool, to_original: LinearMap) -> Array:
    """Those that a direction of unbounded ascent moves by more than rounding."""
    rows, size = max(1, len(solution.theta) - 1), solution.theta.shape[1]
    result = solution.result
    if is_wide and result.ran_off:  # without a Hessian, all that is known is where the fit was heading
        reaches = (abs(result.step) * solution.objective.extent).max(axis=0)
        moving = reaches > result.progress.error * SAFE_REACH / 4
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


def _weight_counts(block: Block) -> tuple[int, int]:
    """The rows that have any weight, and those whose weight is not whole."""
    if block.weights is None:
        return len(block.codes), 0
    return int(np.count_nonzero(block.weights)), int(np.count_nonzero(block.weights % 1))


def _mapped(inner: Array, free: Array, unknown: Array, mapping: LinearMap) -> Array:
    """A covariance of the `free` coefficients, as that of all those which `mapping` gives."""
    covariance = _embedded(inner, free.ravel())
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(2):
            covariance = mapping(covariance.reshape(-1, *free.shape)).reshape(covariance.shape).T
        covariance = np.add(covariance, covariance.T, order="C")
        covariance /= 2
    if unknown.any():
        covariance[unknown] = covariance[:, unknown] = np.nan
    return covariance


def _count_parameters(solution: Solution, penalty: Penalty, inverse_hessian: Array | None) -> float | None:
    objective, kept, rows = solution.objective, solution.basis.kept, max(1, len(solution.theta) - 1)
    if penalty.has_lasso:
        return float(np.minimum(np.count_nonzero(solution.theta, axis=0), rows)[1:].sum() + rows * kept[0])
    if not penalty.shrinks:
        return float(rows * kept.sum())
    if inverse_hessian is None:
        return None
    shrunk = (inverse_hessian * restrict(objective.ridge_hessian(), objective.free)).sum()
    return max(0.0, float(objective.free.sum() - shrunk))  # the trace of the hat matrix


class DeferredInference(Inference):
    """One whose matrices would cost more than the fit did, and are made when something first needs them."""

    def __init__(
        self, complete: Callable[[], Inference], converged: bool, collinear: Array, separated: Array
    ) -> None:
        vars(self).update(_complete=complete, converged=converged, collinear=collinear, separated=separated)

    def _whole(self) -> Inference:
        whole = vars(self)["_complete"]()
        vars(self)["_complete"] = lambda: whole  # which lets go of what it was made from
        return whole

    def __getattribute__(self, name: str) -> Any:
        is_put_off = name in Inference.__dataclass_fields__ and name not in vars(self)
        return getattr(self._whole(), name) if is_put_off else super().__getattribute__(name)

    def export(self) -> dict[str, Any]:
        return self._whole().export()

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A summary holds its inference, and may be pickled or copied."""
        return copy.copy, (self._whole(),)


def infer(
    problem: Problem,
    solution: Solution,
    penalty: Penalty,
    design: Design,
    covariance_kind: str,
    has_clusters: bool,
    weighted: bool,
) -> Inference:
    options = (penalty, design, covariance_kind, has_clusters, weighted)
    if solution.n_omitted:
        return _widened(_infer(problem, solution, *options), solution.n_omitted)
    if not solution.awaits_hessian:
        return _infer(problem, solution, *options)
    coefficients, (outputs, size) = solution.coefficients, solution.theta.shape

    def infer_from(rows: Problem) -> Inference:
        return _infer(rows, rows.with_own_hessian(penalty, coefficients), *options)

    if has_clusters or (detached := problem.detached()) is None:  # a fault in clusters should stop the fit
        return infer_from(problem)
    complete = functools.partial(infer_from, detached)
    return DeferredInference(
        complete, True, np.zeros(size, bool), np.zeros((max(1, outputs - 1), size), bool)
    )


def _widened(fit: Inference, omitted: int) -> Inference:
    """With so many collinear terms after its own."""
    collinear = np.append(fit.collinear, np.ones(omitted, bool))
    separated = np.pad(fit.separated, ((0, 0), (0, omitted)))
    is_known = np.tile(np.arange(len(collinear)) < len(fit.collinear), len(separated))

    def widen(matrix: Array | None) -> Array | None:
        if matrix is None:
            return None
        full = np.full((len(is_known), len(is_known)), np.nan)
        full[np.ix_(is_known, is_known)] = matrix
        return full

    def complete() -> Inference:
        return dataclasses.replace(
            fit,
            collinear=collinear,
            separated=separated,
            covariance=widen(fit.covariance),
            centre=None if fit.centre is None else np.pad(fit.centre, (0, omitted)),
            centred=widen(fit.centred),
            inverse_hessian=widen(fit.inverse_hessian),
        )

    return DeferredInference(complete, fit.converged, collinear, separated)


def _infer(
    problem: Problem,
    solution: Solution,
    penalty: Penalty,
    design: Design,
    covariance_kind: str,
    has_clusters: bool,
    weighted: bool,
) -> Inference:
    objective, point, basis = solution.objective, solution.result.point, solution.basis
    source, total = problem.training.source, float(problem.training.class_totals.sum())
    kept, rows = basis.kept, max(1, len(solution.theta) - 1)
    kind, is_sampled = "cluster" if has_clusters else covariance_kind, covariance_kind == "sampling"
    n_rows, n_fractions = (0, 0) if covariance_kind == "hessian" else source.total(_weight_counts)
    n, n_clusters = float(n_rows) if is_sampled else total, 0

    def to_original(theta: Array) -> Array:
        return design.original_units(basis.to_design(theta))

    inverse = inner = objective.covariance(point) if objective.free.any() else np.empty((0, 0))
    separated = _separated_terms(solution, problem.is_wide, to_original)
    matrices: dict[str, Any] = {"covariance": None}
    if inner is not None:
        if kind != "hessian" and inner.size:
            inner, n_clusters = sandwich(solution, inner, kind, n, rows * kept.sum())
        places, reader = (objective.free[-rows:], (separated | ~kept).ravel()), basis.reader
        matrices["covariance"], to_rows = _mapped(inner, *places, to_original), to_original
        if not separated.any() and (
            design.expansion or (abs(reader.centre) * reader.gain > FAR_CENTRE).any()
        ):
            to_rows = basis._replace(reader=reader._replace(centre=np.zeros(len(kept) - 1))).to_design
            matrices |= {"centre": reader.centre, "centred": _mapped(inner, *places, to_rows)}
        if kind != "hessian" and rows == 1 and inverse is not None:
            matrices["inverse_hessian"] = _mapped(inverse, *places, to_rows)
    return Inference(
        penalty=penalty,
        has_intercept=bool(kept[0]),
        is_class_weighted=weighted,
        converged=bool(solution.result.converged),
        n=n,
        loss=point.loss,
        null_loss=problem.null_loss(),
        n_parameters=_count_parameters(solution, penalty, inverse),
        collinear=~kept & (np.arange(len(kept)) > 0),
        separated=separated,
        covariance_kind=kind,
        n_clusters=n_clusters,
        has_sampling_weights=is_sampled,
        has_fractional_weights=bool(n_fractions),
        means=problem.means(),
        **matrices,
    )
