"""The logistic estimators and their statistics, over `solver` and `inference`.

estimator, estimator_cv, path, nested     the public classes and functions
   |
fitted        the steps of a fit. `training` and `streamed` turn its arguments into the solver's blocks
   |
statistics    what a fitted model can be asked: `summary`, `profile`, and the methods of `inference`
   |
uncertainty   the covariance and the other figures that a fit keeps
"""
