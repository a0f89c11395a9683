"""From training rows to their scaling, and to the kind of index that suits them."""

import numpy as np

from .._design.encoding import Encoding
from .._design.scaling import Scaling, column_moments
from .._input.arrays import Matrix
from .._search.distances import Distance
from .._search.index import DenseIndex, Index
from .._search.precomputed import FormulaIndex, PrecomputedIndex
from .._search.sparse_index import SparseIndex


def make_index(matrix: Matrix, distance: Distance, algorithm: str) -> Index:
    if distance.name == "precomputed":
        return PrecomputedIndex(matrix, distance)
    if distance.options is not None:
        return FormulaIndex(matrix, distance)
    if isinstance(matrix, np.ndarray):
        return DenseIndex(distance.prepare(matrix), distance, algorithm)
    return SparseIndex(distance.prepare(matrix), distance)


def learn_scaling(matrix: Matrix, encoding: Encoding, n_jobs: int | None) -> Scaling:
    return Scaling.from_moments(*column_moments(matrix, None, n_jobs), encoding.is_indicator)
