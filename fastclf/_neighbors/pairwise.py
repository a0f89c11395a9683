"""The distances between all pairs of rows."""

from typing import Any

from fastclf._core.memory import require_memory
from fastclf._data.design.design import Design
from fastclf._data.design.options import DesignOptions
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import thread_count

from .search.all_pairs import all_pairs
from .search.distances import Distance


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
) -> Array:
    """The exact distance from each row of X to each row of Y, with the same bits as `kneighbors` gives.

    Parameters
    ----------
    X, Y : array, sparse matrix or frame
        None for Y is X itself. The columns and categories of a frame Y are matched to those of X.
    metric, p, metric_params, n_jobs
        As for `NearestNeighbors`.

    Returns
    -------
    float64 array of shape (rows of X, rows of Y)

    Examples
    --------
    >>> from fastclf import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    distance = Distance.parse(metric, p, metric_params)
    if distance.name == "precomputed":
        raise ValueError("pairwise_distances computes distances, so its metric cannot be 'precomputed'.")
    thread_count(n_jobs)
    design, rows = Design.learn(X, DesignOptions(n_jobs=n_jobs))
    others = rows if Y is None else design.rows(Y, "pairwise_distances", "Y")
    shape = (len(rows), len(others))
    require_memory(8 * shape[0] * shape[1], f"{shape[0]:,} x {shape[1]:,} distances", "Take X in batches.")
    A = rows.read()
    return all_pairs(distance, A, A if Y is None else others.read(), n_jobs)
