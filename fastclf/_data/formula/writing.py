"""A parsed formula as text again, with only the terms that some of its columns make."""

import re
from collections.abc import Collection

from .expressions import Expression, columns_of, spelled
from .parsing import Factor, ParsedFormula


def _name(column: str) -> str:
    if "`" in column:
        raise ValueError(f"A formula cannot name the column {column!r}, which has a backquote. Rename it.")
    return column if re.fullmatch(r"[^\W\d][\w.]*", column) else f"`{column}`"


def _readable(expression: Expression) -> Expression:
    """With leaves that `spelled` writes as the parser reads them: names quoted, and numbers in full."""
    operation, *operands = expression
    if operation == "column":
        return "column", _name(operands[0])
    if operation == "number":
        return "column", repr(operands[0]).removesuffix(".0")
    return operation, *map(_readable, operands)


def _written(factor: Factor, formula: ParsedFormula) -> str:
    text = spelled(_readable(factor.expression))
    if factor.function:
        points = f"{'knots' if factor.function == 'spline' else 'breaks'}={factor.points!r}"
        return f"{factor.function}({text}, {points if factor.points else factor.degree})"
    if factor.expression[0] != "column" or factor.expression[1] not in formula.references:
        return text
    reference = formula.references[factor.expression[1]]
    if isinstance(reference, str):
        reference = f"'{reference}'" if '"' in reference else f'"{reference}"'
    return f"C({text})" if reference is None else f"C({text}, ref={reference})"


def restricted(formula: ParsedFormula, columns: Collection[str]) -> str | None:
    """None if no term is left."""
    terms = [
        ":".join(_written(factor, formula) for factor in term)
        for term in formula.terms
        if all(name in columns for factor in term for name in columns_of(factor.expression))
    ]
    return " + ".join(terms) + ("" if formula.intercept else " - 1") if terms else None
