"""pandas frames."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .scoring import Column, Scorer, Scores

# Before pandas 3, "str" stands for objects, which Dask cannot write to Parquet.
TEXT = "string" if pd.Series(dtype="str").dtype == object else "str"


def _array(column: Column, gives_nulls: bool) -> Any:
    """Its type depends on the options alone, so that partitions agree."""
    if column.labels is None:
        return column.values
    labels = column.typed_labels()
    if column.is_text:
        labels = pd.array(labels, TEXT)
    elif gives_nulls and labels.dtype.kind in "biu":
        labels = pd.array(labels)
    take = pd.api.extensions.take if isinstance(labels, np.ndarray) else type(labels).take
    return take(labels, column.values.astype(np.intp), allow_fill=gives_nulls)


def as_frame(scores: Scores, index: Any = None) -> Any:
    gives_nulls = "error" in scores.columns
    columns = {name: _array(column, gives_nulls) for name, column in scores.columns.items()}
    return pd.DataFrame(columns, index, copy=False)


def beside(frame: Any, scores: Scores) -> Any:
    """By position, since the index may repeat."""
    result = frame.copy(deep=TEXT != "str")  # from pandas 3, a shallow copy shares no later change
    for name, column in as_frame(scores).items():
        result[name] = column.array
    return result


def with_scores(scorer: Scorer, frame: Any) -> Any:
    scorer.columns_in(frame.columns)
    return beside(frame, scorer.score(frame))


def over_batches(function: Callable[[Any], Any], frame: Any, columns: list[str] | None) -> list[Any]:
    return [function(frame)]
