"""The `fastclf` command. This module turns whatever ends a run into a message and an exit status."""

import contextlib
import importlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from .._errors import missing_extra
from .arguments import parse

FAILED = 1
SIGNALLED = 128  # plus the number of the signal, as a shell reports it
SIGPIPE = 13
STOPPING_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = parse(argv)
    with _noting_signals() as signals, warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _report(f"warning: {message}")
        try:
            _command(options.command).run(options)
            sys.stdout.flush()
        except BaseException as error:
            _drop_unwritable_output()
            if signals:  # a library may have turned the KeyboardInterrupt into an error of its own
                _report("interrupted")
                return SIGNALLED + signals[0]
            if isinstance(error, BrokenPipeError):
                return SIGNALLED + SIGPIPE
            if not isinstance(error, ValueError | TypeError | OSError | ImportError | MemoryError):
                raise
            _report(f"error: {_describe(error)}")
            return FAILED
    return 0


def _command(name: str) -> Any:
    try:
        return importlib.import_module(f".{name}", __name__)
    except ImportError as error:
        raise missing_extra(f"'fastclf {name}'", "cli", error) from None


def _report(message: str) -> None:
    print(f"fastclf: {message}", file=sys.stderr)


def _describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"Out of memory. {error}" if isinstance(error, MemoryError) else str(error)


def _drop_unwritable_output() -> None:
    """Python would otherwise try again as it exits, and print the failure."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Make a polite kill unwind as Ctrl-C does, so that partial files are removed."""
    signals: list[int] = []

    def stop(number: int, _: object) -> None:
        signals.append(number)
        raise KeyboardInterrupt

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in STOPPING_SIGNALS:
                if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    stack.callback(signal.signal, number, signal.signal(number, stop))
        yield signals
