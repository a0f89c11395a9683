"""Whether two Dask collections can be paired row for row.

Dask's optimiser may run a shuffle once for each selection of columns, as does each `persist` or `compute`.
The shuffle on disk, which is the default without a cluster, orders the rows of a partition afresh each time.
"""

import enum
import functools
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from dask.utils import key_split

from fastclf._core.targets import pandas_index

SHUFFLE = "a merge, sort or shuffle whose rows Dask orders afresh each time that it runs"
REORDERED_SCORES = (
    f"X comes from {SHUFFLE}, so separate scores could land on other rows. Call "
    "fastclf.with_predictions(model, frame), or first write frame = frame.persist()."
)
ONE_FRAME = "Persist one frame that has both, as in frame = frame.persist(), and then select from it."
# Dask names a persisted partition after the steps that it fused, from the first.
READERS = ("read_", "readparquet", "readcsv", "frompandas", "from_pandas")


def has_disk_shuffle(lowered: Any) -> bool:
    from dask.dataframe.dask_expr._shuffle import DiskShuffle

    return next(lowered.find_operations(DiskShuffle), None) is not None


def is_reordered_each_run(collection: Any) -> bool:
    if isinstance(collection, da.Array):  # it has only tasks, among which is the shuffle's store on disk
        is_from_frame = "dask.dataframe" in sys.modules
        return is_from_frame and any(key_split(key) == "zpartd" for key in collection.__dask_graph__())
    return dask.is_dask_collection(collection) and has_disk_shuffle(collection.expr.lower_completely())


def _holds_results(layer: Any) -> bool:
    """As that of a persisted array does: arrays, or a cluster's futures of them."""
    return all(isinstance(part, np.ndarray) or hasattr(part, "result") for part in layer.values())


class History(enum.Enum):
    REPEATABLE = "gives its rows in one order every time"
    REORDERED = "comes from a shuffle on disk"
    LOST = "is a frame that was computed, perhaps from such a shuffle"

    @classmethod
    def of(cls, values: Any) -> "History":
        if is_reordered_each_run(values):
            return cls.REORDERED
        if not dask.is_dask_collection(values):
            return cls.REPEATABLE if pandas_index(values) is None else cls.LOST
        if isinstance(values, da.Array):  # which is of concern if it was persisted as a frame's values
            layers = values.__dask_graph__().layers.items()
            names = [name for name, layer in layers if "values-" in name and _holds_results(layer)]
        else:
            from dask.dataframe.dask_expr.io import FromGraph

            names = [each.keys[0][0] for each in values.expr.find_operations(FromGraph)]
        return cls.REPEATABLE if all(name.startswith(READERS) for name in names) else cls.LOST


class Outline(NamedTuple):
    """A part's length, and two sums over the hashes of its pandas index, which is too large to gather."""

    rows: int
    labels: int = 0  # which is the same in any order
    order: int = 0  # each hash times its position
    is_unique: bool = False  # whether it has an index that tells the rows of each partition apart

    @classmethod
    def of(cls, part: Any) -> Self:
        if (index := pandas_index(part)) is None:
            return cls(part.shape[0])
        hashes = sys.modules["pandas"].util.hash_pandas_object(index).to_numpy()
        order = int(hashes @ np.arange(len(part), dtype=np.uint64))
        return cls(len(part), int(hashes.sum()), order, index.is_unique)

    @classmethod
    def joined(cls, parts: Iterable["Outline"]) -> "Outline":
        return functools.reduce(cls.then, parts)

    def then(self, other: "Outline") -> "Outline":
        labels, order = self.labels + other.labels, self.order + other.order + self.rows * other.labels
        is_unique = self.is_unique and other.is_unique
        return Outline(self.rows + other.rows, labels % 2**64, order % 2**64, is_unique)


def _share_partitions(X: Any, values: Any) -> bool:
    if not all(hasattr(each, "known_divisions") for each in (X, values)):
        return False
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return are_co_aligned(X.expr, values.expr)


def check_paired(X: Any, of_x: Outline, values: Any, of_values: Outline, argument: str) -> None:
    """Refuse `values` unless their n-th is that of X's n-th row. An array's order is the user's word."""
    if of_values.rows != of_x.rows:
        raise ValueError(f"X has {of_x.rows} rows, but {argument} has {of_values.rows}.")
    if _share_partitions(X, values):
        return
    histories = {History.of(X), History.of(values)}
    if History.REORDERED in histories:
        raise ValueError(f"X or {argument} comes from {SHUFFLE}, so they cannot be paired. {ONE_FRAME}")
    if of_values.labels == of_x.labels and of_values.order != of_x.order:
        raise ValueError(
            f"X and {argument} have the same index labels in a different order, but rows are matched by "
            f"position. Take both from one frame. If position is meant, pass {argument} as an array."
        )
    if histories == {History.LOST}:
        # Known divisions say that no label is in two partitions.
        names_rows = any(
            outline.is_unique and getattr(each, "known_divisions", True)
            for each, outline in ((X, of_x), (values, of_values))
        )
        if not (names_rows and of_values[:3] == of_x[:3]):
            raise ValueError(
                f"X and {argument} were computed apart, and their index cannot show that their rows are in "
                f"one order, which a merge, sort or shuffle would break. {ONE_FRAME}"
            )
