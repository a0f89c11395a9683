"""Least squares is pulled by rows that are far on the correct side. Logistic regression ignores them."""

import matplotlib.pyplot as plt
import numpy as np

import fastclf

rng = np.random.default_rng(0)
y = np.repeat([0, 1], 100)
X = rng.normal(size=(200, 2)) + np.outer(y, [3, 1])
X_far, y_far = np.vstack([X, rng.normal([16, -7], size=(40, 2))]), np.append(y, [1] * 40)

models = {
    "least squares": fastclf.RidgeClassifier(alpha=0),
    "logistic regression": fastclf.LogisticRegression(penalty=None),
}
errors = {}
figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
print("Error rate on the ordinary rows, when fitted without and with the far ones:")
for (name, model), ax in zip(models.items(), axes, strict=True):
    errors[name] = [fastclf.evaluate(model.fit(*rows), X, y).error_rate for rows in [(X, y), (X_far, y_far)]]
    print(f"  {name:20} {errors[name][0]:.3f}  {errors[name][1]:.3f}")
    fastclf.plot.decision_regions(model, X_far, y_far, ax=ax).set_title(name)
figure.savefig("outliers.png")
print("Saved outliers.png")
