"""fastclf as a guest: the programs of hosts.py run in new processes, under both of Numba's usual layers."""

import importlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fastclf

from . import hosts

PACKAGE = Path(fastclf.__file__).parent
PATIENCE = 300  # seconds; only a hang takes this long

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and process groups")


@pytest.fixture(params=["omp", "workqueue"])
def layer(request):
    if request.param == "omp":
        try:
            importlib.import_module("numba.np.ufunc.omppool")
        except ImportError:
            pytest.skip("OpenMP is not installed")
    return request.param


def start(names, layer, cwd=None, **variables):
    ours = {"PYTHONPATH": PACKAGE.parent, "NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": 3}
    unset = dict.fromkeys(["FASTCLF_THREADING", "OMP_NUM_THREADS"])
    merged = {**os.environ, **ours, **unset, **variables}
    return subprocess.Popen(
        [sys.executable, hosts.__file__, *names.split()],
        env={key: str(value) for key, value in merged.items() if value is not None},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process):
    with process:
        try:
            printed, errors = process.communicate(timeout=PATIENCE)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == 0, errors
    return printed.strip()


def test_settings_threads_and_forks(layer):
    """In this order, because the first two need a layer that has not started."""
    names = "layer_left_alone settings_left_alone shared_by_threads fork_pool_after_a_call"
    finish(start(names, layer))


def test_a_first_import_in_a_forked_child_and_a_fork_during_a_compile(layer):
    finish(start("first_import_in_a_forked_child fork_during_a_compile", layer))


def test_ctrl_c_ends_a_call_and_the_model_still_works(layer):
    finish(start("ctrl_c", layer))


def test_joblib_and_dask_workers_take_no_more_than_their_share(layer):
    finish(start("joblib_workers dask_workers", layer, NUMBA_NUM_THREADS=None))


def test_a_read_only_install_with_no_home(layer, tmp_path):
    """A file stands where each cache folder would go, which stops even the superuser."""
    copy = shutil.copytree(PACKAGE, tmp_path / "site/fastclf", ignore=shutil.ignore_patterns("__pycache__"))
    for path in (copy / "kernels/__pycache__", tmp_path / "home"):
        path.touch()
    before = set(tmp_path.rglob("*"))
    variables = {"PYTHONPATH": copy.parent, "HOME": tmp_path / "home/none", "PYTHONDONTWRITEBYTECODE": 1}
    process = start(
        "small_parallel_job", layer, tmp_path, NUMBA_CACHE_DIR=None, XDG_CACHE_HOME=None, **variables
    )
    assert int(finish(process)) > 0
    assert set(tmp_path.rglob("*")) == before


def test_a_cache_that_processes_race_to_fill_and_that_is_then_damaged(layer, tmp_path):
    def compilations(processes=1):
        started = [start("small_parallel_job", layer, NUMBA_CACHE_DIR=tmp_path) for _ in range(processes)]
        return max(int(finish(process)) for process in started)

    assert compilations(3) > 0
    assert compilations() == 0
    files = {path: path.stat().st_size for path in tmp_path.glob("*/*")}
    assert {path.suffix for path in files} == {".bin"}
    for path, size in files.items():
        os.truncate(path, size // 2)
    assert compilations() > 0
    assert all(path.stat().st_size > size // 2 for path, size in files.items())
