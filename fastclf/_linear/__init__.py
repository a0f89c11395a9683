"""Linear and logistic models. Each line imports only from those below it.

least_squares, logistic    the estimators
inference                  what follows from coefficients and their covariance
linear_model, prediction   coefficients of a design's terms, and the scores that they give
solver                     the Newton loop of logistic regression
algebra                    Gram matrices and their factors
"""
