"""What many fits of one model share: its terms, the encoded rows, and how each fit is made."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import check_finite, is_sparse
from fastclf._core.errors import silenced_warnings
from fastclf._core.matrices import Matrix, dense
from fastclf._core.memory import require_memory
from fastclf._core.parameters import check_choice
from fastclf._core.targets import as_labels, as_numbers, as_weights, encode_labels
from fastclf._data.design.complete_rows import complete_rows
from fastclf._data.design.design import Design
from fastclf._data.design.options import DesignOptions
from fastclf._data.design.rows import Rows
from fastclf._data.design.scaling import column_moments
from fastclf._linear.algebra.cholesky import damped_factor, invert
from fastclf._linear.algebra.packing import DensePacking
from fastclf._linear.inference.given_rows import GivenRows, only_rows
from fastclf._linear.inference.record import COVARIANCES
from fastclf._linear.least_squares.regression import LinearRegression
from fastclf._linear.logistic.estimator import LogisticRegression
from fastclf._linear.prediction import probabilities_of
from fastclf._linear.solver.penalty import Penalty
from fastclf._linear.term_options import bounds_of, penalty_factors_of
from fastclf.kernels._linear import many as kernels
from fastclf.kernels._linear.gram import PANEL_ROWS
from fastclf.kernels._linear.newton import Limits
from fastclf.kernels._linear.passes.links import Binary, Squares
from fastclf.kernels._linear.passes.logistic import Targets
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.simd import aligned_empty

MAX_COMPILED_TERMS = 200  # with more, Python is no part of the time, and the estimators have better methods
MAX_PASSES = 25  # Newton's method takes more only where the classes are nearly separated
CLOSE = 1e-8  # a decrement at which the Hessian has all the digits that standard errors need
WELL_CONDITIONED = 1e-6  # the least 1 - R² of a term, given the others, that leaves ten digits
TASK_WORK = 2e7  # about a millisecond
SANDWICHES = {
    "hessian": kernels.ROWS,
    "HC0": kernels.FREQUENCIES,
    "HC1": kernels.FREQUENCIES,
    "sampling": kernels.SAMPLING,
}


def own_copy(model: Any, caller: str) -> Any:
    """Unfitted, with its parameters checked."""
    if type(model) not in (LogisticRegression, LinearRegression):
        raise TypeError(
            f"{caller} takes fastclf's LogisticRegression() or LinearRegression(), not {model!r}."
        )
    check_choice("covariance", model.covariance, COVARIANCES)
    return type(model)(**model.get_params())


class Study(NamedTuple):
    """`y` holds numbers, or positions among the `classes`."""

    model: Any
    design: Design
    matrix: Matrix
    y: Array
    weights: Array | None
    classes: Array | None
    penalty: Penalty
    is_indicator: Array  # for each term

    @classmethod
    def read(cls, model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Self, Rows]:
        penalty = model._penalty() if isinstance(model, LogisticRegression) else Penalty()
        design, rows = Design.learn(X, DesignOptions.of(model), sample_weight)
        weights, classes = as_weights(sample_weight, len(rows)), None
        if isinstance(model, LogisticRegression):
            classes, y = encode_labels(as_labels(y, len(rows)), design.n_jobs)
            if len(classes) < 2:
                raise ValueError(
                    f"Logistic regression needs at least 2 classes, but y has only {classes.tolist()}."
                )
        else:
            y = as_numbers(y, len(rows))
        design, matrix = design.complete(rows, weights, penalised=penalty.shrinks)
        check_finite(matrix, rows.place(), design.n_jobs)
        if is_sparse(matrix) and classes is None:
            raise TypeError("LinearRegression does not take sparse X. Convert it with .toarray().")
        terms = design.formula or design.encoding
        is_indicator = np.zeros(design.n_terms, bool) if design.expansion else terms.is_indicator
        return cls(model, design, matrix, y, weights, classes, penalty, is_indicator), rows

    @property
    def size(self) -> int:
        return 1 + self.design.n_terms

    @property
    def equations(self) -> int:
        return 1 if self.classes is None else len(self.classes) - 1

    @property
    def is_compiled(self) -> bool:
        """Whether the compiled loop covers this kind of fit."""
        model, penalty = self.model, self.penalty
        return bool(
            self.equations == 1
            and self.design.expansion is None
            and self.design.n_terms <= MAX_COMPILED_TERMS
            and (penalty.is_none or penalty.is_ridge)
            and model.covariance in SANDWICHES
            and getattr(model, "class_weight", None) is None
            and getattr(model, "max_iter", MAX_PASSES) >= MAX_PASSES
            and bounds_of(model, self.design) is None
            and (
                (factors := penalty_factors_of(model, self.design)) is None
                or (penalty.shrinks and factors.all())
            )
        )

    @property
    def row_work(self) -> float:
        """Of one row, in a whole fit."""
        return 4 * DensePacking(self.size - 1).row_work(1, 1)

    def settings(self) -> kernels.Settings:
        factors, tol = penalty_factors_of(self.model, self.design), min(self.model.tol, CLOSE)
        ridge = np.append(0, np.ones(self.size - 1) if factors is None else factors) / self.penalty.C
        may_separate = self.classes is not None and not self.penalty.shrinks
        return kernels.Settings(
            ridge,
            np.append(False, self.is_indicator),
            self.design.scaling is not None and self.penalty.shrinks,
            self.design.has_intercept,
            SANDWICHES[self.model.covariance],
            Limits(MAX_PASSES, float(tol), 0.5 if may_separate else math.inf, WELL_CONDITIONED),
        )

    def targets(self) -> Targets:
        return Targets(self.y, np.empty(0) if self.weights is None else self.weights, np.empty((0, 1)))

    def link(self) -> Binary | Squares:
        coef = np.zeros((1, self.size))
        return Squares(coef) if self.classes is None else Binary(coef)

    def laid_out(self) -> tuple[Array, Array]:
        """The rows as `ByColumn` holds them, and their centre."""
        n, d = self.matrix.shape
        require_memory(24 * n * d, f"{n:,} dense rows of {d:,} terms", "Use fewer terms.")
        Z, centre = aligned_empty((-(-n // PANEL_ROWS) * (1 + d), PANEL_ROWS), np.float64), np.empty(1 + d)
        X = np.ascontiguousarray(dense(self.matrix), np.float64)
        kernels.lay_out(X, np.arange(n), self.design.has_intercept, Z, centre)
        return Z, centre

    def shared_fit(self, theta: Array) -> kernels.SharedFit:
        """`theta` has the coefficients of the first terms, in the design's units."""
        (Z, centre), size, model = self.laid_out(), len(theta), self.link()
        model.coef[0, :size] = theta
        model.coef[0, 0] += np.einsum("j,j", theta[1:], centre[1:size])
        panels = Z.reshape(-1, self.size, PANEL_ROWS)[:, :size]
        means = np.einsum("pji,j->pi", panels, model.coef[0, :size])
        curvatures, labels, weights = np.ones(means.shape), *self.padded_targets()
        if self.classes is not None:
            means = probabilities_of(means.reshape(-1, 1))[:, 1].reshape(means.shape)
            curvatures = means * (1 - means)
        hessian = np.einsum("pji,pki->jk", panels * (curvatures * weights)[:, None], panels)
        ridge = np.append(0 if self.design.has_intercept else kernels.HELD, self.settings().ridge[1:size])
        inverse = invert(damped_factor(hessian + np.diag(ridge))[0])
        return kernels.SharedFit(Z, centre, model, weights, means - labels, curvatures, inverse)

    def padded_targets(self) -> Array:
        """The labels and the weights, each as (panels, PANEL_ROWS)."""
        n = len(self.y)
        both = np.zeros((2, -(-n // PANEL_ROWS) * PANEL_ROWS))
        both[0, :n], both[1, :n] = self.y, 1 if self.weights is None else self.weights
        return both.reshape(2, -1, PANEL_ROWS)

    def fit_alone(self, rows: Array | slice = slice(None), weights: Array | None = None) -> Any:
        """By the estimator's own solver, with any such `weights`. None if the rows lack a second class."""
        matrix, y, design = self.matrix[rows], self.y[rows], self.design
        weights = self.weights[rows] if weights is None and self.weights is not None else weights
        used = y if weights is None else y[weights > 0]
        if not len(used) or (self.classes is not None and used.min() == used.max()):
            return None
        if design.scaling is not None and design.expansion is None:
            mean, deviation = column_moments(matrix, weights, design.n_jobs)
            design = design.with_moments(mean, np.where(self.is_indicator, 1.0, deviation))
        with silenced_warnings():
            labels = y if self.classes is None else self.classes[y]
            return own_copy(self.model, "")._fit_encoded(design, matrix, labels, weights)


@contextlib.contextmanager
def complete_study_rows(
    model: Any, X: Any, y: Any, is_allowed: Array | None = None, **alongside: Any
) -> Iterator[GivenRows]:
    """Those that missing="drop" keeps. Within, a bad cell gets its row in the whole."""
    options, alongside = DesignOptions.of(model), alongside | {"y": y}
    is_kept = complete_rows(X, y, options) if options.missing == "drop" else None
    with only_rows(X, alongside, is_kept if is_allowed is None else is_kept & is_allowed) as given:
        yield given
