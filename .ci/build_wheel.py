"""Builds a wheel that carries compiled kernels. Usage: build_wheel.py FOLDER all|lowest|LEVEL...

The kernels are compiled into NUMBA_CACHE_DIR, where a later build finds them. The wheel is built from a copy
of the source, so the checkout never holds any. Its tags and requirements are those that the kernels need, so
that no installer pairs it with a Python or a Numba under which it would compile everything again.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import fastclf
from fastclf._warmup import levels_named
from fastclf.kernels._runtime import cache, instruction_sets

CHECKOUT = Path(__file__).resolve().parents[1]
# With this, setuptools tags a wheel for one version of Python and one platform.
BINARY_SETUP = """import setuptools

class Binary(setuptools.Distribution):
    def has_ext_modules(self):
        return True

setuptools.setup(distclass=Binary)
"""


def pinned(pyproject: str) -> str:
    exact = ", ".join(f'"{name}=={version(name)}"' for name in ("numba", "llvmlite"))
    numpy = f'"numpy=={version("numpy").partition(".")[0]}.*"'
    text, count = re.subn(r'"numba>=[^"]*"', f"{exact}, {numpy}", pyproject)
    assert count == 1, "pyproject.toml must name Numba once"
    return text


destination, *names = sys.argv[1:]
if names == ["lowest"]:
    names = [instruction_sets.COMMON_LEVELS[0].name]
fastclf.warmup(levels=names)

with tempfile.TemporaryDirectory() as scratch:
    source = Path(scratch)
    (source / "pyproject.toml").write_text(pinned((CHECKOUT / "pyproject.toml").read_text()))
    (source / "setup.py").write_text(BINARY_SETUP)
    for name in ("README.md", "LICENSE"):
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
