"""How a fitted logistic model predicts."""

from typing import Any

import numpy as np

from fastclf._core.parameters import check_threshold
from fastclf._core.scores.predictions import accuracy
from fastclf._core.targets import require_aligned
from fastclf._data.model import Classifier
from fastclf._linear.inference.record import FitRecord
from fastclf._linear.linear_model import LinearModel
from fastclf._linear.prediction import likeliest_of, probabilities_of
from fastclf.kernels._runtime.compile import Array

from .training import as_offset


class LogisticPredictor(LinearModel, Classifier):
    threshold: float | None
    _record: FitRecord

    def _offset_scores(self, X: Any, offset: Any) -> Array:
        self._record.require_offset(offset)
        scores = self._scores(X)
        if offset is not None:
            require_aligned(X, offset=offset)
            scores += as_offset(offset, *scores.shape)
        return scores

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The log odds of the second class, (rows,); or with more classes the score of each, (rows, classes).

        Parameters
        ----------
        X : array, sparse matrix or data frame
        offset : array or number, optional
            Added to the log odds. It is required after a fit with one; 0 stands for none.

        Examples
        --------
        >>> from fastclf import LogisticRegression
        >>> model = LogisticRegression(penalty=None).fit([[0], [0], [0], [1], [1], [1]], list("nnynyy"))
        >>> model.decision_function([[1]]).round(3)
        array([0.693])
        """
        scores = self._offset_scores(X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The likeliest class of each row; or the second, where its probability is above `threshold`.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        offset : array or number, optional
            Added to the log odds. It is required after a fit with one; 0 stands for none.

        Examples
        --------
        >>> from fastclf import LogisticRegression
        >>> model = LogisticRegression(penalty=None).fit([[0], [0], [0], [1], [1], [1]], list("nnynyy"))
        >>> model.predict([[0], [1]]).tolist()
        ['n', 'y']
        """
        if self.threshold is not None:
            probabilities = self.predict_proba(X, offset=offset)
            chosen = probabilities[:, 1] > check_threshold(self.threshold, probabilities.shape[1])
        elif offset is None and not self._record.has_offset:
            chosen = self._predictor().likeliest(X)
        else:
            chosen = likeliest_of(self._offset_scores(X, offset))
        return np.asarray(self.classes_).take(chosen)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The probability of each class, (rows, classes), in the order of `classes_`.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        offset : array or number, optional
            Added to the log odds. It is required after a fit with one; 0 stands for none.

        Examples
        --------
        >>> from fastclf import LogisticRegression
        >>> model = LogisticRegression(penalty=None).fit([[0], [0], [0], [1], [1], [1]], list("nnynyy"))
        >>> model.predict_proba([[1]]).round(3)
        array([[0.333, 0.667]])
        """
        if offset is None and not self._record.has_offset:
            return self._predictor().probabilities(X)
        return probabilities_of(self._offset_scores(X, offset))

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        offset : array or number, optional
            Added to the log odds. It is required after a fit with one; 0 stands for none.

        Examples
        --------
        >>> from fastclf import LogisticRegression
        >>> model = LogisticRegression(penalty=None).fit([[0], [0], [0], [1], [1], [1]], list("nnynyy"))
        >>> model.predict_log_proba([[1]]).round(3)
        array([[-1.099, -0.405]])
        """
        scores = self._offset_scores(X, offset)
        if scores.shape[1] == 1:
            return -np.logaddexp(0.0, scores * [1.0, -1.0])
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The share of rows whose label is predicted correctly.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        offset : array or number, optional
            Added to the log odds. It is required after a fit with one; 0 stands for none.
        """
        require_aligned(X, y=y, sample_weight=sample_weight)
        return accuracy(y, self.predict(X, offset=offset), sample_weight)
