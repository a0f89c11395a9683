"""Dask arrays and frames as lists of delayed blocks of whole rows."""

import itertools
import sys
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._input.arrays import CellError, as_array, check_shape
from .._input.encoding import Encoding, WithLevels
from .._input.frames import MAX_LEVELS, as_frame, learn_levels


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


def _distinct(block: Any, positions: list[int]) -> list[Any]:
    """Enough of each column's values to learn its levels, or to see that it has too many."""
    return [block.iloc[:, [j]].drop_duplicates().iloc[: MAX_LEVELS + 2] for j in positions]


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

    def encoding(self, *, drop_first: bool) -> Encoding:
        """The one that `fit` would learn from `X.compute()`."""
        if not is_frame(self._X):
            return Encoding(self._X.shape[1], drop_first=drop_first)
        from dask.dataframe.dispatch import concat

        positions = [j for j, dtype in enumerate(self._X.dtypes) if dtype.kind not in "biuf"]
        tasks = [dask.delayed(_distinct)(block, positions) for block in self.blocks] if positions else []
        levels = {}
        for position, parts in zip(positions, zip(*dask.compute(*tasks), strict=True), strict=True):
            try:
                found = learn_levels(as_frame(concat(parts)))
            except CellError as error:  # whose row is one among the distinct values
                raise ValueError(f"{error.problem} in column {error.column!r}. {error.cure}") from None
            if found:  # a column of objects may hold numbers
                levels[position] = list(found[0])
        return Encoding.learn(WithLevels(self._X._meta_nonempty, levels), drop_first=drop_first)[0]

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
