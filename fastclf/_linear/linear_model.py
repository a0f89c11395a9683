"""What linear and logistic models share: coefficients of a design's terms.

A solver sees only the design's matrix. It returns `theta`: coefficients of its columns, with the intercept
(0 if there is none) first along the last axis. `Design.original_units` turns these into what the user sees.
"""

import sys
from typing import Any

import numpy as np

from fastclf._core.state import State
from fastclf._data.design.design import Design, design_of
from fastclf._data.design.encoding import Encoding
from fastclf._data.formula.expressions import columns_of
from fastclf._data.model import Estimator
from fastclf.kernels._runtime.compile import Array

from .prediction import Predictor


def needs_offset(model: Any) -> bool:
    """Whether a model of any kind was fitted with an offset, and so cannot predict from X alone."""
    return bool(getattr(getattr(model, "_record", None), "has_offset", False))


def refuse_offset(model: Any, caller: str) -> None:
    """For a caller that predicts from X alone."""
    if needs_offset(model):
        raise ValueError(
            f"This model was fitted with an offset, which {caller} has no place for. Call the model's own "
            "predict or predict_proba with offset=."
        )


def columns_of_terms(design: Design) -> list[set[int]]:
    """For each term, the positions in the encoding of the columns that it uses."""
    encoding, origins = design.encoding, design.encoding.origins.tolist()
    if design.formula is not None:
        return [
            {encoding.position_of[name] for factor in product for name in columns_of(factor.expression)}
            for product, span in zip(design.formula.products, design.formula.spans, strict=True)
            for _ in span
        ]
    if design.expansion is not None:
        return [{origins[term] for term in monomial} for monomial in design.expansion._positions if monomial]
    return [{j} for j in origins]


def _has_a_term_for_each_column(design: Design) -> bool:
    source, columns = design.encoding.source, design.encoding.n_columns
    is_whole = source is None or source.n_columns == columns
    return is_whole and columns_of_terms(design) == [{j} for j in range(columns)]


class LinearModel(Estimator):
    """`fit` calls `_adopt_design`, solves, and calls `_set_coefficients`."""

    degree: int
    fit_intercept: bool
    intercept_: Any
    _in_basis: Array | None = None  # theta, where an expansion's basis makes it differ from what is shown

    def __sklearn_is_fitted__(self) -> bool:
        """As in scikit-learn, coefficients that were assigned to a new model are enough to predict."""
        return "_design" in vars(self) or {"coef_", "intercept_"} <= vars(self).keys()

    def _require_fitted(self) -> None:
        if "_design" not in vars(self) and self.__sklearn_is_fitted__():
            raise ValueError(
                f"This {type(self).__name__} has assigned coefficients and no fit, so it can only predict."
            )
        super()._require_fitted()

    @property
    def coef_(self) -> Array:
        """The coefficient of each of `terms_`.

        scikit-learn's selectors take it for one weight for each column of X, and have no hook through which a
        model could say otherwise. So where they would choose the wrong columns, it is refused to them.
        """
        state = vars(self)
        if "coef_" not in state:
            raise AttributeError(f"This {type(self).__name__} has no coef_ until it is fitted.")
        is_for_a_selector = sys._getframe(1).f_globals.get("__name__") == "sklearn.feature_selection._base"
        if is_for_a_selector and "_design" in state and not _has_a_term_for_each_column(self._design):
            raise ValueError(
                "scikit-learn's selectors read coef_ as one weight for each column of X, but this model's "
                f"terms are not its columns in their order: they start {self.terms_[:5]}. Use "
                "fastclf.select_features."
            )
        return state["coef_"]

    @coef_.setter
    def coef_(self, value: Array) -> None:
        vars(self)["coef_"] = value

    @property
    def _n_terms(self) -> int:
        return self._design.n_terms

    @property
    def terms_(self) -> list[str]:
        """The name of each column of `coef_`."""
        Estimator._require_fitted(self)
        return self._design.terms

    def _set_coefficients(self, theta: Array) -> None:
        """`theta` has a row for each output, or is one vector, which makes `intercept_` a number."""
        shown = self._design.original_units(theta)
        self.coef_, self.intercept_ = shown[..., 1:].copy(), shown[..., 0].copy()[()]
        if self._design.expansion is not None:
            self._in_basis, self._shown = np.array(theta, ndmin=2), np.array(shown, ndmin=2)

    def _predictor(self) -> Predictor:
        """Of `coef_` and `intercept_` as they are now, which the user may have changed."""
        design = design_of(self) if "_design" in vars(self) else self._assigned_design()
        coef = np.array(vars(self)["coef_"], np.float64, copy=None, order="C", ndmin=2)
        intercept = np.array(self.intercept_, np.float64, copy=None, order="C", ndmin=1)
        if coef.shape[1:] != (design.n_terms,) or intercept.shape not in ((1,), coef.shape[:1]):
            raise ValueError(f"coef_ and intercept_ do not match the model's {design.n_terms} terms.")
        if len(intercept) < len(coef):
            intercept = intercept.repeat(len(coef))
        if self._in_basis is not None:
            if np.array_equal(np.column_stack([intercept, coef]), self._shown, equal_nan=True):
                coef, intercept = self._in_basis[:, 1:].copy(), self._in_basis[:, 0].copy()
            else:
                design = design.in_original_units()
        return Predictor(design, coef, intercept, type(self).__name__)

    @property
    def _keeps_basis(self) -> bool:
        """False once a polynomial's coefficients are changed: its covariance is then in another basis."""
        return self._predictor().design.expansion is design_of(self).expansion

    def _assigned_design(self) -> Design:
        if not self.__sklearn_is_fitted__():
            self._require_fitted()
        if self.degree != 1 or getattr(self, "formula", None) is not None:
            raise ValueError("With a degree or a formula, fit the model before assigning its coefficients.")
        names = getattr(self, "feature_names_in_", None)
        return Design(Encoding(np.shape(self.coef_)[-1], None if names is None else list(names)))

    @property
    def _theta(self) -> Array:
        """The coefficients of `_predictor`, in the shape that `_set_coefficients` takes."""
        _, coef, intercept, _ = self._predictor()
        return np.column_stack([intercept, coef]).reshape(*np.shape(self.coef_)[:-1], -1)

    @property
    def _shown_theta(self) -> Array:
        """`intercept_` beside `coef_`, with a row for each output."""
        return np.column_stack([np.ravel(self.intercept_), np.atleast_2d(self.coef_)])

    def _design_notes(self) -> list[str]:
        """What a summary must say of the rows and the terms."""
        formula, count, notes = self._design.formula, self._n_dropped, []
        if count:
            notes.append(f"Dropped for a missing value: {count:,} {'row' if count == 1 else 'rows'}.")
        if formula is not None and formula.has_sampled_knots:
            notes.append("The bases of splines and polynomials were learned from a sample of the rows.")
        return notes

    def _scores(self, X: Any) -> Array:
        """The linear predictor, (rows, outputs)."""
        return self._predictor().scores(X)

    def _export(self) -> dict[str, Any]:
        return self._predictor().design.export() | {"theta": self._theta}

    def _restore(self, state: State) -> None:
        """A subclass goes on to check the number of rows of `coef_`."""
        outputs = (None,) if state.value("theta", np.ndarray).ndim > 1 else ()
        theta = state.array("theta", (*outputs, 1 + self._n_terms), np.float64)
        state.require(theta.size, "has no coefficients")
        self._set_coefficients(theta)
