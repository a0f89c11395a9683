"""Dask arrays and frames as lists of delayed blocks of whole rows."""

import functools
import itertools
import sys
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._design.design import Design, survey_table
from .._design.options import DesignOptions
from .._design.survey import Survey
from .._input.arrays import as_array, check_shape, counted_from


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


def _length(block: Any) -> int:
    return block.shape[0]


def _lengths(collection: Any, parts: list[Any]) -> list[int]:
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        return list(collection.chunks[0])
    return list(dask.compute(*map(dask.delayed(_length), parts)))


def _survey(options: DesignOptions, block: Any, first_row: int) -> Survey:
    with counted_from(first_row):
        return survey_table(block, options)


def _cut(start: int, stop: int, argument: str, *parts: Any) -> Any:
    return np.concatenate([as_array(part, argument) for part in parts])[start:stop]


class Partitions:
    """The blocks of X that have rows, and where each starts."""

    def __init__(self, X: Any) -> None:
        self._X = X = in_whole_rows(X)
        self._all = blocks(X)
        lengths = _lengths(X, self._all)
        self.n_rows = sum(lengths)
        check_shape((self.n_rows, X.shape[1]), "X", allow_empty=False)
        self.blocks = list(itertools.compress(self._all, lengths))
        self._edges = np.cumsum([0, *filter(None, lengths)])
        self.starts: list[int] = self._edges[:-1].tolist()

    def design(self, options: DesignOptions) -> Design:
        """The encoding that `fit` would learn from `X.compute()`."""
        survey = dask.delayed(functools.partial(_survey, options), traverse=False)
        return Design.from_survey(
            Survey.merged(dask.compute(*map(survey, self.blocks, self.starts))), options
        )

    def alongside(self, values: Any, argument: str) -> list[Any]:
        """A value for each row, from Dask or from memory, cut as X is. None stays None."""
        if values is None:
            return [None] * len(self.blocks)
        if dask.is_dask_collection(values):
            parts = blocks(values)
            edges = np.cumsum([0, *_lengths(values, parts)])
        else:
            values = as_array(values, argument)
            edges = np.array([0, len(values)])
        if edges[-1] != self.n_rows:
            raise ValueError(f"X has {self.n_rows} rows, but {argument} has {edges[-1]}.")
        if isinstance(values, np.ndarray):
            return [dask.delayed(part, traverse=False) for part in np.split(values, self.starts[1:])]
        cuts = []
        for start, stop in itertools.pairwise(self._edges):
            first, end = np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop)
            limits = start - edges[first], stop - edges[first]
            cuts.append(dask.delayed(_cut)(*limits, argument, *parts[first:end]))
        return cuts
