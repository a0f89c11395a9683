"""Scores for the blocks of a Dask array or frame, as a lazy collection of the same kind."""

import pickle
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cloudpickle
import dask
import dask.array as da
import numpy as np

from fastclf._core.arrays import CellError
from fastclf._core.errors import warn
from fastclf.kernels._runtime.compile import Array

from .partitions import blocks, is_frame


class Form(NamedTuple):
    """What a method returns: its result for no rows, and the names of its columns."""

    empty: Array
    names: Sequence[str]
    is_text: bool  # which a column must say, since Dask cannot write one of objects to Parquet

    def labelled(self, scores: Array, block: Any) -> Any:
        """With the index of the pandas frame that was scored."""
        import pandas as pd

        dtype = "str" if self.is_text else scores.dtype
        if scores.ndim == 1:
            return pd.Series(scores, block.index, dtype, self.names[0])
        return pd.DataFrame(scores, block.index, self.names, dtype)


def shipped(model: Any) -> Any:
    """The model as it is now, as one task, whose result each worker that needs it fetches once.

    It passes through the scheduler as bytes, so that no index is built there.
    """
    return dask.delayed(pickle.loads)(cloudpickle.dumps(model), dask_key_name=f"model-{uuid.uuid4().hex}")


def in_partition(number: int, function: Callable[[Any], Any], block: Any) -> Any:
    """`function(block)`, whose error for a bad cell says which partition its row is counted in."""
    try:
        return function(block)
    except CellError as error:
        raise error.within(f"partition {number}") from None


def warn_if_shuffled(X: Any) -> None:
    """Dask may run a shuffle once for the scores and once for the other columns, in two orders of rows."""
    if not is_frame(X):
        return
    from dask.dataframe.dask_expr._merge import Merge
    from dask.dataframe.dask_expr._shuffle import BaseSetIndexSortValues, ShuffleBase

    for step in X.expr.find_operations((Merge, BaseSetIndexSortValues, ShuffleBase)):
        is_broadcast = isinstance(step, Merge) and min(step.left.npartitions, step.right.npartitions) == 1
        if not is_broadcast and step.npartitions > 1 and getattr(step, "method", None) != "tasks":
            warn(
                UserWarning,
                "X comes from a merge, sort or shuffle, which Dask may run twice with rows in two orders. "
                "Scores assigned to X could then land on other rows. First write X = X.persist().",
            )
            return


def mapped(model: Any, method: str, X: Any, form: Form) -> Any:
    """The model's method on each block. Dask can still fuse this with what makes X, and align it with X."""

    def score_rows(block: Any, model: Any, block_id: tuple[int, ...]) -> Array:
        return in_partition(block_id[0], getattr(model, method), block)

    def score_frame(block: Any, model: Any, partition_info: dict[str, Any]) -> Any:
        return form.labelled(score_rows(block, model, (partition_info["number"],)), block)

    if is_frame(X):
        return X.map_partitions(score_frame, shipped(model), meta=form.labelled(form.empty, X._meta))
    chunks, dropped = (X.chunks[0], *form.empty.shape[1:]), [1] if form.empty.ndim == 1 else []
    return X.map_blocks(score_rows, shipped(model), chunks=chunks, drop_axis=dropped, meta=form.empty)


def assembled(score: Callable[[int, Any], Any], X: Any, form: Form) -> Any:
    """For a `score(number, delayed block)` that takes several tasks, and returns the last."""
    if is_frame(X):
        from .column_stages import map_in_stages

        def labelled(number: int, block: Any) -> Any:
            scores = score(number, block)
            return dask.delayed(form.labelled)(scores, block, dask_key_name=f"label-{scores.key}")

        return map_in_stages(labelled, X, form.labelled(form.empty, X._meta))
    shape, dtype = form.empty.shape[1:], form.empty.dtype
    arrays = [
        da.from_delayed(score(number, block), (n_rows, *shape), dtype, meta=form.empty)
        for number, (block, n_rows) in enumerate(zip(blocks(X), X.chunks[0], strict=True))
    ]
    return da.concatenate(arrays)


def no_rows(X: Any) -> Any:
    """A table in memory with the columns of X, on which a model checks them and shows its result's type."""
    return X._meta if is_frame(X) else np.empty((0, X.shape[1]), X.dtype)
