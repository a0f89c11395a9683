"""Input past a limit is refused at once, and not by running out of memory."""

import subprocess
import sys

import numpy as np
import pytest

import fastclf

X, Y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (fastclf.KNeighborsClassifierCV(range(1, 5 * 10**7)), "n_neighbors"),
        (fastclf.KNeighborsRegressorCV(range(1, 10**12)), "n_neighbors"),
        (fastclf.LogisticRegressionCV(Cs=10**9), "Cs"),
    ],
)
def test_too_many_candidates(model, named):
    with pytest.raises(ValueError, match=named):
        model.fit(X, Y)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_too_many_classes_for_the_address_space():
    program = """
import resource, numpy as np, fastclf
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
rows = np.random.default_rng(0).normal(size=(40_000, 5))
try:
    fastclf.LogisticRegression(n_jobs=1).fit(rows, np.arange(40_000) % 20_000)
except ValueError as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert "GB" in result.stdout, result.stderr
