"""Doubles the columns or the classes of a logistic fit again and again, across every change of method."""

import itertools
import math
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .data import Observations, SparseObservations

MOST_GAIN, MOST_LOSS = 2, 10  # how many times quicker, or slower, one doubling may make a fit
MAX_RUNS, ENOUGH_SECONDS = 5, 0.3


class Series(NamedTuple):
    """One of `columns` and `classes` has several values."""

    rows: int
    columns: tuple[int, ...]
    classes: tuple[int, ...]
    parameters: dict[str, Any]
    entries: int | None = None  # in each row, if X is sparse

    def __str__(self) -> str:
        held = f"classes={self.classes[0]}" if len(self.columns) > 1 else f"columns={self.columns[0]}"
        options = [f"{name}={value:g}" for name, value in self.parameters.items()]
        return " ".join([f"doubling rows={self.rows}", held, *options, *["sparse"] * bool(self.entries)])


def _doublings(first: int, count: int) -> tuple[int, ...]:
    return tuple(first << step for step in range(count))


SERIES = (
    Series(200, _doublings(119, 7), (2,), {}),
    Series(1000, _doublings(238, 7), (2,), {}),
    Series(1000, _doublings(238, 6), (5,), {}),
    Series(5000, _doublings(119, 6), (2,), {}),
    Series(5000, _doublings(25, 6), (10,), {}),
    Series(5000, (100,), _doublings(2, 6), {}),
    Series(5000, _doublings(238, 6), (2,), {}, entries=20),
    Series(5000, (400,), _doublings(2, 6), {}, entries=20),
    Series(50, _doublings(150, 6), (3,), {"C": math.inf}),
    Series(100, _doublings(75, 7), (2,), {"C": 100, "l1_ratio": 0.5}),
    Series(200, _doublings(75, 6), (3,), {"C": 1e4, "l1_ratio": 0.5}),
    Series(1000, _doublings(119, 7), (2,), {"C": 0.1, "l1_ratio": 1}),
    Series(1000, (200,), _doublings(2, 5), {"C": 0.1, "l1_ratio": 1}),
)


def _seconds(series: Series, columns: int, classes: int, scale: float) -> float:
    """The best of a few fits. The first may compile, so it is never the only one."""
    from fastclf import LogisticRegression

    rng, entries = np.random.default_rng(0), series.entries
    source = (
        SparseObservations(series.rows, columns, entries) if entries else Observations(series.rows, columns)
    )
    X = source.load(scale).X
    scores = X @ rng.normal(0, 2 / math.sqrt(entries or columns), (columns, classes))
    y, runs = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), list[float]()
    with warnings.catch_warnings(action="ignore"):  # that the classes are separated
        while len(runs) < 2 or (len(runs) < MAX_RUNS and sum(runs[1:]) < ENOUGH_SECONDS):
            started = time.perf_counter()
            LogisticRegression(**series.parameters).fit(X, y)
            runs.append(time.perf_counter() - started)
    return min(runs)


def measure(series: Series, scale: float) -> dict[int, float]:
    """The seconds at each count of what the series doubles."""
    return {
        columns if len(series.columns) > 1 else classes: _seconds(series, columns, classes, scale)
        for columns, classes in itertools.product(series.columns, series.classes)
    }


def cliffs(seconds: dict[int, float]) -> Iterator[str]:
    for (count, before), (doubled, after) in itertools.pairwise(seconds.items()):
        if after * MOST_GAIN < before:
            yield f"CLIFF: {doubled} is {before / after:.1f}x quicker than {count}"
        elif after > before * MOST_LOSS:
            yield f"CLIFF: {doubled} is {after / before:.1f}x slower than {count}"
