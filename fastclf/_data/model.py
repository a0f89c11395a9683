"""What all estimators share: the design of their input, their saved state, and `score`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf._core.errors import NotFittedError, with_namesake
from fastclf._core.estimator import BaseEstimator, defaults_of, snapshot
from fastclf._core.migrations import upgraded
from fastclf._core.scores.predictions import accuracy, r_squared
from fastclf._core.state import FORMAT_VERSION, State, check_version
from fastclf._core.targets import require_aligned
from fastclf.kernels._runtime.compile import Array

from .design.design import Design, design_of
from .design.rows import Rows


class Estimator(BaseEstimator):
    """`fit` calls `_adopt_design`, and is `all_or_nothing`.

    `_export` and `_restore` give and take what else was learned, as `_core.state` describes it.
    """

    standardize: bool
    missing: str
    unknown: str
    min_level_count: int
    _n_dropped = 0  # the rows that missing="drop" left out

    def __sklearn_is_fitted__(self) -> bool:
        return "_design" in vars(self)

    def _require_fitted(self) -> None:
        if "_design" not in vars(self):
            message = f"This {type(self).__name__} instance is not fitted yet. Call 'fit' before using it."
            raise with_namesake(NotFittedError)(message)

    def _adopt_design(self, design: Design) -> None:
        self._design, encoding = design, design.encoding
        self.n_features_in_ = encoding.n_columns
        if encoding.names is not None:
            self.feature_names_in_ = np.array(encoding.names, dtype=object)
        if design.scaling is not None:
            self.mean_, self.scale_ = design.scaling

    @property
    def categories_(self) -> dict[Any, list[Any]]:
        """For each categorical column, by its name: its levels, the reference first."""
        Estimator._require_fitted(self)
        return self._design.categories

    def _rows(self, X: Any) -> Rows:
        """Input to predict from, checked against the fitted columns."""
        return design_of(self).rows(X, type(self).__name__)

    def _export(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, state: State) -> None:
        raise NotImplementedError

    def _fitted_state(self) -> dict[str, Any] | None:
        if "_design" not in vars(self):
            return None
        return {**self._design.export(), "n_dropped": self._n_dropped, **self._export()}

    def __getstate__(self) -> dict[str, Any]:
        model = snapshot(self)
        return {"format": FORMAT_VERSION, "parameters": model._given(), "fitted": model._fitted_state()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        check_version(saved.get("format"))
        # A parameter added since the model was saved takes its default.
        given = defaults_of(type(self)) | saved["parameters"]
        vars(self).update(given)
        if saved["fitted"] is not None:
            state = upgraded(saved["fitted"], saved["format"], given)
            self._adopt_design(Design.restore(state))
            self._n_dropped = state.integer("n_dropped")
            self._restore(state)
            self._learned = frozenset(vars(self).keys() - given.keys() | {"_learned"})


class Classifier(Estimator):
    _estimator_type = "classifier"
    classes_: Any
    predict: Callable[..., Array]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose labels are all predicted correctly.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        """
        require_aligned(X, y=y, sample_weight=sample_weight)
        return accuracy(y, self.predict(X), sample_weight)


class Regressor(Estimator):
    _estimator_type = "regressor"
    predict: Callable[..., Array]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination R², averaged over the outputs.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        """
        require_aligned(X, y=y, sample_weight=sample_weight)
        return r_squared(y, self.predict(X), sample_weight)
