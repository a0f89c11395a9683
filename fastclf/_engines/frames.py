"""`with_predictions`, and the choice of an engine's module for a frame."""

import importlib
import sys
from typing import Any

from .scoring import Scorer

# (our module, the library's module, its classes). A library that is not loaded has made no frame.
ENGINES = (
    ("pandas", "pandas", ["DataFrame"]),
    ("polars", "polars", ["DataFrame", "LazyFrame"]),
    ("arrow", "pyarrow", ["Table", "RecordBatch", "RecordBatchReader"]),
    ("dask.frames", "dask.dataframe", ["DataFrame"]),
    ("duckdb", "duckdb", ["DuckDBPyRelation"]),
    ("spark", "pyspark.sql", ["DataFrame"]),
)


def engine_of(frame: Any) -> Any:
    """None for anything but the frames in `ENGINES`."""
    for engine, library, classes in ENGINES:
        if any(isinstance(frame, getattr(sys.modules.get(library), name, ())) for name in classes):
            return importlib.import_module(f".{engine}", __package__)
    return None


def with_predictions(
    model: Any,
    frame: Any,
    *,
    proba: bool = False,
    threshold: float | None = None,
    reasons: int = 0,
    on_error: str = "raise",
) -> Any:
    """The frame with the model's predictions as new columns. A lazy frame stays lazy.

    Parameters
    ----------
    model : fitted estimator
        Fitting it again after this call does not change the result.
    frame : data frame
        Of pandas, Polars (eager or lazy), Dask or PySpark; an Arrow table, record batch or reader; or a
        DuckDB relation. The model picks its columns by name, and the others are kept as they are.
    proba : bool
        Also add ``proba_<class>`` for each class.
    threshold : float, optional
        For two classes: predict the second where its probability is above this. By default the model's own.
    reasons : int
        Also add ``reason_1`` to ``reason_n``: the terms with the largest `contributions`, largest first. For
        two classes they point toward the second, and for more toward the predicted one.
    on_error : {"raise", "null"}
        What a row does that the model cannot score. With "null" its scores are null, and the column
        ``error`` says why.

    Returns
    -------
    frame of the same kind
        With the column ``prediction``, or for several outputs ``prediction_0``, ``prediction_1`` and so on.
        A name that the frame has already raises a ValueError.

    Examples
    --------
    >>> import pandas as pd, fastclf
    >>> past = pd.DataFrame({"hours": [1, 2, 3, 4, 5, 6]})
    >>> model = fastclf.LogisticRegression().fit(past, ["no", "no", "yes", "no", "yes", "yes"])
    >>> new = pd.DataFrame({"name": ["Ada", "Bo"], "hours": [1, 7]})
    >>> fastclf.with_predictions(model, new, proba=True).round(2)
      name  hours prediction  proba_no  proba_yes
    0  Ada      1         no      0.87       0.13
    1   Bo      7        yes      0.06       0.94
    """
    engine = engine_of(frame)
    if engine is None:
        raise TypeError(
            "with_predictions takes a frame of pandas, Polars, Arrow, Dask, DuckDB or PySpark, not "
            f"{type(frame).__name__}. For an array, call model.predict or fastclf.dask.predict."
        )
    scorer = Scorer(model, proba=proba, threshold=threshold, reasons=reasons, on_error=on_error)
    return engine.with_scores(scorer, frame)
