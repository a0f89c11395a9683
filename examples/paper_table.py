"""From a raw frame to a table for a paper: who expected to vote for Dole in 1996?"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import fastclf

voters = pd.read_csv(Path(__file__).parent / "data" / "anes96.csv")
voters = voters.assign(conservatism=voters["selfLR"] - 4, graduate=voters["educ"] >= 6)
vote = voters["vote"].map({0: "Clinton", 1: "Dole"})

formula = "conservatism * graduate + spline(age, 3) + income + log1p(popul)"
model = fastclf.LogisticRegression(penalty=None, formula=formula).fit(voters, vote)

# A spline's own coefficients say little, so the table leaves it to the test of the whole term.
odds = pd.DataFrame(model.summary().to_dict()).set_index("term")[1:]
columns = ["odds_ratio", "odds_ratio_low", "odds_ratio_high", "p_value"]
odds = odds.loc[~odds.index.str.startswith("spline"), columns]
print(odds.round(3), model.term_tests(), model.marginal_effects(voters), sep="\n\n")

figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
fastclf.plot.probability_curve(model, voters, vote, feature="age", ax=axes[0])
fastclf.plot.calibration(model, voters, vote, ax=axes[1]).set_title("On the training rows")
figure.savefig("paper_table.png")
print("\nSaved paper_table.png")
