"""`warmup` on one small step. tests/test_wheel.py checks that its real steps cover the common calls."""

import functools
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

import fastclf
from fastclf._cli import main
from fastclf._warmup import calls
from fastclf.kernels._data.column_checks import all_within
from fastclf.kernels._runtime.instruction_sets import COMMON_LEVELS, LEVELS

STEP = """
import numpy as np
from fastclf.kernels._data.column_checks import all_within
from fastclf.kernels._runtime.compile import KERNELS
assert all_within(np.ones(1 << 20), 2.0, 2)
print(sum(sum(kernel._dispatcher.stats.cache_misses.values()) for kernel in KERNELS.values()))
"""


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Counts those that a new process needs for the step."""
    monkeypatch.setattr(calls, "steps", lambda: [functools.partial(all_within, np.ones(1 << 20), 2.0, 2)])
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def count(**settings):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)} | settings
        return int(subprocess.check_output([sys.executable, "-c", STEP], env=environment))

    return count


def test_later_processes_compile_nothing(compilations):
    assert main(["warmup"]) == 0
    assert compilations() == 0


def test_a_level_serves_any_processor_that_has_it(compilations):
    lowest = COMMON_LEVELS[0].name
    fastclf.warmup(levels=lowest, n_jobs=1)
    assert compilations(FASTCLF_LEVEL=lowest) == 0
    assert compilations(FASTCLF_LEVEL="portable") > 0


def test_a_level_that_cannot_be_compiled_here_is_refused():
    with pytest.raises(ValueError, match="no processor level 'avx3'"):
        fastclf.warmup(levels="avx3")
    foreign = next(level for level in LEVELS.values() if not level.is_of_this_family)
    with pytest.raises(ValueError, match="Compile it on one"):
        fastclf.warmup(levels=[foreign.name])


def test_show_config_names_the_level_and_the_cache(compilations, tmp_path, capsys):
    fastclf.show_config()
    shown = capsys.readouterr().out
    assert str(tmp_path) in shown and numba.__version__ in shown
    assert any(f"  {name}\n" in shown for name in LEVELS)
