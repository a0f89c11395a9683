"""Distances treat all columns alike, so one in large units, or a few of noise, can ruin kNN."""

from pathlib import Path

import numpy as np
import pandas as pd

import fastclf

X = pd.read_csv(Path(__file__).parent / "data" / "iris.csv")
y = X.pop("species")
stretched = X.assign(sepal_width=X["sepal_width"] * 10_000)
noisy = X.join(pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 20))).add_prefix("noise"))

plain, scaled = fastclf.KNeighborsClassifier(), fastclf.KNeighborsClassifier(standardize=True)
errors = {}
for name, model, table in [
    ("as measured, in centimetres", plain, X),
    ("sepal width in micrometres", plain, stretched),
    ("the same, standardized", scaled, stretched),
    ("with 20 columns of noise", scaled, noisy),
]:
    errors[name] = fastclf.cross_validation_error(model, table, y).validation_error
    print(f"{name:30} error rate {errors[name]:.3f}")

selection = fastclf.select_features(scaled, noisy, y)
print(f"\nForward selection keeps {selection.features}.\n")
print(selection.table)
