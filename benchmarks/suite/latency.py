"""The cost of one row, of a new process, and of a first call with nothing compiled."""

import functools
import importlib
import subprocess
import sys
from typing import Any

from .. import serving
from ..data import Observations
from . import SCALE, Benchmark

MODULES = {"KNeighborsClassifier": "sklearn.neighbors", "LogisticRegression": "sklearn.linear_model"}
FIRST_PREDICTION = """
import numpy as np
from {module} import {model}
X = np.random.default_rng(0).normal(size=(1000, 10))
{model}().fit(X, X[:, 0] > X[::-1, 1]).predict(X[:1])
"""
FIRST_BATCH = """
import numpy as np
from fastclf import KNeighborsClassifier
X = np.random.default_rng(0).normal(size=(100_000, {columns}))
KNeighborsClassifier().fit(X, X[:, 0] > X[::-1, 1]).predict(X[:10_000])
"""
EMPTY_CACHE = """
import os, tempfile
folder = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = folder.name
os.environ.pop("FASTCLF_COMPILE", None)
"""
FIRST_JOBS = {
    "KNeighborsClassifier": (50_000, 12, "predict(X[:5000])"),
    "LogisticRegression": (100_000, 20, "predict_proba(X)"),
}
FIRST_JOB = """
import numpy as np
from {module} import {model}
X = np.random.default_rng(0).normal(size=({0}, {1}))
{model}().fit(X, X[:, 0] > X[::-1, 1]).{2}
"""


def _module(model: str, library: str) -> str:
    return "fastclf" if library == "fastclf" else MODULES[model]


@functools.cache
def _fitted(model: str, library: str) -> tuple[Any, Any]:
    X, y, _ = Observations(1000, 10).load(1)
    fitted = getattr(importlib.import_module(_module(model, library)), model)().fit(X, y)
    fitted.predict(X[:1])
    return fitted, X[:1]


@functools.cache
def _warm_script(model: str, library: str) -> str:
    script = FIRST_PREDICTION.format(module=_module(model, library), model=model)
    subprocess.run([sys.executable, "-c", script], check=True)
    return script


class _BesideScikitLearn(Benchmark):
    params, param_names = (list(MODULES), ["fastclf", "scikit-learn"]), ("model", "library")


class OneRow(_BesideScikitLearn):
    def setup(self, model: str, library: str) -> None:
        self.model, self.row = _fitted(model, library)

    def time_predict(self, model: str, library: str) -> None:
        self.model.predict(self.row)


class WarmStart(_BesideScikitLearn):
    number = 1

    def setup(self, model: str, library: str) -> None:
        self.script = _warm_script(model, library)

    def timeraw_first_prediction(self, model: str, library: str) -> str:
        return self.script


class ColdStart(Benchmark):
    params, param_names = ([*MODULES, "LinearRegression"],), ("model",)
    number, repeat = 1, 1

    def timeraw_first_prediction(self, model: str) -> tuple[str, str]:
        return FIRST_PREDICTION.format(module="fastclf", model=model), EMPTY_CACHE


class FirstRun(_BesideScikitLearn):
    """A newcomer's first job, with an empty cache. A wheel from `make wheel` still has its own kernels."""

    number, repeat = 1, 1

    def timeraw_first_job(self, model: str, library: str) -> tuple[str, str]:
        return FIRST_JOB.format(*FIRST_JOBS[model], module=_module(model, library), model=model), EMPTY_CACHE


class ColdBatch(Benchmark):
    """A search that is worth an index. The columns call for the tree, for a trial of it, and for a scan."""

    params, param_names = ([3, 8, 16],), ("columns",)
    number, repeat = 1, 1

    def timeraw_first_batch(self, columns: int) -> tuple[str, str]:
        return FIRST_BATCH.format(columns=columns), EMPTY_CACHE


class Serving(Benchmark):
    unit = "ratio"

    def track_tail_over_median(self) -> float:
        return serving.latency(SCALE)["99.9th percentile over median"]

    def track_changed_over_fresh(self) -> float:
        return serving.churn(SCALE)["query over a fresh fit's"]

    def track_masked_over_unmasked(self) -> float:
        return serving.masks(SCALE)["masked over unmasked, one query"]
