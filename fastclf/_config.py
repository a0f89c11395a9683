"""`show_config`."""

import os
import platform
from typing import Any

import numba
from llvmlite import binding

from .kernels import _cache, _simd, _threads

PACKAGES = (
    "numba",
    "llvmlite",
    "numpy",
    "scipy",
    "narwhals",
    "pyarrow",
    "duckdb",
    "pandas",
    "polars",
    "dask",
    "scikit-learn",
)
# The best that the kernels make use of, by the feature that shows it.
LEVELS = {
    "avx512vnni": "AVX-512 with VNNI",
    "avx512bw": "AVX-512",
    "avxvnni": "AVX2 with VNNI",
    "avx2": "AVX2",
    "neon": "NEON",
}
VARIABLES = ("FASTCLF_", "NUMBA_", "OMP_NUM_THREADS")


def _versions() -> dict[str, Any]:
    from importlib import metadata

    from . import __version__

    versions = {"fastclf": __version__, "Python": platform.python_version()}
    for name in PACKAGES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = "not installed"
    return versions


def _processor() -> dict[str, Any]:
    return {
        "system": platform.platform(),
        "target": numba.config.CPU_NAME or binding.get_host_cpu_name(),
        "level": next((level for feature, level in LEVELS.items() if feature in _simd.FEATURES), "portable"),
        "vectors": f"{8 * _simd.REGISTER_BYTES} bits",
    }


def _kernels() -> dict[str, Any]:
    facts: dict[str, Any] = {"source": f"{_cache.PACKAGE}, compiled on first use"}
    for number, folder in enumerate(_cache.folders(), 1):
        facts[f"cache {number}"] = f"{folder} ({len(list(folder.glob('*.bin')))} compiled)"
    return facts


def show_config() -> None:
    """Print the versions, the processor's level, the threads, and where the kernels come from.

    It is what a report of a bug or of a slow run needs. Nothing is compiled, and no thread is started.

    Examples
    --------
    >>> import fastclf
    >>> fastclf.show_config()
    Versions
      fastclf ...
    """
    sections = {
        "Versions": _versions(),
        "Processor": _processor(),
        "Threads": {"cores": os.cpu_count(), "threads by default": _threads.thread_count(None)},
        "Kernels": _kernels(),
        "Environment": {
            name: value for name, value in sorted(os.environ.items()) if name.startswith(VARIABLES)
        },
    }
    width = max(len(name) for facts in sections.values() for name in facts)
    for title, facts in sections.items():
        if facts:
            print(title, *(f"  {name:{width}}  {value}" for name, value in facts.items()), sep="\n")
