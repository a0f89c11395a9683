"""Many logistic fits at once: by group, by candidate column and by resample."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import machine
from ..data import Data, Observations, count_text
from . import OURS, Job, Run

CHECKED_FITS = 8
SAME_FIGURES = 1e-3  # in standard errors. PLINK sums in float32, and prints six digits
SAME_SPREAD = 0.2  # between a bootstrap's standard errors and the Hessian's


def plain_fit(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The coefficients and their standard errors, intercept first."""
    Z = np.column_stack([np.ones(len(X)), X])
    theta = np.zeros(Z.shape[1])
    for _ in range(12):  # Newton's method, far past convergence
        p = 1 / (1 + np.exp(-Z @ theta))
        covariance = np.linalg.inv(Z.T * (p * (1 - p)) @ Z)
        theta += covariance @ (Z.T @ (y - p))
    return np.array([theta, np.sqrt(covariance.diagonal())])


def _checked(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, CHECKED_FITS).astype(np.int64)


def figure_faults(digests: dict[str, Any], expected: np.ndarray) -> dict[str, str]:
    """Each has the coefficients, and then their standard errors."""
    gaps = {name: (np.abs(found - expected) / expected[1]).max() for name, found in digests.items()}
    limits = {name: 1e-6 if name == OURS else SAME_FIGURES for name in gaps}
    return {
        name: f"off by {gap:.0e} standard errors" for name, gap in gaps.items() if not gap <= limits[name]
    }


def _statsmodels() -> Any:
    from statsmodels.discrete.discrete_model import Logit

    return lambda Z, y, start=None: Logit(y, Z, check_rank=False).fit(start, disp=False)


@dataclass(frozen=True)
class GroupedObservations:
    """`queries` holds the group of each row, in no order. A scale sets the groups, and keeps their size."""

    rows: int
    columns: int
    groups: int

    def load(self, scale: float) -> Data:
        X, y, _ = Observations(self.rows, self.columns).load(scale)
        groups = max(1, self.groups * len(X) // self.rows)
        return Data(X, y, np.random.default_rng(1).integers(groups, size=len(X)))

    def __str__(self) -> str:
        return f"{count_text(self.rows)} x {self.columns} in {count_text(self.groups)} shuffled groups"


@dataclass(frozen=True)
class FitGroups(Job):
    def __str__(self) -> str:
        return f"{self.source}, with standard errors"

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LogisticRegression, fit_groups

        def run() -> Any:
            model = LogisticRegression(penalty=None, **options)
            summary = fit_groups(model, data.X, data.y, by=data.queries).summary()
            return summary.coef, summary.std_err

        return run

    def peer(self, name: str, data: Data) -> Run:
        if name == "polars-statistics":
            return self._polars(data)
        fit, Z = _statsmodels(), np.column_stack([np.ones(len(data.X)), data.X])

        def run() -> Any:
            members = np.split(np.argsort(data.queries), np.bincount(data.queries).cumsum()[:-1])
            fits = [fit(Z[rows], data.y[rows]) for rows in members]
            return [each.params for each in fits], [each.bse for each in fits]

        return run

    def _polars(self, data: Data) -> Run:
        import polars as pl
        from polars_statistics import logistic_summary

        features = pl.DataFrame(data.X)
        frame = features.with_columns(y=data.y.astype(float), group=data.queries)

        def run() -> Any:
            fits = frame.group_by("group").agg(fit=logistic_summary("y", *features.columns)).sort("group")
            table = fits.explode("fit").unnest("fit")
            return [table[name].to_numpy().reshape(len(fits), -1) for name in ("estimate", "std_error")]

        return run

    def digest(self, answer: Any) -> np.ndarray:
        return np.array(answer)[:, _checked(len(answer[0]))]

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        masks = (data.queries == group for group in _checked(data.queries.max() + 1))
        return figure_faults(digests, np.stack([plain_fit(data.X[rows], data.y[rows]) for rows in masks], 1))


@dataclass(frozen=True)
class Markers:
    """`queries` holds the candidates: counts of an allele, as int8. A scale sets their number."""

    rows: int
    covariates: int
    candidates: int

    def load(self, scale: float) -> Data:
        rng, count = np.random.default_rng(1), max(CHECKED_FITS, round(self.candidates * scale))
        X, y, _ = Observations(self.rows, self.covariates).load(1)
        limits, shape = rng.integers(13, 128, count, np.uint8), (self.rows, count)
        copies = [(rng.integers(0, 256, shape, np.uint8) < limits).view(np.int8) for _ in range(2)]
        return Data(X, y, copies[0] + copies[1])

    def __str__(self) -> str:
        return f"{count_text(self.rows)} x {self.covariates}, {count_text(self.candidates)} candidates"


def _write_plink_files(folder: Path, data: Data) -> None:
    n, count = data.queries.shape
    codes = np.zeros((count, -(-n // 4) * 4), np.uint8)
    codes[:, :n] = np.array([3, 2, 0], np.uint8)[data.queries.T]
    packed = sum(codes[:, at::4] << 2 * at for at in range(4))
    (folder / "rows.bed").write_bytes(b"\x6c\x1b\x01" + np.asarray(packed).tobytes())
    (folder / "rows.bim").write_text("".join(f"1 m{j} 0 {j + 1} A C\n" for j in range(count)))
    (folder / "rows.fam").write_text("".join(f"0 r{i} 0 0 0 {1 + label}\n" for i, label in enumerate(data.y)))
    lines = [f"0 r{i} {' '.join(map(repr, row))}\n" for i, row in enumerate(data.X.tolist())]
    (folder / "covariates").write_text("".join(lines))


@dataclass(frozen=True)
class Screen(Job):
    """PLINK 2 is timed as a whole process, from its own binary files."""

    def __str__(self) -> str:
        return f"{self.source}, Wald tests"

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LogisticRegression, screen_features

        def run() -> Any:
            found = screen_features(LogisticRegression(penalty=None, **options), data.X, data.y, data.queries)
            return found.coef, found.std_err

        return run

    def peer(self, name: str, data: Data) -> Run:
        if not shutil.which("plink2"):
            raise ModuleNotFoundError("plink2")
        folder = tempfile.TemporaryDirectory()
        _write_plink_files(Path(folder.name), data)
        options = "--bfile rows --covar covariates --glm hide-covar no-firth omit-ref cols=beta,se --out fits"
        command = ["plink2", *options.split(), "--threads", str(machine.cores())]

        def run() -> Any:
            subprocess.run(command, cwd=folder.name, check=True, stdout=subprocess.DEVNULL)
            return np.loadtxt(Path(folder.name, "fits.PHENO1.glm.logistic"), usecols=(-2, -1)).T

        return run

    def digest(self, answer: Any) -> np.ndarray:
        return np.array(answer)[:, _checked(len(answer[0]))]

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        columns = data.queries.T[_checked(data.queries.shape[1])]
        fits = [plain_fit(np.column_stack([data.X, column]), data.y)[:, -1] for column in columns]
        return figure_faults(digests, np.transpose(fits))


@dataclass(frozen=True)
class Bootstrap(Job):
    """The peer starts each fit from that of all the rows. Only ours also corrects for optimism."""

    draws: int = 1000

    def __str__(self) -> str:
        return f"{self.source}, {count_text(self.draws)} resamples"

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LogisticRegression, bootstrap

        return lambda: (
            bootstrap(LogisticRegression(penalty=None, **options), data.X, data.y, n=self.draws).draws
        )

    def peer(self, name: str, data: Data) -> Run:
        fit, Z, y = _statsmodels(), np.column_stack([np.ones(len(data.X)), data.X]), data.y

        def run() -> Any:
            rng, start = np.random.default_rng(0), fit(Z, y).params
            resamples = (rng.integers(len(y), size=len(y)) for _ in range(self.draws))
            return [fit(Z[rows], y[rows], start).params for rows in resamples]

        return run

    def digest(self, answer: Any) -> np.ndarray:
        return np.array([np.mean(answer, axis=0), np.std(answer, axis=0)])

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        """Each draws its own resamples, so both are set against the fit of all the rows."""
        expected = plain_fit(data.X, data.y)
        gaps = {name: (np.abs(found - expected) / expected[1]).max() for name, found in digests.items()}
        return {
            name: f"off by {gap:.2f} standard errors" for name, gap in gaps.items() if not gap <= SAME_SPREAD
        }
