"""Array functions that work alike from Python and inside your own `@njit` code, `prange` loops included.

They run the estimators' kernels, and compute in float64. In compiled code each is serial.
"""

import math
from typing import Any

import numpy as np

from ._core.arrays import Place, as_array, as_floats, check_finite, is_sparse
from ._core.errors import ConvergenceWarning, warn
from ._core.memory import require_memory
from ._core.parameters import check_choice, check_integer, check_number
from ._core.targets import as_labels
from ._neighbors.pairwise import pairwise_distances as _in_parallel
from ._neighbors.search.fixed_index import fixed_index
from ._neighbors.unsupervised import NearestNeighbors
from .kernels._backend import index as _index
from .kernels._backend import logistic as _logistic
from .kernels._backend import neighbors as _neighbors
from .kernels._backend import probabilities as _probabilities
from .kernels._backend.arguments import METRICS
from .kernels._neighbors.heap import empty_best
from .kernels._neighbors.vote import run_vote, winners
from .kernels._runtime.compile import Array, Function, when_compiled
from .kernels._runtime.threads import run_tasks

__all__ = [
    "build_index",
    "cross_entropy",
    "euclidean",
    "kneighbors",
    "logistic_fit",
    "logit",
    "majority_vote",
    "manhattan",
    "pairwise_distances",
    "query",
    "sigmoid",
    "top_k",
]


def _array(values: Any, argument: str, *dimensions: int) -> Array:
    if is_sparse(values):
        raise TypeError(f"{argument} must be dense. Use an estimator, or convert it with .toarray().")
    array = as_array(values, argument)
    if dimensions and array.ndim not in dimensions:
        shapes = " or ".join(f"{count}-D" for count in dimensions)
        raise ValueError(f"Expected a {shapes} array for {argument}, got shape {array.shape}.")
    return array


def _floats(values: Any, argument: str, *dimensions: int) -> Array:
    return as_floats(_array(values, argument, *dimensions), Place(argument))


def _elementwise(function: Function, values: Any, argument: str) -> Any:
    array = _array(values, argument)
    return function(as_floats(array.reshape(-1), Place(argument))).reshape(array.shape)[()]


@when_compiled(_neighbors.euclidean)
def euclidean(a: Any, b: Any) -> float:
    """The Euclidean distance between two vectors of one length, with the bits that the estimators give.

    Parameters
    ----------
    a, b : arrays of shape (columns,)

    Examples
    --------
    >>> from fastclf import backend
    >>> backend.euclidean([0, 0], [3, 4])
    5.0
    """
    return _neighbors.distance(METRICS["euclidean"], _floats(a, "a", 1), _floats(b, "b", 1))


@when_compiled(_neighbors.manhattan)
def manhattan(a: Any, b: Any) -> float:
    """The sum of absolute differences of two vectors of one length, with the bits that the estimators give.

    Parameters
    ----------
    a, b : arrays of shape (columns,)

    Examples
    --------
    >>> from fastclf import backend
    >>> backend.manhattan([0, 0], [3, -4])
    7.0
    """
    return _neighbors.distance(METRICS["manhattan"], _floats(a, "a", 1), _floats(b, "b", 1))


@when_compiled(_neighbors.pairwise_distances)
def pairwise_distances(X: Any, Y: Any = None, metric: str = "euclidean") -> Array:
    """The distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X, Y : arrays of shape (rows, columns)
        `Y=None` is `X`.
    metric : {"euclidean", "manhattan", "cosine"}
        In compiled code it must be a constant.

    Returns
    -------
    ndarray of shape (rows of X, rows of Y)

    Examples
    --------
    >>> from fastclf import backend
    >>> backend.pairwise_distances([[0, 0], [3, 4]]).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    check_choice("metric", metric, METRICS)
    return _in_parallel(_floats(X, "X", 2), None if Y is None else _floats(Y, "Y", 2), metric=metric)


@when_compiled(_neighbors.top_k)
def top_k(values: Any, k: int) -> Array:
    """The indices of the `k` smallest values of a vector, smallest first. A tie goes to the lower index.

    Parameters
    ----------
    values : array of shape (n,)
    k : int

    Examples
    --------
    >>> from fastclf import backend
    >>> backend.top_k([5, 1, 4, 1], 3).tolist()
    [1, 3, 2]
    """
    vector = _floats(values, "values", 1)
    return _neighbors.smallest(vector, min(check_integer("k", k), len(vector) + 1))


@when_compiled(_neighbors.kneighbors)
def kneighbors(X: Any, queries: Any, k: int, metric: str = "euclidean") -> _neighbors.Neighbors:
    """The `k` rows of `X` nearest to each query, bit for bit as `NearestNeighbors` finds them.

    Parameters
    ----------
    X : array of shape (rows, columns)
    queries : array of shape (queries, columns)
    k : int
    metric : {"euclidean", "manhattan", "cosine"}
        In compiled code it must be a constant.

    Returns
    -------
    distances, indices : named tuple of ndarrays of shape (queries, k)
        Ordered by distance, then by index.

    Examples
    --------
    >>> from fastclf import backend
    >>> distances, indices = backend.kneighbors([[0], [2], [5]], [[4]], 2)
    >>> distances.tolist(), indices.tolist()
    ([[1.0, 2.0]], [[2, 1]])
    """
    model = NearestNeighbors(
        n_neighbors=check_integer("k", k), metric=check_choice("metric", metric, METRICS)
    )
    return _neighbors.Neighbors(*model.fit(_floats(X, "X", 2)).kneighbors(_floats(queries, "queries", 2)))


def build_index(X: Any, metric: str = "euclidean") -> _index.Index:
    """An index of the rows of `X`, for `query`. Build it in Python, and pass it into your compiled code.

    It keeps a copy of the rows and never changes, so any number of threads may share it.

    Parameters
    ----------
    X : array of shape (rows, columns)
    metric : {"euclidean", "manhattan", "cosine"}

    Examples
    --------
    >>> from fastclf import backend
    >>> backend.build_index([[0], [2], [5]])
    <fastclf index of shape (3, 1)>
    """
    matrix = _floats(X, "X", 2).copy()
    if matrix.size == 0:
        raise ValueError(f"X needs at least one row and one column, but has shape {matrix.shape}.")
    check_finite(matrix, Place(), n_jobs=None)
    return fixed_index(matrix, check_choice("metric", metric, METRICS))


@when_compiled(_index.query)
def query(index: _index.Index, queries: Any, k: int) -> _neighbors.Neighbors:
    """What `kneighbors(X, queries, k, metric)` gives, from an index of `X`.

    Parameters
    ----------
    index : the result of `build_index`
    queries : array of shape (queries, columns)
    k : int

    Examples
    --------
    >>> from fastclf import backend
    >>> distances, indices = backend.query(backend.build_index([[0], [2], [5]]), [[4]], 2)
    >>> distances.tolist(), indices.tolist()
    ([[1.0, 2.0]], [[2, 1]])
    """
    if not isinstance(index, _index.Index):
        raise TypeError(f"index must come from backend.build_index, not be a {type(index).__name__}.")
    Q, k = _floats(queries, "queries", 2), min(check_integer("k", k), len(index.parts.X) + 1)
    _index.require_answerable(index.parts.X, Q, k)
    best, blocks = empty_best(len(Q), k), -(-len(Q) // _index.QUERY_BLOCK)
    run_tasks(
        _index.answer_block, blocks, (*index.parts, Q, best), work=len(Q) * len(index.parts.X), n_jobs=None
    )
    return _neighbors.Neighbors(*best)


@when_compiled(_neighbors.majority_vote)
def majority_vote(labels: Any) -> Any:
    """The commonest label of a vector, or of each row of a matrix. A tie goes to the lowest label.

    Parameters
    ----------
    labels : array of shape (k,) or (rows, k)
        In compiled code, numbers or booleans.

    Examples
    --------
    >>> from fastclf import backend
    >>> backend.majority_vote([[7, 3, 7, 1], [9, 2, 9, 2]]).tolist()
    [7, 2]
    """
    array = _array(labels, "labels", 1, 2)
    if array.shape[-1] == 0:
        raise ValueError("A vote needs at least one label.")
    array = as_labels(labels, len(array), "labels", several=True).reshape(array.shape)
    classes, codes = np.unique(array.reshape(-1), return_inverse=True)
    rows = np.arange(array.size).reshape(-1, array.shape[-1])
    counts, out = np.array([rows.shape[1]]), np.empty((len(rows), 1), np.int64)
    args = (np.empty((0, 0)), codes.astype(np.int32), len(classes), counts, False, out)
    run_vote(winners, rows, *args, n_jobs=None)
    return classes[out.reshape(array.shape[:-1])]


@when_compiled(_probabilities.sigmoid)
def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x)) of a number or of each element of an array. It never overflows.

    Parameters
    ----------
    x : number or array
        Log odds.

    Examples
    --------
    >>> from fastclf import backend
    >>> backend.sigmoid([-1000, 0, 1000]).tolist()
    [0.0, 0.5, 1.0]
    """
    return _elementwise(_probabilities.sigmoids, x, "x")


@when_compiled(_probabilities.logit)
def logit(p: Any) -> Any:
    """log(p / (1 - p)) of a number or of each element of an array. It is NaN outside [0, 1].

    Parameters
    ----------
    p : number or array
        Probabilities.

    Examples
    --------
    >>> from fastclf import backend
    >>> backend.logit([0, 0.5, 1]).tolist()
    [-inf, 0.0, inf]
    """
    return _elementwise(_probabilities.logits, p, "p")


@when_compiled(_probabilities.cross_entropy)
def cross_entropy(y: Any, p: Any) -> float:
    """The mean of minus the natural logarithm of the probability given to each row's class.

    Parameters
    ----------
    y : array of shape (rows,)
        Class numbers, from 0.
    p : array of shape (rows,) or (rows, classes)
        The probability of class 1, or of each class. It is kept 2**-52 from 0 and 1, so the result is finite.

    Examples
    --------
    >>> from fastclf import backend
    >>> round(backend.cross_entropy([0, 1], [0.5, 0.5]), 4)
    0.6931
    """
    return _probabilities.mean_loss(_floats(y, "y", 1).astype(float, copy=False), _floats(p, "p", 1, 2))


@when_compiled(_logistic.logistic_fit)
def logistic_fit(X: Any, y: Any, C: float = math.inf, sample_weight: Any = None) -> _logistic.LogisticFit:
    """Logistic regression for two classes, with an intercept, by Newton's method on one thread.

    Parameters
    ----------
    X : array of shape (rows, columns)
    y : array of shape (rows,)
        0 and 1, or booleans.
    C : float
        The inverse strength of an L2 penalty, as in `LogisticRegression`. The default is maximum likelihood.
    sample_weight : array of shape (rows,), optional
        A row of weight 2 counts as two rows.

    Returns
    -------
    coef, hessian : named tuple of ndarrays of shapes (1 + columns,) and (1 + columns, 1 + columns)
        The intercept comes first. `hessian` is that of the negative log-likelihood plus the penalty, so its
        inverse is the covariance. If the classes are separated or columns are collinear, both are all NaN,
        and a call from Python also issues a `ConvergenceWarning`.

    Examples
    --------
    >>> from fastclf import backend
    >>> coef, hessian = backend.logistic_fit([[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1])
    >>> coef.round(3).tolist(), hessian.round(3).tolist()
    ([-0.693, 1.386], [[1.333, 0.667], [0.667, 0.667]])
    """
    matrix, labels = _floats(X, "X", 2), _floats(y, "y", 1).astype(float, copy=False)
    C, size = check_number("C", C, 0, ends="(]"), 1 + matrix.shape[1]
    require_memory(3 * 8 * size**2, f"The Hessian of {size:,} coefficients", "Use LogisticRegression.")
    check_finite(matrix, Place(), n_jobs=1)
    fit = _logistic.LogisticFit(np.empty(size), np.empty((size, size)))
    weights = (
        np.empty(0) if sample_weight is None else _floats(sample_weight, "sample_weight", 1).astype(float)
    )
    _logistic.fit_into(matrix, labels, C, weights, sample_weight is not None, fit)
    if math.isnan(fit.coef[0]):
        warn(
            ConvergenceWarning,
            "The fit has no finite, unique minimum, so it is NaN: the classes are separated or columns are "
            "collinear. Lower C, or use LogisticRegression, which names the terms.",
        )
    return fit
