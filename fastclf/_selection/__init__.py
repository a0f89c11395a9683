"""Judges fitted models, and chooses among models and among columns by cross-validation.

    features, choice  ->  validation  ->  estimators
    evaluation        ->  metrics

Everything here drives a model through `fit` and `predict` alone, so scikit-learn's estimators work too.
"""
