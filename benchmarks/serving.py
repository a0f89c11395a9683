"""A neighbours model in a server: python -m benchmarks.serving [--scale 1]

It times single queries after `prepare`, after many changes, and under a mask. Run it with an empty
NUMBA_CACHE_DIR to see that no query compiles.
"""

import argparse
import gc
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from . import machine
from .data import Points

POINTS, CHANGES, HIDDEN_ROWS = Points(1_000_000, 128, 10_000), 100_000, 100
COMPARED_QUERIES, MASKED_BATCH = 300, 1000


def _seconds(call: Callable[[Any], Any], items: Any) -> np.ndarray:
    times = []
    for item in items:
        started = time.perf_counter()
        call(item)
        times.append(time.perf_counter() - started)
    return np.array(times)


def _compiled() -> int:
    from fastclf.kernels._runtime.compile import KERNELS

    return sum(len(kernel.by_signature) for kernel in KERNELS.values())


def _resident() -> int:
    gc.collect()
    machine.release_memory()
    return machine.peak_memory(reset=True) or 0


def _prepared(X: np.ndarray) -> Any:
    from fastclf import NearestNeighbors

    return NearestNeighbors(n_neighbors=10).fit(X).prepare()


def latency(scale: float = 1) -> dict[str, float]:
    X, _, queries = POINTS.load(scale)
    model = _prepared(X)
    kernels = _compiled()
    times = _seconds(model.kneighbors, queries[:, None])
    median, tail = np.quantile(times, [0.5, 0.999])
    return {
        "median, ms": 1e3 * median,
        "99.9th percentile over median": tail / median,
        "slowest, ms": 1e3 * times.max(),
        "kernels loaded or compiled": _compiled() - kernels,
    }


def churn(scale: float = 1) -> dict[str, float]:
    """Single additions and removals, in turn."""
    X, _, queries = POINTS.load(scale)
    rng, count = np.random.default_rng(1), round(CHANGES * min(scale, 1)) // 2
    added, removed = rng.standard_normal((count, 1, X.shape[1]), np.float32), rng.permutation(len(X))[:count]
    _prepared(X[: len(X) // 10])  # so that no figure counts the compiler's memory
    before, model = _resident(), _prepared(X)
    fresh_bytes = _resident() - before
    changes = _seconds(lambda at: model.partial_fit(added[at]).remove(removed[at]), range(count))
    changed_bytes, fresh = _resident() - before, _prepared(X)
    pairs = [
        [_seconds(each.kneighbors, [[query]])[0] for each in (model, fresh)]
        for query in queries[:COMPARED_QUERIES]
    ]
    changed, unchanged = np.median(pairs, axis=0)
    return {
        "one change, ms": 1e3 * changes.mean() / 2,
        "query over a fresh fit's": changed / unchanged,
        "memory over a fresh fit's": changed_bytes / max(1, fresh_bytes),
    }


def masks(scale: float = 1) -> dict[str, float]:
    """The mask hides each query's nearest rows."""
    X, _, queries = POINTS.load(scale)
    model, figures = _prepared(X), {}
    for name, batches in [
        ("one query", queries[:COMPARED_QUERIES, None]),
        ("a batch", [queries[:MASKED_BATCH]] * 5),
    ]:
        pairs = []
        for batch in batches:
            where = np.ones(len(X), bool)
            where[model.kneighbors(batch, HIDDEN_ROWS)[1]] = False
            pairs.append(
                _seconds(lambda mask, batch=batch: model.kneighbors(batch, where=mask), [where, None])
            )
        masked, unmasked = np.median(pairs, axis=0)
        figures[f"masked over unmasked, {name}"] = masked / unmasked
    return figures


def compiled_queries(scale: float = 1) -> dict[str, float]:
    """`backend.query` in a compiled loop, on one thread, against a Python loop over a prepared model."""
    import numba

    from fastclf import backend

    @numba.njit
    def each(index: Any, queries: np.ndarray) -> None:
        for at in range(len(queries)):
            backend.query(index, queries[at : at + 1], 10)

    figures = {}
    for points in (Points(300_000, 3, 1000), Points(100_000, 64, 1000)):
        X, _, queries = points.load(scale)
        model, index = _prepared(X), backend.build_index(X)
        compiled = _seconds(lambda rows, index=index: each(index, rows), [queries] * 3).min()
        figures[f"Python loop over compiled, {points}"] = (
            _seconds(model.kneighbors, queries[:, None]).sum() / compiled
        )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiply the rows by this")
    scale = parser.parse_args().scale
    print(machine.processor())
    for measure in (latency, churn, masks, compiled_queries):
        for name, value in measure(scale).items():
            print(f"{value:10.2f}  {name}", flush=True)


if __name__ == "__main__":
    main()
