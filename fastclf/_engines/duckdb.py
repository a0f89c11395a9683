"""DuckDB relations.

The scores come from a function on Arrow batches, and not from the relation's own `map`, which would read
every column and pass it through pandas, where a decimal or a large integer is rounded.
"""

import uuid
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from . import arrow
from .scoring import Scorer, columns_to_read


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def with_scores(scorer: Scorer, frame: Any) -> Any:
    columns = scorer.columns_in(frame.columns, any_case=True)
    score, fields = arrow.struct_function(scorer.on_threads(1), columns)
    connection, name = frame._con, f"fastclf_{uuid.uuid4().hex}"
    returned = connection.from_arrow(pa.table([pa.array([], fields)], [name])).types[0]
    # With side effects, it is neither called twice nor moved below a filter or join that takes out bad rows.
    connection.create_function(
        name,
        lambda rows: score(*rows.flatten()),
        None,
        returned,
        type="arrow",
        null_handling="special",
        side_effects=True,
    )
    row = ", ".join(f"c{j} := {_quoted(column)}" for j, column in enumerate(columns))
    scores = (
        f"{name}.{field.name} AS {_quoted(new)}" for field, new in zip(fields, scorer.names, strict=True)
    )
    scored = frame.select(f"*, {name}(struct_pack({row})) AS {name}")
    return scored.select(f"* EXCLUDE ({name}), {', '.join(scores)}")


def over_batches(function: Callable[[Any], Any], frame: Any, columns: list[str] | None) -> list[Any]:
    chosen = frame.select(", ".join(map(_quoted, columns_to_read(columns, frame.columns))))
    return arrow.over_batches(function, chosen.to_arrow_reader(), columns)
