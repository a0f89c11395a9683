"""Makes Ctrl-C and a polite kill unwind a run, so that partial files are removed and no output is replaced.

The handler raises KeyboardInterrupt wherever the main thread happens to be. In a callback from C, such as
llvmlite's, or in a finalizer, Python drops the exception, and other code may catch it. So each signal is
also noted, and `stop_if_signalled` raises again at each batch and before an output takes its name.
"""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

STOPPING_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
RETRY_SECONDS = 0.05  # for the main thread to leave the callback

_received: list[int] = []


def stop_if_signalled() -> None:
    if _received:
        raise KeyboardInterrupt


def _stop(number: int, _: object) -> None:
    _received.append(number)
    raise KeyboardInterrupt


@contextlib.contextmanager
def noting_signals() -> Iterator[list[int]]:
    """The signals received so far."""
    with contextlib.ExitStack() as stack:
        stack.callback(_received.clear)
        if threading.current_thread() is threading.main_thread():
            for number in STOPPING_SIGNALS:
                if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    stack.callback(signal.signal, number, signal.signal(number, _stop))
        yield _received


@contextlib.contextmanager
def repeating_dropped_signals() -> Iterator[None]:
    """For a long fit, which has no batches to stop between."""
    usual_hook, timers = sys.unraisablehook, []

    def hook(dropped: Any) -> None:
        if not (_received and issubclass(dropped.exc_type, KeyboardInterrupt)):
            usual_hook(dropped)
            return
        timers.append(threading.Timer(RETRY_SECONDS, signal.raise_signal, [_received[0]]))
        timers[-1].start()

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
        for timer in timers:
            timer.cancel()
