from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import fastclf
from fastclf._cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsysbinary):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        try:
            status = main([*line.split(), *more])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *(text.decode() for text in capsysbinary.readouterr()))

    return run


@pytest.fixture
def patients(run):
    """A table that is also in patients.csv, and to which heart.fastclf is fitted."""
    rng, n = np.random.default_rng(0), 200
    table = pd.DataFrame(
        {
            "id": [f"{row:03}" for row in range(n)],
            "age": rng.integers(20, 70, n),
            "ldl": rng.normal(5, 2, n).round(2),
            "town": rng.choice(["Évry", "Köln", "Oslo"], n),
        }
    )
    risk = (table.age - 45) / 15 + (table.ldl - 5) / 2 + (table.town == "Oslo") + rng.logistic(size=n)
    table["chd"] = np.where(risk > 0, "yes", "no")
    table.to_csv("patients.csv", index=False, lineterminator="\n")
    fastclf.save(fastclf.LogisticRegression().fit(table[["age", "ldl", "town"]], table.chd), "heart.fastclf")
    return table


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("fastclf._io.tables.sources.MAX_BATCH_ROWS", 64)
