"""The manual's figures that are no part of the race. Each is measured in a process of its own.

    python -m benchmarks.figures [NAME ...]

`mapped` needs 4 GB of disk, and `hnswlib` that package. Memory is measured on Linux only.
"""

import argparse
import functools
import multiprocessing
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from . import machine
from .data import Observations
from .suite.latency import MODULES, OneRow
from .workloads import WORKLOADS

MAPPED_BLOCKS, MAPPED_BLOCK_ROWS = 50, 100_000
BLAS_REST_SECONDS = 0.3  # longer than OpenBLAS's threads spin


def _least(run: Callable[[], Any], repeat: int, before: Callable[[], Any] = lambda: None) -> float:
    run()
    return min(timeit.repeat(run, before, number=1, repeat=repeat))


def _rest() -> None:
    time.sleep(BLAS_REST_SECONDS)


def one_row() -> None:
    for model in MODULES:
        for library in ("fastclf", "scikit-learn"):
            case = OneRow()
            case.setup(model, library)
            seconds = _least(functools.partial(case.time_predict, model, library), 1000)
            print(f"One row, {model}, {library}: {seconds * 1e6:.0f} µs")


def few_queries(library: str) -> None:
    X, Q = np.split(np.random.default_rng(0).standard_normal((100_100, 32), np.float32), [100_000])

    def search(count: int) -> Any:
        if library == "fastclf":
            from fastclf import NearestNeighbors

            return NearestNeighbors(n_neighbors=10).fit(X).kneighbors(Q[:count])
        import faiss

        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return index.search(Q[:count], 10)

    for count in (1, 13, 100):
        print(
            f"Fit and {count} queries, {library}: {_least(functools.partial(search, count), 50) * 1e3:.1f} ms"
        )


def after_a_product() -> None:
    from fastclf import LogisticRegression

    (X, y, _), square = Observations(100_000, 20).load(1), np.ones((500, 500))
    for label, before in {"after another": lambda: None, "after a product": lambda: square @ square}.items():
        times = [_least(lambda: LogisticRegression().fit(X, y), 1, before) for _ in range(9)]
        print(f"A logistic fit {label}: {np.median(times) * 1e3:.0f} ms")


def wide_fits() -> None:
    from sklearn import linear_model

    import fastclf

    for shape in ((200, 8000), (1000, 20_000), (3000, 3000)):
        X, y, _ = Observations(*shape).load(1)
        models = ours, theirs = fastclf.LogisticRegression(), linear_model.LogisticRegression()
        seconds = [_least(functools.partial(model.fit, X, y), 3, _rest) for model in models]
        error = np.linalg.norm(theirs.coef_ - ours.coef_) / np.linalg.norm(ours.coef_)
        print(
            f"L2 on {shape}: {seconds[0]:.2f} s; scikit-learn {seconds[1]:.2f} s, slopes off by {error:.0%}"
        )


def many_levels(name: str, queries: int) -> None:
    import pandas as pd

    import fastclf

    rng, n, levels = np.random.default_rng(0), 200_000, 20_000
    frame = pd.DataFrame(rng.normal(size=(n, 8))).add_prefix("x")
    frame["kind"] = pd.Categorical.from_codes(rng.permutation(n) % levels, [f"k{i}" for i in range(levels)])
    getattr(fastclf, name)().fit(frame, (frame["x0"] + rng.logistic(size=n) > 0) * 1).predict(frame[:queries])
    print(f"{name} with {levels:,} levels: {(machine.peak_memory() or np.nan) / 1e6:,.0f} MB")


def mapped() -> None:
    from fastclf import NearestNeighbors

    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows")
        with path.open("wb") as file:
            for _ in range(MAPPED_BLOCKS):
                rng.standard_normal((MAPPED_BLOCK_ROWS, 384), np.float32).astype(np.float16).tofile(file)
        X = np.memmap(path, np.float16, "r").reshape(-1, 384)
        NearestNeighbors(copy=False).fit(X).kneighbors(rng.standard_normal((1000, 384), np.float32))
        own = (machine.peak_memory() or np.nan) - X.nbytes  # `fit` has read every page of the file
        print(f"1,000 queries in a mapped float16 file of {X.shape}: {own / 1e9:.2f} GB")
        del X  # Windows cannot delete a file that is mapped


def break_even() -> None:
    import hnswlib

    from fastclf import NearestNeighbors

    X, _, Q = WORKLOADS["cos-embed"].job.source.load(1)
    exact = NearestNeighbors(n_neighbors=10, metric="cosine").fit(X)
    ours, truth = _least(lambda: exact.kneighbors(Q), 3), exact.kneighbors(Q, return_distance=False)
    index = hnswlib.Index("cosine", X.shape[1])
    index.init_index(len(X), M=16, ef_construction=100)
    building = timeit.timeit(lambda: index.add_items(X), number=1)
    print(f"{len(Q):,} queries: {ours:.2f} s. hnswlib builds for {building:.0f} s")
    for ef in (10, 20, 40, 80):
        index.set_ef(ef)
        theirs, found = _least(lambda: index.knn_query(Q, 10), 3), index.knn_query(Q, 10)[0]
        recall = (found[:, :, None] == truth[:, None]).any(axis=2).mean()
        even = f"after {building / (ours - theirs) * len(Q):,.0f} queries" if theirs < ours else "never"
        print(f"ef={ef}: finds {recall:.0%} in {theirs:.2f} s, and is quicker in all {even}")


FIGURES: dict[str, list[tuple[Any, ...]]] = {
    "small-calls": [(one_row,), (few_queries, "fastclf"), (few_queries, "FAISS"), (after_a_product,)],
    "wide-fits": [(wide_fits,)],
    "levels": [
        (many_levels, "LogisticRegression", 200_000),
        (many_levels, "Ridge", 200_000),
        (many_levels, "KNeighborsClassifier", 10_000),
    ],
    "mapped": [(mapped,)],
    "hnswlib": [(break_even,)],
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.figures", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(FIGURES)} (default: all)")
    names = parser.parse_args().names or list(FIGURES)
    if unknown := set(names) - FIGURES.keys():
        parser.error(f"there is no figure {min(unknown)!r}")
    print(machine.processor(), flush=True)
    for call in (call for name in names for call in FIGURES[name]):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            worker.submit(*call).result()


if __name__ == "__main__":
    machine.restart_with_best_blas()
    main()
