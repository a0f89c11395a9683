"""Judges fitted models, and chooses among models and among columns by cross-validation.

    features, choice  ->  validation  ->  rows, losses  ->  class_scores
                          evaluation  ------------------>

Everything here drives a model through its public methods alone, so scikit-learn's estimators work too.
"""
