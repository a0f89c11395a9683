"""What a classifier says of some rows beyond its predictions, set against their labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclf._core.scores.probabilities import own_classes
from fastclf._core.scores.ranking import against_the_rest
from fastclf.kernels._runtime.compile import Array


class ClassScores:
    """`values` (rows, classes) are probabilities, or failing those decision values, or else None."""

    def __init__(self, model: Any, X: Any, actual: Array, **options: Any) -> None:
        """`options` go to the model's method."""
        self.classes, self.are_probabilities = model.classes_, hasattr(model, "predict_proba")
        self.is_own = own_classes(actual, self.classes)
        self.values: Any = None
        if self.are_probabilities:
            self.values = np.asarray(model.predict_proba(X, **options))
        elif hasattr(model, "decision_function"):
            values = np.asarray(model.decision_function(X, **options))
            values = np.column_stack([-values, values]) if values.ndim == 1 else values
            if values.shape == self.is_own.shape:  # not so for one value for each pair of classes
                self.values = values

    def against_the_rest(self) -> Iterator[tuple[Any, Array, Array]]:
        """(label, is_positive, scores) of each class that can be ranked; of two, the second alone."""
        if self.values is not None:
            for k in against_the_rest(self.is_own):
                yield self.classes[k], self.is_own[:, k], self.values[:, k]
