"""What differs between the dialects of SQL: quoting, and reading a cell as a number or as a level."""

import string
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from fastclf._core.arrays import MAX_MAGNITUDE
from fastclf._core.levels import ANY_NUMBER, INVISIBLE

from .levels import SPACES, Levels
from .nodes import Number

ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def real(value: float) -> str:
    """With an exponent, without which DuckDB and Spark would read a decimal."""
    text = repr(float(value)).removesuffix(".0")
    return text if "e" in text else f"{text}e0"


def case(subject: str, choices: Mapping[str, Any], otherwise: Any = None) -> str:
    """None is null. An empty `subject` makes the keys conditions."""
    last = "" if otherwise is None else f" ELSE {otherwise}"
    whens = " ".join(
        f"WHEN {key} THEN {'NULL' if value is None else value}" for key, value in choices.items()
    )
    return f"CASE {subject}{' ' * bool(subject)}{whens}{last} END"


class Dialect(NamedTuple):
    name: str  # as sqlglot knows it
    float_type: str
    text_type: str
    greatest: str
    character: str  # the function that makes one from its code point
    is_number: str  # whether the text {0} is all of the regular expression {1}
    fence: str  # keeps a subquery from being pasted into each use of its columns
    max_columns: int | None

    def identifier(self, name: str) -> str:
        if "\0" in name or (self.name == "spark" and "${" in name):  # Spark would put a variable there
            raise ValueError(f"{self.name} cannot name a column {name!r}. Rename it.")
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def table(self, name: str) -> str:
        """As it is written in SQL, with any schema. Any other text is one name."""
        try:
            parsed = sqlglot.parse_one(name, into=exp.Table, dialect=self.name)
        except sqlglot.errors.SqlglotError:
            return self.identifier(name)
        parts = parsed.parts if isinstance(parsed, exp.Table) else []
        spelled = ".".join(part.sql(self.name, comments=False) for part in parts)
        is_a_name = spelled == name and "${" not in name and all(type(p) is exp.Identifier for p in parts)
        return name if is_a_name else self.identifier(name)

    def text(self, value: str) -> str:
        if "\0" in value:
            raise ValueError(f"SQL cannot hold the character NUL, which is in {value!r}.")
        literal = exp.Literal.string(value).sql(self.name)
        return literal.replace("${", r"$\{") if self.name == "spark" else literal

    def label(self, value: Any) -> str:
        if isinstance(value, float):
            return f"CAST({real(value)} AS {self.float_type})"
        return str(value).upper() if isinstance(value, int) else self.text(str(value))

    def number(self, cell: str, column: Number) -> str:
        """Null if the model would refuse it."""
        if column.is_boolean:  # PostgreSQL has no cast from a boolean to a float
            text = f"LOWER(CAST({cell} AS {self.text_type}))"
            cell = case(text, {"'true'": "'1'", "'false'": "'0'"}, text)
        value = f"CAST({cell} AS {self.float_type})"
        is_usable = f"ABS({value}) <= {real(MAX_MAGNITUDE)}"  # NaN is the greatest float in SQL
        is_missing = f"{cell} IS NULL OR {value} = CAST('NaN' AS {self.float_type})"
        if self.name == "sqlite":  # any column may hold text, which its cast would turn to 0
            is_usable, is_missing = f"{value} = {cell} AND {is_usable}", f"{cell} IS NULL OR {cell} = ''"
        choices = {is_usable: real(0) if column.marks_missing else value}
        return case("", choices | ({} if column.fill is None else {is_missing: real(column.fill)}))

    def slot(self, cell: str, levels: Levels) -> str:
        """Each search runs only if those before it found nothing."""
        text = f"CAST({cell} AS {self.text_type})"
        found: Any = levels.unknown
        if levels.numbers:
            found = self._by_number(f"LOWER(TRIM({text}))", levels, found)
        loose = {key: slot for level, slot in levels.loose.items() for key in _lowered(level)}
        if levels.is_numeric:
            loose["nan"] = levels.missing
        found = self._among(self._tidied(text), loose, found)
        return case(
            "",
            {f"{cell} IS NULL": levels.missing},
            self._among(text if levels.is_exact else f"TRIM({text})", levels.exact, found),
        )

    def _among(self, text: str, slots: Mapping[str, int | None], otherwise: Any) -> Any:
        # The last is there for a type, without which PostgreSQL would take a CASE of nulls for text.
        otherwise = "CAST(NULL AS INTEGER)" if otherwise is None else otherwise
        return (
            case(text, {self.text(key): slot for key, slot in slots.items()}, otherwise)
            if slots
            else otherwise
        )

    def _by_number(self, text: str, levels: Levels, otherwise: Any) -> str:
        is_number = self.is_number.format(text, self.text(f"^(?:{ANY_NUMBER.pattern})$"))
        value = case("", {is_number: f"CAST({text} AS {self.float_type})"})
        return case(value, {real(number): slot for number, slot in levels.numbers.items()}, otherwise)

    def _tidied(self, text: str) -> str:
        """In lower case, with single plain spaces between its words, and nothing invisible."""
        spell: Callable[[int], str] = lambda point: f"{self.character}({point})"  # noqa: E731
        if self.name == "sqlite":  # which has no TRANSLATE, and no regular expressions
            for point in (*map(ord, SPACES), *INVISIBLE):
                text = f"REPLACE({text}, {spell(point)}, {self.text(' ' * (point not in INVISIBLE))})"
            marked = f"REPLACE({text}, ' ', ' ' || {spell(1)})"
            return f"LOWER(TRIM(REPLACE(REPLACE({marked}, {spell(1)} || ' ', ''), {spell(1)}, '')))"
        hidden, spaces = ("".join(map(chr, INVISIBLE)), f" {SPACES}")
        for characters, replacement in ((hidden, "''"), (spaces, "' '")):
            escape = r"\u{:04x}" if self.name == "postgres" else r"\x{{{:x}}}"
            pattern = self.text(f"[{''.join(escape.format(ord(each)) for each in characters)}]+")
            everywhere = "" if self.name == "spark" else ", 'g'"
            text = f"REGEXP_REPLACE({text}, {pattern}, {replacement}{everywhere})"
        return f"LOWER(TRIM({text}))"


def _lowered(level: str) -> list[str]:
    """What LOWER makes of its usual spellings. In SQLite, and in the C locale, it knows only ASCII."""
    spellings = (level, level.lower(), level.upper(), level.title(), level.capitalize())
    alike = [text for text in spellings if text.casefold() == level.casefold()]
    return [lowered for text in alike for lowered in (text.lower(), text.translate(ASCII_LOWER))]


_SQLITE_NUMBER = "CAST({0} AS REAL) = {0} AND LTRIM({0}, '+-') NOT GLOB '0[0-9]*'"

DIALECTS = {
    "duckdb": Dialect("duckdb", "DOUBLE", "TEXT", "GREATEST", "CHR", "REGEXP_MATCHES({0}, {1})", "", None),
    "postgres": Dialect(
        "postgres", "DOUBLE PRECISION", "TEXT", "GREATEST", "CHR", "{0} ~ {1}", "OFFSET 0", 1600
    ),
    "sqlite": Dialect("sqlite", "REAL", "TEXT", "MAX", "CHAR", _SQLITE_NUMBER, "LIMIT -1 OFFSET 0", 2000),
    "spark": Dialect("spark", "DOUBLE", "STRING", "GREATEST", "CHR", "{0} RLIKE {1}", "", None),
}
