"""Choose k on 80% of the iris flowers, and judge it on the other 20%."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import fastclf

iris = pd.read_csv(Path(__file__).parent / "data" / "iris.csv")
test = iris.groupby("species").sample(frac=0.2, random_state=0)
train = iris.drop(test.index)

model = fastclf.KNeighborsClassifierCV().fit(train.drop(columns="species"), train["species"])
print(f"Leave-one-out chose k = {model.n_neighbors_}.\n")
report = fastclf.evaluate(model, test, test["species"])  # columns are matched by name
print(report)

petals = fastclf.KNeighborsClassifier(model.n_neighbors_)
petals.fit(train[["petal_length", "petal_width"]], train["species"])

figure, axes = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")
fastclf.plot.error_against_k(model, ax=axes[0])
fastclf.plot.confusion_matrix(model, test, test["species"], ax=axes[1])
fastclf.plot.decision_regions(petals, train, train["species"], ax=axes[2]).set_title("From the petals alone")
figure.savefig("iris.png")
print("\nSaved iris.png")
