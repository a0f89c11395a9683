"""Scores Parquet files with a logistic model, beside merely reading them and beside pandas with scikit-learn.

    python benchmarks/scoring.py [--rows 2000000 20000000] [--columns 32] [--folder PATH]

Each contender is a process of its own, timed from start to exit, with the file in the page cache.
The default sizes need 6 GB of disk, and the pandas script over 10 GB of memory.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROW_GROUP = 1 << 20  # what pyarrow and pandas write by default
TRAINING_ROWS = 50_000

READ_WITH_PYARROW = """
import pyarrow.parquet as pq
for batch in pq.ParquetFile("rows.parquet", pre_buffer=False, buffer_size=1 << 20).iter_batches():
    pass
"""
READ_WITH_DUCKDB = """
import duckdb
duckdb.execute("SET disable_parquet_prefetching = true; SET enable_progress_bar = false")
for batch in duckdb.sql("FROM 'rows.parquet'").to_arrow_reader(1 << 15):
    pass
"""
PANDAS_AND_SKLEARN = """
import pickle, pandas as pd
with open("sklearn.pickle", "rb") as file:
    model = pickle.load(file)
rows = pd.read_parquet("rows.parquet")
proba = model.predict_proba(rows[model.feature_names_in_])
scores = {"prediction": model.classes_[proba.argmax(axis=1)], "proba_0": proba[:, 0], "proba_1": proba[:, 1]}
pd.DataFrame({"id": rows["id"], **scores}).to_parquet("theirs.parquet")
"""
PREDICT = "-m fastclf predict model.fastclf rows.parquet -o ours.parquet --proba --keep id"
CONTENDERS = {
    "only reading, pyarrow": ["-c", READ_WITH_PYARROW],
    "only reading, DuckDB": ["-c", READ_WITH_DUCKDB],
    "`fastclf predict`": PREDICT.split(),
    "pandas + scikit-learn": ["-c", PANDAS_AND_SKLEARN],
}


def prepare(folder: Path, n_rows: int, n_columns: int) -> None:
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq
    from sklearn.linear_model import LogisticRegression

    import fastclf

    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(n_columns)]
    X = pd.DataFrame(rng.normal(size=(TRAINING_ROWS, n_columns)), columns=names)
    y = (X @ rng.normal(0, 2 / n_columns**0.5, n_columns) + rng.logistic(size=len(X)) > 1).astype(int)
    fastclf.save(fastclf.LogisticRegression().fit(X, y), folder / "model.fastclf")
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    (folder / "sklearn.pickle").write_bytes(pickle.dumps(theirs))
    schema = pa.schema({"id": pa.int64(), **dict.fromkeys(names, pa.float64())})
    with pq.ParquetWriter(folder / "rows.parquet", schema) as writer:
        for top in range(0, n_rows, ROW_GROUP):
            ids = np.arange(top, min(n_rows, top + ROW_GROUP))
            writer.write_table(pa.table([ids, *rng.normal(size=(n_columns, len(ids)))], schema=schema))


def check(folder: Path) -> None:
    import numpy as np
    import pyarrow.parquet as pq

    for name in ("id", "proba_1"):
        ours, theirs = (
            pq.read_table(folder / f"{who}.parquet", columns=[name])[0] for who in ("ours", "theirs")
        )
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-8)


def measure(arguments: list[str], folder: Path) -> tuple[float, float] | None:
    """Seconds and peak megabytes, or None if the process failed, as for lack of memory."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], cwd=folder) as process:
        _, status, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return None if status else (time.perf_counter() - started, peak / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--columns", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run counts")
    parser.add_argument("--folder", help="where to put the files for the time being")
    options = parser.parse_args()

    print("| Rows | Program | Seconds | Against the faster read | Peak memory |\n|--:|---|--:|--:|--:|")
    # A child's peak starts from its parent's size, so this process leaves all heavy work to another.
    worker = ProcessPoolExecutor(1, max_tasks_per_child=1)
    with worker, tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        for n_rows in options.rows:
            worker.submit(prepare, folder, n_rows, options.columns).result()
            best = {}
            for program, arguments in CONTENDERS.items():
                runs = [measure(arguments, folder) for _ in range(1 + options.repeats)][1:]
                if all(runs):
                    best[program] = min(filter(None, runs))
            if best.keys() == CONTENDERS.keys():
                worker.submit(check, folder).result()
            reading = min(seconds for program, (seconds, _) in best.items() if program.startswith("only"))
            for program in CONTENDERS:
                figures = "failed | |"
                if program in best:
                    seconds, peak = best[program]
                    figures = f"{seconds:.2f} | {seconds / reading:.2f}x | {peak:,.0f} MB"
                print(f"| {n_rows:,} | {program} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
