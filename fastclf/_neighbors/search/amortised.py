"""The one account of building against scanning.

A structure is built once the work that it would have saved covers the cost of building it (the ski-rental
rule), so a few queries never pay for an index, and many never pay more than twice what they had to.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from fastclf.kernels._runtime.compile import compiler_is_busy

from .compiling import COMPILE_CYCLES


def repays_waiting(saving: float, build_cycles: float = 0.0) -> bool:
    """Whether a call would lose more by going without a structure than by waiting for another thread."""
    return saving > COMPILE_CYCLES or (0 < build_cycles < saving and not compiler_is_busy())


class AmortisedBuild:
    """While one thread builds it, the others go without, unless waiting is quicker."""

    def __init__(self) -> None:
        self.built: Any = None
        self.missed_savings = 0.0  # cycles that it would have saved, had it been built
        self._builder = threading.Lock()

    def unpaid_cycles(self, build_cycles: float) -> float:
        """The part of its building that missed savings have not yet covered."""
        return max(0.0, build_cycles - self.missed_savings) if self.built is None else 0.0

    @contextlib.contextmanager
    def claimed(self, waits: bool = False) -> Iterator[bool]:
        """Whether this thread may build now. Building may need the compiler, so that must be free too."""
        is_ours = (waits or not compiler_is_busy()) and self._builder.acquire(bool(waits))
        try:
            yield is_ours
        finally:
            if is_ours:
                self._builder.release()

    def build(self, make: Callable[[], Any], waits: bool = False) -> Any:
        """The structure, or None if another thread is in the way."""
        with self.claimed(waits) as is_ours:
            if is_ours and self.built is None:
                self.built = make()
        return self.built

    def if_repaid(
        self, make: Callable[[], Any], build_cycles: float, saving: float, queries: int, upcoming: int
    ) -> Any:
        """The structure, if it is built or these and the upcoming queries repay that. Each saves `saving`."""
        if self.built is None and (queries + upcoming) * saving > self.unpaid_cycles(build_cycles):
            return self.build(make, repays_waiting(queries * saving, build_cycles))
        self.missed_savings += queries * saving
        return self.built
