"""A wheel with compiled kernels, which FASTCLF_WHEEL names. `make check-wheel` builds one and runs these."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from fastclf.kernels._runtime.instruction_sets import COMMON_LEVELS, FAMILY

pytestmark = pytest.mark.skipif("FASTCLF_WHEEL" not in os.environ, reason="`make check-wheel` runs these")

EVERYDAY = str(Path(__file__).with_name("everyday.py"))
QEMU = shutil.which("qemu-x86_64-static") or shutil.which("qemu-x86_64")
needs_qemu = pytest.mark.skipif(FAMILY != "x86" or not QEMU, reason="needs x86-64, and qemu-user-static")


@pytest.fixture
def site(tmp_path):
    with zipfile.ZipFile(os.environ["FASTCLF_WHEEL"]) as wheel:
        wheel.extractall(tmp_path / "site")
    return tmp_path / "site"


def python(site, *arguments, cpu=None, **settings):
    """The lines that a first-ever process prints. An emulated processor finds its own level."""
    home = site.parent / "home"
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    environment = {"HOME": home, "NUMBA_CACHE_DIR": home, "PYTHONPATH": site, "FASTCLF_COMPILE": "eager"}
    environment |= {} if cpu else {"FASTCLF_LEVEL": COMMON_LEVELS[0].name}
    command = [*([QEMU, "-cpu", cpu] if cpu else []), sys.executable, "-P", *arguments]
    result = subprocess.run(command, env=environment | settings, cwd=home, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_the_wheel_is_small():
    assert os.path.getsize(os.environ["FASTCLF_WHEEL"]) < 60e6


def test_the_wheel_asks_for_the_python_and_the_compiler_that_made_its_kernels(site):
    python_tag = f"cp{sys.version_info.major}{sys.version_info.minor}"
    platform_tag = re.sub("[-.]", "_", sysconfig.get_platform())
    assert os.environ["FASTCLF_WHEEL"].endswith(f"-{python_tag}-{python_tag}-{platform_tag}.whl")
    (installed,) = metadata.distributions(path=[str(site)])
    pins = {f"{name}=={metadata.version(name)}" for name in ("numba", "llvmlite")}
    assert pins | {"numpy==2.*"} <= set(installed.requires)


def test_common_calls_compile_nothing_and_write_nothing(site):
    before = set(site.rglob("*"))
    _, *compiled = python(site, "-B", EVERYDAY, "common_calls")
    assert compiled == []
    assert set(site.rglob("*")) == before
    assert not any((site.parent / "home").iterdir())


def test_damaged_kernels_are_compiled_anew_and_find_the_same_neighbours(site):
    expected, *compiled = python(site, EVERYDAY, "one_search")
    assert compiled == []
    for path in site.rglob("*.bin"):
        path.write_bytes(path.read_bytes()[:-1])
    found, *compiled = python(site, EVERYDAY, "one_search")
    assert compiled
    assert found == expected


def test_kernels_for_another_numba_are_left_alone(site):
    other = "import numba, runpy; numba.__version__ = '0.1'; runpy.run_path({!r}, run_name='__main__')"
    found, *compiled = python(site, "-c", other.format(EVERYDAY), "one_row")
    assert compiled
    assert [found] == python(site, EVERYDAY, "one_row")


@needs_qemu
def test_a_haswell_runs_the_kernels_for_avx2(site):
    assert python(site, EVERYDAY, "one_search", cpu="Haswell") == python(site, EVERYDAY, "one_search")[:1]


@needs_qemu
def test_a_processor_without_avx2_compiles_its_own(site):
    found, *compiled = python(site, EVERYDAY, "one_row", cpu="Nehalem")
    assert compiled
    assert [found] == python(site, EVERYDAY, "one_row")
