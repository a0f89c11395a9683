"""A credit scorecard on made-up applicants: bins, signs that make sense, reasons, and SQL."""

import sqlite3

import numpy as np
import pandas as pd

import fastclf

rng, n = np.random.default_rng(0), 8000
applicants = pd.DataFrame(
    {
        "age": rng.integers(18, 75, n),
        "income": rng.lognormal(10.4, 0.5, n).round(-2),
        "late_payments": rng.poisson(0.6, n),
        "cards": rng.poisson(2, n),
        "home": rng.choice(["own", "rent", "family"], n),
    }
)
risk = 0.8 * (applicants.age <= 25) - applicants.income / 40_000 + 0.6 * applicants.late_payments - 2
risk += 0.4 * (applicants.home == "rent") - 0.08 * applicants.cards
defaulted = rng.logistic(size=n) < risk

model = fastclf.LogisticRegression(
    penalty=None,
    formula="cut(age, 25, 40, 60) + income + late_payments + cards + C(home, ref='own')",
    bounds={"income": (None, 0), "late_payments": (0, None), "cards": (0, None)},
    threshold=0.2,
).fit(applicants, defaulted)
print(model.summary())

scored = fastclf.with_predictions(model, applicants, proba=True, reasons=2)
print(scored[scored.prediction].head())

query = fastclf.to_sql(model, "applicants", dialect="sqlite", proba=True)
warehouse = sqlite3.connect(":memory:")
applicants.to_sql("applicants", warehouse)
from_sql = pd.read_sql(query, warehouse)
warehouse.close()
print(f"The query's scores differ by at most {abs(from_sql.proba_True - scored.proba_True).max():.0e}.")
