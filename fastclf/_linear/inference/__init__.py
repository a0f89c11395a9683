"""What follows from a fitted model's coefficients and their covariance.

    estimates       those two, as every other module here takes them
    results         what prints as a table
    wald            tests of whole terms, and contrasts
    nested          the likelihood-ratio test of two models
    effects         average marginal effects
    by_row          intervals for probabilities, diagnostics and contributions

Whatever takes rows goes through them in blocks.
"""
