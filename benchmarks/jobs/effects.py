"""Average marginal effects with their standard errors, from a model that is fitted already."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import Data
from . import Job, Run

SAME_FIGURES = 1e-5  # relative


@dataclass(frozen=True)
class MarginalEffects(Job):
    def __str__(self) -> str:
        return f"{self.source}, after the fit"

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LogisticRegression

        model = LogisticRegression(penalty=None, **options).fit(data.X, data.y)

        def run() -> np.ndarray:
            effects = model.marginal_effects(data.X)
            return np.array([effects.effect, effects.std_err])

        return run

    def peer(self, name: str, data: Data) -> Run:
        from statsmodels.api import Logit, add_constant

        fit = Logit(data.y, add_constant(data.X)).fit(disp=False)

        def run() -> np.ndarray:
            effects = fit.get_margeff()
            return np.array([effects.margeff, effects.margeff_se])

        return run

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        expected = _by_definition(data)
        gaps = {name: np.abs(found / expected - 1).max() for name, found in digests.items()}
        return {name: f"off by {gap:.0e}" for name, gap in gaps.items() if not gap <= SAME_FIGURES}


def _by_definition(data: Data) -> np.ndarray:
    from scipy.special import expit

    Z = np.column_stack([np.ones(len(data.X)), data.X])
    theta = np.zeros(Z.shape[1])
    for _ in range(12):  # Newton's method, far past convergence
        p = expit(Z @ theta)
        covariance = np.linalg.inv(Z.T * (p * (1 - p)) @ Z)
        theta += covariance @ (Z.T @ (data.y - p))
    slope, bend = (p * (1 - p)).mean(), p * (1 - p) * (1 - 2 * p) @ Z / len(Z)
    jacobian = (slope * np.eye(len(theta)) + np.outer(theta, bend))[1:]
    return np.array([slope * theta[1:], np.sqrt((jacobian @ covariance * jacobian).sum(axis=1))])
