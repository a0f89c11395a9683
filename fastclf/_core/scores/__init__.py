"""How predictions are scored, and how the best of several scores is chosen.

`score`, `evaluate`, the cross-validating estimators, selection and the plots all measure with these
functions, which take arrays and know nothing of estimators.

    predictions   labels and numbers against their targets
    probabilities the log loss, the Brier score and calibration
    ranking       ROC and precision-recall curves, and their areas
    best          the rules for choosing among equals
"""
