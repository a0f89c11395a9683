"""`fastclf neighbors`."""

import argparse
from typing import Any

import numpy as np
import pyarrow as pa

from fastclf._io.model_file import read_model

from .pipeline import ScoringTask, score_table


def run(options: argparse.Namespace) -> None:
    model = read_model(options.model).model
    if not hasattr(model, "kneighbors"):
        raise ValueError(
            f"{options.model} holds a {type(model).__name__}, which has no rows to search. "
            "Make one that has with 'fastclf fit --model neighbors'."
        )
    n_stored = model.n_samples_fit_
    k = options.k or min(n_stored, getattr(model, "n_neighbors_", model.n_neighbors))
    if k > n_stored:
        raise ValueError(f"-k {k} is more than the {n_stored:,} rows that {options.model} holds.")
    names = pa.array(model.ids_) if hasattr(model, "ids_") else None

    def nearest(X: Any) -> dict[str, Any]:
        distances, rows = model.kneighbors(X, k)
        is_empty = rows.ravel() < 0  # where a group has too few rows
        found = pa.array(rows.ravel(), pa.int64(), is_empty)
        return {
            "rank": pa.array(np.tile(np.arange(1, k + 1), len(rows))),
            "neighbor": found if names is None else names.take(found),
            "distance": pa.array(distances.ravel(), mask=is_empty),
        }

    score_table(options, model, ScoringTask(nearest, "have no neighbours", 3 * k, k))
