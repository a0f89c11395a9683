"""Compiling as a cost: a search does not wait seconds for a kernel that would save it less than that.

What a missing kernel would have saved adds up, across processes too, and it is compiled once that covers the
wait. A process that wants it for a second model is likely to go on, and compiles it at once.
FASTCLF_COMPILE=eager counts compiling as free.
"""

import functools
import os

from fastclf.kernels._runtime import cache
from fastclf.kernels._runtime.compile import Kernel
from fastclf.kernels._runtime.threads import thread_count

COMPILE_CYCLES = 8e9  # about three seconds, for a route's kernels together
NOTED_CYCLES = COMPILE_CYCLES / 200  # smaller savings are not worth writing to disk


class CompileCost:
    """That of the kernels of one route, for which its largest stands."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._unnoted = kernel, 0.0
        self._deferred_for: object = None

    @functools.cached_property
    def _unpaid(self) -> float:
        is_free = os.environ.get("FASTCLF_COMPILE") == "eager" or not self._kernel.is_new()
        return 0.0 if is_free else COMPILE_CYCLES - cache.read_note(self._kernel.name, 0.0)

    @property
    def is_paid(self) -> bool:
        return bool(self._kernel.by_signature) or self._unpaid <= 0

    def cycles(self, model: object, n_jobs: int | None) -> float:
        """In the planner's unit, work that all threads share. They all wait while one compiles."""
        if self.is_paid or self._deferred_for not in (None, model):
            return 0.0
        return self._unpaid * thread_count(n_jobs)

    def defer(self, model: object, missed_savings: float, n_jobs: int | None) -> None:
        """Record that a search for `model` went without the route. Any lasting token can stand for it."""
        lost = missed_savings / thread_count(n_jobs)
        self._deferred_for, self._unnoted = model, self._unnoted + lost
        self._unpaid -= lost
        if self._unnoted >= NOTED_CYCLES:
            cache.save_note(self._kernel.name, cache.read_note(self._kernel.name, 0.0) + self._unnoted)
            self._unnoted = 0.0
