"""The `fastclf` command. This module turns whatever ends a run into a message and an exit status."""

import contextlib
import gc
import importlib
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from fastclf._core.errors import missing_extra

from .arguments import parse
from .signals import noting_signals, repeating_dropped_signals, stop_if_signalled

FAILED = 1
SIGNALLED = 128  # plus the number of the signal, as a shell reports it
SIGPIPE = 13


def program() -> int:
    """`main`, in a process that runs nothing else."""
    # What the imports made lives to the end, so the collector need not walk it, during the run or at exit.
    gc.freeze()
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    with _open_standard_error():
        options = parse(argv)
        with noting_signals() as signals, warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: report(f"warning: {message}")
            try:
                with repeating_dropped_signals():
                    _run(options)
            except BaseException as error:
                _drop_unwritable_output()
                if signals:  # a library may have turned the KeyboardInterrupt into an error of its own
                    report("interrupted")
                    return SIGNALLED + signals[0]
                if isinstance(error, BrokenPipeError):
                    return SIGNALLED + SIGPIPE
                if not isinstance(error, ValueError | TypeError | OSError | ImportError | MemoryError):
                    raise
                report(f"error: {_describe(error)}")
                return FAILED
    return 0


def _run(options: Any) -> None:
    try:
        command = importlib.import_module(f".{options.command}", __name__)
    except ImportError as error:
        raise missing_extra(f"'fastclf {options.command}'", "cli", error) from None
    if sys.stdout is None and options.command != "warmup" and getattr(options, "output", None) is None:
        raise ValueError("Standard output is closed, so the result has nowhere to go.")
    command.run(options)
    stop_if_signalled()
    if sys.stdout is not None:
        sys.stdout.flush()


def report(message: str) -> None:
    print(f"fastclf: {message}", file=sys.stderr)


def _describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"Out of memory. {error}" if isinstance(error, MemoryError) else str(error)


@contextlib.contextmanager
def _open_standard_error() -> Iterator[None]:
    """Were it closed, `print` would put messages among the results on standard output."""
    if sys.stderr is not None:
        yield
        return
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere):
        yield


def _drop_unwritable_output() -> None:
    """Python would otherwise try again as it exits, and print the failure."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
