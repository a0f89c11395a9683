"""Logistic fits and predictions, and least squares. A fit's `theta` is (classes, 1 + columns)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import Data
from . import OURS, Job, Run, library, sklearn_style

SOLVERS = {"Newton": "newton-cholesky", "Newton-CG": "newton-cg", "L-BFGS": "lbfgs", "liblinear": "liblinear"}
PEER_TOLERANCE = 1e-8
SAME_OBJECTIVE = 1e-6  # relative to the lowest that any contender reached
AT_OPTIMUM = 1e-6  # our largest gradient, relative to that at zero
CHECKED_PREDICTIONS = slice(None, None, 997)


def theta_of(model: Any) -> np.ndarray:
    return np.column_stack([model.intercept_, np.atleast_2d(model.coef_)]).astype(np.float64)


def logistic_peer(name: str, **options: Any) -> Any:
    solver = SOLVERS[name.partition(" ")[2]]
    # liblinear penalises the intercept as the slope of a constant column; a larger constant lessens that.
    constant = 1000 if options.get("l1_ratio") else 10
    scaling = {"intercept_scaling": constant, "random_state": 0} if solver == "liblinear" else {}
    kind = sklearn_style(name, "linear_model", "LogisticRegression")
    return kind(solver=solver, max_iter=10_000, **scaling, **options)


def _objective(data: Data, theta: np.ndarray, l2: float, l1: float) -> tuple[float, float]:
    """The penalised loss, and the largest entry of its smallest subgradient."""
    from scipy.special import log_softmax

    scores, rows = data.X @ theta[:, 1:].T + theta[:, 0], np.arange(len(data.y))
    if len(theta) == 1:
        scores = np.column_stack([np.zeros(len(rows)), scores])
    log_probabilities = log_softmax(scores, axis=1)
    residuals = np.exp(log_probabilities)
    residuals[rows, data.y] -= 1
    residuals, slopes = residuals[:, -len(theta) :], theta[:, 1:]
    gradient = (data.X.T @ residuals).T + l2 * slopes
    violation = np.where(slopes == 0, np.abs(gradient) - l1, np.abs(gradient + l1 * np.sign(slopes)))
    loss = -log_probabilities[rows, data.y].sum() + l2 / 2 * (slopes**2).sum() + l1 * np.abs(slopes).sum()
    return loss, max(violation.max(), np.abs(residuals.sum(axis=0)).max())


def fit_faults(
    data: Data, paths: dict[str, Any], penalties: list[tuple[float, float]], peer_gap: float = SAME_OBJECTIVE
) -> dict[str, str]:
    """Each contender has a theta for each (l2, l1) in `penalties`."""
    found = {
        name: np.array(
            [_objective(data, theta, *penalty) for theta, penalty in zip(path, penalties, strict=True)]
        )
        for name, path in paths.items()
    }
    lowest = np.nanmin([values[:, 0] for values in found.values()], axis=0)
    _, at_zero = _objective(data, np.zeros_like(paths[OURS][0]), 0, 0)
    faults = {}
    for name, values in found.items():
        gap, gradient = (values[:, 0] / lowest - 1).max(), values[:, 1].max() / at_zero
        if not gap <= (SAME_OBJECTIVE if library(name) == OURS else peer_gap):
            faults[name] = f"objective {gap:.0e} above the lowest"
        elif library(name) == OURS and not gradient <= AT_OPTIMUM:
            faults[name] = f"gradient still {gradient:.0e} of that at zero"
    return faults


@dataclass(frozen=True)
class Logistic(Job):
    """One fit. Where it is unpenalised, our time includes `summary()`."""

    C: float = math.inf
    tolerances: tuple[tuple[str, float], ...] = ()  # of the peers that do not run at PEER_TOLERANCE

    def __str__(self) -> str:
        return str(self.source) + (f", C={self.C:g}" if math.isfinite(self.C) else "")

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LogisticRegression

        def run() -> list[np.ndarray]:
            model = LogisticRegression(C=self.C, **options).fit(data.X, data.y)
            if math.isinf(self.C):
                model.summary()
            return [theta_of(model)]

        return run

    def peer(self, name: str, data: Data) -> Run:
        X, y, tolerance = data.X, data.y, dict(self.tolerances).get(name, PEER_TOLERANCE)
        if name == "statsmodels":
            from statsmodels.discrete.discrete_model import Logit

            design = np.column_stack([np.ones(len(X)), X])
            return lambda: [Logit(y, design, check_rank=False).fit(tol=tolerance, disp=False).params[None]]
        if name == "glum":
            from glum import GeneralizedLinearRegressor

            model = GeneralizedLinearRegressor(
                family="binomial", alpha=1 / (self.C * len(y)), gradient_tol=tolerance
            )
        else:
            model = logistic_peer(name, C=self.C, tol=tolerance)
        return lambda: [theta_of(model.fit(X, y))]

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        return fit_faults(data, digests, [(1 / self.C, 0)])


@dataclass(frozen=True)
class LassoPath(Job):
    """L1 fits from a penalty that keeps few columns to one that keeps nearly all, warm where possible."""

    steps: int = 20
    tolerances: tuple[tuple[str, float], ...] = ()

    def __str__(self) -> str:
        return f"{self.source}, L1, {self.steps} values of C"

    def _penalties(self, data: Data) -> np.ndarray:
        return np.geomspace(1e-1, 1e-4, self.steps) * len(data.y)

    def _path(self, model: Any, data: Data) -> list[np.ndarray]:
        return [theta_of(model.set_params(C=1 / l1).fit(data.X, data.y)) for l1 in self._penalties(data)]

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LogisticRegression

        return lambda: self._path(LogisticRegression(penalty="l1", warm_start=True, **options), data)

    def peer(self, name: str, data: Data) -> Run:
        tolerance = dict(self.tolerances).get(name, PEER_TOLERANCE)
        if name != "glum":
            model = logistic_peer(name, l1_ratio=1, tol=tolerance)
            return lambda: self._path(model, data)
        from glum import GeneralizedLinearRegressor

        def run() -> np.ndarray:
            alphas = list(self._penalties(data) / len(data.y))
            model = GeneralizedLinearRegressor(
                family="binomial", l1_ratio=1, alpha=alphas, alpha_search=True, gradient_tol=tolerance
            ).fit(data.X, data.y)
            return np.column_stack([model.intercept_path_, model.coef_path_])[:, None]

        return run

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        return fit_faults(data, digests, [(0, l1) for l1 in self._penalties(data)])


def differences(found: dict[str, Any], expected: dict[str, Any], what: str) -> dict[str, str]:
    gaps = {name: np.abs(values - expected[name]).max() for name, values in found.items()}
    return {name: f"{what} off by {gap:.0e}" for name, gap in gaps.items() if not gap <= 1e-9}


@dataclass(frozen=True)
class Probabilities(Job):
    """`predict_proba` with its checks of the input, by a model fitted beforehand on the first rows."""

    def __str__(self) -> str:
        return f"{self.source}, predict_proba"

    def _predictor(self, model: Any, data: Data) -> Run:
        theta = theta_of(model.fit(data.X[:10_000], data.y[:10_000]))[0]
        return lambda: (theta, model.predict_proba(data.X))

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LogisticRegression

        return self._predictor(LogisticRegression(**options), data)

    def peer(self, name: str, data: Data) -> Run:
        return self._predictor(sklearn_style(name, "linear_model", "LogisticRegression")(), data)

    def digest(self, answer: Any) -> Any:
        return answer[0], answer[1][CHECKED_PREDICTIONS, 1]

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        X = data.X[CHECKED_PREDICTIONS]
        expected = {name: 1 / (1 + np.exp(-theta[0] - X @ theta[1:])) for name, (theta, _) in digests.items()}
        return differences({name: found for name, (_, found) in digests.items()}, expected, "probabilities")


@dataclass(frozen=True)
class LeastSquares(Job):
    def __str__(self) -> str:
        return f"{self.source}, least squares"

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LinearRegression

        return lambda: theta_of(LinearRegression(**options).fit(data.X, data.y))

    def peer(self, name: str, data: Data) -> Run:
        kind = sklearn_style(name, "linear_model", "LinearRegression")
        return lambda: theta_of(kind().fit(data.X, data.y))

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        design = np.column_stack([np.ones(len(data.y)), data.X])
        theta = np.linalg.solve(design.T @ design, design.T @ data.y)  # the data is well conditioned
        return differences(digests, dict.fromkeys(digests, theta), "coefficients")


@dataclass(frozen=True)
class WideRidge(Job):
    """More columns than rows, which is solved in the dual."""

    def __str__(self) -> str:
        return f"{self.source}, ridge"

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import Ridge

        return lambda: theta_of(Ridge(**options).fit(data.X, data.y))

    def peer(self, name: str, data: Data) -> Run:
        kind = sklearn_style(name, "linear_model", "Ridge")
        return lambda: theta_of(kind().fit(data.X, data.y))

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        Z = data.X - data.X.mean(axis=0)
        coef = np.linalg.solve(Z @ Z.T + np.eye(len(Z)), data.y - data.y.mean()) @ Z
        theta = np.append(data.y.mean() - data.X.mean(axis=0) @ coef, coef)
        return differences(digests, dict.fromkeys(digests, theta), "coefficients")


@dataclass(frozen=True)
class Lasso(Job):
    """One L1 fit. The peer runs at the tolerance given."""

    C: float = 1.0
    tolerance: float = 1e-6

    def __str__(self) -> str:
        return f"{self.source}, L1, C={self.C:g}"

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LogisticRegression

        return lambda: [theta_of(LogisticRegression(penalty="l1", C=self.C, **options).fit(data.X, data.y))]

    def peer(self, name: str, data: Data) -> Run:
        model = logistic_peer(name, l1_ratio=1, C=self.C, tol=self.tolerance)
        return lambda: [theta_of(model.fit(data.X, data.y))]

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        return fit_faults(data, digests, [(0, 1 / self.C)])
