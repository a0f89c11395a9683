"""`warmup`: `workers` make the common `calls`, and so fill the kernels' cache.

For a level of processors there are two rounds. The calls are rehearsed with the level's layouts, on
instructions that this processor has. The kernels that they used are then compiled for the level, and not run.
"""

import functools
import importlib
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fastclf.kernels._runtime import cache, threads
from fastclf.kernels._runtime.compile import KERNELS
from fastclf.kernels._runtime.instruction_sets import COMMON_LEVELS, LEVELS, PROCESSOR, Level, level_named

Use = tuple[str, tuple[Any, ...]]  # a kernel's name, and a signature
MAX_WORKERS = 16  # each takes about 500 MB, and more would only wait for the longest step
USES_PER_TASK = 8  # neighbours in the sorted list share routines, which a worker compiles once


def warmup(*, levels: str | Iterable[str] | None = None, n_jobs: int | None = None) -> None:
    """Compile the kernels that common calls need, so that no later process waits for the compiler.

    It covers the linear, logistic and neighbours models on arrays, data frames, records and sparse matrices.
    Rarer calls compile on first use. It takes minutes the first time, and then seconds. On a terminal it
    shows its progress.

    Parameters
    ----------
    levels : "all", str or list of str, optional
        By default the kernels serve this exact kind of processor. For a cache that other kinds will share,
        name their levels, such as ``["avx2", "avx512-vnni"]``. This processor need not have them.
    n_jobs : int, optional
        The processes that compile. By default there is one for each core.

    Examples
    --------
    >>> import fastclf
    >>> fastclf.warmup()  # doctest: +SKIP
    """
    from .calls import steps

    count = min(MAX_WORKERS, threads.thread_count(n_jobs))
    chosen = None if levels is None else levels_named(levels)
    if cache.can_save() and not getattr(sys, "frozen", False):
        if chosen is None:
            rehearse(steps(), count, {}, "Compiling")
        for level in chosen or ():
            precompile(steps(), count, level)
    elif chosen is None:  # other processes could hand nothing back, or there is no Python to start
        for step in _with_progress(steps(), len(steps()), "Compiling"):
            step()
    else:
        raise OSError(
            "levels needs a Python to start, and a cache to write. Set NUMBA_CACHE_DIR to a folder."
        )


def levels_named(names: str | Iterable[str]) -> list[Level]:
    """With the levels that they build on, lowest first."""
    listed = [names] if isinstance(names, str) else list(names)
    levels = COMMON_LEVELS if listed == ["all"] else [level_named(name) for name in listed]
    for level in levels:
        if not level.is_of_this_family:
            raise ValueError(f"The level {level.name!r} is for {level.family} processors. Compile it on one.")
    return [level for level in LEVELS.values() if any(level in chosen.lineage for chosen in levels)]


def rehearse(
    steps: Sequence[Callable[[], None]], count: int, settings: dict[str, str], title: str
) -> set[Use]:
    """Run the steps in other processes, and return the kernels that they called."""
    from .workers import run_apart

    tasks = [functools.partial(uses_of, step) for step in steps]
    results = run_apart(tasks, count, settings | {"FASTCLF_COMPILE": "eager", "NUMBA_NUM_THREADS": "2"})
    return set().union(*_with_progress(results, len(tasks), title))


def precompile(steps: Sequence[Callable[[], None]], count: int, level: Level) -> None:
    from .workers import run_apart

    layouts = {"FASTCLF_LEVEL": level.name, "NUMBA_DISABLE_INTEL_SVML": "1"}  # which others may not have
    features = ",".join(f"+{feature}" for feature in sorted(level.features))
    target = layouts | {"NUMBA_CPU_NAME": level.cpu, "NUMBA_CPU_FEATURES": features}
    uses = rehearse(steps, count, target if level.features <= PROCESSOR else layouts, f"Running {level.name}")
    ordered = sorted(uses, key=str)
    tasks = [
        functools.partial(_precompile, ordered[at : at + USES_PER_TASK])
        for at in range(0, len(ordered), USES_PER_TASK)
    ]
    list(_with_progress(run_apart(tasks, count, target), len(tasks), f"Saving {level.name}"))


def uses_of(step: Callable[[], None]) -> set[Use]:
    """The kernels that this process has called, once it has run `step`."""
    with warnings.catch_warnings(action="ignore"), threads.compiling_for_threads():
        step()
    return {(name, signature) for name, kernel in KERNELS.items() for signature in kernel.by_signature}


def _precompile(uses: list[Use]) -> None:
    for name, signature in uses:
        importlib.import_module(name.rpartition(".")[0])
        KERNELS[name].precompile(signature)


def _with_progress(items: Iterable[Any], total: int, title: str) -> Iterable[Any]:
    def show(done: int, end: str = "") -> None:
        if sys.stderr is not None and sys.stderr.isatty():
            print(f"\r{title}: {done} of {total} steps", end=end, file=sys.stderr, flush=True)

    done = 0
    try:
        show(done)
        for done, item in enumerate(items, 1):
            yield item
            show(done)
    finally:
        show(done, "\n")
