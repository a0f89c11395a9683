"""How do the hours that a student studies bear on passing? The 60 students are simulated."""

import numpy as np
import pandas as pd

import fastclf

rng = np.random.default_rng(0)
students = pd.DataFrame({"hours": rng.uniform(0.5, 5.5, 60).round(1)})
students["result"] = np.where(rng.logistic(size=60) < 1.5 * students["hours"] - 4, "pass", "fail")

model = fastclf.LogisticRegression(penalty=None).fit(students[["hours"]], students["result"])
summary = model.summary()
print(summary)

intercept, slope = summary.coef
print(f"\nEach hour multiplies the odds of passing by {summary.odds_ratio[1]:.1f}.")
print(f"Passing becomes more likely than failing at {-intercept / slope:.1f} hours.")

fastclf.plot.probability_curve(model, students, students["result"]).figure.savefig("hours_studied.png")
print("Saved hours_studied.png")
