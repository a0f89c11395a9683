"""Logistic fits of many coefficients: many classes, many columns, and wide lasso paths."""

import gzip
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..data import FASHION_FOLDER, Data, Observations, Public, count_text, scaled_rows
from . import Job, Run
from .linear import Logistic, fit_faults, logistic_peer, theta_of

NEAR_OPTIMUM = 1e-4  # a peer at its default tolerance counts if its objective is this close to the lowest


@dataclass(frozen=True)
class FashionImages:
    """The training images, as float64 from 0 to 1, and their classes."""

    def load(self, scale: float) -> Data:
        X = Public("Fashion-MNIST", 60_000, 784).load(scale).X
        labels = gzip.decompress((FASHION_FOLDER / "train-labels-idx1-ubyte.gz").read_bytes())
        rows = np.linspace(0, 59_999, len(X)).round().astype(np.int64)
        return Data(
            X.astype(np.float64) / 255, np.frombuffer(labels, np.uint8, offset=8)[rows].astype(np.int64)
        )

    def __str__(self) -> str:
        return "Fashion-MNIST 60k x 784, over 255"


@dataclass(frozen=True)
class FewSlopes:
    """Correlated columns, of which `slopes` have a slope of 0.7 or -0.7. A scale sets the columns."""

    rows: int
    columns: int
    slopes: int

    def load(self, scale: float) -> Data:
        rng = np.random.default_rng(1)
        X = Observations(self.rows, scaled_rows(self.columns, scale)).load(1).X
        scores = X[:, rng.choice(X.shape[1], self.slopes, replace=False)] @ rng.choice(
            [-0.7, 0.7], self.slopes
        )
        return Data(X, (rng.logistic(size=len(X)) < scores).astype(np.int64))

    def __str__(self) -> str:
        return f"{count_text(self.rows)} x {count_text(self.columns)}, {self.slopes} true slopes"


@dataclass(frozen=True)
class DefaultLogistic(Logistic):
    """Each peer stops at its default tolerance, as it would for its users. fastclf converges fully."""

    prefers_right_peers: ClassVar[bool] = True

    def peer(self, name: str, data: Data) -> Run:
        model = logistic_peer(name, C=self.C)
        return lambda: [theta_of(model.fit(data.X, data.y))]

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        # The classes that a small scale leaves are numbered without gaps, as the rows of a theta are.
        data = data._replace(y=np.unique(data.y, return_inverse=True)[1])
        return fit_faults(data, digests, [(1 / self.C, 0)], NEAR_OPTIMUM)


@dataclass(frozen=True)
class WideLassoPath(Job):
    """adelie gets the columns in its own order before the clock starts, and runs at its default tolerance."""

    steps: int = 50

    def __str__(self) -> str:
        return f"{self.source}, L1, {self.steps} values of C"

    def _penalties(self, data: Data) -> np.ndarray:
        return np.geomspace(0.1, 0.005, self.steps) * len(data.y)

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import logistic_path

        def run() -> np.ndarray:
            path = logistic_path(data.X, data.y, 1 / self._penalties(data), **options)
            return np.concatenate([path.intercept[..., None], path.coef], axis=-1)

        return run

    def peer(self, name: str, data: Data) -> Run:
        import adelie
        import numba

        X, y = np.asfortranarray(data.X), data.y.astype(np.float64)
        threads = 1 if name.endswith("serial") else numba.config.NUMBA_DEFAULT_NUM_THREADS
        options = {"lmda_path": self._penalties(data) / len(y), "early_exit": False, "progress_bar": False}

        def run() -> np.ndarray:
            state = adelie.grpnet(X, adelie.glm.binomial(y), n_threads=threads, **options)
            return np.column_stack([state.intercepts, state.betas.toarray()])[:, None]

        return run

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        return fit_faults(data, digests, [(0, l1) for l1 in self._penalties(data)])
