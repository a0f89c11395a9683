"""Dask frames."""

from collections.abc import Callable
from typing import Any

from fastclf._engines.pandas import as_frame, beside
from fastclf._engines.scoring import Scorer, columns_to_read
from fastclf.kernels._runtime.threads import thread_count

from .frame_steps import Step, with_step
from .lazy_scores import in_partition, shipped
from .partitions import compute_each
from .sharded_models import ShardedNeighbors
from .tasks import named, task


def _scored(number: int, scorer: Scorer, block: Any) -> Any:
    return beside(block, in_partition(number, scorer.score, block))


def with_scores(scorer: Scorer, frame: Any) -> Any:
    reads, model = scorer.columns_in(frame.columns), scorer.model
    empty = as_frame(scorer.score(frame._meta), frame._meta.index)
    if isinstance(model, ShardedNeighbors):

        def build(number: int, block: Any) -> Any:
            return named("beside", task(beside), block, model.delayed_columns(scorer, number, block))

    else:
        remote = shipped(scorer.on_threads(max(1, thread_count(None) // frame.npartitions)))

        def build(number: int, block: Any) -> Any:
            return named("score", task(_scored, number), remote, block)

    return with_step(frame, Step(build, empty, reads))


def over_batches(function: Callable[[Any], Any], frame: Any, columns: list[str] | None) -> list[Any]:
    return list(compute_each(function, frame[columns_to_read(columns, list(frame.columns))].to_delayed()))
