"""The property tests again, on the portable form of each kernel and with every index checked."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PROPERTY = "tests/neighbors/search/test_routes.py::test_a_route_never_discards_a_true_neighbor"
# One for each kind of tile step, and each other finder.
ROUTES = [
    "byte-pairs",
    "byte-quads",
    "projection",
    "manhattan-bytes",
    "manhattan-floats",
    "floats",
    "tree",
    "cosine-in-place",
    "direct",
    "bits",
    "half-bytes",
]


def passing(tests, **settings):
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *tests],
        cwd=ROOT,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-4000:]
    return run.stdout


@pytest.mark.parametrize("setting", ["NUMBA_CPU_NAME=generic", "NUMBA_BOUNDSCHECK=1"])
def test_the_routes_stay_exact(setting):
    name, value = setting.split("=")
    assert f"{len(ROUTES)} passed" in passing([f"{PROPERTY}[{route}]" for route in ROUTES], **{name: value})


def test_the_matrix_unit_has_a_portable_form():
    settings = {"FASTCLF_LEVEL": "avx512-amx", "NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}
    report = passing(["tests/neighbors/search/test_amx.py", "-k", "not refus"], **settings)
    assert "passed" in report and "skipped" not in report
