"""Table 4.2 of The Elements of Statistical Learning, from a CSV of its South African heart disease data.

The data (Rousseauw et al., 1983) is not in this repository. Download it from the book's website:
https://hastie.su.domains/ElemStatLearn/datasets/SAheart.data
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

import fastclf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv", help="the path of SAheart.data")
heart = pd.read_csv(parser.parse_args().csv)

columns = ["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]
model = fastclf.LogisticRegression(penalty=None).fit(heart[columns], heart["chd"])
print(model.summary())
print()
print(fastclf.cross_validation_error(model, heart[columns], heart["chd"], cv=10))

figure, axes = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")
fastclf.plot.coefficients(model, ax=axes[0])
fastclf.plot.probability_curve(model, heart, heart["chd"], feature="age", ax=axes[1])
fastclf.plot.roc_curve(model, heart, heart["chd"], ax=axes[2]).set_title("On the training rows")
figure.savefig("heart_disease.png")
print("\nSaved heart_disease.png")
