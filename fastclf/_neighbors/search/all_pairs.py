"""The table of distances between two sets of rows."""

import numpy as np

from fastclf._core.matrices import Matrix
from fastclf.kernels._neighbors.scan.direct import pairwise
from fastclf.kernels._neighbors.sparse.rows import SUM, pairwise_sparse, sparse_rows
from fastclf.kernels._runtime.compile import Array

from . import costs
from .building import stays_sparse
from .distances import Distance
from .index import as_dense
from .precomputed import scipy_tables
from .sparse_index import as_sparse


def all_pairs(distance: Distance, A: Matrix, B: Matrix, n_jobs: int | None) -> Array:
    distance.check_columns(A.shape[1])
    out = np.empty((A.shape[0], B.shape[0]))
    if distance.by_scipy and not (stays_sparse(A, distance) or stays_sparse(B, distance)):
        for part, table in scipy_tables(distance, as_dense(A), as_dense(B)):
            out[part] = table
        return out
    traits = distance.traits(A.shape[1])
    if stays_sparse(A, distance) or stays_sparse(B, distance):
        A, B = (sparse_rows(distance.prepare(as_sparse(matrix)), SUM, n_jobs) for matrix in (A, B))
        pairwise_sparse(traits.metric, A, B, out, n_jobs)
        return out
    A, B = (distance.prepare(as_dense(matrix)) for matrix in (A, B))
    distance.check_rows(A)
    distance.check_rows(B)
    method = costs.table_method(traits, len(A), *B.shape)
    pairwise(traits.metric, A, B, out, method=method, cycles=traits.cycles, n_jobs=n_jobs)
    if traits.may_fail and not (is_usable := np.isfinite(out)).all():
        query, row = np.unravel_index(is_usable.argmin(), out.shape)
        raise distance.undefined(out[query, row], int(query), int(row))
    return out
