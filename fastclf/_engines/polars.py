"""Polars frames, eager and lazy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from .scoring import Column, Scorer, Scores, columns_to_read, in_a_batch

# The streaming engine hands out batches of about 100,000 rows, one to each of its threads. The in-memory
# engine hands over the whole frame, and waits.
MAX_STREAMED_ROWS = 1 << 18


def _series(name: str, column: Column) -> Any:
    if column.labels is not None and column.labels.dtype.kind in "biuf" and column.is_null is None:
        return pl.Series(name, column.labels.take(column.values))
    values = pl.Series(name, np.ascontiguousarray(column.values))
    if column.is_null is not None:
        values = values.set(pl.Series(column.is_null), None)
    if column.labels is None:
        return values
    return pl.Series(name, column.typed_labels(), pl.String if column.is_text else None).gather(values)


def _as_frame(scores: Scores) -> Any:
    return pl.DataFrame([_series(name, column) for name, column in scores.columns.items()])


def _by_position(schema: Any, columns: list[str]) -> list[Any]:
    """Polars would read the name "*" or "^a$" as a pattern."""
    names = schema.names()
    return [pl.nth(names.index(name)) for name in columns]


def with_scores(scorer: Scorer, frame: Any) -> Any:
    schema = frame.collect_schema()
    columns = scorer.columns_in(schema.names())
    if isinstance(frame, pl.DataFrame):
        return frame.hstack(_as_frame(scorer.score(frame)))
    dtype = pl.Struct(_as_frame(scorer.score(pl.DataFrame(schema=schema))).schema)
    serial = scorer.on_threads(1)

    def score(series: Any) -> Any:
        batch = pl.DataFrame(series)
        with in_a_batch():
            return _as_frame((serial if len(batch) <= MAX_STREAMED_ROWS else scorer).score(batch)).to_struct()

    # The struct borrows the first score's name, which is known to be free, until its fields replace it.
    scores = pl.map_batches(_by_position(schema, columns), score, dtype, is_elementwise=True)
    return frame.with_columns(scores.alias(scorer.names[0])).unnest(scorer.names[0])


def over_batches(function: Callable[[Any], Any], frame: Any, columns: list[str] | None) -> list[Any]:
    if isinstance(frame, pl.DataFrame):
        return [function(frame)]
    schema = frame.collect_schema()
    chosen = frame.select(_by_position(schema, columns_to_read(columns, schema.names())))
    return [function(pl.DataFrame(schema=schema)), *map(function, chosen.collect_batches())]
