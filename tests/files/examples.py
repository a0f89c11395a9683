"""One small fitted model of each estimator, on a table with every kind of column; and more on a messy one.

`python -m tests.files.examples` writes those that the present format's folder lacks, with their answers.
A file that is there is never written again: it stands for the files that users have.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import fastclf

FOLDER = Path(__file__).parent / "version-1"
LATEST_FOLDER = FOLDER.with_name("version-3")

ROWS = np.arange(36)
X = pd.DataFrame(
    {
        "dose": (ROWS * 7 % 36) / 4,
        "age": 20 + ROWS * 11 % 37,
        "smoker": ROWS % 5 < 2,
        "town": np.array(["Évry", "Köln", "Oslo"])[ROWS * ROWS % 7 % 3],
    }
)
QUERIES = X[::6].assign(dose=X.dose[::6] + 0.3)
TWO_CLASSES = np.where((ROWS * 13 % 8) + X.dose > 8, "yes", "no")
THREE_CLASSES = ROWS // 2 % 3
AMOUNTS = X.dose.to_numpy() ** 2 / 8 + ROWS % 4

EXAMPLES = {
    "NearestNeighbors": ({"n_neighbors": 2, "metric": "manhattan"}, None),
    "KNeighborsTransformer": ({"n_neighbors": 2}, None),
    "KNeighborsClassifier": ({"weights": "distance", "standardize": True}, TWO_CLASSES),
    "KNeighborsRegressor": ({"n_neighbors": 3}, np.column_stack([AMOUNTS, ROWS])),
    "KNeighborsClassifierCV": ({"n_neighbors": range(1, 6)}, THREE_CLASSES),
    "KNeighborsRegressorCV": ({"n_neighbors": (2, 4), "cv": 3}, AMOUNTS),
    "LogisticRegression": ({"C": np.inf, "class_weight": {"no": 1, "yes": 2}}, TWO_CLASSES),
    "LogisticRegressionCV": ({"Cs": np.array([0.1, 1.0]), "cv": 3, "standardize": True}, THREE_CLASSES),
    "LinearRegression": ({"degree": 2}, AMOUNTS),
    "Ridge": ({"alpha": 0.5, "standardize": True}, AMOUNTS),
    "RidgeCV": ({"alphas": [0.1, 10.0]}, np.column_stack([AMOUNTS, ROWS])),
    "RidgeClassifier": ({"class_weight": {0: 2.0, 1: 1.0, 2: 1.0}}, THREE_CLASSES),
}

MESSY = X.assign(
    age=X.age.mask(ROWS % 9 == 0),
    town=X.town.mask(ROWS == 7).mask(ROWS == 8, "Graz"),
    pair=[[row % 3, row % 4] for row in ROWS.tolist()],
)
MESSY_QUERIES = MESSY[::6].assign(town=["Oslo", None, "Graz", "New", "Köln", "Évry"])
IMPUTING = {"missing": "impute", "unknown": "average"}
MESSY_EXAMPLES = {
    "LogisticRegression-gaps": ({**IMPUTING, "min_level_count": 2, "threshold": 0.3}, TWO_CLASSES),
    "LogisticRegression-formula": (
        {**IMPUTING, "formula": "spline(dose, 3) + log(age) * C(town, ref='Oslo')", "covariance": "HC1"},
        TWO_CLASSES,
    ),
    "LinearRegression-dropped": ({"missing": "drop", "formula": "0 + smoker + I(dose^2):smoker"}, AMOUNTS),
    "KNeighborsClassifier-gaps": ({**IMPUTING, "standardize": True, "threshold": 0.3}, TWO_CLASSES),
    "NearestNeighbors-inner-product": ({**IMPUTING, "metric": "inner_product"}, None),
}
# Since format 3.
GROUPED_EXAMPLES = {
    "GroupedClassifier": (fastclf.LogisticRegression(), TWO_CLASSES),
    "GroupedRegressor": (fastclf.LinearRegression(), AMOUNTS),
}
LATER_EXAMPLES = {
    "LogisticRegression-scorecard": (
        {
            "formula": "cut(dose, 3, 6) + poly(age, 2) + I(dose > 4)",
            "bounds": {"dose": (0, 1)},
            "penalty_factor": {"age": 0.1},
        },
        TWO_CLASSES,
    ),
    "LinearRegression-robust": (
        {"covariance": "HC3", "formula": "spline(dose, knots=(3, 6)) + town"},
        AMOUNTS,
    ),
}
ALL_EXAMPLES = [*EXAMPLES, *MESSY_EXAMPLES, *GROUPED_EXAMPLES, *LATER_EXAMPLES, "KNeighborsRegressor-groups"]


def fitted(name):
    if name in GROUPED_EXAMPLES:
        model, y = GROUPED_EXAMPLES[name]
        return fastclf.fit_groups(model, X.drop(columns="town"), y, by="smoker")
    if name in LATER_EXAMPLES:
        parameters, y = LATER_EXAMPLES[name]
        return getattr(fastclf, name.partition("-")[0])(**parameters).fit(X, y)
    if name == "KNeighborsRegressor-groups":
        return fastclf.KNeighborsRegressor(2).fit(X, AMOUNTS, ids=ROWS.astype(str), by="town").remove([0, 6])
    if name in MESSY_EXAMPLES:
        parameters, y = MESSY_EXAMPLES[name]
        return getattr(fastclf, name.partition("-")[0])(**parameters).fit(MESSY, y)
    parameters, y = EXAMPLES[name]
    rows = X.drop(columns="smoker") if "degree" in parameters else X  # a flag is its own square
    return getattr(fastclf, name)(**parameters).fit(rows, y)


def answers(model):
    """All that the model says about the queries, as lists."""
    methods = ("predict", "predict_proba", "decision_function", "kneighbors")
    queries = QUERIES if model.missing == "raise" else MESSY_QUERIES
    found = {name: getattr(model, name)(queries) for name in methods if hasattr(model, name)}
    if hasattr(model, "summary"):
        found["std_err"] = np.nan_to_num(model.summary().std_err, nan=-1)
    return {name: np.asarray(value).tolist() for name, value in found.items()}


if __name__ == "__main__":
    LATEST_FOLDER.mkdir(exist_ok=True)
    for name in ALL_EXAMPLES:
        if not (path := LATEST_FOLDER / f"{name}.fastclf").exists():
            model = fitted(name)
            fastclf.save(model, path)
            path.with_suffix(".json").write_text(json.dumps(answers(model)) + "\n")
