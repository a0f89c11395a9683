"""One awkward table goes through every way in. A model from each scores each, with one result."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastclf
from fastclf._cli import main

N, PARTS = 480, 12
FEATURES = ["amount", "store", "code", "town", "flag"]
OPTIONS = {"missing": "impute", "unknown": "average", "penalty": None}
FORMULA = "amount + C(store) + code + town + flag"
TOWNS = ["Oslo", "New York", "O'Hare\"; --", "Köln, Süd", "two\nlines", "other"]


def awkward_table(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": rng.normal(1e6, 3, N),
            "store": rng.choice([1, 2, 10], N),
            "code": rng.choice(["007", "7", "A7", "b", "c"], N, p=[0.1, 0.1, 0.3, 0.3, 0.2]),
            "town": rng.choice(TOWNS, N),
            "flag": rng.random(N) < 0.3,
        }
    )
    risk = (table.amount - 1e6) / 3 + (table.store == 10) - (table.code == "007") + (table.town == "other")
    table["y"] = np.where(risk > rng.logistic(size=N), "yes", "no")
    for name in ("amount", "store", "town"):  # whole codes become floats, but only in the first half
        table[name] = table[name].mask((rng.random(N) < 0.15) & (table.index < N // 2))
    return table


def parts_of(table):
    parts = [table[top : top + N // PARTS] for top in range(0, N, N // PARTS)]
    return [part if part.store.hasnans else part.astype({"store": int}) for part in parts]


def write_files(table):
    table.to_csv("rows.csv", index=False)
    table.to_parquet("rows.parquet")
    Path("folder").mkdir()
    for number, part in enumerate(parts_of(table)):
        if number % 2:
            part.to_csv(f"folder/part.{number}.csv", index=False)
        else:
            part.to_parquet(f"folder/part.{number}.parquet", index=False)
    return ["rows.csv", "rows.parquet", "folder"]


def in_memory(table):
    X = table[FEATURES]
    return {
        "pandas": X,
        "categoricals": X.astype({"store": "category", "town": "category"}),
        "polars": pl.from_pandas(X),
        "arrow": pa.table(pl.from_pandas(X)),
        "records": pa.table(X).to_pylist(),
    }


def fitted_to_file(path):
    settings = [f"--set={name}={value}" for name, value in (OPTIONS | {"formula": FORMULA}).items()]
    assert main(["fit", path, "--target", "y", "--categorical", "code", *settings, "-o", "fit.fastclf"]) == 0
    return fastclf.load("fit.fastclf")


def scores_of_file(model, path):
    fastclf.save(model, "model.fastclf")
    assert main(["predict", "model.fastclf", path, "--proba", "-o", "scores.parquet"]) == 0
    return pd.read_parquet("scores.parquet").proba_yes


@pytest.mark.parametrize("seed", [0, 1])
def test_every_way_in_gives_every_row_the_same_score(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = awkward_table(seed)
    tables, files, lazy = in_memory(table), write_files(table), dd.from_pandas(table, PARTS)

    def estimator():
        return fastclf.LogisticRegression(formula=FORMULA, **OPTIONS)

    models = {name: estimator().fit(X, table.y) for name, X in tables.items()}
    models |= {path: fitted_to_file(path) for path in files}
    models["dask"] = fastclf.dask.fit(estimator(), lazy[FEATURES], lazy.y)

    numbers = [table.amount.fillna(table.amount.mean()) - 1e6, table.amount.isna(), table.flag]
    indicators = pd.get_dummies(table[["store", "code", "town"]].map(repr), drop_first=True)
    design = np.column_stack([*numbers, indicators]).astype(float)
    expected = fastclf.LogisticRegression(penalty=None).fit(design, table.y).predict_proba(design)[:, 1]
    for source, model in models.items():
        scores = {name: model.predict_proba(X)[:, 1] for name, X in tables.items()}
        scores |= {path: scores_of_file(model, path) for path in files}
        scores["dask"] = fastclf.with_predictions(model, lazy, proba=True).proba_yes.compute()
        for name, found in scores.items():
            assert_allclose(found, expected, atol=1e-8, err_msg=f"fitted to {source}, scored from {name}")
