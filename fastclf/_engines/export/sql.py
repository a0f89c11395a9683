"""A description as one SELECT.

A value that is needed twice becomes a column of a subquery, so the text grows with the graph and no faster.
No operation may raise: databases fail the whole query for log(0), and PostgreSQL for an underflow too.
"""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE
from fastclf._core.parameters import check_choice, check_flag

from .description import Description, describe
from .dialects import DIALECTS, Dialect, case, real
from .nodes import COMPARISONS, Node, in_order

MAX_EXPONENT = 700  # exp of this, and of its negative, are ordinary floats
MAX_RUN = 40  # operands in a row. Parsers limit the depth of an expression, and a function's arguments
MAX_DEPTH = 4  # of operations that are nested in one column, for the same reason

_SMALL, _LARGE = real(1 / MAX_MAGNITUDE), real(MAX_MAGNITUDE)
# Any two such numbers can be multiplied or divided. One that is set to 0 is too small to change a score.
_FACTOR = f"CASE WHEN ABS({{0}}) < {_SMALL} THEN 0e0 WHEN ABS({{0}}) <= {_LARGE} THEN {{0}} END"
_MAGNITUDE = "{1} * LN(ABS({0}))"
_TEMPLATES = {
    "+": "({0} + {1})",
    "-": "({0} - {1})",
    "*": "({0} * {1})",
    "/": "({0} / NULLIF({1}, 0e0))",
    "negative": "(- {0})",
    "log": "CASE WHEN {0} > 0e0 THEN LN({0}) END",
    "sqrt": "CASE WHEN {0} >= 0e0 THEN SQRT({0}) END",
    "exp": f"CASE WHEN {{0}} < -{MAX_EXPONENT} THEN 0e0 WHEN {{0}} <= {MAX_EXPONENT} THEN EXP({{0}}) END",
    "^": (
        "CASE WHEN {0} = 0e0 THEN CASE WHEN {1} > 0e0 THEN 0e0 WHEN {1} = 0e0 THEN 1e0 END "
        "WHEN {0} < 0e0 AND {1} <> FLOOR({1}) THEN NULL "
        f"WHEN {_MAGNITUDE} < -{MAX_EXPONENT} THEN 0e0 "
        f"WHEN {_MAGNITUDE} <= {MAX_EXPONENT} THEN POWER({{0}}, {{1}}) END"
    ),
    "bounded": _FACTOR,
} | {
    sign: f"CASE {{0}} {spelled} {{1}} WHEN TRUE THEN 1e0 WHEN FALSE THEN 0e0 END"
    for sign, spelled in zip(COMPARISONS, ("<", "<=", ">", ">=", "=", "<>"), strict=True)
}


def write_sql(model: Any, table: str, dialect: str, keep: Sequence[str], proba: bool) -> str:
    check_choice("dialect", dialect, tuple(DIALECTS))
    kept = [keep] if isinstance(keep, str) else list(keep)
    if not (table and all(isinstance(name, str) for name in (table, *kept))):
        raise TypeError(
            f"table must be a name, and keep a list of names, but they are {table!r} and {keep!r}."
        )
    description = describe(model, "to_sql")
    outputs = _named_outputs(description, check_flag("proba", proba))
    _refuse_clashes([*kept, *outputs], "the result")
    _refuse_clashes(description.columns, "the table")
    query = _Query(DIALECTS[dialect], description.columns, list(outputs.values()))
    results = {name: query.named(node) for name, node in outputs.items()}
    if description.classes is not None:
        labels = map(query.dialect.label, description.classes.tolist())
        results["prediction"] = case(results["prediction"], {str(k): label for k, label in enumerate(labels)})
    return query.written(table, kept, results)


def _named_outputs(description: Description, proba: bool) -> dict[str, Node]:
    predictions, classes = description.predictions, description.classes
    names = ["prediction"] if len(predictions) == 1 else [f"prediction_{k}" for k in range(len(predictions))]
    outputs = dict(zip(names, predictions, strict=True))
    if not proba:
        return outputs
    if classes is None or not description.probabilities:
        raise ValueError("proba=True needs a model that gives probabilities, such as LogisticRegression.")
    return outputs | {f"proba_{c}": node for c, node in zip(classes, description.probabilities, strict=True)}


def _refuse_clashes(names: list[str], where: str) -> None:
    counts = collections.Counter(name.lower() for name in names)
    if clashing := [name for name in names if counts[name.lower()] > 1]:
        raise ValueError(f"SQL could not tell the columns {clashing} of {where} apart. Rename or drop one.")


class _Query:
    """Subquery n defines columns from those of subquery n - 1. Subquery 1 reads the table."""

    def __init__(self, dialect: Dialect, columns: list[str], outputs: list[Node]) -> None:
        self.dialect, self.columns = dialect, columns
        self.text: dict[Node, str] = {}  # an expression, or the name of the column that holds it
        self.depth: dict[Node, int] = {}  # of that expression
        self.needs: dict[Node, set[str]] = {}  # the columns that it reads
        self.defined: dict[str, tuple[int, str]] = {}  # a column's subquery and expression
        self.last_use: dict[str, int] = {}
        self.factors: dict[Node, Node] = {}
        nodes = in_order(outputs)
        uses = collections.Counter(itertools.chain(*(node.operands for node in nodes)))
        for node in nodes:
            self._add(node)
            if uses[node] > 1 or node.operation in ("number", "slot") or self.depth[node] >= MAX_DEPTH:
                self.named(node)
        self.results = [self.named(node) for node in outputs]

    def named(self, node: Node) -> str:
        """Its value as a column or a literal, which can be repeated at no cost."""
        if self.depth[node]:
            layer = 1 + max((self.defined[name][0] for name in self.needs[node]), default=0)
            for name in self.needs[node]:
                self.last_use[name] = max(layer, self.last_use.get(name, 0))
            name = f"v{len(self.defined) + 1}"
            self.defined[name] = layer, self.text[node]
            self.text[node], self.depth[node], self.needs[node] = name, 0, {name}
        return self.text[node]

    def _factor(self, node: Node) -> Node:
        """The same value, fit to be multiplied."""
        if node.operation in ("bounded", "constant", "lookup", "slot", *COMPARISONS):
            return node
        if node not in self.factors:
            self.factors[node] = Node("bounded", (node,))
            self._add(self.factors[node])
        return self.factors[node]

    def _add(self, node: Node) -> None:
        operation, operands = node.operation, node.operands
        if operation in ("*", "/"):
            operands = tuple(map(self._factor, operands))
        elif operation == "sum":
            pairs = zip(operands, node.detail[1:], strict=True)
            operands = tuple(each if abs(weight) == 1 else self._factor(each) for each, weight in pairs)
        template = _TEMPLATES.get(operation, "")
        parts = [
            self.named(operand)
            if template.count(f"{{{k}}}") > 1 or operation in ("lookup", "argmax")
            else self.text[operand]
            for k, operand in enumerate(operands)
        ]
        self.text[node] = template.format(*parts) if template else self._spelled(node, parts)
        self.depth[node] = (operation != "constant") + max((self.depth[each] for each in operands), default=0)
        self.needs[node] = set().union(*(self.needs[each] for each in operands))

    def _spelled(self, node: Node, parts: list[str]) -> str:
        dialect, detail = self.dialect, node.detail
        match node.operation:
            case "constant":
                return real(detail) if np.isfinite(detail) else f"CAST(NULL AS {dialect.float_type})"
            case "number" | "slot":
                # Named with its table, or SQLite would take a column that is not there for a string.
                cell = f"t.{dialect.identifier(self.columns[detail.column])}"
                return (dialect.number if node.operation == "number" else dialect.slot)(cell, detail)
            case "sum":
                weights = np.where(abs(detail) < 1 / MAX_MAGNITUDE, 0, detail)
                terms = [p if w == 1 else f"{real(w)} * {p}" for w, p in zip(weights[1:], parts, strict=True)]
                return _nested("({})", " + ", [real(weights[0])] * bool(weights[0] or not terms) + terms)
            case "lookup":
                return f"CAST({_search(parts[0], detail)} AS {dialect.float_type})"
            case "max":
                return _nested(dialect.greatest + "({})", ", ", parts)
        return case("", {f"{part} = {parts[0]}": k for k, part in enumerate(parts[1:])})

    def written(self, table: str, kept: list[str], results: dict[str, str]) -> str:
        dialect, count = self.dialect, max(layer for layer, _ in self.defined.values())
        last_use = self.last_use | dict.fromkeys(self.results, count + 1)
        keys = [f"k{position}" for position in range(1, len(kept) + 1)]
        source, layers = f"{dialect.table(table)} AS t", []
        for n in range(1, count + 1):
            items = [
                f"t.{dialect.identifier(c)} AS {k}" if n == 1 else k for c, k in zip(kept, keys, strict=True)
            ]
            items += [name for name, (layer, _) in self.defined.items() if layer < n < last_use[name]]
            new = [f"{text} AS {name}" for name, (layer, text) in self.defined.items() if layer == n]
            if dialect.max_columns is not None and len(items) + len(new) > dialect.max_columns:
                raise ValueError(
                    f"This model needs {len(items) + len(new):,} columns in one SELECT, but {dialect.name} "
                    f"allows {dialect.max_columns:,}. Use fewer terms, or to_onnx."
                )
            listed = ",\n    ".join([", ".join(items)] * bool(items) + new)
            layers.append(
                f"fastclf_{n} AS (SELECT\n    {listed}\n  FROM {source} {dialect.fence}".rstrip() + ")"
            )
            source = f"fastclf_{n}"
        shown = dict(zip(kept, keys, strict=True)) | results
        listed = ",\n  ".join(f"{text} AS {dialect.identifier(name)}" for name, text in shown.items())
        steps = ",\n  ".join(layers)
        return f"SELECT\n  {listed}\nFROM (\n  WITH {steps}\n  SELECT * FROM {source}\n) AS scored"


def _nested(group: str, separator: str, parts: list[str]) -> str:
    while len(parts) > MAX_RUN:
        runs = [parts[start : start + MAX_RUN] for start in range(0, len(parts), MAX_RUN)]
        parts = [group.format(separator.join(run)) if len(run) > 1 else run[0] for run in runs]
    return group.format(separator.join(parts))


def _search(position: str, table: Any, first: int = 0) -> str:
    """`table[position - first]`, by a tree of comparisons. A run of equal values takes one."""
    table = np.where(abs(table) < 1 / MAX_MAGNITUDE, 0, table)
    ends = np.append(np.flatnonzero(np.diff(table)) + 1, len(table))
    step = -(-len(ends) // MAX_RUN)
    choices = {}
    for start, stop in itertools.pairwise([0, *ends[:-1][step - 1 :: step], len(table)]):
        found = real(table[start]) if step == 1 else _search(position, table[start:stop], first + start)
        choices[f"{position} < {first + stop}"] = found
    return case("", choices)
