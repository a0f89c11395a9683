"""The right-hand side of a formula, as R reads it. From the loosest binding to the tightest: + -, *, :, ^."""

import contextlib
import difflib
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .expressions import COMPARISONS, FUNCTIONS, MAX_DEPTH, Expression, columns_of, depth

MAX_TERMS, MAX_SPLINE_DF, MAX_POLY_DEGREE = 20_000, 100, 20
OUTER_FUNCTIONS = ("C", "cut", "poly", "spline")  # which cannot stand inside another
CONTEXT_CHARACTERS = 50  # shown on each side of a mistake
KNOWN_FUNCTIONS = ", ".join([*FUNCTIONS, *OUTER_FUNCTIONS[:-1]]) + f" and {OUTER_FUNCTIONS[-1]}"

_TOKEN = re.compile(
    r"""(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)
      | (?P<name>(?:[^\W\d]|\.(?=[\w.]))[\w.]*)
      | `(?P<quoted>[^`]*)`
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<symbol>\*\*|[<>=!]=|\S)""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str | None
    value: str
    position: int


class Factor(NamedTuple):
    """An expression's value, or a `function` of it. A lone column may turn out to be a category."""

    expression: Expression
    function: str = ""  # "spline", "poly" or "cut"
    degree: int = 0  # or a spline's degrees of freedom
    points: tuple[float, ...] = ()  # the knots or the breaks


class ParsedFormula(NamedTuple):
    text: str
    terms: list[tuple[Factor, ...]]
    intercept: bool
    references: dict[str, Any]  # of each column in C(), or None
    positions: dict[Any, int]  # in the text: where each factor first stands, and by its name each C()
    bare: set[str]  # the columns that also stand outside C()

    @property
    def columns(self) -> set[str]:
        return {name for term in self.terms for factor in term for name in columns_of(factor.expression)}

    def error(self, where: Factor | str, problem: str) -> ValueError:
        return _mistake(self.text, self.positions[where], problem)


class _Terms(NamedTuple):
    """`intercept` is what the last 0 or 1 said, if any did."""

    terms: list[frozenset[Factor]]
    intercept: bool | None = None


def _mistake(text: str, position: int, problem: str) -> ValueError:
    start = max(0, position - CONTEXT_CHARACTERS)
    shown = re.sub(r"\s", " ", text[start : position + CONTEXT_CHARACTERS])
    caret = " " * (position - start) + "^"
    return ValueError(f"In the formula, at character {position + 1}: {problem}\n    {shown}\n    {caret}")


def parse(text: str, names: Sequence[str]) -> ParsedFormula:
    """`names` are those of the table's columns. Raises a ValueError that points at any mistake."""
    return _Parser(text, names).formula()


def _tokens(text: str) -> list[Token]:
    # `\w` leaves out some characters of identifiers, such as the vowel signs of Indian scripts.
    stand_ins = {ord(c): "_" for c in set(text) if not c.isascii() and f"_{c}".isidentifier()}
    found = _TOKEN.finditer(text.translate(stand_ins))
    tokens = [Token(m.lastgroup, text[slice(*m.span(m.lastgroup or 0))], m.start()) for m in found]
    return [*tokens, Token("end", "", len(text))]


def names_in(text: str) -> list[str]:
    """What stands for columns, "." included, for a caller that must find them before it can `parse`."""
    return [
        value
        for (kind, value, _), following in itertools.pairwise(_tokens(text))
        if kind == "quoted"
        or (kind, value) == ("symbol", ".")
        or (kind == "name" and following.value not in ("(", "="))
    ]


class _Parser:
    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._text, self._names, self._next, self._depth = text, dict.fromkeys(names), 0, 0
        self._tokens = _tokens(text)
        self._positions: dict[Any, int] = {}
        self._references: dict[str, Any] = {}
        self._bare: set[str] = set()

    @property
    def _token(self) -> Token:
        return self._tokens[self._next]

    def _take(self) -> Token:
        token = self._token
        self._next += token.kind != "end"
        return token

    def _accept(self, *symbols: str) -> str | None:
        return self._take().value if self._token.kind == "symbol" and self._token.value in symbols else None

    def _error(self, problem: str, token: Token | None = None) -> ValueError:
        return _mistake(self._text, (token or self._token).position, problem)

    def _unexpected(self, wanted: str) -> ValueError:
        kind, value, _ = self._token
        hints = {
            "~": " Give only the right-hand side: y is passed to fit.",
            "/": " To divide, write I(a / b); to nest, a + a:b.",
            **dict.fromkeys(COMPARISONS, " Put a comparison in I(), as in I(age > 50)."),
            "`": " A backquote is not closed.",
        }
        found = "the end" if kind == "end" else repr(value)
        return self._error(f"expected {wanted}, but found {found}.{hints.get(value, '')}")

    def _expect(self, symbol: str) -> None:
        if not self._accept(symbol):
            raise self._unexpected(repr(symbol))

    @contextlib.contextmanager
    def _nested(self) -> Iterator[None]:
        if self._depth == MAX_DEPTH:
            raise self._error(f"this is nested more than {MAX_DEPTH} deep.")
        self._depth += 1
        yield
        self._depth -= 1

    def formula(self) -> ParsedFormula:
        self._accept("~")
        for token in self._tokens[self._next :]:
            if (token.kind, token.value) == ("symbol", "~"):
                raise self._error("give only the right-hand side, after the ~. y is passed to fit.", token)
        terms, intercept = self._sum()
        if self._token.kind != "end":
            raise self._unexpected("an operator, such as +")
        order = {factor: rank for rank, factor in enumerate(self._positions)}
        ordered = [tuple(sorted(term, key=order.__getitem__)) for term in sorted(terms, key=len)]
        return ParsedFormula(
            self._text, ordered, intercept is not False, self._references, self._positions, self._bare
        )

    def _distinct(self, terms: Iterable[frozenset[Factor]]) -> list[frozenset[Factor]]:
        distinct: dict[frozenset[Factor], None] = {}
        for term in terms:
            distinct[term] = None
            if len(distinct) > MAX_TERMS:
                raise self._error(f"this makes more than the limit of {MAX_TERMS:,} terms.")
        return list(distinct)

    def _crossed(self, left: _Terms, right: _Terms, operator: Token) -> list[frozenset[Factor]]:
        if left.intercept is not None or right.intercept is not None:
            raise self._error("0 and 1 can only be added or subtracted.", operator)
        if len(left.terms) * len(right.terms) > 50 * MAX_TERMS:  # before any time is spent on them
            raise self._error(f"this makes more than the limit of {MAX_TERMS:,} terms.", operator)
        return self._distinct(a | b for a in left.terms for b in right.terms)

    def _sum(self) -> _Terms:
        terms: list[frozenset[Factor]] = []
        intercept, sign = None, self._accept("+", "-") or "+"
        while True:
            part = self._product()
            if sign == "+":
                terms = self._distinct([*terms, *part.terms])
            else:
                removed = set(part.terms)
                terms = [term for term in terms if term not in removed]
            if part.intercept is not None:
                intercept = part.intercept == (sign == "+")
            if not (following := self._accept("+", "-")):
                return _Terms(terms, intercept)
            sign = "-" if following == "+" and self._accept("-") else following  # as in "x + -1"

    def _product(self) -> _Terms:
        left = self._interaction()
        while (operator := self._token) and self._accept("*"):
            right = self._interaction()
            left = _Terms(self._distinct([*left.terms, *right.terms, *self._crossed(left, right, operator)]))
        return left

    def _interaction(self) -> _Terms:
        left = self._power()
        while (operator := self._token) and self._accept(":"):
            left = _Terms(self._crossed(left, self._power(), operator))
        return left

    def _power(self) -> _Terms:
        base = result = self._atom()
        operator = self._token
        if not self._accept("^", "**"):
            return base
        if len(base.terms) == 1 and len(base.terms[0]) == 1:
            raise self._error(
                "^ crosses the terms of a sum. For a power of a column, write I(x^2).", operator
            )
        for _ in range(1, min(self._whole_number("a power"), len(base.terms))):
            result = _Terms(self._crossed(base, result, operator))
        return result

    def _whole_number(self, what: str, limit: int = MAX_TERMS) -> int:
        if (
            self._token.kind != "number"
            or not 1 <= float(self._token.value) <= limit
            or float(self._token.value) % 1
        ):
            raise self._unexpected(f"{what}, a whole number from 1 to {limit:,}")
        return int(float(self._take().value))

    def _atom(self) -> _Terms:
        token = self._token
        if self._accept("("):
            with self._nested():
                inner = self._sum()
            self._expect(")")
            return inner
        if self._accept("."):
            self._bare.update(self._names)
            return _Terms([self._term(Factor(("column", name)), token) for name in self._names])
        if token.kind == "number":
            if float(token.value) not in (0, 1):
                raise self._error(
                    "only 0 and 1 can stand alone. Put arithmetic in I(), and backquote such a name."
                )
            return _Terms([], float(self._take().value) == 1)
        if token.kind not in ("name", "quoted"):
            raise self._unexpected("a column, a function or '('")
        if self._is_call() and token.value in OUTER_FUNCTIONS:
            self._next += 2
            factor = self._category(token) if token.value == "C" else self._basis(token.value)
            self._expect(")")
        else:
            factor = Factor(self._operand())
        if not any(True for _ in columns_of(factor.expression)):
            raise self._error("this uses no column, so it is only a constant.", token)
        return _Terms([self._term(factor, token)])

    def _term(self, factor: Factor, token: Token) -> frozenset[Factor]:
        self._positions.setdefault(factor, token.position)
        return frozenset([factor])

    def _is_call(self) -> bool:
        return self._token.kind == "name" and self._tokens[self._next + 1][:2] == ("symbol", "(")

    def _keyword(self, name: str) -> bool:
        is_there = self._token[:2] == ("name", name) and self._tokens[self._next + 1][:2] == ("symbol", "=")
        if is_there:
            self._next += 2
        return is_there

    def _column(self) -> str:
        kind, name, _ = self._token
        if kind not in ("name", "quoted"):
            raise self._unexpected("a column")
        if name not in self._names:
            close = difflib.get_close_matches(name, self._names, 1)
            hint = f"Did you mean {close[0]!r}?" if close else "Backquote a name with spaces or signs in it."
            raise self._error(f"X has no column {name!r}. {hint}")
        return self._take().value

    def _category(self, call: Token) -> Factor:
        name = self._column()
        reference: Any = None
        if self._accept(","):
            if not self._keyword("ref"):
                raise self._unexpected('ref="level"')
            sign = self._accept("-") or ""
            if self._token.kind == "number":
                reference = float(sign + self._take().value)
            elif self._token.kind == "text" and not sign:
                reference = self._take().value[1:-1]
            else:
                raise self._unexpected("a level, in quotes")
        earlier = self._references.get(name)
        if None not in (earlier, reference) and earlier != reference:
            raise self._error(f"{name!r} already has the reference {earlier!r}.", call)
        if earlier is None:
            self._references[name], self._positions[name] = reference, call.position
        return Factor(("column", name))

    def _basis(self, function: str) -> Factor:
        expression = self._arithmetic()
        if not self._accept(","):
            wanted = {"spline": "the degrees of freedom", "poly": "the degree", "cut": "the breaks"}[function]
            raise self._unexpected(f"{wanted}, as in {function}(x, 4)")
        if function == "poly":
            self._keyword("degree")
            return Factor(expression, function, self._whole_number("the degree", MAX_POLY_DEGREE))
        if self._keyword("breaks" if function == "cut" else "knots") or function == "cut":
            return Factor(expression, function, points=self._points())
        self._keyword("df")
        return Factor(expression, function, self._whole_number("the degrees of freedom", MAX_SPLINE_DF))

    def _points(self) -> tuple[float, ...]:
        """Rising numbers between commas, perhaps within (), [] or c()."""
        start, points = self._token, []
        self._next += self._is_call() and start.value == "c"
        closing = {"(": ")", "[": "]", None: None}[self._accept("(", "[")]
        while True:
            sign = self._accept("-") or ""
            if self._token.kind != "number" or not math.isfinite(float(self._token.value)):
                raise self._unexpected("a finite number")
            points.append(float(sign + self._take().value))
            if not self._accept(",") or self._token.value == closing:
                break
        if closing:
            self._expect(closing)
        if len(points) > MAX_SPLINE_DF or any(a >= b for a, b in itertools.pairwise(points)):
            raise self._error(f"these must be at most {MAX_SPLINE_DF} numbers, in rising order.", start)
        return tuple(points)

    def _comparison(self) -> Expression:
        left = self._arithmetic()
        if not (sign := self._accept(*COMPARISONS)):
            return left
        if self._token.kind == "text":
            raise self._error("only numbers can be compared. For a level, use the column itself, or C().")
        return self._joined(sign, left, self._arithmetic())

    def _joined(self, *expression: Any) -> Expression:
        if depth(expression) > MAX_DEPTH:
            raise self._error(f"this has more than {MAX_DEPTH} steps of arithmetic. Make it a column.")
        return expression

    def _arithmetic(self) -> Expression:
        left = self._multiple()
        while operator := self._accept("+", "-"):
            left = self._joined(operator, left, self._multiple())
        return left

    def _multiple(self) -> Expression:
        left = self._signed()
        while operator := self._accept("*", "/"):
            left = self._joined(operator, left, self._signed())
        return left

    def _signed(self) -> Expression:
        with self._nested():
            if sign := self._accept("+", "-"):
                return self._joined("negative", self._signed()) if sign == "-" else self._signed()
            base = self._operand()
            return self._joined("^", base, self._signed()) if self._accept("^", "**") else base

    def _operand(self) -> Expression:
        token = self._token
        if token.kind == "number":
            if not math.isfinite(float(token.value)):
                raise self._error("this number is too large.")
            return ("number", float(self._take().value))
        if self._is_call():
            if token.value in OUTER_FUNCTIONS:
                raise self._error(f"{token.value}() cannot stand inside another function.")
            if token.value not in FUNCTIONS:
                raise self._error(
                    f"{token.value!r} is not one of the functions, which are {KNOWN_FUNCTIONS}."
                )
            self._take()
        if not self._accept("("):
            self._bare.add(name := self._column())
            return ("column", name)
        inner = self._comparison()
        self._expect(")")
        return self._joined(token.value, inner)
