"""Logistic fits within bounds, and with a fixed effect for each of many levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import machine
from ..data import Data
from . import Job, Run
from .linear import PEER_TOLERANCE, theta_of
from .many import figure_faults

AT_OPTIMUM = 1e-7  # the largest violation of the optimality conditions, for each row


@dataclass(frozen=True)
class PositiveLogistic(Job):
    def __str__(self) -> str:
        return f"{self.source}, no slope below 0"

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LogisticRegression

        return lambda: theta_of(
            LogisticRegression(penalty=None, positive=True, **options).fit(data.X, data.y)
        )[0]

    def peer(self, name: str, data: Data) -> Run:
        from glum import GeneralizedLinearRegressor

        model = GeneralizedLinearRegressor(
            family="binomial", alpha=0, lower_bounds=np.zeros(data.X.shape[1]), gradient_tol=PEER_TOLERANCE
        )
        return lambda: theta_of(model.fit(data.X, data.y))[0]

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        faults = {}
        for name, theta in digests.items():
            residuals = 1 / (1 + np.exp(-theta[0] - data.X @ theta[1:])) - data.y
            gradient = residuals @ data.X / len(residuals)
            gap = max(abs(residuals.mean()), np.where(theta[1:] > 0, abs(gradient), -gradient).max())
            if theta[1:].min() < 0 or not gap <= AT_OPTIMUM:
                faults[name] = f"{gap:.0e} from the optimality conditions"
        return faults


@dataclass(frozen=True)
class Panel:
    """A pandas frame of normal numbers and one category, whose levels are about equally common."""

    rows: int
    numbers: int
    levels: int

    def load(self, scale: float) -> Data:
        import pandas as pd

        rng, rows, levels = np.random.default_rng(0), round(self.rows * scale), round(self.levels * scale)
        numbers, codes = rng.standard_normal((self.numbers, rows)), rng.integers(levels, size=rows)
        scores = rng.normal(0, 0.3, self.numbers) @ numbers + rng.normal(0, 0.7, levels)[codes] - 0.5
        frame = pd.DataFrame({f"x{j}": column for j, column in enumerate(numbers)})
        return Data(
            frame.assign(unit=pd.Categorical(codes)), (rng.logistic(size=rows) < scores).astype(np.int64)
        )

    def __str__(self) -> str:
        return f"frame of {self.rows:,} rows, {self.numbers} numbers and a category of {self.levels:,} levels"


@dataclass(frozen=True)
class FixedEffects(Job):
    """A run returns the slopes of the numbers, and their standard errors."""

    leaner_than = "pyfixest"

    def __str__(self) -> str:
        return f"{self.source}, with standard errors"

    def ours(self, data: Data, **options: Any) -> Run:
        import warnings

        from fastclf import LogisticRegression, SeparationWarning

        warnings.simplefilter("ignore", SeparationWarning)  # of the levels whose rows all have one outcome

        def run() -> np.ndarray:
            summary = LogisticRegression(penalty=None, **options).fit(data.X, data.y).summary()
            return np.array([summary.coef, summary.std_err])[:, 1 : data.X.shape[1]]

        return run

    def peer(self, name: str, data: Data) -> Run:
        import pyfixest

        frame, formula = data.X.assign(y=data.y), f"y ~ {' + '.join(data.X.columns[:-1])} | unit"
        plain = pyfixest.ssc(k_adj=False, G_adj=False)

        def run() -> np.ndarray:
            fit = pyfixest.feglm(formula, frame, "logit", vcov="iid", ssc=plain, copy_data=False, lean=True)
            return np.array([fit.coef(), fit.se()])

        return run

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        return figure_faults(digests, _within_levels(data))

    def limit(self, data: Data) -> machine.Limit:
        return machine.one_read(np.ones(data.X.shape))


def _within_levels(data: Data) -> np.ndarray:
    """Reweighted least squares on the deviations from each level's mean, without levels of one outcome."""
    codes = data.X["unit"].cat.codes.to_numpy()
    is_kept = ((np.bincount(codes, data.y) % np.bincount(codes)) > 0)[codes]
    X, y = data.X.iloc[is_kept, :-1].to_numpy(), data.y[is_kept]
    codes, scores = np.unique(codes[is_kept], return_inverse=True)[1], np.zeros(len(y))
    for _ in range(12):
        p = 1 / (1 + np.exp(-scores))
        weights = p * (1 - p)
        both = np.column_stack([X, scores + (y - p) / weights])
        means = np.array([np.bincount(codes, weights * column) for column in both.T]) / np.bincount(
            codes, weights
        )
        within = both - means.T[codes]
        products = within.T * weights @ within
        covariance = np.linalg.inv(products[:-1, :-1])
        slopes = covariance @ products[:-1, -1]
        scores = means[-1, codes] + within[:, :-1] @ slopes
    return np.array([slopes, np.sqrt(covariance.diagonal())])
