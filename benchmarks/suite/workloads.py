"""The race's workloads: time, peak memory, threads and the ratio to the peers."""

import functools
import math
import timeit

from ..contest import Contest
from ..jobs import Run
from ..race import race
from ..replay import replay
from ..workloads import WORKLOADS
from . import SCALE, Benchmark, compile_apart


@functools.cache
def _warm(name: str, n_jobs: int | None = None) -> Run:
    job = WORKLOADS[name].job
    run = job.ours(job.source.load(SCALE), n_jobs=n_jobs)
    run()
    return run


class Workloads(Benchmark):
    params, param_names = (list(WORKLOADS),), ("workload",)

    def setup_cache(self) -> None:
        compile_apart(_warm, WORKLOADS)

    def setup(self, name: str) -> None:
        self.run = _warm(name)

    def time_run(self, name: str) -> None:
        self.run()

    def peakmem_run(self, name: str) -> None:
        """Of the whole process, with its data."""
        self.run()


class Threads(Benchmark):
    params, param_names = (["l2-16", "l1-128", "l2-3", "logit-32", "logit-sparse", "ols-32"],), ("workload",)
    unit = "ratio"

    def track_all_over_one(self, name: str) -> float:
        """The time on all threads over the time on one."""
        on_all, on_one = (min(timeit.repeat(_warm(name, n_jobs), number=1, repeat=3)) for n_jobs in (None, 1))
        return on_all / on_one


class ManyCores(Benchmark):
    """From a replay, which reaches into fastclf's threads, and so measures only recent commits."""

    params, param_names = (list(WORKLOADS),), ("workload",)
    unit = "ratio"

    def setup(self, name: str) -> None:
        WORKLOADS[name].job.source.load(min(SCALE, 0.01))  # skips where the data is missing

    def track_sixteen_over_one(self, name: str) -> float:
        """The least time on 16 cores over the time on one: asv takes a larger value to be worse."""
        return 1 / replay(name, SCALE).gain


class Peers(Benchmark):
    params, param_names = (list(WORKLOADS),), ("workload",)
    unit = "ratio"

    def setup(self, name: str) -> None:
        WORKLOADS[name].job.source.load(min(SCALE, 0.01))  # skips where the data is missing

    def track_ours_over_fastest(self, name: str) -> float:
        """Our time over that of the fastest installed peer: asv takes a larger value to be worse."""
        with Contest() as contest:
            result = race(contest, name, SCALE)
        if not result.is_right:
            raise AssertionError(result.timings)
        return 1 / (result.speedup() or math.nan)
