"""Dask arrays and frames as lists of delayed blocks of whole rows."""

import itertools
import operator
import sys
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastclf._core.arrays import as_array, check_shape
from fastclf._linear.logistic.training import Batch

from .row_order import Outline, check_paired


def is_frame(X: Any) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(X, frames.DataFrame)


def in_whole_rows(X: Any) -> Any:
    """`X`, which must be a Dask table, with no row split between blocks."""
    if is_frame(X):
        return X
    if not isinstance(X, da.Array):
        raise TypeError(
            f"X must be a Dask array or data frame, not {type(X).__name__}. For rows in memory, call the "
            "model's own method."
        )
    check_shape(X.shape, "X", allow_empty=True)
    if np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns. Call X.compute_chunk_sizes() first.")
    return X.rechunk({1: -1})


def blocks(collection: Any) -> list[Any]:
    """Unoptimised, so that X and y share the tasks they come from: a shuffle need not repeat its order."""
    if isinstance(collection, da.Array):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(whole_rows.to_delayed(optimize_graph=False).flat)
    return collection.to_delayed(optimize_graph=False)


def _outlines(collection: Any, parts: list[Any]) -> list[Outline]:
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        return list(map(Outline, collection.chunks[0]))
    return list(dask.compute(*map(dask.delayed(Outline.of), parts)))


def _cut(start: int, stop: int, argument: str, *parts: Any) -> Any:
    return np.concatenate([as_array(part, argument) for part in parts])[start:stop]


def _batch(X: Any, y: Any, sample_weight: Any, first_row: int) -> Batch:
    return Batch(X, y, sample_weight, first_row=first_row)


def compute_each(function: Callable[[Any], Any], parts: list[Any]) -> tuple[Any, ...]:
    """`function(part)` for each delayed part, where it lies."""
    remote = dask.delayed(function, traverse=False)  # one task, so that each worker is sent it once
    return dask.compute(*(dask.delayed(operator.call)(remote, part) for part in parts))


class Partitions:
    """The blocks of X that have rows, and where each starts."""

    def __init__(self, X: Any) -> None:
        self.X = X = in_whole_rows(X)
        parts = blocks(X)
        outlines = _outlines(X, parts)
        self._outline, lengths = Outline.joined(outlines), [each.rows for each in outlines]
        self.n_rows = sum(lengths)
        check_shape((self.n_rows, X.shape[1]), "X", allow_empty=False)
        self._blocks = list(itertools.compress(parts, lengths))
        self._edges = np.cumsum([0, *filter(None, lengths)])
        self._starts: list[int] = self._edges[:-1].tolist()

    def batches(self, y: Any, weights: Any, name: str) -> list[Any]:
        """A delayed `Batch` for each block. `name` is that of the weights' argument."""
        columns = self._alongside(y, "y"), self._alongside(weights, name)
        return list(map(dask.delayed(_batch), self._blocks, *columns, self._starts))

    def _alongside(self, values: Any, argument: str) -> list[Any]:
        """A value for each row, from Dask or from memory, cut as X is. None stays None."""
        if values is None:
            return [None] * len(self._blocks)
        if dask.is_dask_collection(values):
            parts = blocks(values)
            outlines = _outlines(values, parts)
        else:
            array = as_array(values, argument)
            outlines = [Outline.of(values if hasattr(values, "iloc") else array)]
        check_paired(self.X, self._outline, values, Outline.joined(outlines), argument)
        if not dask.is_dask_collection(values):
            return [dask.delayed(part, traverse=False) for part in np.split(array, self._starts[1:])]
        cuts, edges = [], np.cumsum([0, *(each.rows for each in outlines)])
        for start, stop in itertools.pairwise(self._edges):
            first, end = np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop)
            limits = start - edges[first], stop - edges[first]
            cuts.append(dask.delayed(_cut)(*limits, argument, *parts[first:end]))
        return cuts
