"""Builds a wheel that carries compiled kernels. Usage: build_wheel.py FOLDER all|lowest|LEVEL...

The kernels are compiled into NUMBA_CACHE_DIR, where a later build finds them. The wheel is built from a copy
of the source, so the checkout never holds any.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import fastclf
from fastclf._warmup import levels_named
from fastclf.kernels._runtime import cache, instruction_sets

CHECKOUT = Path(__file__).resolve().parents[1]

destination, *names = sys.argv[1:]
if names == ["lowest"]:
    names = [instruction_sets.COMMON_LEVELS[0].name]
fastclf.warmup(levels=names)

with tempfile.TemporaryDirectory() as scratch:
    source = Path(scratch)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    for name in ("fastclf", "kernels"):
        shutil.copytree(
            CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "kernels")
        )
    shipped = source / "kernels" / cache.shipped_folder().relative_to(cache.PACKAGE)
    for folder in map(cache.level_folder_name, levels_named(names)):
        shutil.copytree(cache.folders()[0] / folder, shipped / folder)
    subprocess.run(
        [sys.executable, "-m", "build", "--quiet", "--wheel", "-o", destination, source], check=True
    )
