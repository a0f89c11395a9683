"""Arrow tables, record batches and readers."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fastclf._core.arrays import counted_from

from .scoring import Column, Scorer, Scores, in_a_batch


def _array(column: Column) -> Any:
    values = pa.array(np.ascontiguousarray(column.values), mask=column.is_null)
    if column.labels is None:
        return values
    return pa.array(column.typed_labels(), pa.string() if column.is_text else None).take(values)


def arrays(scores: Scores) -> dict[str, Any]:
    """Of the same types for every batch, even an empty one."""
    return {name: _array(column) for name, column in scores.columns.items()}


def struct_function(scorer: Scorer, columns: list[str]) -> tuple[Callable[..., Any], Any]:
    """For a SQL engine: a function from the arrays of these columns to one struct of scores, and its type.

    The fields are numbered, so that no user's text has to pass as the name of one. Its integers are
    signed, since Spark has no others.
    """
    score = functools.partial(_struct, scorer, columns)
    return score, score(*(pa.nulls(0) for _ in columns)).type


def _struct(scorer: Scorer, columns: list[str], *cells: Any) -> Any:
    with in_a_batch():
        scores = list(arrays(scorer.score(pa.table(list(cells), columns))).values())
    scores = [each.cast(pa.int64()) if pa.types.is_unsigned_integer(each.type) else each for each in scores]
    return pa.StructArray.from_arrays(scores, [f"c{j}" for j in range(len(scores))])


def _extended(scorer: Scorer, table: Any) -> Any:
    for name, array in arrays(scorer.score(table)).items():
        table = table.append_column(name, array)
    return table


def _each_extended(scorer: Scorer, reader: Any) -> Iterator[Any]:
    first_row = 0
    for batch in reader:
        with counted_from(first_row):
            scored = _extended(scorer, batch)
        first_row += len(batch)
        yield scored


def with_scores(scorer: Scorer, frame: Any) -> Any:
    scorer.columns_in(frame.schema.names)
    if not isinstance(frame, pa.RecordBatchReader):
        return _extended(scorer, frame)
    schema = _extended(scorer, frame.schema.empty_table()).schema
    return pa.RecordBatchReader.from_batches(schema, _each_extended(scorer, frame))


def over_batches(function: Callable[[Any], Any], frame: Any, columns: list[str] | None) -> list[Any]:
    if isinstance(frame, pa.RecordBatchReader):
        return [function(frame.schema.empty_table()), *map(function, frame)]
    return [function(frame)]
