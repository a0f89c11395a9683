"""One table, models of every kind, and a way into and out of each engine."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import fastclf

N = 300
FEATURES = ["age", "dose", "town", "code", "smokes"]


def drawn(seed, n=N):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "age": rng.normal(50, 9, n),
            "dose": rng.integers(1, 9, n),
            "town": rng.choice(["Bern", "Köln", "O'Hare\"; --", "A town with a very long name"], n),
            "code": pd.Categorical(rng.choice(["x", "y", "z"], n)),
            "smokes": rng.random(n) < 0.4,
        }
    )


def untidy(table, new_town=None):
    rows = np.arange(len(table))
    town = table.town.mask(rows % 13 == 1)
    return table.assign(age=table.age.mask(rows % 11 == 0), town=town.mask(rows % 17 == 2, new_town))


PAST, CLEAN = drawn(0), drawn(1)
UNTIDY = untidy(CLEAN, "Graz")
IS_BAD = (UNTIDY.age.isna() | ~UNTIDY.town.isin(PAST.town)).to_numpy()
SCORE = (PAST.age - 50) / 9 + (PAST.town == "Bern") + np.random.default_rng(2).logistic(size=N)
TARGETS = {
    "text": np.where(SCORE > 0, "yes", "no"),
    "flags": SCORE > 0,
    "three": np.digitize(SCORE, [-0.5, 1]) * 10,
    "number": SCORE,
    "numbers": np.column_stack([SCORE, PAST.dose - SCORE]),
}
TOLERANT = {"missing": "impute", "unknown": "average"}
MODELS = {
    "two classes": (fastclf.LogisticRegression, {"standardize": True}, "text"),
    "three classes": (fastclf.LogisticRegression, {}, "three"),
    "formula": (fastclf.LogisticRegression, {"formula": "spline(age, 3) + town * log(dose)"}, "flags"),
    "degree": (fastclf.Ridge, {"degree": 2, "standardize": True}, "number"),
    "two outputs": (fastclf.LinearRegression, {}, "numbers"),
    "no probabilities": (fastclf.RidgeClassifier, {}, "three"),
    "votes": (fastclf.KNeighborsClassifier, {"n_neighbors": 4, "standardize": True}, "text"),
    "means": (fastclf.KNeighborsRegressor, {}, "number"),
}


@functools.cache
def fitted(name, tolerant=False):
    kind, parameters, target = MODELS[name]
    rows = untidy(PAST) if tolerant else PAST
    return kind(**parameters, **(TOLERANT if tolerant else {})).fit(rows[FEATURES], TARGETS[target])


def own_scores(model, table):
    """What `with_predictions(proba=...)` should add, from the model's own methods."""
    predicted = model.predict(table)
    if predicted.ndim == 2:
        return {f"prediction_{k}": column for k, column in enumerate(predicted.T)}
    if not hasattr(model, "predict_proba"):
        return {"prediction": predicted}
    by_class = zip(model.classes_, model.predict_proba(table).T, strict=True)
    return {"prediction": predicted} | {f"proba_{label}": column for label, column in by_class}


def assert_own_scores(scored, model, table):
    """Each row of `scored` has the scores of the row of `table` with its id."""
    assert len(scored)
    for name, expected in own_scores(model, table.set_index("id").loc[scored.id.tolist()]).items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(scored[name].to_numpy(float), expected, rtol=0, atol=1e-9)
        else:
            assert scored[name].tolist() == expected.tolist()


def own_reasons(model, table, count):
    parts = model.contributions(table)
    values = parts.values
    if values.ndim == 3:
        values = values[np.arange(len(table)), :, model.predict_proba(table).argmax(axis=1)]
    return [
        [parts.terms[t] for t in sorted(range(len(row)), key=lambda t: -row[t])[:count]] for row in values
    ]


class Engine(NamedTuple):
    given: Callable  # from pandas
    collected: Callable  # back to pandas


def _arrow(table):
    return pa.Table.from_pandas(table, preserve_index=False)


def _in_pieces(table):
    return pa.concat_tables([_arrow(table)[:7], _arrow(table)[7:7], _arrow(table)[7:]])


def _lazy(table):
    return pl.concat([pl.from_pandas(table[:7]).lazy(), pl.from_pandas(table[7:]).lazy()])


ENGINES = {
    "pandas": Engine(lambda table: table.set_axis(np.arange(len(table)) % 3), lambda frame: frame),
    "polars": Engine(pl.from_pandas, pl.DataFrame.to_pandas),
    "polars lazy": Engine(_lazy, lambda frame: frame.collect(engine="in-memory").to_pandas()),
    "polars streaming": Engine(_lazy, lambda frame: frame.collect(engine="streaming").to_pandas()),
    "arrow": Engine(_in_pieces, lambda frame: frame.to_pandas()),
    "arrow batch": Engine(pa.RecordBatch.from_pandas, lambda frame: frame.to_pandas()),
    "arrow reader": Engine(lambda table: _in_pieces(table).to_reader(100), lambda frame: frame.read_pandas()),
    "dask": Engine(lambda table: dd.from_pandas(table, 3), lambda frame: frame.compute()),
    "duckdb": Engine(lambda table: duckdb.connect().from_arrow(_arrow(table)), lambda frame: frame.df()),
}


def scored_by(engine, model, table, **options):
    frame = engine.given(table)
    result = fastclf.with_predictions(model, frame, **options)
    assert type(result) is type(frame)
    return engine.collected(result).reset_index(drop=True)


def check_own_scores(engine, name):
    model = fitted(name, tolerant=True)
    scored = scored_by(engine, model, UNTIDY, proba=hasattr(model, "predict_proba"))
    assert list(scored) == [*UNTIDY, *own_scores(model, UNTIDY)]
    assert sorted(scored.id) == list(range(N))
    assert_own_scores(scored, model, UNTIDY)


def check_bad_rows(engine, name):
    model = fitted(name)
    options = {"proba": hasattr(model, "predict_proba"), "on_error": "null"}
    scored = scored_by(engine, model, UNTIDY, **options).sort_values("id")
    assert scored.error.notna().tolist() == IS_BAD.tolist()
    assert scored[IS_BAD][list(own_scores(model, CLEAN))].isna().all(axis=None)
    assert_own_scores(scored[~IS_BAD], model, UNTIDY)
    assert scored.error[:3].tolist() == [
        "Column 'age' holds a missing value.",
        "Column 'town' holds a missing value.",
        "Column 'town' holds the unknown category 'Graz'.",
    ]


def check_counts(engine):
    counts = fastclf.check_input(fitted("two classes"), engine.given(UNTIDY))
    assert counts.columns == FEATURES
    assert counts.missing.tolist() == UNTIDY[FEATURES].isna().sum().tolist()
    assert counts.unknown.tolist() == [0, 0, (UNTIDY.town == "Graz").sum(), 0, 0]
    assert counts.examples == [[], [], ["Graz"], [], []]
