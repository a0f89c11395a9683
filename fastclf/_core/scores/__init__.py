"""How predictions are scored, and how the best of several scores is chosen.

`score`, `evaluate`, the cross-validating estimators, selection and the plots all measure with these
functions.

    predictions   labels and numbers against their targets
    probabilities the log loss, the Brier score and calibration
    ranking       ROC and precision-recall curves, and their areas
    class_scores  what a classifier says of some rows, ready for the last two
    measures      the names that `scoring=` takes
    best          the rules for choosing among equals
"""
