"""fastclf's errors and warnings, which can also be caught as scikit-learn's when that is loaded."""

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound=type)

PACKAGE_FOLDER = str(Path(__file__).parents[1]) + os.sep
IN_A_FOLD = "In a fold of the cross-validation: "


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


class ConvergenceWarning(UserWarning):
    """A fit stopped short of the optimum."""


class DataConversionWarning(UserWarning):
    """An input was reshaped to what the model expects."""


class _TermsWarning(UserWarning):
    def __init__(self, message: str, terms: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.terms = list(terms)


class SeparationWarning(_TermsWarning):
    """The terms in `terms` separate the classes, so they have no finite estimate."""


class CollinearityWarning(_TermsWarning):
    """The terms in `terms` are combinations of earlier ones, and were left at 0."""


@functools.cache
def _joined(ours: type, theirs: type) -> type:
    def pickle_as_ours(self: BaseException) -> Any:
        return _rebuild, (ours, self.args)

    return type(ours.__name__, (ours, theirs), {"__module__": "fastclf", "__reduce__": pickle_as_ours})


def _rebuild(ours: type, args: tuple[Any, ...]) -> Any:
    return with_namesake(ours)(*args)


def with_namesake(ours: Kind) -> Kind:
    """`ours`, or a subclass that is also scikit-learn's class of that name if that has been imported."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), ours.__name__, None)
    return ours if theirs is None else _joined(ours, theirs)  # type: ignore[return-value]


_gathered: ContextVar[dict[Any, tuple[Any, ...]] | None] = ContextVar("gathered", default=None)


def warn(category: type[Warning], message: str, *args: Any) -> None:
    """Issue `category(message, *args)` from the user's line of code."""
    if (gathered := _gathered.get()) is not None:
        # Plain warnings are told apart by their words; the others' words vary with the terms that they name.
        gathered[message.removeprefix(IN_A_FOLD) if category is UserWarning else category] = (
            category,
            message,
            *args,
        )
        return
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(
        (PACKAGE_FOLDER, contextlib.__file__)
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(with_namesake(category)(message, *args), stacklevel=level)


@contextlib.contextmanager
def gathered_warnings(*, in_a_fold: bool = False, rename: Callable[[str], str] = str) -> Iterator[None]:
    """Hold back fastclf's warnings during many fits, and then issue the last of each kind.

    `rename` rewrites their messages and terms. Other threads are left alone, as they would not be by
    `warnings.catch_warnings`.
    """
    gathered: dict[Any, tuple[Any, ...]] = {}
    token = _gathered.set(gathered)
    try:
        yield
    finally:
        _gathered.reset(token)
    for category, message, *args in gathered.values():
        text = rename(IN_A_FOLD + message.removeprefix(IN_A_FOLD) if in_a_fold else message)
        warn(category, text, *(list(map(rename, terms)) for terms in args))


@contextlib.contextmanager
def silenced_warnings() -> Iterator[None]:
    """For fits whose troubles the caller reads from their records, and counts."""
    token = _gathered.set({})
    try:
        yield
    finally:
        _gathered.reset(token)


def missing_extra(feature: str, extra: str, error: ImportError) -> ImportError:
    return ImportError(
        f"{feature} needs the package {(error.name or extra).partition('.')[0]}, from fastclf's '{extra}' "
        f'extra. Install it with: pip install ".[{extra}]" in a clone of fastclf.'
    )
