"""A first look: neighbours on iris, a logistic table, and a million predictions."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

import fastclf

DATA = Path(__file__).parent / "data"
print("The first run compiles the kernels that it needs. Later runs load them from disk.", flush=True)

print("\n1. Iris, by nearest neighbours\n")
iris = pd.read_csv(DATA / "iris.csv").sample(frac=1, random_state=0)
train, test = iris[:120], iris[120:]
knn = fastclf.KNeighborsClassifierCV().fit(train.drop(columns="species"), train["species"])
print(f"Leave-one-out on {len(train)} flowers chose k = {knn.n_neighbors_}. On the other {len(test)}:\n")
print(fastclf.evaluate(knn, test, test["species"]), flush=True)

print("\n2. Who meant to vote for Dole in 1996? (American National Election Studies)\n")
anes = pd.read_csv(DATA / "anes96.csv").rename(columns={"selfLR": "left_to_right", "educ": "education"})
voters = anes[["left_to_right", "age", "education", "income", "logpopul"]]
logistic = fastclf.LogisticRegression(penalty=None).fit(voters, anes["vote"].map({0: "Clinton", 1: "Dole"}))
print(logistic.summary(), flush=True)

print("\n3. Scoring a million rows, drawn at random from those tables\n")
rng = np.random.default_rng(0)
for name, model, table in [("logistic regression", logistic, voters), ("nearest neighbours", knn, iris)]:
    rows = rng.choice(table[model.feature_names_in_].to_numpy(float), 1_000_000)
    model.predict_proba(rows)  # so that compiling is not timed
    started = time.perf_counter()
    model.predict_proba(rows)
    seconds = time.perf_counter() - started
    print(f"{name:20} {seconds:6.3f} s {len(rows) / seconds:15,.0f} rows a second")
