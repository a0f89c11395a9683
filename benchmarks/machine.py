"""What a measurement ran on, and the limits that this machine sets."""

import contextlib
import ctypes
import functools
import os
import platform
import subprocess
import sys
import timeit
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PACKAGES = (
    *("fastclf", "numba", "numpy", "scipy", "scikit-learn", "scikit-learn-intelex"),
    *("faiss-cpu", "pykdtree", "glum", "statsmodels"),
    *("quitefastmst", "pynndescent", "sparse-dot-topn", "usearch", "adelie"),
    *("pyarrow", "polars", "polars-statistics", "pyfixest"),
)
PRODUCT_SIDE = 2000  # large enough for BLAS to reach its peak rate
CACHE_BYTES = 3e7  # reading less than this times the processor's cache, not its memory
ONE_READ = "one read of X"


class Limit(NamedTuple):
    """The time of the simplest thing that a plain method must do."""

    name: str
    seconds: float


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _field(file: str, name: str) -> str | None:
    """From one of Linux's lists of "name: value"; None on other systems."""
    with contextlib.suppress(OSError):
        for line in Path(file).read_text().splitlines():
            key, _, value = line.partition(":")
            if key.strip() == name:
                return value.strip()
    return None


def processor() -> str:
    from llvmlite import binding

    name = _field("/proc/cpuinfo", "model name") or platform.machine()
    return f"{name} ({binding.get_host_cpu_name()}), {cores()} cores"


def versions() -> str:
    found = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found.append(f"{package} {metadata.version(package)}")
    return ", ".join(found)


def environment(library: str = "") -> dict[str, str]:
    """The variables that give a library its best BLAS. An inherited OPENBLAS_* can hold it to AVX2."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    variables["FASTCLF_COMPILE"] = "eager"  # a warm-up run must compile all that later runs use
    if library == "FAISS" and "avx512vl" in (_field("/proc/cpuinfo", "flags") or ""):
        variables["OPENBLAS_CORETYPE"] = "SkylakeX"  # its own OpenBLAS is too old to know newer processors
    return variables


def restart_with_best_blas() -> None:
    """BLAS reads its variables as NumPy is imported, so only a new process is free of them."""
    if environment() != dict(os.environ):
        sys.exit(subprocess.call([sys.executable, *sys.orig_argv[1:]], env=environment()))


def release_memory() -> None:
    """Give freed memory back to the system. A run that reused it would seem to need none. Only for glibc."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def peak_memory(*, reset: bool = False) -> int | None:
    """The most bytes that this process has held since the last reset. None except on Linux."""
    try:
        if reset:
            Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    peak = _field("/proc/self/status", "VmHWM")
    return None if peak is None else int(peak.split()[0]) * 1024


@functools.cache
def _seconds_per_multiply_add(dtype: Any) -> float:
    a, b, out = np.ones((3, PRODUCT_SIDE, PRODUCT_SIDE), dtype)
    return min(timeit.repeat(lambda: np.matmul(a, b, out=out), number=1, repeat=3)) / PRODUCT_SIDE**3


def matrix_product(X: np.ndarray, queries: int) -> Limit:
    """Of every query with every row, at the best rate of NumPy's BLAS."""
    return Limit("a matrix product", X.size * queries * _seconds_per_multiply_add(X.dtype))


def one_read(X: Any) -> Limit | None:
    """Of X's values, by a dot product on all cores."""
    values = X.ravel("K") if isinstance(X, np.ndarray) else X.data
    if values.nbytes < CACHE_BYTES:
        return None
    return Limit(ONE_READ, min(timeit.repeat(lambda: values @ values, number=1, repeat=5)))
