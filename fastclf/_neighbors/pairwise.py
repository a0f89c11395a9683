"""The distances between all pairs of rows."""

from typing import Any

import numpy as np

from .._design.design import Design
from .._design.options import DesignOptions
from .._design.rows import Rows
from .._input.coded import Coded
from .._memory import require_memory
from .._search.distances import Distance
from .._search.formulas import check_rows, distance_tables
from .._search.sparse_index import as_sparse, sparse_rows
from ..kernels._compile import Array
from ..kernels._neighbors.direct import pairwise
from ..kernels._neighbors.sparse import pairwise_sparse
from ..kernels._threads import thread_count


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
    A = distance.prepare(_read(rows))
    B = A if Y is None else distance.prepare(_read(others))
    out = np.empty(shape)
    if distance.options is not None:
        for matrix in (A, B):
            check_rows(distance.name, distance.options, matrix)
        for part, table in distance_tables(distance.name, distance.options, A, B):
            out[part] = table
        return out
    kernel_metric = distance.metric(design.n_terms)
    if rows.is_sparse or others.is_sparse:
        A, B = (sparse_rows(kernel_metric, as_sparse(matrix)) for matrix in (A, B))
        pairwise_sparse(kernel_metric, A, B, out, n_jobs)
    else:
        pairwise(kernel_metric, A, B, out, n_jobs)
    return out


def _read(rows: Rows) -> Any:
    matrix = rows.read()
    return matrix.toarray() if isinstance(matrix, Coded) else matrix
