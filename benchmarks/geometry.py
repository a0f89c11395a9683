"""Sources whose rows lie near few dimensions: places on the globe, and leading principal components."""

import math
from dataclasses import dataclass

import numpy as np

from .data import Data, Public, count_text, scaled_rows

TOWNS = 500
TOWN_RADIANS = 0.005  # about 30 km


@dataclass(frozen=True)
class Places:
    """Latitude and longitude in radians, around towns whose sizes fall with their rank."""

    rows: int
    queries: int

    def load(self, scale: float) -> Data:
        rng, rows = np.random.default_rng(0), scaled_rows(self.rows, scale)
        count, sizes = rows + math.ceil(self.queries * min(scale, 1)), 1 / np.arange(1, TOWNS + 1)
        towns = rng.uniform([-1, -3], [1.2, 3], (TOWNS, 2))
        places = rng.normal(towns[rng.choice(TOWNS, count, p=sizes / sizes.sum())], TOWN_RADIANS)
        return Data(places[:rows], None, places[rows:])

    def __str__(self) -> str:
        return f"{count_text(self.rows)} clustered places, {count_text(self.queries)} queries"


@dataclass(frozen=True)
class Components:
    """The rows of another source, on their leading principal components."""

    source: Public
    count: int

    def load(self, scale: float) -> Data:
        X = self.source.load(scale).X
        X -= X.mean(axis=0)
        return Data(X @ np.linalg.eigh(X.T @ X)[1][:, : -self.count - 1 : -1].copy())

    def __str__(self) -> str:
        return f"{self.source} on {self.count} components"
