"""How a fit was made. Every statistic, and every prediction, asks this record and not the parameters."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.state import State
from fastclf._linear.solver.penalty import Penalty
from fastclf.kernels._runtime.compile import Array

COVARIANCES = ("hessian", "HC0", "HC1", "HC2", "HC3", "sampling")
WEIGHTS = ("none", "whole", "fractional", "unknown")
FIT_AGAIN = "This model's file is from an earlier fastclf, which did not keep {}. Fit the model again."


class Trials(NamedTuple):
    """Sums over the rows of a fit to counts, which turn the loss of single trials into that of the counts."""

    total: float = 0.0
    log_binomials: float = 0.0
    saturated_loss: float = 0.0  # of a model that gives each row its own share of successes

    @classmethod
    def of(cls, counts: Array, weights: Array) -> "Trials":
        """`counts` holds each row's share of successes, and its trials."""
        from scipy.special import entr, gammaln

        share, n = counts.T
        binomials = gammaln(1 + n) - gammaln(1 + n * share) - gammaln(1 + n * (1 - share))
        return cls(*(np.stack([n, binomials, n * (entr(share) + entr(1 - share))]) @ weights).tolist())


def _no_terms() -> Array:
    return np.zeros(0, bool)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class FitRecord:
    """Masks have a place for each term, after one for the intercept, even in a model without one.

    "unknown", a `has_offset` of None and a `class_factors` of NaN stand for what an old file does not say.
    """

    n: float = 0.0  # independent rows. A weight counts its row that many times, unless it is for sampling
    weights: str = "none"  # one of WEIGHTS
    class_factors: Array | None = None  # what class_weight multiplied each class by
    trials: Trials | None = None
    has_offset: bool | None = False
    covariance: str = "hessian"  # as it was asked for: one of COVARIANCES
    n_clusters: tuple[int, ...] = ()  # in each column of clusters; (0,) until they are counted
    penalty: Penalty = dataclasses.field(default_factory=Penalty)
    penalty_factors: Array | None = None  # (terms,)
    has_bounds: bool = False
    converged: bool = True
    aliased: Array = dataclasses.field(default_factory=_no_terms)
    at_limit: Array = dataclasses.field(default_factory=_no_terms)
    separated: Array = dataclasses.field(default_factory=_no_terms)  # (equations, size)
    n_one_outcome: int = 0  # levels of a large category whose rows are all of one class

    @property
    def has_sampling_weights(self) -> bool:
        return self.covariance == "sampling"

    @property
    def is_robust(self) -> bool:
        """Whether the covariance is a sandwich."""
        return self.covariance != "hessian" or bool(self.n_clusters) or self.class_factors is not None

    @property
    def has_likelihood(self) -> bool:
        """Weights that do not count rows leave a loss that is no log-likelihood."""
        return not self.has_sampling_weights and self.class_factors is None

    @property
    def lacks_class_factors(self) -> bool:
        return self.class_factors is not None and bool(np.isnan(self.class_factors).any())

    def has_error(self, has_intercept: bool) -> Array:
        """(equations, size): the coefficients that have a standard error."""
        known = ~(self.separated | self.aliased | self.at_limit)
        known[:, 0] &= has_intercept
        return known

    def why_no_tests(self) -> str | None:
        """An old file's errors took class weights as counts of rows, unless for clusters or sampling."""
        if self.lacks_class_factors and not self.n_clusters and not self.has_sampling_weights:
            return FIT_AGAIN.format("errors that allow for class_weight")
        return None

    def why_no_likelihood_ratio(self) -> str | None:
        """Such a test, or a profile interval, needs independent rows and a model that is right."""
        if self.has_sampling_weights:
            return "With sampling weights there is no likelihood"
        if self.class_factors is not None:
            return "With class_weight there is no likelihood"
        if self.n_clusters:
            return "With clusters, the likelihood overstates the evidence"
        if self.is_robust:
            return f"With covariance={self.covariance!r}, the likelihood is not trusted"
        if self.has_bounds:
            return "With bounds, a likelihood ratio is not chi-squared"
        return None

    def require_offset(self, offset: Any) -> None:
        if offset is None and self.has_offset:
            raise ValueError(
                "This model was fitted with an offset. Pass these rows' offset=, or offset=0 for none."
            )

    def require_weights(self, sample_weight: Any, *, of_any_kind: bool = False) -> None:
        """An average over a survey's rows needs their weights. A row's influence needs any that it had."""
        kind = "sampling weights" if self.has_sampling_weights else "weights"
        is_needed = (self.has_sampling_weights or of_any_kind) and self.weights in ("whole", "fractional")
        if sample_weight is None and is_needed:
            raise ValueError(
                f"This model was fitted with {kind}. Pass these rows' sample_weight=, or sample_weight=1 to "
                "count them equally."
            )

    def covariance_notes(self) -> list[str]:
        if reason := self.why_no_tests():
            return [f"No tests or intervals. {reason}"]
        notes = []
        if self.has_sampling_weights:
            notes.append("The weights are inverse probabilities of sampling, and n counts rows.")
        if self.n_clusters:
            counts = " and ".join(f"{count:,}" for count in self.n_clusters)
            notes.append(f"Standard errors are cluster-robust, over {counts} clusters.")
        elif self.covariance.startswith("HC"):
            notes.append(f"Standard errors are robust ({self.covariance}).")
            if self.weights == "fractional":
                notes.append(
                    "Some weights are not whole, yet each counts as that many rows. If they are inverse "
                    "probabilities, use covariance='sampling'."
                )
        if self.class_factors is not None:
            notes.append("class_weight adds no information, so the standard errors are a sandwich.")
        return notes

    def export(self) -> dict[str, Any]:
        return vars(self) | {
            "penalty": self.penalty._asdict() | {"C": self.penalty.C if self.penalty.shrinks else None},
            "n_clusters": np.array(self.n_clusters, np.int64),
            "trials": self.trials and np.array(self.trials),
        }

    @classmethod
    def restore(cls, state: State, equations: int, size: int) -> Self:
        def optional(name: str, length: int) -> Any:
            return state.array(name, (length,), np.float64, finite=False) if state.has(name) else None

        weights, covariance = state.value("weights", str), state.value("covariance", str)
        state.require(weights in WEIGHTS and covariance in COVARIANCES, "has an unknown kind of covariance")
        state.require(saved_number(state, "n") > 0, "has no rows")
        penalty, trials = state.group("penalty"), optional("trials", len(Trials._fields))
        C = saved_number(penalty, "C") if penalty.has("C") else np.inf
        penalty.require(C > 0, "has a C of 0")
        return cls(
            n=saved_number(state, "n"),
            weights=weights,
            class_factors=optional("class_factors", equations + 1),
            trials=None if trials is None else Trials(*trials.tolist()),
            has_offset=state.value("has_offset", bool, type(None)),
            covariance=covariance,
            n_clusters=tuple(state.array("n_clusters", (None,), np.int64).tolist()),
            penalty=Penalty(C, saved_number(penalty, "l1_ratio"), penalty.value("firth", bool)),
            penalty_factors=optional("penalty_factors", size - 1),
            has_bounds=state.value("has_bounds", bool),
            converged=state.value("converged", bool),
            aliased=state.array("aliased", (size,), bool),
            at_limit=state.array("at_limit", (size,), bool),
            separated=state.array("separated", (equations, size), bool),
            n_one_outcome=state.integer("n_one_outcome"),
        )


def saved_number(state: State, name: str) -> float:
    value = state.value(name, float, int)
    state.require(0 <= value < np.inf, f"has {name!r} out of range")
    return float(value)


def kind_of_weights(weights: Array | None) -> str:
    if weights is None:
        return "none"
    return "whole" if (weights == np.floor(weights)).all() else "fractional"
