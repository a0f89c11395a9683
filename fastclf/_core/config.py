"""`show_config`."""

import os
import platform
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding

from fastclf.kernels._runtime import cache, instruction_sets, threads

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
VARIABLES = ("FASTCLF_", "NUMBA_", "OMP_NUM_THREADS")


def _versions() -> dict[str, Any]:
    from importlib import metadata

    from fastclf import __version__

    versions = {"fastclf": __version__, "Python": platform.python_version()}
    for name in PACKAGES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = "not installed"
    return versions


def _processor() -> dict[str, Any]:
    level, is_native = instruction_sets.LEVEL, instruction_sets.LEVEL.marks <= instruction_sets.FEATURES
    return {
        "system": platform.platform(),
        "target": numba.config.CPU_NAME or binding.get_host_cpu_name(),
        "level": level.name if is_native else f"{level.name}, imitated with other instructions",
        "vectors": f"{8 * level.register_bytes} bits",
    }


def _count(folder: Path) -> int:
    return len(list(folder.glob("*.bin")))


def _precompiled(root: Path) -> str:
    """What a folder holds for each level, and whether it is of use here."""
    current = {cache.level_folder_name(level): level for level in instruction_sets.LEVELS.values()}
    notes = []
    for folder in sorted(filter(Path.is_dir, root.glob("*"))):
        level, note = current.get(folder.name), f"{_count(folder)} for {folder.stem}"
        if level is None:
            note += " (not in use: for another Python, Numba or Numba setting)"
        notes.append(f"{note} (in use)" if level in instruction_sets.LOADABLE else note)
    return ", ".join(notes)


def _kernels() -> dict[str, Any]:
    facts = {
        "source": str(cache.PACKAGE),
        "shipped": _precompiled(cache.shipped_folder()) or "none; kernels compile on first use",
    }
    for number, folder in enumerate(cache.folders(), 1):
        contents = filter(None, (f"{_count(folder)} compiled on the spot", _precompiled(folder)))
        facts[f"cache {number}"] = f"{folder}: {', '.join(contents)}"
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
        "Threads": {"cores": os.cpu_count(), "threads by default": threads.thread_count(None)},
        "Kernels": _kernels(),
        "Environment": {
            name: value for name, value in sorted(os.environ.items()) if name.startswith(VARIABLES)
        },
    }
    width = max(len(name) for facts in sections.values() for name in facts)
    for title, facts in sections.items():
        if facts:
            print(title, *(f"  {name:{width}}  {value}" for name, value in facts.items()), sep="\n")
