"""What follows from a fitted model's coefficients and their covariance.

    record          how the fit was made, which every statistic asks
    covariance      of the coefficients: a matrix, or its factors
    sandwich        robust and clustered covariances
    estimable       what aliased terms leave undetermined
    estimates       the coefficients and their covariance, as every module below takes them
    statistics      the public methods that logistic and least-squares models share
    given_rows      the rows that a statistic is asked about
    wald            tests of whole terms, and contrasts
    averages        the pass behind marginal `effects` and `adjusted` predictions
    by_row          intervals for probabilities, diagnostics and contributions
    results, coefficient_table      what prints as a table

Whatever takes rows goes through them in blocks.
"""
