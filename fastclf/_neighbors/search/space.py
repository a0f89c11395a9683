"""The rows as trees and scans see them: as points between which a plain norm bounds the metric."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclf.kernels._metrics.base import EPSILON, Metric
from fastclf.kernels._metrics.maps import Lift, map_rows, row_lengths
from fastclf.kernels._metrics.powers import lp_metric
from fastclf.kernels._runtime.compile import Array

from .sample import scattered_rows
from .traits import Mapping, Traits

IMAGE_VALUES = 1 << 21  # of the images that exist at one time: 16 MB
BLOCK_MULTIPLE = 320  # of rows, so that a block is whole panels and whole groups of queries
QUERY_SHARE = 4  # one in this many rows of a sample is placed as a query, where that differs


class Points(NamedTuple):
    """Point i is `source[rows[i]]`, within `errors` (one for each, or for all) of where it should be."""

    source: Array
    rows: Array
    errors: Array | float


class Space:
    def __init__(self, traits: Traits, X: Array) -> None:
        self.traits, self.X = traits, X
        self.columns: int = traits.mapping.columns if traits.mapping else X.shape[1]

    @property
    def norm(self) -> Metric:
        return lp_metric(self.traits.norm or 2, self.columns)

    @property
    def is_symmetric(self) -> bool:
        """Whether a row and a query with the same values are the same point."""
        return self.traits.mapping is None or not isinstance(self.traits.mapping.rows, Lift)

    @functools.cached_property
    def _mapping(self) -> Mapping | None:
        mapping = self.traits.mapping
        if mapping is None or self.is_symmetric:
            return mapping
        return mapping._replace(rows=Lift(1 / float(row_lengths(self.X, 1).max())))

    def _place(self, table: Array, rows: Array, as_queries: bool, n_jobs: int | None) -> Points:
        if (mapping := self._mapping) is None:  # scans scale rows to length 1 as they code them
            return Points(table, rows, (self.columns + 8) * EPSILON * self.traits.normalizes)
        map = mapping.queries if as_queries else mapping.rows
        images, errors = map_rows(map, table, rows, self.columns, n_jobs)
        return Points(images, np.arange(len(rows)), errors)

    def of_rows(self, rows: Array, n_jobs: int | None) -> Points:
        return self._place(self.X, rows, False, n_jobs)

    def of_queries(self, Q: Array, n_jobs: int | None) -> Points:
        return self._place(Q, np.arange(len(Q)), True, n_jobs)

    def blocks(self, order: Array, n_jobs: int | None) -> Iterator[tuple[int, Points]]:
        """The points of `X[order]`, and the position at which each block of them starts."""
        height = BLOCK_MULTIPLE * max(1, IMAGE_VALUES // (BLOCK_MULTIPLE * self.columns))
        for start in range(0, len(order), height):
            yield start, self.of_rows(order[start : start + height], n_jobs)

    def scales(self, Q: Array, n_jobs: int | None) -> Array:
        """What each query's distances are multiplied by, to find their `reach`."""
        if self._mapping is None or self.is_symmetric:
            return np.ones(len(Q))
        return self._mapping.rows.scale / row_lengths(Q, n_jobs)

    def sample(self, count: int, queries: slice = slice(None, None, QUERY_SHARE)) -> Array:
        """The points of scattered rows, in float64. Those at `queries` are placed as queries would be."""
        rows = scattered_rows(len(self.X), count)
        sample = self.of_rows(rows, 1).source if self._mapping else self.X[rows].astype(np.float64)
        if not self.is_symmetric:
            sample[queries] = self._place(self.X, rows[queries].copy(), True, 1).source
        if self.traits.normalizes:
            lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
            sample /= np.where(lengths > 0, lengths, 1)[:, None]
        return sample
