"""Runs numbered tasks inline, under Numba's threading layer, or on a plain thread pool.

A task is a serial kernel `task(index, *args)` that writes only to its own part of the outputs, so the
choice made here never changes a result. One `parallel=True` driver serves every task, reaching it
through its address: each task is compiled once, however it is run.
"""

import contextlib
import ctypes
import functools
import importlib
import math
import numbers
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from . import cgroup
from .compile import Array, Kernel, borrowing_kernel, compiler_is_busy, parallel_kernel

T = TypeVar("T")

# In simple operations on one number. Below this, waking other threads costs more than they save.
MIN_PARALLEL_WORK = 200_000
# Control returns to Python about this often, so that Ctrl-C is seen.
SLICE_SECONDS = 0.25
FIRST_SLICE_TASKS_PER_THREAD = 4
MAX_SLICE_GROWTH = 32
# So many tasks on one thread are run in one call, since each return must win the GIL back.
MIN_JOINED_TASKS = 4

_NEXT, _FAILED = range(2)  # the slots of the array through which threads claim tasks
_WORD = ir.IntType(64)
_WORKER = ir.FunctionType(ir.VoidType(), [_WORD])
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, in the flags field of /proc/<pid>/stat

_compiles_launchers = ContextVar("compiles_launchers", default=False)


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: None or -1 is every allowed core, -2 all but one."""
    if n_jobs is not None:
        if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
            raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
        if n_jobs > 0:
            return int(n_jobs)
    allowed = math.ceil(min(numba.config.NUMBA_NUM_THREADS, cgroup.cores()))
    if hasattr(os, "sched_getaffinity"):
        allowed = min(allowed, len(os.sched_getaffinity(0)))
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        allowed = min(allowed, int(outermost))
    return max(1, allowed + 1 + int(n_jobs or -1))


def run_tasks(task: Kernel, count: int, args: tuple[Any, ...], *, work: float, n_jobs: int | None) -> None:
    """Call `task(index, *args)` for each index below `count`.

    `work` estimates the operations of all tasks together. Keep one task under about 50 ms.
    """
    compiled = task.compiled_for((0, *args))
    if _compiles_launchers.get():
        _drive.compiled_for((0, 0, 0))
        _launch.compiled_for((0, 0, np.empty(2, np.int64), 0, 0, args))
    threads = min(count, thread_count(n_jobs)) if count > 1 and work >= MIN_PARALLEL_WORK else 1
    if threads == 1:
        if count >= MIN_JOINED_TASKS and work >= MIN_PARALLEL_WORK and _is_beside_other_threads():
            _claim_and_run(compiled, 0, count, 1, args, driver=0)
        else:
            for index in range(count):
                compiled.entry_point(index, *args)
        return
    callers, caller = _process.callers, threading.get_ident()
    try:
        callers.add(caller)
        done, tasks_per_thread = 0, FIRST_SLICE_TASKS_PER_THREAD
        while done < count:
            share = threads if len(callers) == 1 else _fair_share(threads, len(callers))
            if share == 1:
                compiled.entry_point(done, *args)
                done += 1
                continue
            step = tasks_per_thread * share
            stop = count if count - done < 2 * step else done + step
            # The pool needs no launcher, for which this thread might have to wait on another's compiling.
            spread = _spread_by_numba if not compiler_is_busy() and _numba_is_safe() else _spread_by_pool
            seconds = spread(compiled, done, stop, share, args)
            growth = min(MAX_SLICE_GROWTH, SLICE_SECONDS / max(seconds, 1e-6))
            done, tasks_per_thread = stop, max(1, int(tasks_per_thread * growth))
    finally:
        callers.discard(caller)


def map_on_threads(function: Callable[[Any], T], items: Iterable[Any], threads: int) -> list[T]:
    """For Python steps that spend their time in NumPy or in kernels, and so without the GIL."""
    if threads == 1:
        return list(map(function, items))
    pool, errors = ThreadPoolExecutor(threads, thread_name_prefix="fastclf-map"), np.geterr()

    def call(item: Any) -> T:
        with np.errstate(**errors):  # each thread has its own
            return function(item)

    try:
        return list(pool.map(call, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def compiling_for_threads() -> Iterator[None]:
    """Meanwhile each task of this thread is also compiled as threads would run it, however small it is."""
    token = _compiles_launchers.set(True)
    try:
        yield
    finally:
        _compiles_launchers.reset(token)


def _is_beside_other_threads() -> bool:
    """As an engine's workers are. Such a thread sees no Ctrl-C, but must not wait on another's compiling."""
    return threading.get_ident() != threading.main_thread().ident and not compiler_is_busy()


def _fair_share(threads: int, callers: int) -> int:
    """The host's threads that call at once divide the cores between them."""
    return max(1, min(threads, thread_count(None) // max(1, callers)))


class _Process:
    """What a forked child must not inherit."""

    def __init__(self, forked: bool) -> None:
        self.forked = forked
        self.callers: set[int] = set()  # the host's threads that are now running a job worth spreading
        self.pool = ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="fastclf")


def _was_forked() -> bool:
    """Whether this process was forked before it imported us. Only Linux's OpenMP minds."""
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


def _reset_after_fork() -> None:
    global _process
    _process = _Process(forked=True)


_process = _Process(_was_forked())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def _numba_is_safe() -> bool:
    """OpenMP kills a forked child, and the workqueue layer aborts when two threads use it at once."""
    choice = os.environ.get("FASTCLF_THREADING") or "auto"
    if choice not in ("auto", "pool"):
        raise ValueError(f"FASTCLF_THREADING must be 'auto' or 'pool', not {choice!r}.")
    return choice == "auto" and not _process.forked and _layer() != "workqueue"


@functools.cache
def _layer() -> str:
    if numba.config.THREADING_LAYER == "workqueue":
        return "workqueue"
    with global_compiler_lock, _host_settings_kept():  # the lock also makes a fork wait
        numba.get_num_threads()  # starts the layer, which is how Numba chooses one
    return numba.threading_layer()


@contextlib.contextmanager
def _host_settings_kept() -> Iterator[None]:
    """Starting a layer fixes multiprocessing's start method, and overwrites OpenMP's settings."""
    import multiprocessing

    with contextlib.ExitStack() as undo:
        if multiprocessing.get_start_method(allow_none=True) is None:
            undo.callback(multiprocessing.set_start_method, None, force=True)
        with contextlib.suppress(ImportError, OSError, AttributeError):  # no OpenMP, or none within reach
            openmp = ctypes.CDLL(importlib.import_module("numba.np.ufunc.omppool").__file__)
            undo.callback(openmp.omp_set_num_threads, openmp.omp_get_max_threads())
            undo.callback(openmp.omp_set_max_active_levels, openmp.omp_get_max_active_levels())
        yield


def _spread_by_pool(compiled: Any, first: int, stop: int, threads: int, args: tuple[Any, ...]) -> float:
    started = time.perf_counter()
    indices = iter(range(first, stop))

    def work() -> None:
        for index in indices:
            compiled.entry_point(index, *args)

    helpers = []
    try:
        for _ in range(threads - 1):
            helpers.append(_process.pool.submit(work))
    except RuntimeError:  # no new threads, as when the interpreter is exiting: this one does it all
        pass
    try:
        work()
    finally:
        for _ in indices:  # after an error, leave the helpers nothing more to start
            pass
        helpers = [helper for helper in helpers if not helper.cancel()]  # still queued behind other callers
        wait(helpers)
    for helper in helpers:
        helper.result()
    return time.perf_counter() - started


@functools.cache
def _address(library: Any, name: str) -> int:
    with global_compiler_lock:  # a child forked inside a call to LLVM would inherit LLVM's lock, held
        return library.get_pointer_to_function(name)


def _address_of(compiled: Any) -> int:
    return _address(compiled.library, compiled.fndesc.llvm_func_name)


def _spread_by_numba(compiled: Any, first: int, stop: int, threads: int, args: tuple[Any, ...]) -> float:
    driver = _address_of(_drive.compiled_for((0, 0, 0)))
    # A parallel loop wakes all the threads that Numba allows this one, however few have work.
    team = numba.get_num_threads() if threads < numba.config.NUMBA_NUM_THREADS else threads
    try:
        if team > threads:
            numba.set_num_threads(threads)
        return _claim_and_run(compiled, first, stop, threads, args, driver)
    finally:
        if team > threads:
            numba.set_num_threads(team)


def _claim_and_run(
    compiled: Any, first: int, stop: int, threads: int, args: tuple[Any, ...], driver: int
) -> float:
    """The seconds that the tasks took. Without a `driver`, they all run on this thread."""
    claims = np.array([first, -1], np.int64)
    launch_args = (driver, _address_of(compiled), claims, stop, threads, args)
    launch = _launch.compiled_for(launch_args).entry_point
    started = time.perf_counter()
    launch(*launch_args)
    if claims[_FAILED] >= 0:  # an exception cannot leave a parallel loop, so meet it again out here
        compiled.entry_point(int(claims[_FAILED]), *args)
        raise MemoryError("A parallel task could not allocate its working memory.")
    return time.perf_counter() - started


@intrinsic
def _bind_worker(_: Any, address: Any, claims: Any, stop: Any, args: Any) -> Any:
    """The addresses of a C function `worker(frame)` and of its frame, which lives on the caller's stack.

    The worker claims indices below `stop` and calls the compiled task at `address` with each.
    """
    frame_type = types.Tuple((address, claims, stop, args))
    task_types = (types.int64, *args)

    def emit_worker(context: Any, worker: Any) -> None:
        builder = ir.IRBuilder(worker.append_basic_block())
        frame = builder.load(
            builder.inttoptr(worker.args[0], context.get_value_type(frame_type).as_pointer())
        )
        task_address, claims_array, limit, task_args = cgutils.unpack_tuple(builder, frame)
        slots = context.make_array(claims)(context, builder, claims_array).data
        task_type = context.call_conv.get_function_type(types.none, task_types)
        task = builder.inttoptr(task_address, task_type.as_pointer())
        claim, run, finish = (worker.append_basic_block() for _ in range(3))
        builder.branch(claim)
        builder.position_at_end(claim)
        index = builder.atomic_rmw("add", builder.gep(slots, [_WORD(_NEXT)]), _WORD(1), "monotonic")
        builder.cbranch(builder.icmp_signed("<", index, limit), run, finish)
        builder.position_at_end(run)
        values = [index, *cgutils.unpack_tuple(builder, task_args)]
        status, _ = context.call_conv.call_function(builder, task, types.none, task_types, values)
        with builder.if_then(status.is_error):
            builder.store(index, builder.gep(slots, [_WORD(_FAILED)]))
        builder.branch(claim)
        builder.position_at_end(finish)
        builder.ret_void()

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        worker = ir.Function(builder.module, _WORKER, builder.module.get_unique_name("worker"))
        worker.linkage = "internal"
        emit_worker(context, worker)
        frame = cgutils.alloca_once_value(builder, context.make_tuple(builder, frame_type, values))
        addresses = [builder.ptrtoint(pointer, _WORD) for pointer in (worker, frame)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.int64, 2)(address, claims, stop, args), emit


@intrinsic
def _call_worker(_: Any, worker: Any, frame: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.call(builder.inttoptr(values[0], _WORKER.as_pointer()), [values[1]])

    return types.void(worker, frame), emit


@parallel_kernel
def _drive(worker: int, frame: int, threads: int) -> None:
    for _ in prange(threads):
        _call_worker(worker, frame)


@intrinsic
def _call_driver(_: Any, driver: Any, worker: Any, frame: Any, threads: Any) -> Any:
    """`_drive`, by its address: called by name, it would be copied into every launcher."""
    arg_types = (worker, frame, threads)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        function_type = context.call_conv.get_function_type(types.none, arg_types)
        function = builder.inttoptr(values[0], function_type.as_pointer())
        context.call_conv.call_function(builder, function, types.none, arg_types, values[1:])

    return types.void(driver, *arg_types), emit


@borrowing_kernel
def _launch(driver: int, task: int, claims: Array, stop: int, threads: int, args: tuple[Any, ...]) -> None:
    worker, frame = _bind_worker(task, claims, stop, args)
    if driver:
        _call_driver(driver, worker, frame, threads)
    else:
        _call_worker(worker, frame)
