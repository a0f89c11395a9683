"""The public calls. Each imports its writer when called, so that naming one needs no extra."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastclf._core.errors import missing_extra

if TYPE_CHECKING:
    import onnx


def to_sql(
    model: Any, table: str, *, dialect: str = "duckdb", keep: Sequence[str] = (), proba: bool = False
) -> str:
    """One SELECT that scores a table with a linear or logistic model.

    It imputes, encodes and expands as the model does. A row that the model would refuse gets nulls.

    Parameters
    ----------
    model : fitted linear or logistic model
        If it has no column names, the table's columns are `x0`, `x1` and so on.
    table : str
        A table or view, as SQL writes it, such as `sales.orders`. Other text is quoted as one name.
    dialect : {"duckdb", "postgres", "sqlite", "spark"}, default="duckdb"
    keep : sequence of str, default=()
        Columns to pass through, such as a key. They come first.
    proba : bool, default=False
        Add `proba_<class>` for each class, after `prediction`.

    Examples
    --------
    >>> import sqlite3, fastclf
    >>> model = fastclf.LogisticRegression().fit({"hours": [1, 2, 3, 4]}, ["fail", "fail", "pass", "pass"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE students AS SELECT 'Ada' AS name, 5 AS hours")
    >>> database.execute(fastclf.to_sql(model, "students", dialect="sqlite", keep=["name"])).fetchall()
    [('Ada', 'pass')]
    >>> database.close()
    """
    try:
        from .sql import write_sql
    except ImportError as error:
        raise missing_extra("to_sql", "export", error) from error
    return write_sql(model, table, dialect, keep, proba)


def to_onnx(model: Any) -> "onnx.ModelProto":
    """A linear or logistic model as an ONNX graph, which imputes, encodes and expands as the model does.

    It has an input of shape (rows,) for each column: strings for a category of text, and otherwise float64.
    A missing value is "" or NaN. A model without column names has the one input `X`, (rows, columns).

    Its outputs are `prediction` and, for a logistic model, `probabilities` (rows, classes). A row that the
    model would refuse gets NaN; as a label, it gets "" or the least int64.

    Parameters
    ----------
    model : fitted linear or logistic model

    Examples
    --------
    >>> import fastclf
    >>> model = fastclf.LogisticRegression().fit({"hours": [1, 2, 3, 4]}, ["fail", "fail", "pass", "pass"])
    >>> graph = fastclf.to_onnx(model).graph
    >>> [each.name for each in (*graph.input, *graph.output)]
    ['hours', 'prediction', 'probabilities']
    """
    try:
        from .onnx_graph import write_onnx
    except ImportError as error:
        raise missing_extra("to_onnx", "export", error) from error
    return write_onnx(model)
