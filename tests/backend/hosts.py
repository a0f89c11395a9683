"""Programs that host fastclf. `python hosts.py NAME ...` runs them in turn, until an error or an abort.

Only the standard library is imported up here, since some must act before fastclf or Numba is loaded.
"""

import ctypes
import functools
import hashlib
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor


def fork_pool(size):
    return multiprocessing.get_context("fork").Pool(size)


@functools.cache
def table(rows=20_000, columns=12):
    import numpy as np

    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, (X[:, 0] + rng.logistic(size=rows) > 0).astype(int)


def fitted(n_jobs=2):
    import fastclf

    kinds = fastclf.KNeighborsClassifier, fastclf.LogisticRegression
    return [kind(n_jobs=n_jobs).fit(*table()) for kind in kinds]


def answers(models):
    """Of calls that are large enough to be spread over threads."""
    (neighbors, logistic), X = models, table()[0]
    found = neighbors.predict_proba(X[:300] + 0.1), logistic.predict_proba(X)
    return hashlib.sha256(b"".join(part.tobytes() for part in found)).hexdigest()


def work(n_jobs=2):
    return answers(fitted(n_jobs))


def started_layer():
    import numba

    try:
        return numba.threading_layer()
    except ValueError:
        return None


def pool_threads():
    return sum(thread.name.startswith("fastclf") for thread in threading.enumerate())


def shared_by_threads():
    from fastclf.kernels._runtime.threads import _numba_is_safe

    models = fitted()
    expected = answers(models)
    assert _numba_is_safe() == (os.environ["NUMBA_THREADING_LAYER"] == "omp")
    with ThreadPoolExecutor(8) as threads:
        calls = [threads.submit(answers, models) for _ in range(24)]
        calls += [threads.submit(work) for _ in range(8)]
    assert {call.result() for call in calls} == {expected, work(n_jobs=1)} == {expected}


def fork_pool_after_a_call():
    models = fitted()
    expected = answers(models)
    with fork_pool(2) as pool:
        assert pool.map(work, [2, None]) + pool.map(answers, [models] * 2) == [expected] * 4
    assert work() == expected


def first_import_in_a_forked_child():
    import numba

    numba.get_num_threads()
    assert started_layer() and "fastclf" not in sys.modules
    with fork_pool(1) as pool:
        assert pool.map(work, [2]) == [work()]


def fork_during_a_compile():
    import numba
    from numba.extending import overload

    import fastclf  # noqa: F401

    compiling, forking = threading.Event(), threading.Event()
    os.register_at_fork(before=forking.set)  # registered last, so it runs first

    def slow_to_compile():
        pass

    @overload(slow_to_compile)
    def _():
        compiling.set()
        forking.wait()
        return lambda: 1

    with ThreadPoolExecutor(1) as threads:
        call = threads.submit(numba.njit(lambda: slow_to_compile()))
        compiling.wait()
        with fork_pool(1) as pool:
            assert pool.map(work, [2]) == [work()]
    assert call.result() == 1


def work_and_count_threads():
    from fastclf.kernels._runtime.threads import thread_count

    return work(n_jobs=None), thread_count(None)


def joblib_workers():
    import joblib
    from hosts import work_and_count_threads as job  # by a name that workers can import

    for answer, threads in joblib.Parallel(2)(joblib.delayed(job)() for _ in range(2)):
        assert answer == work()
        assert threads <= max(1, joblib.cpu_count() // 2)


def dask_workers():
    import dask
    from distributed import Client
    from hosts import work_and_count_threads as job

    expected = work()
    in_threads = dask.compute(*(dask.delayed(job)() for _ in range(4)), scheduler="threads")
    assert {answer for answer, _ in in_threads} == {expected}
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        assert client.gather([client.submit(job, pure=False) for _ in range(2)]) == [(expected, 1)] * 2


def layer_left_alone():
    import fastclf

    expected = work(n_jobs=1)
    fastclf.LinearRegression(n_jobs=1, standardize=True).fit(*table())
    assert started_layer() is None and threading.active_count() == 1
    os.environ["FASTCLF_THREADING"] = "pool"
    assert work() == expected
    assert started_layer() is None and pool_threads()
    del os.environ["FASTCLF_THREADING"]


def settings_left_alone():
    import numba
    import threadpoolctl

    def settings():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        return {**pools, **os.environ, "start": multiprocessing.get_start_method(allow_none=True)}

    if os.environ["NUMBA_THREADING_LAYER"] == "omp":
        from numba.np.ufunc import omppool

        ctypes.CDLL(omppool.__file__).omp_set_num_threads(5)
    before = settings()
    work()
    assert before.items() <= settings().items() and set(os.environ) <= set(before)
    multiprocessing.set_start_method("spawn")
    for threads in (1, 3):
        numba.set_num_threads(threads)
        work()
        assert numba.get_num_threads() == threads


def interrupt(call, after):
    """Press Ctrl-C once the call has used this many seconds of processor time."""
    signal.signal(signal.SIGPROF, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_PROF, after)
    try:
        call()
    except KeyboardInterrupt:
        exec("")  # if it came during an `exec`, as in a compile, CPython would otherwise exit as interrupted
        return
    raise AssertionError("The call was too short to interrupt.")


def ctrl_c():
    """Left to finish, the query would compare a trillion pairs, and outlast the test's patience."""
    import numpy as np

    models = neighbors, logistic = fitted()
    expected = answers(models)
    X, y = np.tile(table()[0], (60, 1)), np.tile(table()[1], 60)
    X += np.arange(len(X))[:, None] * 1e-7
    slow = type(neighbors)(algorithm="brute", n_jobs=2).fit(X, y)
    first = slow.predict(X[:300])
    interrupt(lambda: slow.predict(X), after=0.5)
    assert (slow.predict(X[:300]) == first).all()
    wide = table(20_000, 1000)
    interrupt(lambda: logistic.fit(*wide), after=0.05)
    assert answers(models) == work() == expected


def small_parallel_job():
    """Cheap to compile. Prints how many kernels were not found in the cache."""
    import numpy as np

    from fastclf.kernels._data import column_checks as _columns
    from fastclf.kernels._runtime import threads

    values = np.zeros(1 << 19)
    assert _columns.all_within(values, 1.0, 2)
    values[-1] = 2
    assert not _columns.all_within(values, 1.0, 2)
    kernels = _columns.check_block, threads._launch
    print(sum(sum(kernel._dispatcher.stats.cache_misses.values()) for kernel in kernels))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
