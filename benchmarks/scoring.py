"""Scores files with a logistic model, beside merely reading them and beside scripts that do the same job.

    python benchmarks/scoring.py [CASE ...] [--rows N ...] [--columns 32] [--folder PATH]

Each contender is a process of its own, timed from start to exit, with the files in the page cache.
The default sizes need 6 GB of disk, and the pandas script over 10 GB of memory.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

ROW_GROUP = 1 << 20  # what pyarrow and pandas write by default
TRAINING_ROWS = 50_000
PARTS = 2000


class Case(NamedTuple):
    format: str
    rows: tuple[int, ...]
    levels: tuple[int, ...] = ()  # of each text column, which takes the place of a numeric one
    in_parts: bool = False


CASES = {
    "parquet": Case("parquet", (2_000_000, 20_000_000)),
    "csv": Case("csv", (1_000_000,)),
    "categories": Case("parquet", (2_000_000,), levels=(3, 5, 12, 20, 50, 100, 200, 500)),
    "parquet-parts": Case("parquet", (1_000_000,), in_parts=True),
    "csv-parts": Case("csv", (1_000_000,), in_parts=True),
}

READ_WITH_PYARROW = {
    "parquet": """
import pyarrow.parquet as pq
for batch in pq.ParquetFile("rows.parquet", pre_buffer=False, buffer_size=1 << 20).iter_batches():
    pass
""",
    "csv": """
import pyarrow.csv
for batch in pyarrow.csv.open_csv("rows.csv"):
    pass
""",
}
PANDAS_AND_SKLEARN = """
import pickle, pandas as pd
with open("sklearn.pickle", "rb") as file:
    model = pickle.load(file)
rows = pd.read_{format}("rows.{format}")
proba = model.predict_proba(rows[model.feature_names_in_])
scores = dict(prediction=model.classes_[proba.argmax(axis=1)], proba_0=proba[:, 0], proba_1=proba[:, 1])
pd.DataFrame(dict(id=rows["id"], **scores)).to_parquet("pandas.parquet")
"""
# The model is written out as an expression, and nothing checks the cells.
POLARS = """
import json, polars as pl
with open("coefficients.json") as file:
    intercept, slopes, effects = json.load(file)
terms = [pl.col(name) * slope for name, slope in slopes.items()]
terms += [pl.col(name).replace_strict(levels, return_dtype=pl.Float64) for name, levels in effects.items()]
odds, p = (intercept + pl.sum_horizontal(terms)).exp(), pl.col("p")
rows = pl.scan_{format}("rows.{format}").select("id", p=1 / (1 + 1 / odds))
scores = rows.select("id", prediction=(p > 0.5).cast(pl.Int64), proba_0=1 - p, proba_1=p)
scores.sink_parquet("polars.parquet")
"""
PREDICT = "-m fastclf predict model.fastclf {data} -o {output}.parquet --proba --keep id"


def contenders(case: Case) -> dict[str, list[str]]:
    """The arguments of Python for each. The first is the one that the others are set against."""
    ours = PREDICT.format(data=f"rows.{case.format}", output="fastclf").split()
    if case.in_parts:
        in_parts = PREDICT.format(data="parts", output="parts").split()
        return {"`fastclf predict`, one file": ours, f"`fastclf predict`, {PARTS:,} parts": in_parts}
    return {
        "only reading, pyarrow": ["-c", READ_WITH_PYARROW[case.format]],
        "`fastclf predict`": ours,
        "pandas + scikit-learn": ["-c", PANDAS_AND_SKLEARN.format(format=case.format)],
        "Polars": ["-c", POLARS.format(format=case.format)],
    }


def features(rng: Any, n_rows: int, n_columns: int, levels: tuple[int, ...]) -> dict[str, Any]:
    import pyarrow as pa

    columns = {f"x{j}": rng.normal(size=n_rows) for j in range(n_columns - len(levels))}
    for j, count in enumerate(levels):
        words = pa.array([f"level {level}" for level in range(count)])
        columns[f"c{j}"] = words.take(rng.integers(0, count, n_rows))
    return columns


def _save_models(folder: Path, X: Any, rng: Any) -> None:
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    import fastclf

    numbers, words = X.filter(like="x"), list(X.filter(like="c"))
    slopes = rng.normal(0, 2 / numbers.shape[1] ** 0.5, numbers.shape[1])
    y = (numbers @ slopes + rng.logistic(size=len(X)) > 1).astype(int)
    ours = fastclf.LogisticRegression().fit(X, y)
    fastclf.save(ours, folder / "model.fastclf")
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    if words:
        encoder = make_column_transformer((OneHotEncoder(drop="first"), words), remainder="passthrough")
        theirs = make_pipeline(encoder, theirs)
    (folder / "sklearn.pickle").write_bytes(pickle.dumps(theirs.fit(X, y)))
    (folder / "coefficients.json").write_text(json.dumps(written_out(ours, X)))


def written_out(model: Any, X: Any) -> tuple[float, dict[str, float], dict[str, dict[str, float]]]:
    """The intercept, the slope of each number, and the effect of each level of each text column."""
    coef = dict(zip(model.terms_, model.coef_[0].tolist(), strict=True))
    slopes = {name: coef[name] for name in X.columns if name in coef}
    words = [name for name in X.columns if name not in slopes]
    effects = {
        name: {level: coef.get(f"{name}[{level}]", 0.0) for level in X[name].unique()} for name in words
    }
    return model.intercept_[0], slopes, effects


def prepare(folder: Path, case: Case, n_rows: int, n_columns: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    training = pa.table(features(rng, TRAINING_ROWS, n_columns, case.levels))
    _save_models(folder, training.to_pandas(), rng)
    schema = training.schema.insert(0, pa.field("id", pa.int64()))
    writer_for = pq.ParquetWriter if case.format == "parquet" else pyarrow.csv.CSVWriter
    (folder / "parts").mkdir()
    with writer_for(folder / f"rows.{case.format}", schema) as writer:
        for top in range(0, n_rows, ROW_GROUP):
            ids = np.arange(top, min(n_rows, top + ROW_GROUP))
            table = pa.table({"id": ids, **features(rng, len(ids), n_columns, case.levels)})
            writer.write_table(table)
            height = -(-n_rows // PARTS)
            for start in range(0, len(ids), height) if case.in_parts else ():
                with writer_for(folder / "parts" / f"{top + start:012}.{case.format}", schema) as part:
                    part.write_table(table[start : start + height])
    if hasattr(os, "sync"):  # or the first runs would share the disk and the cores with these writes
        os.sync()


def check(folder: Path) -> None:
    """Every contender that wrote scores wrote ours."""
    import numpy as np
    import pyarrow.parquet as pq

    for path in filter(Path.exists, (folder / f"{who}.parquet" for who in ("pandas", "polars", "parts"))):
        for name in ("id", "proba_1"):
            ours, theirs = (
                pq.read_table(file, columns=[name])[0] for file in (folder / "fastclf.parquet", path)
            )
            np.testing.assert_allclose(ours.cast("double"), theirs.cast("double"), rtol=0, atol=1e-8)


def environment() -> dict[str, str]:
    """pip compiled the peers' modules. A checkout's are compiled by the first run, unless this forbids it."""
    return os.environ | {"PYTHONDONTWRITEBYTECODE": ""}


def measure(arguments: list[str], folder: Path) -> tuple[float, float] | None:
    """Seconds and peak megabytes, or None if the process failed, as for lack of memory."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment()) as process:
        _, status, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return None if status else (time.perf_counter() - started, peak / 1e6)


def race(folder: Path, case: Case, repeats: int, label: str) -> None:
    first = None
    for program, arguments in contenders(case).items():
        runs = [measure(arguments, folder) for _ in range(1 + repeats)][1:]
        figures = "failed | |"
        if all(runs):
            seconds, peak = min(filter(None, runs))
            first = first or seconds
            figures = f"{seconds:.2f} | {seconds / first:.2f}x | {peak:,.0f} MB"
        print(f"| {label} | {program} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)} (default: all)")
    parser.add_argument("--rows", type=int, nargs="+", help="default: each case's own")
    parser.add_argument("--columns", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run counts")
    parser.add_argument("--folder", help="where to put the files for the time being")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"there is no case {min(unknown)!r}")

    print("| Case | Rows | Program | Seconds | Against the first | Peak memory |\n|---|--:|---|--:|--:|--:|")
    # A child's peak starts from its parent's size, so this process leaves all heavy work to another.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as worker:
        for name in options.cases or CASES:
            for n_rows in options.rows or CASES[name].rows:
                with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                    worker.submit(prepare, Path(folder), CASES[name], n_rows, options.columns).result()
                    race(Path(folder), CASES[name], options.repeats, f"{name} | {n_rows:,}")
                    worker.submit(check, Path(folder)).result()


if __name__ == "__main__":
    main()
