"""Fit and score over Dask arrays and data frames, on whichever scheduler Dask is set to use."""

import functools
from typing import Any

import numpy as np

from ._core.errors import missing_extra
from ._core.estimator import snapshot
from ._linear.logistic.estimator import fit_in_batches

try:
    import dask as _  # noqa: F401
except ImportError as error:
    raise missing_extra("fastclf.dask", "dask", error) from None

from ._engines.dask.lazy_scores import Form, assembled, mapped, no_rows
from ._engines.dask.partitions import Partitions, compute_each, in_whole_rows
from ._engines.dask.row_order import REORDERED_SCORES, is_reordered_each_run
from ._engines.dask.sharded_models import (
    ShardedClassifier,
    ShardedNeighbors,
    ShardedRegressor,
    refuse_options,
)
from ._linear.linear_model import refuse_offset
from ._linear.logistic.estimator import LogisticRegression
from ._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from ._neighbors.unsupervised import NearestNeighbors

__all__ = ["fit", "predict", "predict_proba"]

_SHARDED = {
    NearestNeighbors: ShardedNeighbors,
    KNeighborsClassifier: ShardedClassifier,
    KNeighborsRegressor: ShardedRegressor,
}


def predict(model: Any, X: Any) -> Any:
    """The model's predictions, lazily, a partition at a time. Each worker is sent the model once.

    To add them to a frame, `fastclf.with_predictions` is simpler, and takes any frame.

    Parameters
    ----------
    model : fitted estimator
        Or the result of `fit`. Changing it after this call does not change the result.
    X : Dask array or data frame
        One whose rows Dask orders afresh in each run, as after a merge, is refused until it is persisted.

    Returns
    -------
    Dask array, or for a frame a Dask series named ``prediction`` with the frame's index
        Several outputs are the columns ``prediction_0``, ``prediction_1`` and so on.

    Examples
    --------
    >>> import dask.array as da, fastclf
    >>> model = fastclf.KNeighborsClassifier(1).fit([[0.0], [1.0]], ["no", "yes"])
    >>> fastclf.dask.predict(model, da.from_array([[0.1], [0.8], [0.7]], chunks=2)).compute().tolist()
    ['no', 'yes', 'yes']
    """
    return _score(model, "predict", X)


def predict_proba(model: Any, X: Any) -> Any:
    """The probability of each class, lazily, as for `predict`.

    Parameters
    ----------
    model : fitted classifier with one output
    X : Dask array or data frame

    Returns
    -------
    Dask array of shape (rows, classes), or for a frame a Dask frame with the columns ``proba_<class>``

    Examples
    --------
    >>> import dask.array as da, fastclf
    >>> model = fastclf.KNeighborsClassifier(2).fit([[0.0], [1.0], [2.0]], ["no", "yes", "yes"])
    >>> fastclf.dask.predict_proba(model, da.from_array([[0.1], [1.8]], chunks=1)).compute()
    array([[0.5, 0.5],
           [0. , 1. ]])
    """
    return _score(model, "predict_proba", X)


def _score(model: Any, method: str, X: Any) -> Any:
    if not hasattr(model, method):
        raise TypeError(f"{model!r} has no {method}.")
    X = in_whole_rows(X)
    if is_reordered_each_run(X):
        raise ValueError(REORDERED_SCORES)
    refuse_offset(model, f"fastclf.dask.{method}")
    model = snapshot(model)
    empty = getattr(model, method)(no_rows(X))
    if isinstance(empty, list):
        raise ValueError("fastclf.dask.predict_proba is for a classifier with one output.")
    if method == "predict_proba":
        names = [f"proba_{label}" for label in model.classes_]
    else:
        names = ["prediction"] if empty.ndim == 1 else [f"prediction_{k}" for k in range(empty.shape[1])]
    is_text = empty.dtype.kind in "UTO" and isinstance(np.ravel(model.classes_[0])[0], str)
    form = Form(empty, names, is_text)
    if isinstance(model, ShardedNeighbors):
        return assembled(functools.partial(model.delayed_scores, method), X, form)
    return mapped(model, method, X, form)


def fit(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    vote_weight: Any = None,
    **others: Any,
) -> Any:
    """Fit to rows that stay in their partitions.

    Parameters
    ----------
    estimator : LogisticRegression, KNeighborsClassifier, KNeighborsRegressor or NearestNeighbors
    X : Dask array or data frame
        A logistic fit computes it about ten times, so `persist` it first if it fits in the cluster's memory.
    y, sample_weight, vote_weight : Dask array, Dask series or array in memory
        Matched to X by position, however they are partitioned, and refused if their rows may be in another
        order. `sample_weight` is for logistic regression, and `vote_weight` for neighbours that vote.
    **others
        The other arguments of the estimator's own `fit`, such as `ids` and `by`, are refused by name.

    Returns
    -------
    model
        A `LogisticRegression` is fitted in place, to the coefficients and standard errors that its own `fit`
        gives, and is returned. For neighbours the estimator is left as it is, and the result is a model whose
        rows stay on the cluster. It has `kneighbors`, `predict` and `predict_proba` for queries in memory,
        and this module's functions take it for Dask queries.

    Examples
    --------
    >>> import dask.array as da, fastclf
    >>> hours, passed = da.from_array([[1], [2], [3], [4], [5], [6]], chunks=2), [0, 0, 1, 0, 1, 1]
    >>> fastclf.dask.fit(fastclf.LogisticRegression(penalty=None), hours, passed).summary().z.round(2)
    array([-1.25,  1.33])
    >>> fastclf.dask.fit(fastclf.NearestNeighbors(n_neighbors=2), hours).kneighbors([[4.2]])[1]
    array([[3, 4]])
    """
    refuse_options("fastclf.dask.fit", others)
    if y is None and not isinstance(estimator, NearestNeighbors):
        raise ValueError(f"Fitting {estimator!r} needs y.")
    if vote_weight is not None and isinstance(estimator, LogisticRegression | NearestNeighbors):
        raise ValueError(f"{estimator!r} takes no vote_weight.")
    if isinstance(estimator, LogisticRegression):
        batches = Partitions(X).batches(y, sample_weight, "sample_weight")
        return fit_in_batches(estimator, lambda function: compute_each(function, batches))
    if type(estimator) not in _SHARDED:
        raise TypeError(
            "fastclf.dask.fit takes LogisticRegression, KNeighborsClassifier, KNeighborsRegressor or "
            f"NearestNeighbors, not {estimator!r}. Fit others in memory, and score with fastclf.dask.predict."
        )
    if sample_weight is not None:
        raise ValueError("A neighbours model takes no sample_weight.")
    targets = None if isinstance(estimator, NearestNeighbors) else y
    return _SHARDED[type(estimator)](estimator, Partitions(X), targets, vote_weight)
