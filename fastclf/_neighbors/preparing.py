"""Compiles the kernels that a query meets on its way to an index and back, by running each on one row."""

import math

import numpy as np

from fastclf._core.arrays import Place, check_finite
from fastclf._data.design.design import Design
from fastclf.kernels._data.interleave import interleave
from fastclf.kernels._neighbors.heap import Best

from .fitting import scaled_for
from .search.merging import merge_into
from .search.segments import Segments


def compile_around_search(design: Design, stored: Segments, n_jobs: int | None) -> None:
    """For queries in an array, a frame or a sparse matrix, and for a model that may yet get more rows."""
    for dtype in (np.float32, np.float64):
        queries = np.zeros((1, 1 if design.scaling is None else stored.n_columns), dtype)
        interleave({0: np.zeros(1)}, queries)
        check_finite(queries, Place(), n_jobs)
        if design.scaling is not None:
            scaled_for(stored, design.scaling, queries, Place(), n_jobs)
    found = Best(np.zeros((1, 1)), np.zeros((1, 1), np.int64))
    merge_into(Best(*map(np.copy, found)), found, 1, math.inf)
