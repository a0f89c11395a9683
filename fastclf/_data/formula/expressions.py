"""Arithmetic on columns and numbers, with its derivative.

An expression is a tuple: ("column", name), ("number", value), or an operation followed by its operands.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Expression = tuple[Any, ...]

MAX_DEPTH = 60  # of a tree, which is walked by recursion

# Each gives its value and its slope at x.
FUNCTIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "log": (np.log, lambda x: 1 / x),
    "log1p": (np.log1p, lambda x: 1 / (1 + x)),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "exp": (np.exp, np.exp),
    "I": (np.positive, np.ones_like),
}
_UNARY = FUNCTIONS | {"(": FUNCTIONS["I"], "negative": (np.negative, lambda x: -np.ones_like(x))}
# Each gives its value, and its slopes in a and in b.
_BINARY: dict[str, tuple[Callable[[Any, Any], Any], ...]] = {
    "+": (np.add, lambda a, b: 1.0, lambda a, b: 1.0),
    "-": (np.subtract, lambda a, b: 1.0, lambda a, b: -1.0),
    "*": (np.multiply, lambda a, b: b, lambda a, b: a),
    "/": (np.divide, lambda a, b: 1 / b, lambda a, b: -a / b**2),
    "^": (np.power, lambda a, b: b * a ** (b - 1) if np.any(b) else 0.0, lambda a, b: a**b * np.log(a)),
}
COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


def _compared(compare: Any, a: Any, b: Any) -> Any:
    """1 or 0; and no value where an operand has none."""
    return np.where(np.isfinite(a) & np.isfinite(b), compare(a, b), np.nan)


_BINARY |= {
    sign: (functools.partial(_compared, compare), lambda a, b: 0.0, lambda a, b: 0.0)
    for sign, compare in COMPARISONS.items()
}


def is_comparison(expression: Expression) -> bool:
    return is_comparison(expression[1]) if expression[0] in ("I", "(") else expression[0] in COMPARISONS


def columns_of(expression: Expression) -> Iterator[str]:
    operation, *operands = expression
    if operation == "column":
        yield operands[0]
    elif operation != "number":
        for operand in operands:
            yield from columns_of(operand)


def depth(expression: Expression) -> int:
    return 1 + max((depth(part) for part in expression if isinstance(part, tuple)), default=0)


def spelled(expression: Expression) -> str:
    """As R prints it."""
    operation, *operands = expression
    if operation in ("column", "number"):
        return operands[0] if operation == "column" else f"{operands[0]:.15g}"
    parts = list(map(spelled, operands))
    if operation in _BINARY:
        return (operation if operation in "/^" else f" {operation} ").join(parts)
    return f"-{parts[0]}" if operation == "negative" else f"{operation.strip('(')}({parts[0]})"


def evaluate(expression: Expression, column: Callable[[str], Any]) -> Any:
    operation, *operands = expression
    if operation in ("column", "number"):
        return column(operands[0]) if operation == "column" else np.float64(operands[0])
    function: Any = (_BINARY.get(operation) or _UNARY[operation])[0]
    return function(*(evaluate(operand, column) for operand in operands))


def slope(expression: Expression, column: Callable[[str], Any], name: str) -> Any:
    """The derivative in the column `name`, which the expression uses."""
    operation, *operands = expression
    if operation == "column":
        return 1.0
    values = [evaluate(operand, column) for operand in operands]
    partials: tuple[Callable[..., Any], ...] = (_BINARY.get(operation) or _UNARY[operation])[1:]
    return sum(
        partial(*values) * slope(operand, column, name)
        for partial, operand in zip(partials, operands, strict=True)
        if name in columns_of(operand)
    )


def is_valid(expression: Any, depth_left: int = MAX_DEPTH) -> bool:
    """For one that was read from a file."""
    if not (isinstance(expression, tuple) and depth_left and expression and isinstance(expression[0], str)):
        return False
    operation, *operands = expression
    if operation in ("column", "number"):
        return len(operands) == 1 and isinstance(operands[0], str if operation == "column" else float)
    count = 2 if operation in _BINARY else 1 if operation in _UNARY else None
    return len(operands) == count and all(is_valid(operand, depth_left - 1) for operand in operands)
