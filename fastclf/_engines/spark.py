"""PySpark frames.

Spark gives each Python worker the cores of its task through OMP_NUM_THREADS, which our threads follow.
"""

import functools
import pickle
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_type

from . import arrow
from .scoring import Scorer, columns_to_read

MODELS_KEPT = 4  # by each worker: enough for a query that compares some


@dataclass(frozen=True)
class _Shipped:
    """A function that a worker unpickles once, though Spark hands it over with every task."""

    pickled: bytes = field(compare=False, repr=False)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


@functools.lru_cache(MODELS_KEPT)
def _opened(shipped: _Shipped) -> Callable[..., Any]:
    return pickle.loads(shipped.pickled)


def _column(name: str) -> Any:
    """Spark would read a dot in the name as a step into a struct."""
    return functions.col("`" + name.replace("`", "``") + "`")


def with_scores(scorer: Scorer, frame: Any) -> Any:
    columns = scorer.columns_in(frame.columns, any_case=True)
    score, fields = arrow.struct_function(scorer, columns)
    shipped, name = _Shipped(cloudpickle.dumps(score)), f"fastclf_{uuid.uuid4().hex}"

    def fastclf_scores(*cells: pa.Array) -> pa.Array:
        return _opened(shipped)(*cells)

    # So marked, it is neither called twice nor moved below a filter or join that takes out bad rows.
    function = functions.arrow_udf(fastclf_scores, from_arrow_type(fields)).asNondeterministic()
    scores = (functions.col(name)[old.name].alias(new) for old, new in zip(fields, scorer.names, strict=True))
    return frame.withColumn(name, function(*map(_column, columns))).select("*", *scores).drop(name)


def over_batches(function: Callable[[Any], Any], frame: Any, columns: list[str] | None) -> list[Any]:
    shipped, columns = _Shipped(cloudpickle.dumps(function)), columns_to_read(columns, frame.columns)

    def results(batches: Iterator[Any]) -> Iterator[Any]:
        yield pa.record_batch({"results": [pickle.dumps(list(map(_opened(shipped), batches)))]})

    first = function(pa.table([pa.nulls(0)] * len(columns), columns))
    parts = frame.select(*map(_column, columns)).mapInArrow(results, "results binary").collect()
    return [first, *(result for part in parts for result in pickle.loads(part.results))]
