"""The property tests again, on the portable form of each kernel and with every index checked.

Each setting compiles the kernels anew, so `make test-portable` runs this folder apart from the rest.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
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


@pytest.mark.parametrize("setting", ["NUMBA_CPU_NAME=generic", "NUMBA_BOUNDSCHECK=1"])
def test_the_other_vector_kernels_stay_right(setting):
    tests = [
        "tests/kernels/test_shared_steps.py",
        "tests/linear/many/test_resampling.py",
        "tests/linear/many/test_screening.py",
        "tests/neighbors/test_state_machine.py::test_a_model_follows_its_twin[tree-1]",
        "tests/neighbors/test_state_machine.py::test_a_model_follows_its_twin[plain-3]",
    ]
    assert "skipped" not in passing(tests, **dict([setting.split("=")]))


def test_the_matrix_unit_has_a_portable_form():
    settings = {"FASTCLF_LEVEL": "avx512-amx", "NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}
    report = passing(["tests/neighbors/search/test_amx.py", "-k", "not refus"], **settings)
    assert "passed" in report and "skipped" not in report
