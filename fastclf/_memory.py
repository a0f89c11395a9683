"""Refuses, before any work, a request that cannot fit in memory."""

import contextlib
import os
from pathlib import Path

ASSUMED_BYTES = 16 << 30  # where the system does not say
CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def memory_limit() -> int:
    """The largest result that fastclf will try to build: half of the machine's or container's memory."""
    if not hasattr(os, "sysconf"):
        return ASSUMED_BYTES // 2
    size = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for path in CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            size = min(size, int(path.read_text()))
    return size // 2


def require_memory(size: float, what: str, cure: str) -> None:
    """Raise a ValueError if `what` needs more than the limit. `size` is in bytes."""
    if size > 1 << 27 and size > memory_limit():
        raise ValueError(
            f"{what} would take {size / 1e9:,.1f} GB, more than the limit of {memory_limit() / 1e9:,.1f} GB "
            f"(half of this machine's memory). {cure}"
        )
