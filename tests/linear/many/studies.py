"""Tables and models for the tests of many fits."""

import warnings

import numpy as np
import pandas as pd

from fastclf import LinearRegression, LogisticRegression

MODELS = {
    "likelihood": LogisticRegression(penalty=None),
    "ridge": LogisticRegression(C=0.5, standardize=True),
    "robust": LogisticRegression(penalty=None, covariance="HC1", formula="x + far + town + x:town"),
    "survey": LogisticRegression(C=9, covariance="sampling", fit_intercept=False, formula="x + town"),
    "lasso": LogisticRegression(l1_ratio=1, C=0.5, standardize=True),
    "firth": LogisticRegression(firth=True),
    "balanced": LogisticRegression(penalty=None, class_weight="balanced"),
    "line": LinearRegression(),
    "robust line": LinearRegression(covariance="HC0"),
    "leveraged line": LinearRegression(covariance="HC3", formula="x + far"),
}


def table(rng, n, model):
    X = pd.DataFrame(
        {"x": rng.normal(size=n), "far": rng.normal(1e6, 3, n), "town": rng.choice(list("abc"), n)}
    )
    signal = X.x + (X.far - 1e6) / 6 + rng.logistic(size=n)
    return X, signal.to_numpy() if isinstance(model, LinearRegression) else np.where(signal > 0, "yes", "no")


def alone(model, *arguments, **changes):
    with warnings.catch_warnings(action="ignore"):
        return type(model)(**model.get_params() | changes).fit(*arguments)


def statistic(summary):
    return summary.t if hasattr(summary, "t") else summary.z
