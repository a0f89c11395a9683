"""What every part of fastclf stands on. Nothing here knows of a design or of a kind of model.

estimator, sklearn_hooks   the protocol: parameters, fitting all or nothing, and scikit-learn's calls
state, migrations          what a file or a pickle carries, and how earlier formats are read
parameters, memory, errors checks of arguments and of sizes, and what they raise
arrays, coded, targets     checked matrices, labels and weights
folds, scores              cross-validation's splits, and the measures of predictions
printing                   tables for a terminal and a notebook
"""
