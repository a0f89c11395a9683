"""The identity of a level of a category, whichever library or file it arrives from.

`level_key` says which values are one level, in training and afterwards. `LevelMatcher` also forgives case
and the kind of space in later input, unless training told levels apart by just that.
"""

import contextlib
import datetime
import decimal
import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from fastclf.kernels._runtime.compile import Array

from .arrays import is_missing

# Numbers as programs write them. "007", "+7", "3.10" and "1E3" may be codes, and stay text.
WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+)?")
OTHER_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]*)\.[0-9]*[1-9]|[1-9](?:\.[0-9]+)?e[-+][0-9]{1,3})")
ANY_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?")
TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?)(\.\d+)? ?(Z|[-+][\d:]+)?)?", re.ASCII)
DURATION = re.compile(r"(?:(-?\d{1,9}) days?,? \+?)?(\d\d?):(\d\d):(\d\d)(\.\d+)?", re.ASCII)
BOOLEANS = {spelling(word): word for word in ("true", "false") for spelling in (str, str.title, str.upper)}
INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))  # soft hyphen, and spaces of no width


def as_level(value: Any) -> Any:
    """A cell as a value that a model file can hold, or None if it is missing. Dates go by their text."""
    if type(value) is str or type(value) is int:
        return value
    if is_missing(value):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):  # as Python writes them, if that loses nothing
        plain = value.astype(f"{value.dtype.kind}8[us]")
        return str(plain.item() if plain == value else value)
    if isinstance(value, np.number | np.bool_ | np.str_):
        return value.item()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, str | int | float) else str(value)


def level_key(value: Any) -> str | None:
    """Text that is equal for just the values that are one level. None for a missing value."""
    if type(value) is int:  # as the many levels of an identifier are
        return str(value)
    level = as_level(value)
    if not isinstance(level, str):
        return None if level is None else str(level).lower() if type(level) is bool else _number_key(level)
    text = unicodedata.normalize("NFC", level.strip())
    if not text or text[0] not in "-0123456789":
        return BOOLEANS.get(text, text)
    if whole := WHOLE_NUMBER.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    if OTHER_NUMBER.fullmatch(text) and decimal.Decimal(repr(float(text))) == decimal.Decimal(text):
        return _number_key(float(text))
    if time := TIMESTAMP.fullmatch(text):
        with contextlib.suppress(ValueError, OverflowError):
            return _timestamp_key(*time.groups(""))
    return text


def _number_key(number: float) -> str:
    return str(int(number)) if isinstance(number, int) or number.is_integer() else repr(number)


def _timestamp_key(day: str, clock: str, fraction: str, zone: str) -> str:
    """A date is its midnight. The fraction stays text, since `datetime` would drop nanoseconds."""
    time = datetime.datetime.fromisoformat(f"{day} {clock or '00:00'}{zone}")
    time = time.astimezone(datetime.UTC).replace(tzinfo=None) if zone else time
    return f"{time}{fraction.rstrip('0').rstrip('.')}{'Z' if zone else ''}"


def loose_key(key: str) -> str:
    """Equal for keys that differ only in case, in spaces, or in how a number or a duration is written."""
    text = " ".join(unicodedata.normalize("NFC", key.translate(INVISIBLE).casefold()).split())
    if not text or text[0] not in "+-.0123456789":
        return {"true": "1", "false": "0"}.get(text, text)
    if not WHOLE_NUMBER.fullmatch(text) and ANY_NUMBER.fullmatch(text) and abs(number := float(text)) < 1e15:
        # A float32 is written with the few digits that tell it from other float32s.
        return _number_key(float(str(np.float32(number))) if float(np.float32(number)) == number else number)
    if span := DURATION.fullmatch(text):
        days, hours, minutes, seconds = (int(part or 0) for part in span.groups()[:4])
        fraction = (span[5] or "").rstrip("0").rstrip(".")
        return f"{days * 24 + hours}:{minutes:02}:{seconds:02}{fraction}"
    return text


def spellings_by_key(values: Iterable[Any]) -> dict[Any, list[Any]]:
    """The values of each level, in the order of first appearance. The shortest comes first, as its name."""
    found: dict[Any, list[Any]] = {}
    for value in values:
        found.setdefault(level_key(value), []).append(value)
    found.pop(None, None)
    for spellings in found.values():
        if len(spellings) > 1:
            spellings.sort(key=lambda value: (len(str(value)), str(value), isinstance(value, str)))
    return found


def key_order(key: str) -> tuple[bool, Any]:
    """Sorts numbers by value, even if they came as text, and then all other levels by their text."""
    is_number = key[:1] in "-0123456789" and (WHOLE_NUMBER.fullmatch(key) or OTHER_NUMBER.fullmatch(key))
    return (False, decimal.Decimal(key)) if is_number else (True, key)


def sorted_levels(values: Iterable[Any]) -> list[Any]:
    """One value for each level among these."""
    spellings = spellings_by_key(values)
    return [spellings[key][0] for key in sorted(spellings, key=key_order)]


def _hash(text: str, *, is_loose: bool) -> int:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8, person=b"loose" * is_loose)
    return int.from_bytes(digest.digest(), "little")


def hashed_levels(hidden: Collection[Any], levels: Iterable[Any], *, all_of_them: bool) -> Array:
    """Sorted hashes by which a `LevelMatcher` of `levels` knows the `hidden` ones, without their text.

    Unless `all_of_them` must be told from new levels, only those are kept that it would mistake: for one of
    `levels`, or if blank, for a missing value.
    """
    hashes = set()
    mistaken = {"", *(loose_key(key) for key in spellings_by_key(levels if hidden else ()))}
    for key in spellings_by_key(hidden):
        if (loose := loose_key(key)) in mistaken or all_of_them:
            hashes |= {_hash(key, is_loose=False), _hash(loose, is_loose=True)}
    return np.array(sorted(hashes), np.uint64)


class LevelMatcher:
    """Finds values among `levels`, and among any that are known only by `hashed_levels`."""

    def __init__(self, levels: Sequence[Any], hashes: Array | None = None) -> None:
        self._hidden, self._hashes = len(levels), set(() if hashes is None else hashes.tolist())
        self._by_value = {level: position for position, level in enumerate(levels)}
        self._by_key: dict[str, int] = {}
        self._by_loose_key: dict[str, int | None] = {}
        for position, level in enumerate(levels):
            if (key := level_key(level)) is not None and self._by_key.setdefault(key, position) == position:
                loose = loose_key(key)
                self._by_loose_key[loose] = None if loose in self._by_loose_key else position

    def find(self, value: Any) -> int | None:
        """The position of its level; `len(levels)` for a hidden one; None if it is unknown or ambiguous."""
        if (position := self._by_value.get(value)) is not None or (key := level_key(value)) is None:
            return position
        if key in self._by_key:
            return self._by_key[key]
        if self._hashes and _hash(key, is_loose=False) in self._hashes:
            return self._hidden
        loose = loose_key(key)
        if self._hashes and _hash(loose, is_loose=True) in self._hashes:
            return None if loose in self._by_loose_key else self._hidden
        return self._by_loose_key.get(loose)


class ExactMatcher:
    """As `LevelMatcher`, for a model from a library to which text that differs at all is another level.

    A number, a boolean or a date is still found by its text, since a file holds nothing else.
    """

    def __init__(self, levels: Sequence[Any], hashes: Array | None = None) -> None:
        self._hidden, self._hashes = len(levels), set(() if hashes is None else hashes.tolist())
        self._positions = {self._key(level): position for position, level in enumerate(levels)}

    @staticmethod
    def _key(value: Any) -> str:
        return f"text {value}" if isinstance(value, str) else f"value {level_key(value)}"

    @classmethod
    def hashed(cls, hidden: Iterable[Any]) -> Array:
        return np.array(sorted({_hash(cls._key(value), is_loose=False) for value in hidden}), np.uint64)

    def find(self, value: Any) -> int | None:
        keys = [self._key(value), f"value {level_key(value)}"]
        if isinstance(value, int | float):  # True is 1, and 1 may have been read from the text "1"
            keys += [self._key(value + 0), self._key(level_key(value)), self._key(str(value))]
            keys += [self._key(value == 1)] * (value in (0, 1))
        for key in keys:
            if key in self._positions:
                return self._positions[key]
            if self._hashes and _hash(key, is_loose=False) in self._hashes:
                return self._hidden
        return None
