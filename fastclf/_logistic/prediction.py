"""How a fitted logistic model predicts."""

from typing import Any

import numpy as np

from .._estimator import Classifier
from .._input.arrays import MAX_MAGNITUDE, is_ready, is_sparse
from .._linear.base import LinearModel
from ..kernels._compile import Array, Kernel
from ..kernels._linear.probabilities import likeliest, normalise, probabilities
from ..kernels._linear.scores import predict
from .training import as_offset


class LogisticPredictor(LinearModel, Classifier):
    def _offset_scores(self, X: Any, offset: Any) -> Array:
        scores = self._scores(X)
        if offset is not None:
            scores += as_offset(offset, *scores.shape)
        return scores

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The log odds of the second class, (rows,); or with more classes the score of each, (rows, classes).

        `offset` is added to them, here and in the other methods that predict. None is no offset.
        """
        scores = self._offset_scores(X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _fused(self, task: Kernel, X: Any, row_shape: tuple[int, ...], dtype: type) -> Array:
        """The results of `task` for dense input, from one read of it."""
        coef, intercept = self._coefficients()
        # An array that needs no encoding skips the readers, which would take longer than one row does.
        if is_ready(X) and X.shape[1:] == coef.shape[1:] and not (self._expansion or self._encoding.levels):
            result: Array = np.empty((len(X), *row_shape), dtype)
            if predict(task, X, coef, intercept, result, self.n_jobs) <= MAX_MAGNITUDE:
                return result
        rows = self._rows(X)
        result = np.empty((len(rows), *row_shape), dtype)
        self._predict_dense(task, rows, coef, intercept, result)
        return result

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The likeliest class of each row."""
        self._require_fitted()
        if offset is None and (type(X) is np.ndarray or not is_sparse(X)):
            return self.classes_[self._fused(likeliest, X, (), np.intp)]
        scores = self._offset_scores(X, offset)
        return self.classes_.take(scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1))

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The probability of each class, (rows, classes), in the order of `classes_`."""
        self._require_fitted()
        count = max(2, np.size(self.intercept_))
        if offset is None and (type(X) is np.ndarray or not is_sparse(X)):
            return self._fused(probabilities, X, (count,), np.float64)
        scores = self._offset_scores(X, offset)
        result = np.empty((len(scores), count))
        normalise(scores, result)
        return result

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        scores = self._offset_scores(X, offset)
        if scores.shape[1] == 1:
            return -np.logaddexp(0.0, scores * [1.0, -1.0])
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
