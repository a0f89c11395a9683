"""A model's arithmetic as a graph of operations on columns of float64.

Null in SQL, and NaN in ONNX, stand for a row that the model would refuse. Every operation passes them on.

| `operation`                              | Value                                                       |
|------------------------------------------|-------------------------------------------------------------|
| constant                                 | `detail`                                                    |
| number                                   | The cell of the column that `detail` describes              |
| slot                                     | The position of a cell's level, by the `Levels` in `detail` |
| + - * / ^ negative log sqrt exp          | As in NumPy                                                 |
| < <= > >= == !=                          | 1 or 0                                                      |
| bounded                                  | Its operand, if that is at most MAX_MAGNITUDE in size       |
| sum                                      | `detail[0]`, plus each operand times `detail[1:]`           |
| lookup                                   | `detail[operand]`                                           |
| max                                      | The greatest operand. Either all are null, or none is       |
| argmax                                   | Where `operands[0]` first stands among the others           |
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


@dataclass(frozen=True, eq=False)
class Node:
    """Nodes compare by identity, so one that is used twice is computed once."""

    operation: str
    operands: tuple["Node", ...] = ()
    detail: Any = None

    def __sub__(self, other: "Node | float") -> "Node":
        return apply("-", self, other)

    def __mul__(self, other: "Node | float") -> "Node":
        return apply("*", self, other)

    def __truediv__(self, other: "Node | float") -> "Node":
        return apply("/", self, other)


class Number(NamedTuple):
    """A numeric column. `fill` replaces a missing value; with `marks_missing`, 0 replaces any other."""

    column: int
    fill: float | None
    is_boolean: bool = False
    marks_missing: bool = False


def constant(value: float) -> Node:
    return Node("constant", detail=float(value))


def apply(operation: str, *operands: Node | float) -> Node:
    return Node(operation, tuple(part if isinstance(part, Node) else constant(part) for part in operands))


def bounded(node: Node) -> Node:
    return node if node.operation in ("bounded", "lookup", *COMPARISONS) else apply("bounded", node)


def weighted_sum(start: float, weights: Iterable[float], operands: Sequence[Node]) -> Node:
    return Node("sum", tuple(operands), np.array([start, *weights], np.float64))


def lookup(table: Any, position: Node) -> Node:
    return Node("lookup", (position,), np.asarray(table, np.float64))


def in_order(outputs: Iterable[Node]) -> list[Node]:
    """All the nodes that these need, each after its operands."""
    ordered: dict[Node, None] = {}
    pending = [(node, False) for node in reversed(list(outputs))]
    while pending:
        node, has_operands = pending.pop()
        if has_operands:
            ordered[node] = None
        elif node not in ordered:
            pending += [(node, True), *((operand, False) for operand in reversed(node.operands))]
    return list(ordered)
