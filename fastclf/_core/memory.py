"""Refuses, before any work, a request that cannot fit in memory."""

import os

from fastclf.kernels._runtime import cgroup

ASSUMED_BYTES = 16 << 30  # where the system does not say


def memory_limit() -> int:
    """The largest result that fastclf will try to build: half of the memory that the process may use."""
    if not hasattr(os, "sysconf"):
        return ASSUMED_BYTES // 2
    import resource

    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return int(min(physical, cgroup.memory_bytes(), *(limit for limit in ulimits if limit > 0))) // 2


def require_memory(size: float, what: str, hint: str) -> None:
    """Raise a ValueError if `what` needs more than the limit. `size` is in bytes."""
    if size > 1 << 27 and size > memory_limit():
        raise ValueError(
            f"{what} would take {size / 1e9:,.1f} GB, more than the limit of {memory_limit() / 1e9:,.1f} GB "
            f"(half of the memory that this process may use). {hint}"
        )
