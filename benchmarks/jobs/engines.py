"""Scoring where the data lives: in a lazy Polars frame, and in files. The peer is a Polars expression."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import machine, scoring
from ..data import Data, count_text, scaled_rows
from . import OURS, Job, Run
from .linear import CHECKED_PREDICTIONS, differences

FITTED_ROWS = 50_000


@dataclass(frozen=True)
class Records:
    """A Polars frame of numbers and text."""

    rows: int
    numbers: int
    levels: tuple[int, ...]

    def load(self, scale: float) -> Data:
        import polars as pl

        rng, rows = np.random.default_rng(0), scaled_rows(self.rows, scale)
        frame = pl.DataFrame(scoring.features(rng, rows, self.numbers + len(self.levels), self.levels))
        return Data(frame, (rng.logistic(size=rows) < frame["x0"].to_numpy()).astype(np.int64))

    def __str__(self) -> str:
        levels = ", ".join(map(str, self.levels))
        return f"{count_text(self.rows)} rows, {self.numbers} numbers, text of {levels} levels"


def _fitted(data: Data, **options: Any) -> Any:
    from fastclf import LogisticRegression

    return LogisticRegression(**options).fit(data.X[:FITTED_ROWS], data.y[:FITTED_ROWS])


@dataclass(frozen=True)
class ScorePolars(Job):
    """Both add the label and the two probabilities. Only ours checks the cells."""

    has_own_threads = False

    def __str__(self) -> str:
        return f"lazy Polars frame of {self.source}"

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import with_predictions

        model, frame = _fitted(data, **options), data.X.lazy()
        return lambda: with_predictions(model, frame, proba=True).collect()

    def peer(self, name: str, data: Data) -> Run:
        import polars as pl

        intercept, slopes, effects = scoring.written_out(_fitted(data), data.X[:FITTED_ROWS])
        terms = [pl.col(name) * slope for name, slope in slopes.items()]
        terms += [
            pl.col(name).replace_strict(levels, return_dtype=pl.Float64) for name, levels in effects.items()
        ]
        p, engine = pl.col("proba_1"), "streaming" if name.endswith("streaming") else "in-memory"
        scored = data.X.lazy().with_columns(proba_1=1 / (1 + (-intercept - pl.sum_horizontal(terms)).exp()))
        return lambda: scored.with_columns(prediction=(p > 0.5).cast(pl.Int64), proba_0=1 - p).collect(
            engine=engine
        )

    def digest(self, answer: Any) -> np.ndarray:
        return answer["proba_1"].to_numpy()[CHECKED_PREDICTIONS].copy()

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        intercept, slopes, effects = scoring.written_out(_fitted(data), data.X[:FITTED_ROWS])
        rows = data.X[CHECKED_PREDICTIONS]
        scores = intercept + sum(rows[name].to_numpy() * slope for name, slope in slopes.items())
        scores += sum(np.array([levels[cell] for cell in rows[name]]) for name, levels in effects.items())
        return differences(digests, dict.fromkeys(digests, 1 / (1 + np.exp(-scores))), "probabilities")

    def limit(self, data: Data) -> machine.Limit:
        return machine.one_read(np.ones(data.X.estimated_size() // 8))


_folders: list[tempfile.TemporaryDirectory[str]] = []  # of the latest files, which last until the next


@dataclass(frozen=True)
class Files:
    """`X` is a folder with the rows and a fitted model, as `benchmarks.scoring` writes them."""

    format: str
    rows: int
    columns: int = 32

    def load(self, scale: float) -> Data:
        _folders[:] = [tempfile.TemporaryDirectory()]
        folder = Path(_folders[0].name)
        scoring.prepare(folder, scoring.CASES[self.format], scaled_rows(self.rows, scale), self.columns)
        return Data(folder)

    def __str__(self) -> str:
        return f"{count_text(self.rows)} x {self.columns} of {'CSV' if self.format == 'csv' else 'Parquet'}"


@dataclass(frozen=True)
class ScoreFile(Job):
    is_process, has_own_threads = True, False

    def __str__(self) -> str:
        return f"{self.source}, scored into a Parquet file by a whole process"

    def _process(self, program: str, data: Data, output: str) -> Run:
        arguments = scoring.contenders(scoring.CASES[self.source.format])[program]

        def run() -> Path:
            subprocess.run([sys.executable, *arguments], cwd=data.X, env=scoring.environment(), check=True)
            return data.X / f"{output}.parquet"

        return run

    def ours(self, data: Data, **options: Any) -> Run:
        return self._process("`fastclf predict`", data, "fastclf")

    def peer(self, name: str, data: Data) -> Run:
        return self._process("Polars", data, "polars")

    def digest(self, answer: Path) -> np.ndarray:
        import pyarrow.parquet as pq

        return pq.read_table(answer, columns=["proba_1"])[0].to_numpy()[CHECKED_PREDICTIONS].copy()

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        """Polars reads the file and sums the terms itself, so each is the other's check."""
        other = digests.get("Polars", digests[OURS])
        return differences({OURS: digests[OURS]}, {OURS: other}, "probabilities")

    def limit(self, data: Data) -> None:
        return None
