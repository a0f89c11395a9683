"""From training rows to the kind of index that suits them and their metric."""

import numpy as np

from fastclf._core.coded import Coded
from fastclf._core.matrices import Matrix

from .dense_index import DenseIndex
from .distances import Distance
from .index import Index, as_dense
from .longest_first import LongestFirst
from .precomputed import PrecomputedIndex, ScipyIndex
from .sparse_index import SparseIndex

MAX_DENSE_INDICATORS = 64  # up to here, scans and trees of the indicators are quicker than the sparse search
INDICATORS_PER_NUMBER = 3  # more, for each numeric column: it costs a sparse search far more than a scan


def stays_sparse(matrix: Matrix, distance: Distance) -> bool:
    """Whether rows are best held as CSR. Sparse rows that the metric cannot take raise a TypeError."""
    if isinstance(matrix, np.ndarray):
        return False
    is_coded = isinstance(matrix, Coded)
    if (
        is_coded
        and matrix.layout.widths.sum()
        <= MAX_DENSE_INDICATORS + INDICATORS_PER_NUMBER * matrix.numbers.shape[1]
    ):
        return False
    takes_sparse = not distance.by_scipy and distance.traits(matrix.shape[1]).sparse_size is not None
    if not (takes_sparse or is_coded):
        raise TypeError(f"metric={distance.name!r} needs dense data. Convert it with .toarray().")
    return takes_sparse


def make_index(matrix: Matrix, distance: Distance, algorithm: str, is_borrowed: bool = False) -> Index:
    if distance.name == "precomputed":
        return PrecomputedIndex(as_dense(matrix) if isinstance(matrix, Coded) else matrix, distance)
    distance.check_columns(matrix.shape[1])
    if stays_sparse(matrix, distance):
        return SparseIndex(matrix, distance)
    if distance.by_scipy:
        return ScipyIndex(as_dense(matrix), distance)
    if distance.name == "inner_product" and not is_borrowed:  # bands are copies
        return LongestFirst(as_dense(matrix), distance, algorithm)
    return DenseIndex(as_dense(matrix), distance, algorithm, is_borrowed)
