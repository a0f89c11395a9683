"""With 21 noisy points, a higher degree always fits better, and soon predicts worse."""

import matplotlib.pyplot as plt
import numpy as np

import fastclf

X = np.linspace(0, 1, 21)[:, None]
y = np.sin(2 * np.pi * X[:, 0]) + np.random.default_rng(0).normal(0, 0.25, 21)

models = {f"degree {degree}": fastclf.LinearRegression(degree=degree) for degree in (1, 2, 3, 5, 9, 14)}
selection = fastclf.select_model(models, X, y, cv="loo")
print(selection.table)

fine = np.linspace(0, 1, 500)[:, None]
figure, ax = plt.subplots(layout="constrained")
ax.scatter(X, y, color="black", zorder=3)
for degree in (1, selection.model.degree, 14, 20):
    ax.plot(fine, fastclf.LinearRegression(degree=degree).fit(X, y).predict(fine), label=f"degree {degree}")
ax.set(xlabel="x", ylabel="y", ylim=(-2.5, 2.5))
ax.legend()
figure.savefig("polynomial_overfitting.png")
print("\nSaved polynomial_overfitting.png")
