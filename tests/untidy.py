"""A table with all that real ones hold: gaps, rare levels, a column of lists, and rows with no target."""

import numpy as np
import pandas as pd

N = 240
_rng = np.random.default_rng(0)
_numbers = _rng.normal(size=(N, 4))
_towns = _rng.choice(["Bern", "Oslo", "Riga"], N).astype(object)
_towns[[3, 100, 101, 230]] = ["Pisa", "Lyon", "Lyon", "Linz"]

CLEAN = pd.DataFrame(
    {"age": 40 + 9 * _numbers[:, 0], "town": _towns, "emb": list(_numbers[:, 1:3]), "noise": _numbers[:, 3]}
)
LABELS = pd.Series(np.where(2 * _numbers[:, 0] + 2 * _numbers[:, 1] + _rng.logistic(size=N) > 0, "yes", "no"))
GAPPED = CLEAN.assign(
    age=CLEAN.age.mask(np.arange(N) % 11 == 0), town=CLEAN.town.mask(np.arange(N) % 17 == 1)
)
SOME_LABELS = LABELS.mask(np.arange(N) % 23 == 2)
IS_COMPLETE = (GAPPED.notna().all(axis=1) & SOME_LABELS.notna()).to_numpy()
