"""Checks that an installed fastclf is whole and works without extras. The argument is the checkout."""

import importlib.util
import sys
from pathlib import Path

import numpy as np

import fastclf


def modules(folder: Path) -> set[Path]:
    return {path.relative_to(folder) for path in folder.rglob("*.py")}


checkout, installed = Path(sys.argv[1]).resolve(), Path(fastclf.__file__).resolve().parent
assert installed != checkout / "fastclf", "fastclf was imported from the checkout"
expected = modules(checkout / "fastclf") | {"kernels" / path for path in modules(checkout / "kernels")}
assert modules(installed) == expected, f"not in both: {sorted(map(str, modules(installed) ^ expected))}"
assert (installed / "py.typed").exists()
for absent in ("sklearn", "kernels"):
    assert importlib.util.find_spec(absent) is None, f"{absent} was installed"

rng = np.random.default_rng(0)
X, queries, slopes = rng.normal(size=(5000, 16)), rng.normal(size=(100, 16)), np.linspace(-1, 1, 16)
y = rng.logistic(size=len(X)) < X @ slopes

nearest = np.argsort(((queries[:, None] - X) ** 2).sum(axis=2))[:, :5]
knn = fastclf.KNeighborsClassifier(5).fit(X, y)
assert np.array_equal(knn.kneighbors(queries)[1], nearest)
assert np.array_equal(knn.predict(queries), y[nearest].sum(axis=1) >= 3)

logistic = fastclf.LogisticRegression(penalty=None).fit(X, y)
design, probabilities = np.column_stack([np.ones(len(X)), X]), logistic.predict_proba(X)[:, 1]
hessian = design.T * (probabilities * (1 - probabilities)) @ design
assert np.abs(design.T @ (y - probabilities)).max() < 1e-6
assert np.allclose(logistic.summary().std_err, np.sqrt(np.linalg.inv(hessian).diagonal()), rtol=1e-6)

print(f"fastclf {fastclf.__version__}: {len(expected)} modules, and the main job gives the right answers")
