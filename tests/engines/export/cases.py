"""Fitted models with awkward rows to score, and the check that an export agrees with each."""

import functools
import warnings

import numpy as np
import pyarrow as pa

import fastclf
from fastclf import LinearRegression, LogisticRegression, Ridge, RidgeClassifier

HOSTILE = "O'Hare\"; --"
TOWNS = ["Oslo", "New York", "München", HOSTILE, "back\\slash %s ${env:HOME} {0}", "007", "7"]
LATER_TOWNS = [
    "OSLO",
    " oslo ",
    "New\u00a0York",
    "new  york",
    "MÜNCHEN",
    "Mu\u0308nchen",
    "\ufeffOslo",
    "7.0",
]
LATER_TOWNS += ["Turku", "07", "", " ", None]
LENIENT = {"missing": "impute", "unknown": "average"}
LABELS = np.array(["no", "it's", "yes"])

MODELS = {
    "strict": (LogisticRegression(), 2),
    "gaps": (LogisticRegression(missing="impute"), 2),
    "lenient": (LogisticRegression(standardize=True, **LENIENT), 2),
    "classes": (LogisticRegression(**LENIENT), 3),
    "pooled": (LogisticRegression(min_level_count=40, **LENIENT), 2),
    "threshold": (LogisticRegression(threshold=0.3, fit_intercept=False, unknown="average"), 2),
    "lasso": (LogisticRegression(l1_ratio=1, C=0.02), 2),
    "degree": (LogisticRegression(degree=2, standardize=True, **LENIENT), 2),
    "cubic": (LinearRegression(degree=3, formula=None, unknown="average"), 0),
    "crossed": (
        LogisticRegression(formula="town * C(grade) + smokes * town + age:town:C(grade)", **LENIENT),
        3,
    ),
    "functions": (
        LogisticRegression(
            formula="log(age) + sqrt(age):smokes + log1p(dose) + exp(-age / 10) + I(dose^2 / age)"
            f" + I(age^0.5) + I(dose^-1) + I((1 + 2) * `{HOSTILE}`)",
            standardize=True,
            missing="impute",
        ),
        2,
    ),
    "splines": (LogisticRegression(formula="spline(age, 4) * smokes + spline(dose, 1):town", **LENIENT), 2),
    "bases": (
        LogisticRegression(
            formula="cut(age, 40, 60):town + poly(age, 3) + I(dose>=4) * smokes + spline(dose, knots=(3, 5))",
            bounds={"smokes": (0.5, None)},
            penalty_factor={"poly(age, 3)": 1e-3},
            **LENIENT,
        ),
        2,
    ),
    "regression": (LinearRegression(**LENIENT), 0),
    "outputs": (Ridge(**LENIENT), -2),
    "ridge-classes": (RidgeClassifier(**LENIENT), 3),
}


def table(rng, n, gaps):
    def holed(values):
        return pa.array(values, mask=rng.random(n) < gaps)

    return {
        "age": holed(rng.uniform(20, 80, n)),
        "dose": holed(rng.integers(1, 9, n)),
        HOSTILE: holed(rng.normal(size=n).astype(np.float32)),
        "smokes": holed(rng.random(n) < 0.4),
        "town": holed(rng.choice(TOWNS, n, p=[0.3, 0.2, 0.2, 0.1, 0.1, 0.05, 0.05])),
        "grade": pa.array(rng.integers(1, 4, n)),
    }


@functools.cache
def later_rows():
    """Ordinary rows, then each kind of odd cell in a row of its own."""
    rng = np.random.default_rng(1)
    odd = {
        "age": [None, np.nan, np.inf, -np.inf, 1e200, 0.0, -5.0, 5.0, 150.0, 1e5, -1e5, 1e-320, 40.0, 60.0],
        "dose": [None, 0, -1, -3],
        "smokes": [None],
        "town": LATER_TOWNS,
        "grade": [None, 9],
    }
    first = pa.table(table(rng, 40, 0.05))
    plain = pa.table(table(rng, 1, 0)).to_pylist()[0]
    rows = [plain | {name: value} for name, values in odd.items() for value in values]
    both = pa.concat_tables([first, pa.Table.from_pylist(rows, first.schema)])
    return both.append_column("id", pa.array(range(len(both))))


@functools.cache
def fitted(name):
    template, classes = MODELS[name]
    rng = np.random.default_rng(0)
    columns = table(rng, 600, 0.1 if template.missing == "impute" else 0)
    columns["grade"] = columns["grade"].dictionary_encode()
    if name == "cubic":
        columns = {key: columns[key] for key in ("age", "dose", "grade")}
    signal = columns["age"].fill_null(50).to_numpy() / 15 + rng.logistic(size=600)
    y = LABELS[np.digitize(signal, [3.3, 4.5][: classes - 1])] if classes > 0 else signal
    with warnings.catch_warnings(action="ignore", category=fastclf.CollinearityWarning):
        model = type(template)(**template.get_params())
        return model.fit(pa.table(columns), np.column_stack([y, -(y**2)]) if classes < 0 else y)


@functools.cache
def expected(name):
    """Row by row: (prediction, probabilities), or None where the model refuses."""
    model, answers = fitted(name), []
    for row in later_rows().to_pylist():
        try:
            answers.append((model.predict(row)[0], model.predict_proba(row)[0] if has_proba(name) else []))
        except ValueError:
            answers.append(None)
    return answers


def has_proba(name):
    return hasattr(MODELS[name][0], "predict_proba")


def sql_for(name, dialect, table="later"):
    return fastclf.to_sql(fitted(name), table, dialect=dialect, keep=["id"], proba=has_proba(name))


def assert_agrees(name, rows):
    """`rows` are (id, predictions..., probabilities...), with None for null."""
    answers = expected(name)
    assert sorted(row[0] for row in rows) == list(range(len(answers)))
    assert sum(answer is not None for answer in answers) > len(answers) / 3
    for position, *values in rows:
        where = f"{name}: {later_rows().slice(position, 1).to_pylist()}"
        if answers[position] is None:
            assert values == [None] * len(values), where
            continue
        prediction, probabilities = answers[position]
        if isinstance(prediction, str):
            assert values.pop(0) == prediction, where
            np.testing.assert_allclose(
                np.array(values, float), probabilities, rtol=0, atol=1e-9, err_msg=where
            )
        else:
            np.testing.assert_allclose(
                np.array(values, float), np.ravel(prediction), rtol=1e-9, err_msg=where
            )
