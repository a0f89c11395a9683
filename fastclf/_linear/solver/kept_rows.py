"""Copies of training rows, which fitted models hold until their standard errors are first wanted."""

import copy
import weakref

import numpy as np

from fastclf._core.arrays import check_finite
from fastclf._core.memory import memory_limit

from .costs import FitCosts
from .source import Block, InMemory

# Of `memory_limit`, for the other copies of all models together: an ensemble must not hold one each.
SHARED_ROOM = 1 / 16

_bytes_kept: dict[int, float] = {}  # by the id of a copy, while it lives


def _copy_of(block: Block, n_jobs: int | None) -> Block:
    if not isinstance(block.matrix, np.ndarray):
        return copy.deepcopy(block)
    matrix = np.empty(block.matrix.shape, block.matrix.dtype)
    check_finite(block.matrix, block.place, n_jobs, copy=matrix)  # which copies on all the threads
    return copy.deepcopy(block._replace(matrix=np.empty(0)))._replace(matrix=matrix)


def kept_copy(source: InMemory, costs: FitCosts, n_jobs: int | None) -> InMemory | None:
    """None if there is no room. Threads that race for the last of it may each take it."""
    size = 0.0 if costs.data_is_small else costs.bytes_of_rows
    if size and size + sum(_bytes_kept.copy().values()) > SHARED_ROOM * memory_limit():
        return None
    kept = InMemory(_copy_of(source.block, n_jobs))
    _bytes_kept[id(kept)] = size
    weakref.finalize(kept, _bytes_kept.pop, id(kept))
    return kept
