"""What linear and logistic models share: encode, scale and expand the input, then X @ coef + intercept.

A solver sees only the `Design`. It returns `theta`: coefficients of the design's columns, with the intercept
(0 if there is none) first along the last axis. `_original_units` turns these into what the user sees.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._estimator import Estimator
from .._input.arrays import MAX_MAGNITUDE, Matrix, Place, check_finite
from .._input.encoding import BLOCK_ELEMENTS, Encoding, Rows
from .._input.scaling import Scaling, column_moments
from .._parameters import check_flag
from .._state import State
from ..kernels._compile import Array, Kernel
from ..kernels._linear.scores import predict, raw_scores
from .expansion import Expansion, check_degree, check_size


class Design(NamedTuple):
    """The columns to fit on, without the intercept's.

    `matrix` may be the user's memory. If dense it may hold unusable values: a pass that meets something
    not finite, or above MAX_MAGNITUDE, calls `check_finite(matrix, place)`.
    """

    matrix: Matrix
    place: Place


class LinearModel(Estimator):
    """`fit` calls `_learn_design` (or `_remember_design`), solves, and calls `_set_coefficients`."""

    degree: int
    fit_intercept: bool
    coef_: Array
    intercept_: Any
    _expansion: Expansion | None

    def _learn_design(
        self, encoding: Encoding, rows: Rows, weights: Array | None, *, penalised: bool, scale: bool = True
    ) -> Design:
        """Takes the result of `Encoding.learn(X, drop_first=True)`. With degree 1, X is not copied.

        With `scale=False`, a solver that finds the columns' moments anyway saves a pass over X, and promises
        to call `_remember_moments`.
        """
        degree = check_degree(self.degree)
        intercept = check_flag("fit_intercept", self.fit_intercept)
        if degree > 1:
            check_size(encoding, degree, len(rows))
        matrix = rows.read(check=degree > 1 or rows.is_sparse, n_jobs=self.n_jobs)
        scaling = expansion = None
        if self.standardize and (scale or degree > 1):
            with np.errstate(over="ignore", invalid="ignore"):
                mean, deviation = column_moments(matrix, weights, self.n_jobs)
            if not np.isfinite(deviation).all():
                check_finite(matrix, rows.place(), self.n_jobs)
            scaling = Scaling.from_moments(mean, deviation, encoding.is_indicator)
        if degree > 1:
            matrix = matrix.toarray() if rows.is_sparse else matrix
            if penalised:
                expansion = Expansion.of_monomials(encoding, degree, scaling, intercept)
            else:
                used = matrix if weights is None or weights.all() else matrix[weights > 0]
                limits = used.min(axis=0), used.max(axis=0)
                expansion = Expansion.well_conditioned(encoding, degree, *limits, intercept)
            matrix = expansion.apply(matrix, 0, self.n_jobs)
        self._remember_design(encoding, scaling, expansion)
        return Design(matrix, rows.place())

    def _remember_design(
        self, encoding: Encoding, scaling: Scaling | None, expansion: Expansion | None
    ) -> None:
        self._remember_input(encoding, scaling)
        self._expansion = expansion

    def _remember_moments(self, mean: Array, deviation: Array) -> None:
        """Of the design's columns."""
        if self.standardize and self._expansion is None:
            scaling = Scaling.from_moments(mean, deviation, self._encoding.is_indicator)
            self._remember_input(self._encoding, scaling)

    @property
    def _penalty_scale(self) -> Array:
        """A penalty acts on `_penalty_scale * theta[..., 1:]`, which are in standardized units if asked."""
        if self._expansion is None and self._scaling is not None:
            return self._scaling.scale
        return np.ones(self._n_terms)

    @property
    def _n_terms(self) -> int:
        return (self._expansion or self._encoding).n_terms

    @property
    def terms_(self) -> list[str]:
        """The name of each column of `coef_`."""
        self._require_fitted()
        return (self._expansion or self._encoding).terms

    def _original_units(self, theta: Array) -> Array:
        """A linear map of the last axis, so it serves directions and factors of a covariance too."""
        return theta if self._expansion is None else self._expansion.to_monomials(theta)

    def _set_coefficients(self, theta: Array) -> None:
        """`theta` has a row for each output, or is one vector, which makes `intercept_` a number."""
        shown = self._original_units(theta)
        self.coef_, self.intercept_ = shown[..., 1:].copy(), shown[..., 0].copy()[()]
        self._in_basis = None if self._expansion is None else (theta[..., 1:].copy(), theta[..., 0].copy())

    def _coefficients(self) -> tuple[Array, Array]:
        """The design's (outputs, terms) and (outputs,). Without an expansion, they are `coef_` itself."""
        coef, intercept = self._in_basis or (self.coef_, self.intercept_)
        coef, intercept = np.array(coef, np.float64, copy=None, order="C", ndmin=2), np.ravel(intercept)
        if coef.shape != (len(intercept), self._n_terms):
            raise ValueError(f"coef_ and intercept_ do not match the model's {self._n_terms} terms.")
        return coef, np.asarray(intercept, np.float64)

    @property
    def _theta(self) -> Array:
        """What `_set_coefficients` was given."""
        coef, intercept = self._coefficients()
        return np.column_stack([intercept, coef]).reshape(*np.shape(self.coef_)[:-1], -1)

    def _design_blocks(self, rows: Rows, *, copied: bool = False) -> Iterator[tuple[int, Matrix]]:
        """(first row, design matrix) for blocks of later input, unchecked as in `Design`.

        With `copied`, blocks are small enough for the caller to make dense copies of.
        """
        expansion = self._expansion
        if expansion is None:
            for start, stop in rows.spans(BLOCK_ELEMENTS // self._n_terms if copied else None):
                yield start, rows.read(start, stop, check=rows.is_sparse)
            return
        for start, stop in rows.spans(BLOCK_ELEMENTS // expansion.n_terms):
            matrix = rows.read(start, stop, n_jobs=self.n_jobs)
            yield start, expansion.apply(matrix.toarray() if rows.is_sparse else matrix, start, self.n_jobs)

    def _predict_dense(self, task: Kernel, rows: Rows, coef: Array, intercept: Array, out: Array) -> None:
        """Fill `out` by one of the tasks of `predict`. The input, or else its expansion, is dense."""

        def is_clean(start: int, count: int, block: Any) -> bool:
            part = out[start : start + count]
            return predict(task, block, coef, intercept, part, self.n_jobs) <= MAX_MAGNITUDE

        by_column = self._expansion is None and rows.has_long_columns
        if by_column and all(is_clean(top, len(block[0]), block) for top, block in rows.column_blocks()):
            return
        for start, matrix in self._design_blocks(rows):  # only this way can name an unusable cell
            if not is_clean(start, len(matrix), matrix):
                check_finite(matrix, rows.place(start), self.n_jobs)

    def _scores(self, X: Any) -> Array:
        """The linear predictor, (rows, outputs)."""
        rows = self._rows(X)
        coef, intercept = self._coefficients()
        scores = np.empty((len(rows), len(coef)))
        if rows.is_sparse and self._expansion is None:
            for start, matrix in self._design_blocks(rows):
                np.add(matrix @ coef.T, intercept, out=scores[start : start + matrix.shape[0]])
        else:
            self._predict_dense(raw_scores, rows, coef, intercept, scores)
        return scores

    def _export(self) -> dict[str, Any]:
        expansion = None if self._expansion is None else self._expansion.export()
        return {"expansion": expansion, "theta": self._theta}

    def _restore(self, state: State) -> None:
        """A subclass goes on to check the number of rows of `coef_`."""
        self._expansion = None
        if state.has("expansion"):
            self._expansion = Expansion.restore(state.group("expansion"), self._encoding)
        outputs = (None,) if state.value("theta", np.ndarray).ndim > 1 else ()
        theta = state.array("theta", (*outputs, 1 + self._n_terms), np.float64)
        state.require(theta.size, "has no coefficients")
        self._set_coefficients(theta)
