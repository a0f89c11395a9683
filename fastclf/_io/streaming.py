"""Scores a stream of batches, in order and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fastclf._core.arrays import CellError
from fastclf._data.design.design import design_of
from fastclf._data.model import Estimator


def predict_batches(model: Any, batches: Iterable[Any], method: str = "predict") -> Iterator[Any]:
    """Score batches one at a time, so that memory does not grow with their number.

    Parameters
    ----------
    model : estimator
        A fitted model.
    batches : iterable
        Of anything that the model takes: arrays, sparse matrices, frames or Arrow record batches.
        A batch is read only when its result is asked for.
    method : str
        The model's method to call, such as ``"predict_proba"`` or ``"kneighbors"``.

    Returns
    -------
    iterator
        One result for each batch, in order. The error for a bad cell names its batch, and counts its
        row from the start of that batch.

    Examples
    --------
    >>> import fastclf
    >>> model = fastclf.LogisticRegression().fit([[0.0], [1.0]], ["no", "yes"])
    >>> [labels.tolist() for labels in fastclf.predict_batches(model, [[[0.1], [0.8]], [[0.7]]])]
    [['no', 'yes'], ['yes']]
    """
    score = getattr(model, method, None)
    if not callable(score) or method.startswith(("_", "fit", "set_")):
        raise ValueError(f"{type(model).__name__} has no method {method!r} to score batches with.")
    if len(getattr(batches, "shape", ())) == 2:
        raise TypeError(
            f"batches must be an iterable of tables, not one table. Pass [X], or call model.{method}(X), "
            "which does not copy X whole."
        )
    if isinstance(model, Estimator):
        design_of(model)  # so that an unfitted model raises now, and not at the first batch
    return _scored(score, iter(batches))


def _scored(score: Callable[[Any], Any], batches: Iterator[Any]) -> Iterator[Any]:
    for number, batch in enumerate(batches):
        if batch is None:  # which a neighbours model would take to mean its training rows
            raise TypeError(f"Batch {number} is None, not an array or a frame.")
        try:
            result = score(batch)
        except CellError as error:
            raise error.within(f"batch {number}") from None
        yield result
