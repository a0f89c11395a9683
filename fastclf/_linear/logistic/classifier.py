"""How a fitted logistic model predicts."""

from typing import Any

import numpy as np

from fastclf._core.parameters import check_threshold
from fastclf._core.targets import warn_if_misaligned
from fastclf._data.model import Classifier
from fastclf._linear.linear_model import LinearModel
from fastclf._linear.prediction import likeliest_of, probabilities_of
from fastclf.kernels._runtime.compile import Array

from .training import as_offset


class LogisticPredictor(LinearModel, Classifier):
    threshold: float | None

    def _offset_scores(self, X: Any, offset: Any) -> Array:
        scores = self._scores(X)
        if offset is not None:
            warn_if_misaligned(X, offset=offset)
            scores += as_offset(offset, *scores.shape)
        return scores

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The log odds of the second class, (rows,); or with more classes the score of each, (rows, classes).

        `offset` is added to them, here and in the other methods that predict. None is no offset.
        """
        scores = self._offset_scores(X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The likeliest class of each row; or the second, where its probability is above `threshold`."""
        if self.threshold is not None:
            probabilities = self.predict_proba(X, offset=offset)
            chosen = probabilities[:, 1] > check_threshold(self.threshold, probabilities.shape[1])
        elif offset is None:
            chosen = self._predictor().likeliest(X)
        else:
            chosen = likeliest_of(self._offset_scores(X, offset))
        return np.asarray(self.classes_).take(chosen)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The probability of each class, (rows, classes), in the order of `classes_`."""
        if offset is None:
            return self._predictor().probabilities(X)
        return probabilities_of(self._offset_scores(X, offset))

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        scores = self._offset_scores(X, offset)
        if scores.shape[1] == 1:
            return -np.logaddexp(0.0, scores * [1.0, -1.0])
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
