import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

from fastclf.kernels._runtime import threads
from fastclf.kernels._runtime.compile import kernel
from fastclf.kernels._runtime.threads import MIN_PARALLEL_WORK, run_tasks, thread_count


@kernel
def count_visit(index, visits, failing):
    if index == failing:
        raise ValueError("the task failed")
    visits[index] += 1


def visits(count, n_jobs, failing=-1):
    counts = np.zeros(count + 1, np.int64)
    run_tasks(count_visit, count, (counts, failing), work=MIN_PARALLEL_WORK, n_jobs=n_jobs)
    return counts.tolist()


@pytest.fixture(params=["auto", "pool"])
def either_way(request, monkeypatch):
    monkeypatch.setenv("FASTCLF_THREADING", request.param)


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(threads.cgroup, "cores", lambda: np.inf)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize("n_jobs", [1, 2, 7, None])
@pytest.mark.parametrize("count", [0, 1, 2, 17, 5000])
def test_every_task_runs_exactly_once(either_way, count, n_jobs):
    assert visits(count, n_jobs) == [1] * count + [0]


@pytest.mark.parametrize("failing", [0, 5, 99])
def test_an_error_in_a_task_reaches_the_caller_and_frees_the_cores(either_way, failing):
    with pytest.raises(ValueError, match="the task failed"):
        visits(100, 2, failing)
    assert not threads._process.callers
    assert visits(100, 2) == [1] * 100 + [0]


def test_an_engines_worker_runs_its_tasks_in_one_call_without_a_threading_layer(monkeypatch):
    monkeypatch.setattr(threads, "_drive", None)
    with ThreadPoolExecutor(1) as worker:
        assert worker.submit(visits, 100, 1).result() == [1] * 100 + [0]
        with pytest.raises(ValueError, match="the task failed"):
            worker.submit(visits, 100, 1, 57).result()


@pytest.fixture
def slices(monkeypatch):
    """(threads, seconds) of each slice, if a task took 10 ms. None is run."""
    seen = []

    def spread(compiled, first, stop, threads, args):
        seen.append((threads, 0.01 * -(-(stop - first) // threads)))
        return seen[-1][1]

    monkeypatch.setenv("FASTCLF_THREADING", "pool")
    monkeypatch.setattr(threads, "_spread_by_pool", spread)
    return seen


@pytest.mark.parametrize(("others", "n_jobs", "share"), [(0, None, 8), (1, None, 4), (3, 3, 2), (1, 3, 3)])
def test_callers_at_one_time_divide_the_cores(eight_cores, slices, monkeypatch, others, n_jobs, share):
    monkeypatch.setattr(threads._process, "callers", set(range(others)))
    visits(99, n_jobs)
    assert {threads for threads, _ in slices} == {share}


def test_a_call_works_alone_when_no_core_is_spare(eight_cores, slices, monkeypatch):
    monkeypatch.setattr(threads._process, "callers", set(range(7)))
    assert visits(9, None) == [1] * 9 + [0]
    assert slices == []


@pytest.mark.parametrize("count", [30, 999, 100_000])
def test_a_long_job_returns_to_python_at_least_twice_a_second(slices, count):
    visits(count, 4)
    assert max(seconds for _, seconds in slices) <= 0.5
    assert len(slices) <= 2 + count / 4 * 0.01 / 0.2


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 8), (-1, 8), (-2, 7), (-99, 1), (3, 3)])
def test_n_jobs_counts_as_in_scikit_learn(eight_cores, n_jobs, expected):
    assert thread_count(n_jobs) == expected


@pytest.mark.parametrize(("value", "expected"), [("3", 3), ("2,4", 2), ("99", 8), ("", 8), ("0", 8)])
def test_omp_num_threads_limits_the_default(eight_cores, monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert thread_count(None) == expected


def test_affinity_and_numba_limit_the_default(eight_cores, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 4})
    assert thread_count(None) == 3
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    assert thread_count(None) == 2


def test_bad_settings_are_refused(monkeypatch):
    for n_jobs in (0, 1.5, "2"):
        with pytest.raises(ValueError, match="n_jobs must be"):
            thread_count(n_jobs)
    monkeypatch.setenv("FASTCLF_THREADING", "omp")
    with pytest.raises(ValueError, match="FASTCLF_THREADING must be"):
        visits(9, 2)


@pytest.mark.parametrize("count", [1, 3])
def test_mapping_on_threads_keeps_the_order_and_the_callers_error_state(count):
    with np.errstate(divide="ignore"):
        assert threads.map_on_threads(np.reciprocal, [4.0, 0.0, 2.0], count) == [0.25, np.inf, 0.5]
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        threads.map_on_threads(np.reciprocal, [4.0, 0.0, 2.0], count)
