"""Kernels for logistic regression and least squares."""
