"""From rows and coefficients to scores, probabilities and classes."""
