"""A table with categories, gaps and rare levels, fitted, saved and scored with no preparation."""

from pathlib import Path

import numpy as np
import pandas as pd

import fastclf

voters = pd.read_csv(Path(__file__).parent / "data" / "anes96.csv")
parties = ["strong Dem", "weak Dem", "lean Dem", "independent", "lean Rep", "weak Rep", "strong Rep"]
X = voters[["age", "selfLR"]].assign(
    party=np.take(parties, voters["PID"]), income="bracket " + voters["income"].astype(str)
)
X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)  # the survey has no gaps, so make some
y = voters["vote"].map({0: "Clinton", 1: "Dole"})

# The file is sorted by income, so the last rows hold brackets that the fit never sees.
model = fastclf.LogisticRegression(missing="impute", unknown="average", min_level_count=40)
fastclf.save(model.fit(X[:750], y[:750]), "vote.fastclf")

model = fastclf.load("vote.fastclf")
print("Income levels:", model.categories_["income"], "\n")
report = fastclf.evaluate(model, X[750:], y[750:])
print(report)
newcomer = {"age": None, "selfLR": 6, "party": "Reform", "income": "bracket 20"}
print(f"\nThe chance that {newcomer} votes for Dole is {model.predict_proba(newcomer)[0, 1]:.2f}.")
