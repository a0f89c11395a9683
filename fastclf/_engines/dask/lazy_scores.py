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
from fastclf.kernels._runtime.compile import Array

from .partitions import blocks, is_frame
from .tasks import named, task


class Form(NamedTuple):
    """What a method returns: its result for no rows, and the names of its columns."""

    empty: Array
    names: Sequence[str]
    is_text: bool  # which a column must say, since Dask cannot write one of objects to Parquet

    def labelled(self, scores: Array, block: Any) -> Any:
        """With the index of the pandas frame that was scored."""
        import pandas as pd

        from fastclf._engines.pandas import TEXT

        dtype = TEXT if self.is_text else scores.dtype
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


def _scores(number: int, method: str, model: Any, block: Any) -> Array:
    return in_partition(number, getattr(model, method), block)


def mapped(model: Any, method: str, X: Any, form: Form) -> Any:
    """The model's method on each block."""
    remote = shipped(model)
    if is_frame(X):
        return assembled(
            lambda number, block: named(method, task(_scores, number, method), remote, block), X, form
        )

    def score_rows(block: Any, model: Any, block_id: tuple[int, ...]) -> Array:
        return _scores(block_id[0], method, model, block)

    chunks, dropped = (X.chunks[0], *form.empty.shape[1:]), [1] if form.empty.ndim == 1 else []
    return X.map_blocks(score_rows, remote, chunks=chunks, drop_axis=dropped, meta=form.empty)


def assembled(score: Callable[[int, Any], Any], X: Any, form: Form) -> Any:
    """For a `score(number, delayed block)` that may take several tasks, and returns the last."""
    if is_frame(X):
        from .frame_steps import Step, with_step

        def labelled(number: int, block: Any) -> Any:
            return named("label", task(form.labelled), score(number, block), block)

        return with_step(X, Step(labelled, form.labelled(form.empty, X._meta)))
    shape, dtype = form.empty.shape[1:], form.empty.dtype
    arrays = [
        da.from_delayed(score(number, block), (n_rows, *shape), dtype, meta=form.empty)
        for number, (block, n_rows) in enumerate(zip(blocks(X), X.chunks[0], strict=True))
    ]
    return da.concatenate(arrays)


def no_rows(X: Any) -> Any:
    """A table in memory with the columns of X, on which a model checks them and shows its result's type."""
    return X._meta if is_frame(X) else np.empty((0, X.shape[1]), X.dtype)
