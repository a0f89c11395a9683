"""Runs a library's contenders in a process of its own, which can be stopped in mid-run."""

import copy
import gc
import multiprocessing
import os
import pickle
import sys
import time
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

from . import machine
from .jobs import OURS, Job, library


class _Entry:
    """One contender at one job, inside the worker. "fastclf brute" names an algorithm."""

    def __init__(self, contender: str, job: Job, data_file: Path) -> None:
        with data_file.open("rb") as file:
            data = copy.deepcopy(pickle.load(file))  # into memory that NumPy allocates, as a user's would be
        if library(contender) == OURS:
            algorithm = contender.partition(" ")[2]
            self._run = job.ours(data, **{"algorithm": algorithm} if algorithm else {})
        else:
            warnings.simplefilter("ignore")  # whether a peer converged is judged from its answer
            self._run = job.peer(contender, data)
        self._job, self._answer = job, None

    def run(self) -> float:
        self._answer = None
        started = time.perf_counter()
        self._answer = self._run()
        return time.perf_counter() - started

    def memory(self) -> int | None:
        """The most bytes that one more run holds. It starts from an emptied heap, which slows it."""
        self._answer = None
        gc.collect()
        machine.release_memory()
        before = machine.peak_memory(reset=True)
        self.run()
        after = machine.peak_memory()
        return None if before is None or after is None else max(0, after - before)

    def finish(self) -> Any:
        digest = self._job.digest(self._answer)
        del self._run, self._answer
        return digest


def _serve(connection: Any) -> None:
    entry = None
    while True:
        reply: Any = None
        try:
            command, *args = connection.recv()
        except (EOFError, KeyboardInterrupt):
            return
        try:
            if command == "start":
                entry = _Entry(*args)
            else:
                reply = getattr(entry, command)()
        except ModuleNotFoundError as error:
            reply = ModuleNotFoundError(str(error))
        except Exception as error:
            reply = RuntimeError(f"{type(error).__name__}: {error}")
        connection.send(reply)


class Worker:
    """Starts its process on first use, and again after a stop."""

    def __init__(self, library: str) -> None:
        self._library = library
        self._process: Any = None

    def _start(self) -> None:
        # asv imports this package without putting it on the path. Last, so that the installed fastclf wins.
        if (root := str(Path(__file__).parents[1])) not in sys.path:
            sys.path.append(root)
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))
        with mock.patch.dict(os.environ, machine.environment(self._library), clear=True):
            self._process.start()
        theirs.close()

    def call(self, *message: Any, timeout: float | None = None) -> Any:
        """Raises TimeoutError, ModuleNotFoundError for a missing library, or RuntimeError for a failure."""
        if self._process is None:
            self._start()
        self._connection.send(message)
        if not self._connection.poll(timeout):
            self.stop()
            raise TimeoutError
        try:
            reply = self._connection.recv()
        except (EOFError, ConnectionError):
            self.stop()
            raise RuntimeError("its process died") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None
