"""The logistic estimators and their statistics. The solver is `_newton`.

estimator, cross_validation, path   the public classes and functions
   |
model        the steps of a fit. `training` and `batches` turn its arguments into the solver's blocks
   |
statistics   what a fitted model can be asked: `summary`, `profile`, and those of `_statistics`
   |
inference    the covariance and the other figures that a fit keeps. `sandwich` makes robust ones
"""
