"""The most that many cores could gain, found on one: python -m benchmarks.replay [names...]

fastclf is told that it has 16 threads. Each task runs in turn and is timed, and the times of each parallel
region are dealt to 16 simulated threads. All other time is serial, BLAS's too. Memory bandwidth is ignored,
so the gain is an upper bound, never a measurement.
"""

import argparse
import contextlib
import fnmatch
import heapq
import json
import os
import signal
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

from . import report
from .data import Unavailable
from .jobs import Run
from .workloads import WORKLOADS

CORES = 16
REGION_SECONDS = 5e-6  # to wake the threads and join them
SAMPLE_SECONDS = 5e-4  # between looks at where the serial time goes
REPEATS = 3
RESULTS = Path(__file__).with_name("replay.json")


class Replay(NamedTuple):
    one_core: float  # seconds
    gain: float
    serial_share: float
    serial_parts: dict[str, float]  # the largest, by function, as shares of the serial time


def makespan(durations: Iterable[float], threads: int) -> float:
    """When the last of the threads finishes, if each claims the next task as soon as it is free."""
    free_at = [0.0] * threads
    for duration in durations:
        heapq.heapreplace(free_at, free_at[0] + duration)
    return max(free_at)


class _Simulation:
    """Stands in for the two ways in which fastclf uses threads."""

    def __init__(self) -> None:
        self.in_tasks = self.in_regions = 0.0  # seconds as run here, and as simulated
        self.serial_parts: Counter[str] = Counter()
        self._is_in_region = False
        self._sampled_at = time.thread_time()

    def region(self, task: Callable[[Any], Any], items: Iterable[Any], threads: int) -> list[Any]:
        if self._is_in_region:  # the other cores are busy with the outer region's tasks
            return list(map(task, items))
        self._is_in_region, results, durations = True, [], []
        entered = time.thread_time()
        for item in items:
            started = time.thread_time()
            results.append(task(item))
            durations.append(time.thread_time() - started)
        self.in_regions += makespan(durations, threads) + REGION_SECONDS
        self.in_tasks += time.thread_time() - entered
        self._is_in_region = False
        return results

    def spread(self, compiled: Any, first: int, stop: int, threads: int, args: tuple[Any, ...]) -> float:
        before = self.in_regions
        self.region(lambda index: compiled.entry_point(index, *args), range(first, stop), threads)
        return self.in_regions - before

    def executor(self, threads: int, **_: Any) -> Any:
        return SimpleNamespace(map=lambda *job: self.region(*job, threads), shutdown=lambda **_: None)

    def sample(self, _: int, frame: Any) -> None:
        """Charge the serial time since the last sample to the innermost function of fastclf's Python."""
        if self._is_in_region:
            return
        while frame and not _is_library_code(frame.f_globals.get("__name__", "")):
            frame = frame.f_back
        now = time.thread_time() - self.in_tasks
        self.serial_parts[frame.f_code.co_qualname if frame else "the caller"] += now - self._sampled_at
        self._sampled_at = now


def _is_library_code(module: str) -> bool:
    return module.startswith("fastclf.") and not module.startswith("fastclf.kernels._runtime")


@contextlib.contextmanager
def simulated(cores: int) -> Iterator[_Simulation]:
    import numba

    from fastclf.kernels._runtime import cgroup, threads

    simulation = _Simulation()
    with (
        mock.patch.object(numba.config, "NUMBA_NUM_THREADS", cores),
        mock.patch.object(os, "sched_getaffinity", lambda _: range(cores), create=True),
        mock.patch.object(cgroup, "cores", lambda: cores),
        mock.patch.dict(os.environ, FASTCLF_THREADING="pool", OMP_NUM_THREADS=str(cores)),
        mock.patch.multiple(
            threads, _spread_by_pool=simulation.spread, ThreadPoolExecutor=simulation.executor
        ),
    ):
        yield simulation


@contextlib.contextmanager
def _sampled(simulation: _Simulation) -> Iterator[None]:
    handler = signal.signal(signal.SIGALRM, simulation.sample)
    signal.setitimer(signal.ITIMER_REAL, SAMPLE_SECONDS, SAMPLE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


def _seconds(run: Run) -> float:
    started = time.thread_time()
    run()
    return time.thread_time() - started


def _replay_once(run: Run, one_core: float, cores: int) -> Replay:
    with simulated(cores) as simulation:
        total = _seconds(run)
    serial = total - simulation.in_tasks
    return Replay(one_core, one_core / (serial + simulation.in_regions), serial / total, {})


def _serial_parts(run: Run, cores: int) -> dict[str, float]:
    """From a run of its own, since the sampler's time would count as serial."""
    with simulated(cores) as simulation, _sampled(simulation):
        run()
    parts = simulation.serial_parts
    return {name: seconds / parts.total() for name, seconds in parts.most_common(3)}


def replay(name: str, scale: float = 1, cores: int = CORES) -> Replay:
    """Raises `data.Unavailable`."""
    from threadpoolctl import threadpool_limits

    job = WORKLOADS[name].job
    if not job.has_own_threads:
        raise Unavailable(f"{name} runs on the threads of another library")
    data = job.source.load(scale)
    alone, shared = job.ours(data, n_jobs=1), job.ours(data, n_jobs=None)
    alone()  # compiles, and loads the libraries whose threads are limited next
    with threadpool_limits(1):
        one_core = min(_seconds(alone) for _ in range(REPEATS))
        best = max((_replay_once(shared, one_core, cores) for _ in range(REPEATS)), key=lambda r: r.gain)
        return best._replace(serial_parts=_serial_parts(shared, cores))


def table(results: dict[str, Replay]) -> report.Rows:
    rows = [["Workload", "One core", f"Gain at {CORES}", "Serial share", "Its largest parts"]]
    for name, result in results.items():
        parts = ", ".join(f"{part} {share:.0%}" for part, share in result.serial_parts.items())
        figures = report.duration_text(result.one_core), f"{result.gain:.1f}", f"{result.serial_share:.0%}"
        rows.append([name, *figures, parts])
    mean = statistics.geometric_mean(result.gain for result in results.values())
    return [*rows, ["geometric mean", "", f"{mean:.1f}", "", ""]]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads, or patterns such as 'logit-*' (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="multiply the rows by this")
    parser.add_argument("--write", action="store_true", help=f"save the results in {RESULTS.name}")
    args = parser.parse_args(argv)
    os.environ["FASTCLF_COMPILE"] = "eager"
    results = {}
    for name in WORKLOADS:
        if any(fnmatch.fnmatch(name, pattern) for pattern in args.names or ["*"]):
            with contextlib.suppress(Unavailable):
                results[name] = replay(name, args.scale)
    if not results:
        parser.error("no workload with data matches")
    print(report.aligned(table(results)))
    if args.write:
        RESULTS.write_text(json.dumps({name: r._asdict() for name, r in results.items()}, indent=1) + "\n")


if __name__ == "__main__":
    main()
