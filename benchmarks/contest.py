"""Times the contenders at a job, one after another, and checks their answers."""

import math
import pickle
import tempfile
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .jobs import OURS, Job, library
from .machine import Limit
from .worker import Worker

MAX_RUNS = 30
LONG_RUN_SECONDS = 3  # a run this long is steady enough to be repeated only once
OUT_OF_THE_RACE = 1.25  # a peer whose first run takes this many times the best peer's is not run again
STOP_FACTOR = 2  # and at this many times, it is stopped
FIRST_RUN_SECONDS = 0.5  # allowed on top of both, for loading code and starting threads
COOL_DOWN_SECONDS = 0.15  # for the spinning threads of the last contender to go to sleep


@dataclass
class Timing:
    """`outcome` is "done", "stopped" (it needs more than `seconds`), "missing" or "failed"."""

    outcome: str
    seconds: float | None = None
    memory: int | None = None  # bytes at the peak of a run, beyond those held before it
    fault: str | None = None
    is_passed_over: bool = False  # for a slower peer whose answer is right


@dataclass
class Result:
    timings: dict[str, Timing]
    limit: Limit | None

    @property
    def is_right(self) -> bool:
        ours = [timing for name, timing in self.timings.items() if library(name) == OURS]
        return all(timing.outcome == "done" and not timing.fault for timing in ours)

    @property
    def fastest_peer(self) -> str | None:
        """Unless it is passed over, a peer with a wrong answer counts, which can only lower our ratio."""
        peers = {
            name: t for name, t in self.timings.items() if library(name) != OURS and not t.is_passed_over
        }
        times = {name: timing.seconds for name, timing in peers.items() if timing.seconds}
        return min(times, key=times.__getitem__, default=None)

    def speedup(self, rival: str | None = None) -> float | None:
        """A contender's time, or the limit's, over ours. By default, the fastest peer's."""
        times = {name: timing.seconds for name, timing in self.timings.items()}
        times.update([self.limit] if self.limit else [])
        theirs, ours = times.get(rival or self.fastest_peer or ""), times[OURS]
        return theirs / ours if theirs and ours else None


class Contest:
    """A context that keeps one worker for each library. Runs are repeated for about `seconds`."""

    def __init__(self, seconds: float = 1.5) -> None:
        self._seconds = seconds
        self._workers: dict[str, Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers.values():
            worker.stop()

    def run(
        self, job: Job, rivals: Sequence[str], scale: float = 1, unstopped: Collection[str] = ()
    ) -> Result:
        """fastclf, then each rival. Raises `data.Unavailable`."""
        data, result, digests = job.source.load(scale), Result({}, None), {}
        with tempfile.TemporaryDirectory() as folder:
            data_file = Path(folder, "data.pickle")
            with data_file.open("wb") as file:
                pickle.dump(data, file, protocol=5)
            for name in (OURS, *rivals):
                leader = None if library(name) == OURS or name in unstopped else result.fastest_peer
                if leader and job.prefers_right_peers and OURS in digests:  # a wrong one stops nobody
                    right = digests.keys() - job.faults(data, digests).keys() - {OURS}
                    leader = min(right, key=lambda peer: result.timings[peer].seconds or 0, default=None)
                best = result.timings[leader].seconds if leader else None
                result.timings[name], digest = self._time(name, job, data_file, best)
                if digest is not None:
                    digests[name] = digest
        result.limit = job.limit(data)
        if OURS in digests:
            for name, fault in job.faults(data, digests).items():
                result.timings[name].fault = fault
        if job.prefers_right_peers and any(
            not result.timings[name].fault for name in digests if library(name) != OURS
        ):
            for timing in result.timings.values():
                timing.is_passed_over = timing.fault is not None
        return result

    def _time(self, name: str, job: Job, data_file: Path, best: float | None) -> tuple[Timing, Any]:
        worker = self._workers.setdefault(library(name), Worker(library(name)))
        timeout = None if best is None else STOP_FACTOR * best + FIRST_RUN_SECONDS
        try:
            worker.call("start", name, job, data_file)
            time.sleep(COOL_DOWN_SECONDS)
            runs = [worker.call("run", timeout=timeout)]
            if runs[0] <= OUT_OF_THE_RACE * (best or math.inf) + FIRST_RUN_SECONDS:
                while self._wants_another(runs[1:]):
                    runs.append(worker.call("run"))
            wants_memory = library(name) in (OURS, job.leaner_than) and not job.is_process
            memory = worker.call("memory") if wants_memory else None
            return Timing("done", min(runs), memory), worker.call("finish")
        except TimeoutError:
            return Timing("stopped", timeout), None
        except ModuleNotFoundError:
            return Timing("missing"), None
        except RuntimeError as error:
            return Timing("failed", fault=str(error)), None

    def _wants_another(self, after_warm_up: list[float]) -> bool:
        spent, count = sum(after_warm_up), len(after_warm_up)
        return (count < 2 and spent < LONG_RUN_SECONDS) or (count < MAX_RUNS and spent < self._seconds)
