"""A value that is computed when it is first wanted."""

from collections.abc import Callable
from typing import Generic, Self, TypeVar

T = TypeVar("T")


class Lazy(Generic[T]):
    """Threads that ask at once may each compute it, so computing must change nothing that they share."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute, self.is_known = compute, False

    @classmethod
    def of(cls, value: T) -> Self:
        lazy = cls(lambda: value)
        lazy.is_known = True
        return lazy

    def get(self) -> T:
        value = self._compute()
        self._compute, self.is_known = lambda: value, True  # which lets go of what it was made from
        return value
