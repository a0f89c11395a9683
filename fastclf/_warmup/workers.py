"""Processes that compile. Numba compiles on one thread, and for the one target that it read at import.

`multiprocessing` would import the user's main module again, and cannot give a child its own environment.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import numba

_COMMAND = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]


def serve() -> None:
    """Call each function that arrives on standard input, and send back its result or its error."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing printed can spoil a reply
    with contextlib.suppress(EOFError, KeyboardInterrupt, BrokenPipeError):  # the parent has finished
        while True:
            function = pickle.load(sys.stdin.buffer)
            try:
                reply = function()
            except Exception as error:
                reply = OSError(str(error)) if isinstance(error, OSError) else RuntimeError(repr(error))
            pickle.dump(reply, replies)
            replies.flush()


def _ask(worker: "subprocess.Popen[bytes]", function: Callable[[], Any]) -> Any:
    assert worker.stdin is not None and worker.stdout is not None
    try:
        pickle.dump(function, worker.stdin)
        worker.stdin.flush()
        reply = pickle.load(worker.stdout)
    except (EOFError, OSError):
        raise ChildProcessError(
            f"A process that was compiling kernels ended with status {worker.wait()}. "
            "If memory ran out, use fewer with n_jobs."
        ) from None
    if isinstance(reply, Exception):
        raise reply
    return reply


def run_apart(functions: Sequence[Callable[[], Any]], count: int, settings: dict[str, str]) -> Iterator[Any]:
    """The functions' results as they come, from `count` new processes with these environment variables."""
    shared = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "OMP_WAIT_POLICY": "passive"}
    environment = os.environ | shared | {"NUMBA_CACHE_DIR": str(numba.config.CACHE_DIR)} | settings
    idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()

    def run(function: Callable[[], Any]) -> Any:
        worker = idle.get()
        try:
            return _ask(worker, function)
        finally:
            idle.put(worker)

    with contextlib.ExitStack() as stack:
        threads = ThreadPoolExecutor(count)
        stack.callback(threads.shutdown)
        for _ in range(min(count, len(functions))):
            worker = subprocess.Popen(
                _COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
            )
            stack.callback(_end, worker)
            idle.put(worker)
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        for future in as_completed([threads.submit(run, function) for function in functions]):
            yield future.result()


def _end(worker: "subprocess.Popen[bytes]") -> None:
    """Cache files are written atomically, so a worker can be ended at any moment."""
    with contextlib.suppress(OSError), worker:
        worker.kill()
