"""Times both sides of a draw."""

import time
import warnings
from typing import Any, NamedTuple

from ..jobs import Run
from . import inputs, sides
from .space import Draw

REPEAT_SECONDS, MAX_RUNS = 0.15, 20
SECOND_CHANCE_SECONDS = 1.5
COUNTED_SECONDS = 1e-3  # a job that takes both sides less than this is left out of the figures


class Outcome(NamedTuple):
    job: Draw
    ours: float
    theirs: float
    remark: str

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def counts(self) -> bool:
        return max(self.ours, self.theirs) >= COUNTED_SECONDS


def _best(run: Run) -> tuple[float, Any, bool]:
    """The least time of a few runs, the last result, and whether the solver said that it stopped short."""
    times: list[float] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        while sum(times) < REPEAT_SECONDS and len(times) < MAX_RUNS:
            started = time.perf_counter()
            result = run()
            times.append(time.perf_counter() - started)
    return min(times), result, any(warning.category.__name__ == "ConvergenceWarning" for warning in caught)


def warm(job: Draw) -> None:
    """Compile what the job needs."""
    _best(sides.ours(job, inputs.make(job)))


def race(job: Draw) -> Outcome:
    data = inputs.make(job)
    our_run = sides.ours(job, data)
    with warnings.catch_warnings(action="ignore"):
        our_run()  # loads or compiles the kernels
    ours, our_result, we_stopped = _best(our_run)
    their_run = sides.theirs(job, data)
    theirs, their_result, they_stopped = _best(their_run)
    if theirs < SECOND_CHANCE_SECONDS:  # a first call may import modules and start thread pools
        theirs = min(theirs, _best(their_run)[0])
    with warnings.catch_warnings(action="ignore"):
        agree = sides.agree(job, our_result, their_result)
    remarks = {
        "fastclf did not converge": we_stopped,
        "scikit-learn did not converge": they_stopped,
        "the answers differ": not agree and not they_stopped,
    }
    return Outcome(job, ours, theirs, "; ".join(text for text, holds in remarks.items() if holds))
